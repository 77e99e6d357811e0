//! Accounting for operations. Each is a job in the state store from before its first file until its event is on record.
//!
//! A job that is open when a visit begins was interrupted. If it never began to commit, it is barred from doing so, and
//! its files are deleted. If it did, its snapshot may yet appear, so its files are left to the orphan sweep. A store that
//! was restored can be wrong about that, so a file that the table refers to is never deleted.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use iceberg::spec::Snapshot;
use serde::{Deserialize, Serialize};
use tidegate_lake::storage::Listed;
use tidegate_lake::{Rewrite, Stamp, Table, summary};
use tidegate_model::{ByteSize, ErrorKind, Health, Result, TableName, counted};
use tidegate_state::{Effect, Event, Outcome};
use uuid::Uuid;

use crate::Maintainer;
use crate::activity::after;
use crate::operation::compact::hand_off;
use crate::operation::expire::{self, Expiry};
use crate::operation::reach::{Reach, Root};
use crate::operation::trial;
use crate::visit::{Visit, paused};

/// The start of an event.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Entry {
    pub id: String,
    pub operation: String,
    pub trigger: String,
    pub actor: String,
    pub reason: String,
    pub started: DateTime<Utc>,
    pub health: Option<(Health, u8)>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Job {
    pub entry: Entry,
    pub task: Task,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Task {
    /// Writes files whose names come from [`file_name`], and commits this snapshot.
    Snapshot {
        id: i64,
        deadline: DateTime<Utc>,
    },
    Expiry(Expiry),
    /// Another engine commits on top of this snapshot.
    HandOff {
        start: Option<i64>,
    },
    /// Leaves nothing that a later run does not deal with.
    Plain,
}

/// The start of the names of a snapshot's files, different for each `number`.
pub(crate) fn file_name(snapshot_id: i64, number: usize) -> Uuid {
    Uuid::from_u64_pair(snapshot_id.cast_unsigned(), number as u64)
}

fn is_file_of(snapshot_id: i64, location: &str) -> bool {
    let name = location.rsplit('/').next().and_then(|name| name.get(..36)?.parse::<Uuid>().ok());
    name.is_some_and(|name| name.as_u64_pair().0 == snapshot_id.cast_unsigned())
}

impl Maintainer {
    pub(crate) fn entry(&self, operation: &str, trigger: &str, actor: &str, reason: &str) -> Entry {
        let [operation, trigger, actor, reason] = [operation, trigger, actor, reason].map(str::to_owned);
        Entry {
            id: self.lake.host().entropy.short_id(),
            operation,
            trigger,
            actor,
            reason,
            started: self.now(),
            health: None,
        }
    }

    pub(crate) async fn record(&self, table: &TableName, entry: Entry, outcome: Outcome) -> Result<Event> {
        let (Entry { id, operation, trigger, actor, reason, started, .. }, at) = (entry, self.now());
        let duration_ms = (at - started).num_milliseconds().max(0) as u64;
        let event = Event { id, at, table: table.to_string(), operation, trigger, actor, reason, duration_ms, outcome };
        self.state.record_event(&event).await.map(|()| event)
    }
}

impl Visit {
    pub fn entry(&self, operation: &str, reason: &str) -> Entry {
        let (entry, assessment) = (
            self.maintainer.entry(operation, self.intent.trigger_name(), &self.request.actor, reason),
            &self.survey.assessment,
        );
        Entry { health: Some((assessment.health, assessment.score)), ..entry }
    }

    pub async fn open(&self, operation: &str, reason: &str, task: Task) -> Result<Job> {
        let job = Job { entry: self.entry(operation, reason), task };
        self.maintainer.state.open_job(&job.entry.id, self.table().uuid(), &job).await.map(|()| job)
    }

    pub async fn open_snapshot(&self, operation: &str, reason: &str) -> Result<(Job, Stamp)> {
        let deadline = after(self.maintainer.now(), self.survey.policy.orphan_min_age / 2);
        let mut stamp = Stamp { deadline, ..Stamp::new(self.maintainer.lake.host()) };
        let job = self.open(operation, reason, Task::Snapshot { id: stamp.snapshot_id, deadline }).await?;
        let facts = [("operation", operation), ("trigger", &job.entry.trigger), ("event", &job.entry.id)];
        stamp.summary.extend(facts.map(|(key, value)| (format!("tidegate.{key}"), value.to_owned())));
        Ok((job, stamp))
    }

    pub async fn begin_commit(&self, job: &Job) -> Result<()> {
        if self.maintainer.policies().await?.is_paused() {
            return Err(paused());
        }
        self.request.progress.advance("committing", 0);
        match self.maintainer.state.begin_commit(&job.entry.id).await? {
            true => Ok(()),
            false => Err(ErrorKind::Cancelled.error("its lease ran out, and another process took the table over")),
        }
    }

    /// After a failure the outputs are deleted, unless the commit's outcome is unknown, or the state store is down.
    pub async fn commit_rewrite(&self, job: &Job, rewrite: &Rewrite, stamp: &Stamp) -> Result<Arc<Table>> {
        if let Err(error) = self.begin_commit(job).await {
            if error.kind != ErrorKind::Unavailable {
                self.table()
                    .storage()
                    .discard(&Vec::from_iter(rewrite.outputs.iter().map(|file| file.path.clone())))
                    .await;
            }
            return Err(error);
        }
        self.maintainer.lake.replace(rewrite, stamp).await
    }

    /// Gives the outcome back. A job stays open while its commit may yet land.
    pub async fn close(&mut self, job: Job, outcome: Result<Effect>) -> Result<()> {
        match outcome {
            Ok(effect) => {
                self.account(job.entry, effect).await;
                Ok(())
            }
            Err(error) => {
                self.fail(job.entry, error.message.clone(), error.kind != ErrorKind::CommitUnknown).await;
                Err(error)
            }
        }
    }

    /// The commit stands, so trouble after it is not reported as its failure.
    pub async fn account(&mut self, entry: Entry, mut effect: Effect) {
        (effect.health_before, effect.score_before) = entry.health.unzip();
        match self.refresh().await {
            Ok(()) => {
                let assessment = &self.survey.assessment;
                (effect.health_after, effect.score_after) = (Some(assessment.health), Some(assessment.score));
            }
            Err(error) => tracing::warn!("cannot assess a table after `{}`: {error}", entry.operation),
        }
        self.conclude(entry, Outcome::Committed(Box::new(effect))).await;
    }

    /// Unless it is final, the job's own id is left for the event of a later success.
    pub async fn fail(&mut self, entry: Entry, error: String, is_final: bool) {
        let id = if is_final { entry.id.clone() } else { format!("{}-1", entry.id) };
        if is_final || self.maintainer.state.event(&id).await.is_ok_and(|known| known.is_none()) {
            self.conclude(Entry { id, ..entry }, Outcome::Failed { error }).await;
        }
    }

    /// If the event cannot be recorded, the job stays open for the next visit.
    pub async fn conclude(&mut self, entry: Entry, outcome: Outcome) {
        let (maintainer, name) = (&self.maintainer, &self.survey.table().name);
        let recorded = async {
            let event = maintainer.record(name, entry, outcome).await?;
            maintainer.state.close_job(&event.id).await.map(|()| event)
        };
        match recorded.await {
            Ok(event) => self.report.events.push(event),
            Err(error) => tracing::warn!("cannot record an event of {name}: {error}"),
        }
    }

    pub async fn recover(&mut self) -> Result<()> {
        let (state, table) = (self.maintainer.state.clone(), self.table());
        for Job { entry, task } in state.open_jobs(table.uuid()).await? {
            match task {
                Task::Expiry(_) => {}
                Task::Plain => self.fail(entry, "it was interrupted".into(), true).await,
                Task::HandOff { start } => {
                    if !hand_off::account(self, &entry, start).await? {
                        self.fail(entry, "it was interrupted, and the engine has committed nothing".into(), true).await;
                    }
                }
                Task::Snapshot { id, deadline } => match table.metadata().snapshot_by_id(id) {
                    Some(snapshot) => self.account(entry, effect_of(snapshot)).await,
                    None if state.abandon_job(&entry.id).await? => {
                        let own = self.leftovers(id).await?;
                        table.storage().delete_all(&own).await?;
                        let error = format!("it was interrupted; deleted its {}", counted(own.len() as u64, "file"));
                        self.fail(entry, error, true).await;
                    }
                    None => {
                        let error = "it was interrupted while committing; its files are left to the orphan sweep";
                        self.fail(entry.clone(), error.into(), false).await;
                        if self.survey.now > deadline {
                            state.close_job(&entry.id).await?;
                        }
                    }
                },
            }
        }
        if self.survey.retention.has_trial { trial::remove_branches(self).await } else { expire::settle(self).await }
    }

    /// The files that were written for a snapshot, and that the table does not use.
    async fn leftovers(&self, snapshot_id: i64) -> Result<Vec<String>> {
        let (table, mut own, mut reach) = (self.table(), Vec::new(), Reach::default());
        let keep = |file: Listed| own.extend(Some(file.location).filter(|path| is_file_of(snapshot_id, path)));
        table.storage().list(&table.data_folder(), keep).await?;
        if !own.is_empty() {
            reach.extend(&table, &Root::all(&table, &self.survey.notes.lost_refs), |_| {}).await?;
        }
        own.retain(|location| !reach.holds(&table, location));
        Ok(own)
    }
}

/// What a rewrite did, by its summary.
pub(crate) fn effect_of(snapshot: &Snapshot) -> Effect {
    let sum = |keys: &[&str]| summary::sum(snapshot, keys);
    let (kind, keys): (_, [&[&str]; 4]) = match summary::text(snapshot, "tidegate.operation") {
        Some("manifests") => (
            "manifest",
            [
                &["manifests-replaced"],
                &["manifests-created"],
                &["tidegate.manifest-bytes-replaced"],
                &["tidegate.manifest-bytes-created"],
            ],
        ),
        _ => (
            "file",
            [
                &["deleted-data-files", "removed-delete-files"],
                &["added-data-files", "added-delete-files"],
                &["removed-files-size"],
                &["added-files-size"],
            ],
        ),
    };
    let [files_before, files_after, bytes_before, bytes_after] = keys.map(sum);
    let (before, after) = (ByteSize(bytes_before), ByteSize(bytes_after));
    Effect {
        summary: format!("rewrote {} ({before}) as {files_after} ({after})", counted(files_before, kind)),
        snapshot_id: Some(snapshot.snapshot_id()),
        parent_snapshot_id: snapshot.parent_snapshot_id(),
        rows: sum(&["added-records"]),
        files_before,
        files_after,
        bytes_before,
        bytes_after,
        ..Effect::default()
    }
}

/// Of a snapshot that has just been committed.
pub(crate) fn effect_in(table: &Table, stamp: &Stamp) -> Effect {
    let bare = || Effect { snapshot_id: Some(stamp.snapshot_id), summary: "committed".into(), ..Effect::default() };
    table.metadata().snapshot_by_id(stamp.snapshot_id).map_or_else(bare, |snapshot| effect_of(snapshot))
}
