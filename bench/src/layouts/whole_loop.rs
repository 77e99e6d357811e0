//! A real server and its worker on a degraded event table, with Trino reading the same table directly.

use std::path::PathBuf;
use std::time::Duration;

use tidegate_config::Config;
use tidegate_lake::Lake;
use tidegate_model::{ByteSize, Host, Namespace, Result, TableName};

use super::events::Events;
use crate::lineitem::roll_back;
use crate::measure::{Timings, require};
use crate::rig::SharedLake;
use crate::server::{Row, Server};
use crate::site::{CATALOG, Site};
use crate::trino::OwnClient;

const TRAINING_QUERIES: usize = 300;
const TEST_QUERIES: usize = 100;
const TRINO_QUERIES: usize = 8;
const ROUNDS: usize = 3;
const COMMITS: i64 = 100;
const LEAST_CUT: f64 = 0.9;
const LEAST_SPEED: f64 = 12.0;
const PATIENCE_SECONDS: usize = 600;

#[derive(clap::Args)]
pub struct Options {
    /// The rig's folder.
    #[arg(long, default_value = "/var/tmp/tidegate-rig")]
    rig: PathBuf,
    #[arg(long, default_value_t = 6_000_000, value_parser = clap::value_parser!(i64).range(100_000..))]
    rows: i64,
    #[arg(long, default_value_t = 3000, value_parser = clap::value_parser!(i64).range(100..))]
    files: i64,
    #[arg(long, default_value = "1MiB")]
    target_file_size: String,
}

struct Measured {
    state: &'static str,
    bytes: u64,
    seconds: Timings,
    trino: Timings,
    answers: Vec<Vec<Row>>,
}

pub async fn run(options: Options) -> Result<()> {
    let (site, host) = (Site::new()?, Host::system());
    let shared = SharedLake::new(&options.rig, &host)?;
    let lake = Lake::open(&Config::parse(&shared.toml(), &site.path().join("tidegate.toml"))?, host)?;
    let (namespace, name) =
        (Namespace::from_dotted(&shared.namespace), TableName::new(CATALOG, &shared.namespace, "events"));
    lake.catalog(CATALOG)?.create_namespace(&namespace, Default::default()).await?;
    let outcome = compare(&shared, &lake, &name, format!("file://{}/events", site.path().display()), &options).await;
    lake.drop_table(&name).await?;
    outcome.and(lake.catalog(CATALOG)?.drop_namespace(&namespace).await)
}

async fn compare(
    shared: &SharedLake,
    lake: &Lake,
    name: &TableName,
    data_folder: String,
    options: &Options,
) -> Result<()> {
    let (events, per_commit) = (Events(options.rows), options.rows / COMMITS);
    let mut degraded = events.create(lake, name, Some(data_folder)).await?;
    for first in (0..COMMITS).map(|commit| commit * per_commit) {
        degraded = events.append(lake, &degraded, first..first + per_commit, options.rows / options.files).await?;
    }
    let (unseen, table, mut trino) = (events.queries(TEST_QUERIES, 2), name.to_string(), OwnClient::start(shared)?);
    let target = format!("target_file_size={}", options.target_file_size);
    let before = measure("degraded", shared, &unseen, &mut trino).await?;

    let packer = Server::start(shared, "").await?;
    packer.command(&["policy", "set", &target, "layout=bin_pack"])?;
    packer.command(&["maintain", &table, "--only", "compact,manifests"])?;
    let packed = measure("bin-packed", shared, &unseen, &mut trino).await?;
    roll_back(lake, &degraded).await?;

    let server = Server::start(shared, "[maintenance]\ninterval = '1s'").await?;
    let session = server.connect().await?;
    for sql in events.queries(TRAINING_QUERIES, 1) {
        session.ask(&sql).await?;
    }
    server.command(&["policy", "set", "--for", &table, &target, "mode=auto", "quiet_period=0s"])?;
    eprintln!("waiting for the worker");
    for _ in 0..PATIENCE_SECONDS {
        let done = session.ask("SELECT operation, reason FROM tidegate.events").await?.rows;
        if done.iter().any(|event| event[0].as_deref() == Some("statistics")) {
            done.iter()
                .filter(|event| event[0].as_deref() == Some("compact"))
                .for_each(|event| println!("{}", event[1].as_deref().unwrap_or_default()));
            break;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    drop((packer, server));
    let after = measure("the loop", shared, &unseen, &mut trino).await?;

    println!(
        "{:<12}{:>14}{:>9}{:>26}{:>8}{:>28}{:>8}",
        "", "read a query", "cut", "tidegate", "speed", "Trino directly", "speed"
    );
    let cut = |own: &Measured| 1.0 - own.bytes as f64 / before.bytes as f64;
    for own in [&before, &packed, &after] {
        let state = own.state;
        let (speed, of_trino) = (before.seconds.median / own.seconds.median, before.trino.median / own.trino.median);
        let (bytes, cut) = (ByteSize(own.bytes).to_string(), cut(own) * 100.0);
        println!("{state:<12}{bytes:>14}{cut:>8.1}%{:>26}{speed:>7.1}x{:>28}{of_trino:>7.1}x", own.seconds, own.trino);
        require(own.answers == before.answers, "an answer has changed")?;
    }
    require(cut(&after) >= LEAST_CUT, "the loop cut under 90% of the bytes")?;
    require(before.seconds.median / after.seconds.median >= LEAST_SPEED, "the workload is not 12 times as fast")
}

/// On a new server, after a round that warms its caches and Trino's.
async fn measure(
    state: &'static str,
    shared: &SharedLake,
    queries: &[String],
    trino: &mut OwnClient,
) -> Result<Measured> {
    eprintln!("measuring: {state}");
    let server = Server::start(shared, "").await?;
    let (session, mut answers, mut ours, mut theirs) = (server.connect().await?, Vec::new(), Vec::new(), Vec::new());
    for sql in queries {
        answers.push(session.ask(sql).await?.rows);
    }
    let read_before = server.bytes_read()?;
    for _ in 0..ROUNDS {
        let mut seconds = 0.0;
        for sql in queries {
            seconds += session.ask(sql).await?.seconds;
        }
        ours.push(seconds);
    }
    let bytes = (server.bytes_read()? - read_before) / (ROUNDS * queries.len()) as u64;
    for _ in 0..=ROUNDS {
        let mut seconds = 0.0;
        for (sql, expected) in queries.iter().zip(&answers).take(TRINO_QUERIES) {
            let answer = trino.ask(sql).await?;
            require(answer.rows == *expected, "Trino gave another answer")?;
            seconds += answer.seconds;
        }
        theirs.push(seconds);
    }
    Ok(Measured { state, bytes, seconds: Timings::of(ours), trino: Timings::of(theirs.split_off(1)), answers })
}
