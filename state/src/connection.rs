//! Opening the store, and the settings of each connection to it.

use std::sync::Arc;
use std::time::Duration;

use sqlx::any::AnyPoolOptions;
use sqlx::{AnyConnection, Connection};
use tidegate_config::{DatabaseUrl, StateSettings};
use tidegate_model::{Context, ErrorKind, Host, Result};
use tokio::sync::OnceCell;

use crate::{State, migrations};

const PATIENCE: Duration = Duration::from_secs(10);
/// WAL lets commands read and write beside a running server.
const SQLITE_SETTINGS: &str = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL";
/// A process that is paused in a transaction must not hold the others up for long.
const POSTGRES_SETTINGS: &str =
    "SET default_transaction_isolation = 'read committed'; SET idle_in_transaction_session_timeout = '15s'";
/// PostgreSQL's `cannot_connect_now`, while it starts or stops.
const NOT_NOW: &str = "57P03";

impl State {
    /// Creates or migrates the store as needed. One from a newer version is refused.
    pub async fn open(settings: &StateSettings, host: Host) -> Result<Self> {
        Self::connect(settings, host, false).await
    }

    /// The same, except that a Postgres which is down is no failure. It is migrated when it first answers.
    pub async fn open_even_if_down(settings: &StateSettings, host: Host) -> Result<Self> {
        Self::connect(settings, host, matches!(settings.url, DatabaseUrl::Postgres(_))).await
    }

    async fn connect(settings: &StateSettings, host: Host, may_be_down: bool) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let subject = format!("cannot open the state store {}", settings.url);
        let (url, migrated) = (settings.url.prepare().context(ErrorKind::Io, &subject)?, Arc::new(OnceCell::new()));
        // Not through the pool, which tries until its time is up and then hides the cause.
        let first = tokio::time::timeout(PATIENCE, AnyConnection::connect(&url)).await;
        match first.unwrap_or_else(|late| Err(std::io::Error::from(late).into())) {
            Err(error) if may_be_down && is_down(&error) => tracing::warn!("{subject} yet: {error}"),
            first => {
                let mut first = first.context(ErrorKind::Unavailable, &subject)?;
                prepare(&mut first, &migrated).await.map_err(|error| error.about(&subject))?;
                first.close().await.ok();
            }
        }
        let pool = AnyPoolOptions::new().max_connections(4).acquire_timeout(PATIENCE);
        let pool = pool.after_connect(move |connection, _| {
            let migrated = migrated.clone();
            Box::pin(async move { prepare(connection, &migrated).await.map_err(sqlx::Error::config) })
        });
        let pool = pool.connect_lazy(&url).context(ErrorKind::Config, &subject)?;
        Ok(Self { pool, settings: settings.clone(), host })
    }
}

fn is_down(error: &sqlx::Error) -> bool {
    let code = error.as_database_error().and_then(|error| error.code());
    matches!(error, sqlx::Error::Io(_)) || code.is_some_and(|code| code == NOT_NOW)
}

async fn prepare(connection: &mut AnyConnection, migrated: &OnceCell<()>) -> Result<()> {
    let settings = if connection.backend_name() == "SQLite" { SQLITE_SETTINGS } else { POSTGRES_SETTINGS };
    for setting in settings.split(';') {
        crate::stored(sqlx::query(setting).execute(&mut *connection).await)?;
    }
    migrated.get_or_try_init(|| migrations::apply(connection)).await.copied()
}
