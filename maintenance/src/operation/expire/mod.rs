//! Expiry: removing old snapshots, and then the files that only they reached.
//!
//! - `gc.enabled=false` forbids it, as does a registration that no person has confirmed as exclusive.
//! - `retention` keeps every ref's target, each branch's history, unpublished and checkpoint snapshots, and whatever
//!   readers may still be on.
//! - The commit asserts all known refs. Then the table is loaded again, and only files that no retained snapshot
//!   reaches are deleted. One unreadable manifest stops the deleting.
//! - A catalog cannot assert that there is no new ref, and drops one with its snapshot. So the refs of the version that
//!   the commit really replaced are checked. If one vanished, nothing is deleted, and its files are kept from sweeps.
//! - Nothing outside the table's own locations is deleted: imported files belong to someone else.
//! - The journal holds the expired snapshots until their files are gone, so an interrupted expiry resumes.

mod release;
mod retention;

use std::collections::HashSet;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidegate_lake::Table;
use tidegate_model::{ByteSize, Error, ErrorKind, Operation, Result, counted};
use tidegate_state::{Effect, Outcome};

use release::Release;
pub(crate) use retention::{Keeper, Retention};

use super::reach::{Reach, Root};
use crate::activity::after;
use crate::crew::unless_cancelled;
use crate::journal::{Entry, Job, Task};
use crate::notes::{LostRef, Notes};
use crate::plan::{Intent, Need, Scope, Work};
use crate::survey::Survey;
use crate::visit::Visit;
use crate::{Maintainer, Step};

const SNAPSHOTS_PER_COMMIT: usize = 2000;
const ATTEMPTS: u32 = 10;
/// The worker lets snapshots gather for this long, unless they are a tenth of all.
const GATHERING: Duration = Duration::from_secs(3600);
/// How long a commit whose outcome is unknown is given to land.
const SETTLING: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Expiry {
    snapshots: Vec<Root>,
    refs: Vec<String>,
}

pub(crate) fn plan(survey: &Survey, intent: &Intent, scope: Scope) -> Need {
    let (doomed, aged_refs) = (survey.notes.erasures.doomed(&survey.policy, survey.now), &survey.retention.aged_refs);
    let mut ids = survey.retention.expirable.clone();
    ids.retain(|id| {
        doomed.contains(id) || (scope == Scope::All && intent.approved().is_none_or(|plan| plan.expirable.contains(id)))
    });
    let is_forced = ids.iter().any(|id| doomed.contains(id));
    let gathered = after(survey.notes.expired_at, GATHERING);
    let is_worth_it = intent.is_by_person() || is_forced || ids.len() as u64 * 10 >= survey.profile.snapshots;
    let mut action = format!("expire {} of {}", ids.len(), counted(survey.profile.snapshots, "snapshot"));
    if !aged_refs.is_empty() {
        action += &format!(", and drop {}", aged_refs.join(", "));
    }
    let reason = match &survey.prohibition {
        Some(why) if !ids.is_empty() || intent.only.contains(&Operation::Expire) => {
            return Need::Forbidden(why.clone());
        }
        Some(_) => return Need::Nothing,
        _ if ids.is_empty() && (aged_refs.is_empty() || scope == Scope::Erasure) => return Need::Nothing,
        _ if !is_worth_it && survey.now < gathered => {
            return Need::Later { reason: "few snapshots are past their retention yet".into(), until: gathered };
        }
        _ if is_forced => "they may hold rows that are due for erasure",
        _ => "they are past their retention",
    };
    Need::Work(Step::new(Operation::Expire, action, reason), Work::Expire(ids))
}

/// Counts the files that the expiry would delete, and gives them.
pub(crate) async fn rehearse(survey: &Survey, ids: &[i64], step: &mut Step) -> Result<Vec<String>> {
    let (table, ids): (_, HashSet<_>) = (survey.table(), ids.iter().copied().map(Some).collect());
    let (expired, retained): (Vec<_>, Vec<_>) =
        Root::all(table, &survey.notes.lost_refs).into_iter().partition(|root| ids.contains(&root.snapshot_id));
    let mut reach = Reach::default();
    reach.extend(table, &retained, |_| {}).await?;
    let release = Release::new(table, &mut reach, None).of(&expired).await?;
    (step.files, step.bytes) = (release.files, release.bytes);
    step.action += &format!(", which frees {} ({})", counted(step.files, "file"), ByteSize(step.bytes));
    Ok(release.paths)
}

pub(crate) async fn run(visit: &mut Visit, ids: Vec<i64>, reason: &str) -> Result<()> {
    let (lake, policy) = (visit.maintainer.lake.clone(), visit.survey.policy.clone());
    let doomed = visit.survey.notes.erasures.doomed(&policy, visit.survey.now);
    let (planned, mut attempt): (HashSet<i64>, _) = (ids.into_iter().collect(), 1);
    let commits = async {
        loop {
            // Each write to the table moves a ref, so little may lie between this look and the commit.
            let table = visit.maintainer.same_table(&visit.table()).await?;
            let retention = Retention::read(&table, &policy, &doomed, visit.maintainer.now()).await?;
            let mut ids: Vec<i64> = retention.expirable.into_iter().filter(|id| planned.contains(id)).collect();
            let is_last = ids.len() <= SNAPSHOTS_PER_COMMIT;
            ids.truncate(SNAPSHOTS_PER_COMMIT);
            if (ids.is_empty() && retention.aged_refs.is_empty()) || !table.allows_gc() {
                return Ok(());
            }
            let job = open(visit, &table, &ids, &retention.aged_refs, reason).await?;
            visit.begin_commit(&job).await?;
            match lake.remove_snapshots(&table, &retention.aged_refs, &ids).await {
                Ok(_) if is_last => return Ok(()),
                Ok(_) => {}
                Err(error) if matches!(error.kind, ErrorKind::Conflict | ErrorKind::CommitUnknown) => {
                    // The conflict may be with a second copy of this commit.
                    let head = visit.maintainer.same_table(&table).await?;
                    if matches!(&job.task, Task::Expiry(expiry) if expiry.shows_in(&head)) {
                        continue;
                    }
                    if error.kind == ErrorKind::CommitUnknown || attempt == ATTEMPTS {
                        return visit.close(job, Err(error)).await;
                    }
                    visit.maintainer.state.close_job(&job.entry.id).await?;
                    lake.pause_after_conflict(attempt).await;
                    attempt += 1;
                }
                Err(error) => return visit.close(job, Err(error)).await,
            }
        }
    };
    let committed = commits.await;
    visit.save_note("expired_at", &visit.maintainer.now()).await?;
    committed.and(settle(visit).await)
}

/// Puts an expiry on record, before its commit.
pub(crate) async fn open(visit: &Visit, table: &Table, ids: &[i64], refs: &[String], reason: &str) -> Result<Job> {
    let snapshots = ids.iter().filter_map(|id| table.metadata().snapshot_by_id(*id));
    let snapshots = snapshots.map(|snapshot| Root::of(table, snapshot)).collect();
    visit.open("expire", reason, Task::Expiry(Expiry { snapshots, refs: refs.to_vec() })).await
}

/// The expiries that may have been committed, and whose files have not been dealt with.
pub(crate) async fn unsettled(maintainer: &Maintainer, table: &Table) -> Result<Vec<(Entry, Expiry)>> {
    let jobs = maintainer.state.open_jobs(table.uuid()).await?.into_iter();
    Ok(jobs
        .filter_map(|Job { entry, task }| if let Task::Expiry(expiry) = task { Some((entry, expiry)) } else { None })
        .collect())
}

/// Deletes the files of every expiry that has landed: this visit's, and those that a crash cut short.
pub(crate) async fn settle(visit: &mut Visit) -> Result<()> {
    let maintainer = visit.maintainer.clone();
    if unsettled(&maintainer, &visit.table()).await?.is_empty() {
        return Ok(());
    }
    // In this order, every expiry that shows in the table is either still open or has noted its lost refs.
    let table = maintainer.same_table(&visit.table()).await?;
    let jobs = unsettled(&maintainer, &table).await?;
    let mut lost_refs = maintainer.state.notes::<Notes>(table.uuid()).await?.lost_refs;

    let (mut landed, mut outcome) = (Vec::new(), Ok(()));
    for (entry, expiry) in jobs {
        if !expiry.shows_in(&table) {
            if maintainer.state.abandon_job(&entry.id).await? || maintainer.now() > after(entry.started, SETTLING) {
                visit.fail(entry, "it was interrupted, and nothing was expired".into(), true).await;
            }
            continue;
        }
        let (expired, lost) = expiry.review(&table).await?;
        if let Some(first) = lost.first() {
            let error = vanished(first);
            lost_refs.extend(lost.into_iter().filter(|new| !lost_refs.contains(new)).collect::<Vec<_>>());
            visit.save_note("lost_refs", &lost_refs).await?;
            outcome = outcome.and(visit.close(Job { entry, task: Task::Plain }, Err(error)).await);
            visit.refresh().await?;
        } else {
            landed.push((entry, expiry, expired));
        }
    }

    let (mut reach, may_delete) = (Reach::default(), maintainer.prohibition(&table).await?.is_none());
    for (entry, expiry, expired) in landed {
        let released = async {
            reach.extend(&table, &Root::all(&table, &lost_refs), |_| {}).await?;
            let expired = if may_delete { &expired[..] } else { &[] };
            let release = Release::new(&table, &mut reach, Some(&maintainer.state)).of(expired);
            unless_cancelled(&visit.request.cancel, release).await
        };
        match released.await {
            Ok(_) if expired.is_empty() && !expiry.snapshots.is_empty() => {
                let note = "the version that it replaced is gone, so the files are left to the orphan sweep".into();
                visit.conclude(entry, Outcome::Noted { note }).await;
            }
            Ok(freed) => {
                let ids: Vec<i64> = expired.iter().filter_map(|root| root.snapshot_id).collect();
                let dropped: String = expiry.refs.iter().map(|name| format!(", dropped {name}")).collect();
                let effect = Effect {
                    summary: format!("expired {}{dropped}, {freed}", counted(ids.len() as u64, "snapshot")),
                    snapshot_id: table.metadata().current_snapshot_id(),
                    expired_snapshot_ids: ids,
                    files_before: freed.files,
                    bytes_before: freed.bytes,
                    bytes_reclaimed: freed.bytes,
                    ..Effect::default()
                };
                visit.account(entry, effect).await;
            }
            Err(error) => {
                let error = error.about("the snapshots have expired, but not all their files are deleted");
                visit.fail(entry, error.message.clone(), error.kind == ErrorKind::Corrupt).await;
                return Err(error);
            }
        }
    }
    outcome
}

fn vanished(lost: &LostRef) -> Error {
    let problem =
        format!("\"{}\" was made while its snapshot was being expired, and the catalog dropped it", lost.name);
    ErrorKind::WrongState.error(format!("{problem}; no file was deleted, and {} still has it", lost.metadata_location))
}

impl Expiry {
    fn shows_in(&self, table: &Table) -> bool {
        self.snapshots.iter().all(|root| !is_in(root, table))
            && (!self.snapshots.is_empty()
                || table.refs().is_ok_and(|refs| self.refs.iter().all(|name| !refs.contains_key(name))))
    }

    /// The snapshots that the version before the commit had, and the refs to them that were not meant to go.
    async fn review(&self, table: &Table) -> Result<(Vec<Root>, Vec<LostRef>)> {
        let log = if self.snapshots.is_empty() { &[] } else { table.metadata().metadata_log() };
        for entry in log.iter().rev() {
            let Some(earlier) = table.earlier(&entry.metadata_file).await? else { break };
            let snapshots =
                self.snapshots.iter().filter_map(|root| earlier.metadata().snapshot_by_id(root.snapshot_id?));
            let expired: Vec<Root> = snapshots.map(|snapshot| Root::of(&earlier, snapshot)).collect();
            if expired.is_empty() {
                continue;
            }
            let lost = earlier.refs()?.into_iter().filter(|(name, _)| !self.refs.contains(name)).filter_map(
                |(name, target)| {
                    let root = expired.iter().find(|root| root.snapshot_id == Some(target.snapshot_id))?;
                    Some(LostRef {
                        name,
                        manifest_list: root.manifest_list.clone(),
                        metadata_location: entry.metadata_file.clone(),
                    })
                },
            );
            let lost = lost.collect();
            return Ok((expired, lost));
        }
        Ok((Vec::new(), Vec::new()))
    }
}

fn is_in(root: &Root, table: &Table) -> bool {
    root.snapshot_id.is_some_and(|id| table.metadata().snapshot_by_id(id).is_some())
}
