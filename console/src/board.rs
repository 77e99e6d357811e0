//! Every table with its latest verdict, in memory, so that a list of thousands costs no call to a catalog.
//!
//! Verdicts come from the state store, where the worker puts them. While somebody is looking, the board lists the catalogs,
//! assesses the tables that have no verdict, and checks a few of the others in each round. So it needs no worker, and an idle
//! console costs nothing.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::{DateTime, TimeDelta, Utc};
use futures::{FutureExt, StreamExt, stream};
use parking_lot::Mutex;
use tidegate_maintenance::Maintainer;
use tidegate_model::{Result, TableName};
use tidegate_state::HealthRecord;
use tokio::sync::{Notify, watch};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use crate::Console;

const PAUSE: Duration = Duration::from_secs(1);
const CHECKED_PER_ROUND: usize = 40;
/// Time alone makes findings, and there may be no worker to see them.
const VERDICT_LIFETIME: Duration = Duration::from_secs(600);
const AT_ONCE: usize = 4;
const LISTING_PATIENCE: Duration = Duration::from_secs(30);
/// How long the first readers wait for the first round.
const FIRST_PATIENCE: Duration = Duration::from_secs(3);
/// A reader who finds the last round older than this waits a moment for the next.
const OUTDATED: (Duration, Duration) = (Duration::from_secs(10), Duration::from_millis(100));
/// Covers a verdict that is committed late, or by a machine whose clock is behind.
const OVERLAP: TimeDelta = TimeDelta::seconds(5);

#[derive(Default)]
pub(crate) struct Board {
    known: Mutex<Known>,
    wanted: Notify,
    /// When a round last had a verdict, or an error, for every table.
    completed: watch::Sender<Option<Instant>>,
}

#[derive(Default)]
struct Known {
    listed: BTreeMap<String, Listed>,
    verdicts: HashMap<String, Arc<HealthRecord>>,
    verdicts_since: DateTime<Utc>,
    /// By catalog.
    problems: BTreeMap<String, String>,
    first_asked: Option<Instant>,
}

struct Listed {
    name: TableName,
    error: Option<String>,
    checked: Option<Instant>,
    /// When the board last assessed it, and under which version of the policies.
    assessed: Option<(Instant, i64)>,
}

pub(crate) struct Row {
    pub name: String,
    /// None if the table cannot be read, or has not been assessed yet.
    pub verdict: Option<Arc<HealthRecord>>,
    pub error: Option<String>,
}

impl Console {
    /// In order of name, and why any catalog could not be listed.
    pub async fn rows(&self) -> Result<(Vec<Row>, Vec<String>)> {
        let Board { known, wanted, completed } = &self.board;
        let (mut rounds, asked) = (completed.subscribe(), *known.lock().first_asked.get_or_insert_with(Instant::now));
        let last = *rounds.borrow();
        wanted.notify_one();
        let patience = match last {
            None => FIRST_PATIENCE.saturating_sub(asked.elapsed()),
            Some(ended) if ended.elapsed() > OUTDATED.0 => OUTDATED.1,
            Some(_) => Duration::ZERO,
        };
        if !patience.is_zero() {
            tokio::time::timeout(patience, rounds.changed()).await.ok();
        }
        self.read_verdicts().await?;
        let known = known.lock();
        let row = |(name, Listed { error, .. }): (&String, &Listed)| Row {
            name: name.clone(),
            verdict: known.verdicts.get(name).filter(|_| error.is_none()).cloned(),
            error: error.clone(),
        };
        Ok((known.listed.iter().map(row).collect(), known.problems.values().cloned().collect()))
    }

    /// A listed name is known exactly, even if its last part has a dot.
    pub fn table_named(&self, text: &str) -> Result<TableName> {
        let listed = self.board.known.lock().listed.get(text).map(|listed| listed.name.clone());
        listed.map_or_else(|| self.lake.parse_table_name(text).map_err(|error| error.about("table")), Ok)
    }

    async fn read_verdicts(&self) -> Result<()> {
        let (since, now) = (self.board.known.lock().verdicts_since, self.lake.host().clock.now());
        let records = self.state.health_since(since).await?;
        let mut known = self.board.known.lock();
        known.verdicts.extend(records.into_iter().map(|record| (record.table.clone(), Arc::new(record))));
        known.verdicts_since = now - OVERLAP;
        Ok(())
    }

    async fn list(&self, catalog: &str) {
        let listed = match tokio::time::timeout(LISTING_PATIENCE, self.lake.list_tables(catalog)).await {
            Ok(listed) => listed.map_err(|error| error.message),
            Err(_) => Err(format!("no answer in {LISTING_PATIENCE:?}")),
        };
        let mut known = self.board.known.lock();
        known.problems.remove(catalog);
        match listed {
            Ok(names) => {
                known.listed.retain(|_, own| own.name.catalog != catalog || names.binary_search(&own.name).is_ok());
                for name in names {
                    known.listed.entry(name.to_string()).or_insert(Listed {
                        name,
                        error: None,
                        checked: None,
                        assessed: None,
                    });
                }
            }
            Err(cause) => _ = known.problems.insert(catalog.into(), format!("cannot list catalog {catalog}: {cause}")),
        }
    }

    async fn check(&self, maintainer: &Maintainer, name: TableName, policies: i64) {
        let (text, now) = (name.to_string(), Instant::now());
        let judged = self.board.known.lock().lasting_verdict(&text, policies);
        let outcome = async {
            let table = self.lake.fresh_table(&name).await?;
            let metadata = table.metadata();
            match judged == Some((table.uuid(), metadata.current_snapshot_id(), metadata.snapshots().len() as u64)) {
                true => Ok(None),
                false => maintainer.assess(&name).await.map(|_| Some((now, policies))),
            }
        };
        let outcome: Result<_> = outcome.await;
        if let Some(listed) = self.board.known.lock().listed.get_mut(&text) {
            listed.assessed = outcome.as_ref().ok().and_then(|assessed| assessed.or(listed.assessed));
            (listed.error, listed.checked) = (outcome.err().map(|error| error.message), Some(now));
        }
    }

    async fn round(&self) {
        let lists: Vec<_> = self.lake.catalog_names().map(|catalog| self.list(catalog)).collect();
        futures::future::join_all(lists).await;
        let (Ok(()), Ok(latest)) = (self.read_verdicts().await, self.state.policy_history(1).await) else { return };
        let policies = latest.first().map_or(0, |latest| latest.version);
        let (new, old) = self.board.known.lock().due();
        let maintainer = self.maintainer();
        for (names, are_new) in [(new, true), (old, false)] {
            let checks: Vec<_> =
                names.into_iter().map(|name| self.check(&maintainer, name, policies).boxed()).collect();
            stream::iter(checks).buffer_unordered(AT_ONCE).count().await;
            if are_new {
                self.board.completed.send_replace(Some(Instant::now()));
            }
        }
    }
}

impl Known {
    /// What the verdict was about, if it holds for as long as the table does not change.
    fn lasting_verdict(&self, table: &str, policies: i64) -> Option<(Uuid, Option<i64>, u64)> {
        self.listed.get(table)?.assessed.filter(|(at, under)| *under == policies && at.elapsed() < VERDICT_LIFETIME)?;
        self.verdicts.get(table).map(|own| (own.table_uuid, own.profile.snapshot_id, own.profile.snapshots))
    }

    /// Those of which nothing is known, and those that have gone unchecked for longest.
    fn due(&self) -> (Vec<TableName>, Vec<TableName>) {
        let is_new = |(text, own): &(&String, &Listed)| own.checked.is_none() && !self.verdicts.contains_key(*text);
        let (new, mut old): (Vec<_>, Vec<_>) = self.listed.iter().partition(is_new);
        old.sort_by_key(|(_, own)| own.checked);
        old.truncate(CHECKED_PER_ROUND);
        let names = |tables: Vec<(&String, &Listed)>| tables.into_iter().map(|(_, own)| own.name.clone()).collect();
        (names(new), names(old))
    }
}

pub(crate) async fn keep_current(console: Arc<Console>) {
    loop {
        console.board.wanted.notified().await;
        // A task of its own keeps a panic to the round.
        let round = console.clone();
        AbortOnDropHandle::new(tokio::spawn(async move { round.round().await })).await.ok();
        tokio::time::sleep(PAUSE).await;
    }
}
