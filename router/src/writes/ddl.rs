//! Statements that change only metadata. tidegate runs them on the catalog itself, whatever engines it has.

use tidegate_config::Level;
use tidegate_lake::catalog::Properties;
use tidegate_model::{ErrorKind, Namespace, Result, TableName};
use tidegate_sql::system::{OWN_SCHEMA, SCHEMAS};
use tidegate_sql::{AlterAction, AlterTable, Command, NewTable};

use crate::pipeline::Request;

/// PostgreSQL's databases all start with it, so clients expect to find it.
pub(crate) const PUBLIC: &str = "public";

/// Succeeds where the error is the one that `IF [NOT] EXISTS` excuses.
fn excuse(result: Result<()>, kind: ErrorKind, is_excused: bool) -> Result<()> {
    result.or_else(|error| if is_excused && error.kind == kind { Ok(()) } else { Err(error) })
}

impl Request {
    /// Returns the command tag.
    pub(super) async fn define(&self, command: &Command) -> Result<&'static str> {
        let tables = self.ddl_tables(command).await?;
        let work = async {
            match command {
                Command::CreateTable(new) => {
                    let created = self.create_table(new).await;
                    excuse(created, ErrorKind::DuplicateTable, new.if_not_exists).map(|()| "CREATE TABLE")
                }
                Command::AlterTable(alter) => {
                    let altered = self.alter_table(alter).await;
                    excuse(altered, ErrorKind::UndefinedTable, alter.if_exists).map(|()| alter.tag)
                }
                Command::DropTables { names, if_exists, purge } => {
                    self.drop_tables(names, *if_exists, *purge).await.map(|()| "DROP TABLE")
                }
                Command::CreateSchema { name, if_not_exists } => {
                    let (catalog, namespace) = self.namespace(name);
                    let created = self.create_schema(&catalog, &namespace).await;
                    excuse(created, ErrorKind::DuplicateNamespace, *if_not_exists).map(|()| "CREATE SCHEMA")
                }
                Command::CommentOnSchema { name, comment } => {
                    self.comment_on_schema(name, comment).await.map(|()| "COMMENT")
                }
                Command::DropSchemas { names, if_exists, cascade } => {
                    for name in names {
                        excuse(self.drop_schema(name, *cascade).await, ErrorKind::UndefinedNamespace, *if_exists)?;
                    }
                    Ok("DROP SCHEMA")
                }
                _ => Err(ErrorKind::Internal.error("not a write")),
            }
        };
        self.run_ddl(&tables, work).await
    }

    /// For the rules, which must see every table that the statement could touch. Fails without a grant of admin.
    pub async fn ddl_tables(&self, command: &Command) -> Result<Vec<TableName>> {
        let schemas = match command {
            Command::CreateSchema { name, .. } | Command::CommentOnSchema { name, .. } => std::slice::from_ref(name),
            Command::DropSchemas { names, .. } => names,
            _ => &[],
        };
        for (catalog, namespace) in schemas.iter().map(|parts| self.namespace(parts)) {
            self.permissions().require_on_namespace(Level::Admin, &catalog, &namespace)?;
        }
        let mut tables = Vec::new();
        match command {
            Command::CreateTable(new) => tables.push(self.new_table_name(new)?),
            Command::AlterTable(alter) => {
                tables.extend(self.listed_table(&alter.table).await?);
                if let (AlterAction::Rename(to), [from]) = (&alter.action, &tables[..]) {
                    tables.push(TableName { table: to.clone(), ..from.clone() });
                }
            }
            Command::DropTables { names, .. } => {
                for parts in names {
                    tables.extend(self.listed_table(parts).await?);
                }
            }
            Command::DropSchemas { names, cascade: true, .. } => {
                for (catalog, namespace) in names.iter().map(|parts| self.namespace(parts)) {
                    let name = |table| TableName { catalog: catalog.clone(), namespace: namespace.clone(), table };
                    tables.extend(self.router.lake.catalog(&catalog)?.tables(&namespace).await?.into_iter().map(name));
                }
            }
            _ => {}
        }
        Ok(tables)
    }

    pub(super) fn new_table_name(&self, new: &NewTable) -> Result<TableName> {
        let no_schema = || ErrorKind::UndefinedNamespace.error("no schema has been selected to create in");
        let name = self.candidates(&new.name).into_iter().next().ok_or_else(no_schema)?;
        self.permissions().require_on_table(Level::Admin, &name).map(|()| name)
    }

    pub(super) async fn lacks_public_schema(&self, table: &TableName) -> Result<bool> {
        let catalog = self.router.lake.catalog(&table.catalog)?;
        Ok(table.namespace.0 == [PUBLIC] && catalog.namespace_properties(&table.namespace).await?.is_none())
    }

    pub(super) async fn create_public_schema(&self, table: &TableName) -> Result<()> {
        excuse(self.create_schema(&table.catalog, &table.namespace).await, ErrorKind::DuplicateNamespace, true)
    }

    /// Spares an engine the query, and gives the same error whichever would have run it.
    pub(super) async fn check_creatable(&self, name: &TableName) -> Result<()> {
        let (lake, TableName { namespace, table, .. }) = (&self.router.lake, name);
        if lake.find_fresh_table(name).await?.is_some() {
            return Err(ErrorKind::DuplicateTable.error(format!("relation \"{namespace}.{table}\" already exists")));
        }
        if namespace.0 != [PUBLIC] && lake.catalog(&name.catalog)?.namespace_properties(namespace).await?.is_none() {
            return Err(ErrorKind::UndefinedNamespace.error(format!("schema \"{namespace}\" does not exist")));
        }
        Ok(())
    }

    async fn create_table(&self, new: &NewTable) -> Result<()> {
        let (lake, name) = (&self.router.lake, self.new_table_name(new)?);
        if self.lacks_public_schema(&name).await? {
            self.create_public_schema(&name).await?;
        }
        let creation = new.creation(&new.columns, self.router.default_properties(&name).await)?;
        lake.append(&lake.stage_table(&name, creation).await?, &[]).await.map(drop)
    }

    async fn alter_table(&self, alter: &AlterTable) -> Result<()> {
        let (lake, table) = (&self.router.lake, self.write_target(&alter.table, Level::Admin).await?);
        self.check_unmasked(&table, "alter")?;
        self.check_hashes_nothing(&alter.action)?;
        match &alter.action {
            AlterAction::Rename(to) => {
                let new_name = TableName { table: to.clone(), ..table.name.clone() };
                self.permissions().require_on_table(Level::Admin, &new_name)?;
                lake.rename_table(&table.name, &new_name).await
            }
            AlterAction::Alter(alterations) => lake.alter(&table, alterations).await,
        }
    }

    async fn comment_on_schema(&self, parts: &[String], comment: &Option<String>) -> Result<()> {
        let ((catalog, namespace), key) = (self.namespace(parts), "comment".to_owned());
        let (removals, updates) = match comment {
            Some(text) => (Vec::new(), Properties::from([(key, text.clone())])),
            None => (vec![key], Properties::new()),
        };
        self.router.lake.catalog(&catalog)?.update_namespace_properties(&namespace, removals, updates).await
    }

    async fn create_schema(&self, catalog: &str, namespace: &Namespace) -> Result<()> {
        if SCHEMAS.iter().chain([&OWN_SCHEMA]).any(|own| namespace.0 == [*own]) {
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
        for name in self.granted(parts, Level::Admin)? {
            if self.router.lake.catalog(&name.catalog)?.tables(&name.namespace).await?.contains(&name.table) {
                return self.permissions().require_on_table(Level::Admin, &name).map(|()| Some(name));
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
