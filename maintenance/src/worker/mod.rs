//! The worker. Each interval it senses the tables that may have changed, and attends to those that need it, best first.

mod sense;
mod watch;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use futures::{FutureExt, StreamExt, stream};
use tidegate_config::{Config, Mode, Policies};
use tidegate_model::{ByteSize, Context, ErrorKind, Result, TableName};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use sense::Sensed;
use watch::Watch;

use crate::{Maintainer, Request};

const SENSED_AT_ONCE: usize = 8;
/// Covers queries whose records are committed late, or by a machine whose clock is behind.
const OVERLAP: TimeDelta = TimeDelta::seconds(5);

pub struct Worker {
    maintainer: Maintainer,
    actor: String,
    watches: BTreeMap<TableName, Watch>,
    policies: Option<Arc<Policies>>,
    last_round: DateTime<Utc>,
    running: FuturesUnordered<BoxFuture<'static, (TableName, Result<Sensed>)>>,
    /// Stops the tables that are being attended to.
    cancel: CancellationToken,
}

impl Worker {
    pub fn new(maintainer: &Maintainer) -> Self {
        let mut config = Config::clone(&maintainer.config);
        let settings = &mut config.maintenance;
        settings.memory_limit =
            ByteSize(settings.memory_limit.0 / settings.concurrency.get() as u64).max(ByteSize::mib(8));
        Self {
            maintainer: Maintainer { config: Arc::new(config), ..maintainer.clone() },
            actor: format!("worker {}", tidegate_state::local_user()),
            watches: BTreeMap::new(),
            policies: None,
            last_round: maintainer.now(),
            running: FuturesUnordered::new(),
            cancel: CancellationToken::new(),
        }
    }

    /// Runs until `shutdown`, which also stops a compaction and deletes what it has written.
    pub async fn run(mut self, shutdown: CancellationToken) {
        let interval = self.maintainer.config.maintenance.interval;
        let _couriers = AbortOnDropHandle::new(tokio::spawn(self.maintainer.clone().deliver_alerts()));
        while let Some(mut due) = shutdown.run_until_cancelled(self.sense()).await {
            let mut next_round = std::pin::pin!(tokio::time::sleep(interval));
            loop {
                self.start(&mut due);
                tokio::select! {
                    biased;
                    () = shutdown.cancelled() => break,
                    Some((name, outcome)) = self.running.next() => self.settle(&name, outcome),
                    () = &mut next_round => break,
                }
            }
        }
        self.cancel.cancel();
        while self.running.next().await.is_some() {}
    }

    /// One round, to its end.
    pub async fn round(&mut self) {
        let mut due = self.sense().await;
        self.start(&mut due);
        while let Some((name, outcome)) = self.running.next().await {
            self.settle(&name, outcome);
            self.start(&mut due);
        }
    }

    /// Saves the verdict on each table that has changed. Returns the tables to attend to, the most rewarding last.
    pub async fn sense(&mut self) -> Vec<TableName> {
        let (maintainer, now) = (self.maintainer.clone(), self.maintainer.now());
        let facts = async {
            Ok((maintainer.policies().await?, maintainer.state.observed_since(self.last_round - OVERLAP).await?))
        };
        let facts: Result<_> = facts.await;
        let Ok((policies, queried)) = facts.inspect_err(|error| tracing::warn!("the worker waits: {error}")) else {
            return Vec::new();
        };
        if self.policies.replace(policies.clone()).is_some_and(|earlier| earlier.document() != policies.document()) {
            self.watches.values_mut().for_each(Watch::forget);
        }
        if policies.is_paused() {
            std::mem::take(&mut self.cancel).cancel();
        }
        self.watch_tables(&policies).await;

        let last_round = std::mem::replace(&mut self.last_round, now);
        let mut looks = Vec::new();
        for (name, watch) in &mut self.watches {
            watch.follow_clock(&policies.for_table(name), last_round, now);
            looks.push(watch.look(&maintainer, name, &policies, &queried).boxed());
        }
        stream::iter(looks).buffer_unordered(SENSED_AT_ONCE).count().await;

        let due = self.watches.iter().filter(|_| !policies.is_paused());
        let mut due: Vec<_> = due.filter_map(|(name, watch)| Some((watch.priority(now)?, name.clone()))).collect();
        due.sort_by(|a, b| a.0.total_cmp(&b.0));
        due.into_iter().map(|(_, name)| name).collect()
    }

    async fn watch_tables(&mut self, policies: &Policies) {
        let lake = self.maintainer.lake.clone();
        for catalog in lake.catalog_names().collect::<Vec<_>>() {
            match lake.list_tables(catalog).await {
                Ok(names) => {
                    let names: BTreeSet<_> =
                        names.into_iter().filter(|name| policies.for_table(name).mode != Mode::Off).collect();
                    let is_gone = |name: &TableName, watch: &mut Watch| {
                        name.catalog == catalog && !names.contains(name) && !watch.is_running
                    };
                    for (name, watch) in self.watches.extract_if(.., is_gone).collect::<Vec<_>>() {
                        if let Some(uuid) = watch.uuid
                            && let Err(error) = self.maintainer.retire(&name, uuid).await
                        {
                            tracing::warn!("cannot end the alerts of {name}: {error}");
                        }
                    }
                    names.into_iter().for_each(|name| _ = self.watches.entry(name).or_default());
                }
                Err(error) => tracing::warn!("cannot list the tables of catalog {catalog}: {error}"),
            }
        }
    }

    fn start(&mut self, due: &mut Vec<TableName>) {
        while self.running.len() < self.maintainer.config.maintenance.concurrency.get()
            && let Some(name) = due.pop()
            && let Some(watch) = self.watches.get_mut(&name)
        {
            watch.is_running = true;
            let request =
                Request { actor: self.actor.clone(), cancel: self.cancel.child_token(), ..Request::default() };
            let (maintainer, table, is_open) = (self.maintainer.clone(), name.clone(), watch.is_open);
            // A task of its own goes on while the worker senses, and keeps a panic to its table.
            let task = tokio::spawn(async move { maintainer.attend(&table, is_open, request).await });
            self.running
                .push(task.map(|ended| (name, ended.context(ErrorKind::Internal, "maintenance").flatten())).boxed());
        }
    }

    fn settle(&mut self, name: &TableName, outcome: Result<Sensed>) {
        if let Some(watch) = self.watches.get_mut(name) {
            watch.attended(outcome, &self.maintainer);
        }
    }
}
