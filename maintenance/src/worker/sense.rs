//! What the worker makes of a survey, and what it then does about it.
//!
//! It takes a table's lease only to change something, so that a lake in `recommend` mode never keeps a person waiting.

use chrono::{DateTime, Utc};
use tidegate_config::Mode;
use tidegate_model::{ErrorKind, Operation, Result, TableName};
use uuid::Uuid;

use crate::activity::instant;
use crate::journal::Job;
use crate::operation::orphans;
use crate::plan::{Intent, Need, Trigger};
use crate::survey::{Asker, Survey};
use crate::visit::Visit;
use crate::{Maintainer, Request};

/// What any visit costs, in bytes rewritten.
const OVERHEAD_BYTES: f64 = (256 << 20) as f64;

pub(super) struct Sensed {
    pub uuid: Uuid,
    pub metadata_location: Option<String>,
    pub changed_at: DateTime<Utc>,
    /// So many more queries call for another look.
    pub queries_awaited: u64,
    /// When time alone may make something due.
    pub wake_at: DateTime<Utc>,
    /// Benefit for cost, if there is something to do.
    pub priority: Option<f64>,
    needs_lease: bool,
}

impl Survey {
    /// The operations that the worker may run unasked, and those that wait for a person.
    fn free_and_gated(&self) -> (Vec<Operation>, Vec<Operation>) {
        let is_rewrite = |operation: &Operation| matches!(operation, Operation::Compact | Operation::Deletes);
        let is_free =
            |operation: &Operation| self.policy.mode == Mode::Auto && !(self.notes.is_undone && is_rewrite(operation));
        Operation::ALL.into_iter().partition(is_free)
    }

    /// A table in `auto` mode is listed by its sweeps.
    fn is_to_be_measured(&self) -> bool {
        self.policy.mode == Mode::Recommend && orphans::next_listing(self).is_some_and(|time| time <= self.now)
    }
}

impl Maintainer {
    /// Saves the verdict, raises its alerts, and proposes what needs approval.
    pub(super) async fn judge(&self, survey: &Survey, is_open: bool) -> Result<Sensed> {
        let (table, (free, gated)) = (survey.table(), survey.free_and_gated());
        self.save_verdict(survey).await?;
        self.alert(survey).await?;
        let is_to_be_studied = survey.needs_study() && survey.policy.enables(Operation::Compact);
        if !survey.policies.is_paused() && !is_to_be_studied {
            self.propose(survey, &gated).await?;
        }

        let (mut bytes, mut wakes) = (None, vec![survey.retention.next_release(), orphans::next_listing(survey)]);
        wakes.push(survey.notes.unproven.as_ref().map(|unproven| unproven.until));
        for operation in Operation::ALL {
            let is_free = free.contains(&operation);
            match survey
                .need(operation, &Intent::of(if is_free { Trigger::Worker { is_open } } else { Trigger::Advice }))
            {
                Need::Work(step, _) if is_free => *bytes.get_or_insert(0.0) += step.bytes as f64,
                Need::Later { until, .. } => wakes.push(Some(until)),
                _ => {}
            }
        }
        let is_erasing = survey.due_erasures().next().is_some();
        let has_open_jobs = !self.state.open_jobs::<Job>(table.uuid()).await?.is_empty();
        let needs_lease =
            bytes.is_some() || is_erasing || survey.has_new_erasures || has_open_jobs || survey.retention.has_trial;
        let is_learning = survey.notes.lessons.cycles.last().is_some_and(|cycle| cycle.actual.is_none());
        let benefit = (1.0 + survey.workload.importance(&survey.policy))
            * f64::from(101 - survey.assessment.score.min(100))
            * survey.notes.lessons.promise();
        let priority = if is_erasing { f64::INFINITY } else { benefit / (1.0 + bytes.unwrap_or(0.0) / OVERHEAD_BYTES) };
        let wakes = wakes.into_iter().flatten().chain(survey.notes.erasures.times(&survey.policy));
        Ok(Sensed {
            uuid: table.uuid(),
            metadata_location: table.loaded.metadata_location.clone(),
            changed_at: instant(table.metadata().last_updated_ms()),
            queries_awaited: (survey.workload.queries / 32).clamp(1, if is_learning { 10 } else { u64::MAX }),
            wake_at: wakes.filter(|time| *time > survey.now).min().unwrap_or(DateTime::<Utc>::MAX_UTC),
            priority: (needs_lease || is_to_be_studied || survey.is_to_be_measured()).then_some(priority),
            needs_lease,
        })
    }

    pub(super) async fn attend(&self, name: &TableName, is_open: bool, request: Request) -> Result<Sensed> {
        let survey = self.learned_survey(name, false, &request.cancel).await?;
        if survey.is_to_be_measured()
            && let Some(Err(error)) =
                request.cancel.run_until_cancelled(orphans::measure(self, &survey, survey.now)).await
            && matches!(error.kind, ErrorKind::Io | ErrorKind::Unavailable)
        {
            return Err(survey.table().blame(error));
        }
        if self.judge(&survey, is_open).await?.needs_lease
            && !survey.policies.is_paused()
            && survey.policy.mode != Mode::Off
        {
            let mut visit = Visit::begin(self, name, Intent::of(Trigger::Worker { is_open }), request).await?;
            let outcome = visit.maintain(&visit.survey.free_and_gated().0).await;
            for event in visit.end(outcome).await?.events {
                tracing::info!("{name}: {}: {}", event.operation, event.outcome);
            }
        }
        self.judge(&*self.survey_now(name, Asker::default()).await?, is_open).await
    }
}
