//! The tokens that replicas have issued for passwords, so that each knows those of the others. Only hashes are kept.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use tidegate_model::Result;

use crate::{State, from_json, stored, to_json};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct IssuedLogin {
    pub user: String,
    /// Changes with the user's password. None where there are no logins.
    pub password_digest: Option<String>,
    pub expires_at: DateTime<Utc>,
}

impl State {
    pub async fn save_login(&self, token_hash: &str, login: &IssuedLogin) -> Result<()> {
        let insert = sqlx::query("INSERT INTO logins VALUES ($1, $2, $3)").bind(token_hash);
        let insert = insert.bind(login.expires_at.timestamp_micros()).bind(to_json(login)?);
        stored(insert.execute(&self.pool).await).map(drop)
    }

    pub async fn login(&self, token_hash: &str) -> Result<Option<IssuedLogin>> {
        let select = sqlx::query_scalar("SELECT record FROM logins WHERE token_hash = $1").bind(token_hash);
        stored(select.fetch_optional(&self.pool).await)?.map(from_json).transpose()
    }

    pub async fn end_login(&self, token_hash: &str) -> Result<()> {
        let delete = sqlx::query("DELETE FROM logins WHERE token_hash = $1").bind(token_hash);
        stored(delete.execute(&self.pool).await).map(drop)
    }
}
