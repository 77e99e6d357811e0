//! Removing orphans: files under a table's location that its metadata does not refer to.
//!
//! - Whatever forbids an expiry forbids this too.
//! - The folder is listed first, and fresh metadata loaded after. A file younger than `orphan_min_age` at the start of
//!   the listing, or without a time, is kept. So are hidden files.
//! - Referenced are the lists, manifests, data, delete and statistics files of all snapshots, the metadata file and its
//!   log, `version-hint.text`, and the files of refs that vanished.
//! - Spellings of one place are one. A referenced file that the listing lacks is an error. So is one elsewhere with the
//!   name of an orphan, which may be that very file under another scheme, authority or link.
//! - A location that is shared with, nested in or around another table's is refused.
//! - A data folder outside the table's location is swept only if the policy says so.

mod neighbours;

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use tidegate_lake::Table;
use tidegate_lake::storage::Listed;
use tidegate_model::{ByteSize, ErrorKind, Operation, Result, counted};
use tidegate_state::Effect;

pub(crate) use neighbours::Neighbours;

use super::expire;
use super::reach::{Reach, Root};
use crate::activity::after;
use crate::crew::unless_cancelled;
use crate::journal::Task;
use crate::notes::{LastSweep, Notes};
use crate::plan::{Intent, Need, Trigger, Work};
use crate::survey::{Survey, fingerprint};
use crate::visit::Visit;
use crate::{Maintainer, Step};

const FILES_PER_BATCH: usize = 10_000;

#[derive(Default)]
pub(crate) struct Orphans {
    pub files: Vec<Listed>,
    has_young: bool,
}

/// When the table is to be listed again. Never, while it stays as it is and its last listing left nothing open.
pub(crate) fn next_listing(survey: &Survey) -> Option<DateTime<Utc>> {
    match &survey.notes.sweep {
        _ if survey.prohibition.is_some() || !survey.policy.enables(Operation::Orphans) => None,
        Some(last) if !last.is_unfinished && last.metadata_location == survey.table().loaded.metadata_location => None,
        Some(last) => Some(after(last.at, survey.policy.orphan_interval)),
        None => Some(survey.now),
    }
}

pub(crate) fn plan(survey: &Survey, intent: &Intent) -> Need {
    let (files, bytes) = survey.notes.sweep.as_ref().map_or((0, 0), |last| (last.files, last.bytes));
    let is_due = next_listing(survey).is_some_and(|time| time <= survey.now);
    match (&survey.prohibition, &intent.trigger) {
        (Some(why), _) if intent.is_by_person() => Need::Forbidden(why.clone()),
        (Some(_), _) => Need::Nothing,
        (_, Trigger::Worker { .. }) if files == 0 && !is_due => Need::Nothing,
        _ => Need::Work(step(survey, files, bytes), Work::Sweep),
    }
}

fn step(survey: &Survey, files: u64, bytes: u64) -> Step {
    let action = format!("remove {} ({})", counted(files, "orphan"), ByteSize(bytes));
    let age = humantime::format_duration(survey.policy.orphan_min_age);
    Step {
        files,
        bytes,
        ..Step::new(Operation::Orphans, action, format!("nothing refers to them, and they are over {age} old"))
    }
}

impl Orphans {
    pub fn step(&self, survey: &Survey) -> Step {
        step(survey, self.files.len() as u64, self.files.iter().map(|file| file.bytes).sum())
    }
}

pub(crate) async fn run(visit: &mut Visit) -> Result<()> {
    let (maintainer, survey) = (visit.maintainer.clone(), visit.survey.clone());
    let (as_of, entry) =
        (visit.intent.approved().map_or(maintainer.now(), |plan| plan.planned_at), visit.entry("orphans", ""));
    let found = match unless_cancelled(&visit.request.cancel, measure(&maintainer, &survey, as_of)).await {
        Ok(found) if found.files.is_empty() => return visit.refresh().await,
        Ok(found) => found,
        Err(error) if error.kind == ErrorKind::PermissionDenied && visit.intent.is_by_person() => {
            return visit.skip(Operation::Orphans, error.message);
        }
        Err(error) => {
            visit.fail(entry, error.message.clone(), true).await;
            return Err(error);
        }
    };
    let step = found.step(&survey);
    visit.refresh().await?;
    let mut job = visit.open("orphans", &step.reason, Task::Plain).await?;
    job.entry.started = entry.started;
    let removal = async {
        for batch in found.files.chunks(FILES_PER_BATCH) {
            visit.check_may_go_on()?;
            let table = survey.table();
            maintainer.state.permit_deletion(table.uuid(), table.metadata().location().to_owned()).await?;
            table.storage().delete_all(&batch.iter().map(|file| file.location.clone()).collect::<Vec<_>>()).await?;
        }
        note(&maintainer, &survey, 0, 0, found.has_young).await?;
        Ok(Effect {
            summary: format!("deleted {} ({})", counted(step.files, "orphan"), ByteSize(step.bytes)),
            snapshot_id: survey.version.snapshot_id(),
            files_before: step.files,
            bytes_before: step.bytes,
            bytes_reclaimed: step.bytes,
            ..Effect::default()
        })
    };
    let removed = removal.await;
    visit.report.plan.steps.push(step);
    visit.close(job, removed).await
}

/// Finds the orphans, and notes the result. One that fails for a lasting reason also waits for the next interval.
pub(crate) async fn measure(maintainer: &Maintainer, survey: &Survey, as_of: DateTime<Utc>) -> Result<Orphans> {
    let found = find(maintainer, survey, as_of).await;
    match &found {
        Ok(orphans) => {
            let Step { files, bytes, .. } = orphans.step(survey);
            note(maintainer, survey, files, bytes, orphans.has_young).await?;
        }
        Err(error) if matches!(error.kind, ErrorKind::Io | ErrorKind::Unavailable) => {}
        Err(_) => note(maintainer, survey, 0, 0, true).await?,
    }
    found
}

async fn note(maintainer: &Maintainer, survey: &Survey, files: u64, bytes: u64, is_unfinished: bool) -> Result<()> {
    let metadata_location = survey.table().loaded.metadata_location.clone();
    let sweep = LastSweep { at: maintainer.now(), metadata_location, files, bytes, is_unfinished };
    maintainer.state.save_note(survey.table().uuid(), "sweep", &sweep).await
}

/// The files that were old enough at `as_of`. It writes nothing.
pub(crate) async fn find(maintainer: &Maintainer, survey: &Survey, as_of: DateTime<Utc>) -> Result<Orphans> {
    let table = maintainer.same_table(survey.table()).await?;
    let (storage, folders) = (table.storage(), folders(&table, survey.policy.sweep_data_path));
    let prefixes: Vec<String> = folders.iter().map(|folder| storage.resolve(&format!("{folder}/"))).collect();
    let is_inside = |resolved: &str| prefixes.iter().any(|prefix| resolved.starts_with(prefix));

    // What is referenced before the listing need not be held during it.
    let (mut reach, mut unlisted, mut names_elsewhere) = (Reach::default(), HashSet::new(), HashSet::new());
    let classify = |resolved: &str| match is_inside(resolved) {
        true => drop(unlisted.insert(fingerprint(resolved))),
        false => drop(names_elsewhere.insert(name_of(resolved))),
    };
    reach.extend(&table, &Root::all(&table, &[]), classify).await?;

    let (mut orphans, mut young_metadata) = (Orphans::default(), Vec::new());
    let own_metadata: HashSet<String> = metadata_files(&table).map(|location| storage.resolve(location)).collect();
    for folder in &folders {
        let take = |file: Listed| {
            if unlisted.remove(&fingerprint(&storage.resolve(&file.location)))
                || is_hidden(&file.location[folder.len()..])
            {
                return;
            }
            match file.modified {
                Some(time) if after(time, survey.policy.orphan_min_age) <= as_of => orphans.files.push(file),
                _ if own_metadata.contains(&storage.resolve(&file.location)) => {}
                time => {
                    orphans.has_young |= time.is_some();
                    young_metadata.extend(Some(file).filter(neighbours::is_metadata));
                }
            }
        };
        storage.list(folder, take).await?;
    }

    let fresh = maintainer.same_table(&table).await?;
    if let Some(why) = maintainer.prohibition(&fresh).await? {
        return Err(ErrorKind::PermissionDenied.error(why));
    }
    if !expire::unsettled(maintainer, &fresh).await?.is_empty() {
        return Err(ErrorKind::PermissionDenied.error("an earlier expiry has not been settled yet"));
    }
    let lost_refs = maintainer.state.notes::<Notes>(fresh.uuid()).await?.lost_refs;
    let note_name = |resolved: &str| names_elsewhere.extend((!is_inside(resolved)).then(|| name_of(resolved)));
    reach.extend(&fresh, &Root::all(&fresh, &lost_refs), note_name).await?;
    if !unlisted.is_empty() {
        check_listed(&fresh, &unlisted).await?;
    }
    for location in metadata_files(&fresh).chain(lost_refs.iter().map(|lost| &lost.metadata_location)) {
        reach.add(&fresh, location);
        names_elsewhere.extend((!is_inside(&storage.resolve(location))).then(|| name_of(location)));
    }

    orphans.files.retain(|file| !reach.holds(&fresh, &file.location) && !file.location.ends_with("/version-hint.text"));
    orphans.files.sort_by(|a, b| a.location.cmp(&b.location));
    if let Some(file) = orphans.files.iter().find(|file| names_elsewhere.contains(&name_of(&file.location))) {
        let problem =
            "looks unused, but the table refers to a file of that name under another scheme, authority or path";
        let error = ErrorKind::WrongState.error(format!("no orphan was removed: {} {problem}", file.location));
        return Err(error.with_hint("If they are one file, map the one prefix to the other in the catalog's `mounts`."));
    }
    if !orphans.files.is_empty() {
        maintainer.check_alone(&fresh, &prefixes, &orphans.files, young_metadata).await?;
    }
    Ok(orphans)
}

/// None lies within another.
fn folders(table: &Table, sweeps_data_path: bool) -> Vec<String> {
    let (location, data) = (table.metadata().location().trim_end_matches('/'), table.data_folder());
    let is_under = |inner: &str, outer: &str| table.storage().is_under(&format!("{inner}/"), outer);
    match sweeps_data_path && !is_under(&data, location) {
        true if is_under(location, &data) => vec![data],
        true => vec![location.to_owned(), data],
        false => vec![location.to_owned()],
    }
}

fn metadata_files(table: &Table) -> impl Iterator<Item = &String> {
    let metadata = table.metadata();
    let log = metadata.metadata_log().iter().map(|entry| &entry.metadata_file);
    let statistics = metadata.statistics_iter().map(|file| &file.statistics_path);
    let of_partitions = metadata.partition_statistics_iter().map(|file| &file.statistics_path);
    table.loaded.metadata_location.iter().chain(log).chain(statistics).chain(of_partitions)
}

fn name_of(location: &str) -> u64 {
    fingerprint(location.rsplit('/').next().unwrap_or(location))
}

/// As to Hadoop and Spark, except that a partition's folder may start with `_`.
fn is_hidden(relative: &str) -> bool {
    relative.split('/').any(|part| part.starts_with(['.', '_']) && !part.contains('='))
}

/// Another expiry may have deleted some of the `unlisted` files meanwhile, so only those still referenced count.
async fn check_listed(table: &Table, unlisted: &HashSet<u64>) -> Result<()> {
    let mut lacking = None;
    let look = |resolved: &str| {
        lacking = lacking.take().or_else(|| unlisted.contains(&fingerprint(resolved)).then(|| resolved.to_owned()))
    };
    Reach::default().extend(table, &Root::all(table, &[]), look).await?;
    lacking.map_or(Ok(()), |file| {
        Err(ErrorKind::MissingFile
            .error(format!("no orphan was removed: the table refers to {file}, which the listing lacks")))
    })
}
