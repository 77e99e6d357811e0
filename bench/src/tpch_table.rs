//! A TPC-H table as an Iceberg table of several files.

use std::collections::HashMap;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::TableCreation;
use tidegate_cli::tpch;
use tidegate_lake::write::TableWriter;
use tidegate_lake::{Lake, Table, types};
use tidegate_model::{Context, ErrorKind, Result, TableName};

/// `name` ends in the table's name in TPC-H.
pub async fn create(
    lake: &Lake,
    name: &TableName,
    scale: f64,
    files: i32,
    properties: HashMap<String, String>,
) -> Result<Arc<Table>> {
    create_as(&name.table, lake, name, (scale, files), properties).await
}

/// The same under any name.
pub async fn create_as(
    tpch_name: &str,
    lake: &Lake,
    name: &TableName,
    (scale, files): (f64, i32),
    properties: HashMap<String, String>,
) -> Result<Arc<Table>> {
    let first = tpch::batches(tpch_name, scale, 1, files.max(100))?.pop();
    let first = first.ok_or_else(|| ErrorKind::Config.error("the scale is too small for so many files"))?;
    let schema = types::table_schema(&first.schema())?;
    let creation = TableCreation::builder().name(name.table.clone()).schema(schema).properties(properties).build();
    let table = lake.stage_table(name, creation).await?;
    let write = |number| {
        let (writer, tpch_name) = (TableWriter::new(&table.current(), u64::MAX, lake.host()), tpch_name.to_owned());
        tokio::spawn(async move {
            let mut writer = writer?;
            for batch in tpch::batches(&tpch_name, scale, number, files)? {
                writer.write(&batch).await?;
            }
            writer.finish().await
        })
    };
    let writes =
        stream::iter(1..=files).map(write).buffered(std::thread::available_parallelism().map_or(1, usize::from));
    let written: Vec<_> = writes.map(|ended| ended.context(ErrorKind::Internal, name)?).try_concat().await?;
    lake.append(&table, &written).await
}
