//! The record of what maintenance and the guards did, and of changes to the config. Nothing is ever removed from it.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tidegate_model::{Health, Host, Result};

use crate::{State, from_json, storable, stored, to_json};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Event {
    #[serde(default)]
    pub id: String,
    pub at: DateTime<Utc>,
    /// Empty for an event that is about no table.
    pub table: String,
    pub operation: String,
    /// `command`, `approval`, `worker` or `guard`; for a change to the config, `file` or `signal`.
    pub trigger: String,
    #[serde(default)]
    pub actor: String,
    pub reason: String,
    pub duration_ms: u64,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "outcome", rename_all = "snake_case")]
pub enum Outcome {
    Committed(Box<Effect>),
    /// A changed config is in force.
    Applied,
    /// Something that was decided or found, and changed no table.
    Noted {
        note: String,
    },
    Failed {
        error: String,
    },
}

/// What an operation did. The files and bytes are those that it worked on, not the whole table's.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Effect {
    pub summary: String,
    /// The snapshot that it made, or was about.
    pub snapshot_id: Option<i64>,
    pub parent_snapshot_id: Option<i64>,
    pub expired_snapshot_ids: Vec<i64>,
    pub rows: u64,
    pub files_before: u64,
    pub files_after: u64,
    pub bytes_before: u64,
    pub bytes_after: u64,
    /// Deleted from storage.
    pub bytes_reclaimed: u64,
    pub bytes_spilled: u64,
    /// None if the table could not be assessed.
    pub health_before: Option<Health>,
    pub health_after: Option<Health>,
    pub score_before: Option<u8>,
    pub score_after: Option<u8>,
}

/// Which events to read. An empty text matches all.
#[derive(Debug, Clone, Default)]
pub struct EventFilter {
    pub table: String,
    pub operation: String,
    pub since: DateTime<Utc>,
}

impl Event {
    /// One about a statement, now.
    pub fn of_guard(host: &Host, operation: &str, actor: &str, outcome: Outcome) -> Self {
        let [operation, trigger, actor, table, reason] = [operation, "guard", actor, "", ""].map(str::to_owned);
        let (id, at) = (host.entropy.short_id(), host.clock.now());
        Self { id, at, table, operation, trigger, actor, reason, duration_ms: 0, outcome }
    }
}

impl Outcome {
    /// As it is in JSON.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Committed(_) => "committed",
            Self::Applied => "applied",
            Self::Noted { .. } => "noted",
            Self::Failed { .. } => "failed",
        }
    }
}

impl std::fmt::Display for Outcome {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Committed(effect) => match effect.health_before.zip(effect.health_after) {
                Some((before, after)) => write!(f, "{}; {before} before, {after} after", effect.summary),
                None => f.write_str(&effect.summary),
            },
            Self::Applied => f.write_str("applied"),
            Self::Noted { note } => f.write_str(note),
            Self::Failed { error } => write!(f, "failed: {error}"),
        }
    }
}

const PAGE: i64 = 1000;

impl State {
    /// An event whose id is on record already is left as it is.
    pub async fn record_event(&self, event: &Event) -> Result<()> {
        let bytes_rewritten = match &event.outcome {
            Outcome::Committed(effect) if event.operation == "compact" => effect.bytes_before,
            _ => 0,
        };
        let insert = "INSERT INTO events (happened_at, table_name, event, id, bytes_rewritten)
            VALUES ($1, $2, $3, $4, $5) ON CONFLICT DO NOTHING";
        let insert =
            sqlx::query(insert).bind(event.at.timestamp_micros()).bind(storable(&event.table)).bind(to_json(event)?);
        let (insert, mut transaction) =
            (insert.bind(&event.id).bind(bytes_rewritten as i64), stored(self.pool.begin().await)?);
        if stored(insert.execute(&mut *transaction).await)?.rows_affected() > 0 {
            self.total_event(&mut transaction, event).await?;
        }
        stored(transaction.commit().await)
    }

    pub async fn event(&self, id: &str) -> Result<Option<Event>> {
        let select = sqlx::query_scalar("SELECT event FROM events WHERE id = $1").bind(storable(id));
        stored(select.fetch_optional(&self.pool).await)?.map(from_json).transpose()
    }

    /// The latest `limit` events, of one table or of all, oldest first.
    pub async fn recent_events(&self, table: Option<&str>, limit: u32) -> Result<Vec<Event>> {
        let select = "SELECT event FROM events WHERE $1 IN ('', table_name) ORDER BY happened_at DESC LIMIT $2";
        let select = sqlx::query_scalar(select).bind(table.unwrap_or_default()).bind(i64::from(limit));
        stored(select.fetch_all(&self.pool).await)?.into_iter().rev().map(from_json).collect()
    }

    /// Every event that matches, oldest first, read a page at a time.
    pub async fn for_each_event(&self, filter: &EventFilter, mut take: impl FnMut(Event) -> Result<()>) -> Result<()> {
        let select = "SELECT happened_at, COALESCE(id, event), event FROM events
            WHERE $1 IN ('', table_name) AND happened_at >= $2 AND (happened_at > $2 OR COALESCE(id, event) > $3)
            ORDER BY 1, 2 LIMIT $4";
        let mut after = (filter.since.timestamp_micros(), String::new());
        loop {
            let page = sqlx::query_as(select).bind(&filter.table).bind(after.0).bind(after.1.clone()).bind(PAGE);
            let page: Vec<(i64, String, String)> = stored(page.fetch_all(&self.pool).await)?;
            if page.is_empty() {
                return Ok(());
            }
            for (at, id, json) in page {
                let event: Event = from_json(json)?;
                after = (at, id);
                if filter.operation.is_empty() || filter.operation == event.operation {
                    take(event)?;
                }
            }
        }
    }

    /// The bytes that compactions have rewritten of a table, or of all in a namespace or catalog, or else of all.
    pub async fn bytes_rewritten(&self, scope: Option<&str>, since: DateTime<Utc>) -> Result<u64> {
        let select = "SELECT CAST(COALESCE(SUM(bytes_rewritten), 0) AS BIGINT) FROM events
            WHERE happened_at > $1 AND SUBSTR(table_name || '.', 1, LENGTH($2)) = $2";
        let prefix = scope.map(|scope| format!("{scope}.")).unwrap_or_default();
        let select = sqlx::query_scalar(select).bind(since.timestamp_micros()).bind(prefix);
        stored(select.fetch_one(&self.pool).await).map(i64::unsigned_abs)
    }
}
