//! The worker over simulated weeks: how often it changes a layout, and how often it rewrites each row.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tidegate_lake::scan::ReadSchema;
use tidegate_lake::summary;
use tidegate_lake::write::FileFormat;
use tidegate_maintenance::Worker;
use tidegate_model::{Host, Predicate, Result};
use tidegate_state::State;

use super::events::{Events, drift, drifting_kind};
use super::subject::{Subject, read};
use crate::measure::require;
use crate::site::Ahead;

/// The `iceberg` crate stamps the commits of the other operations with the real time.
const POLICY: &str = "policy = { mode = 'auto', target_file_size = '128KiB', quiet_period = '0s', bloom_filters = false, \
                      expire = false, orphans = false, statistics = false }";
const DAYS: usize = 60;
const QUERIES_PER_DAY: usize = 200;
const APPENDS_PER_DAY: usize = 4;
const MOST_REWRITES: u8 = 3;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 750_000, value_parser = clap::value_parser!(i64).range(10_000..))]
    rows: i64,
}

struct Weeks {
    subject: Subject,
    events: Events,
    clock: Arc<Ahead>,
    worker: Worker,
    state: State,
    random: SmallRng,
    arrived: i64,
}

pub async fn run(options: Options) -> Result<()> {
    let drifts = changes("drifts", options.rows, drift).await?;
    let swings = changes("swings", options.rows, |day| (day / 4 % 2) as f64).await?;
    let rewrites = steady(options.rows).await?;
    require(drifts == 1, "the drifting workload did not change the layout exactly once")?;
    require(swings == 1, "the swinging workload did not settle on one layout for both its phases")?;
    require(rewrites <= MOST_REWRITES, "a row was rewritten over three times")
}

/// `later` gives each day's share of the later two kinds of queries. Counts the changes after the first layout.
async fn changes(verb: &str, rows: i64, later: impl Fn(usize) -> f64) -> Result<usize> {
    let mut weeks = Weeks::start(rows, rows).await?;
    let mut goals = Vec::new();
    println!("\na workload that {verb}");
    for day in 0..DAYS {
        let queries = weeks.queries(QUERIES_PER_DAY, |random| drifting_kind(random, later(day)));
        let before = weeks.subject.table().await?.current();
        weeks.pass(&queries, 24 * 60).await?;
        let table = weeks.subject.table().await?;
        let goal = table.ancestry().find_map(|snapshot| summary::text(snapshot, "tidegate.layout")).map(str::to_owned);
        if goal.is_some() && goal.as_ref() != goals.last() {
            let unseen = weeks.queries(QUERIES_PER_DAY, |random| drifting_kind(random, later(day)));
            let before = read(&before, &weeks.subject.plan(&unseen).await?).await?.share * 100.0;
            println!(
                "  day {day:>2}: {}; queries read {before:.1}% before, {:.1}% after",
                goal.as_deref().unwrap_or_default(),
                weeks.share_read(&unseen).await?
            );
            goals.extend(goal);
        }
    }
    println!("  {} changes after the first layout, in {DAYS} days", goals.len().saturating_sub(1));
    Ok(goals.len().saturating_sub(1))
}

/// Starts with a tenth of the rows. Gives the most times that one was rewritten.
async fn steady(rows: i64) -> Result<u8> {
    let (mut weeks, mut seen, mut rewrites) =
        (Weeks::start(rows, rows / 10).await?, HashSet::new(), vec![0u8; rows as usize]);
    let appends = DAYS * APPENDS_PER_DAY;
    let (batch, any_kind) =
        ((rows - weeks.arrived) / appends as i64, |random: &mut SmallRng| random.random_range(0..4));
    for _ in 0..appends {
        let queries = weeks.queries(QUERIES_PER_DAY / APPENDS_PER_DAY, any_kind);
        weeks.pass(&queries, 24 * 60 / APPENDS_PER_DAY as i64).await?;
        let table = weeks.subject.table().await?;
        for snapshot in
            table.ancestry().filter(|snapshot| summary::text(snapshot, "tidegate.operation") == Some("compact"))
        {
            if !seen.insert(snapshot.snapshot_id()) {
                break;
            }
            let version = table.at(snapshot);
            let (schema, format) = (ReadSchema::new(&table, &version.schema)?, FileFormat::new(&version)?);
            let tasks = version.plan_files(&Predicate::Unknown).await?.tasks;
            for task in tasks.iter().filter(|task| task.data.snapshot_id == snapshot.snapshot_id()) {
                let mut reader = schema.read(&task.data, &format.arrow_schema, None).await?;
                while let Some(batch) = reader.next_batch().await? {
                    batch["event_id"]
                        .as_primitive::<Int64Type>()
                        .values()
                        .iter()
                        .for_each(|id| rewrites[*id as usize] += 1);
                }
            }
        }
        weeks.events.append(&weeks.subject.lake, &table, weeks.arrived..weeks.arrived + batch, batch).await?;
        weeks.arrived += batch;
    }
    let unseen = weeks.queries(QUERIES_PER_DAY, any_kind);
    let (most, mean) = (
        rewrites.iter().max().copied().unwrap_or(0),
        rewrites.iter().map(|count| f64::from(*count)).sum::<f64>() / weeks.arrived as f64,
    );
    println!("\na steady workload, with {appends} appends of {batch} rows");
    println!("  {} compactions rewrote a row {mean:.2} times on average, and {most} at most", seen.len());
    println!("  queries read {:.1}% at the end", weeks.share_read(&unseen).await?);
    Ok(most)
}

impl Weeks {
    async fn start(rows: i64, arrived: i64) -> Result<Self> {
        let clock = Arc::new(Ahead::default());
        let (subject, events) =
            (Subject::new("events", Host { clock: clock.clone(), ..Host::system() }).await?, Events(rows));
        let table = events.create(&subject.lake, &subject.name, None).await?;
        events.append(&subject.lake, &table, 0..arrived, rows / 300).await?;
        let (maintainer, state) = subject.maintainer(POLICY).await?;
        Ok(Self {
            subject,
            events,
            clock,
            worker: Worker::new(&maintainer),
            state,
            random: SmallRng::seed_from_u64(1),
            arrived,
        })
    }

    fn queries(&mut self, count: usize, kind: impl Fn(&mut SmallRng) -> usize) -> Vec<String> {
        (0..count).map(|_| self.events.query(kind(&mut self.random), self.arrived, &mut self.random)).collect()
    }

    /// In percent.
    async fn share_read(&self, queries: &[String]) -> Result<f64> {
        Ok(read(&self.subject.table().await?.current(), &self.subject.plan(queries).await?).await?.share * 100.0)
    }

    async fn pass(&mut self, queries: &[String], minutes: i64) -> Result<()> {
        self.subject.record(&self.state, queries, 0).await?;
        self.state.trim_queries().await?;
        self.worker.round().await;
        self.clock.pass(minutes);
        Ok(())
    }
}
