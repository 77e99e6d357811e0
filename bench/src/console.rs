//! Every call that the console's pages make, on a large lake with a long history, beside the same on a small one.

use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use chrono::{TimeDelta, Utc};
use serde_json::{Value as Json, json};
use tidegate_lake::Lake;
use tidegate_model::{Column, Context, ErrorKind, Filter, FilterOperator, Host, Result, ScanSize, TableAccess};
use tidegate_state::{Effect, Event, Outcome, QueryRecord, RoutingRecord, State};

use crate::measure::require;
use crate::sensing;
use crate::server::Server;
use crate::site::{CATALOG, Site};

const LIMIT_MS: f64 = 200.0;
const BATCH: usize = 10_000;
const QUERIES_PER_EVENT: usize = 20;
const HISTORY: TimeDelta = TimeDelta::days(29);
/// It gets a fifth of all queries.
const HOT: &str = "lake.n0.t0";
const CALLS: [&str; 25] = [
    "session",
    "overview",
    "tables?limit=50",
    "tables?limit=50&search=t1&sort=bytes&offset=50",
    "findings?limit=50",
    "tables/HOT",
    "tables/HOT/key-ranges",
    "tables/HOT/snapshots?limit=20",
    "jobs?table=HOT",
    "approvals?limit=20",
    "approvals?table=HOT",
    "events?limit=5&outcome=committed",
    "events?limit=8&table=HOT",
    "events?limit=30&operation=undo",
    "routing",
    "routing/explain",
    "queries/live",
    "queries?limit=30",
    "queries?limit=30&search=nowhere",
    "queries?limit=30&failed=true",
    "queries/ID",
    "simulations",
    "policies",
    "policies?scope=HOT",
    "policies/history?limit=50",
];

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value = "2000")]
    tables: NonZeroUsize,
    #[arg(long, default_value = "1000000")]
    queries: NonZeroUsize,
    #[arg(long, default_value = "20")]
    rounds: NonZeroUsize,
}

pub async fn run(options: Options) -> Result<()> {
    let (tables, queries) = (options.tables.get(), options.queries.get());
    let small = measure(tables.div_ceil(100), queries.div_ceil(100), options.rounds.get()).await?;
    let large = measure(tables, queries, options.rounds.get()).await?;
    println!("{:<50}{:>14}{:>12}{:>12}{:>8}", "milliseconds", "a hundredth", "median", "slowest", "ratio");
    for ((call, [small, _]), [median, slowest]) in CALLS.iter().zip(small).zip(&large) {
        println!("{call:<50}{small:>14.1}{median:>12.1}{slowest:>12.1}{:>7.1}x", median / small);
    }
    require(large.iter().all(|[_, slowest]| *slowest < LIMIT_MS), "a call took 200 ms or more")
}

/// Each call's median and its slowest, in milliseconds, with the worker running.
async fn measure(tables: usize, queries: usize, rounds: usize) -> Result<Vec<[f64; 2]>> {
    let site = sensing::fill(tables).await?;
    let id = record_history(&site, queries).await?;
    let toml = format!(
        "state.url = 'sqlite://{}/state.db'\npolicy.quiet_period = '0s'\n{}",
        site.path().display(),
        site.catalog()
    );
    // Its data files do not exist, so nothing may be studied or listed.
    let toml = toml + "policy.layout = 'bin_pack'\npolicy.orphans = false\n";
    let (server, started) = (Server::over(&toml, "n0").await?, Instant::now());
    let (client, base) = (reqwest::Client::new(), format!("http://127.0.0.1:{}/api/v1", server.port("http")?));
    let ask = async |call: &str| {
        let url = format!("{base}/{}", call.replace("HOT", HOT).replace("ID", &id));
        let request = match call {
            "routing/explain" => client.post(url).json(&json!({ "sql": format!("SELECT * FROM {HOT} WHERE c1 = 7") })),
            _ => client.get(url),
        };
        let answer =
            request.send().await.and_then(reqwest::Response::error_for_status).context(ErrorKind::Internal, call)?;
        answer.json::<Json>().await.context(ErrorKind::Internal, call)
    };
    while ask("overview").await?["pending_approvals"] != tables {
        require(started.elapsed() < Duration::from_secs(600), "the worker has not planned every table")?;
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
    println!("{tables} tables were assessed and planned {:.1} s after the start", started.elapsed().as_secs_f64());
    let overview = ask("overview").await?;
    let counted: u64 =
        overview["days"].as_array().into_iter().flatten().filter_map(|day| day["queries"].as_u64()).sum();
    require(overview["health"]["critical"] == tables && counted == queries as u64, "the overview is wrong")?;

    let mut times = vec![Vec::new(); CALLS.len()];
    for _ in 0..rounds {
        for (call, own) in CALLS.iter().zip(&mut times) {
            let started = Instant::now();
            ask(call).await?;
            own.push(started.elapsed().as_secs_f64() * 1e3);
        }
    }
    times.iter_mut().for_each(|own| own.sort_by(f64::total_cmp));
    Ok(times.iter().map(|own| [own[rounds / 2], own[rounds - 1]]).collect())
}

/// Through the store's own writers. Gives the oldest query's id.
async fn record_history(site: &Site, queries: usize) -> Result<String> {
    let (config, host) = (site.config("")?, Host::system());
    let (lake, state) = (Lake::open(&config, host.clone())?, State::open(&config.state, host.clone()).await?);
    let mut scans = Vec::new();
    for name in lake.list_tables(CATALOG).await? {
        scans.push(lake.fresh_table(&name).await?.current().access(Utc::now()));
    }
    let (first, step, mut oldest) = (Utc::now() - HISTORY, HISTORY / queries as i32, None);
    for start in (0..queries).step_by(BATCH) {
        let record = |number: usize| {
            let scan = &scans[if number.is_multiple_of(5) { 0 } else { number * 7919 % scans.len() }];
            QueryRecord { started_at: first + step * number as i32, ..query(number, scan, &host) }
        };
        let records: Vec<_> = (start..queries.min(start + BATCH)).map(record).collect();
        oldest = oldest.or(records.first().map(|record| record.id.to_string()));
        state.record_queries(&records).await?;
        for record in records.iter().step_by(QUERIES_PER_EVENT + 1) {
            let effect =
                Effect { summary: "rewrote 100 files as 1".into(), bytes_before: 100 << 20, ..Effect::default() };
            let event = Event::of_guard(&host, "compact", "worker", Outcome::Committed(Box::new(effect)));
            state
                .record_event(&Event {
                    at: record.started_at,
                    table: record.tables[0].table.clone(),
                    trigger: "worker".into(),
                    ..event
                })
                .await?;
        }
    }
    Ok(oldest.unwrap_or_default())
}

fn query(number: usize, scan: &TableAccess, host: &Host) -> QueryRecord {
    let column = |id: i32| Column { field_id: id, name: format!("c{id}") };
    let (filtered, duration) =
        (1 + number as i32 % 3, Duration::from_micros(500 + (number as u64 * 7919 % 1000).pow(2)));
    let filter = Filter {
        column: column(filtered),
        operator: FilterOperator::Eq,
        literals: vec![number.to_string()],
        hidden: 0,
    };
    let scanned = ScanSize { files: 10, bytes: 10 << 20, delete_files: 0 };
    let reason = Some("it is the cheapest that is predicted to meet the latency target".into());
    QueryRecord {
        id: host.entropy.uuid(),
        started_at: Utc::now(),
        duration,
        fingerprint: format!("{:016x}", number % 500),
        sql: format!(
            "SELECT c4, c5, sum(c6) FROM {} WHERE c{filtered} = {number} GROUP BY c4, c5 ORDER BY 3 DESC LIMIT 100",
            scan.table
        ),
        user: format!("user{}", number % 40),
        application: "superset".into(),
        protocol: "postgres".into(),
        group: "default".into(),
        engine: ["datafusion", "duckdb", "trino"][number % 3].into(),
        rows: 100,
        error: None,
        tables: vec![TableAccess {
            scanned,
            filters: vec![filter],
            grouping_keys: vec![column(4), column(5)],
            projected: (4..=6).map(column).collect(),
            ..scan.clone()
        }],
        routing: RoutingRecord { reason, engine_time: Some(duration), cost: Some(1e-6), ..RoutingRecord::default() },
    }
}
