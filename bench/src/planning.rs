//! Planning a lookup on a warm table of many files, beside PyIceberg's `plan_files`.

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Instant;

use iceberg::TableCreation;
use iceberg::spec::{NestedField, PrimitiveType, Schema, Transform, UnboundPartitionSpec};
use tidegate_lake::manifest::{ColumnMetrics, FileEntry, Metrics};
use tidegate_lake::partition::Partition;
use tidegate_lake::{Lake, Table};
use tidegate_model::{ByteSize, Context, ErrorKind, Host, Result, TableName, Value};
use tidegate_sql::Planner;

use crate::lake_tables::LakeTables;
use crate::measure::{Timings, require};
use crate::site::{self, CATALOG, NAMESPACE, Site};

const GREATEST_RATIO: f64 = 0.1;
const ROWS_PER_FILE: i64 = 100_000;
/// Each batch is one commit, one manifest and one partition.
const FILES_PER_BATCH: i64 = 500;
const COLUMNS: [&str; 10] = ["id", "batch", "a", "b", "c", "d", "e", "f", "g", "h"];

#[derive(clap::Args)]
pub struct Options {
    /// A Python that has pyiceberg and pyarrow.
    #[arg(long)]
    python: PathBuf,
    #[arg(long, default_value_t = 50_000, value_parser = clap::value_parser!(i64).range(1..))]
    files: i64,
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
}

/// How long a lookup took, and the files that it chose.
struct Planned {
    timings: Timings,
    files: Vec<String>,
}

pub async fn run(options: Options) -> Result<()> {
    let site = Site::new()?;
    let config = site.config("")?;
    let table = create(&Lake::open(&config, Host::system())?, options.files).await?;
    let file = options.files / 2;
    let by_id = format!("id = {}", file * ROWS_PER_FILE + 1);
    let by_partition = format!("batch = {} AND {by_id}", file / FILES_PER_BATCH);

    let tables = LakeTables(Lake::open(&config, Host::system())?);
    println!("{} files\n{:<24}{:>13}{:>13}{:>10}", options.files, "lookup", "PyIceberg", "tidegate", "ratio");
    let (mut worst_ratio, mut fullest) = (0f64, 0);
    for (name, filter) in [("by id", &by_id), ("by partition and id", &by_partition)] {
        let (peer, ours) =
            (with_pyiceberg(&options, &table, filter)?, plan(&tables, filter, &options, &mut fullest).await?);
        require(ours.files.len() == 1 && ours.files == peer.files, "the files differ from PyIceberg's")?;
        let [peer, ours] = [peer, ours].map(|planned| planned.timings.median * 1e3);
        println!("{name:<24}{peer:>10.1} ms{ours:>10.2} ms{:>9.4}x", ours / peer);
        worst_ratio = worst_ratio.max(ours / peer);
    }

    println!("\n{:<24}{:>13}{:>13}", "metadata cache limit", "most cached", "by id");
    for limit in [config.cache.metadata.0, fullest / 4] {
        let tables = LakeTables(Lake::open(&site.config(&format!("cache.metadata = {limit}"))?, Host::system())?);
        let mut fullest = 0;
        let Planned { timings, files } = plan(&tables, &by_id, &options, &mut fullest).await?;
        let [limit_text, size_text] = [limit, fullest].map(|bytes| ByteSize(bytes).to_string());
        println!("{limit_text:<24}{size_text:>13}{:>10.2} ms", timings.median * 1e3);
        require(files.len() == 1, "the lookup did not find its one file")?;
        require(fullest <= limit, "the metadata cache is over its limit")?;
    }
    require(worst_ratio < GREATEST_RATIO, "planning takes over a tenth of PyIceberg's time")
}

/// Raises `fullest` to the most that the metadata cache held after any round.
async fn plan(tables: &LakeTables, filter: &str, options: &Options, fullest: &mut u64) -> Result<Planned> {
    let (planner, sql) = (Planner::default(), format!("SELECT * FROM events WHERE {filter}"));
    let (mut seconds, mut files) = (Vec::new(), Vec::new());
    for _ in 0..=options.rounds.get() {
        let started = Instant::now();
        let plan = site::plan(&planner, tables, tables.0.host(), &sql).await?;
        files = plan.scans.iter().flat_map(|scan| &scan.files.tasks).map(|task| task.data.path.clone()).collect();
        seconds.push(started.elapsed().as_secs_f64());
        *fullest = tables.0.metadata_cache_size().await.max(*fullest);
    }
    // The first round only warms the caches.
    Ok(Planned { timings: Timings::of(seconds.split_off(1)), files })
}

fn with_pyiceberg(options: &Options, table: &Table, filter: &str) -> Result<Planned> {
    let mut command = Command::new(&options.python);
    command.args(["-c", include_str!("plan_files.py")]).args(&table.loaded.metadata_location);
    let output = command.args([filter, &options.rounds.to_string()]).stderr(Stdio::inherit()).output();
    let output = output.context(ErrorKind::Io, options.python.display())?;
    require(output.status.success(), "PyIceberg failed")?;
    let text = String::from_utf8_lossy(&output.stdout);
    let mut lines = text.lines();
    let seconds = lines.next().unwrap_or_default().split(' ').map(str::parse).collect::<Result<_, _>>();
    let timings = Timings::of(seconds.context(ErrorKind::Internal, "PyIceberg's timings")?);
    Ok(Planned { timings, files: lines.map(str::to_owned).collect() })
}

/// A table of real manifests, whose data files do not exist: planning opens none.
async fn create(lake: &Lake, files: i64) -> Result<Arc<Table>> {
    let name = TableName::new(CATALOG, NAMESPACE, "events");
    lake.catalog(CATALOG)?.create_namespace(&name.namespace, Default::default()).await?;
    let fields =
        (1..).zip(COLUMNS).map(|(id, name)| NestedField::optional(id, name, PrimitiveType::Long.into()).into());
    let schema = Schema::builder().with_fields(fields).build().context(ErrorKind::Internal, "the schema")?;
    let spec = UnboundPartitionSpec::builder().add_partition_field(2, "batch", Transform::Identity);
    let spec = spec.context(ErrorKind::Internal, "the partition spec")?.build();
    let creation = TableCreation::builder().name(name.table.clone()).schema(schema).partition_spec(spec).build();
    let mut table = lake.stage_table(&name, creation).await?;
    for first in (0..files).step_by(FILES_PER_BATCH as usize) {
        let batch: Vec<_> = (first..files.min(first + FILES_PER_BATCH)).map(|number| entry(&table, number)).collect();
        table = lake.append(&table, &batch).await?;
    }
    Ok(table)
}

fn entry(table: &Table, number: i64) -> Arc<FileEntry> {
    let (batch, first_id) = (number / FILES_PER_BATCH, number * ROWS_PER_FILE);
    let bounds = COLUMNS.map(|column| match column {
        "id" => [first_id, first_id + ROWS_PER_FILE - 1].map(i64::to_le_bytes),
        "batch" => [batch, batch].map(i64::to_le_bytes),
        _ => [-number, number].map(i64::to_le_bytes),
    });
    let columns = bounds.iter().map(|[lower, upper]| ColumnMetrics {
        size: Some(400_000),
        values: Some(ROWS_PER_FILE as u64),
        nulls: Some(0),
        nans: None,
        lower: Some(lower),
        upper: Some(upper),
    });
    let path = format!("{}/data/batch={batch}/{number:08}.parquet", table.metadata().location());
    let partition = Partition { spec_id: 0, values: vec![Some(Value::Int(batch.into()))] };
    let file = FileEntry::new_data_file(path, partition, ROWS_PER_FILE as u64, 4_000_000);
    Arc::new(FileEntry { metrics: Metrics::new((1..).zip(columns)), ..file })
}
