//! `/metrics`. Queries are counted as they end. The rest is read at each scrape, and what is about the lake comes from the state
//! store, so that a worker needs no port.

use std::sync::{Arc, LazyLock};
use std::time::Duration;

use axum::extract::{ConnectInfo, State};
use axum::http::{HeaderMap, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use metrics::{counter, describe_counter, describe_gauge, describe_histogram, gauge};
use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};
use tidegate_config::DEFAULT_GROUP;
use tidegate_model::{Context, ErrorKind, Operation, Result, Severity};
use tidegate_state::Totals;

use crate::api::{Call, Failure, HealthCounts};
use crate::listener::Peer;
use crate::{Console, login};

const BUCKETS: [f64; 16] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 120.0, 600.0];
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);
const STORE_PATIENCE: Duration = Duration::from_secs(5);

const COUNTERS: [(&str, &str); 8] = [
    ("tidegate_queries_total", "Statements that have ended"),
    ("tidegate_query_scanned_bytes_total", "Bytes that were left to scan after pruning"),
    ("tidegate_routing_passed_over_total", "Times that an engine of a statement's group did not get it"),
    ("tidegate_result_cache_lookups_total", "Queries that the result cache could have had"),
    ("tidegate_plan_cache_lookups_total", "Queries that a plan's template could have served"),
    ("tidegate_events_total", "Operations of maintenance, refusals and other events, of all processes"),
    ("tidegate_maintenance_rewritten_bytes_total", "Bytes that maintenance has rewritten"),
    ("tidegate_maintenance_reclaimed_bytes_total", "Bytes that maintenance has deleted from storage"),
];
const GAUGES: [(&str, &str); 13] = [
    ("tidegate_engine_up", "Whether the engine takes statements"),
    ("tidegate_engine_running", "Statements that hold a slot of the engine"),
    ("tidegate_engine_queued", "Statements that wait for the engine"),
    ("tidegate_group_running", "Statements that hold a slot of the group"),
    ("tidegate_group_queued", "Statements that wait in the group"),
    ("tidegate_cache_bytes", "Memory that a cache holds"),
    ("tidegate_state_up", "Whether the state store answered this scrape"),
    ("tidegate_catalogs_down", "Catalogs that cannot be listed"),
    ("tidegate_tables", "Tables by their health"),
    ("tidegate_findings", "Findings by their severity"),
    ("tidegate_approvals_pending", "Plans and statements that wait for a person"),
    ("tidegate_maintenance_paused", "Whether all maintenance is paused"),
    ("tidegate_avoided_bytes", "Bytes that queries did not scan thanks to compactions; it falls after a harmful one"),
];

/// A process has one recorder.
static HANDLE: LazyLock<Result<PrometheusHandle>> = LazyLock::new(|| {
    let handle = PrometheusBuilder::new().set_buckets(&BUCKETS).and_then(PrometheusBuilder::install_recorder);
    COUNTERS.into_iter().for_each(|(name, help)| describe_counter!(name, help));
    GAUGES.into_iter().for_each(|(name, help)| describe_gauge!(name, help));
    describe_histogram!("tidegate_query_duration_seconds", "From the start of planning to the last row");
    describe_histogram!("tidegate_query_queued_seconds", "The wait for a slot");
    handle.context(ErrorKind::Internal, "cannot record metrics")
});

/// Histograms keep every sample until this folds them into their buckets.
pub(crate) async fn keep_up() {
    while let Ok(handle) = &*HANDLE {
        tokio::time::sleep(UPKEEP_INTERVAL).await;
        handle.run_upkeep();
    }
}

/// Metrics are recorded from here on.
pub fn record_metrics() {
    LazyLock::force(&HANDLE);
}

pub(crate) fn routes(console: Arc<Console>) -> axum::Router {
    axum::Router::new().route("/metrics", get(scrape)).with_state(console)
}

async fn scrape(
    State(console): State<Arc<Console>>,
    ConnectInfo(Peer(peer, _)): ConnectInfo<Peer>,
    headers: HeaderMap,
) -> Response {
    let text = async {
        login::check_site(&console.router, &headers)?;
        Call::begin(console.clone(), &headers, peer).await.require_viewer()?;
        measure_process(&console).await;
        let stored = tokio::time::timeout(STORE_PATIENCE, measure_lake(&console)).await;
        gauge!("tidegate_state_up").set(u8::from(matches!(stored, Ok(Ok(())))));
        HANDLE.as_ref().map(PrometheusHandle::render).map_err(Clone::clone)
    };
    match text.await {
        Ok(text) => ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text).into_response(),
        Err(error) => Failure::from(error).into_response(),
    }
}

async fn measure_process(Console { router, lake, .. }: &Console) {
    for engine in router.engine_statuses() {
        let labels = [("engine", engine.name)];
        gauge!("tidegate_engine_up", &labels).set(u8::from(engine.problem.is_none()));
        gauge!("tidegate_engine_running", &labels).set(engine.load.running as f64);
        gauge!("tidegate_engine_queued", &labels).set(engine.load.queued as f64);
    }
    for group in router.group_statuses() {
        // So that the series is there before the first query.
        for engine in group.engines.into_iter().filter(|_| group.name == DEFAULT_GROUP) {
            counter!("tidegate_queries_total", "protocol" => "postgres", "group" => DEFAULT_GROUP, "engine" => engine, "outcome" => "ok").increment(0);
        }
        let labels = [("group", group.name)];
        gauge!("tidegate_group_running", &labels).set(group.load.running as f64);
        gauge!("tidegate_group_queued", &labels).set(group.load.queued as f64);
    }
    for (cache, bytes) in lake.cache_sizes().await.into_iter().chain([("results", router.result_cache_size())]) {
        gauge!("tidegate_cache_bytes", "cache" => cache).set(bytes as f64);
    }
}

async fn measure_lake(console: &Console) -> Result<()> {
    let (rows, problems) = console.rows().await?;
    let HealthCounts { healthy, warning, critical, unreadable, unassessed } = HealthCounts::of(&rows);
    let names = ["healthy", "warning", "critical", "unreadable", "unassessed"];
    for (health, count) in names.into_iter().zip([healthy, warning, critical, unreadable, unassessed]) {
        gauge!("tidegate_tables", "health" => health).set(count);
    }
    for severity in [Severity::Low, Severity::Medium, Severity::High, Severity::Critical] {
        let findings = rows.iter().flat_map(|row| &row.verdict).flat_map(|verdict| &verdict.assessment.findings);
        let count = findings.filter(|finding| finding.severity == severity).count();
        gauge!("tidegate_findings", "severity" => severity.to_string().to_lowercase()).set(count as f64);
    }
    gauge!("tidegate_catalogs_down").set(problems.len() as f64);
    let (pending, totals) = (console.state.count_pending().await?, console.state.totals().await?);
    let policies = console.state.policies(&console.router.config().policy).await?;
    gauge!("tidegate_approvals_pending").set(pending as f64);
    gauge!("tidegate_maintenance_paused").set(u8::from(policies.is_paused()));
    gauge!("tidegate_avoided_bytes").set(totals.of(Totals::AVOIDED));
    counter!("tidegate_maintenance_rewritten_bytes_total").absolute(totals.of(Totals::REWRITTEN) as u64);
    counter!("tidegate_maintenance_reclaimed_bytes_total").absolute(totals.of(Totals::RECLAIMED) as u64);
    for operation in Operation::ALL {
        // A rate would miss the first failure of a series that starts with it.
        counter!("tidegate_events_total", "operation" => operation.name(), "outcome" => "failed").increment(0);
    }
    for (operation, outcome, count) in totals.events() {
        counter!("tidegate_events_total", "operation" => operation.to_owned(), "outcome" => outcome.to_owned())
            .absolute(count as u64);
    }
    Ok(())
}
