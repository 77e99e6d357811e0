//! The first page's figures.

use chrono::{Days, NaiveDate};
use schemars::JsonSchema;
use serde::Serialize;
use tidegate_maintenance::REWRITE_COST;
use tidegate_model::{Health, Operation, Result};
use tidegate_state::Totals;

use super::call::Call;
use super::endpoint::Nothing;
use super::tables::{TableRow, worst_first};
use crate::board::Row;

const DAYS: u64 = 30;
const TABLES_SHOWN: usize = 8;
const TIB: f64 = (1u64 << 40) as f64;

#[derive(Serialize, JsonSchema)]
pub(super) struct Overview {
    health: HealthCounts,
    worst: Vec<TableRow>,
    /// Catalogs that cannot be listed.
    problems: Vec<String>,
    pending_approvals: u64,
    is_paused: bool,
    /// In UTC, ending with today.
    days: Vec<Day>,
    savings: Savings,
}

#[derive(Default, Serialize, JsonSchema)]
pub(crate) struct HealthCounts {
    pub healthy: u32,
    pub warning: u32,
    pub critical: u32,
    pub unreadable: u32,
    pub unassessed: u32,
}

#[derive(Serialize, JsonSchema)]
struct Day {
    day: NaiveDate,
    queries: u64,
    failed_queries: u64,
    bytes_scanned: u64,
    bytes_not_scanned: i64,
    operations: u64,
    failed_operations: u64,
    bytes_rewritten: u64,
    bytes_reclaimed: u64,
}

/// Over the same days.
#[derive(Serialize, JsonSchema)]
struct Savings {
    bytes_reclaimed: u64,
    bytes_not_scanned: i64,
    bytes_rewritten: u64,
    /// Net of rewriting, so it may be negative.
    cost_saved: f64,
    price_per_tib: f64,
    method: String,
}

impl HealthCounts {
    pub fn of(rows: &[Row]) -> Self {
        let mut counts = Self::default();
        for row in rows {
            *match row.verdict.as_ref().map(|verdict| verdict.assessment.health) {
                Some(Health::Healthy) => &mut counts.healthy,
                Some(Health::Warning) => &mut counts.warning,
                Some(Health::Critical) => &mut counts.critical,
                None if row.error.is_some() => &mut counts.unreadable,
                None => &mut counts.unassessed,
            } += 1;
        }
        counts
    }
}

impl Day {
    fn of(day: NaiveDate, totals: &Totals) -> Self {
        let operations = |wanted: &str| {
            let own =
                totals.events().filter(|(what, outcome, _)| what.parse::<Operation>().is_ok() && *outcome == wanted);
            own.map(|(.., count)| count as u64).sum()
        };
        Self {
            day,
            queries: totals.of(Totals::QUERIES) as u64,
            failed_queries: totals.of(Totals::FAILED) as u64,
            bytes_scanned: totals.of(Totals::SCANNED) as u64,
            bytes_not_scanned: totals.of(Totals::AVOIDED).round() as i64,
            operations: operations("committed"),
            failed_operations: operations("failed"),
            bytes_rewritten: totals.of(Totals::REWRITTEN) as u64,
            bytes_reclaimed: totals.of(Totals::RECLAIMED) as u64,
        }
    }
}

impl Savings {
    fn of(days: &[Day], price_per_tib: f64) -> Self {
        let sum = |of: fn(&Day) -> f64| days.iter().map(of).sum::<f64>();
        let (avoided, rewritten) = (sum(|day| day.bytes_not_scanned as f64), sum(|day| day.bytes_rewritten as f64));
        let method = format!(
            "Bytes not scanned compares each routed query with those that filtered the same table in the same way before \
             its compaction: the share of the table that they read, less what this one read, in whole files after pruning. \
             Cost saved prices that at {price_per_tib} for a TiB, and takes off {REWRITE_COST} bytes for each byte rewritten. \
             Storage reclaimed is what expiry and orphan removal deleted, and is not priced."
        );
        Self {
            bytes_reclaimed: sum(|day| day.bytes_reclaimed as f64) as u64,
            bytes_not_scanned: avoided as i64,
            bytes_rewritten: rewritten as u64,
            cost_saved: (avoided - REWRITE_COST * rewritten) / TIB * price_per_tib,
            price_per_tib,
            method,
        }
    }
}

pub(super) async fn show(call: Call, _: Nothing) -> Result<Overview> {
    let ((mut rows, problems), config) = (call.rows().await?, call.router.config());
    rows.sort_by_key(worst_first);
    let first = call.now().date_naive() - Days::new(DAYS - 1);
    let mut totals = call.state.totals_by_day(first).await?;
    let days = first.iter_days().take(DAYS as usize).map(|day| Day::of(day, &totals.remove(&day).unwrap_or_default()));
    let days: Vec<Day> = days.collect();
    Ok(Overview {
        health: HealthCounts::of(&rows),
        worst: rows.into_iter().take(TABLES_SHOWN).map(|row| TableRow::of(row, &call)).collect(),
        problems,
        pending_approvals: call.state.count_pending().await?,
        is_paused: call.state.policies(&config.policy).await?.is_paused(),
        savings: Savings::of(&days, config.console.price_per_tib),
        days,
    })
}
