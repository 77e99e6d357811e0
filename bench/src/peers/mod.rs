//! The router and the compactor, each beside the tools that people would use instead.

mod compaction;
mod deciding;
mod lookups;
mod pgbench;
mod rewriters;
mod score;
mod slow_store;
mod streaming;
mod tpch;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::sync::Arc;

use clap::ValueEnum;
use tidegate_lake::Table;
use tidegate_model::Result;

use crate::duckdb::{DuckDb, quoted};
use crate::rig::Venue;
use crate::server::{Server, tidegate};
use crate::{measure, tpch_table};
use score::Score;

/// Small enough for a table at scale 1 to give Spark a task for each of two cores.
const TARGET_FILE_BYTES: u64 = 100 << 20;
/// Of about 1 MB each.
const FILES_PER_SCALE: f64 = 200.0;
/// Of about 15 MB each.
const LARGE_FILES_PER_SCALE: f64 = 13.0;
const SORT_KEY: &str = "l_partkey";

#[derive(clap::Args)]
pub struct Options {
    /// By default, all.
    works: Vec<Work>,
    /// The rig's folder.
    #[arg(long, default_value = "/var/tmp/tidegate-rig")]
    rig: PathBuf,
    #[arg(long)]
    libduckdb: PathBuf,
    /// Where pip has installed duckdb-extension-avro, -httpfs and -iceberg.
    #[arg(long)]
    duckdb_extensions: PathBuf,
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    #[arg(long, default_value = "3")]
    rounds: NonZeroUsize,
    /// For the work at ten times the scale.
    #[arg(long, default_value = "1")]
    large_rounds: NonZeroUsize,
    /// Peers to leave out.
    #[arg(long, value_name = "PEER", value_delimiter = ',')]
    without: Vec<Peer>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Work {
    Pack,
    PackLarge,
    Sort,
    SortLarge,
    Deletes,
    Pgbench,
    Deciding,
    Lookups,
    Tpch,
    Streaming,
    SlowStore,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Peer {
    Spark,
    Trino,
}

struct Contest<'a> {
    options: &'a Options,
    venue: &'a Venue,
    score: Score,
}

pub async fn run(options: Options) -> Result<()> {
    let mut contest_score = Score::default();
    let is_chosen = |work: &&Work| options.works.is_empty() || options.works.contains(work);
    for work in Work::value_variants().iter().filter(is_chosen) {
        let contest = async |venue: &Venue| {
            let mut contest = Contest { options: &options, venue, score: std::mem::take(&mut contest_score) };
            match work {
                Work::Pack => contest.pack().await,
                Work::PackLarge => contest.pack_large().await,
                Work::Sort => contest.sort().await,
                Work::SortLarge => contest.sort_large().await,
                Work::Deletes => contest.deletes().await,
                Work::Pgbench => contest.pgbench().await,
                Work::Deciding => contest.deciding().await,
                Work::Lookups => contest.lookups().await,
                Work::Tpch => contest.tpch().await,
                Work::Streaming => contest.streaming().await,
                Work::SlowStore => contest.slow_store().await,
            }?;
            Ok(contest.score)
        };
        contest_score = Venue::with(&options.rig, contest).await?;
    }
    contest_score.verdict()
}

impl Contest<'_> {
    fn has(&self, peer: Peer) -> bool {
        !self.options.without.contains(&peer)
    }

    fn small_files(&self) -> i32 {
        (self.options.scale * FILES_PER_SCALE) as i32
    }

    fn large_files(&self) -> i32 {
        (self.options.scale * LARGE_FILES_PER_SCALE).max(6.0) as i32
    }

    /// TPC-H's `lineitem` under this name. `is_local` keeps its data files off MinIO.
    async fn lineitem(&self, name: &str, (scale, files): (f64, i32), is_local: bool) -> Result<Arc<Table>> {
        let mut properties = if is_local { self.venue.local_files(name) } else { HashMap::new() };
        properties.extend([
            ("write.parquet.compression-codec".into(), "zstd".into()),
            ("write.parquet.compression-level".into(), "1".into()),
            ("write.target-file-size-bytes".into(), TARGET_FILE_BYTES.to_string()),
        ]);
        tpch_table::create_as("lineitem", &self.venue.lake, &self.venue.name(name), (scale, files), properties).await
    }

    /// A `lineitem` of small files after tidegate has sorted it.
    async fn maintained(&self) -> Result<Arc<Table>> {
        let table = self.lineitem("lineitem", (self.options.scale, self.small_files()), true).await?;
        measure::child(&mut self.compaction(&table, &self.venue.shared.toml(), true)?)?;
        self.venue.lake.fresh_table(&table.name).await
    }

    /// `tidegate maintain` with a new state store. `toml` has the catalog.
    fn compaction(&self, table: &Table, toml: &str, sorts: bool) -> Result<std::process::Command> {
        let layout = if sorts { format!("sort_by = ['{SORT_KEY}']") } else { "layout = 'bin_pack'".into() };
        let (folder, store) = (self.venue.site.path().display(), self.venue.lake.host().entropy.uuid());
        let config = self.venue.site.write(
            "compactor.toml",
            &format!(
                "state.url = 'sqlite://{folder}/{store}.db'\nmaintenance.spill_dir = '{folder}'\npolicy.{layout}\n{toml}"
            ),
        )?;
        let mut command = tidegate()?;
        command.args(["maintain", &table.name.to_string(), "--only", "compact", "--config"]).arg(config);
        Ok(command)
    }

    async fn server(&self, toml: &str) -> Result<Server> {
        Server::start(&self.venue.shared, toml).await
    }

    /// With a view of each table's metadata file, through its Iceberg extension.
    fn duckdb_over(&self, tables: &[Arc<Table>]) -> Result<DuckDb> {
        let mut duckdb = DuckDb::open(&self.options.libduckdb)?;
        let version = duckdb.run("SELECT version()")?.unwrap_or_default();
        for name in ["avro", "httpfs", "iceberg"] {
            let file = format!("duckdb_extension_{name}/extensions/{version}/{name}.duckdb_extension");
            duckdb.run(&format!("LOAD {}", quoted(&self.options.duckdb_extensions.join(file).to_string_lossy())))?;
        }
        let [endpoint, key, secret, region] = ["endpoint", "access_key_id", "secret_access_key", "region"]
            .map(|key| quoted(self.venue.shared.rig.s3(key).trim_start_matches("http://")));
        duckdb.run(&format!(
            "CREATE SECRET (TYPE s3, ENDPOINT {endpoint}, KEY_ID {key}, SECRET {secret}, REGION {region}, \
             URL_STYLE 'path', USE_SSL false)"
        ))?;
        duckdb.run("SET parquet_metadata_cache = true")?;
        duckdb.run("SET enable_http_metadata_cache = true")?;
        for table in tables {
            let metadata = quoted(table.loaded.metadata_location.as_deref().unwrap_or_default());
            duckdb.run(&format!("CREATE VIEW {} AS FROM iceberg_scan({metadata})", table.name.table))?;
        }
        Ok(duckdb)
    }
}

/// Of the thirty or so rows with one key. No two numbers give the same text.
fn lookup(table: &str, scale: f64, number: usize) -> String {
    let key = number * 7919 % (200_000.0 * scale) as usize + 1;
    format!("SELECT l_orderkey, l_quantity, l_shipdate FROM {table} WHERE {SORT_KEY} = {key}")
}
