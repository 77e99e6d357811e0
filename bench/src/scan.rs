//! TPC-H through the Iceberg scan, beside DataFusion's listing table on the same Parquet files.

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow::util::display::array_value_to_string;
use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl};
use datafusion::execution::SessionState;
use futures::TryStreamExt;
use tidegate_cli::tpch;
use tidegate_engines::Embedded;
use tidegate_lake::{Lake, Table};
use tidegate_model::{Context, ErrorKind, Host, Namespace, Result, TableName};
use tidegate_sql::{Planner, Source, TableReference, Tables, to_error};

use crate::lake_tables::LakeTables;
use crate::measure::{Timings, require};
use crate::site::{self, CATALOG, NAMESPACE, Site};
use crate::tpch_table;

const GREATEST_RATIO: f64 = 1.15;

#[derive(clap::Args)]
pub struct Options {
    #[arg(long, default_value_t = 1.0)]
    scale: f64,
    /// The number of files of each table but region and nation.
    #[arg(long, default_value_t = 4)]
    files: i32,
    #[arg(long, default_value = "5")]
    rounds: NonZeroUsize,
    /// Also print both physical plans of these queries, with their metrics.
    #[arg(long, value_name = "NUMBER", value_delimiter = ',')]
    explain: Vec<usize>,
}

struct BareTables(HashMap<&'static str, Arc<dyn TableProvider>>);

#[async_trait]
impl Tables for BareTables {
    async fn resolve(&self, table: &TableReference) -> Result<Source> {
        let name = table.name.join(".");
        let provider = self.0.get(name.as_str()).cloned();
        provider.map(Source::View).ok_or_else(|| ErrorKind::UndefinedTable.error(format!("TPC-H has no table {name}")))
    }
}

pub async fn run(options: Options) -> Result<()> {
    let (site, host) = (Site::new()?, Host::system());
    let config = site.config("")?;
    let (iceberg, mut bare) = (LakeTables(Lake::open(&config, host.clone())?), BareTables(HashMap::new()));
    iceberg.0.catalog(CATALOG)?.create_namespace(&Namespace::from_dotted(NAMESPACE), Default::default()).await?;
    let session = tidegate_sql::session_state(Arc::default());
    for name in tpch::TABLES {
        let full_name = TableName::new(CATALOG, NAMESPACE, name);
        let table = tpch_table::create(&iceberg.0, &full_name, options.scale, options.files, HashMap::new()).await?;
        bare.0.insert(name, listing_table(&table, &session).await.map_err(to_error)?);
    }
    let settings = config.engines.values().next().ok_or_else(|| ErrorKind::Config.error("there is no engine"))?;
    let (planner, engine) = (Planner::default(), Embedded::new(settings)?);
    let answer = async |tables: &dyn Tables, sql: &str| -> Result<(f64, Vec<RecordBatch>)> {
        let started = Instant::now();
        let batches = engine.run(&site::plan(&planner, tables, &host, sql).await?).await?.try_collect().await?;
        Ok((started.elapsed().as_secs_f64(), batches))
    };

    let line = |name: &str, [peer, ours]: [f64; 2]| {
        println!("{name:<8}{:>10.1} ms{:>10.1} ms{:>8.2}x", peer * 1e3, ours * 1e3, ours / peer);
    };
    println!("TPC-H at scale {}, DataFusion {}", options.scale, datafusion::DATAFUSION_VERSION);
    println!("{:<8}{:>13}{:>13}{:>9}", "query", "bare Parquet", "Iceberg", "ratio");
    let (sides, mut totals): ([&dyn Tables; 2], _) = ([&bare, &iceberg], [0.0; 2]);
    for (number, sql) in (1..).zip(tpch::queries(options.scale)) {
        // These two runs also warm the caches.
        let (expected, found) = (rows(&answer(&bare, &sql).await?.1)?, rows(&answer(&iceberg, &sql).await?.1)?);
        require(!expected.is_empty() && found == expected, &format!("query {number} has no rows, or different ones"))?;
        let mut seconds = [Vec::new(), Vec::new()];
        for round in 0..options.rounds.get() {
            for side in [round % 2, 1 - round % 2] {
                seconds[side].push(answer(sides[side], &sql).await?.0);
            }
        }
        let medians = seconds.map(|seconds| Timings::of(seconds).median);
        totals = [totals[0] + medians[0], totals[1] + medians[1]];
        line(&number.to_string(), medians);
        for tables in sides.into_iter().filter(|_| options.explain.contains(&number)) {
            println!("{}", engine.explain(&site::plan(&planner, tables, &host, &sql).await?, true).await?);
        }
    }
    line("all", totals);
    require(
        totals[1] <= totals[0] * GREATEST_RATIO,
        &format!("the Iceberg scan takes over {GREATEST_RATIO} times as long"),
    )
}

/// The table's data folder, as DataFusion's `register_parquet` would set it up.
async fn listing_table(table: &Table, session: &SessionState) -> datafusion::error::Result<Arc<dyn TableProvider>> {
    let folder = ListingTableUrl::parse(format!("{}/data/", table.metadata().location()))?;
    let format = ParquetFormat::default().with_options(session.default_table_options().parquet);
    let options = ListingOptions::new(Arc::new(format)).with_session_config_options(session.config());
    let schema = options.infer_schema(session, &folder).await?;
    let config = ListingTableConfig::new(folder).with_listing_options(options).with_schema(schema);
    let statistics = session.runtime_env().cache_manager.get_file_statistic_cache();
    Ok(Arc::new(ListingTable::try_new(config)?.with_cache(statistics)))
}

/// Sorted, since a query's order leaves ties open.
fn rows(batches: &[RecordBatch]) -> Result<Vec<Vec<String>>> {
    let row =
        |batch: &RecordBatch, row| batch.columns().iter().map(|column| array_value_to_string(column, row)).collect();
    let rows = batches.iter().flat_map(|batch| (0..batch.num_rows()).map(move |index| row(batch, index)));
    let mut rows = rows.collect::<Result<Vec<Vec<String>>, _>>().context(ErrorKind::Internal, "cannot show a row")?;
    rows.sort();
    Ok(rows)
}
