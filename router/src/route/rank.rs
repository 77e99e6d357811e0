//! Which of a group's engines are eligible, and in what order to try them. These are pure functions.

use std::sync::Arc;
use std::time::Duration;

use tidegate_config::{EngineSettings, GroupSettings, Strategy};
use tidegate_model::ByteSize;

use super::facts::Facts;
use crate::admission::Load;

/// An engine that is worse than the best by more than this factor is no rival to it.
const RIVAL_MARGIN: f64 = 1.5;

/// An engine as it stands, for one statement.
#[derive(Debug, Clone)]
pub(crate) struct Offer {
    pub engine: String,
    pub settings: Arc<EngineSettings>,
    /// Why its breaker is open, if it is.
    pub outage: Option<String>,
    pub load: Load,
    /// As predicted, were it running nothing else.
    pub idle_time: Duration,
    /// Whether a fresh measurement of it is wanted, and can be afforded.
    pub is_due: bool,
}

impl Offer {
    pub fn time(&self) -> Duration {
        self.idle_time.mul_f64(self.load.slowdown())
    }

    /// With the wait for a slot, if those ahead are like this statement.
    pub fn latency(&self) -> Duration {
        let ahead = if self.load.is_full() { self.load.queued + 1 } else { 0 };
        self.time().mul_f64(1.0 + ahead as f64 / self.load.capacity as f64)
    }

    pub fn cost(&self, facts: &Facts) -> f64 {
        self.settings.cost(self.time(), facts.estimate.bytes)
    }

    pub fn misses_target(&self, group: &GroupSettings) -> bool {
        group.latency_target.is_some_and(|target| self.latency() > target)
    }

    fn share_in_use(&self) -> f64 {
        (self.load.running + self.load.queued) as f64 / self.load.capacity as f64
    }

    /// All the limits of the engine that the statement is past, in words.
    pub fn exceeded_limits(&self, facts: &Facts) -> Option<String> {
        let (engine, files, bytes) = (&self.settings, facts.estimate.files, ByteSize(facts.estimate.bytes));
        let mut limits = Vec::new();
        if !facts.dialect.runs_on(engine.kind) {
            limits.push(format!("cannot run the {} dialect", facts.dialect));
        }
        if let Some(max) = engine.max_files.filter(|max| files > *max) {
            limits.push(format!("{files} files to scan are over its max_files of {max}"));
        }
        if let Some(max) = engine.max_bytes.filter(|max| bytes > *max) {
            limits.push(format!("{bytes} to scan are over its max_bytes of {max}"));
        }
        limits.extend(facts.tables.iter().filter_map(|table| {
            let (health, least) = (table.health()?, engine.min_health?);
            (health > least).then(|| format!("{} is {health}, below its min_health of {least}", table.table))
        }));
        limits.dedup();
        (!limits.is_empty()).then(|| limits.join("; "))
    }

    pub fn exceeded_ceiling(&self, group: &GroupSettings, facts: &Facts) -> Option<String> {
        let cost = self.cost(facts);
        let max = group.max_cost.filter(|max| cost > *max)?;
        Some(format!("its predicted cost of {} is over the group's max_cost of {max}", super::money(cost)))
    }

    /// Whether a statement that waits for `best` may as well take a slot here.
    pub fn can_stand_in(&self, best: &Self, group: &GroupSettings, facts: &Facts) -> bool {
        let idle = Self { load: Load::default(), ..self.clone() };
        // If this one had room and still ranked lower, waiting is better.
        (self.load.is_full() || !best.load.is_full())
            && match group.strategy {
                Strategy::Cost => idle.cost(facts) <= best.cost(facts) * RIVAL_MARGIN && !idle.misses_target(group),
                Strategy::Latency => idle.latency() <= best.latency().mul_f64(RIVAL_MARGIN),
                Strategy::Throughput => true,
            }
    }

    /// Whether measuring it could show it to be better than `best`, at little risk.
    fn is_worth_exploring(&self, best: &Self, group: &GroupSettings, facts: &Facts) -> bool {
        let could_win = match group.strategy {
            Strategy::Cost => best.cost(facts) > 0.0 && self.cost(facts) <= best.cost(facts) * RIVAL_MARGIN,
            Strategy::Latency => true,
            Strategy::Throughput => false,
        };
        self.is_due
            && could_win
            && !self.load.is_full()
            && !self.misses_target(group)
            && self.latency() <= best.latency().mul_f64(RIVAL_MARGIN)
    }
}

/// Sorts eligible engines, best first; ties keep the group's order. True if a runner-up was put first to explore it.
pub(super) fn rank(offers: &mut [Offer], group: &GroupSettings, facts: &Facts) -> bool {
    let score = |offer: &Offer| match group.strategy {
        Strategy::Cost if offer.misses_target(group) => (true, offer.latency().as_secs_f64()),
        Strategy::Cost => (false, offer.cost(facts)),
        Strategy::Latency => (false, offer.latency().as_secs_f64()),
        Strategy::Throughput => (false, offer.share_in_use()),
    };
    offers.sort_by(|one, other| {
        let ((one_misses, one_score), (other_misses, other_score)) = (score(one), score(other));
        let by_room = one.load.is_full().cmp(&other.load.is_full());
        one_misses.cmp(&other_misses).then(one_score.total_cmp(&other_score)).then(by_room)
    });
    let Some((best, others)) = offers.split_first().filter(|_| !facts.is_write()) else { return false };
    let rival = others.iter().position(|offer| offer.is_worth_exploring(best, group, facts));
    rival.inspect(|rival| offers[..rival + 2].rotate_right(1)).is_some()
}

/// Why the strategy puts this engine before those that are left.
pub(super) fn merit(offer: &Offer, group: &GroupSettings) -> &'static str {
    match group.strategy {
        Strategy::Cost if offer.misses_target(group) => "the fastest, as no eligible engine meets the latency target",
        Strategy::Cost if group.latency_target.is_some() => "the cheapest that is predicted to meet the latency target",
        Strategy::Cost => "the cheapest eligible engine",
        Strategy::Latency => "the eligible engine that is predicted to be fastest",
        Strategy::Throughput => "the eligible engine with the most free capacity",
    }
}
