//! Many connections for a long time. The server's memory and file descriptors late in the run, beside those early in it.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Duration;

use futures::TryStreamExt;
use futures::future::try_join_all;
use tidegate_model::{ByteSize, Result};
use tokio::time::sleep;

use crate::measure::{Timings, require};
use crate::server::{Server, Session};
use crate::site::Site;

const ROWS: u64 = 200_000;
const SAMPLES_PER_QUARTER: u32 = 30;
/// Of the last quarter over the second. The first fills the caches.
const MOST_GROWTH: f64 = 1.1;
/// The caches are small, so that they are full early. The worker keeps rewriting and expiring the table that grows.
const SETTINGS: &str = "cache = { plans = '16MiB', metadata = '16MiB', footers = '16MiB', results = '16MiB' }
    state.max_queries = 50000
    policy = { mode = 'auto', quiet_period = '0s', snapshot_max_age = '1m', reader_grace = '1m' }
";

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 20.0)]
    minutes: f64,
    #[arg(long, default_value_t = 1000)]
    connections: usize,
    #[arg(long, default_value = "64")]
    active: NonZeroUsize,
    /// Between two statements of an active client.
    #[arg(long, default_value_t = 250)]
    pause_ms: u64,
}

pub async fn run(options: Options) -> Result<()> {
    let site = Site::new()?;
    let server = Server::over(&format!("{SETTINGS}{}", site.catalog()), "public").await?;
    let rows = format!("SELECT n AS id, n % 100 AS kind, md5(n::text) AS note FROM generate_series(1, {ROWS}) n");
    server.connect().await?.ask(&format!("CREATE TABLE facts AS {rows}; CREATE TABLE log (id bigint)")).await?;
    let mut idle = Vec::new();
    for _ in options.active.get()..options.connections {
        idle.push(server.connect().await?);
    }

    let (statements, pause) = (AtomicU64::new(0), Duration::from_millis(options.pause_ms));
    let clients = try_join_all((0..options.active.get()).map(|_| keep_asking(&server, &statements, pause)));
    let quarters = tokio::select! {
        failed = clients => return failed.map(drop),
        quarters = watch(&server, Duration::from_secs_f64(options.minutes * 15.0)) => quarters?,
    };
    try_join_all(idle.iter().map(|session| session.ask("SELECT 1"))).await?;
    println!("{} statements; peak memory {}", statements.load(Relaxed), server.peak_memory()?);
    let [memory, descriptors] = [0, 1].map(|measure| quarters[3][measure] / quarters[1][measure]);
    println!("the last quarter over the second: memory {memory:.2}x, file descriptors {descriptors:.2}x");
    require(memory.max(descriptors) <= MOST_GROWTH, "the server has grown")
}

/// The medians of resident bytes and of descriptors, for each quarter.
async fn watch(server: &Server, quarter: Duration) -> Result<Vec<[f64; 2]>> {
    let mut medians = Vec::new();
    for number in 1..=4 {
        let mut samples = Vec::new();
        for _ in 0..SAMPLES_PER_QUARTER {
            sleep(quarter / SAMPLES_PER_QUARTER).await;
            samples.push([server.memory()?.0 as f64, server.descriptors()? as f64]);
        }
        let [bytes, files] = [0, 1].map(|at| Timings::of(samples.iter().map(|sample| sample[at]).collect()).median);
        println!("quarter {number}: {} resident, {files} file descriptors", ByteSize(bytes as u64));
        medians.push([bytes, files]);
    }
    Ok(medians)
}

async fn keep_asking(server: &Server, statements: &AtomicU64, pause: Duration) -> Result<()> {
    let mut session = server.connect().await?;
    loop {
        let number = statements.fetch_add(1, Relaxed);
        if number % 500 == 1 {
            // The client leaves in the middle of a result.
            std::pin::pin!(session.stream("SELECT * FROM facts LIMIT 20000").await?).try_next().await?;
            session = server.connect().await?;
        }
        ask(server, &session, number).await?;
        sleep(pause).await;
    }
}

async fn ask(server: &Server, session: &Session, number: u64) -> Result<()> {
    let id = number * 7919 % ROWS + 1;
    let lookup = format!("SELECT kind FROM facts WHERE id = {id}");
    let expect = async |sql: &str, value: u64| {
        require(session.ask(sql).await?.rows == [[Some(value.to_string())]], &format!("a wrong answer to {sql}"))
    };
    match number % 200 {
        0 => session.ask(&format!("INSERT INTO log VALUES ({number})")).await.map(drop),
        1..5 => require(session.ask("SELECT count(*) FROM log WHERE id >= 0").await?.rows.len() == 1, "no count"),
        5..10 => require(session.ask(&format!("SELECT nothing_{id} FROM facts")).await.is_err(), "no error"),
        10..15 => server.over_flight(&lookup).await?.try_for_each(async |_| Ok(())).await,
        15..20 => expect(&format!("SELECT count(*) FROM facts WHERE id <= {id}"), id).await,
        20..50 => session.stream(&lookup).await?.try_for_each(async |_| Ok(())).await,
        50..100 => expect("SELECT count(DISTINCT kind) FROM facts", 100).await,
        _ => expect(&lookup, id % 100).await,
    }
}
