//! Each table's access profile: how queries used it, whichever engine ran them and however we heard of them.
//!
//! One query can reach us twice. Queries with an id are known by it. A scan report has none, so it is taken for the echo of
//! a query that ran on a cluster at that time, on that table, and that used all the columns that it filters on.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use sqlx::AnyConnection;
use tidegate_config::Protocol;
use tidegate_model::{Result, TableAccess};
use uuid::Uuid;

use crate::{QueryRecord, State, bulk, from_json, instant, micros, storable, stored, to_json};

/// In microseconds: for clocks that differ, and reports that are sent late.
const SLACK: i64 = 1_000_000;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    #[default]
    Routed,
    TrinoEvents,
    ScanReports,
    Logs,
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(match self {
            Self::Routed => "routed",
            Self::TrinoEvents => "trino_events",
            Self::ScanReports => "scan_reports",
            Self::Logs => "logs",
        })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observation {
    #[serde(skip)]
    pub at: DateTime<Utc>,
    /// The query's id, and which of its scans this is.
    pub key: Option<String>,
    pub source: Source,
    pub engine: String,
    /// Whether it came over MCP.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_by_agent: bool,
    pub planning: Option<Duration>,
    /// None unless an engine ran the query to its end.
    pub duration: Option<Duration>,
    /// How long from `at` its engine may have sent scan reports.
    #[serde(skip)]
    pub echoes_for: Option<Duration>,
    #[serde(flatten)]
    pub access: TableAccess,
}

impl Observation {
    /// One like this for each of a query's scans.
    pub fn of_each(&self, query_id: &str, accesses: impl IntoIterator<Item = TableAccess>) -> Vec<Self> {
        let observe = |(number, access)| Self { key: Some(format!("{query_id}/{number}")), access, ..self.clone() };
        accesses.into_iter().enumerate().map(observe).collect()
    }

    fn echoes_until(&self) -> Option<i64> {
        self.echoes_for.map(|time| self.at.timestamp_micros().saturating_add(micros(time)).saturating_add(SLACK))
    }

    fn is_echo_of(&self, query: &Self) -> bool {
        let (filters, joins) = (&query.access.filters, &query.access.join_keys);
        let is_used =
            |id: &i32| filters.iter().map(|filter| &filter.column).chain(joins).any(|column| column.field_id == *id);
        self.source == Source::ScanReports && self.access.filtered_fields().iter().all(is_used)
    }
}

impl QueryRecord {
    pub(crate) fn observations(&self) -> Vec<Observation> {
        let routing = &self.routing;
        let query = Observation {
            at: self.started_at,
            engine: self.engine.clone(),
            is_by_agent: Protocol::named(&self.protocol) == Some(Protocol::Mcp),
            planning: routing.planning,
            duration: routing.engine_time.filter(|_| self.error.is_none()),
            echoes_for: routing.is_on_cluster.then_some(self.duration),
            ..Observation::default()
        };
        query.of_each(&self.id.to_string(), self.tables.iter().cloned())
    }
}

/// What became of the events, reports or log entries of one source.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Intake {
    pub taken: u64,
    /// Those that read no table of ours, or were known already.
    pub ignored: u64,
    pub malformed: u64,
    pub last_problem: Option<String>,
}

impl State {
    /// The scans of one query. False if none was new.
    pub async fn observe(&self, observations: &[Observation]) -> Result<bool> {
        let (mut connection, mut is_new) = (stored(self.pool.acquire().await)?, false);
        for observation in observations {
            is_new |= self.insert_observation(&mut connection, observation).await?;
        }
        Ok(is_new)
    }

    /// Observes a query, or what is wrong with its record, and counts it.
    pub async fn take_in(&self, scans: Result<Vec<Observation>, String>, count: &mut Intake) -> Result<()> {
        match scans {
            Ok(scans) if self.observe(&scans).await? => count.taken += 1,
            Ok(_) => count.ignored += 1,
            Err(problem) => (count.malformed, count.last_problem) = (count.malformed + 1, Some(problem)),
        }
        Ok(())
    }

    /// Looks for no echoes. Counts those that were new.
    pub(crate) async fn store_observations(
        &self,
        connection: &mut AnyConnection,
        scans: &[Observation],
    ) -> Result<u64> {
        let into = "table_accesses (table_uuid, started_at, access, recorded_at, draw, query_key, echoes_until)";
        bulk::insert(connection, into, scans, |insert, scan| {
            let insert = insert.bind(scan.access.table_uuid.to_string()).bind(scan.at.timestamp_micros());
            let insert = insert.bind(to_json(scan)?).bind(self.now()).bind((self.host.entropy.bits() >> 33) as i64);
            Ok(insert.bind(scan.key.as_deref().map(storable)).bind(scan.echoes_until()))
        })
        .await
    }

    pub(crate) async fn insert_observation(&self, connection: &mut AnyConnection, new: &Observation) -> Result<bool> {
        let (table, at) = (new.access.table_uuid.to_string(), new.at.timestamp_micros());
        if new.source == Source::ScanReports {
            let select =
                "SELECT access FROM table_accesses WHERE table_uuid = $1 AND echoes_until >= $2 AND started_at <= $3";
            let select = sqlx::query_scalar(select).bind(&table).bind(at).bind(at + SLACK);
            for query in stored(select.fetch_all(&mut *connection).await)? {
                if new.is_echo_of(&from_json(query)?) {
                    return Ok(false);
                }
            }
        }
        let is_new = self.store_observations(connection, std::slice::from_ref(new)).await? > 0;
        if let Some(until) = new.echoes_until() {
            let select = "SELECT access FROM table_accesses
                WHERE table_uuid = $1 AND started_at BETWEEN $2 AND $3 AND query_key LIKE 'report %'";
            let select = sqlx::query_scalar(select).bind(&table).bind(at.saturating_sub(SLACK)).bind(until);
            for report in stored(select.fetch_all(&mut *connection).await)? {
                if let Some(echo) = Some(from_json::<Observation>(report)?).filter(|report| report.is_echo_of(new)) {
                    let delete = sqlx::query("DELETE FROM table_accesses WHERE table_uuid = $1 AND query_key = $2");
                    stored(delete.bind(&table).bind(echo.key).execute(&mut *connection).await)?;
                }
            }
        }
        Ok(is_new)
    }

    /// An even sample of those in a period, oldest first, and how many there are in all. It changes little as more arrive.
    pub async fn observations(
        &self,
        table: Uuid,
        period: Range<DateTime<Utc>>,
        limit: u32,
    ) -> Result<(Vec<Observation>, u64)> {
        let (table, [from, until]) =
            (table.to_string(), [period.start, period.end].map(|time| time.timestamp_micros()));
        // On the bare column, SQLite would take the index by time, and then read and sort all of a table's scans.
        let select = "SELECT started_at, access FROM table_accesses
            WHERE table_uuid = $1 AND started_at + 0 >= $2 AND started_at + 0 < $3 ORDER BY draw LIMIT $4";
        let select = sqlx::query_as(select).bind(&table).bind(from).bind(until).bind(i64::from(limit));
        let mut rows: Vec<(i64, String)> = stored(select.fetch_all(&self.pool).await)?;
        let mut total = rows.len() as i64;
        if total == i64::from(limit) {
            let count =
                "SELECT COUNT(*) FROM table_accesses WHERE table_uuid = $1 AND started_at >= $2 AND started_at < $3";
            total = stored(sqlx::query_scalar(count).bind(&table).bind(from).bind(until).fetch_one(&self.pool).await)?;
        }
        rows.sort();
        let sample = rows.into_iter().map(|(at, json)| Ok(Observation { at: instant(at), ..from_json(json)? }));
        Ok((sample.collect::<Result<_>>()?, total.unsigned_abs()))
    }

    /// How many each table has gained.
    pub async fn observed_since(&self, since: DateTime<Utc>) -> Result<HashMap<Uuid, u64>> {
        // Grouping by the bare column would make SQLite walk all of that column's index.
        let select = "SELECT table_uuid || '', COUNT(*) FROM table_accesses WHERE recorded_at >= $1 GROUP BY 1";
        let rows: Vec<(String, i64)> =
            stored(sqlx::query_as(select).bind(since.timestamp_micros()).fetch_all(&self.pool).await)?;
        rows.into_iter().map(|(table, count)| Ok((stored(table.parse())?, count.unsigned_abs()))).collect()
    }

    pub async fn count_intake(&self, source: Source, more: &Intake) -> Result<()> {
        let upsert = "INSERT INTO intake VALUES ($1, $2, $3, $4, $5) ON CONFLICT (source) DO UPDATE SET
            taken = intake.taken + excluded.taken, ignored = intake.ignored + excluded.ignored,
            malformed = intake.malformed + excluded.malformed,
            last_problem = COALESCE(excluded.last_problem, intake.last_problem)";
        let upsert = sqlx::query(upsert).bind(source.to_string()).bind(more.taken as i64).bind(more.ignored as i64);
        let problem = more.last_problem.as_ref().map(|text| storable(text).chars().take(500).collect::<String>());
        stored(upsert.bind(more.malformed as i64).bind(problem).execute(&self.pool).await).map(drop)
    }

    /// By source, since the store was made.
    pub async fn intake(&self) -> Result<Vec<(String, Intake)>> {
        let select =
            sqlx::query_as("SELECT source, taken, ignored, malformed, last_problem FROM intake ORDER BY source");
        let rows: Vec<(String, i64, i64, i64, Option<String>)> = stored(select.fetch_all(&self.pool).await)?;
        let intake = |(source, taken, ignored, malformed, last_problem)| {
            let [taken, ignored, malformed] = [taken, ignored, malformed].map(i64::unsigned_abs);
            (source, Intake { taken, ignored, malformed, last_problem })
        };
        Ok(rows.into_iter().map(intake).collect())
    }
}
