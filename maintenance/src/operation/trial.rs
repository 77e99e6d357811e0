//! A trial: a layout is written to a branch of its own, recorded queries are replayed there and on main, and it is removed.
//!
//! - `main` never moves, and no file that it has is touched.
//! - It is refused where files may not be deleted, as its own would then stay.
//! - The branch is removed like any expired snapshot, so only files that nothing else reaches are deleted.
//! - Trials run under the table's lease. So whoever holds that and finds such a branch has found one that a crash left.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use iceberg::spec::Snapshot;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tidegate_config::Policy;
use tidegate_lake::{AsOf, Table, summary};
use tidegate_model::{ByteSize, ErrorKind, Operation, Result, counted};
use tidegate_state::Outcome;

use super::compact::{self, Compaction};
use super::expire;
use crate::crew::unless_cancelled;
use crate::layout::probe::{Quantiles, probes};
use crate::layout::study::{self, WORTHWHILE};
use crate::layout::{Design, most_read};
use crate::notes::Notes;
use crate::plan::{Need, Work};
use crate::replay::{self, Replayed};
use crate::visit::Visit;

const BRANCH_PREFIX: &str = "tidegate-trial-";
const ATTEMPTS: u32 = 10;
const AFTER_FAILURE: TimeDelta = TimeDelta::days(7);
const AFTER_HINDRANCE: TimeDelta = TimeDelta::hours(1);

/// The last design that did not prove itself, and when it may try again.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Unproven {
    design: u64,
    why: String,
    pub until: DateTime<Utc>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Trial {
    pub layout: String,
    pub branch: String,
    /// The share of the table that was rewritten: one part at most.
    pub covered: f64,
    pub queries: usize,
    pub main: Replayed,
    pub candidate: Replayed,
}

impl Trial {
    fn is_passed(&self) -> bool {
        (self.candidate.bytes as f64) < self.main.bytes as f64 * (1.0 - (1.0 - WORTHWHILE) * self.covered)
    }
}

impl std::fmt::Display for Trial {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [main, branch] = [&self.main, &self.candidate]
            .map(|side| format!("{} in {:.0} ms", ByteSize(side.bytes), side.milliseconds));
        let (scans, covered) = (counted(self.queries as u64, "scan"), self.covered * 100.0);
        write!(f, "with {covered:.0}% of the table rewritten, {scans} read {branch} on the branch, and {main} on main")
    }
}

/// The branch is gone when this returns, unless removing it failed.
pub(crate) async fn run(visit: &mut Visit, design: &Arc<Design>, quantiles: &Quantiles) -> Result<Trial> {
    let survey = visit.survey.clone();
    if let Some(why) = &survey.prohibition {
        return Err(ErrorKind::PermissionDenied.error(format!("a trial on a branch could not remove its files: {why}")));
    }
    let probes = probes(&survey.workload.sample, &survey.version, quantiles);
    let compaction = Compaction::for_trial(&survey, design, most_read(&survey, &probes));
    visit.request.progress.begin("trial");
    let (job, mut stamp) = visit.open_snapshot("simulate", &design.layout.to_string()).await?;
    let branch = format!("{BRANCH_PREFIX}{}", job.entry.id);
    stamp.branch = Some(branch.clone());
    let trial = async {
        compact::commit_first_part(visit, &compaction, &job, &stamp).await?;
        let table = visit.maintainer.same_table(survey.table()).await?;
        let candidate = table.as_of(&AsOf::Name(branch.clone()))?;
        // Writers may have gone on meanwhile, so it is held against its own parent.
        let parent =
            candidate.snapshot.as_ref().and_then(|own| table.metadata().snapshot_by_id(own.parent_snapshot_id()?));
        let main = tidegate_lake::TableVersion { snapshot: parent.cloned(), ..candidate.clone() };
        let comparison = replay::compare([main, candidate], &survey.workload, &probes);
        let (queries, [main, candidate]) = unless_cancelled(&visit.request.cancel, comparison).await?;
        let covered = (compaction.bytes() as f64 / survey.profile.bytes.max(1) as f64).min(1.0);
        Ok(Trial { layout: design.layout.to_string(), branch, covered, queries, main, candidate })
    };
    let trial: Result<Trial> = trial.await;
    match &trial {
        Ok(trial) => visit.conclude(job.entry, Outcome::Noted { note: trial.to_string() }).await,
        Err(error) => _ = visit.close(job, Err(error.clone())).await,
    }
    // A cancel is no reason to leave the branch.
    let cancel = std::mem::take(&mut visit.request.cancel);
    let removed = remove_branches(visit).await;
    visit.request.cancel = cancel;
    trial.and_then(|trial| removed.map(|()| trial))
}

/// Why the last study's layout may not be used, if the policy requires a trial.
pub(crate) fn bar(policy: &Policy, notes: &Notes, prohibition: Option<&str>, now: DateTime<Utc>) -> Option<String> {
    let best = notes.study.as_ref().filter(|_| policy.require_trial)?.best.as_ref().ok()?;
    let unproven = notes.unproven.as_ref().filter(|own| own.design == best.id() && now < own.until);
    let prohibited = prohibition.map(|why| format!("the best layout can have no trial: {why}"));
    prohibited.or(unproven.map(|own| format!("the best layout {}", own.why)))
}

/// With `require_trial`, a new layout that the next compaction would use is tried first. Unless it passes, the compaction
/// goes on without it.
pub(crate) async fn prove_layout(visit: &mut Visit) -> Result<()> {
    let survey = visit.survey.clone();
    if !survey.policy.require_trial || !survey.choice.is_new || survey.choice.design.is_pinned() {
        return Ok(());
    }
    let Need::Work(_, Work::Compact(compaction)) = survey.need(Operation::Compact, &visit.intent) else {
        return Ok(());
    };
    let attempt = async {
        if let Some(why) = compact::hindrance_to_trial(visit, &compaction).await? {
            return Err(ErrorKind::Busy.error(why));
        }
        let threads = visit.maintainer.config.maintenance.threads.get();
        let hides =
            survey.workload.sample.iter().flat_map(|own| &own.query.access.filters).any(|own| own.literals.is_empty());
        let quantiles =
            if hides { study::run(&survey, threads, &visit.request.cancel).await?.quantiles } else { Quantiles::new() };
        run(visit, &survey.choice.design, &quantiles).await
    };
    let (why, wait) = match attempt.await {
        Ok(trial) if trial.is_passed() => return visit.refresh().await,
        Ok(_) => ("failed its trial on a branch".to_owned(), AFTER_FAILURE),
        Err(error) => match error.kind {
            ErrorKind::Cancelled => return Err(error),
            ErrorKind::Busy | ErrorKind::Conflict | ErrorKind::Io | ErrorKind::Unavailable => {
                (format!("waits for its trial: {}", error.message), AFTER_HINDRANCE)
            }
            _ => (format!("failed its trial on a branch: {}", error.message), AFTER_FAILURE),
        },
    };
    let unproven = Unproven { design: survey.choice.design.id(), why, until: visit.maintainer.now() + wait };
    visit.save_note("unproven", &unproven).await?;
    visit.refresh().await
}

/// By its snapshot too, since a person may have used the name, or committed to a branch that a crash left.
pub(crate) fn is_own_branch(name: &str, head: &Snapshot) -> bool {
    name.strip_prefix(BRANCH_PREFIX).is_some_and(|event| {
        summary::text(head, "tidegate.operation") == Some("simulate")
            && summary::text(head, "tidegate.event") == Some(event)
    })
}

/// The branches of trials, and those of their snapshots that nobody has made use of.
fn leftovers(table: &Table) -> Result<(Vec<String>, Vec<i64>)> {
    let (own, others): (Vec<_>, Vec<_>) = table.refs()?.into_iter().partition(|(name, target)| {
        table.metadata().snapshot_by_id(target.snapshot_id).is_some_and(|head| is_own_branch(name, head))
    });
    let is_unused = |id: &i64| {
        others.iter().all(|(_, target)| target.snapshot_id != *id)
            && table.metadata().snapshots().all(|snapshot| snapshot.parent_snapshot_id() != Some(*id))
    };
    let ids = own.iter().map(|(_, target)| target.snapshot_id).filter(is_unused).collect();
    Ok((own.into_iter().map(|(name, _)| name).collect(), ids))
}

pub(crate) async fn remove_branches(visit: &mut Visit) -> Result<()> {
    let mut attempt = 1;
    loop {
        let table = visit.maintainer.same_table(&visit.table()).await?;
        let (branches, ids) = leftovers(&table)?;
        if branches.is_empty() {
            return expire::settle(visit).await;
        }
        let job = expire::open(visit, &table, &ids, &branches, "its trial is over").await?;
        // Not `begin_commit`: a pause is no reason to leave the branch either.
        visit.maintainer.state.begin_commit(&job.entry.id).await?;
        match visit.maintainer.lake.remove_snapshots(&table, &branches, &ids).await {
            Ok(_) => {}
            Err(error) if error.kind == ErrorKind::Conflict && attempt < ATTEMPTS => {
                if leftovers(&*visit.maintainer.same_table(&table).await?)?.0 == branches {
                    visit.maintainer.state.close_job(&job.entry.id).await?;
                }
                visit.maintainer.lake.pause_after_conflict(attempt).await;
                attempt += 1;
            }
            Err(error) => return visit.close(job, Err(error)).await,
        }
    }
}
