//! Maintaining one table, now: lease, assess, operate, record.

use std::sync::Arc;

use serde::Serialize;
use tidegate_config::{Config, MaintenanceSettings, PolicySettings};
use tidegate_lake::{Lake, Table};
use tidegate_model::{Result, TableName};
use tidegate_state::{Event, Outcome, State};
use tokio_util::sync::CancellationToken;

use crate::operation::compact;
use crate::plan::Trigger;
use crate::{Inspection, Plan, Progress};

#[derive(Debug, Clone)]
pub struct Maintainer {
    pub(crate) lake: Arc<Lake>,
    pub(crate) state: State,
    pub(crate) policy: PolicySettings,
    pub(crate) settings: MaintenanceSettings,
}

#[derive(Debug, Clone, Default)]
pub struct Request {
    pub dry_run: bool,
    pub progress: Arc<Progress>,
    pub cancel: CancellationToken,
}

#[derive(Debug, Clone, Serialize)]
pub struct Report {
    pub table: String,
    pub plan: Plan,
    /// None for a dry run, and when there was nothing to do.
    pub event: Option<Event>,
}

impl Maintainer {
    pub fn new(config: &Config, lake: Arc<Lake>, state: State) -> Self {
        Self { lake, state, policy: config.policy.clone(), settings: config.maintenance.clone() }
    }

    /// Assesses the table as the catalog has it now, and saves the verdict.
    pub async fn inspect(&self, table: &TableName) -> Result<Inspection> {
        self.examine(&self.lake.fresh_table(table).await?, Trigger::Command).await
    }

    /// Does what the table needs, whatever its policy's mode.
    pub async fn maintain(&self, table: &TableName, request: Request) -> Result<Report> {
        let table = self.lake.fresh_table(table).await?;
        if request.dry_run {
            let plan = self.examine(&table, Trigger::Command).await?.plan;
            compact::check_supported(&table, &plan).map_err(|error| table.blame(error))?;
            return Ok(Report { table: table.name.to_string(), plan, event: None });
        }
        self.act(&table, Trigger::Command, &request).await
    }

    async fn examine(&self, table: &Arc<Table>, trigger: Trigger) -> Result<Inspection> {
        self.assess(table, &self.workload(table).await?, trigger).await
    }

    pub(crate) async fn act(&self, table: &Table, trigger: Trigger, request: &Request) -> Result<Report> {
        let lease = self.state.take_lease(table.uuid()).await.map_err(|error| table.blame(error))?;
        let report = self.act_under_lease(&table.name, trigger, request).await;
        lease.release().await;
        report.map_err(|error| table.blame(error))
    }

    async fn act_under_lease(&self, name: &TableName, trigger: Trigger, request: &Request) -> Result<Report> {
        // The lease's last holder may have just done the work.
        let table = self.lake.fresh_table(name).await?;
        let before = self.examine(&table, trigger).await?;
        if before.plan.is_empty() {
            return Ok(Report { table: before.table, plan: before.plan, event: None });
        }
        let clock = &self.lake.host().clock;
        let started = clock.now();
        let deadline = started + self.policy.for_table(name).orphan_min_age / 2;
        let result = compact::run(&self.lake, table.current(), &before.plan, &self.settings, deadline, request).await;
        let outcome = match &result {
            Ok(compacted) => self.committed(&before, compacted).await,
            Err(error) => Outcome::Failed { error: error.message.clone() },
        };
        let at = clock.now();
        let event = Event {
            at,
            table: before.table.clone(),
            operation: "compact".into(),
            trigger: trigger.name().into(),
            reason: reason(&before),
            duration_ms: (at - started).num_milliseconds().max(0) as u64,
            outcome,
        };
        if let Err(error) = self.state.record_event(&event).await {
            tracing::warn!("cannot record the compaction of {name}: {error}");
        }
        result.map(|_| Report { table: before.table, plan: before.plan, event: Some(event) })
    }

    async fn committed(&self, before: &Inspection, compacted: &compact::Compacted) -> Outcome {
        // The commit stands, so trouble after it must not be reported as its failure.
        let health_after = match self.examine(&compacted.table, before.plan.trigger).await {
            Ok(after) => after.assessment.health,
            Err(error) => {
                tracing::warn!("cannot assess {} after its compaction: {error}", before.table);
                before.assessment.health
            }
        };
        Outcome::Committed {
            snapshot_id: compacted.snapshot_id,
            rows: compacted.outputs.iter().map(|file| file.rows).sum(),
            files_before: before.plan.files,
            files_after: compacted.outputs.len() as u64,
            bytes_before: before.plan.bytes,
            bytes_after: compacted.outputs.iter().map(|file| file.bytes).sum(),
            bytes_spilled: compacted.bytes_spilled,
            health_before: before.assessment.health,
            health_after,
        }
    }
}

fn reason(inspection: &Inspection) -> String {
    let evidence = inspection.assessment.findings.iter().map(|finding| finding.evidence.clone());
    evidence.chain([inspection.plan.layout.to_string()]).collect::<Vec<_>>().join("; ")
}
