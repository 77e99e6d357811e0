//! The learned layout, really written, beside the best sort and the best Z-order and beside its own prediction.

use std::time::Instant;

use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tidegate_lake::scan::ReadSchema;
use tidegate_maintenance::{Maintainer, Request};
use tidegate_model::{ByteSize, Context, ErrorKind, Host, Operation, Predicate, Result};

use super::events::{Events, drift, drifting_kind};
use super::rivals;
use super::subject::{Reading, Subject, read};
use crate::measure::require;
use crate::{snapshots, tpch_table};

const TEST_QUERIES: usize = 400;
/// Until the worker has changed the layout in the stability benchmark.
const DAYS_OF_DRIFT: usize = 31;
const GREATEST_RATIO: f64 = 1.05;
const GREATEST_RATIO_ON_EVENTS: f64 = 0.5;
const GREATEST_ERROR: f64 = 0.2;
const SHIP_MODES: [&str; 7] = ["AIR", "FOB", "MAIL", "RAIL", "REG AIR", "SHIP", "TRUCK"];

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 3_000_000, value_parser = clap::value_parser!(i64).range(10_000..))]
    rows: i64,
    #[arg(long, default_value = "1MiB")]
    target_file_size: String,
    /// How many queries the learner is shown.
    #[arg(long, default_value_t = 600)]
    queries: usize,
}

struct Workload {
    name: &'static str,
    /// The queries that the learner is shown, day by day.
    days: Vec<Vec<String>>,
    unseen: Vec<String>,
    /// The most that it may read of what the best sort reads.
    to_sort: f64,
}

pub async fn run(options: Options) -> Result<()> {
    let tpch = Subject::new("lineitem", Host::system()).await?;
    tpch_table::create(&tpch.lake, &tpch.name, options.rows as f64 / 6e6, 200, Default::default()).await?;
    let (days, unseen) = (vec![tpch_filters(options.queries, 1)], tpch_filters(TEST_QUERIES, 2));
    let workload = Workload { name: "TPC-H filters", days, unseen, to_sort: GREATEST_RATIO };
    let mut verdict = compare(&tpch, workload, &options).await;

    let (events, random) = (Events(options.rows), &mut SmallRng::seed_from_u64(3));
    let (days, unseen) = (vec![events.queries(options.queries, 1)], events.queries(TEST_QUERIES, 2));
    let skewed = Workload { name: "skewed events", days, unseen, to_sort: GREATEST_RATIO_ON_EVENTS };
    let mut of_day = |day: usize, count: usize| {
        let query = |_| events.query(drifting_kind(random, drift(day)), options.rows, random);
        (0..count).map(query).collect::<Vec<_>>()
    };
    let days = (0..DAYS_OF_DRIFT).map(|day| of_day(day, options.queries / 6)).collect();
    let unseen = of_day(DAYS_OF_DRIFT, TEST_QUERIES);
    for workload in [skewed, Workload { name: "drifting events", days, unseen, to_sort: GREATEST_RATIO }] {
        let subject = Subject::new("events", Host::system()).await?;
        let table = events.create(&subject.lake, &subject.name, None).await?;
        events.append(&subject.lake, &table, 0..options.rows, options.rows / 200).await?;
        verdict = verdict.and(compare(&subject, workload, &options).await);
    }
    verdict
}

/// The scans of `lineitem` in Q6, Q12, Q14 and Q19, with parameters in the specification's ranges.
fn tpch_filters(count: usize, seed: u64) -> Vec<String> {
    let mut random = SmallRng::seed_from_u64(seed);
    let query = |number: usize| {
        let (year, month, discount) =
            (random.random_range(1993..=1997), random.random_range(1..=12), random.random_range(2..=9));
        let within = |column: &str, month: u32, length: &str| {
            format!(
                "{column} >= DATE '{year}-{month:02}-01' AND {column} < DATE '{year}-{month:02}-01' + INTERVAL '1 {length}'"
            )
        };
        let (mode, other, quantity) =
            (random.random_range(0..7), random.random_range(1..7), random.random_range(1..=30));
        let (columns, filter) = match number % 4 {
            0 => (
                "sum(l_extendedprice * l_discount)",
                format!(
                    "{} AND l_discount BETWEEN 0.{:02} AND 0.{:02} AND l_quantity < {}",
                    within("l_shipdate", 1, "year"),
                    discount - 1,
                    discount + 1,
                    24 + quantity % 2
                ),
            ),
            1 => (
                "max(l_orderkey), max(l_commitdate), max(l_shipdate)",
                format!(
                    "l_shipmode IN ('{}', '{}') AND {}",
                    SHIP_MODES[mode],
                    SHIP_MODES[(mode + other) % 7],
                    within("l_receiptdate", 1, "year")
                ),
            ),
            2 => ("max(l_partkey), sum(l_extendedprice * (1 - l_discount))", within("l_shipdate", month, "month")),
            _ => (
                "max(l_partkey), sum(l_extendedprice * (1 - l_discount))",
                format!(
                    "l_quantity BETWEEN {quantity} AND {} AND l_shipmode IN ('AIR', 'REG AIR') AND l_shipinstruct = 'DELIVER IN PERSON'",
                    quantity + 10
                ),
            ),
        };
        format!("SELECT {columns} FROM lineitem WHERE {filter}")
    };
    (0..count).map(query).collect()
}

async fn compact(maintainer: &Maintainer, subject: &Subject) -> Result<()> {
    maintainer.maintain(&subject.name, Request { only: vec![Operation::Compact], ..Request::default() }).await.map(drop)
}

async fn compare(subject: &Subject, workload: Workload, options: &Options) -> Result<()> {
    let Workload { name, days, unseen, to_sort } = workload;
    let (original, tests) = (subject.table().await?, subject.plan(&unseen).await?);
    let policy = format!("policy.target_file_size = '{}'\npolicy.bloom_filters = false\n", options.target_file_size);
    let (learner, state) = subject.maintainer(&policy).await?;
    for (days_ago, queries) in days.iter().rev().enumerate() {
        subject.record(&state, queries, days_ago).await?;
    }
    let started = Instant::now();
    let simulation = learner.simulate(&subject.name, None, Request::default()).await?;
    let seconds = started.elapsed().as_secs_f64();
    let chosen = simulation.candidates.iter().find(|candidate| candidate.is_chosen);
    let chosen = chosen.ok_or(&simulation.choice).context(ErrorKind::Internal, "nothing was learned")?;

    println!("\n{name}, after {} queries and a study of {seconds:.1} s", days.concat().len());
    println!("{:>7}{:>8}{:>12}{:>12}{:>15}", "files", "groups", "in files", "in groups", "bytes a query");
    let measure = async |name: &str| {
        let (reading, (files, groups)) =
            (read(&subject.table().await?.current(), &tests).await?, blocks(subject).await?);
        let (in_files, in_groups, bytes) =
            (reading.file_share * 100.0, reading.share * 100.0, ByteSize(reading.bytes / tests.len() as u64));
        println!("{files:>7}{groups:>8}{in_files:>11.1}%{in_groups:>11.1}%{:>15}  {name}", bytes.to_string());
        Result::<_>::Ok((reading, groups))
    };
    measure("as it arrived").await?;
    compact(&learner, subject).await?;
    let (learned, row_groups) = measure(&chosen.layout.to_string()).await?;
    println!("{:>26.1}%{:>11.1}%{:>15}  as predicted", chosen.score.files * 100.0, chosen.score.bytes * 100.0, "");

    let mut rivals: Vec<Reading> = Vec::new();
    for (key, columns) in
        ["sort_by", "zorder_by"].into_iter().zip(rivals::search(&original.current(), &tests, row_groups).await?)
    {
        snapshots::roll_back(&subject.lake, &original).await?;
        compact(&subject.maintainer(&format!("{policy}policy.{key} = {columns:?}")).await?.0, subject).await?;
        rivals.push(measure(&format!("{key} {}", columns.join(", "))).await?.0);
    }
    let [of_sort, of_zorder] = [&rivals[0], &rivals[1]].map(|rival| learned.bytes as f64 / rival.bytes as f64);
    let errors = [chosen.score.files / learned.file_share, chosen.score.bytes / learned.share].map(|ratio| ratio - 1.0);
    println!("it reads {of_sort:.2}x the best sort's bytes and {of_zorder:.2}x the best Z-order's");
    println!("its predictions are off by {:+.0}% and {:+.0}%", errors[0] * 100.0, errors[1] * 100.0);
    require(of_sort <= to_sort && of_zorder <= GREATEST_RATIO, "the learned layout reads too much")?;
    require(errors.iter().all(|error| error.abs() <= GREATEST_ERROR), "a prediction is off by over 20%")
}

/// The table's files and row groups.
async fn blocks(subject: &Subject) -> Result<(usize, usize)> {
    let version = subject.table().await?.current();
    let (schema, tasks, mut groups) =
        (ReadSchema::new(&version.table, &version.schema)?, version.plan_files(&Predicate::Unknown).await?.tasks, 0);
    for task in &tasks {
        groups += schema.row_groups(&task.data, &[]).await?.len();
    }
    Ok((tasks.len(), groups))
}
