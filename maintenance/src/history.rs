//! A table's history, and a person's changes to it: tags, branches and rollbacks. Each is one commit, and one event.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use chrono::{DateTime, Utc};
use iceberg::spec::{MAIN_BRANCH, SnapshotRef, SnapshotReference, SnapshotRetention};
use serde::Serialize;
use tidegate_lake::{AsOf, Table};
use tidegate_model::{ErrorKind, Result, TableName};
use tidegate_state::{Effect, Event, Outcome};

use crate::Maintainer;
use crate::notes::{LostRef, Notes};

#[derive(Serialize)]
pub struct SnapshotEntry {
    pub snapshot_id: i64,
    pub parent_snapshot_id: Option<i64>,
    pub committed_at: DateTime<Utc>,
    pub operation: String,
    pub is_current_ancestor: bool,
    pub branches: Vec<String>,
    pub tags: Vec<String>,
    pub summary: BTreeMap<String, String>,
}

/// Oldest first.
pub fn snapshots(table: &Table) -> Result<Vec<SnapshotEntry>> {
    let (refs, main): (_, HashSet<i64>) =
        (table.refs()?, table.ancestry().map(|snapshot| snapshot.snapshot_id()).collect());
    let entry = |snapshot: &SnapshotRef| {
        let names = |is_branch: bool| {
            let on_it =
                refs.iter().filter(|(_, to)| to.snapshot_id == snapshot.snapshot_id() && to.is_branch() == is_branch);
            on_it.map(|(name, _)| name.clone()).collect()
        };
        SnapshotEntry {
            snapshot_id: snapshot.snapshot_id(),
            parent_snapshot_id: snapshot.parent_snapshot_id(),
            committed_at: DateTime::from_timestamp_millis(snapshot.timestamp_ms()).unwrap_or_default(),
            operation: snapshot.summary().operation.as_str().to_owned(),
            is_current_ancestor: main.contains(&snapshot.snapshot_id()),
            branches: names(true),
            tags: names(false),
            summary: snapshot.summary().additional_properties.clone().into_iter().collect(),
        }
    };
    let mut snapshots: Vec<_> = table.metadata().snapshots().collect();
    snapshots.sort_by_key(|snapshot| (snapshot.sequence_number(), snapshot.timestamp_ms()));
    Ok(snapshots.into_iter().map(entry).collect())
}

#[derive(Debug, Clone)]
pub enum RefChange {
    /// At the current snapshot, unless it says another.
    Set {
        name: String,
        is_branch: bool,
        at: Option<AsOf>,
        max_age: Option<Duration>,
        replaces: bool,
    },
    Drop {
        name: String,
        is_branch: bool,
    },
    Rollback(AsOf),
}

impl Maintainer {
    pub async fn change_ref(&self, name: &TableName, change: RefChange, actor: &str) -> Result<Event> {
        let table = self.lake.fresh_table(name).await?;
        let refusal = |why: String| table.blame(ErrorKind::WrongState.error(why));
        let snapshot_at = |at: Option<&AsOf>| {
            let version = at.map_or(Ok(table.current()), |at| table.as_of(at))?;
            version.snapshot_id().ok_or_else(|| refusal("it has no snapshot yet".into()))
        };
        let (operation, ref_name) = match &change {
            RefChange::Rollback(_) => ("rollback", MAIN_BRANCH),
            RefChange::Set { name, is_branch, .. } | RefChange::Drop { name, is_branch } => {
                (if *is_branch { "branch" } else { "tag" }, name.as_str())
            }
        };
        let present = table.refs()?.remove(ref_name);
        let target = match (&change, &present) {
            (RefChange::Rollback(at), main) => {
                let retention = main.clone().map_or(SnapshotRetention::branch(None, None, None), |main| main.retention);
                Some(SnapshotReference::new(snapshot_at(Some(at))?, retention))
            }
            _ if ref_name.trim().is_empty() => return Err(refusal(format!("a {operation} needs a name"))),
            _ if ref_name == MAIN_BRANCH => return Err(refusal("only a rollback may change main".into())),
            (_, Some(present)) if present.is_branch() != (operation == "branch") => {
                return Err(refusal(format!("\"{ref_name}\" is not a {operation}")));
            }
            (RefChange::Drop { .. }, None) => return Err(refusal(format!("it has no {operation} \"{ref_name}\""))),
            (RefChange::Drop { .. }, Some(_)) => None,
            (RefChange::Set { replaces: false, .. }, Some(_)) => {
                return Err(
                    refusal(format!("it has a {operation} \"{ref_name}\" already")).with_hint("--replace moves it.")
                );
            }
            (RefChange::Set { is_branch, at, max_age, .. }, present) => {
                let new = if *is_branch {
                    SnapshotRetention::branch(None, None, None)
                } else {
                    SnapshotRetention::Tag { max_ref_age_ms: None }
                };
                let mut retention = present.clone().map_or(new, |present| present.retention);
                let (SnapshotRetention::Branch { max_ref_age_ms, .. } | SnapshotRetention::Tag { max_ref_age_ms }) =
                    &mut retention;
                *max_ref_age_ms =
                    max_age.map(|age| age.as_millis().clamp(1, i64::MAX as u128) as i64).or(*max_ref_age_ms);
                Some(SnapshotReference::new(snapshot_at(at.as_ref())?, retention))
            }
        };

        let entry = self.entry(operation, "command", actor, ref_name);
        let [before, after] = [&present, &target].map(|side| side.as_ref().map(|side| side.snapshot_id));
        self.lake.move_ref(&table, ref_name, target).await.map_err(|error| table.blame(error))?;
        let now = after.map_or("is gone".into(), |id| format!("is at snapshot {id}"));
        let summary = format!("{ref_name} {now}{}", before.map(|id| format!(", and was at {id}")).unwrap_or_default());
        let effect = Effect { summary, snapshot_id: after, parent_snapshot_id: before, ..Effect::default() };
        self.record(name, entry, Outcome::Committed(Box::new(effect))).await
    }

    /// Stops protecting the files of refs that vanished during an expiry.
    pub async fn release(&self, name: &TableName, actor: &str) -> Result<Event> {
        let table = self.lake.fresh_table(name).await?;
        let lost = self.state.notes::<Notes>(table.uuid()).await?.lost_refs;
        if lost.is_empty() {
            return Err(table.blame(ErrorKind::WrongState.error("no files of a vanished branch or tag are being kept")));
        }
        self.state.save_note(table.uuid(), "lost_refs", &Vec::<LostRef>::new()).await?;
        let names: Vec<_> = lost.into_iter().map(|lost| lost.name).collect();
        let note = "their files are orphans now".into();
        self.record(name, self.entry("release", "command", actor, &names.join(", ")), Outcome::Noted { note }).await
    }
}
