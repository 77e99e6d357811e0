//! One table under its lease: clean up after crashes, then plan and run each operation on the table as it then is.

use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;
use tidegate_config::Mode;
use tidegate_lake::Table;
use tidegate_model::{Error, ErrorKind, Operation, Result, TableName};
use tidegate_state::Lease;

use crate::crew::cancelled;
use crate::operation::{compact, deletes, expire, manifests, orphans, statistics, trial};
use crate::plan::{Intent, Need, Scope, Trigger, Work};
use crate::survey::{Asker, Survey};
use crate::{Maintainer, Plan, Report, Request, Skip, Step};

/// How often an operation is planned, while other writers keep overtaking it.
const ATTEMPTS: u32 = 4;
/// A person waits out a worker that only looks in.
const LEASE_TRIES: u32 = 30;
const LEASE_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Visit {
    pub maintainer: Maintainer,
    pub intent: Intent,
    pub request: Request,
    /// Of the table after the last operation.
    pub survey: Arc<Survey>,
    pub report: Report,
    lease: Lease,
}

impl Visit {
    pub async fn begin(maintainer: &Maintainer, name: &TableName, intent: Intent, request: Request) -> Result<Self> {
        let (table, mut tries) = (maintainer.lake.fresh_table(name).await?, 1);
        let lease = loop {
            match maintainer.state.take_lease(table.uuid()).await {
                Err(error) if error.kind == ErrorKind::Busy && intent.is_by_person() && tries < LEASE_TRIES => {
                    tries += 1
                }
                taken => break taken.map_err(|error| table.blame(error))?,
            }
            tokio::time::sleep(LEASE_PAUSE).await;
        };
        // The lease's last holder may have just done the work.
        match maintainer.resurvey(&table, &intent).await {
            Ok(survey) => {
                let report = Report { table: name.to_string(), plan: Plan::default(), events: Vec::new() };
                Ok(Self { maintainer: maintainer.clone(), intent, request, survey, report, lease })
            }
            Err(error) => {
                lease.release().await;
                Err(error)
            }
        }
    }

    pub async fn end(self, outcome: Result<()>) -> Result<Report> {
        self.lease.release().await;
        outcome.map(|()| self.report).map_err(|error| self.survey.table().blame(error))
    }

    pub fn table(&self) -> Arc<Table> {
        self.survey.table().clone()
    }

    pub async fn refresh(&mut self) -> Result<()> {
        self.survey = self.maintainer.resurvey(self.survey.table(), &self.intent).await?;
        Ok(())
    }

    pub async fn learn(&mut self) -> Result<()> {
        self.request.progress.begin("studying");
        if self.maintainer.catch_up(&self.survey, &self.request.cancel).await? { self.refresh().await } else { Ok(()) }
    }

    pub async fn save_note(&self, topic: &str, note: &impl Serialize) -> Result<()> {
        self.maintainer.state.save_note(self.survey.table().uuid(), topic, note).await
    }

    /// Asked before each commit's work, with the policy as it was after the last.
    pub fn check_may_go_on(&mut self) -> Result<()> {
        let Survey { policies, policy, .. } = &*self.survey;
        if policies.is_paused() {
            return Err(paused());
        }
        let mut is_withdrawn = false;
        if let Trigger::Worker { is_open } = &mut self.intent.trigger {
            *is_open &= policy.is_in_window(self.maintainer.now());
            is_withdrawn = policy.mode != Mode::Auto;
        }
        if is_withdrawn || self.request.cancel.is_cancelled() { Err(cancelled()) } else { Ok(()) }
    }

    /// Gives the first failure, once all the operations have had their turn.
    pub async fn maintain(&mut self, operations: &[Operation]) -> Result<()> {
        if !operations.is_empty() {
            self.check_may_go_on()?;
        }
        let mut outcome = Box::pin(self.recover()).await;
        for operation in operations {
            self.check_may_go_on()?;
            outcome = outcome.and(self.operate(*operation).await);
        }
        // Only now that the deleted rows are out of the current files can the snapshots that hold them go.
        if operations.contains(&Operation::Expire)
            && let Need::Work(..) = expire::plan(&self.survey, &self.intent, Scope::Erasure)
        {
            self.check_may_go_on()?;
            outcome = outcome.and(self.operate(Operation::Expire).await);
        }
        outcome.and(self.review_erasures().await)
    }

    async fn operate(&mut self, operation: Operation) -> Result<()> {
        if operation == Operation::Compact {
            Box::pin(trial::prove_layout(self)).await?;
        }
        let (earlier, started) = (self.survey.clone(), self.maintainer.now());
        let outcome = Box::pin(self.retry(operation)).await;
        match operation {
            Operation::Compact | Operation::Manifests => {
                outcome.and(Box::pin(self.begin_cycle(operation, &earlier, started)).await)
            }
            _ => outcome,
        }
    }

    async fn retry(&mut self, operation: Operation) -> Result<()> {
        let mut attempt = 1;
        loop {
            let outcome = match self.survey.need(operation, &self.intent) {
                Need::Nothing => Ok(()),
                Need::Forbidden(reason) | Need::Later { reason, .. } => self.skip(operation, reason),
                Need::Work(step, work) => self.perform(step, work).await,
            };
            match outcome {
                Err(error) if error.kind == ErrorKind::Conflict && attempt < ATTEMPTS => attempt += 1,
                outcome => return outcome,
            }
            self.maintainer.lake.pause_after_conflict(attempt).await;
            self.refresh().await?;
            self.check_may_go_on()?;
        }
    }

    async fn perform(&mut self, step: Step, work: Work) -> Result<()> {
        self.request.progress.begin(step.operation.name());
        let reason = &step.reason.clone();
        if !matches!(work, Work::Sweep) {
            self.report.plan.steps.push(step);
        }
        match work {
            Work::Expire(ids) => expire::run(self, ids, reason).await,
            Work::Sweep => orphans::run(self).await,
            Work::Compact(compaction) => compact::run(self, compaction, reason).await,
            Work::Deletes(rewrite) => deletes::run(self, rewrite, reason).await,
            Work::Manifests(inputs) => manifests::run(self, &inputs, reason).await,
            Work::Statistics(sketching) => statistics::run(self, sketching, reason).await,
        }
    }

    /// Fails if a person asked for that very operation.
    pub fn skip(&mut self, operation: Operation, reason: String) -> Result<()> {
        if self.intent.only.contains(&operation) {
            return Err(ErrorKind::PermissionDenied.error(format!("{operation} is refused: {reason}")));
        }
        self.report.plan.skipped.push(Skip { operation, reason });
        Ok(())
    }
}

pub(crate) fn paused() -> Error {
    ErrorKind::Cancelled.error("maintenance is paused").with_hint("To go on, run: tidegate resume")
}

impl Maintainer {
    /// Under the table's lease, since it saves the erasures.
    async fn resurvey(&self, known: &Table, intent: &Intent) -> Result<Arc<Survey>> {
        // The worker's plan is approved with the worker's layout.
        let asker =
            Asker { is_person: intent.approved().map_or(intent.is_by_person(), |plan| plan.is_draft), study: None };
        let survey = self.survey(&self.same_table(known).await?, &self.policies().await?, asker).await?;
        if survey.has_new_erasures {
            self.state.save_note(known.uuid(), "erasures", &survey.notes.erasures).await?;
        }
        self.save_verdict(&survey).await?;
        Ok(survey)
    }

    /// As the catalog has it now.
    pub(crate) async fn same_table(&self, known: &Table) -> Result<Arc<Table>> {
        let table = self.lake.fresh_table(&known.name).await?;
        if table.uuid() != known.uuid() && !known.uuid().is_nil() {
            return Err(known.blame(ErrorKind::WrongState.error("it was dropped and created again meanwhile")));
        }
        Ok(table)
    }
}
