//! Holding a planned statement until a person decides. It keeps no engine's slot meanwhile.

use std::sync::Arc;
use std::time::Duration;

use datafusion::common::ScalarValue;
use tidegate_model::{Context, ErrorKind, Result};
use tidegate_sql::text::{quote_literal, writer};
use tidegate_sql::{QueryPlan, Zone, to_error};
use tidegate_state::{ApprovalStatus, HeldStatement, State};

use super::Account;
use crate::pipeline::Request;
use crate::route::Route;

const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// Withdraws the statement if it is dropped while that is pending: by a cancel, or as its client has left.
struct Waiting {
    state: State,
    account: Arc<Account>,
    id: String,
    statement: HeldStatement,
}

impl Request {
    pub async fn await_approval(&self, route: &Route, plan: Option<&QueryPlan>) -> Result<()> {
        let Some(hold) = &route.terms.approval else { return Ok(()) };
        let (state, clock, facts) = (&self.router.state, &self.router.host().clock, &route.facts);
        let subject = facts.targets.first().or(facts.tables.first().map(|table| &table.table));
        let changes: String = facts.targets.iter().map(|table| format!("\nchanges: {table}")).collect();
        let statement = HeldStatement {
            user: self.identity.principal.name.clone(),
            application: self.settings.application().to_owned(),
            protocol: self.identity.protocol.to_string(),
            sql: self.statement.text().to_owned(),
            parameters: self
                .parameters
                .iter()
                .map(|value| literal(value, &self.settings.style().zone))
                .collect::<Result<_>>()?,
            summary: self.witness().summary(),
            subject: subject.cloned().unwrap_or_default(),
            guard: hold.guard.clone(),
            rule: hold.rule.clone(),
            plan: plan.map(|plan| plan.optimized.display_indent().to_string()).unwrap_or_default(),
            route: format!("group: {}\n{facts}{changes}", route.group),
            bytes: route.terms.bytes,
            expires_at: clock.now() + hold.timeout,
        };
        let (state, account) = (state.clone(), self.identity.account.clone());
        // In a task of its own, so that a cancel cannot come between the record and what withdraws it.
        let begun = tokio::spawn(async move {
            let id = state.hold(&statement).await?;
            *account.awaited.lock() = Some(id.clone());
            Result::<_>::Ok(Waiting { state, account, id, statement })
        });
        let waiting = begun.await.context(ErrorKind::Internal, "cannot ask for an approval")??;
        let ending = match waiting.decision().await? {
            ApprovalStatus::Approved if self.router.config().admits(&self.identity.principal) => return Ok(()),
            ApprovalStatus::Approved => "was approved, but the session's login is no longer valid".into(),
            ApprovalStatus::Rejected => "was rejected".into(),
            _ => format!("has expired, as nobody approved it within {:?}", hold.timeout),
        };
        let error = ErrorKind::PermissionDenied.error(format!("statement {} {ending}; it has not run", waiting.id));
        Err(error.with_hint(format!("It takes an approval by {} ({}).", hold.guard, hold.rule)))
    }
}

fn literal(value: &ScalarValue, zone: &Zone) -> Result<String> {
    if value.is_null() {
        return Ok("NULL".into());
    }
    let (array, mut text) = (value.to_array().map_err(to_error)?, Vec::new());
    writer(&array, zone)?(0, &mut text);
    Ok(quote_literal(&String::from_utf8_lossy(&text)))
}

impl Waiting {
    async fn decision(&self) -> Result<ApprovalStatus> {
        let Self { state, id, statement, .. } = self;
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            match state.held_statement(id).await?.map_or(ApprovalStatus::Withdrawn, |held| held.status) {
                ApprovalStatus::Pending => {}
                // An approval that came first stands.
                ApprovalStatus::Expired => {
                    state.end_hold(id, statement, ApprovalStatus::Expired, &statement.user).await?;
                    return Ok(state.held_statement(id).await?.map_or(ApprovalStatus::Expired, |held| held.status));
                }
                status => return Ok(status),
            }
        }
    }
}

impl Drop for Waiting {
    fn drop(&mut self) {
        *self.account.awaited.lock() = None;
        let (state, id, statement) = (self.state.clone(), self.id.clone(), self.statement.clone());
        let withdraw = async move {
            if let Err(error) = state.end_hold(&id, &statement, ApprovalStatus::Withdrawn, &statement.user).await {
                tracing::warn!("cannot withdraw statement {id}: {error}");
            }
        };
        tokio::runtime::Handle::try_current().map(|runtime| runtime.spawn(withdraw)).ok();
    }
}
