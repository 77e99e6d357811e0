//! Messages to whichever replica they concern. That one removes a message, which tells its sender that it has arrived.

use std::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tidegate_model::Result;

use crate::{State, from_json, stored, to_json};

const CHECK_INTERVAL: Duration = Duration::from_millis(25);

impl State {
    /// False if no replica has taken it in that time. It is then withdrawn, so that it cannot take effect much later.
    pub async fn send_message(&self, message: &impl Serialize, patience: Duration) -> Result<bool> {
        let id = self.host.entropy.uuid().to_string();
        let insert = sqlx::query("INSERT INTO messages VALUES ($1, $2, $3)").bind(&id).bind(self.now());
        stored(insert.bind(to_json(message)?).execute(&self.pool).await)?;
        for _ in 0..patience.as_millis() / CHECK_INTERVAL.as_millis() {
            tokio::time::sleep(CHECK_INTERVAL).await;
            let select = sqlx::query("SELECT id FROM messages WHERE id = $1").bind(&id);
            if stored(select.fetch_optional(&self.pool).await)?.is_none() {
                return Ok(true);
            }
        }
        self.remove_message(&id).await.map(|was_there| !was_there)
    }

    /// Shows `take` each message that is waiting, and removes those that it takes. Those of another version are left.
    pub async fn receive_messages<T: DeserializeOwned>(&self, take: impl Fn(T) -> bool) -> Result<()> {
        let waiting: Vec<(String, String)> =
            stored(sqlx::query_as("SELECT id, body FROM messages").fetch_all(&self.pool).await)?;
        for (id, body) in waiting {
            if from_json(body).is_ok_and(&take) {
                self.remove_message(&id).await?;
            }
        }
        Ok(())
    }

    async fn remove_message(&self, id: &str) -> Result<bool> {
        let delete = sqlx::query("DELETE FROM messages WHERE id = $1").bind(id);
        Ok(stored(delete.execute(&self.pool).await)?.rows_affected() == 1)
    }
}
