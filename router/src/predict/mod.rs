//! Predictions of how long each engine will take, learned from the statements that have run.
//!
//! What is learned is filed under the size of the scan. A compaction changes that size, so it starts a fresh page.

mod experience;
mod prior;

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use parking_lot::Mutex;
use tidegate_config::{Config, EngineKind};
use tidegate_model::{ScanSize, Shape};
use tidegate_state::QueryRecord;

use self::experience::{Experience, Sample, predict};
use self::prior::Prior;
use crate::route::Facts;

const REMEMBERED: u64 = 20_000;
const FINGERPRINT_WEIGHT: f64 = 0.5;
/// Lower, since a shape's samples come from many different statements.
const SHAPE_WEIGHT: f64 = 0.2;
/// A fingerprint's first runs follow the predictions alone.
const RUNS_BEFORE_EXPLORING: u64 = 4;
/// The explorations that a group starts with, and the most that it can save up.
const ALLOWANCE: f64 = 3.0;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
struct Page {
    fingerprint: Option<u64>,
    is_write: bool,
    shape: Option<Shape>,
    /// Each step is a factor of four.
    bytes: u32,
    files: u32,
}

#[derive(Debug)]
pub(crate) struct Predictor {
    pages: Cache<Page, Arc<Mutex<Experience>>>,
    allowances: Mutex<HashMap<String, f64>>,
}

/// All that is known about statements like one.
#[derive(Debug, Clone)]
pub(crate) struct Forecast {
    by_fingerprint: Arc<Mutex<Experience>>,
    by_shape: Arc<Mutex<Experience>>,
    shape: Option<Shape>,
    size: ScanSize,
}

impl Default for Predictor {
    fn default() -> Self {
        let pages = Cache::builder().max_capacity(REMEMBERED).eviction_policy(EvictionPolicy::lru()).build();
        Self { pages, allowances: Mutex::default() }
    }
}

impl Predictor {
    pub fn forecast(&self, facts: &Facts) -> Forecast {
        let step = |count: u64| count.saturating_add(1).ilog2() / 2;
        let (shape, size) = (facts.shape, facts.estimate);
        let (bytes, files) = (step(size.bytes >> 20), step(size.files.saturating_add(size.delete_files)));
        let page = |fingerprint| {
            let page = Page { fingerprint, is_write: facts.is_write(), shape, bytes, files };
            self.pages.get_with(page, Arc::default)
        };
        Forecast { by_fingerprint: page(Some(facts.fingerprint)), by_shape: page(None), shape, size }
    }

    /// Learns from recorded statements, oldest first.
    pub fn recall(&self, history: &[QueryRecord], config: &Config) {
        for record in history.iter().filter(|record| record.error.is_none() && !record.routing.is_internal) {
            if let (Some(engine), Some(took)) = (config.engines.get(&record.engine), record.routing.engine_time)
                && let Some(facts) = Facts::recorded(record)
            {
                self.forecast(&facts).learn(&record.engine, engine.kind, took, record.started_at);
            }
        }
    }

    pub fn may_explore(&self, group: &str) -> bool {
        self.allowances.lock().get(group).is_none_or(|allowance| *allowance >= 1.0)
    }

    /// Each statement earns its group `share` of an exploration.
    pub fn note_run(&self, group: &str, share: f64, explored: bool) {
        let mut allowances = self.allowances.lock();
        let allowance = allowances.entry(group.to_owned()).or_insert(ALLOWANCE);
        *allowance = ALLOWANCE.min(*allowance + share) - f64::from(u8::from(explored));
    }
}

impl Forecast {
    /// On an engine that is running nothing else.
    pub fn time(&self, engine: &str, kind: EngineKind, now: DateTime<Utc>) -> Duration {
        let prior = Prior::of(kind, self.shape, self.size);
        let seconds = predict(engine, prior, &self.by_fingerprint.lock(), &self.by_shape.lock(), now);
        // Damaged metadata can claim any size, and sums of these must not overflow.
        Duration::from_secs_f64(seconds.min(1e9))
    }

    /// Whether the engine has gone without this fingerprint for long enough to be worth measuring.
    pub fn is_due(&self, engine: &str, share: f64) -> bool {
        let Experience { runs, tried, .. } = &*self.by_fingerprint.lock();
        let is_stale = |last: &u64| (runs - last) as f64 * share >= 2.0;
        share > 0.0 && *runs >= RUNS_BEFORE_EXPLORING && tried.get(engine).is_none_or(is_stale)
    }

    pub fn note_try(&self, engine: &str) {
        let mut experience = self.by_fingerprint.lock();
        let runs = experience.runs;
        experience.tried.insert(engine.to_owned(), runs);
    }

    pub fn learn(&self, engine: &str, kind: EngineKind, took: Duration, at: DateTime<Utc>) {
        let (predicted, prior) = (self.time(engine, kind, at).as_secs_f64(), Prior::of(kind, self.shape, self.size));
        let sample = Sample { took: took.as_secs_f64(), predicted, prior, at };
        self.by_fingerprint.lock().learn(engine, &sample, FINGERPRINT_WEIGHT);
        self.by_shape.lock().learn(engine, &sample, SHAPE_WEIGHT);
    }
}
