//! The journal of operations under way. A job that is here when its table's lease is taken was interrupted.
//!
//! Its worker may only be paused, so the two race for it: either the worker moves it to `committing`, or the one who
//! cleans up moves it to `abandoned`. Only then may its files be deleted at once.

use serde::Serialize;
use serde::de::DeserializeOwned;
use tidegate_model::Result;
use uuid::Uuid;

use crate::{State, from_json, stored, to_json};

impl State {
    pub async fn open_job(&self, id: &str, table: Uuid, job: &impl Serialize) -> Result<()> {
        let insert = sqlx::query("INSERT INTO jobs VALUES ($1, $2, 'working', $3)");
        stored(insert.bind(id).bind(table.to_string()).bind(to_json(job)?).execute(&self.pool).await).map(drop)
    }

    /// False if the job has been abandoned, and must not commit.
    pub async fn begin_commit(&self, id: &str) -> Result<bool> {
        self.leave_work(id, "committing").await
    }

    /// False if the job has begun to commit.
    pub async fn abandon_job(&self, id: &str) -> Result<bool> {
        self.leave_work(id, "abandoned").await
    }

    async fn leave_work(&self, id: &str, phase: &str) -> Result<bool> {
        let update = sqlx::query("UPDATE jobs SET phase = $1 WHERE id = $2 AND phase IN ('working', $1)");
        Ok(stored(update.bind(phase).bind(id).execute(&self.pool).await)?.rows_affected() == 1)
    }

    pub async fn close_job(&self, id: &str) -> Result<()> {
        stored(sqlx::query("DELETE FROM jobs WHERE id = $1").bind(id).execute(&self.pool).await).map(drop)
    }

    pub async fn open_jobs<Job: DeserializeOwned>(&self, table: Uuid) -> Result<Vec<Job>> {
        let select = sqlx::query_scalar("SELECT record FROM jobs WHERE table_uuid = $1 ORDER BY id");
        stored(select.bind(table.to_string()).fetch_all(&self.pool).await)?.into_iter().map(from_json).collect()
    }
}
