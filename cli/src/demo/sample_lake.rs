//! A lake as streaming ingestion leaves it: one small file for each commit, in order of arrival.

use std::sync::Arc;

use arrow::array::RecordBatch;
use iceberg::TableCreation;
use tidegate_lake::Lake;
use tidegate_lake::types::table_schema;
use tidegate_lake::write::TableWriter;
use tidegate_model::{Context, ErrorKind, Namespace, Result, TableName};
use tokio::task::JoinSet;

use super::event_stream;
use crate::tpch;

pub struct Size {
    pub tpch_scale: f64,
    /// For each of the tables that the dashboard filters.
    pub commits: i32,
    pub events_per_commit: i64,
    pub target_file_size: &'static str,
    /// How often the dashboard sends each of its queries.
    pub refreshes: u64,
}

pub const SIZE: Size = if cfg!(debug_assertions) {
    Size { tpch_scale: 0.01, commits: 80, events_per_commit: 1_000, target_file_size: "96KiB", refreshes: 15 }
} else {
    Size { tpch_scale: 0.2, commits: 200, events_per_commit: 10_000, target_file_size: "1MiB", refreshes: 50 }
};

pub const CUSTOMERS: i64 = (150_000.0 * SIZE.tpch_scale) as i64;

/// A file size that no commit reaches.
const ONE_FILE: u64 = 256 << 20;

/// Returns the number of commits.
pub async fn write(lake: &Arc<Lake>) -> Result<i32> {
    let name = |namespace, table| TableName::new(lake.default_catalog(), namespace, table);
    for namespace in ["tpch", "web"] {
        let catalog = lake.catalog(lake.default_catalog())?;
        catalog.create_namespace(&Namespace::from_dotted(namespace), Default::default()).await?;
    }
    let mut tables = JoinSet::new();
    tables.spawn(ingest(lake.clone(), name("web", "events"), SIZE.commits, event_stream::batches));
    for table in tpch::TABLES {
        let commits = if matches!(table, "orders" | "lineitem") { SIZE.commits } else { 1 };
        let rows = move |commit| tpch::batches(table, SIZE.tpch_scale, commit, commits);
        tables.spawn(ingest(lake.clone(), name("tpch", table), commits, rows));
    }
    let mut commits = 0;
    while let Some(written) = tables.join_next().await {
        commits += written.context(ErrorKind::Internal, "writing the sample lake")??;
    }
    Ok(commits)
}

async fn ingest(
    lake: Arc<Lake>,
    name: TableName,
    commits: i32,
    rows_of_commit: impl Fn(i32) -> Result<Vec<RecordBatch>>,
) -> Result<i32> {
    let mut batches = rows_of_commit(1)?;
    let first = batches.first().ok_or_else(|| ErrorKind::Internal.error(format!("no sample rows for {name}")))?;
    let creation = TableCreation::builder().name(name.table.clone()).schema(table_schema(&first.schema())?).build();
    let mut table = lake.stage_table(&name, creation).await?;
    for commit in 1..=commits {
        if commit > 1 {
            batches = rows_of_commit(commit)?;
        }
        let mut writer = TableWriter::new(&table.current(), ONE_FILE, lake.host())?;
        for batch in &batches {
            writer.write(batch).await?;
        }
        table = lake.append(&table, &writer.finish().await?).await?;
    }
    Ok(commits)
}
