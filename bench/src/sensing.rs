//! The worker's sensing of many tables, beside that of a tenth as many.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use chrono::DateTime;
use futures::{StreamExt, TryStreamExt, stream};
use tidegate_config::Config;
use tidegate_lake::Lake;
use tidegate_maintenance::{Maintainer, Worker};
use tidegate_model::{ByteSize, Host, Namespace, Result, TableName};
use tidegate_state::State;

use crate::measure::{Ratio, Timings, high_water_mark, require};
use crate::placeholder;
use crate::site::{Ahead, CATALOG, Site};

const COMMITS: u64 = 5;
const FILES_PER_COMMIT: u64 = 20;
const TABLES_PER_NAMESPACE: usize = 100;
/// For ten times the tables.
const GREATEST_GROWTH: f64 = 12.5;
const MEMORY_LIMIT: ByteSize = ByteSize::mib(512);

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value = "2000")]
    tables: NonZeroUsize,
    #[arg(long, default_value = "7")]
    rounds: NonZeroUsize,
}

pub async fn run(options: Options) -> Result<()> {
    let counts = [options.tables.get().div_ceil(10), options.tables.get()];
    let sites = [fill(counts[0]).await?, fill(counts[1]).await?];
    let mut seconds: [[Vec<f64>; 2]; 2] = Default::default();
    for round in 0..options.rounds.get() {
        for (size, site) in sites.iter().enumerate() {
            // A new state store each time, so that every verdict and plan is saved.
            let mut config = site.config("")?;
            config.state.url = tidegate_config::DatabaseUrl::Sqlite(site.path().join(format!("state{round}.db")));
            for (kind, taken) in sense(&config, counts[size]).await?.into_iter().enumerate() {
                seconds[kind][size].push(taken);
            }
        }
    }
    println!("{:<20}{:>28}{:>28}{:>26}", "tables", counts[0], counts[1], "growth");
    let mut worst = 0f64;
    for (name, [few, many]) in ["first round", "nothing changed"].into_iter().zip(seconds) {
        let growth = Ratio::of(&many, &few);
        println!("{name:<20}{:>28.3}{:>28.3}{growth:>26}", Timings::of(few), Timings::of(many));
        worst = worst.max(growth.median);
    }
    let memory = high_water_mark(std::process::id()).unwrap_or(MEMORY_LIMIT);
    println!("peak memory {memory}");
    require(memory < MEMORY_LIMIT, "it takes 512 MiB or more")?;
    require(worst <= GREATEST_GROWTH, "sensing grows faster than the number of tables")
}

pub async fn fill(tables: usize) -> Result<Site> {
    let site = Site::new()?;
    let lake = Lake::open(&site.config("cache.metadata = '16MiB'")?, Host::system())?;
    let namespace = |table: usize| format!("n{}", table / TABLES_PER_NAMESPACE);
    for first in (0..tables).step_by(TABLES_PER_NAMESPACE) {
        lake.catalog(CATALOG)?.create_namespace(&Namespace::from_dotted(&namespace(first)), Default::default()).await?;
    }
    let create = async |number: usize| {
        let table =
            placeholder::create(&lake, &TableName::new(CATALOG, &namespace(number), &format!("t{number}")), None)
                .await?;
        for commit in 0..COMMITS {
            let numbers = commit * FILES_PER_COMMIT..(commit + 1) * FILES_PER_COMMIT;
            lake.append(&table, &numbers.map(|file| placeholder::entry(&table, file)).collect::<Vec<_>>()).await?;
        }
        Result::<()>::Ok(())
    };
    stream::iter(0..tables).map(create).buffer_unordered(8).try_collect::<()>().await?;
    Ok(site)
}

/// The seconds of a new worker's first round, and of one in which it asks about every table again.
async fn sense(config: &Config, tables: usize) -> Result<[f64; 2]> {
    let clock = Arc::new(Ahead::default());
    let host = Host { clock: clock.clone(), ..Host::system() };
    let state = State::open(&config.state, host.clone()).await?;
    let mut worker = Worker::new(&Maintainer::new(config, Arc::new(Lake::open(config, host)?), state.clone()));
    let mut seconds = [0.0; 2];
    for taken in &mut seconds {
        let started = Instant::now();
        worker.sense().await;
        *taken = started.elapsed().as_secs_f64();
        clock.pass(10);
    }
    let verdicts = state.health_since(DateTime::UNIX_EPOCH).await?;
    let is_whole = verdicts.iter().all(|verdict| verdict.profile.data_files == COMMITS * FILES_PER_COMMIT);
    require(verdicts.len() == tables && is_whole, "not every table was assessed")?;
    Ok(seconds)
}
