//! A skewed event stream in the order of its arrival, and four kinds of queries on it.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use chrono::DateTime;
use iceberg::TableCreation;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tidegate_lake::write::TableWriter;
use tidegate_lake::{Lake, Table, types};
use tidegate_model::{Context, ErrorKind, Result, TableName};

/// 2025-01-01, in seconds.
const START: i64 = 1_735_689_600;
const DAYS: i64 = 30;
const TENANTS: f64 = 2000.0;
const USERS: i64 = 500_000;
const KINDS: [(&str, f64); 5] = [("view", 0.7), ("click", 0.88), ("search", 0.96), ("purchase", 0.99), ("error", 1.0)];
const COUNTRIES: [&str; 12] = ["US", "IN", "BR", "DE", "GB", "JP", "FR", "MX", "CA", "PL", "KE", "NZ"];

/// So many rows cover 30 days.
#[derive(Clone, Copy)]
pub struct Events(pub i64);

/// From 1 to `count`, each about as often as the reciprocal of its number.
fn zipf(random: &mut SmallRng, count: f64) -> i64 {
    (count + 1.0).powf(random.random()) as i64
}

/// The large tenants are not neighbours.
fn tenant(random: &mut SmallRng) -> i64 {
    zipf(random, TENANTS) * 7919 % 100_003
}

/// The share of the later kinds of queries in the workload that drifts.
pub fn drift(day: usize) -> f64 {
    ((day as f64 - 15.0) / 5.0).clamp(0.0, 1.0)
}

/// The earlier two kinds go by time, and the later two do not.
pub fn drifting_kind(random: &mut SmallRng, later_share: f64) -> usize {
    (if random.random_bool(later_share) { [1, 3] } else { [0, 2] })[random.random_range(0..2)]
}

impl Events {
    fn micros(self, id: i64) -> i64 {
        START * 1_000_000 + id * (DAYS * 86_400_000_000 / self.0)
    }

    fn rows(self, ids: Range<i64>) -> Result<RecordBatch> {
        let random = &mut SmallRng::seed_from_u64(ids.start as u64);
        let kind = |draw: f64| KINDS.iter().find(|(_, share)| draw < *share).map_or("", |(kind, _)| kind);
        let country = |random: &mut SmallRng| COUNTRIES[zipf(random, COUNTRIES.len() as f64) as usize - 1];
        let times = TimestampMicrosecondArray::from_iter_values(ids.clone().map(|id| self.micros(id)));
        let each = || ids.clone();
        let columns: [(&str, ArrayRef); 8] = [
            ("event_id", Arc::new(Int64Array::from_iter_values(each()))),
            ("happened_at", Arc::new(times)),
            ("tenant_id", Arc::new(Int64Array::from_iter_values(each().map(|_| tenant(random))))),
            ("user_id", Arc::new(Int64Array::from_iter_values(each().map(|_| random.random_range(0..USERS))))),
            ("kind", Arc::new(StringArray::from_iter_values(each().map(|_| kind(random.random()))))),
            ("country", Arc::new(StringArray::from_iter_values(each().map(|_| country(random))))),
            ("duration_ms", Arc::new(Int32Array::from_iter_values(each().map(|_| 20 + zipf(random, 30_000.0) as i32)))),
            ("page", Arc::new(StringArray::from_iter_values(each().map(|_| format!("/p/{}", zipf(random, 50_000.0)))))),
        ];
        RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true)))
            .context(ErrorKind::Internal, "the events")
    }

    pub async fn create(self, lake: &Lake, name: &TableName, data_folder: Option<String>) -> Result<Arc<Table>> {
        let creation =
            TableCreation::builder().name(name.table.clone()).schema(types::table_schema(&self.rows(0..1)?.schema())?);
        lake.append(
            &lake
                .stage_table(
                    name,
                    creation.properties(data_folder.map(|folder| ("write.data.path".to_owned(), folder))).build(),
                )
                .await?,
            &[],
        )
        .await
    }

    /// In one commit.
    pub async fn append(
        self,
        lake: &Lake,
        table: &Arc<Table>,
        ids: Range<i64>,
        rows_per_file: i64,
    ) -> Result<Arc<Table>> {
        let mut files = Vec::new();
        for first in ids.clone().step_by(rows_per_file as usize) {
            let mut writer = TableWriter::new(&table.current(), u64::MAX, lake.host())?;
            writer.write(&self.rows(first..ids.end.min(first + rows_per_file))?).await?;
            files.extend(writer.finish().await?);
        }
        lake.append(table, &files).await
    }

    /// Of that kind, from 0 to 3, once so many rows have arrived.
    pub fn query(self, kind: usize, arrived: i64, random: &mut SmallRng) -> String {
        let time = |micros| {
            format!("TIMESTAMP '{}'", DateTime::from_timestamp_micros(micros).unwrap_or_default().format("%F %T"))
        };
        let window = |random: &mut SmallRng, hours: i64| {
            let end = self.micros(random.random_range(0..arrived)) + hours * 1_800_000_000;
            format!("happened_at >= {} AND happened_at < {}", time(end - hours * 3_600_000_000), time(end))
        };
        let (columns, filter) = match kind % 4 {
            0 => (
                "count(*), max(duration_ms), min(page)",
                format!("tenant_id = {} AND {}", tenant(random), window(random, 72)),
            ),
            1 => ("count(*), max(event_id), min(page)", format!("user_id = {}", random.random_range(0..USERS))),
            2 => ("count(*), sum(duration_ms), max(user_id)", window(random, 1)),
            _ => (
                "count(*), max(event_id), min(page)",
                format!(
                    "kind = 'error' AND country = '{}' AND duration_ms > {}",
                    COUNTRIES[random.random_range(0..COUNTRIES.len())],
                    random.random_range(1000..10_000)
                ),
            ),
        };
        format!("SELECT {columns} FROM events WHERE {filter}")
    }

    /// Of all four kinds in turn.
    pub fn queries(self, count: usize, seed: u64) -> Vec<String> {
        let mut random = SmallRng::seed_from_u64(seed);
        (0..count).map(|number| self.query(number, self.0, &mut random)).collect()
    }
}
