//! Statements that change the lake. Each is one commit, and all run on the embedded engine.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use futures::TryStreamExt;
use tidegate_lake::Table;
use tidegate_lake::scan::IcebergTable;
use tidegate_lake::write::TableWriter;
use tidegate_model::{Error, ErrorKind, Namespace, Result, TableName};
use tidegate_sql::{Command, Insert, NewTable, QueryPlan, Target};

use crate::pipeline::Request;
use crate::rows::conform;
use crate::telemetry::Trace;
use crate::{Outcome, views};

/// PostgreSQL's databases all start with it, so clients expect to find it.
const PUBLIC: &str = "public";

/// Succeeds where the error is the one that `IF [NOT] EXISTS` excuses.
fn excuse(result: Result<()>, kind: ErrorKind, is_excused: bool) -> Result<()> {
    result.or_else(|error| if is_excused && error.kind == kind { Ok(()) } else { Err(error) })
}

impl Request {
    pub async fn write(&self) -> Result<Outcome> {
        let mut trace = Trace::start(self);
        trace.note_route(self.group().0, self.router.engines.embedded_member.clone());
        match self.apply(&mut trace).await {
            Ok(outcome) => {
                trace.succeed();
                Ok(outcome)
            }
            Err(error) => Err(trace.fail(error)),
        }
    }

    async fn apply(&self, trace: &mut Trace) -> Result<Outcome> {
        let is_embedded =
            |name: &&str| self.router.config.engines[*name].kind == tidegate_config::EngineKind::DataFusion;
        if let Some(engine) = self.settings.engine().filter(|name| !is_embedded(name)) {
            return Err(Error::unsupported(format_args!("writing through the engine {engine}"))
                .with_hint("RESET tidegate.engine first."));
        }
        match self.statement.command() {
            Command::Insert(insert) => {
                let table = self.insert_target(insert).await?;
                let plan =
                    self.unless_cancelled(self.plan(&insert.source, Target::Table(&table, &insert.columns))).await?;
                let rows = self.load(&table.version.table, &plan, trace).await?;
                Ok(Outcome::Done { tag: format!("INSERT 0 {rows}"), rows: Some(rows) })
            }
            Command::CreateTable(new) => match self.create_table(new, trace).await {
                Ok(Some(rows)) => Ok(Outcome::Done { tag: format!("SELECT {rows}"), rows: Some(rows) }),
                other => excuse(other.map(drop), ErrorKind::DuplicateTable, new.if_not_exists)
                    .map(|()| Outcome::done("CREATE TABLE")),
            },
            Command::CreateSchema { name, if_not_exists } => {
                let (catalog, namespace) = self.namespace(name);
                excuse(self.create_schema(&catalog, &namespace).await, ErrorKind::DuplicateNamespace, *if_not_exists)?;
                Ok(Outcome::done("CREATE SCHEMA"))
            }
            Command::DropTables { names, if_exists, purge } => {
                self.drop_tables(names, *if_exists, *purge).await.map(|()| Outcome::done("DROP TABLE"))
            }
            Command::DropSchemas { names, if_exists, cascade } => {
                for name in names {
                    excuse(self.drop_schema(name, *cascade).await, ErrorKind::UndefinedNamespace, *if_exists)?;
                }
                Ok(Outcome::done("DROP SCHEMA"))
            }
            _ => Err(ErrorKind::Internal.error("not a write")),
        }
    }

    pub async fn insert_target(&self, insert: &Insert) -> Result<IcebergTable> {
        for name in self.candidates(&insert.table) {
            if let Some(table) = self.router.lake.find_table(&name).await? {
                return IcebergTable::new(table.current());
            }
        }
        Err(self.no_such_table(&insert.table).await)
    }

    /// Returns the number of rows if the table was made from a query.
    async fn create_table(&self, new: &NewTable, trace: &mut Trace) -> Result<Option<u64>> {
        let no_schema = || ErrorKind::UndefinedNamespace.error("no schema has been selected to create in");
        let name = self.candidates(&new.name).into_iter().next().ok_or_else(no_schema)?;
        if name.namespace.0 == [PUBLIC] {
            excuse(self.create_schema(&name.catalog, &name.namespace).await, ErrorKind::DuplicateNamespace, true)?;
        }
        let lake = &self.router.lake;
        let Some(query) = &new.query else {
            return lake.append(&lake.stage_table(&name, new.creation(&new.columns)?).await?, &[]).await.map(|_| None);
        };
        let plan = self.unless_cancelled(self.plan(query, Target::Client)).await?;
        self.load(&lake.stage_table(&name, new.creation(&plan.schema)?).await?, &plan, trace).await.map(Some)
    }

    /// Writes the plan's rows and commits them. Once the commit has begun, a cancel no longer stops it.
    async fn load(&self, table: &Arc<Table>, plan: &QueryPlan, trace: &mut Trace) -> Result<u64> {
        trace.note_plan(plan);
        let columns = IcebergTable::new(table.current())?.schema();
        let target_file_size = table.target_file_size(&self.router.config.policy.for_table(&table.name));
        let mut writer = TableWriter::new(&table.current(), target_file_size, self.router.host())?;
        let write = async {
            let mut batches = self.router.engines.embedded.run(plan).await?;
            while let Some(batch) = batches.try_next().await? {
                writer.write(&conform(&batch, &columns)?).await?;
            }
            writer.finish().await
        };
        let files = match self.unless_cancelled(write).await {
            Ok(files) => files,
            Err(error) => {
                writer.abandon().await;
                return Err(error);
            }
        };
        self.router.lake.append(table, &files).await?;
        let rows = files.iter().map(|file| file.rows).sum();
        trace.note_rows(rows as usize);
        Ok(rows)
    }

    async fn create_schema(&self, catalog: &str, namespace: &Namespace) -> Result<()> {
        if namespace.0 == [views::SCHEMA] {
            return Err(ErrorKind::DuplicateNamespace.error(format!("the schema name \"{namespace}\" is reserved")));
        }
        self.router.lake.catalog(catalog)?.create_namespace(namespace, Default::default()).await
    }

    async fn drop_tables(&self, names: &[Vec<String>], if_exists: bool, purge: bool) -> Result<()> {
        // All are looked up first, so that a misspelt name drops nothing.
        let mut tables = Vec::new();
        for parts in names {
            match self.listed_table(parts).await? {
                Some(name) if !tables.contains(&name) => tables.push(name),
                None if !if_exists => return Err(self.no_such_table(parts).await),
                _ => {}
            }
        }
        for name in &tables {
            if purge {
                let state = &self.router.state;
                self.router.lake.purge_table(name, |table| state.permit_deletion(table.uuid, table.location)).await?
            } else {
                self.router.lake.drop_table(name).await.map(drop)?
            }
        }
        Ok(())
    }

    /// Goes by the catalog's list, so that a table that cannot be read can still be dropped.
    async fn listed_table(&self, parts: &[String]) -> Result<Option<TableName>> {
        for name in self.candidates(parts) {
            if self.router.lake.catalog(&name.catalog)?.tables(&name.namespace).await?.contains(&name.table) {
                return Ok(Some(name));
            }
        }
        Ok(None)
    }

    async fn drop_schema(&self, parts: &[String], cascade: bool) -> Result<()> {
        let (catalog_name, namespace) = self.namespace(parts);
        let catalog = self.router.lake.catalog(&catalog_name)?;
        let is_inside = |other: &Namespace| *other != namespace && other.0.starts_with(&namespace.0);
        if !cascade || catalog.namespaces().await?.iter().any(is_inside) {
            return catalog.drop_namespace(&namespace).await;
        }
        let tables = catalog.tables(&namespace).await?;
        for table in &tables {
            self.router
                .lake
                .drop_table(&TableName {
                    catalog: catalog_name.clone(),
                    namespace: namespace.clone(),
                    table: table.clone(),
                })
                .await?;
        }
        // A namespace that existed only by holding tables is gone with them.
        excuse(catalog.drop_namespace(&namespace).await, ErrorKind::UndefinedNamespace, !tables.is_empty())
    }
}
