//! The worker: each interval it assesses every table, then compacts those that need it and whose policy allows it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use tidegate_config::Mode;
use tidegate_lake::Table;
use tidegate_model::{Error, ErrorKind, Health, Result, TableName};
use tokio_util::sync::CancellationToken;

use crate::layout::Workload;
use crate::plan::Trigger;
use crate::{Maintainer, Request};

/// A failing table waits for twice as many intervals each time, up to two to this power.
const MAX_DOUBLINGS: u32 = 8;

/// What the worker remembers of a table between rounds.
#[derive(Default)]
struct Watch {
    /// The metadata file and the workload that the last verdict was on.
    assessed: Option<(Option<String>, Workload)>,
    /// The table's health, if compaction would mend it.
    ailing: Option<Health>,
    assessing: Backoff,
    acting: Backoff,
}

#[derive(Default)]
struct Backoff {
    failures: u32,
    until: DateTime<Utc>,
}

impl Maintainer {
    /// Runs until `shutdown`, which also stops a compaction and deletes what it has written.
    pub async fn run(&self, shutdown: CancellationToken) {
        let mut watches = BTreeMap::new();
        while let Some(due) = shutdown.run_until_cancelled(self.survey(&mut watches)).await {
            for table in due.iter().take_while(|_| !shutdown.is_cancelled()) {
                let request = Request { cancel: shutdown.clone(), ..Default::default() };
                let backoff = &mut watches.entry(table.name.clone()).or_default().acting;
                match self.act(table, Trigger::Worker, &request).await {
                    Ok(report) => {
                        *backoff = Backoff::default();
                        report.event.inspect(|event| tracing::info!("{}: {}", event.table, event.outcome));
                    }
                    Err(error) if matches!(error.kind, ErrorKind::Busy | ErrorKind::Cancelled) => {}
                    Err(error) => self.back_off(backoff, &error),
                }
            }
            shutdown.run_until_cancelled(tokio::time::sleep(self.settings.interval)).await;
        }
    }

    /// Returns the tables to compact, worst first.
    async fn survey(&self, watches: &mut BTreeMap<TableName, Watch>) -> Vec<Arc<Table>> {
        let names = self.watched_tables().await;
        watches.retain(|name, _| names.contains(name));
        let mut due = Vec::new();
        for name in names {
            let (watch, now) = (watches.entry(name.clone()).or_default(), self.lake.host().clock.now());
            if now < watch.assessing.until {
                continue;
            }
            match self.reassess(&name, watch).await {
                Ok(table) => {
                    watch.assessing = Backoff::default();
                    let may_act = self.policy.for_table(&name).mode == Mode::Auto && now >= watch.acting.until;
                    due.extend(watch.ailing.filter(|_| may_act).map(|health| (health, table)));
                }
                Err(error) => self.back_off(&mut watch.assessing, &error),
            }
        }
        due.sort_by_key(|(health, _)| std::cmp::Reverse(*health));
        due.into_iter().map(|(_, table)| table).collect()
    }

    async fn watched_tables(&self) -> BTreeSet<TableName> {
        let mut names = BTreeSet::new();
        for catalog in self.lake.catalog_names() {
            match self.lake.list_tables(catalog).await {
                Ok(tables) => names.extend(tables),
                Err(error) => tracing::warn!("cannot list the tables of catalog {catalog}: {error}"),
            }
        }
        names.retain(|name| self.policy.for_table(name).mode != Mode::Off);
        names
    }

    async fn reassess(&self, name: &TableName, watch: &mut Watch) -> Result<Arc<Table>> {
        let table = self.lake.fresh_table(name).await?;
        let facts = (table.loaded.metadata_location.clone(), self.workload(&table).await?);
        if watch.assessed.as_ref() != Some(&facts) {
            let inspection = self.assess(&table, &facts.1, Trigger::Worker).await?;
            let health = inspection.assessment.health;
            watch.ailing = (health != Health::Healthy && !inspection.plan.is_empty()).then_some(health);
            watch.assessed = Some(facts);
        }
        Ok(table)
    }

    fn back_off(&self, backoff: &mut Backoff, error: &Error) {
        backoff.failures = (backoff.failures + 1).min(MAX_DOUBLINGS);
        let pause = self.settings.interval * (1 << backoff.failures);
        backoff.until = self.lake.host().clock.now() + pause;
        tracing::warn!("{}; trying again in {pause:?}", error.message);
    }
}
