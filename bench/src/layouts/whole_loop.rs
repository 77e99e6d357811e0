//! A real server and its worker on a degraded event table, with Trino reading the same table directly.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::time::Duration;

use tidegate_model::{ByteSize, ErrorKind, Result};

use super::events::Events;
use crate::measure::{Timings, require};
use crate::rig::{SharedLake, Venue};
use crate::server::{Row, Server};
use crate::snapshots::roll_back;
use crate::trino::OwnClient;

const TRAINING_QUERIES: usize = 300;
const TEST_QUERIES: usize = 100;
const TRINO_QUERIES: usize = 8;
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
    /// The loop is run for each. The bounds hold for the last, and bin-packing takes the first.
    #[arg(long, value_name = "SIZE", value_delimiter = ',', default_value = "256KiB")]
    target_file_sizes: Vec<String>,
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
}

struct Measured {
    state: String,
    bytes: u64,
    seconds: Timings,
    trino: Timings,
    answers: Vec<Vec<Row>>,
}

pub async fn run(options: Options) -> Result<()> {
    Venue::with(&options.rig, async |venue| compare(venue, &options).await).await
}

async fn compare(venue: &Venue, options: &Options) -> Result<()> {
    let (shared, lake, name, data_folder) =
        (&venue.shared, &venue.lake, &venue.name("events"), venue.data_folder("events"));
    let (events, per_commit) = (Events(options.rows), options.rows / COMMITS);
    let mut degraded = events.create(lake, name, Some(data_folder)).await?;
    for first in (0..COMMITS).map(|commit| commit * per_commit) {
        degraded = events.append(lake, &degraded, first..first + per_commit, options.rows / options.files).await?;
    }
    let (unseen, table, mut trino) = (events.queries(TEST_QUERIES, 2), name.to_string(), OwnClient::start(shared)?);
    let mut measure = async |state| measure(state, shared, &unseen, &mut trino, options.rounds.get()).await;
    let before = measure("degraded".into()).await?;

    let packer = Server::start(shared, "").await?;
    packer.command(&[
        "policy",
        "set",
        &format!("target_file_size={}", options.target_file_sizes[0]),
        "layout=bin_pack",
    ])?;
    packer.command(&["maintain", &table, "--only", "compact,manifests"])?;
    drop(packer);
    let mut later = vec![measure("bin-packed".into()).await?];
    for size in &options.target_file_sizes {
        roll_back(lake, &degraded).await?;
        run_loop(shared, &table, size, &events.queries(TRAINING_QUERIES, 1)).await?;
        later.push(measure(format!("loop, {size}")).await?);
    }

    println!(
        "{:<12}{:>14}{:>9}{:>26}{:>8}{:>28}{:>8}",
        "", "read a query", "cut", "tidegate", "speed", "Trino directly", "speed"
    );
    let cut = |own: &Measured| 1.0 - own.bytes as f64 / before.bytes as f64;
    for own in [&before].into_iter().chain(&later) {
        let state = &own.state;
        let (speed, of_trino) = (before.seconds.median / own.seconds.median, before.trino.median / own.trino.median);
        let (bytes, cut) = (ByteSize(own.bytes).to_string(), cut(own) * 100.0);
        println!("{state:<12}{bytes:>14}{cut:>8.1}%{:>26}{speed:>7.1}x{:>28}{of_trino:>7.1}x", own.seconds, own.trino);
        require(own.answers == before.answers, "an answer has changed")?;
    }
    let after = &later[later.len() - 1];
    require(cut(after) >= LEAST_CUT, "the loop cut under 90% of the bytes")?;
    require(before.seconds.median / after.seconds.median >= LEAST_SPEED, "the workload is not 12 times as fast")
}

/// A server hears the queries, and its worker does the rest.
async fn run_loop(shared: &SharedLake, table: &str, target_file_size: &str, queries: &[String]) -> Result<()> {
    let server = Server::start(shared, "maintenance.interval = '1s'").await?;
    let (session, target) = (server.connect().await?, format!("target_file_size={target_file_size}"));
    for sql in queries {
        session.ask(sql).await?;
    }
    server.command(&["policy", "set", "--for", table, &target, "mode=auto", "quiet_period=0s"])?;
    for _ in 0..PATIENCE_SECONDS {
        let done = session.ask("SELECT operation, reason FROM tidegate.events").await?.rows;
        let reason =
            |operation| done.iter().find(|event| event[0].as_deref() == Some(operation)).map(|event| &event[1]);
        if let (Some(reason), Some(_)) = (reason("compact"), reason("statistics")) {
            println!("{}", reason.as_deref().unwrap_or_default());
            return Ok(());
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
    Err(ErrorKind::TimedOut.error("the worker did not finish"))
}

/// On a new server with no worker, after a round that warms its caches and Trino's.
async fn measure(
    state: String,
    shared: &SharedLake,
    queries: &[String],
    trino: &mut OwnClient,
    rounds: usize,
) -> Result<Measured> {
    eprintln!("measuring: {state}");
    let server = Server::in_role("router", &shared.toml(), &shared.namespace).await?;
    let (session, mut answers, mut ours, mut theirs) = (server.connect().await?, Vec::new(), Vec::new(), Vec::new());
    for sql in queries {
        answers.push(session.ask(sql).await?.rows);
    }
    let read_before = server.bytes_read()?;
    for _ in 0..rounds {
        let mut seconds = 0.0;
        for sql in queries {
            seconds += session.ask(sql).await?.seconds;
        }
        ours.push(seconds);
    }
    let bytes = (server.bytes_read()? - read_before) / (rounds * queries.len()) as u64;
    for _ in 0..=rounds {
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
