//! The views of the `tidegate` schema.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use chrono::{DateTime, Utc};
use tidegate_lake::types::UTC;
use tidegate_model::{Context, ErrorKind, Result, TableName};

use crate::Router;

pub(crate) const SCHEMA: &str = "tidegate";
/// A view is read into memory whole, so it shows only this many of the latest.
const MAX_ROWS: u32 = 100_000;

type Columns = Vec<(&'static str, ArrayRef)>;

pub(crate) async fn read(router: &Router, view: &str) -> Result<RecordBatch> {
    let columns = match view {
        "queries" => queries(router).await?,
        "engines" => engines(router).await,
        "tables" => tables(router).await,
        "events" => events(router).await?,
        _ => {
            let error = ErrorKind::UndefinedTable.error(format!("relation \"{SCHEMA}.{view}\" does not exist"));
            return Err(error.with_hint("The views there are queries, engines, tables and events."));
        }
    };
    let batch =
        RecordBatch::try_from_iter_with_nullable(columns.into_iter().map(|(name, column)| (name, column, true)));
    batch.context(ErrorKind::Internal, view)
}

fn text<T, V: Into<Option<String>>>(rows: &[T], value: impl Fn(&T) -> V) -> ArrayRef {
    Arc::new(rows.iter().map(|row| value(row).into()).collect::<StringArray>())
}

fn count<T, V: Into<Option<u64>>>(rows: &[T], value: impl Fn(&T) -> V) -> ArrayRef {
    Arc::new(rows.iter().map(|row| value(row).into().map(|count| count as i64)).collect::<Int64Array>())
}

fn time<T>(rows: &[T], value: impl Fn(&T) -> DateTime<Utc>) -> ArrayRef {
    Arc::new(
        TimestampMicrosecondArray::from_iter_values(rows.iter().map(|row| value(row).timestamp_micros()))
            .with_timezone(UTC),
    )
}

async fn queries(router: &Router) -> Result<Columns> {
    router.flush().await;
    let rows = &router.state.recent_queries(MAX_ROWS).await?;
    Ok(vec![
        ("id", text(rows, |query| query.id.to_string())),
        ("started_at", time(rows, |query| query.started_at)),
        (
            "duration_ms",
            Arc::new(Float64Array::from_iter_values(rows.iter().map(|query| query.duration.as_micros() as f64 / 1e3))),
        ),
        ("fingerprint", text(rows, |query| query.fingerprint.clone())),
        ("sql", text(rows, |query| query.sql.clone())),
        ("user_name", text(rows, |query| query.user.clone())),
        ("application", text(rows, |query| query.application.clone())),
        ("protocol", text(rows, |query| query.protocol.clone())),
        ("group_name", text(rows, |query| Some(query.group.clone()).filter(|name| !name.is_empty()))),
        ("engine", text(rows, |query| Some(query.engine.clone()).filter(|name| !name.is_empty()))),
        ("rows", count(rows, |query| query.rows)),
        ("files", count(rows, |query| query.scanned().files)),
        ("bytes", count(rows, |query| query.scanned().bytes)),
        ("error", text(rows, |query| query.error.clone())),
        ("tables", text(rows, |query| serde_json::to_string(&query.tables).ok())),
    ])
}

async fn engines(router: &Router) -> Columns {
    let rows = &router.engine_statuses().await;
    vec![
        ("name", text(rows, |engine| engine.name.clone())),
        ("type", text(rows, |engine| engine.kind.to_string())),
        ("version", text(rows, |engine| engine.version.clone().ok())),
        ("running", count(rows, |engine| router.engines.by_name[&engine.name].running() as u64)),
        ("error", text(rows, |engine| engine.version.as_ref().err().map(ToString::to_string))),
    ]
}

async fn tables(router: &Router) -> Columns {
    let assess = async |name: &TableName| {
        let table = router.lake.fresh_table(name).await?;
        let (version, target) = (table.current(), table.target_file_size(&router.config.policy.for_table(name)));
        Ok::<_, tidegate_model::Error>((version.profile(target).await?, router.health.assess(&version, target).await?))
    };
    let mut rows = Vec::new();
    let catalogs = router.config.catalogs.keys();
    let lists: Vec<_> = catalogs.clone().map(|catalog| router.lake.list_tables(catalog)).collect();
    for (catalog, listed) in catalogs.zip(futures::future::join_all(lists).await) {
        match listed {
            Ok(names) => {
                for name in names {
                    rows.push((name.to_string(), assess(&name).await));
                }
            }
            // A catalog that cannot be listed is one row, under its own name.
            Err(error) => rows.push((catalog.clone(), Err(error))),
        }
    }
    let rows = &rows;
    vec![
        ("name", text(rows, |(name, _)| name.clone())),
        ("health", text(rows, |(_, table)| table.as_ref().ok().map(|(_, assessment)| assessment.health.to_string()))),
        ("files", count(rows, |(_, table)| table.as_ref().ok().map(|(profile, _)| profile.data_files))),
        ("bytes", count(rows, |(_, table)| table.as_ref().ok().map(|(profile, _)| profile.bytes))),
        ("rows", count(rows, |(_, table)| table.as_ref().ok().map(|(profile, _)| profile.rows))),
        ("error", text(rows, |(_, table)| table.as_ref().err().map(|error| error.message.clone()))),
    ]
}

async fn events(router: &Router) -> Result<Columns> {
    let rows = &router.state.recent_events(None, MAX_ROWS).await?;
    Ok(vec![
        ("at", time(rows, |event| event.at)),
        ("table_name", text(rows, |event| event.table.clone())),
        ("operation", text(rows, |event| event.operation.clone())),
        ("trigger", text(rows, |event| event.trigger.clone())),
        ("reason", text(rows, |event| event.reason.clone())),
        ("duration_ms", count(rows, |event| event.duration_ms)),
        ("outcome", text(rows, |event| event.outcome.to_string())),
    ])
}
