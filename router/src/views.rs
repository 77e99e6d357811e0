//! The views of the `tidegate` schema.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{
    ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray,
};
use arrow::datatypes::SchemaRef;
use chrono::{DateTime, Utc};
use tidegate_lake::types::UTC;
use tidegate_model::{Assessment, Context, ErrorKind, Result, TableName, TableProfile};
use tidegate_sql::system::OWN_SCHEMA;
use tidegate_state::{Event, QueryRecord};

use crate::admission::Load;
use crate::engines::{Breaker, Member};
use crate::guard::{conceal_event, conceal_query, without_partitions};
use crate::pipeline::Request;

pub(crate) const NAMES: [&str; 4] = ["queries", "engines", "tables", "events"];
/// A view is read into memory whole, so it shows only this many of the latest.
const MAX_ROWS: u32 = 100_000;

type Columns = Vec<(&'static str, ArrayRef)>;

/// Only an administrator sees the queries and refusals of others, and the events that are about no table.
pub(crate) async fn read(request: &Request, view: &str) -> Result<RecordBatch> {
    let (router, is_administrator) = (&request.router, request.permissions().is_administrator());
    // Anyone's query may have named a value of a column that is masked for this user.
    let is_masked = request.guards_within_reach().has_masks();
    batch(match view {
        "queries" => {
            router.flush().await;
            let mut rows = router.state.recent_queries(MAX_ROWS).await?;
            rows.retain(|query| is_administrator || query.user == request.identity.principal.name);
            rows.iter_mut().filter(|_| is_masked).for_each(conceal_query);
            queries(&rows)
        }
        "engines" => engines(&engine_rows(request).await),
        "tables" => {
            let mut rows = table_rows(request).await;
            let errors = rows.iter_mut().filter_map(|(_, row)| row.as_mut().err()).filter(|_| is_masked);
            errors.for_each(|error| error.message = without_partitions(&error.message));
            tables(&rows)
        }
        "events" => {
            router.flush().await;
            let mut rows = router.state.recent_events(None, MAX_ROWS).await?;
            let is_readable = |table: &str| {
                router.lake.parse_table_name(table).is_ok_and(|name| request.permissions().on_table(&name).is_some())
            };
            let is_own = |event: &Event| event.actor == request.identity.principal.name;
            rows.retain(|event| {
                is_administrator || if event.trigger == "guard" { is_own(event) } else { is_readable(&event.table) }
            });
            rows.iter_mut().filter(|_| is_masked).for_each(conceal_event);
            events(&rows)
        }
        _ => {
            let error = ErrorKind::UndefinedTable.error(format!("relation \"{OWN_SCHEMA}.{view}\" does not exist"));
            return Err(error.with_hint(format!("The views there are: {}.", NAMES.join(", "))));
        }
    })
}

pub(crate) fn schemas() -> Vec<(&'static str, SchemaRef)> {
    let empty = NAMES.into_iter().zip([queries(&[]), engines(&[]), tables(&[]), events(&[])]);
    empty.filter_map(|(name, columns)| Some((name, batch(columns).ok()?.schema()))).collect()
}

fn batch(columns: Columns) -> Result<RecordBatch> {
    let columns = columns.into_iter().map(|(name, column)| (name, column, true));
    RecordBatch::try_from_iter_with_nullable(columns).context(ErrorKind::Internal, "a view")
}

fn text<T, V: Into<Option<String>>>(rows: &[T], value: impl Fn(&T) -> V) -> ArrayRef {
    Arc::new(rows.iter().map(|row| value(row).into()).collect::<StringArray>())
}

fn count<T, V: Into<Option<u64>>>(rows: &[T], value: impl Fn(&T) -> V) -> ArrayRef {
    Arc::new(rows.iter().map(|row| value(row).into().map(|count| count as i64)).collect::<Int64Array>())
}

fn milliseconds<T, V: Into<Option<Duration>>>(rows: &[T], value: impl Fn(&T) -> V) -> ArrayRef {
    Arc::new(rows.iter().map(|row| Some(value(row).into()?.as_micros() as f64 / 1e3)).collect::<Float64Array>())
}

fn time<T>(rows: &[T], value: impl Fn(&T) -> DateTime<Utc>) -> ArrayRef {
    Arc::new(
        TimestampMicrosecondArray::from_iter_values(rows.iter().map(|row| value(row).timestamp_micros()))
            .with_timezone(UTC),
    )
}

fn queries(rows: &[QueryRecord]) -> Columns {
    vec![
        ("id", text(rows, |query| query.id.to_string())),
        ("started_at", time(rows, |query| query.started_at)),
        ("duration_ms", milliseconds(rows, |query| query.duration)),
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
        ("statement", text(rows, |query| query.routing.statement.map(|kind| kind.to_string()))),
        ("shape", text(rows, |query| query.routing.shape.map(|shape| shape.to_string()))),
        ("rule", text(rows, |query| query.routing.rule.clone())),
        ("reason", text(rows, |query| query.routing.reason.clone())),
        ("passed_over", text(rows, |query| serde_json::to_string(&query.routing.passed_over).ok())),
        ("sent_sql", text(rows, |query| query.routing.sent_sql.clone())),
        ("queued_ms", milliseconds(rows, |query| query.routing.queued)),
        ("predicted_ms", milliseconds(rows, |query| query.routing.predicted)),
        ("actual_ms", milliseconds(rows, |query| query.routing.engine_time)),
        ("cost", Arc::new(rows.iter().map(|query| query.routing.cost).collect::<Float64Array>())),
        ("cached", Arc::new(rows.iter().map(|query| Some(query.routing.is_cached)).collect::<BooleanArray>())),
    ]
}

type EngineRow<'a> = (&'a Member, Result<String>, Breaker, Load);

async fn engine_rows(request: &Request) -> Vec<EngineRow<'_>> {
    let mut rows = Vec::new();
    for member in request.setup.engines.by_name.values() {
        let version = member.monitor.version().await;
        rows.push((member, version, member.monitor.breaker(), request.router.admission.load(&member.name)));
    }
    rows
}

fn engines(rows: &[EngineRow]) -> Columns {
    vec![
        ("name", text(rows, |(member, ..)| member.name.clone())),
        ("type", text(rows, |(member, ..)| member.settings.kind.to_string())),
        ("version", text(rows, |(_, version, ..)| version.clone().ok())),
        ("state", text(rows, |(_, _, breaker, _)| breaker.cause().map_or("up", |_| "down").to_owned())),
        ("breaker", text(rows, |(_, _, breaker, _)| breaker.name().to_owned())),
        ("running", count(rows, |(.., load)| load.running as u64)),
        ("queued", count(rows, |(.., load)| load.queued as u64)),
        ("max_running", count(rows, |(.., load)| load.capacity as u64)),
        (
            "error",
            text(rows, |(_, version, breaker, _)| {
                breaker.cause().map(str::to_owned).or_else(|| version.as_ref().err().map(ToString::to_string))
            }),
        ),
    ]
}

type TableRow = (String, Result<(TableProfile, Arc<Assessment>)>);

async fn table_rows(request: &Request) -> Vec<TableRow> {
    let (router, config, permissions) = (&request.router, request.config(), request.permissions());
    let assess = async |name: &TableName| {
        let table = router.lake.fresh_table(name).await?;
        let (version, target) = (table.current(), table.target_file_size(&router.policies.for_table(name)));
        Ok::<_, tidegate_model::Error>((version.profile(target).await?, router.health.assess(&version).await?))
    };
    let mut rows = Vec::new();
    let catalogs: Vec<&String> = config.catalogs.keys().filter(|name| permissions.sees_catalog(name)).collect();
    let lists: Vec<_> = catalogs.iter().map(|catalog| router.lake.list_tables(catalog)).collect();
    for (catalog, listed) in catalogs.into_iter().zip(futures::future::join_all(lists).await) {
        match listed {
            Ok(mut names) => {
                names.retain(|name| permissions.on_table(name).is_some());
                for name in names {
                    rows.push((name.to_string(), assess(&name).await));
                }
            }
            // A catalog that cannot be listed is one row, under its own name.
            Err(error) => rows.push((catalog.clone(), Err(error))),
        }
    }
    rows
}

fn tables(rows: &[TableRow]) -> Columns {
    vec![
        ("name", text(rows, |(name, _)| name.clone())),
        ("health", text(rows, |(_, table)| table.as_ref().ok().map(|(_, assessment)| assessment.health.to_string()))),
        ("files", count(rows, |(_, table)| table.as_ref().ok().map(|(profile, _)| profile.data_files))),
        ("bytes", count(rows, |(_, table)| table.as_ref().ok().map(|(profile, _)| profile.bytes))),
        ("rows", count(rows, |(_, table)| table.as_ref().ok().map(|(profile, _)| profile.rows))),
        ("error", text(rows, |(_, table)| table.as_ref().err().map(|error| error.message.clone()))),
    ]
}

fn events(rows: &[Event]) -> Columns {
    vec![
        ("at", time(rows, |event| event.at)),
        ("table_name", text(rows, |event| Some(event.table.clone()).filter(|name| !name.is_empty()))),
        ("operation", text(rows, |event| event.operation.clone())),
        ("trigger", text(rows, |event| event.trigger.clone())),
        ("reason", text(rows, |event| event.reason.clone())),
        ("duration_ms", count(rows, |event| event.duration_ms)),
        ("outcome", text(rows, |event| event.outcome.to_string())),
        ("id", text(rows, |event| event.id.clone())),
        ("actor", text(rows, |event| event.actor.clone())),
    ]
}
