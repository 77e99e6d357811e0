//! What tidegate remembers: query telemetry, table health, policies, approvals, leases, jobs and events.
//!
//! All SQL here runs on both SQLite and Postgres. Times are microseconds since the epoch.

mod approvals;
mod bulk;
mod deliveries;
mod events;
mod health;
mod held;
mod jobs;
mod leases;
mod migrations;
mod notes;
mod observations;
mod policies;
mod queries;
mod recorder;
mod routing;
mod search;
mod shared_tables;
mod simulations;
#[cfg(test)]
mod tests;
mod totals;
mod traffic;

use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::AnyPool;
use sqlx::any::AnyPoolOptions;
use tidegate_config::{DatabaseUrl, StateSettings};
use tidegate_model::{Context, ErrorKind, Host, Result};

pub use approvals::{Approval, ApprovalStatus};
pub use deliveries::Delivery;
pub use events::{Effect, Event, EventFilter, Outcome};
pub use health::HealthRecord;
pub use held::HeldStatement;
pub use leases::Lease;
pub use observations::{Intake, Observation, Source};
pub use policies::{PolicyChange, PolicyVersion};
pub use queries::QueryRecord;
pub use recorder::Recorder;
pub use routing::{PassedOver, RoutingRecord};
pub use search::{Cursor, EventSearch, Found, QuerySearch};
pub use totals::Totals;
pub use traffic::Traffic;

/// A handle on the state store; clones share its connections.
#[derive(Debug, Clone)]
pub struct State {
    pool: AnyPool,
    settings: StateSettings,
    host: Host,
}

impl State {
    /// Opens the store, creating or migrating it as needed.
    pub async fn open(settings: &StateSettings, host: Host) -> Result<Self> {
        sqlx::any::install_default_drivers();
        let subject = format!("cannot open the state store {}", settings.url);
        let is_sqlite = matches!(settings.url, DatabaseUrl::Sqlite(_));
        let pool = AnyPoolOptions::new()
            .max_connections(4)
            .acquire_timeout(Duration::from_secs(10))
            .after_connect(move |connection, _| {
                Box::pin(async move {
                    if is_sqlite {
                        // WAL lets commands read and write beside a running server.
                        let pragmas = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL";
                        sqlx::query(pragmas).execute(connection).await?;
                    }
                    Ok(())
                })
            })
            .connect(&settings.url.prepare().context(ErrorKind::Io, &subject)?)
            .await
            .context(ErrorKind::Unavailable, &subject)?;
        migrations::apply(&pool).await.map_err(|error| error.about(&subject))?;
        Ok(Self { pool, settings: settings.clone(), host })
    }

    fn now(&self) -> i64 {
        self.host.clock.now().timestamp_micros()
    }
}

fn stored<T>(result: Result<T, impl std::fmt::Display>) -> Result<T> {
    result.context(ErrorKind::Unavailable, "state store")
}

fn to_json(value: &impl serde::Serialize) -> Result<String> {
    stored(serde_json::to_string(value))
}

fn from_json<T: serde::de::DeserializeOwned>(json: String) -> Result<T> {
    stored(serde_json::from_str(&json))
}

/// Who runs this process, and where.
pub fn local_user() -> String {
    format!("{}@{}", whoami::username().unwrap_or_default(), whoami::hostname().unwrap_or_default())
}

fn micros(duration: Duration) -> i64 {
    i64::try_from(duration.as_micros()).unwrap_or(i64::MAX)
}

fn instant(micros: i64) -> DateTime<Utc> {
    DateTime::from_timestamp_micros(micros).unwrap_or_default()
}
