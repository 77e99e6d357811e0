//! The catalog in a SQL database, in the tables of Java's JdbcCatalog and PyIceberg's SqlCatalog.
//!
//! A commit writes a new metadata file, and then swaps the table's pointer if it has not moved.

mod database;

use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use iceberg::spec::{TableMetadata, TableMetadataBuilder};
use iceberg::{TableCreation, TableRequirement, TableUpdate};
use sqlx::Row;
use tidegate_config::{CatalogSettings, DatabaseUrl};
use tidegate_model::{Context, Error, ErrorKind, Host, Namespace, Result, TableName};
use tokio::sync::OnceCell;

use self::database::{Database, had_no_effect};
use super::{Catalog, LoadedTable, MetadataFile, Properties, metadata_file, metadata_update};
use crate::storage::Storage;
use crate::write::path_segment;

const THIS_TABLE: &str = "catalog_name = $1 AND table_namespace = $2 AND table_name = $3";
/// How often a commit whose requirements still hold follows a pointer that moved.
const SWAP_ATTEMPTS: usize = 8;
/// The widths of the columns, which SQLite does not enforce.
const LONGEST_NAME: usize = 255;
const LONGEST_VALUE: usize = 1000;
const INSERT_PROPERTY: &str = "INSERT INTO iceberg_namespace_properties
    (catalog_name, namespace, property_key, property_value) VALUES ($1, $2, $3, $4)";

#[derive(Debug)]
pub struct SqlCatalog {
    name: String,
    url: DatabaseUrl,
    warehouse: String,
    storage: Storage,
    host: Host,
    database: OnceCell<Database>,
}

fn check_fits(subject: &str, text: &str, longest: usize) -> Result<()> {
    if text.chars().count() > longest || text.contains('\0') {
        return Err(ErrorKind::InvalidParameter.error(format!("{subject} is over {longest} characters or holds a NUL")));
    }
    Ok(())
}

fn check_table_name(name: &TableName) -> Result<()> {
    if name.table.is_empty() {
        return Err(ErrorKind::InvalidParameter.error("a table's name cannot be empty"));
    }
    check_fits("the table's name", &name.table, LONGEST_NAME)
}

impl SqlCatalog {
    /// The property that keeps an empty namespace in being.
    pub const NAMESPACE_MARK: &str = "exists";

    pub(super) fn new(name: &str, settings: &CatalogSettings, storage: Storage, host: Host) -> Result<Self> {
        let (Some(url), Some(warehouse)) = (settings.database.clone(), settings.warehouse.clone()) else {
            return Err(ErrorKind::Config.error(format!("catalog {name} needs a uri and a warehouse")));
        };
        Ok(Self { name: name.to_owned(), url, warehouse, storage, host, database: OnceCell::new() })
    }

    /// Where the tables of a namespace go unless it has the property `location`.
    pub fn default_location(&self, namespace: &Namespace) -> String {
        format!("{}/{}", self.warehouse, path_segment(&namespace.to_string()))
    }

    async fn existing_namespace(&self, namespace: &Namespace) -> Result<Properties> {
        self.namespace_properties(namespace).await?.ok_or_else(|| super::no_such_namespace(namespace))
    }

    /// Sets and removes properties in one transaction. With `creates`, fails if the namespace has its mark already.
    async fn write_properties(
        &self,
        namespace: &Namespace,
        removals: &[String],
        updates: &Properties,
        creates: bool,
    ) -> Result<()> {
        let name = namespace.to_string();
        check_fits("the namespace's name", &name, LONGEST_NAME)?;
        for (key, value) in updates {
            check_fits("a property's key", key, LONGEST_NAME)?;
            check_fits(&format!("the value of {key}"), value, LONGEST_VALUE)?;
        }
        let upsert = format!(
            "{INSERT_PROPERTY} ON CONFLICT (catalog_name, namespace, property_key) DO UPDATE SET property_value = $4"
        );
        let mark = if creates { format!("{INSERT_PROPERTY} ON CONFLICT DO NOTHING") } else { upsert.clone() };
        let delete =
            "DELETE FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2 AND property_key = $3";
        let pool = &self.database().await?.pool;
        let write = async {
            let mut transaction = pool.begin().await?;
            // Writing the mark first makes writers take turns, instead of locking rows in different orders.
            let marked =
                self.statement(&mark, &[&name, Self::NAMESPACE_MARK, "true"]).execute(&mut *transaction).await?;
            if marked.rows_affected() == 0 {
                return Ok(Err(super::namespace_exists(namespace)));
            }
            for key in removals.iter().filter(|key| *key != Self::NAMESPACE_MARK) {
                self.statement(delete, &[&name, key]).execute(&mut *transaction).await?;
            }
            for (key, value) in updates {
                self.statement(&upsert, &[&name, key, value]).execute(&mut *transaction).await?;
            }
            transaction.commit().await.map(Ok)
        };
        write.await.map_err(|error| self.failure(error))?
    }

    /// Points the table at `next` if it still points at `current`; None stands for a table that does not exist.
    async fn swap(&self, name: &TableName, current: Option<&str>, next: &str) -> Result<bool> {
        check_table_name(name)?;
        check_fits("the metadata file's location", next, LONGEST_VALUE)?;
        let (database, namespace) = (self.database().await?, name.namespace.to_string());
        let statement = match current {
            None => {
                let (column, value) = if database.has_type_column { (", iceberg_type", ", 'TABLE'") } else { ("", "") };
                let insert = format!(
                    "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location{column})
                     VALUES ($1, $2, $3, $4{value}) ON CONFLICT DO NOTHING"
                );
                self.statement(&insert, &[&namespace, &name.table, next])
            }
            Some(current) => {
                let update = format!(
                    "UPDATE iceberg_tables SET metadata_location = $4, previous_metadata_location = $5
                     WHERE {THIS_TABLE} AND metadata_location = $5"
                );
                self.statement(&update, &[&namespace, &name.table, next, current])
            }
        };
        let mut connection = database.pool.acquire().await.map_err(|error| self.failure(error))?;
        let error = match statement.execute(&mut *connection).await {
            Ok(done) => return Ok(done.rows_affected() > 0),
            // How the race is lost where Postgres defaults to a stricter isolation level.
            Err(sqlx::Error::Database(error)) if error.code().is_some_and(|code| code == "40001") => return Ok(false),
            Err(error) if had_no_effect(&error) => return Err(self.failure(error)),
            Err(error) => error,
        };
        drop(connection);
        match self.metadata_location(name).await {
            Ok(Some(location)) if location == next => Ok(true),
            _ => Err(Error { kind: ErrorKind::CommitUnknown, ..self.failure(error) }),
        }
    }

    /// None if there is no such table.
    pub async fn metadata_location(&self, name: &TableName) -> Result<Option<String>> {
        let is_table = self.database().await?.is_table();
        let select = format!("SELECT metadata_location FROM iceberg_tables WHERE {THIS_TABLE} AND {is_table}");
        Ok(self.texts(&select, &[&name.namespace.to_string(), &name.table]).await?.pop())
    }

    /// Works for tables that only other engines can read, too.
    pub async fn metadata_file(&self, location: &str) -> Result<MetadataFile> {
        MetadataFile::new(&metadata_file::read_bytes(&self.storage, location).await?, location)
    }

    /// [`Catalog::commit`], which also gives the file that it wrote.
    pub async fn commit_file(
        &self,
        name: &TableName,
        known: Option<&LoadedTable>,
        requirements: &[TableRequirement],
        updates: &[TableUpdate],
    ) -> Result<(LoadedTable, MetadataFile)> {
        let creates = requirements.contains(&TableRequirement::NotExist);
        for _ in 0..SWAP_ATTEMPTS {
            let current = self.metadata_location(name).await?;
            let (metadata, json) = match (&current, creates) {
                (Some(_), true) => return Err(super::table_exists(name)),
                (None, false) => return Err(super::no_such_table(name)),
                (None, true) => {
                    self.existing_namespace(&name.namespace).await?;
                    check_requirements(requirements, None)?;
                    metadata_update::first(updates, &self.host)?
                }
                (Some(location), false) => {
                    let (base, file) = self.base(location, known).await?;
                    check_requirements(requirements, Some(&base.metadata))?;
                    if updates.is_empty() {
                        return Ok((base, file));
                    }
                    metadata_update::next(&base.metadata, &file, updates)?
                }
            };
            let (table, file) =
                metadata_file::write(&self.storage, metadata, json, current.as_deref(), &self.host).await?;
            match self.swap(name, current.as_deref(), &file.location).await {
                Ok(true) => return Ok((table, file)),
                Err(error) if error.kind == ErrorKind::CommitUnknown => return Err(error),
                lost => {
                    self.storage.discard(&[file.location]).await;
                    lost?;
                }
            }
        }
        Err(ErrorKind::Conflict.error("other writers kept committing first"))
    }

    async fn base(&self, location: &str, known: Option<&LoadedTable>) -> Result<(LoadedTable, MetadataFile)> {
        let bytes = metadata_file::read_bytes(&self.storage, location).await?;
        let table = match known.filter(|known| known.metadata_location.as_deref() == Some(location)) {
            Some(known) => known.clone(),
            None => {
                metadata_file::loaded(&self.storage, location, metadata_file::parse(&bytes, location)?, bytes.len())
            }
        };
        Ok((table, MetadataFile::new(&bytes, location)?))
    }
}

fn check_requirements(requirements: &[TableRequirement], metadata: Option<&TableMetadata>) -> Result<()> {
    let checked = requirements.iter().try_for_each(|requirement| requirement.check(metadata));
    checked.map_err(|error| ErrorKind::Conflict.error(error.message()))
}

#[async_trait]
impl Catalog for SqlCatalog {
    fn as_sql(&self) -> Option<&SqlCatalog> {
        Some(self)
    }

    async fn namespaces(&self) -> Result<Vec<Namespace>> {
        let select = "SELECT namespace FROM iceberg_namespace_properties WHERE catalog_name = $1
            UNION SELECT table_namespace FROM iceberg_tables WHERE catalog_name = $1";
        let mut namespaces = BTreeSet::new();
        for Namespace(levels) in self.texts(select, &[]).await?.iter().map(|name| Namespace::from_dotted(name)) {
            namespaces.extend((1..=levels.len()).map(|depth| Namespace(levels[..depth].to_vec())));
        }
        Ok(namespaces.into_iter().collect())
    }

    async fn namespace_properties(&self, namespace: &Namespace) -> Result<Option<Properties>> {
        let select = "SELECT property_key, COALESCE(property_value, '') FROM iceberg_namespace_properties
            WHERE catalog_name = $1 AND namespace = $2";
        let rows = self.rows(select, &[&namespace.to_string()]).await?;
        let pairs = rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?)));
        let properties: Properties = pairs.collect::<Result<_, sqlx::Error>>().map_err(|error| self.failure(error))?;
        // A namespace also exists by holding a table or another namespace.
        Ok((!properties.is_empty() || self.namespaces().await?.contains(namespace)).then_some(properties))
    }

    async fn create_namespace(&self, namespace: &Namespace, properties: Properties) -> Result<()> {
        if namespace.0.is_empty() || namespace.0.iter().any(|level| level.is_empty() || level.contains('.')) {
            return Err(
                ErrorKind::InvalidParameter.error(format!("\"{namespace}\" has a level that is empty or holds a dot"))
            );
        }
        check_fits("the namespace's name", &namespace.to_string(), LONGEST_NAME)?;
        if self.namespace_properties(namespace).await?.is_some() {
            return Err(super::namespace_exists(namespace));
        }
        self.write_properties(namespace, &[], &properties, true).await
    }

    async fn update_namespace_properties(
        &self,
        namespace: &Namespace,
        removals: Vec<String>,
        updates: Properties,
    ) -> Result<()> {
        self.existing_namespace(namespace).await?;
        self.write_properties(namespace, &removals, &updates, false).await
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        self.existing_namespace(namespace).await?;
        let has_child =
            self.namespaces().await?.iter().any(|other| other != namespace && other.0.starts_with(&namespace.0));
        let delete = "DELETE FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2
            AND NOT EXISTS (SELECT 1 FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2)";
        if has_child || !self.change(delete, &[&namespace.to_string()]).await? {
            self.existing_namespace(namespace).await?;
            return Err(super::namespace_not_empty(namespace));
        }
        Ok(())
    }

    async fn tables(&self, namespace: &Namespace) -> Result<Vec<String>> {
        let is_table = self.database().await?.is_table();
        let select = format!(
            "SELECT table_name FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2 AND {is_table}"
        );
        let mut tables = self.texts(&select, &[&namespace.to_string()]).await?;
        // Here, since a database's collation may differ.
        tables.sort();
        Ok(tables)
    }

    async fn load_table(&self, name: &TableName, known: Option<&LoadedTable>) -> Result<Option<LoadedTable>> {
        let Some(location) = self.metadata_location(name).await? else { return Ok(None) };
        match known.filter(|known| known.metadata_location.as_ref() == Some(&location)) {
            Some(known) => Ok(Some(known.clone())),
            None => metadata_file::read(&self.storage, &location).await.map(Some),
        }
    }

    async fn stage_table(&self, name: &TableName, mut creation: TableCreation) -> Result<LoadedTable> {
        check_table_name(name)?;
        let properties = self.existing_namespace(&name.namespace).await?;
        if self.metadata_location(name).await?.is_some() {
            return Err(super::table_exists(name));
        }
        let uuid = self.host.entropy.uuid();
        creation.location.get_or_insert_with(|| {
            let default_folder = self.default_location(&name.namespace);
            let folder = properties.get("location").unwrap_or(&default_folder).trim_end_matches('/');
            // The suffix keeps it apart from the files of a dropped table of the same name.
            format!("{folder}/{}-{:08x}", path_segment(&name.table), uuid.as_fields().0)
        });
        let built =
            TableMetadataBuilder::from_table_creation(creation).and_then(|table| table.assign_uuid(uuid).build());
        let metadata =
            Arc::new(built.context(ErrorKind::InvalidParameter, format_args!("cannot create {name}"))?.metadata);
        Ok(LoadedTable { metadata, metadata_location: None, storage: self.storage.clone(), memory_size: 0 })
    }

    async fn commit(
        &self,
        name: &TableName,
        known: Option<&LoadedTable>,
        requirements: Vec<TableRequirement>,
        updates: Vec<TableUpdate>,
    ) -> Result<LoadedTable> {
        Ok(self.commit_file(name, known, &requirements, &updates).await?.0)
    }

    async fn register_table(&self, name: &TableName, metadata_location: &str) -> Result<LoadedTable> {
        self.existing_namespace(&name.namespace).await?;
        let bytes = metadata_file::read_bytes(&self.storage, metadata_location).await?;
        MetadataFile::new(&bytes, metadata_location)?;
        let parsed = match metadata_file::parse(&bytes, metadata_location) {
            Err(error) if error.kind != ErrorKind::Unsupported => return Err(error),
            parsed => parsed,
        };
        if !self.swap(name, None, metadata_location).await? {
            return Err(super::table_exists(name));
        }
        Ok(metadata_file::loaded(&self.storage, metadata_location, parsed?, bytes.len()))
    }

    async fn rename_table(&self, from: &TableName, to: &TableName) -> Result<()> {
        check_table_name(to)?;
        self.metadata_location(from).await?.ok_or_else(|| super::no_such_table(from))?;
        self.existing_namespace(&to.namespace).await?;
        if from == to {
            return Err(super::table_exists(to));
        }
        let update = format!("UPDATE iceberg_tables SET table_namespace = $4, table_name = $5 WHERE {THIS_TABLE}");
        let names = [&from.namespace.to_string(), &from.table, &to.namespace.to_string(), &to.table];
        match self.statement(&update, &names.map(String::as_str)).execute(&self.database().await?.pool).await {
            Ok(done) if done.rows_affected() > 0 => Ok(()),
            Ok(_) => Err(super::no_such_table(from)),
            Err(sqlx::Error::Database(error)) if error.is_unique_violation() => Err(super::table_exists(to)),
            Err(error) => Err(self.failure(error)),
        }
    }

    async fn drop_table(&self, name: &TableName) -> Result<bool> {
        let delete = format!("DELETE FROM iceberg_tables WHERE {THIS_TABLE} AND {}", self.database().await?.is_table());
        self.change(&delete, &[&name.namespace.to_string(), &name.table]).await
    }
}
