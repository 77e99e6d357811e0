//! The latest simulations, kept to be compared. What one holds is the worker's business.

use chrono::{DateTime, Utc};
use serde::Serialize;
use serde::de::DeserializeOwned;
use tidegate_model::Result;

use crate::{State, from_json, instant, stored, to_json};

const KEPT: i64 = 200;

impl State {
    pub async fn save_simulation(&self, table: &str, simulation: &impl Serialize) -> Result<()> {
        let insert = sqlx::query("INSERT INTO simulations VALUES ($1, $2, $3, $4)").bind(self.host.entropy.short_id());
        stored(insert.bind(table).bind(self.now()).bind(to_json(simulation)?).execute(&self.pool).await)?;
        let trim = "DELETE FROM simulations WHERE made_at <= (SELECT made_at FROM simulations ORDER BY made_at DESC LIMIT 1 OFFSET $1)";
        stored(sqlx::query(trim).bind(KEPT).execute(&self.pool).await).map(drop)
    }

    /// Of one table, or of all if it is empty. The latest first, each with its id and time.
    pub async fn simulations<T: DeserializeOwned>(&self, table: &str) -> Result<Vec<(String, DateTime<Utc>, T)>> {
        let select = "SELECT id, made_at, record FROM simulations WHERE $1 IN ('', table_name) ORDER BY made_at DESC";
        let rows: Vec<(String, i64, String)> = stored(sqlx::query_as(select).bind(table).fetch_all(&self.pool).await)?;
        rows.into_iter().map(|(id, at, record)| Ok((id, instant(at), from_json(record)?))).collect()
    }
}
