//! What tidegate remembers: query telemetry, table health, policies, approvals, leases, jobs and events.
//!
//! All SQL here runs on both SQLite and Postgres. Times are microseconds since the epoch.

mod approvals;
mod backup;
mod bulk;
mod connection;
mod deliveries;
mod events;
mod health;
mod held;
mod jobs;
mod leases;
mod logins;
mod messages;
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
use tidegate_config::{DatabaseUrl, StateSettings};
use tidegate_model::{Context, ErrorKind, Host, Result};

pub use approvals::{Approval, ApprovalStatus};
pub use deliveries::Delivery;
pub use events::{Effect, Event, EventFilter, Outcome};
pub use health::HealthRecord;
pub use held::HeldStatement;
pub use leases::Lease;
pub use logins::IssuedLogin;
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
    /// Whether it is on Postgres, where processes on other machines may use it too.
    pub fn is_shared(&self) -> bool {
        matches!(self.settings.url, DatabaseUrl::Postgres(_))
    }

    fn now(&self) -> i64 {
        self.host.clock.now().timestamp_micros()
    }
}

fn stored<T>(result: Result<T, impl std::fmt::Display>) -> Result<T> {
    result.context(ErrorKind::Unavailable, "state store")
}

/// Postgres takes no NUL in text, also not in what is only searched for.
fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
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
