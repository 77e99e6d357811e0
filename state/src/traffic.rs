//! Queries by hour, group and engine. Times are counted in classes that are 9% wide, from which quantiles are read.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::AnyConnection;
use tidegate_model::Result;

use crate::{QueryRecord, State, micros, stored};

const CLASSES_PER_DOUBLING: f64 = 8.0;
pub(crate) const HOUR: i64 = 3_600_000_000;

#[derive(Debug, Clone, Default)]
pub struct Traffic {
    pub queries: u64,
    pub failed: u64,
    pub queued: Duration,
    pub cost: f64,
    by_time_class: BTreeMap<i64, u64>,
}

impl Traffic {
    pub fn add(&mut self, other: &Self) {
        self.queries += other.queries;
        self.failed += other.failed;
        self.queued += other.queued;
        self.cost += other.cost;
        other.by_time_class.iter().for_each(|(class, count)| *self.by_time_class.entry(*class).or_default() += count);
    }

    /// None without queries.
    pub fn quantile_ms(&self, share: f64) -> Option<f64> {
        let mut seen = 0;
        let reaches = |(_, count): &(&i64, &u64)| {
            seen += **count;
            seen as f64 >= share * self.queries as f64
        };
        self.by_time_class.iter().find(reaches).map(|(class, _)| (*class as f64 / CLASSES_PER_DOUBLING).exp2() / 1e3)
    }
}

impl State {
    pub(crate) async fn count_traffic(&self, connection: &mut AnyConnection, records: &[QueryRecord]) -> Result<()> {
        let mut cells = BTreeMap::<_, Traffic>::new();
        for record in records {
            let class = ((micros(record.duration).max(1) as f64).log2() * CLASSES_PER_DOUBLING).round() as i64;
            let key = (record.started_at.timestamp_micros() / HOUR, &record.group, &record.engine, class);
            let (failed, routing) = (u64::from(record.error.is_some()), &record.routing);
            let (queued, cost) = (routing.queued, routing.cost.unwrap_or(0.0));
            cells.entry(key).or_default().add(&Traffic { queries: 1, failed, queued, cost, ..Traffic::default() });
        }
        let upsert = "INSERT INTO hourly_traffic AS known VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
            ON CONFLICT (hour, group_name, engine, time_class) DO UPDATE SET queries = known.queries + excluded.queries,
            failed = known.failed + excluded.failed, queued = known.queued + excluded.queued, cost = known.cost + excluded.cost";
        for ((hour, group, engine, class), cell) in cells {
            let upsert = sqlx::query(upsert).bind(hour).bind(group).bind(engine).bind(class).bind(cell.queries as i64);
            let upsert = upsert.bind(cell.failed as i64).bind(micros(cell.queued)).bind(cell.cost);
            stored(upsert.execute(&mut *connection).await)?;
        }
        Ok(())
    }

    /// By group and engine, from the start of the hour that `since` is in.
    pub async fn traffic(&self, since: DateTime<Utc>) -> Result<BTreeMap<(String, String), Traffic>> {
        let select = "SELECT group_name, engine, time_class, CAST(SUM(queries) AS BIGINT), CAST(SUM(failed) AS BIGINT),
            CAST(SUM(queued) AS BIGINT), SUM(cost) FROM hourly_traffic WHERE hour >= $1 GROUP BY 1, 2, 3";
        let rows: Vec<(String, String, i64, i64, i64, i64, f64)> =
            stored(sqlx::query_as(select).bind(since.timestamp_micros() / HOUR).fetch_all(&self.pool).await)?;
        let mut all = BTreeMap::<_, Traffic>::new();
        for (group, engine, class, queries, failed, queued, cost) in rows {
            let [queries, failed, queued] = [queries, failed, queued].map(i64::unsigned_abs);
            let (queued, by_time_class) = (Duration::from_micros(queued), [(class, queries)].into());
            all.entry((group, engine)).or_default().add(&Traffic { queries, failed, queued, cost, by_time_class });
        }
        Ok(all)
    }
}
