//! Statements that change the lake. Each is one commit. Those that write rows are routed, and the rest are run here.

mod count;
mod ddl;
mod in_block;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::catalog::TableProvider;
use tidegate_config::Level;
use tidegate_lake::scan::IcebergTable;
use tidegate_lake::write::{Append, Staging};
use tidegate_lake::{Table, TableVersion};
use tidegate_model::{ErrorKind, Result};
use tidegate_sql::{
    Command, Insert, NewTable, Query, QueryPlan, RowChange, Target, Verb, WritePlan, client_type, target_positions,
};

use crate::Outcome;
use crate::pipeline::Request;
pub(crate) use ddl::PUBLIC;

impl Request {
    pub async fn write(&self) -> Result<Outcome> {
        let command = self.statement.command();
        let tag = match command {
            Command::Insert(_) => "INSERT 0",
            Command::CreateTable(new) if new.query.is_some() => "SELECT",
            Command::Change(change) => match change.verb {
                Verb::Update => "UPDATE",
                Verb::Delete => "DELETE",
                Verb::Merge => "MERGE",
                Verb::Truncate => "TRUNCATE TABLE",
            },
            _ => return self.define(command).await.map(Outcome::done),
        };
        let plan = async {
            if let Command::Insert(insert) = command
                && self.transaction.is_some()
            {
                self.make_room_for(&*self.write_target(&insert.table, Level::Write).await?).await?;
            }
            self.plan_write(command).await?.ok_or_else(|| ErrorKind::Internal.error("the statement writes no rows"))
        };
        Ok(match (command, self.run_write(plan).await) {
            (Command::CreateTable(new), Err(error)) if new.if_not_exists && error.kind == ErrorKind::DuplicateTable => {
                Outcome::done("CREATE TABLE AS")
            }
            (_, Err(error)) => return Err(error),
            (Command::Change(change), _) if change.verb == Verb::Truncate => Outcome::done(tag),
            (_, Ok(Some(rows))) => Outcome::Done { tag: format!("{tag} {rows}"), rows: Some(rows) },
            // Any number would be a guess.
            (_, Ok(None)) => Outcome::done(tag.trim_end_matches(" 0")),
        })
    }

    /// Changes nothing. None for a statement that writes no rows.
    pub async fn plan_write(&self, command: &Command) -> Result<Option<WritePlan>> {
        Ok(Some(match command {
            Command::Insert(insert) => {
                let table = IcebergTable::new(self.insert_target(insert).await?.current())?;
                let rows = self.plan(&insert.source, Target::Table(&table, &insert.columns)).await?;
                self.append(table.version.table.clone(), rows, self.transaction.as_ref().map(|own| own.staging.clone()))
            }
            Command::CreateTable(new) if let Some(query) = &new.query => self.plan_creation(new, query).await?,
            Command::Change(change) => {
                let target = self.change_target(change).await?;
                change.plan(&self.router.planner, target, &self.parameters, &self.environment()).await?
            }
            _ => return Ok(None),
        }))
    }

    /// The types of the parameters of a statement that is no query.
    pub async fn describe_write(&self, command: &Command, declared: &[Option<DataType>]) -> Result<Vec<DataType>> {
        let (planner, environment) = (&self.router.planner, self.environment());
        Ok(match command {
            Command::Insert(insert) => {
                let table = IcebergTable::new(self.insert_target(insert).await?.current())?;
                planner
                    .describe(&insert.source, Target::Table(&table, &insert.columns), declared, &environment)
                    .await?
                    .0
            }
            Command::CreateTable(new) if let Some(query) = &new.query => {
                planner.describe(query, Target::Client, declared, &environment).await?.0
            }
            Command::Change(change) => {
                let target = self.change_target(change).await?;
                change.describe(planner, target, declared, &environment).await?
            }
            _ => declared.iter().map(|known| known.clone().unwrap_or(DataType::Utf8)).collect(),
        })
    }

    /// The columns that it fills. Those that are required do not take NULL.
    pub async fn insert_columns(&self, insert: &Insert) -> Result<Schema> {
        let table = self.insert_target(insert).await?;
        self.make_room_for(&table).await?;
        let table = IcebergTable::new(table.current())?;
        let (own, schema) = (table.version.schema.as_struct().fields(), table.schema());
        let column = |position: usize| {
            Field::new(
                &own[position].name,
                client_type(schema.field(position).data_type(), true),
                !own[position].required,
            )
        };
        Ok(Schema::new(target_positions(&table, &insert.columns)?.into_iter().map(column).collect::<Vec<_>>()))
    }

    /// As the catalog has it now, however stale a reader may be: the engine will see it so too.
    async fn write_target(&self, parts: &[String], needed: Level) -> Result<Arc<Table>> {
        for name in self.granted(parts, needed)? {
            if let Some(table) = self.router.lake.find_fresh_table(&name).await? {
                return self.permissions().require_on_table(needed, &name).map(|()| table);
            }
        }
        Err(self.no_such_table(parts).await)
    }

    async fn insert_target(&self, insert: &Insert) -> Result<Arc<Table>> {
        let table = self.write_target(&insert.table, Level::Write).await?;
        self.check_fillable(&table).map(|()| table)
    }

    /// The engine would work on the stored values.
    async fn change_target(&self, change: &RowChange) -> Result<TableVersion> {
        let table = self.write_target(&change.table, Level::Write).await?;
        self.check_unmasked(&table, "change rows of").map(|()| table.current())
    }

    /// Once nothing can refuse the statement any more, since a refusal must leave nothing behind.
    pub async fn prepare_schema(&self, write: &WritePlan) -> Result<()> {
        let is_wanted = write.creates_table()
            && self.lacks_public_schema(write.table()).await?
            && self.explain_route(self.statement.command()).await?.engine.is_some();
        if is_wanted { self.create_public_schema(write.table()).await } else { Ok(()) }
    }

    async fn plan_creation(&self, new: &NewTable, query: &Query) -> Result<WritePlan> {
        let (lake, name) = (&self.router.lake, self.new_table_name(new)?);
        let rows = self.plan(query, Target::Client).await?;
        self.check_creatable(&name).await?;
        let creation = new.creation(&rows.schema, self.router.default_properties(&name).await)?;
        let table = lake.draft_table(&name, creation)?;
        self.check_fillable(&table).map(|()| self.append(table, rows, None))
    }

    fn append(&self, table: Arc<Table>, rows: QueryPlan, staging: Option<Arc<Staging>>) -> WritePlan {
        let target_file_size = table.target_file_size(&self.router.policies.for_table(&table.name));
        WritePlan::append(Append::new(self.router.lake.clone(), table, target_file_size, staging), rows)
    }
}
