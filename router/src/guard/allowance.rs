//! What a running statement and its session spend, held against their limits.
//!
//! A statement is charged its estimate before it starts, so that several at once cannot each take all that is left.

use std::sync::Arc;
use std::time::Duration;

use moka::sync::Cache;
use parking_lot::Mutex;
use tidegate_config::{Config, EngineSettings, Protocol};
use tidegate_lake::scan::IcebergTable;
use tidegate_model::{ErrorKind, Result};
use tidegate_sql::QueryPlan;

use super::Terms;
use super::terms::Limit;
use crate::dispatch::Meter;
use crate::session::Stop;

const CHECK_INTERVAL: Duration = Duration::from_millis(25);
/// Of a session on a protocol that has no connections to go by.
const SESSION_LENGTH: Duration = Duration::from_secs(3600);

#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Spending {
    pub bytes: f64,
    pub cost: f64,
    pub seconds: f64,
}

impl Spending {
    fn plus(self, sign: f64, other: Self) -> Self {
        Self { bytes: self.bytes + sign * other.bytes, cost: self.cost + sign * other.cost, seconds: 0.0 }
    }
}

type Ledger = Arc<Mutex<Spending>>;

/// One for each user of Flight SQL or MCP, where every call is a session of its own.
#[derive(Debug)]
pub(crate) struct Ledgers(Cache<String, Ledger>);

/// A session's standing with the guards.
#[derive(Debug, Default)]
pub(crate) struct Account {
    ledger: Ledger,
    /// The approval that its statement is waiting for.
    pub awaited: Mutex<Option<String>>,
    applications: Mutex<Vec<String>>,
}

impl Default for Ledgers {
    fn default() -> Self {
        Self(Cache::builder().time_to_live(SESSION_LENGTH).build())
    }
}

impl Ledgers {
    pub fn open_account(&self, user: &str, protocol: Protocol, application: &str) -> Arc<Account> {
        let is_shared = matches!(protocol, Protocol::Flight | Protocol::Mcp);
        let ledger = if is_shared { self.0.get_with_by_ref(user, Ledger::default) } else { Ledger::default() };
        Arc::new(Account { ledger, awaited: Mutex::default(), applications: Mutex::new(vec![application.to_owned()]) })
    }
}

impl Account {
    /// Those that the session has gone by, since leaving one takes no guard away. Of names that the config treats alike, one.
    pub fn applications(&self, present: &str, config: &Config) -> Vec<String> {
        let of_guards = || config.guards.values().flat_map(|guard| &guard.approvals);
        let conditions = || config.rules.iter().map(|rule| &rule.when).chain(of_guards());
        let patterns = || conditions().flat_map(|when| &when.application).flat_map(|patterns| &patterns.0);
        let is_alike = |own: &String| own == present || patterns().all(|it| it.matches(own) == it.matches(present));
        let mut known = self.applications.lock();
        if !known.iter().any(is_alike) {
            known.push(present.to_owned());
        }
        known.clone()
    }

    pub fn spent(&self) -> Spending {
        *self.ledger.lock()
    }
}

#[derive(Debug)]
pub(crate) struct Allowance {
    limits: Vec<Limit>,
    estimate: u64,
    tables: Vec<Arc<IcebergTable>>,
    engine: Arc<EngineSettings>,
    meter: Meter,
    ledger: Ledger,
    charged: Mutex<Spending>,
}

impl Allowance {
    /// None if there is no limit to keep.
    pub fn grant(
        terms: &Terms,
        plan: Option<&QueryPlan>,
        account: &Account,
        (engine, meter): (&Arc<EngineSettings>, &Meter),
    ) -> Result<Option<Arc<Self>>> {
        if terms.limits.is_empty() {
            return Ok(None);
        }
        let (ledger, bytes) = (account.ledger.clone(), terms.bytes as f64);
        let charged = Spending { bytes, cost: engine.cost(Duration::ZERO, terms.bytes), seconds: 0.0 };
        let mut spent = account.ledger.lock();
        if let Some(excess) = terms.limits.iter().find_map(|limit| limit.excess(charged, *spent)) {
            return Err(ErrorKind::OverLimit.error(format!("the statement is refused: {excess}")));
        }
        *spent = spent.plus(1.0, charged);
        Ok(Some(Arc::new(Self {
            limits: terms.limits.clone(),
            estimate: terms.bytes,
            tables: plan.iter().flat_map(|plan| &plan.scans).map(|scan| scan.table.clone()).collect(),
            engine: engine.clone(),
            meter: meter.clone(),
            ledger,
            charged: Mutex::new(charged),
        })))
    }

    /// Charges what the statement has spent so far, and fails if that is too much.
    pub fn check(&self) -> Result<()> {
        let (bytes, time) =
            (self.tables.iter().map(|table| table.bytes_read()).sum::<u64>().max(self.estimate), self.meter.read());
        let own = Spending { bytes: bytes as f64, cost: self.engine.cost(time, bytes), seconds: time.as_secs_f64() };
        let (mut charged, mut spent) = (self.charged.lock(), self.ledger.lock());
        let (earlier, by_others) = (std::mem::replace(&mut *charged, own), *spent);
        let by_others = by_others.plus(-1.0, earlier);
        *spent = by_others.plus(1.0, own);
        match self.limits.iter().find_map(|limit| limit.excess(own, by_others)) {
            Some(excess) => Err(ErrorKind::OverLimit
                .error(format!("the statement is stopped: {excess}"))
                .with_hint("Filter it further, or read each table fewer times.")),
            None => Ok(()),
        }
    }

    /// In a task of its own, since the statement may be blocked. It ends with the allowance.
    pub fn enforce(self: &Arc<Self>, stop: &Stop) {
        let (allowance, stop) = (Arc::downgrade(self), stop.clone());
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(CHECK_INTERVAL).await;
                match allowance.upgrade().map(|allowance| allowance.check()) {
                    Some(Ok(())) => {}
                    Some(Err(error)) => return stop.fail(error),
                    None => return,
                }
            }
        });
    }
}

impl Drop for Allowance {
    fn drop(&mut self) {
        self.check().ok();
    }
}
