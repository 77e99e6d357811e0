//! Running totals for each day, kept as records are written so that no page has to read the records themselves.
//!
//! **Bytes avoided.** Scans of a table that filter the same columns by the same operators are of one kind. A kind's baseline is the share of the
//! table that its scans read until the next compaction. Each later scan avoided that share of the table, less what it read.
//! That is negative where a rewrite has done harm.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, NaiveDate, Utc};
use sqlx::AnyConnection;
use tidegate_model::{Result, TableAccess};

use crate::{Event, Outcome, QueryRecord, State, stored};

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Totals(BTreeMap<String, f64>);

impl Totals {
    pub const QUERIES: &str = "queries";
    pub const FAILED: &str = "failed";
    pub const SCANNED: &str = "bytes scanned";
    pub const AVOIDED: &str = "bytes avoided";
    pub const REWRITTEN: &str = "bytes rewritten";
    pub const RECLAIMED: &str = "bytes reclaimed";

    pub fn of(&self, measure: &str) -> f64 {
        self.0.get(measure).copied().unwrap_or(0.0)
    }

    /// Operation, outcome and count.
    pub fn events(&self) -> impl Iterator<Item = (&str, &str, f64)> {
        self.0.iter().filter_map(|(measure, count)| measure.split_once('/').map(|(what, how)| (what, how, *count)))
    }

    fn add(&mut self, measure: &str, amount: f64) {
        *self.0.entry(measure.to_owned()).or_default() += amount;
    }

    async fn save(&self, connection: &mut AnyConnection, day: i64) -> Result<()> {
        let upsert = "INSERT INTO daily_totals VALUES ($1, $2, $3)
            ON CONFLICT (day, measure) DO UPDATE SET amount = daily_totals.amount + excluded.amount";
        for (measure, amount) in &self.0 {
            if *amount != 0.0 {
                stored(sqlx::query(upsert).bind(day).bind(measure).bind(amount).execute(&mut *connection).await)?;
            }
        }
        Ok(())
    }
}

/// Until the transaction ends. Replicas that add to the same rows in different orders would deadlock.
async fn take_turn(connection: &mut AnyConnection) -> Result<()> {
    if connection.backend_name() != "SQLite" {
        stored(sqlx::query("UPDATE migrations SET version = 1 WHERE version = 1").execute(connection).await)?;
    }
    Ok(())
}

fn kind_of(scan: &TableAccess) -> String {
    let filters = scan.filters.iter().map(|filter| format!("{} {:?},", filter.column.field_id, filter.operator));
    filters.collect::<BTreeSet<_>>().into_iter().collect()
}

fn day_of(time: DateTime<Utc>) -> i64 {
    time.date_naive().to_epoch_days().into()
}

impl State {
    pub(crate) async fn total_queries(&self, connection: &mut AnyConnection, records: &[QueryRecord]) -> Result<()> {
        let (mut days, mut kinds) = (BTreeMap::<_, Totals>::new(), BTreeMap::<_, (f64, f64)>::new());
        for record in records {
            let day = day_of(record.started_at);
            let totals = days.entry(day).or_default();
            totals.add(Totals::QUERIES, 1.0);
            totals.add(Totals::FAILED, f64::from(record.error.is_some()));
            for scan in record.tables.iter().filter(|_| record.error.is_none() && !record.routing.is_cached) {
                totals.add(Totals::SCANNED, scan.scanned.bytes as f64);
                if scan.table_bytes > 0 && scan.travelled.is_none() {
                    let kind = (day, scan.table_uuid, kind_of(scan), &scan.table);
                    let (scanned, whole) = kinds.entry(kind).or_default();
                    (*scanned, *whole) = (*scanned + scan.scanned.bytes as f64, *whole + scan.table_bytes as f64);
                }
            }
        }
        take_turn(connection).await?;
        let upsert =
            "INSERT INTO baselines VALUES ($1, $2, $3, $4, $5, 1, $6) ON CONFLICT (table_uuid, filtered) DO UPDATE SET
            table_name = excluded.table_name, used_at = excluded.used_at,
            scanned = baselines.scanned + baselines.is_open * excluded.scanned,
            whole = baselines.whole + baselines.is_open * excluded.whole
            RETURNING is_open, scanned / whole";
        for ((day, uuid, filtered, table), (scanned, whole)) in kinds {
            let upsert =
                sqlx::query_as(upsert).bind(uuid.to_string()).bind(filtered).bind(table).bind(scanned).bind(whole);
            let baseline: Vec<(i64, f64)> = stored(upsert.bind(self.now()).fetch_all(&mut *connection).await)?;
            if let [(0, share)] = baseline[..] {
                days.entry(day).or_default().add(Totals::AVOIDED, share * whole - scanned);
            }
        }
        for (day, totals) in days {
            totals.save(connection, day).await?;
        }
        Ok(())
    }

    pub(crate) async fn total_event(&self, connection: &mut AnyConnection, event: &Event) -> Result<()> {
        take_turn(connection).await?;
        let mut totals = Totals::default();
        totals.add(&format!("{}/{}", event.operation, event.outcome.name()), 1.0);
        if let Outcome::Committed(effect) = &event.outcome {
            totals.add(Totals::RECLAIMED, effect.bytes_reclaimed as f64);
            if matches!(event.operation.as_str(), "compact" | "deletes" | "manifests") {
                totals.add(Totals::REWRITTEN, effect.bytes_before as f64);
            }
            if event.operation == "compact" {
                let close = sqlx::query("UPDATE baselines SET is_open = 0 WHERE table_name = $1").bind(&event.table);
                stored(close.execute(&mut *connection).await)?;
            }
        }
        totals.save(connection, day_of(event.at)).await
    }

    /// By UTC days. One on which nothing happened is left out.
    pub async fn totals_by_day(&self, since: NaiveDate) -> Result<BTreeMap<NaiveDate, Totals>> {
        let select = sqlx::query_as("SELECT day, measure, amount FROM daily_totals WHERE day >= $1");
        let rows: Vec<(i64, String, f64)> =
            stored(select.bind(i64::from(since.to_epoch_days())).fetch_all(&self.pool).await)?;
        let mut days = BTreeMap::<_, Totals>::new();
        for (day, measure, amount) in rows {
            days.entry(NaiveDate::from_epoch_days(day as i32).unwrap_or_default()).or_default().add(&measure, amount);
        }
        Ok(days)
    }

    /// Since the store was made.
    pub async fn totals(&self) -> Result<Totals> {
        let select = sqlx::query_as("SELECT measure, SUM(amount) FROM daily_totals GROUP BY measure");
        Ok(Totals(stored(select.fetch_all(&self.pool).await)?.into_iter().collect()))
    }
}
