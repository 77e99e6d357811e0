//! Learning: what a rewrite was expected to gain, what the queries after it show, and what follows for the next.
//!
//! Queries before and after are compared like for like: by the columns that they filter on, and by their engine.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tidegate_config::Policy;
use tidegate_model::{Operation, Result, TableProfile};
use tidegate_state::{Observation, Outcome, Source};

use crate::Maintainer;
use crate::journal::Entry;
use crate::layout::study::{MIN_QUERIES, WORTHWHILE};
use crate::layout::{Mix, Workload};
use crate::survey::Survey;
use crate::visit::Visit;

const CYCLES_KEPT: usize = 20;
const QUERIES_COMPARED: u32 = 500;
/// A cycle is judged by so many queries, or by half as many once it has waited a day.
const QUERIES_AWAITED: usize = 2 * MIN_QUERIES as usize;
const LOOKING_BACK: TimeDelta = TimeDelta::days(3);
const REGRESSION: f64 = 1.25;
/// Times vary with the load, so they must rise further, and by this many milliseconds.
const TIME_REGRESSION: (f64, f64) = (1.5, 20.0);
const REGRESSION_SHOWN: TimeDelta = TimeDelta::days(7);
const FEWEST_MANIFESTS: u64 = 8;
/// How far the queries must move for sorting to be tried again.
const OTHER_WORKLOAD: f64 = 0.3;

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Lessons {
    /// Oldest first. Only the last may be waiting for its queries.
    pub cycles: Vec<Cycle>,
    /// Real savings, and real shares scanned, over the predicted ones.
    savings_factor: Option<f64>,
    share_factor: Option<f64>,
    /// The part of a query's time that no layout changes.
    fixed_time: Option<f64>,
    /// The queries for which sorting gained nothing.
    futile_for: Option<Mix>,
    max_manifests: Option<u64>,
}

/// One rewrite, and its effect on the queries.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Cycle {
    pub event: String,
    /// Those of its other parts, the latest first.
    #[serde(default)]
    pub earlier_events: Vec<String>,
    pub operation: Operation,
    pub layout: String,
    pub is_new_layout: bool,
    pub started: DateTime<Utc>,
    pub ended: DateTime<Utc>,
    pub before: Measures,
    pub predicted: Measures,
    /// None until enough queries have run.
    pub actual: Option<Measures>,
    /// For like queries, after over before. Zero where none had that measure.
    pub ratios: Option<Measures>,
    /// Its files and manifests, after over before.
    metadata_ratio: f64,
}

/// Of an average query.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Measures {
    /// The share of the table's bytes in the files that it scans.
    pub scanned: f64,
    pub planning_ms: f64,
    pub query_ms: f64,
}

impl std::fmt::Display for Cycle {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let line = |name: &str, of: fn(&Measures) -> String| {
            let actual =
                self.actual.as_ref().map_or("not measured yet".into(), |actual| format!("{} measured", of(actual)));
            format!("{name} {} before, {} predicted, {actual}", of(&self.before), of(&self.predicted))
        };
        let lines = [
            line("scanned", |own| format!("{:.1}%", own.scanned * 100.0)),
            line("planning", |own| format!("{:.1} ms", own.planning_ms)),
            line("query", |own| format!("{:.1} ms", own.query_ms)),
        ];
        f.write_str(&lines.join("; "))
    }
}

fn blend(known: Option<f64>, new: f64) -> Option<f64> {
    Some(known.map_or(new, |known| known.midpoint(new)))
}

impl Lessons {
    pub fn correction(&self) -> f64 {
        self.savings_factor.unwrap_or(1.0)
    }

    pub fn corrected_share(&self, predicted: f64) -> f64 {
        (predicted * self.share_factor.unwrap_or(1.0)).min(1.0)
    }

    pub fn is_futile(&self, workload: &Workload) -> bool {
        self.futile_for.as_ref().is_some_and(|mix| mix.distance(&workload.mixes()[0]) < OTHER_WORKLOAD)
    }

    /// Never above the policy's.
    pub fn max_manifests(&self, policy: &Policy) -> u64 {
        self.max_manifests.map_or(policy.max_manifests, |learned| learned.min(policy.max_manifests))
    }

    fn last_measured(&self) -> Option<(&Cycle, Measures)> {
        self.cycles.iter().rev().find_map(|cycle| Some((cycle, cycle.ratios?)))
    }

    /// From a half for a table that lost by its last rewrite, to four for one that gained much.
    pub fn promise(&self) -> f64 {
        let ratios = self.last_measured().into_iter().flat_map(|(_, ratios)| [ratios.scanned, ratios.query_ms]);
        ratios.filter(|ratio| *ratio > 0.0).reduce(f64::min).map_or(1.0, |ratio| ratio.recip().clamp(0.5, 4.0))
    }

    pub fn regression(&self, now: DateTime<Utc>) -> Option<(&Cycle, String)> {
        let (cycle, ratios) = self.last_measured().filter(|(cycle, _)| now - cycle.ended < REGRESSION_SHOWN)?;
        let (factor, least_ms) = TIME_REGRESSION;
        // Merged files span more, so bin-packing may raise the share and still be faster.
        if ratios.scanned > REGRESSION
            && cycle.is_new_layout
            && (ratios.query_ms == 0.0 || ratios.query_ms > WORTHWHILE)
        {
            Some((cycle, format!("like queries scan {:.1} times as much of the table", ratios.scanned)))
        } else if ratios.query_ms > factor && cycle.before.query_ms * (ratios.query_ms - 1.0) > least_ms {
            Some((cycle, format!("like queries take {:.1} times as long", ratios.query_ms)))
        } else {
            None
        }
    }

    fn predict(&self, before: Measures, scanned: f64, metadata_ratio: f64) -> Measures {
        let fixed = self.fixed_time.unwrap_or(0.2);
        let scaled = |time: f64, ratio: f64| time * (fixed + (1.0 - fixed) * ratio);
        Measures {
            scanned,
            planning_ms: scaled(before.planning_ms, metadata_ratio),
            query_ms: scaled(before.query_ms, work_ratio(before, scanned, metadata_ratio)),
        }
    }

    fn absorb(&mut self, cycle: &Cycle, survey: &Survey) {
        let (Cycle { before, predicted, .. }, Some((actual, ratios))) = (cycle, cycle.actual.zip(cycle.ratios)) else {
            return;
        };
        if cycle.operation == Operation::Manifests {
            let (limit, matters) = (self.max_manifests(&survey.policy), before.planning_ms >= 0.1 * before.query_ms);
            match ratios.planning_ms {
                0.0 => {}
                ..0.75 if matters => self.max_manifests = Some((limit / 2).max(FEWEST_MANIFESTS)),
                WORTHWHILE.. => {
                    self.max_manifests =
                        Some(limit.saturating_mul(2)).filter(|wider| *wider < survey.policy.max_manifests)
                }
                _ => {}
            }
            return;
        }
        let work = work_ratio(*before, actual.scanned, cycle.metadata_ratio);
        if ratios.query_ms > 0.0 && work < 0.5 {
            self.fixed_time = blend(self.fixed_time, ((ratios.query_ms - work) / (1.0 - work)).clamp(0.0, 1.0));
        }
        let expected = before.scanned - predicted.scanned;
        if cycle.is_new_layout && ratios.scanned > 0.0 && expected > 0.2 * before.scanned {
            let realised = before.scanned * (1.0 - ratios.scanned) / expected;
            self.savings_factor = blend(self.savings_factor, realised.clamp(0.25, 1.5));
            let off = actual.scanned / predicted.scanned.max(1e-9) * self.share_factor.unwrap_or(1.0);
            self.share_factor = blend(self.share_factor, off.clamp(0.5, 2.0));
            let [mix, _] = survey.workload.mixes();
            self.futile_for = (ratios.scanned > WORTHWHILE).then_some(mix);
        }
    }
}

/// A query's work is taken to be in equal parts the bytes that it scans and the files that it opens.
fn work_ratio(before: Measures, scanned: f64, metadata_ratio: f64) -> f64 {
    let ratio = if before.scanned > 0.0 { scanned / before.scanned } else { 1.0 };
    ratio.midpoint(ratio * metadata_ratio)
}

/// Each is zero if no query has it. Times are medians, since one stall would swamp a mean.
fn measure(queries: &[&Observation]) -> Measures {
    let sized = queries.iter().map(|query| &query.access).filter(|access| access.table_bytes > 0);
    let shares: Vec<f64> = sized.map(|access| access.scanned.bytes as f64 / access.table_bytes as f64).collect();
    let median = |time: fn(&Observation) -> Option<Duration>| {
        let mut times: Vec<Duration> = queries.iter().filter_map(|query| time(query)).collect();
        times.sort();
        times.get(times.len() / 2).map_or(0.0, |time| time.as_secs_f64() * 1000.0)
    };
    let scanned = shares.iter().sum::<f64>() / shares.len().max(1) as f64;
    Measures { scanned, planning_ms: median(|query| query.planning), query_ms: median(|query| query.duration) }
}

fn ratios(before: &[Observation], after: &[Observation]) -> Measures {
    let mut kinds = BTreeMap::<_, [Vec<&Observation>; 2]>::new();
    for (side, query) in
        [before, after].into_iter().enumerate().flat_map(|(side, all)| all.iter().map(move |query| (side, query)))
    {
        kinds.entry((query.access.filtered_fields(), &query.engine)).or_default()[side].push(query);
    }
    let pairs: Vec<_> =
        kinds.values().map(|[old, new]| (old.len().min(new.len()) as f64, measure(old), measure(new))).collect();
    let ratio = |of: fn(&Measures) -> f64| {
        let known = pairs.iter().filter(|(_, old, new)| of(old) > 0.0 && of(new) > 0.0);
        let (old, new) = known.fold((0.0, 0.0), |(a, b), (count, old, new)| (a + count * of(old), b + count * of(new)));
        if old > 0.0 { new / old } else { 0.0 }
    };
    Measures {
        scanned: ratio(|own| own.scanned),
        planning_ms: ratio(|own| own.planning_ms),
        query_ms: ratio(|own| own.query_ms),
    }
}

impl Maintainer {
    /// A log's queries were estimated on the table as it was at their import, and say nothing of their own time.
    async fn measured(&self, survey: &Survey, period: std::ops::Range<DateTime<Utc>>) -> Result<Vec<Observation>> {
        let (mut queries, _) = self.state.observations(survey.table().uuid(), period, QUERIES_COMPARED).await?;
        queries.retain(|query| query.source != Source::Logs && query.access.travelled.is_none());
        Ok(queries)
    }

    async fn measured_before(&self, survey: &Survey, started: DateTime<Utc>) -> Result<Vec<Observation>> {
        let earlier =
            survey.notes.lessons.cycles.iter().rev().find(|cycle| cycle.actual.is_some() && cycle.ended <= started);
        self.measured(
            survey,
            earlier.map_or(DateTime::UNIX_EPOCH, |cycle| cycle.ended).max(started - LOOKING_BACK)..started,
        )
        .await
    }

    /// Judges the cycle that is waiting, if its queries have come. True if it did.
    pub(crate) async fn learn(&self, survey: &Survey) -> Result<bool> {
        let mut lessons = survey.notes.lessons.clone();
        let Some(mut cycle) = lessons.cycles.pop_if(|cycle| cycle.actual.is_none()) else { return Ok(false) };
        let after = self.measured(survey, cycle.ended..DateTime::<Utc>::MAX_UTC).await?;
        if after.len()
            < if survey.now - cycle.ended < TimeDelta::days(1) { QUERIES_AWAITED } else { QUERIES_AWAITED / 2 }
        {
            return Ok(false);
        }
        cycle.actual = Some(measure(&after.iter().collect::<Vec<_>>()));
        // A layout that was made for imported queries may well cost the few that are measured.
        let is_unfair = cycle.is_new_layout && Mix::of(&after).distance(&survey.workload.mixes()[0]) >= OTHER_WORKLOAD;
        cycle.ratios = Some(match is_unfair {
            true => Measures::default(),
            false => ratios(&self.measured_before(survey, cycle.started).await?, &after),
        });
        lessons.absorb(&cycle, survey);
        let entry =
            self.entry("learn", "worker", "worker", &format!("{} queries after event {}", after.len(), cycle.event));
        let (id, note) = (format!("{}-learn", cycle.event), cycle.to_string());
        self.record(&survey.table().name, Entry { id, ..entry }, Outcome::Noted { note }).await?;
        lessons.cycles.push(cycle);
        self.state.save_note(survey.table().uuid(), "lessons", &lessons).await.map(|()| true)
    }
}

impl Visit {
    /// For an operation that began on the table as `earlier` has it. A cycle that is still waiting takes it in, unless the
    /// layout is new.
    pub async fn begin_cycle(&mut self, operation: Operation, earlier: &Survey, started: DateTime<Utc>) -> Result<()> {
        // The forecast is for the whole table, and says nothing of a layout that only some files have.
        let is_laid_out = operation == Operation::Compact
            && self.survey.partitions.iter().all(|files| files.fit.for_person.is_empty());
        let (mut lessons, is_new_layout) = (self.survey.notes.lessons.clone(), earlier.choice.is_new && is_laid_out);
        let is_own = |event: &&tidegate_state::Event| {
            event.operation == operation.name() && event.at >= started && matches!(event.outcome, Outcome::Committed(_))
        };
        let mut events = self.report.events.iter().filter(is_own).rev();
        let Some(event) = events.next() else { return Ok(()) };
        let earlier_events = events.map(|event| event.id.clone()).collect();
        if lessons.cycles.pop_if(|cycle| cycle.actual.is_none()).is_some() && !is_new_layout {
            return Ok(());
        }
        let queries = self.maintainer.measured_before(earlier, started).await?;
        if (queries.len() as u64) < MIN_QUERIES {
            return Ok(());
        }
        let size =
            |profile: &TableProfile| (profile.data_files + profile.delete_files + profile.manifests).max(1) as f64;
        let (before, metadata_ratio) =
            (measure(&queries.iter().collect::<Vec<_>>()), size(&self.survey.profile) / size(&earlier.profile));
        let forecast = earlier.choice.design.forecast.filter(|_| is_laid_out);
        let scanned = forecast.map_or(before.scanned, |forecast| lessons.corrected_share(forecast.after.files));
        lessons.cycles.push(Cycle {
            event: event.id.clone(),
            earlier_events,
            operation,
            layout: earlier.layout().to_string(),
            is_new_layout,
            started,
            ended: event.at,
            before,
            predicted: lessons.predict(before, scanned, metadata_ratio),
            actual: None,
            ratios: None,
            metadata_ratio,
        });
        lessons.cycles.drain(..lessons.cycles.len().saturating_sub(CYCLES_KEPT));
        self.save_note("lessons", &lessons).await?;
        self.refresh().await
    }
}
