//! Plans that wait for a person. What a plan holds is the worker's business. Statements wait under no table's name.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tidegate_model::Result;

use crate::{State, from_json, instant, storable, stored, to_json};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, serde::Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ApprovalStatus {
    Pending,
    Approved,
    Rejected,
    Stale,
    /// Nobody decided on a statement in time.
    Expired,
    /// Its client cancelled the statement, or left.
    Withdrawn,
}

impl std::fmt::Display for ApprovalStatus {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug, Clone, Serialize)]
pub struct Approval<Plan> {
    pub id: String,
    pub table: String,
    pub proposed_at: DateTime<Utc>,
    pub status: ApprovalStatus,
    #[serde(flatten)]
    pub plan: Plan,
}

pub(crate) type Row = (String, String, i64, String, String);

macro_rules! select {
    ($rest:literal) => {
        sqlx::query_as(concat!("SELECT id, table_name, proposed_at, status, record FROM approvals ", $rest))
    };
}

pub(crate) use select;

pub(crate) fn approval<Plan: DeserializeOwned>((id, table, proposed_at, status, plan): Row) -> Result<Approval<Plan>> {
    let status = stored(serde_json::from_value(status.into()))?;
    Ok(Approval { id, table, proposed_at: instant(proposed_at), status, plan: from_json(plan)? })
}

impl State {
    /// Takes the place of the table's pending plan. Only the last plan that went stale is kept, to say so.
    pub async fn propose(&self, table: &str, plan: &impl Serialize) -> Result<()> {
        let mut transaction = stored(self.pool.begin().await)?;
        for statement in [
            "DELETE FROM approvals WHERE table_name = $1 AND status = 'stale' AND proposed_at <
                (SELECT MAX(proposed_at) FROM approvals WHERE table_name = $1 AND status = 'stale')",
            "UPDATE approvals SET status = 'stale' WHERE table_name = $1 AND status = 'pending'",
        ] {
            stored(sqlx::query(statement).bind(table).execute(&mut *transaction).await)?;
        }
        let insert = sqlx::query("INSERT INTO approvals VALUES ($1, $2, $3, 'pending', $4)");
        let insert = insert.bind(self.host.entropy.short_id()).bind(table).bind(self.now()).bind(to_json(plan)?);
        stored(insert.execute(&mut *transaction).await)?;
        stored(transaction.commit().await)
    }

    pub async fn approval<Plan: DeserializeOwned>(&self, id: &str) -> Result<Option<Approval<Plan>>> {
        stored(select!("WHERE id = $1 AND table_name <> ''").bind(storable(id)).fetch_optional(&self.pool).await)?
            .map(approval)
            .transpose()
    }

    pub async fn latest_approval<Plan: DeserializeOwned>(&self, table: &str) -> Result<Option<Approval<Plan>>> {
        let select = select!("WHERE table_name = $1 ORDER BY proposed_at DESC LIMIT 1").bind(table);
        stored(select.fetch_optional(&self.pool).await)?.map(approval).transpose()
    }

    /// Oldest first.
    pub async fn approvals<Plan: DeserializeOwned>(&self, only_pending: bool) -> Result<Vec<Approval<Plan>>> {
        let select = select!("WHERE $1 IN ('', status) AND table_name <> '' ORDER BY proposed_at");
        let rows = select.bind(if only_pending { "pending" } else { "" }).fetch_all(&self.pool).await;
        stored(rows)?.into_iter().map(approval).collect()
    }

    /// Plans and statements.
    pub async fn count_pending(&self) -> Result<u64> {
        let count = sqlx::query_scalar("SELECT COUNT(*) FROM approvals WHERE status = 'pending' AND table_name <> ''");
        let plans: i64 = stored(count.fetch_one(&self.pool).await)?;
        Ok(plans.unsigned_abs() + self.held_statements(true).await?.len() as u64)
    }

    /// False if it is not pending, as when somebody else has just decided.
    pub async fn decide(&self, id: &str, status: ApprovalStatus) -> Result<bool> {
        let update = sqlx::query("UPDATE approvals SET status = $1 WHERE id = $2 AND status = 'pending'");
        Ok(stored(update.bind(status.to_string()).bind(id).execute(&self.pool).await)?.rows_affected() == 1)
    }
}
