//! Statements that wait for a person, among the approvals.
//!
//! The session that submitted one is still holding its plan, and runs it when it sees the approval. Each leaves `pending`
//! once, so it cannot both expire and run.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tidegate_model::{ErrorKind, Result};

use crate::approvals::{Row, approval, select};
use crate::{Approval, ApprovalStatus, Event, Outcome, State, storable, stored, to_json};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct HeldStatement {
    pub user: String,
    pub application: String,
    pub protocol: String,
    pub sql: String,
    pub parameters: Vec<String>,
    /// Without its literals, for the events.
    pub summary: String,
    /// The first that it changes, or else reads. Empty if there is none.
    pub subject: String,
    pub guard: String,
    pub rule: String,
    /// Empty for DDL.
    pub plan: String,
    /// With the estimate.
    pub route: String,
    pub bytes: u64,
    pub expires_at: DateTime<Utc>,
}

impl State {
    /// Gives the id of its approval.
    pub async fn hold(&self, statement: &HeldStatement) -> Result<String> {
        let id = self.host.entropy.short_id();
        let insert = sqlx::query("INSERT INTO approvals VALUES ($1, '', $2, 'pending', $3)");
        stored(insert.bind(&id).bind(self.now()).bind(to_json(statement)?).execute(&self.pool).await)?;
        self.note_held(statement, "hold", &statement.user, format!("statement {id} waits for approval")).await?;
        Ok(id)
    }

    pub async fn held_statement(&self, id: &str) -> Result<Option<Approval<HeldStatement>>> {
        let row = select!("WHERE id = $1 AND table_name = ''").bind(storable(id)).fetch_optional(&self.pool).await;
        stored(row)?.map(|row| self.held(row)).transpose()
    }

    /// Oldest first.
    pub async fn held_statements(&self, only_pending: bool) -> Result<Vec<Approval<HeldStatement>>> {
        let select = select!("WHERE table_name = '' AND $1 IN ('', status) ORDER BY proposed_at");
        let rows = stored(select.bind(if only_pending { "pending" } else { "" }).fetch_all(&self.pool).await)?;
        let mut all = rows.into_iter().map(|row| self.held(row)).collect::<Result<Vec<_>>>()?;
        all.retain(|own| !only_pending || own.status == ApprovalStatus::Pending);
        Ok(all)
    }

    /// One whose process has died is never marked as expired.
    fn held(&self, row: Row) -> Result<Approval<HeldStatement>> {
        let held: Approval<HeldStatement> = approval(row)?;
        let has_lapsed = held.status == ApprovalStatus::Pending && held.plan.expires_at <= self.host.clock.now();
        Ok(Approval { status: if has_lapsed { ApprovalStatus::Expired } else { held.status }, ..held })
    }

    /// A person's decision. `actor` is a user's name, or `name@machine` for one who runs a command.
    pub async fn judge_statement(&self, held: &Approval<HeldStatement>, approves: bool, actor: &str) -> Result<Event> {
        let (Approval { id, status, plan, .. }, name) = (held, actor.rsplit_once('@').map_or(actor, |(name, _)| name));
        if approves && [actor, name].iter().any(|name| name.eq_ignore_ascii_case(&plan.user)) {
            let problem = format!("statement {id} is {}'s own, and takes another user's approval", plan.user);
            self.note_held(plan, "refuse", actor, problem.clone()).await?;
            return Err(ErrorKind::PermissionDenied.error(problem));
        }
        let verdict = if approves { ApprovalStatus::Approved } else { ApprovalStatus::Rejected };
        let ended = match status {
            ApprovalStatus::Pending => self.end_hold(id, plan, verdict, actor).await?,
            status => return Err(ErrorKind::WrongState.error(format!("statement {id} is {status} already"))),
        };
        ended.ok_or_else(|| ErrorKind::WrongState.error(format!("statement {id} is no longer pending")))
    }

    /// None if it was not pending.
    pub async fn end_hold(
        &self,
        id: &str,
        statement: &HeldStatement,
        status: ApprovalStatus,
        actor: &str,
    ) -> Result<Option<Event>> {
        if !self.decide(id, status).await? {
            return Ok(None);
        }
        let operation = match status {
            ApprovalStatus::Approved => "approve",
            ApprovalStatus::Rejected => "reject",
            _ => "lapse",
        };
        let note = format!("statement {id} of {} is {status}", statement.user);
        self.note_held(statement, operation, actor, note).await.map(Some)
    }

    async fn note_held(&self, statement: &HeldStatement, operation: &str, actor: &str, note: String) -> Result<Event> {
        let event = Event {
            table: statement.subject.clone(),
            reason: statement.summary.clone(),
            ..Event::of_guard(&self.host, operation, actor, Outcome::Noted { note })
        };
        self.record_event(&event).await.map(|()| event)
    }
}
