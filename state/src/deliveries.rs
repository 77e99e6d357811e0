//! Alerts on their way to a webhook. Each webhook gets its own in order, and a restart loses none.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tidegate_model::Result;

use crate::{State, from_json, micros, stored, to_json};

pub struct Delivery<T> {
    pub id: String,
    /// With this one.
    pub attempts: u32,
    pub alert: T,
}

impl State {
    pub async fn queue_delivery(&self, webhook: &str, id: &str, alert: &impl Serialize) -> Result<()> {
        let insert = sqlx::query("INSERT INTO deliveries VALUES ($1, $2, $3, $3, 0, $4) ON CONFLICT DO NOTHING");
        stored(insert.bind(webhook).bind(id).bind(self.now()).bind(to_json(alert)?).execute(&self.pool).await).map(drop)
    }

    /// The webhook's oldest, if that is due. No other process takes it for so long.
    pub async fn claim_delivery<T: DeserializeOwned>(
        &self,
        webhook: &str,
        hold: Duration,
    ) -> Result<Option<Delivery<T>>> {
        let select =
            "SELECT id, due_at, attempts, record FROM deliveries WHERE webhook = $1 ORDER BY raised_at, id LIMIT 1";
        let oldest: Option<(String, i64, i64, String)> =
            stored(sqlx::query_as(select).bind(webhook).fetch_optional(&self.pool).await)?;
        let Some((id, _, attempts, record)) = oldest.filter(|(_, due_at, ..)| *due_at <= self.now()) else {
            return Ok(None);
        };
        let claim =
            "UPDATE deliveries SET due_at = $1, attempts = $2 + 1 WHERE webhook = $3 AND id = $4 AND attempts = $2";
        let claim = sqlx::query(claim).bind(self.now() + micros(hold)).bind(attempts).bind(webhook).bind(&id);
        let is_ours = stored(claim.execute(&self.pool).await)?.rows_affected() == 1;
        is_ours.then(|| Ok(Delivery { id, attempts: attempts as u32 + 1, alert: from_json(record)? })).transpose()
    }

    pub async fn postpone_delivery(&self, webhook: &str, id: &str, pause: Duration) -> Result<()> {
        let update = sqlx::query("UPDATE deliveries SET due_at = $1 WHERE webhook = $2 AND id = $3");
        stored(update.bind(self.now() + micros(pause)).bind(webhook).bind(id).execute(&self.pool).await).map(drop)
    }

    pub async fn end_delivery(&self, webhook: &str, id: &str) -> Result<()> {
        let delete = sqlx::query("DELETE FROM deliveries WHERE webhook = $1 AND id = $2");
        stored(delete.bind(webhook).bind(id).execute(&self.pool).await).map(drop)
    }
}
