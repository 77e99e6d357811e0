//! Queries that did not pass through us: Trino's events, Iceberg's scan reports, and query logs.

mod entry;
mod log;
mod scan_report;

use std::collections::HashMap;
use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::Serialize;
use serde_json::Value as Json;
use tidegate_config::{Config, Principal, Proof};
use tidegate_engines::CLIENT_NAME;
use tidegate_model::{Context, Error, ErrorKind, Namespace, Result, TableName};
use tidegate_sql::system::{Circumstances, System};
use tidegate_sql::{Environment, TableReference, Tables};
use tidegate_state::{Intake, Observation, Source};

use entry::Entry;

use crate::Router;

const PROBLEMS_SHOWN: usize = 20;

/// How another engine's names become ours.
#[derive(Debug, Clone, Default)]
pub struct Naming {
    /// From its name for a catalog to ours. Those in `[engines]`, and those that are the same, need not be here.
    pub catalogs: HashMap<String, String>,
    /// For tables that a statement names alone, unless its record has one.
    pub schema: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize)]
pub struct Import {
    pub taken: u64,
    pub ignored: u64,
    /// Of `ignored`, those from before `state.query_max_age`.
    pub too_old: u64,
    pub malformed: u64,
    /// The first few, each with its line.
    pub problems: Vec<String>,
}

impl Router {
    /// Takes the body of a request of Trino's HTTP event listener. It counts for the tables that the sender may read.
    pub async fn observe_trino_event(
        self: &Arc<Self>,
        body: Result<Vec<u8>>,
        naming: Naming,
        sender: Principal,
    ) -> Result<()> {
        let router = self.clone();
        let read = async move {
            let event = serde_json::from_slice(&body?).context(ErrorKind::InvalidParameter, "the event is no JSON")?;
            let Some(entry) = Entry::of_trino_event(&event)? else { return Ok(Vec::new()) };
            router.observations(&entry, Source::TrinoEvents, &naming, &sender).await
        };
        self.record_scans(Source::TrinoEvents, self.compute.run(read).await)
    }

    /// Takes a report that an engine has sent to the served catalog. Those of commits are passed over.
    pub async fn observe_report(&self, name: &TableName, body: &[u8]) -> Result<()> {
        let report = serde_json::from_slice::<Json>(body).context(ErrorKind::InvalidParameter, "invalid body");
        if report.as_ref().is_ok_and(|report| report["report-type"] == "commit-report") {
            return Ok(());
        }
        let read = async {
            let (report, table) = (report?, self.lake.find_table(name).await.ok().flatten());
            table.map(|table| scan_report::observation(&report, &table, self.host())).into_iter().collect()
        };
        self.record_scans(Source::ScanReports, read.await)
    }

    fn record_scans(&self, source: Source, scans: Result<Vec<Observation>>) -> Result<()> {
        let outcome = scans.as_ref().map(drop).map_err(Error::clone);
        self.recorder.observe(source, scans.map_err(|error| error.message));
        outcome
    }

    /// `file_name` says which format to expect. An entry that is known already is not counted again.
    pub async fn import_log(self: &Arc<Self>, file_name: &str, file: impl Read, naming: &Naming) -> Result<Import> {
        let (mut count, mut import, now) = (Intake::default(), Import::default(), self.host().clock.now());
        let (max_age, mut seen) = (self.config().state.query_max_age, HashMap::new());
        for record in log::records(file_name, file)? {
            let (line, entry) = record?;
            let (router, naming) = (self.clone(), naming.clone());
            let is_too_old =
                |entry: &Entry| entry.at.is_some_and(|at| (now - at).to_std().is_ok_and(|age| age >= max_age));
            let scans = match entry {
                Ok(Some(entry)) if is_too_old(&entry) => {
                    import.too_old += 1;
                    Ok(Vec::new())
                }
                Ok(Some(entry)) => {
                    let operator = Principal { name: CLIENT_NAME.into(), proof: Proof::Operator };
                    let entry = entry.identified(line, &mut seen);
                    self.compute
                        .run(async move { router.observations(&entry, Source::Logs, &naming, &operator).await })
                        .await
                }
                other => other.map(|_| Vec::new()),
            };
            let scans = scans.map_err(|error| format!("{file_name}:{line}: {}", error.message));
            import.problems.extend(scans.as_ref().err().filter(|_| import.problems.len() < PROBLEMS_SHOWN).cloned());
            self.state.take_in(scans, &mut count).await?;
        }
        self.state.count_intake(Source::Logs, &count).await?;
        self.state.trim_queries().await?;
        Ok(Import { taken: count.taken, ignored: count.ignored, malformed: count.malformed, ..import })
    }

    async fn observations(
        &self,
        entry: &Entry,
        source: Source,
        naming: &Naming,
        sender: &Principal,
    ) -> Result<Vec<Observation>> {
        if entry.client == CLIENT_NAME {
            return Ok(Vec::new());
        }
        let now = self.host().clock.now();
        let at = entry.at.map_or(now, |at| at.min(now));
        let tables = TheirTables { router: self, config: self.config(), entry, naming, sender };
        let system =
            System::new(Circumstances { transaction_start: at, statement_start: at, ..Default::default() }, None);
        let mut accesses = self.planner.accesses(&entry.sql, &Environment { tables: &tables, system: &system }).await?;
        self.hide_literals(&mut accesses);
        let duration: Option<Duration> = entry.ended_at.and_then(|ended| (ended - entry.at?).to_std().ok());
        let query = Observation {
            at,
            source,
            engine: entry.engine.clone(),
            duration,
            echoes_for: duration,
            ..Default::default()
        };
        Ok(query.of_each(&entry.id, accesses))
    }
}

struct TheirTables<'a> {
    router: &'a Router,
    config: Arc<Config>,
    entry: &'a Entry,
    naming: &'a Naming,
    sender: &'a Principal,
}

impl TheirTables<'_> {
    fn catalog(&self, theirs: &str) -> Option<&String> {
        let mut renamed = self.config.engines.values().flat_map(|engine| &engine.catalogs);
        (self.naming.catalogs.get(theirs))
            .or_else(|| renamed.find(|(_, name)| *name == theirs).map(|(ours, _)| ours))
            .or_else(|| self.config.catalogs.get_key_value(theirs).map(|(ours, _)| ours))
    }

    fn name(&self, parts: &[String]) -> Option<TableName> {
        let (table, path) = parts.split_last()?;
        let current =
            || self.entry.catalog.as_ref().map_or(Some(&self.config.default_catalog), |theirs| self.catalog(theirs));
        let (catalog, namespace) = match path {
            [] => (
                current()?,
                self.entry.schema.as_ref().or(self.naming.schema.as_ref()).map_or("public", |own| own).to_owned(),
            ),
            [first, levels @ ..]
                if !levels.is_empty()
                    && let Some(catalog) = self.catalog(first) =>
            {
                (catalog, levels.join("."))
            }
            levels => (current()?, levels.join(".")),
        };
        Some(TableName {
            catalog: catalog.clone(),
            namespace: Namespace::from_dotted(&namespace),
            table: table.clone(),
        })
    }
}

#[async_trait]
impl Tables for TheirTables<'_> {
    async fn resolve(&self, reference: &TableReference) -> Result<tidegate_sql::Source> {
        let unknown = || ErrorKind::UndefinedTable.error("it is no table of ours");
        let name =
            self.name(&reference.name).filter(|name| self.config.permissions(self.sender).on_table(name).is_some());
        let table = self.router.lake.find_table(&name.ok_or_else(unknown)?).await?.ok_or_else(unknown)?;
        let version = reference.as_of.as_ref().and_then(|as_of| table.as_of(as_of).ok());
        Ok(tidegate_sql::Source::Iceberg(version.unwrap_or_else(|| table.current())))
    }
}
