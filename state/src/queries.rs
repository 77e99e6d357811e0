//! Query telemetry, and its retention.

use std::time::Duration;

use chrono::{DateTime, Utc};
use sqlx::Row;
use sqlx::any::AnyRow;
use tidegate_model::{Result, ScanSize, TableAccess};
use uuid::Uuid;

use crate::traffic::HOUR;
use crate::{RoutingRecord, State, bulk, instant, micros, stored, to_json};

/// Always named: a SQLite connection from before a migration takes `*` for the columns that it last saw.
macro_rules! columns {
    () => {
        "id, started_at, duration, fingerprint, sql_text, user_name, application, protocol, group_name, engine,
        row_count, error, tables, routing"
    };
}

pub(crate) use columns;

const QUERIES: &str = concat!("queries (", columns!(), ")");
const SELECT_LATEST: &str = concat!("SELECT ", columns!(), " FROM queries ORDER BY started_at DESC LIMIT $1");

#[derive(Debug, Clone, PartialEq)]
pub struct QueryRecord {
    pub id: Uuid,
    pub started_at: DateTime<Utc>,
    pub duration: Duration,
    /// The same for queries that differ only in their literals.
    pub fingerprint: String,
    pub sql: String,
    pub user: String,
    pub application: String,
    pub protocol: String,
    /// Empty, like `engine`, when the query failed before it was routed.
    pub group: String,
    pub engine: String,
    pub rows: u64,
    pub error: Option<String>,
    pub tables: Vec<TableAccess>,
    pub routing: RoutingRecord,
}

impl QueryRecord {
    pub fn scanned(&self) -> ScanSize {
        self.tables.iter().map(|table| table.scanned).sum()
    }

    pub(crate) fn from_row(row: &AnyRow) -> Result<Self, Box<dyn std::error::Error>> {
        Ok(Self {
            id: row.try_get::<String, _>("id")?.parse()?,
            started_at: instant(row.try_get("started_at")?),
            duration: Duration::from_micros(row.try_get::<i64, _>("duration")?.try_into()?),
            fingerprint: row.try_get("fingerprint")?,
            sql: row.try_get("sql_text")?,
            user: row.try_get("user_name")?,
            application: row.try_get("application")?,
            protocol: row.try_get("protocol")?,
            group: row.try_get("group_name")?,
            engine: row.try_get("engine")?,
            rows: row.try_get::<i64, _>("row_count")?.try_into()?,
            error: row.try_get("error")?,
            tables: serde_json::from_str(&row.try_get::<String, _>("tables")?)?,
            routing: serde_json::from_str(&row.try_get::<String, _>("routing")?)?,
        })
    }
}

impl State {
    pub async fn record_queries(&self, records: &[QueryRecord]) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let mut transaction = stored(self.pool.begin().await)?;
        bulk::insert(&mut transaction, QUERIES, records, |insert, record| {
            Ok(insert
                .bind(record.id.to_string())
                .bind(record.started_at.timestamp_micros())
                .bind(micros(record.duration))
                .bind(&record.fingerprint)
                .bind(&record.sql)
                .bind(&record.user)
                .bind(&record.application)
                .bind(&record.protocol)
                .bind(&record.group)
                .bind(&record.engine)
                .bind(record.rows as i64)
                .bind(&record.error)
                .bind(to_json(&record.tables)?)
                .bind(to_json(&record.routing)?))
        })
        .await?;
        // A cached result scanned nothing, so it says nothing about how its tables should be laid out.
        let scans = records.iter().filter(|record| !record.routing.is_cached).flat_map(QueryRecord::observations);
        let (echoing, silent): (Vec<_>, Vec<_>) = scans.partition(|scan| scan.echoes_for.is_some());
        self.store_observations(&mut transaction, &silent).await?;
        for observation in echoing {
            self.insert_observation(&mut transaction, &observation).await?;
        }
        self.total_queries(&mut transaction, records).await?;
        self.count_traffic(&mut transaction, records).await?;
        stored(transaction.commit().await)
    }

    /// The latest `limit` queries, oldest first.
    pub async fn recent_queries(&self, limit: u32) -> Result<Vec<QueryRecord>> {
        let select = sqlx::query(SELECT_LATEST).bind(i64::from(limit));
        stored(select.fetch_all(&self.pool).await)?.iter().rev().map(|row| stored(QueryRecord::from_row(row))).collect()
    }

    pub async fn query(&self, id: Uuid) -> Result<Option<QueryRecord>> {
        let select = sqlx::query(concat!("SELECT ", columns!(), " FROM queries WHERE id = $1")).bind(id.to_string());
        stored(select.fetch_optional(&self.pool).await)?.map(|row| stored(QueryRecord::from_row(&row))).transpose()
    }

    /// Forgets the queries that are too old or too many.
    pub async fn trim_queries(&self) -> Result<()> {
        let oldest = self.now().saturating_sub(micros(self.settings.query_max_age));
        let statements = [
            (
                "SELECT started_at FROM queries ORDER BY started_at DESC LIMIT 1 OFFSET $1",
                "DELETE FROM queries WHERE started_at <= $1",
            ),
            (
                "SELECT started_at FROM table_accesses ORDER BY started_at DESC LIMIT 1 OFFSET $1",
                "DELETE FROM table_accesses WHERE started_at <= $1",
            ),
        ];
        for (select, delete) in statements {
            let select = sqlx::query_scalar(select).bind(i64::from(self.settings.max_queries));
            let newest_surplus: Option<i64> = stored(select.fetch_optional(&self.pool).await)?;
            stored(sqlx::query(delete).bind(oldest.max(newest_surplus.unwrap_or(0))).execute(&self.pool).await)?;
        }
        let by_age = [
            ("DELETE FROM approvals WHERE table_name = '' AND proposed_at <= $1 AND status <> 'pending'", oldest),
            ("DELETE FROM logins WHERE expires_at <= $1", self.now()),
            ("DELETE FROM messages WHERE sent_at <= $1", self.now() - HOUR),
            ("DELETE FROM baselines WHERE used_at <= $1", oldest),
            ("DELETE FROM hourly_traffic WHERE hour < $1", oldest / HOUR),
        ];
        for (delete, limit) in by_age {
            stored(sqlx::query(delete).bind(limit).execute(&self.pool).await)?;
        }
        Ok(())
    }
}
