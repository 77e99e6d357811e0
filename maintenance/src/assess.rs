//! Gathering the facts about a table, and the verdict on them.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use tidegate_lake::write::FileFormat;
use tidegate_lake::{Table, TableVersion};
use tidegate_model::{Assessment, FileSizes, Predicate, Result, TableProfile};
use tidegate_state::HealthRecord;

use crate::layout::{self, ColumnUse, Workload};
use crate::plan::{self, PartitionFiles, Plan, Trigger};
use crate::{Maintainer, operation};

const RECENT_QUERIES: u32 = 2000;

#[derive(Debug, Clone, Serialize)]
pub struct Inspection {
    pub table: String,
    pub profile: TableProfile,
    pub assessment: Assessment,
    /// The recent queries that `columns` counts.
    pub queries: usize,
    pub columns: Vec<ColumnUse>,
    pub plan: Plan,
}

impl Maintainer {
    pub(crate) async fn workload(&self, table: &Table) -> Result<Workload> {
        let accesses = self.state.table_accesses(table.uuid(), RECENT_QUERIES).await?;
        Ok(Workload::of(&accesses, table.metadata().current_schema()))
    }

    /// Judges the table's current snapshot, and saves the verdict for routers and people to read.
    pub(crate) async fn assess(&self, table: &Arc<Table>, workload: &Workload, trigger: Trigger) -> Result<Inspection> {
        let version = table.current();
        let sizes = FileSizes { target: table.target_file_size(&self.policy.for_table(&table.name)) };
        let profile = version.profile(sizes.target).await?;
        let format = FileFormat::new(&version).map_err(|error| table.blame(error))?;
        let (layout, partitions) = arrange(&version, workload, &format).await?;
        let findings = profile.findings().into_iter().chain(plan::disorder_finding(&partitions, sizes));
        let assessment = Assessment::of(findings.collect());
        let mut plan = Plan::new(layout.clone(), &partitions, sizes, trigger);
        if operation::compact::has_just_run(&version, &plan) {
            plan = Plan::new(layout, &[], sizes, trigger);
        }
        let record = HealthRecord {
            table: table.name.to_string(),
            table_uuid: table.uuid(),
            profile,
            assessment,
            recommendation: (!plan.is_empty()).then(|| plan.to_string()),
        };
        self.state.save_health(&record).await?;
        let HealthRecord { table, profile, assessment, .. } = record;
        Ok(Inspection {
            table,
            profile,
            assessment,
            queries: workload.queries,
            columns: workload.columns.clone(),
            plan,
        })
    }
}

/// The layout that the table should have, and its files as that layout sees them.
async fn arrange(
    version: &TableVersion,
    workload: &Workload,
    format: &FileFormat,
) -> Result<(tidegate_model::Layout, Vec<PartitionFiles>)> {
    let (table, tasks) = (&version.table, version.plan_files(&Predicate::Unknown).await?.tasks);
    let partitioning = table.metadata().default_partition_spec();
    let can_lead = |id| format.records_bounds(id) && !layout::is_constant(partitioning, id, "identity");
    let present_key = layout::present_key(tasks.iter().map(|task| &*task.data));
    let layout = layout::from_workload(workload, can_lead, present_key)
        .unwrap_or_else(|| layout::declared(table.metadata().default_sort_order(), &version.schema));

    let mut by_partition = BTreeMap::<_, Vec<_>>::new();
    for task in tasks {
        by_partition.entry(task.data.partition.clone()).or_default().push(task);
    }
    let mut partitions = Vec::new();
    for (partition, mut tasks) in by_partition {
        let spec = table.spec(partition.spec_id)?;
        let mut key = layout.key().to_vec();
        key.retain(|part| !layout::is_constant(spec, part.column.field_id, &part.transform));
        tasks.sort_by(|a, b| (a.data.sequence_number, &a.data.path).cmp(&(b.data.sequence_number, &b.data.path)));
        let extents = tasks.iter().map(|task| layout::Extent::of(table, &task.data, key.first())).collect();
        partitions.push(PartitionFiles { partition, key, tasks, extents });
    }
    Ok((layout, partitions))
}
