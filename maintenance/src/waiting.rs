//! The one list of what waits for a person: the worker's plans, and the statements that guards hold.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tidegate_model::Result;
use tidegate_state::{Approval, ApprovalStatus, HeldStatement};

use crate::{Maintainer, Plan};

#[derive(Serialize, JsonSchema)]
pub struct Waiting {
    pub id: String,
    pub table: String,
    pub proposed_at: DateTime<Utc>,
    pub status: ApprovalStatus,
    #[serde(flatten)]
    pub subject: Subject,
}

#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Subject {
    Plan { snapshot_id: Option<i64>, plan: Plan },
    Statement { statement: Box<HeldStatement> },
}

/// Of a proposal, without the long list of its files.
#[derive(Deserialize)]
struct Shown {
    snapshot_id: Option<i64>,
    plan: Plan,
}

impl Maintainer {
    /// The plans and then the statements, each oldest first.
    pub async fn waiting(&self, only_pending: bool) -> Result<Vec<Waiting>> {
        let of_plan = |Approval { id, table, proposed_at, status, plan: Shown { plan, snapshot_id } }| Waiting {
            id,
            table,
            proposed_at,
            status,
            subject: Subject::Plan { snapshot_id, plan },
        };
        let of_statement = |Approval { id, proposed_at, status, plan, .. }: Approval<HeldStatement>| Waiting {
            id,
            table: plan.subject.clone(),
            proposed_at,
            status,
            subject: Subject::Statement { statement: Box::new(plan) },
        };
        let (plans, statements) =
            (self.state.approvals(only_pending).await?, self.state.held_statements(only_pending).await?);
        Ok(plans.into_iter().map(of_plan).chain(statements.into_iter().map(of_statement)).collect())
    }
}
