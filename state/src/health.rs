//! The worker's latest verdict on each table, for routers and people to read.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use tidegate_model::{Assessment, Result, TableProfile};
use uuid::Uuid;

use crate::{State, stored};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct HealthRecord {
    pub table: String,
    pub table_uuid: Uuid,
    pub profile: TableProfile,
    pub assessment: Assessment,
    /// What the worker would do about it.
    pub recommendation: Option<String>,
}

impl State {
    pub async fn save_health(&self, record: &HealthRecord) -> Result<()> {
        let upsert = "INSERT INTO table_health VALUES ($1, $2, $3)
            ON CONFLICT (table_name) DO UPDATE SET assessed_at = excluded.assessed_at, record = excluded.record
            WHERE table_health.record <> excluded.record";
        let upsert =
            sqlx::query(upsert).bind(&record.table).bind(self.now()).bind(stored(serde_json::to_string(record))?);
        stored(upsert.execute(&self.pool).await).map(drop)
    }

    /// The verdicts that changed at or after `since`.
    pub async fn health_since(&self, since: DateTime<Utc>) -> Result<Vec<HealthRecord>> {
        let select = sqlx::query_scalar("SELECT record FROM table_health WHERE assessed_at >= $1 ORDER BY table_name");
        let rows: Vec<String> = stored(select.bind(since.timestamp_micros()).fetch_all(&self.pool).await)?;
        rows.iter().map(|json| stored(serde_json::from_str(json))).collect()
    }
}
