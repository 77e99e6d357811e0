//! What waits for a person.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tidegate_maintenance::{Maintainer, Request, Subject, Waiting};
use tidegate_model::{Result, TableName};
use tidegate_state::{ApprovalStatus, Event};

use super::call::{Call, Role};
use super::endpoint::ById;
use super::paging::Limit;
use crate::jobs::{Action, JobView, Product};

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct ApprovalSearch {
    /// Also those that are no longer pending.
    all: bool,
    /// Only this table's.
    table: Option<String>,
    offset: usize,
    limit: Limit,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Approvals {
    /// Pending statements first, as their sessions are waiting. Then the latest first.
    approvals: Vec<Waiting>,
    total: usize,
}

pub(super) async fn list(call: Call, input: ApprovalSearch) -> Result<Approvals> {
    let table = input.table.map(|table| call.table_named(&table)).transpose()?.map(|name| name.to_string());
    let mut all = call.maintainer().waiting(!input.all).await?;
    all.retain(|own| table.as_ref().is_none_or(|table| *table == own.table));
    let is_urgent =
        |own: &Waiting| own.status == ApprovalStatus::Pending && matches!(own.subject, Subject::Statement { .. });
    all.sort_by_key(|own| Reverse((is_urgent(own), own.proposed_at)));
    let total = all.len();
    let mut approvals: Vec<_> = input.limit.page(all, input.offset).collect();
    for own in &mut approvals {
        // Whoever may decide on a statement must see all of it, even under a mask.
        let may_read = call.sees_values || (call.role == Role::Admin && is_urgent(own));
        if let (Subject::Statement { statement }, false) = (&mut own.subject, may_read) {
            (statement.sql, statement.parameters, statement.plan) =
                (statement.summary.clone(), Vec::new(), String::new());
        }
    }
    Ok(Approvals { approvals, total })
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Decision {
    /// Runs a plan that was approved.
    job: Option<JobView>,
    /// Records any other decision.
    event: Option<Event>,
}

pub(super) async fn approve(call: Call, ById { id }: ById) -> Result<Decision> {
    if let Some(held) = call.state.held_statement(&id).await? {
        return Ok(Decision { job: None, event: Some(call.state.judge_statement(&held, true, &call.actor()).await?) });
    }
    let name = call.table_named(&call.maintainer().pending(&id).await?.table)?;
    let work = |maintainer: Maintainer, _: TableName, request: Request| async move {
        maintainer.approve(&id, request).await.map(Product::Report)
    };
    Ok(Decision { job: Some(call.start(Action::Approve, name, work).await?), event: None })
}

pub(super) async fn reject(call: Call, ById { id }: ById) -> Result<Decision> {
    let event = match call.state.held_statement(&id).await? {
        Some(held) => call.state.judge_statement(&held, false, &call.actor()).await?,
        None => call.maintainer().reject(&id, &call.actor()).await?,
    };
    Ok(Decision { job: None, event: Some(event) })
}
