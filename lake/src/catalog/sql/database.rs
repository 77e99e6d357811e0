//! The catalog's connection to its database, and the tables that it keeps there.

use std::time::Duration;

use sqlx::any::{AnyArguments, AnyPoolOptions, AnyRow};
use sqlx::query::Query;
use sqlx::{Any, AnyPool, AssertSqlSafe, Row};
use tidegate_model::{Error, ErrorKind, Result};

use super::SqlCatalog;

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

#[derive(Debug)]
pub(super) struct Database {
    pub pool: AnyPool,
    /// Older catalogs lack `iceberg_type`, which tells tables from views.
    pub has_type_column: bool,
}

impl Database {
    pub fn is_table(&self) -> &'static str {
        if self.has_type_column { "COALESCE(iceberg_type, 'TABLE') = 'TABLE'" } else { "TRUE" }
    }
}

/// Whether a statement that ended in this error is known to have changed nothing.
pub(super) fn had_no_effect(error: &sqlx::Error) -> bool {
    // PostgreSQL's classes for a lost connection, a shutdown and a failure of its own, which may follow the commit.
    let is_fatal =
        |code: &str| code.len() == 5 && ["08", "57P", "58", "XX"].iter().any(|class| code.starts_with(class));
    // The low byte of SQLite's code for a failure of the disk.
    let is_io = |code: &str| code.len() < 5 && code.parse::<u32>().is_ok_and(|code| code & 0xff == 10);
    match error {
        sqlx::Error::PoolTimedOut | sqlx::Error::PoolClosed => true,
        sqlx::Error::Database(error) => error.code().is_some_and(|code| !is_fatal(&code) && !is_io(&code)),
        _ => false,
    }
}

impl SqlCatalog {
    pub(super) fn failure(&self, cause: impl std::fmt::Display) -> Error {
        ErrorKind::Unavailable.error(format!("catalog {} at {}: {cause}", self.name, self.url))
    }

    pub(super) async fn database(&self) -> Result<&Database> {
        let connect = async {
            sqlx::any::install_default_drivers();
            let options = AnyPoolOptions::new().max_connections(8).acquire_timeout(Duration::from_secs(5));
            let pool = options.connect(&self.url.prepare()?).await?;
            // Asking first lets a role that may not create tables use a catalog that exists.
            let probe = "SELECT 1 FROM iceberg_tables, iceberg_namespace_properties LIMIT 0";
            if sqlx::query(probe).execute(&pool).await.is_err() {
                for statement in CREATE_TABLES {
                    // In Postgres, the loser of two processes that create a table at once gets an error.
                    if sqlx::query(statement).execute(&pool).await.is_err() {
                        sqlx::query(statement).execute(&pool).await?;
                    }
                }
            }
            let probe = sqlx::query("SELECT iceberg_type FROM iceberg_tables LIMIT 0").execute(&pool).await;
            Ok::<_, sqlx::Error>(Database { has_type_column: probe.is_ok(), pool })
        };
        self.database.get_or_try_init(|| connect).await.map_err(|error| self.failure(error))
    }

    /// `$1` is the catalog's name, and `arguments` follow it.
    pub(super) fn statement(&self, sql: &str, arguments: &[&str]) -> Query<'static, Any, AnyArguments> {
        let query = sqlx::query(AssertSqlSafe(sql.to_owned())).bind(self.name.clone());
        arguments.iter().fold(query, |query, argument| query.bind((*argument).to_owned()))
    }

    pub(super) async fn rows(&self, sql: &str, arguments: &[&str]) -> Result<Vec<AnyRow>> {
        self.statement(sql, arguments)
            .fetch_all(&self.database().await?.pool)
            .await
            .map_err(|error| self.failure(error))
    }

    pub(super) async fn texts(&self, sql: &str, arguments: &[&str]) -> Result<Vec<String>> {
        self.rows(sql, arguments).await?.iter().map(|row| row.try_get(0).map_err(|error| self.failure(error))).collect()
    }

    /// Whether any row changed.
    pub(super) async fn change(&self, sql: &str, arguments: &[&str]) -> Result<bool> {
        let done = self.statement(sql, arguments).execute(&self.database().await?.pool).await;
        Ok(done.map_err(|error| self.failure(error))?.rows_affected() > 0)
    }
}
