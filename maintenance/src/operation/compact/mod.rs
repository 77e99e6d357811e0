//! Compaction: rewriting data files as files of the target size, in the order of a key if there is one.
//!
//! - Inputs are whole files, and outputs keep their inputs' spec and partition.
//! - The outputs are read back from storage. Their row count and an order-independent checksum of whole rows must equal
//!   those of the inputs, whose row count must equal that of their manifest entries.
//! - A plan is one `replace` commit, which [`Lake::replace`] validates on every attempt.
//! - A job older than half of `orphan_min_age` never commits: a sweep may have taken its files.
//! - After a failure or a cancel the outputs are deleted, unless the commit's outcome is unknown.
//! - Refused by name: delete files that apply to an input, format version 3, and unknown transforms.
//!
//! The path of the rows: `input` → `run` (and `block`) → `slab` → `row_group` → `output`, with `rewrite` in charge.

mod block;
mod budget;
mod checksum;
mod crew;
mod input;
mod order;
mod output;
mod rewrite;
mod row_group;
mod run;
mod slab;
mod sort_key;

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use iceberg::spec::{FormatVersion, Transform};
use tidegate_config::MaintenanceSettings;
use tidegate_lake::manifest::FileEntry;
use tidegate_lake::{Lake, Rewrite, Table, TableVersion};
use tidegate_model::{Error, Result};

use crate::plan::Trigger;
use crate::{Plan, Request};
use rewrite::Rewriter;

const LAYOUT: &str = "tidegate.layout";
const TARGET: &str = "tidegate.target-file-size";
const START: &str = "tidegate.start-snapshot-id";
const TRIGGER: &str = "tidegate.trigger";

pub(crate) struct Compacted {
    pub table: Arc<Table>,
    pub snapshot_id: i64,
    pub outputs: Vec<Arc<FileEntry>>,
    pub bytes_spilled: u64,
}

pub(crate) async fn run(
    lake: &Lake,
    start: TableVersion,
    plan: &Plan,
    settings: &MaintenanceSettings,
    deadline: DateTime<Utc>,
    request: &Request,
) -> Result<Compacted> {
    check_supported(&start.table, plan)?;
    let rewriter = Rewriter::new(&start, plan, settings, lake.host(), request.progress.clone())?;
    let (outputs, bytes_spilled) = crew::off_runtime(&request.cancel, move |crew| rewriter.rewrite(crew)).await?;
    request.progress.advance("committing", 0);
    let inputs = plan.jobs.iter().flat_map(|job| &job.inputs).map(|task| task.data.clone()).collect();
    let mut summary = goal(plan, start.snapshot_id());
    summary.insert(TRIGGER.into(), plan.trigger.name().into());
    let rewrite = Rewrite { start, inputs, outputs, deadline, summary };
    let (table, snapshot_id) = lake.replace(&rewrite).await?;
    Ok(Compacted { table, snapshot_id, outputs: rewrite.outputs, bytes_spilled })
}

pub(crate) fn check_supported(table: &Table, plan: &Plan) -> Result<()> {
    for job in &plan.jobs {
        if table.metadata().format_version() > FormatVersion::V2 {
            return Err(Error::unsupported("compacting a table of format version 3 (row lineage)"));
        }
        if let Some(delete) = job.inputs.iter().find_map(|task| task.deletes().next()) {
            return Err(Error::unsupported(format_args!("compacting data with delete files ({})", delete.path)));
        }
        let fields = table.spec(job.partition.spec_id)?.fields();
        if let Some(field) = fields.iter().find(|field| field.transform == Transform::Unknown) {
            return Err(Error::unsupported(format_args!("the unknown transform of partition field {}", field.name)));
        }
        plan.layout.key().iter().try_for_each(|part| sort_key::transform(part).map(drop))?;
    }
    Ok(())
}

/// Whether the table is just as a compaction with this goal left it. Another would write the same files again, as when
/// rows are too wide for the target size.
pub(crate) fn has_just_run(version: &TableVersion, plan: &Plan) -> bool {
    let Some(snapshot) = &version.snapshot else { return false };
    let says = |key: &str, value: &str| snapshot.summary().additional_properties.get(key).is_some_and(|is| is == value);
    // The worker passes over work that a command does.
    let was_as_thorough = plan.trigger == Trigger::Worker || says(TRIGGER, Trigger::Command.name());
    was_as_thorough && goal(plan, snapshot.parent_snapshot_id()).iter().all(|(key, value)| says(key, value))
}

fn goal(plan: &Plan, start: Option<i64>) -> HashMap<String, String> {
    let key: Vec<String> = plan.layout.key().iter().map(ToString::to_string).collect();
    HashMap::from([
        (LAYOUT.into(), if key.is_empty() { "bin-pack".into() } else { format!("sort by {}", key.join(", ")) }),
        (TARGET.into(), plan.target_file_size.to_string()),
        (START.into(), start.unwrap_or_default().to_string()),
    ])
}
