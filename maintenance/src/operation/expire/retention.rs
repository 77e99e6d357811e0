//! Which snapshots a table keeps, until when, and why. A snapshot stays as long as any rule keeps it.

use std::collections::{HashMap, HashSet};
use std::fmt::{self, Display};
use std::time::Duration;

use chrono::{DateTime, Utc};
use iceberg::spec::{MAIN_BRANCH, Snapshot, SnapshotRetention};
use tidegate_config::Policy;
use tidegate_lake::{Table, summary, undone_by_guard};
use tidegate_model::Result;

use crate::activity::{after, instant, time_of};
use crate::operation::trial::is_own_branch;

const FOR_EVER: DateTime<Utc> = DateTime::<Utc>::MAX_UTC;
const LOGS_FOLLOWED: usize = 40;

#[derive(Debug, Clone)]
pub(crate) enum Keeper {
    Tag(String),
    Branch(String),
    TableSettings,
    Policy,
    Readers,
    Unpublished,
    Stream,
}

#[derive(Debug)]
pub(crate) struct Retention {
    /// Oldest first.
    pub expirable: Vec<i64>,
    /// Branches and tags that have outlived their own limits.
    pub aged_refs: Vec<String>,
    /// It has the branch of a trial.
    pub has_trial: bool,
    kept: HashMap<i64, (DateTime<Utc>, Keeper)>,
    now: DateTime<Utc>,
}

fn millis(age: i64) -> Duration {
    Duration::from_millis(age.max(0).cast_unsigned())
}

impl Retention {
    /// The policy's age and count do not keep the `doomed` snapshots.
    pub async fn read(table: &Table, policy: &Policy, doomed: &HashSet<i64>, now: DateTime<Utc>) -> Result<Self> {
        let mut retention =
            Self { expirable: Vec::new(), aged_refs: Vec::new(), has_trial: false, kept: HashMap::new(), now };
        retention.keep_refs(table, policy, doomed)?;
        retention.keep_unpublished(table);
        let mut snapshots: Vec<_> = table.metadata().snapshots().collect();
        let replaced = table.replacement_times();
        for snapshot in &snapshots {
            let (id, made) = (snapshot.snapshot_id(), time_of(snapshot));
            let last_read = replaced.get(&id).map_or(made, |replaced| made.max(instant(*replaced)));
            retention.keep(id, after(last_read, policy.reader_grace), Keeper::Readers);
            if !doomed.contains(&id) {
                retention.keep(id, after(made, policy.snapshot_max_age), Keeper::Policy);
            }
        }
        if retention.kept.len() < snapshots.len() {
            retention.keep_former_targets(table, policy.reader_grace).await?;
        }
        snapshots.retain(|snapshot| !retention.kept.contains_key(&snapshot.snapshot_id()));
        snapshots.sort_by_key(|snapshot| (snapshot.sequence_number(), snapshot.timestamp_ms(), snapshot.snapshot_id()));
        retention.expirable = snapshots.iter().map(|snapshot| snapshot.snapshot_id()).collect();
        Ok(retention)
    }

    fn keep(&mut self, id: i64, until: DateTime<Utc>, keeper: Keeper) {
        if until > self.kept.get(&id).map_or(self.now, |(known, _)| *known) {
            self.kept.insert(id, (until, keeper));
        }
    }

    fn keep_refs(&mut self, table: &Table, policy: &Policy, doomed: &HashSet<i64>) -> Result<()> {
        let setting = |key: &str| table.property::<i64>(&format!("history.expire.{key}"));
        let (table_age, table_count) = (setting("max-snapshot-age-ms")?, setting("min-snapshots-to-keep")?);
        let mut on_branches = HashSet::new();
        for (name, reference) in table.refs()? {
            let Some(target) = table.metadata().snapshot_by_id(reference.snapshot_id) else { continue };
            self.has_trial |= is_own_branch(&name, target);
            let (SnapshotRetention::Branch { max_ref_age_ms, .. } | SnapshotRetention::Tag { max_ref_age_ms }) =
                reference.retention;
            let until = match (undone_by_guard(&name), max_ref_age_ms.or(setting("max-ref-age-ms")?)) {
                (Some(rewrite), _) if table.metadata().snapshot_by_id(rewrite).is_none() => self.now,
                (None, Some(age)) if name != MAIN_BRANCH => after(time_of(target), millis(age)),
                _ => FOR_EVER,
            };
            if until <= self.now {
                self.keep(target.snapshot_id(), after(self.now, policy.reader_grace), Keeper::Readers);
                self.aged_refs.push(name);
                continue;
            }
            let SnapshotRetention::Branch { min_snapshots_to_keep, max_snapshot_age_ms, .. } = reference.retention
            else {
                self.keep(target.snapshot_id(), until, Keeper::Tag(name));
                continue;
            };
            self.keep(target.snapshot_id(), until, Keeper::Branch(name));
            let count = min_snapshots_to_keep.map(i64::from).or(table_count).unwrap_or(1);
            for (place, snapshot) in table.ancestry_of(Some(reference.snapshot_id)).enumerate() {
                let id = snapshot.snapshot_id();
                on_branches.insert(id);
                if (place as i64) < count {
                    self.keep(id, until, Keeper::TableSettings);
                } else if let Some(age) = max_snapshot_age_ms.or(table_age) {
                    self.keep(id, after(time_of(snapshot), millis(age)), Keeper::TableSettings);
                }
                if place < policy.min_snapshots && !doomed.contains(&id) {
                    self.keep(id, until, Keeper::Policy);
                }
            }
            self.keep_checkpoints(table, reference.snapshot_id, policy);
        }
        for snapshot in table.metadata().snapshots().filter(|snapshot| !on_branches.contains(&snapshot.snapshot_id())) {
            if let Some(age) = table_age {
                self.keep(snapshot.snapshot_id(), after(time_of(snapshot), millis(age)), Keeper::TableSettings);
            }
        }
        Ok(())
    }

    /// A restarting writer walks down from the head to its last commit, and writes again whatever it does not find.
    fn keep_checkpoints(&mut self, table: &Table, head: i64, policy: &Policy) {
        let (ancestry, mut writers): (Vec<_>, _) = (table.ancestry_of(Some(head)).collect(), HashSet::new());
        let mut is_latest =
            |snapshot: &Snapshot| streaming_writers(snapshot).filter(|name| writers.insert(name.clone())).count() > 0;
        let latest: Vec<bool> = ancestry.iter().map(|snapshot| is_latest(snapshot)).collect();
        let mut until = self.now;
        for (snapshot, is_latest) in ancestry.into_iter().zip(latest).rev() {
            if is_latest {
                until = until.max(policy.writer_max_idle.map_or(FOR_EVER, |idle| after(time_of(snapshot), idle)));
            }
            self.keep(snapshot.snapshot_id(), until, Keeper::Stream);
        }
    }

    fn keep_unpublished(&mut self, table: &Table) {
        let ids =
            |snapshot| ["wap.id", "published-wap-id"].into_iter().filter_map(move |key| summary::text(snapshot, key));
        let published: HashSet<&str> = table.ancestry().flat_map(|snapshot| ids(snapshot)).collect();
        for snapshot in table.metadata().snapshots() {
            if summary::text(snapshot, "wap.id").is_some_and(|id| !published.contains(id)) {
                self.keep(snapshot.snapshot_id(), FOR_EVER, Keeper::Unpublished);
            }
        }
    }

    /// Only `main` has a log. What the other refs pointed to a grace ago is in the metadata file of that time, to which
    /// the logs of earlier metadata files lead if the table's own is too short.
    async fn keep_former_targets(&mut self, table: &Table, grace: Duration) -> Result<()> {
        let until = after(instant(table.metadata().last_updated_ms()), grace);
        if until <= self.now || grace.is_zero() {
            return Ok(());
        }
        let mut log = table.metadata().metadata_log().to_vec();
        for _ in 0..LOGS_FOLLOWED {
            let then = log.iter().rposition(|entry| after(instant(entry.timestamp_ms), grace) <= self.now);
            let mut found = None;
            for entry in &log[then.unwrap_or(0)..] {
                found = table.earlier(&entry.metadata_file).await?;
                if found.is_some() {
                    break;
                }
            }
            let Some(earlier) = found else { break };
            for (_, target) in earlier.refs()?.into_iter().filter(|(name, _)| name != MAIN_BRANCH) {
                self.keep(target.snapshot_id, until, Keeper::Readers);
            }
            if then.is_some() {
                break;
            }
            log = earlier.metadata().metadata_log().to_vec();
        }
        Ok(())
    }

    /// When a snapshot next becomes expirable, if the table does not change.
    pub fn next_release(&self) -> Option<DateTime<Utc>> {
        self.kept.values().map(|(until, _)| *until).min()
    }

    pub fn longest_kept(&self, ids: impl Iterator<Item = i64>) -> Option<(i64, &Keeper)> {
        let kept = ids.filter_map(|id| Some((id, self.kept.get(&id)?)));
        kept.max_by_key(|(_, (until, _))| *until).map(|(id, (_, keeper))| (id, keeper))
    }
}

fn streaming_writers(snapshot: &Snapshot) -> impl Iterator<Item = String> {
    let text = |key| summary::text(snapshot, key).unwrap_or_default();
    snapshot.summary().additional_properties.keys().filter_map(move |key| match key.as_str() {
        "flink.max-committed-checkpoint-id" => {
            Some(format!("flink {} {}", text("flink.job-id"), text("flink.operator-id")))
        }
        key if key.starts_with("kafka.connect.offsets.") => Some(key.to_owned()),
        key if key.starts_with("spark.sql.streaming.") => {
            Some(format!("spark {}", text("spark.sql.streaming.queryId")))
        }
        _ => None,
    })
}

impl Display for Keeper {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tag(name) => write!(f, "the tag \"{name}\""),
            Self::Branch(name) => write!(f, "the branch \"{name}\""),
            Self::TableSettings => f.write_str("the table's own retention settings"),
            Self::Policy => f.write_str("the policy's retention"),
            Self::Readers => f.write_str("reader_grace"),
            Self::Unpublished => f.write_str("its unpublished wap.id"),
            Self::Stream => f.write_str("a streaming writer's last checkpoint"),
        }
    }
}
