//! The catalog in a SQL database, in the tables of Java's JdbcCatalog and PyIceberg's SqlCatalog.
//!
//! A commit writes a new metadata file, and then swaps the table's pointer if it has not moved.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use iceberg::spec::TableMetadataBuilder;
use iceberg::{TableCreation, TableRequirement, TableUpdate};
use sqlx::any::{AnyArguments, AnyPoolOptions, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AnyPool, AssertSqlSafe, Row};
use tidegate_config::{CatalogSettings, DatabaseUrl};
use tidegate_model::{Context, Error, ErrorKind, Host, Namespace, Result, TableName};
use tokio::sync::OnceCell;

use super::{Catalog, LoadedTable, Properties, metadata_file};
use crate::storage::Storage;
use crate::write::path_segment;

const CREATE_TABLES: [&str; 2] = [
    "CREATE TABLE IF NOT EXISTS iceberg_tables (
        catalog_name VARCHAR(255) NOT NULL,
        table_namespace VARCHAR(255) NOT NULL,
        table_name VARCHAR(255) NOT NULL,
        metadata_location VARCHAR(1000),
        previous_metadata_location VARCHAR(1000),
        iceberg_type VARCHAR(5),
        PRIMARY KEY (catalog_name, table_namespace, table_name))",
    "CREATE TABLE IF NOT EXISTS iceberg_namespace_properties (
        catalog_name VARCHAR(255) NOT NULL,
        namespace VARCHAR(255) NOT NULL,
        property_key VARCHAR(255) NOT NULL,
        property_value VARCHAR(1000) NOT NULL,
        PRIMARY KEY (catalog_name, namespace, property_key))",
];
const THIS_TABLE: &str = "catalog_name = $1 AND table_namespace = $2 AND table_name = $3";
/// How often a commit whose requirements still hold follows a pointer that moved.
const SWAP_ATTEMPTS: usize = 8;

#[derive(Debug)]
pub struct SqlCatalog {
    name: String,
    url: DatabaseUrl,
    warehouse: String,
    storage: Storage,
    host: Host,
    database: OnceCell<Database>,
}

#[derive(Debug)]
struct Database {
    pool: AnyPool,
    /// Older catalogs lack `iceberg_type`, which tells tables from views.
    has_type_column: bool,
}

impl Database {
    fn is_table(&self) -> &'static str {
        if self.has_type_column { "COALESCE(iceberg_type, 'TABLE') = 'TABLE'" } else { "TRUE" }
    }
}

impl SqlCatalog {
    pub(super) fn new(name: &str, settings: &CatalogSettings, storage: Storage, host: Host) -> Result<Self> {
        let (Some(url), Some(warehouse)) = (settings.database.clone(), settings.warehouse.clone()) else {
            return Err(ErrorKind::Config.error(format!("catalog {name} needs a uri and a warehouse")));
        };
        Ok(Self { name: name.to_owned(), url, warehouse, storage, host, database: OnceCell::new() })
    }

    fn failure(&self, cause: impl std::fmt::Display) -> Error {
        ErrorKind::Unavailable.error(format!("catalog {} at {}: {cause}", self.name, self.url))
    }

    async fn database(&self) -> Result<&Database> {
        let connect = async {
            sqlx::any::install_default_drivers();
            let options = AnyPoolOptions::new().max_connections(8).acquire_timeout(Duration::from_secs(5));
            let pool = options.connect(&self.url.prepare()?).await?;
            // Asking first lets a role that may not create tables use a catalog that exists.
            let probe = "SELECT 1 FROM iceberg_tables, iceberg_namespace_properties LIMIT 0";
            if sqlx::query(probe).execute(&pool).await.is_err() {
                for statement in CREATE_TABLES {
                    sqlx::query(statement).execute(&pool).await?;
                }
            }
            let probe = sqlx::query("SELECT iceberg_type FROM iceberg_tables LIMIT 0").execute(&pool).await;
            Ok::<_, sqlx::Error>(Database { has_type_column: probe.is_ok(), pool })
        };
        self.database.get_or_try_init(|| connect).await.map_err(|error| self.failure(error))
    }

    /// `$1` is the catalog's name, and `arguments` follow it.
    fn statement(&self, sql: &str, arguments: &[&str]) -> Query<'static, Any, AnyArguments> {
        let query = sqlx::query(AssertSqlSafe(sql.to_owned())).bind(self.name.clone());
        arguments.iter().fold(query, |query, argument| query.bind((*argument).to_owned()))
    }

    async fn rows(&self, sql: &str, arguments: &[&str]) -> Result<Vec<AnyRow>> {
        self.statement(sql, arguments)
            .fetch_all(&self.database().await?.pool)
            .await
            .map_err(|error| self.failure(error))
    }

    async fn texts(&self, sql: &str, arguments: &[&str]) -> Result<Vec<String>> {
        self.rows(sql, arguments).await?.iter().map(|row| row.try_get(0).map_err(|error| self.failure(error))).collect()
    }

    /// Whether any row changed.
    async fn change(&self, sql: &str, arguments: &[&str]) -> Result<bool> {
        let done = self.statement(sql, arguments).execute(&self.database().await?.pool).await;
        Ok(done.map_err(|error| self.failure(error))?.rows_affected() > 0)
    }

    async fn existing_namespace(&self, namespace: &Namespace) -> Result<Properties> {
        self.namespace_properties(namespace).await?.ok_or_else(|| super::no_such_namespace(namespace))
    }

    /// Points the table at `next` if it still points at `current`; None stands for a table that does not exist.
    async fn swap(&self, name: &TableName, current: Option<&str>, next: &str) -> Result<bool> {
        let namespace = name.namespace.to_string();
        let Some(current) = current else {
            let (column, value) =
                if self.database().await?.has_type_column { (", iceberg_type", ", 'TABLE'") } else { ("", "") };
            let insert = format!(
                "INSERT INTO iceberg_tables (catalog_name, table_namespace, table_name, metadata_location{column})
                 VALUES ($1, $2, $3, $4{value}) ON CONFLICT DO NOTHING"
            );
            return self.change(&insert, &[&namespace, &name.table, next]).await;
        };
        let update = format!(
            "UPDATE iceberg_tables SET metadata_location = $4, previous_metadata_location = $5
             WHERE {THIS_TABLE} AND metadata_location = $5"
        );
        self.change(&update, &[&namespace, &name.table, next, current]).await
    }
}

#[async_trait]
impl Catalog for SqlCatalog {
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

    async fn create_namespace(&self, namespace: &Namespace, mut properties: Properties) -> Result<()> {
        if namespace.0.is_empty() || namespace.0.iter().any(|level| level.is_empty() || level.contains('.')) {
            return Err(
                ErrorKind::InvalidParameter.error(format!("\"{namespace}\" has a level that is empty or holds a dot"))
            );
        }
        if self.namespace_properties(namespace).await?.is_some() {
            return Err(super::namespace_exists(namespace));
        }
        properties.insert("exists".into(), "true".into());
        let insert = "INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value)
            VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING";
        let mut transaction = self.database().await?.pool.begin().await.map_err(|error| self.failure(error))?;
        for (key, value) in &properties {
            let done = self.statement(insert, &[&namespace.to_string(), key, value]).execute(&mut *transaction).await;
            if done.map_err(|error| self.failure(error))?.rows_affected() == 0 {
                return Err(super::namespace_exists(namespace));
            }
        }
        transaction.commit().await.map_err(|error| self.failure(error))
    }

    async fn drop_namespace(&self, namespace: &Namespace) -> Result<()> {
        self.existing_namespace(namespace).await?;
        let has_child =
            self.namespaces().await?.iter().any(|other| other != namespace && other.0.starts_with(&namespace.0));
        let delete = "DELETE FROM iceberg_namespace_properties WHERE catalog_name = $1 AND namespace = $2
            AND NOT EXISTS (SELECT 1 FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2)";
        if has_child || !self.change(delete, &[&namespace.to_string()]).await? {
            return Err(super::namespace_not_empty(namespace));
        }
        Ok(())
    }

    async fn tables(&self, namespace: &Namespace) -> Result<Vec<String>> {
        let is_table = self.database().await?.is_table();
        let select = format!(
            "SELECT table_name FROM iceberg_tables WHERE catalog_name = $1 AND table_namespace = $2 AND {is_table} ORDER BY 1"
        );
        self.texts(&select, &[&namespace.to_string()]).await
    }

    async fn load_table(&self, name: &TableName, known: Option<&LoadedTable>) -> Result<Option<LoadedTable>> {
        let is_table = self.database().await?.is_table();
        let select = format!("SELECT metadata_location FROM iceberg_tables WHERE {THIS_TABLE} AND {is_table}");
        let Some(location) = self.texts(&select, &[&name.namespace.to_string(), &name.table]).await?.pop() else {
            return Ok(None);
        };
        match known.filter(|known| known.metadata_location.as_ref() == Some(&location)) {
            Some(known) => Ok(Some(known.clone())),
            None => metadata_file::read(&self.storage, &location).await.map(Some),
        }
    }

    async fn stage_table(&self, name: &TableName, mut creation: TableCreation) -> Result<LoadedTable> {
        let properties = self.existing_namespace(&name.namespace).await?;
        if self.tables(&name.namespace).await?.contains(&name.table) {
            return Err(super::table_exists(name));
        }
        let uuid = self.host.entropy.uuid();
        creation.location.get_or_insert_with(|| {
            let default_folder = format!("{}/{}", self.warehouse, path_segment(&name.namespace.to_string()));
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
        let creates = requirements.contains(&TableRequirement::NotExist);
        for _ in 0..SWAP_ATTEMPTS {
            let base = self.load_table(name, known).await?;
            match (&base, creates) {
                (Some(_), true) => return Err(super::table_exists(name)),
                (None, false) => return Err(super::no_such_table(name)),
                (None, true) => drop(self.existing_namespace(&name.namespace).await?),
                (Some(_), false) => {}
            }
            for requirement in &requirements {
                let checked = requirement.check(base.as_ref().map(|base| &*base.metadata));
                checked.map_err(|error| ErrorKind::Conflict.error(error.message()))?;
            }
            let current = base.as_ref().and_then(|base| base.metadata_location.as_deref());
            let metadata = metadata_file::apply(base.as_ref(), &updates)?;
            let next = metadata_file::write(&self.storage, metadata, current, &self.host).await?;
            let next_location = next.metadata_location.as_deref().unwrap_or_default();
            let swapped = self.swap(name, current, next_location).await;
            if swapped.map_err(|error| Error { kind: ErrorKind::CommitUnknown, ..error })? {
                return Ok(next);
            }
            self.storage.discard(&[next_location.to_owned()]).await;
        }
        Err(ErrorKind::Conflict.error("other writers kept committing first"))
    }

    async fn drop_table(&self, name: &TableName) -> Result<bool> {
        let delete = format!("DELETE FROM iceberg_tables WHERE {THIS_TABLE} AND {}", self.database().await?.is_table());
        self.change(&delete, &[&name.namespace.to_string(), &name.table]).await
    }
}
