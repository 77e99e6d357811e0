//! Statements, live and past.

use std::time::Duration;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tidegate_model::{Context, ErrorKind, Health, Result, ScanSize, Shape, StatementKind};
use tidegate_router::{Phase, conceal_query};
use tidegate_state::{Found, PassedOver, QueryRecord, QuerySearch};
use uuid::Uuid;

use super::call::Call;
use super::endpoint::{ById, Nothing};
use super::paging::{Limit, cursor};

const LIVE_SHOWN: usize = 200;
/// How often, and for how long each time, a cancel waits for its statement to end.
const CANCEL_PATIENCE: (u32, Duration) = (100, Duration::from_millis(20));

#[derive(Serialize, JsonSchema)]
pub(super) struct Query {
    id: String,
    /// None once it has ended.
    phase: Option<Phase>,
    started_at: DateTime<Utc>,
    duration_ms: f64,
    sql: String,
    user: String,
    application: String,
    protocol: String,
    /// Empty, like `engine`, if it was not routed.
    group: String,
    engine: String,
    rows: u64,
    error: Option<String>,
    statement: Option<StatementKind>,
    shape: Option<Shape>,
    scans: Vec<Scan>,
    /// The number and the condition of the rule that gave its group.
    rule: Option<String>,
    session_group: Option<String>,
    session_engine: Option<String>,
    /// Why its engine was taken.
    reason: Option<String>,
    passed_over: Vec<PassedOver>,
    sent_sql: Option<String>,
    is_cached: bool,
    planning_ms: Option<f64>,
    queued_ms: f64,
    predicted_ms: Option<f64>,
    engine_ms: Option<f64>,
    cost: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
struct Scan {
    table: String,
    /// Left after pruning.
    #[serde(flatten)]
    scanned: ScanSize,
    table_bytes: u64,
    /// If routing asked.
    health: Option<Health>,
    filtered: Vec<String>,
}

fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1e3
}

impl Query {
    fn of(mut record: QueryRecord, phase: Option<Phase>, call: &Call) -> Self {
        if !call.sees_values {
            conceal_query(&mut record);
        }
        let routing = record.routing;
        let scans = record.tables.into_iter().enumerate().map(|(position, scan)| Scan {
            table: scan.table,
            scanned: scan.scanned,
            table_bytes: scan.table_bytes,
            health: routing.health.get(position).copied().flatten(),
            filtered: scan.filters.into_iter().map(|filter| filter.column.name).collect(),
        });
        Self {
            id: record.id.to_string(),
            phase,
            started_at: record.started_at,
            duration_ms: milliseconds(record.duration),
            sql: record.sql,
            user: record.user,
            application: record.application,
            protocol: record.protocol,
            group: record.group,
            engine: record.engine,
            rows: record.rows,
            error: record.error,
            statement: routing.statement,
            shape: routing.shape,
            scans: scans.collect(),
            rule: routing.rule,
            session_group: routing.session_group,
            session_engine: routing.session_engine,
            reason: routing.reason,
            passed_over: routing.passed_over,
            sent_sql: routing.sent_sql,
            is_cached: routing.is_cached,
            planning_ms: routing.planning.map(milliseconds),
            queued_ms: milliseconds(routing.queued),
            predicted_ms: routing.predicted.map(milliseconds),
            engine_ms: routing.engine_time.map(milliseconds),
            cost: routing.cost,
        }
    }
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Search {
    /// A statement's id, or a part of its user, its application or, for those who see literals, its SQL.
    search: String,
    group: String,
    engine: String,
    /// Only those with an error.
    failed: bool,
    /// The `next` of the page before.
    after: Option<String>,
    limit: Limit,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Queries {
    queries: Vec<Query>,
    /// None at the end. A page looks at 10,000 statements, so a short one may have more after it.
    next: Option<String>,
}

pub(super) async fn list(
    call: Call,
    Search { search, group, engine, failed, after, limit }: Search,
) -> Result<Queries> {
    let Found { items, next } = match search.trim().parse() {
        Ok(id) => Found { items: call.state.query(id).await?.into_iter().collect(), next: None },
        Err(_) => {
            let search = QuerySearch { group, engine, only_failed: failed, text: search, is_in_sql: call.sees_values };
            call.state.search_queries(&search, cursor(after.as_deref())?, limit.0).await?
        }
    };
    let queries = items.into_iter().map(|record| Query::of(record, None, &call)).collect();
    Ok(Queries { queries, next: next.map(|next| next.to_string()) })
}

pub(super) async fn live(call: Call, _: Nothing) -> Result<Queries> {
    let live = call.router.live_queries(LIVE_SHOWN).into_iter();
    Ok(Queries { queries: live.map(|(record, phase)| Query::of(record, Some(phase), &call)).collect(), next: None })
}

async fn find(call: &Call, id: Uuid) -> Result<Query> {
    if let Some((record, phase)) = call.router.live_query(id) {
        return Ok(Query::of(record, Some(phase), call));
    }
    let mut record = call.state.query(id).await?;
    if record.is_none() {
        call.router.flush().await;
        record = call.state.query(id).await?;
    }
    let missing = || ErrorKind::UndefinedObject.error(format!("id: there is no query {id}, or it is no longer kept"));
    Ok(Query::of(record.ok_or_else(missing)?, None, call))
}

pub(super) async fn show(call: Call, ById { id }: ById) -> Result<Query> {
    find(&call, id.parse().context(ErrorKind::InvalidParameter, "id")?).await
}

/// The answer says how it ended. A write may have committed first.
pub(super) async fn cancel(call: Call, ById { id }: ById) -> Result<Query> {
    let id: Uuid = id.parse().context(ErrorKind::InvalidParameter, "id")?;
    if !call.router.cancel_query(id).await? {
        find(&call, id).await?;
        return Err(ErrorKind::WrongState.error(format!("query {id} has ended already")));
    }
    tracing::info!(query_id = %id, by = call.actor().as_str(), "a query is cancelled from the console");
    for _ in 0..CANCEL_PATIENCE.0 {
        if find(&call, id).await.is_ok_and(|query| query.phase.is_none()) {
            break;
        }
        tokio::time::sleep(CANCEL_PATIENCE.1).await;
    }
    find(&call, id).await
}
