//! The guards' verdict on a planned statement: it is refused, or runs within limits, perhaps after an approval.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Serialize;
use tidegate_config::{Condition, Guard};
use tidegate_model::{ByteSize, Error, ErrorKind, TableName};
use tidegate_sql::QueryPlan;

use super::allowance::Spending;
use super::{Stack, advice};
use crate::pipeline::Request;
use crate::route::{Route, matches_as, money};

#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub(crate) struct Terms {
    pub guards: Vec<String>,
    pub approval: Option<Hold>,
    /// As estimated, with each scan of a table counted.
    #[serde(skip)]
    pub bytes: u64,
    #[serde(skip)]
    pub(super) limits: Vec<Limit>,
    /// By the session, before this statement.
    #[serde(skip)]
    spent: Spending,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub(crate) struct Hold {
    pub guard: String,
    pub rule: String,
    #[serde(skip)]
    pub timeout: Duration,
}

#[derive(Debug, Clone)]
pub(super) struct Limit {
    guard: String,
    measure: Measure,
    is_of_session: bool,
    amount: f64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
enum Measure {
    Bytes,
    Cost,
    Time,
}

impl Limit {
    fn all_of<'a>((name, guard): (&'a str, &Guard)) -> impl Iterator<Item = Self> + use<'a> {
        let bytes = |size: Option<ByteSize>| size.map(|size| size.0 as f64);
        let limits = [
            (Measure::Bytes, false, bytes(guard.max_bytes)),
            (Measure::Bytes, true, bytes(guard.session_bytes)),
            (Measure::Cost, false, guard.max_cost),
            (Measure::Cost, true, guard.session_cost),
            (Measure::Time, false, guard.max_time.map(|time| time.as_secs_f64())),
        ];
        limits.into_iter().filter_map(|(measure, is_of_session, amount)| {
            Some(Self { amount: amount?, guard: name.to_owned(), measure, is_of_session })
        })
    }

    fn of(&self, spending: Spending) -> f64 {
        match self.measure {
            Measure::Bytes => spending.bytes,
            Measure::Cost => spending.cost,
            Measure::Time => spending.seconds,
        }
    }

    /// What one statement may take, after the session's others.
    fn room(&self, by_others: Spending) -> f64 {
        (self.amount - if self.is_of_session { self.of(by_others) } else { 0.0 }).max(0.0)
    }

    /// In words, if the statement's spending passes the limit.
    pub fn excess(&self, own: Spending, by_others: Spending) -> Option<String> {
        let (used, room) = (self.of(own), self.room(by_others));
        if used <= room {
            return None;
        }
        let (what, key, show): (_, _, fn(f64) -> String) = match self.measure {
            Measure::Bytes => ("a scan", "bytes", |bytes| ByteSize(bytes as u64).to_string()),
            Measure::Cost => ("a cost", "cost", money),
            Measure::Time => ("a time", "time", |seconds| format!("{seconds:.2} s")),
        };
        let limit = match self.is_of_session {
            true => format!("the {} left of the session_{key}", show(room)),
            false => format!("the max_{key}"),
        };
        Some(format!("{what} of {} is over {limit} of {} in {}", show(used), show(self.amount), self.guard))
    }
}

impl Terms {
    /// Why an engine is too dear for the statement.
    pub fn objection_to(&self, cost: f64) -> Option<String> {
        self.limits.iter().find_map(|limit| limit.excess(Spending { cost, ..Spending::default() }, self.spent))
    }

    /// The hint names values, so it is only for tables that are open.
    fn too_large(&self, plan: &QueryPlan, is_open: impl Fn(&TableName) -> bool) -> Option<Error> {
        let estimate = Spending { bytes: self.bytes as f64, ..Spending::default() };
        let limits = self.limits.iter().filter(|limit| limit.measure == Measure::Bytes);
        let limit = limits.min_by(|a, b| a.room(self.spent).total_cmp(&b.room(self.spent)))?;
        let error =
            ErrorKind::OverLimit.error(format!("the statement is refused: {}", limit.excess(estimate, self.spent)?));
        let may_hint = plan.scans.iter().all(|scan| is_open(&scan.table.version.table.name));
        Some(Error { hint: may_hint.then(|| advice::narrowing(plan, limit.room(self.spent) as u64)), ..error })
    }
}

impl Request {
    /// Every statement that is routed passes here, once.
    pub fn guard(&self, route: &mut Route, plan: Option<&QueryPlan>) {
        let (stack, facts) = (self.guards(route), &route.facts);
        if stack.iter().next().is_none() {
            return;
        }
        let bytes = plan.iter().flat_map(|plan| &plan.scans).map(|scan| scan.bytes).fold(0, u64::saturating_add);
        let applications = self.applications();
        let hold = |(name, guard): (&str, &Guard)| {
            let is_met =
                |when: &&Condition| applications.iter().any(|own| matches_as(when, self.config(), facts, own, bytes));
            let rule = guard.approvals.iter().find(is_met)?;
            Some(Hold { guard: name.to_owned(), rule: rule.to_string(), timeout: guard.approval_timeout() })
        };
        let terms = Terms {
            guards: stack.iter().map(|(name, _)| name.to_owned()).collect(),
            // Drivers ask about the catalog by themselves.
            approval: stack.iter().filter(|_| !facts.is_introspection()).find_map(hold),
            bytes,
            limits: stack.iter().flat_map(Limit::all_of).collect(),
            spent: self.identity.account.spent(),
        };
        let refusal = self
            .unprovable(&stack, &terms)
            .or_else(|| stack.read_only_objection(facts.statement, plan))
            .or_else(|| terms.too_large(plan?, |table| self.check_ungated(table).is_ok()));
        (route.refusal, route.terms) = (route.refusal.take().or(refusal), terms);
    }

    fn unprovable(&self, stack: &Stack<'_>, terms: &Terms) -> Option<Error> {
        let problem = match (&terms.approval, stack.find(|_| true)) {
            (_, Some(guard)) if self.is_native() => {
                format!("{guard} cannot be checked on text in the {} dialect", self.dialect)
            }
            (Some(hold), _) if self.incoming.is_some() => {
                format!("{} asks for an approval, and rows that are streamed in cannot be shown for one", hold.guard)
            }
            _ => return None,
        };
        Some(ErrorKind::PermissionDenied.error(format!("the statement is refused: {problem}")))
    }
}
