//! Compaction: rewriting data files as files of the target size, in the order of a key if there is one.
//!
//! - Inputs are whole files, less their deletes of all three kinds. Outputs keep their inputs' spec and partition.
//! - In format v3 the rows keep their ids and the sequence numbers of their last changes.
//! - The outputs are read back from storage. Their row count and an order-independent checksum of whole rows must equal
//!   those of the inputs, whose row count must equal that of their manifest entries less their deletes.
//! - Bin-packing copies large row groups without decoding them. Their stored bytes count in the checksum instead.
//! - Each part is one `replace` commit, which [`tidegate_lake::Lake::replace`] validates on every attempt.
//! - A part older than half of `orphan_min_age` never commits: a sweep may have taken its files.
//! - After a failure or a cancel the outputs are deleted, unless the commit's outcome is unknown.
//! - Unknown transforms are refused by name.
//!
//! The path of the rows: `input` → `run` (and `block`) → `slab` → `row_group` → `output`, with `rewrite` in charge.

mod block;
mod budget;
mod checksum;
pub(crate) mod hand_off;
mod input;
mod order;
mod output;
mod packing;
mod rewrite;
mod row_group;
mod run;
mod selection;
mod slab;
mod sort_key;

use chrono::TimeDelta;
use iceberg::spec::{FormatVersion, Transform};
use tidegate_config::LAKE;
use tidegate_lake::{Rewrite, Stamp, TableVersion};
use tidegate_model::{ByteSize, Error, ErrorKind, Operation, Result};
use tidegate_state::Effect;

use rewrite::Rewriter;
pub(crate) use row_group::RowGroupSize;
pub(crate) use selection::{Compaction, plan};
use selection::{GOAL, Part};

use crate::crew::off_runtime;
use crate::journal::{Job, effect_in};
use crate::layout::Design;
use crate::plan::Trigger;
use crate::visit::Visit;

/// A part that another writer overtakes does not stop the others.
pub(crate) async fn run(visit: &mut Visit, compaction: Compaction, reason: &str) -> Result<()> {
    let (survey, purse) = (visit.survey.clone(), visit.maintainer.purse.clone());
    let is_limited = !visit.intent.is_by_person() && !survey.policies.budgets(&survey.table().name).is_empty();
    let _purse = if is_limited { Some(purse.lock().await) } else { None };
    if visit.intent.is_by_person() && survey.notes.is_undone {
        visit.save_note("is_undone", &false).await?;
    }
    if survey.choice.is_new {
        visit
            .save_note(
                "design",
                &Design { adopted_at: Some(visit.maintainer.now()), ..Design::clone(&compaction.design) },
            )
            .await?;
    }
    let engine = survey.policy.hand_off_to.as_ref().filter(|_| compaction.bytes() > survey.policy.hand_off_above.0);
    let (mut outcome, mut hindered) = (Ok(()), None);
    for part in &compaction.parts {
        visit.check_may_go_on()?;
        if !part.is_forced
            && let Some(why) = hindrance(visit, part).await?
        {
            hindered = Some(why);
            continue;
        }
        let done = match engine {
            // An erasure needs exactly its files rewritten, which the engines do not promise.
            Some(engine) if !part.is_forced => hand_off::run(visit, engine, &compaction, part, reason).await,
            _ => rewrite_part(visit, &survey.version, &compaction, part, reason).await,
        };
        match done {
            Err(error) if error.kind == ErrorKind::Conflict => outcome = Err(error),
            done => done?,
        }
    }
    outcome.and(hindered.map_or(Ok(()), |why| visit.skip(Operation::Compact, why)))
}

/// A trial keeps to the windows and budgets of the compaction that it is for, and does not hold up an erasure.
pub(crate) async fn hindrance_to_trial(visit: &Visit, compaction: &Compaction) -> Result<Option<String>> {
    match compaction.parts.first() {
        Some(part) if part.is_forced && !visit.intent.is_by_person() => Ok(Some("an erasure goes first".into())),
        Some(part) => hindrance(visit, part).await,
        None => Ok(None),
    }
}

async fn hindrance(visit: &Visit, part: &Part) -> Result<Option<String>> {
    let Trigger::Worker { is_open } = visit.intent.trigger else { return Ok(None) };
    for (scope, budget) in visit.survey.policies.budgets(&visit.table().name) {
        let since = visit.maintainer.now() - TimeDelta::days(1);
        let spent = visit.maintainer.state.bytes_rewritten((scope != LAKE).then_some(&scope), since).await?;
        if spent.saturating_add(part.bytes()) > budget.0 {
            return Ok(Some(format!("{} of the daily_budget of {budget} for {scope} is spent", ByteSize(spent))));
        }
    }
    Ok((!is_open).then(|| "its window has closed".into()))
}

async fn rewrite_part(
    visit: &mut Visit,
    start: &TableVersion,
    compaction: &Compaction,
    part: &Part,
    reason: &str,
) -> Result<()> {
    let (job, mut stamp) = visit.open_snapshot("compact", reason).await?;
    stamp.summary.insert(GOAL.into(), compaction.goal.clone());
    let outcome = commit_part(visit, start, compaction, part, &job, &stamp).await;
    visit.close(job, outcome).await
}

async fn commit_part(
    visit: &Visit,
    start: &TableVersion,
    compaction: &Compaction,
    part: &Part,
    job: &Job,
    stamp: &Stamp,
) -> Result<Effect> {
    let (settings, progress) = (&visit.maintainer.config.maintenance, visit.request.progress.clone());
    let rewriter =
        Rewriter::new(check_supported(start, compaction)?, compaction, part, stamp.snapshot_id, settings, progress)?;
    let (outputs, bytes_spilled) = off_runtime(&visit.request.cancel, move |crew| rewriter.rewrite(crew)).await?;
    let rewrite =
        Rewrite { start: start.clone(), inputs: part.inputs().map(|task| task.data.clone()).collect(), outputs };
    Ok(Effect { bytes_spilled, ..effect_in(&*visit.commit_rewrite(job, &rewrite, stamp).await?, stamp) })
}

/// Commits the compaction's first part under that stamp, and leaves the job to the caller.
pub(crate) async fn commit_first_part(
    visit: &Visit,
    compaction: &Compaction,
    job: &Job,
    stamp: &Stamp,
) -> Result<Effect> {
    commit_part(visit, &visit.survey.version, compaction, &compaction.parts[0], job, stamp).await
}

/// Gives the version with all the columns that the new files are to have.
pub(crate) fn check_supported(version: &TableVersion, compaction: &Compaction) -> Result<TableVersion> {
    for job in compaction.parts.iter().flat_map(|part| &part.jobs) {
        let fields = version.table.spec(job.partition.spec_id)?.fields();
        if let Some(field) = fields.iter().find(|field| field.transform == Transform::Unknown) {
            return Err(Error::unsupported(format_args!("the unknown transform of partition field {}", field.name)));
        }
    }
    compaction.design.layout.key().iter().try_for_each(|part| sort_key::transform(part).map(drop))?;
    match version.table.metadata().format_version() {
        FormatVersion::V1 | FormatVersion::V2 => Ok(version.clone()),
        FormatVersion::V3 => {
            version.with_lineage().ok_or_else(|| Error::unsupported("a column with the name of one of row lineage"))
        }
    }
}
