//! The record of what maintenance did, and of changes to the config.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use tidegate_model::{Health, Result};

use crate::{State, stored};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Event {
    pub at: DateTime<Utc>,
    /// Empty for an event that is about no table.
    pub table: String,
    pub operation: String,
    /// `command` or `worker`; for a change to the config, `file` or `signal`.
    pub trigger: String,
    pub reason: String,
    pub duration_ms: u64,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Outcome {
    Committed {
        snapshot_id: i64,
        rows: u64,
        files_before: u64,
        files_after: u64,
        bytes_before: u64,
        bytes_after: u64,
        bytes_spilled: u64,
        health_before: Health,
        health_after: Health,
    },
    /// A changed config is in force.
    Applied,
    Failed {
        error: String,
    },
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        use tidegate_model::ByteSize;
        match self {
            Self::Committed {
                files_before,
                files_after,
                bytes_before,
                bytes_after,
                health_before,
                health_after,
                ..
            } => {
                let (before, after) = (ByteSize(*bytes_before), ByteSize(*bytes_after));
                write!(f, "rewrote {files_before} files ({before}) as {files_after} ({after}); ")?;
                write!(f, "{health_before} before, {health_after} after")
            }
            Self::Applied => f.write_str("applied"),
            Self::Failed { error } => write!(f, "failed: {error}"),
        }
    }
}

impl State {
    pub async fn record_event(&self, event: &Event) -> Result<()> {
        let insert = sqlx::query("INSERT INTO events VALUES ($1, $2, $3)")
            .bind(event.at.timestamp_micros())
            .bind(&event.table)
            .bind(stored(serde_json::to_string(event))?);
        stored(insert.execute(&self.pool).await).map(drop)
    }

    /// The latest `limit` events, of one table or of all, oldest first.
    pub async fn recent_events(&self, table: Option<&str>, limit: u32) -> Result<Vec<Event>> {
        let select = "SELECT event FROM events WHERE $1 IN ('', table_name) ORDER BY happened_at DESC LIMIT $2";
        let select = sqlx::query_scalar(select).bind(table.unwrap_or_default()).bind(i64::from(limit));
        let rows: Vec<String> = stored(select.fetch_all(&self.pool).await)?;
        rows.iter().rev().map(|json| stored(serde_json::from_str(json))).collect()
    }
}
