//! A TPC-H table as an Iceberg table of several files.

use std::collections::HashMap;
use std::sync::Arc;

use iceberg::TableCreation;
use tidegate_cli::tpch;
use tidegate_lake::write::TableWriter;
use tidegate_lake::{Lake, Table, types};
use tidegate_model::{ErrorKind, Result, TableName};

/// `name` ends in the table's name in TPC-H.
pub async fn create(
    lake: &Lake,
    name: &TableName,
    scale: f64,
    files: i32,
    properties: HashMap<String, String>,
) -> Result<Arc<Table>> {
    let part = |part| tpch::batches(&name.table, scale, part, files);
    let first = part(1)?.pop().ok_or_else(|| ErrorKind::Config.error("the scale is too small for so many files"))?;
    let schema = types::table_schema(&first.schema())?;
    let creation = TableCreation::builder().name(name.table.clone()).schema(schema).properties(properties).build();
    let table = lake.stage_table(name, creation).await?;
    let mut written = Vec::new();
    for number in 1..=files {
        let mut writer = TableWriter::new(&table.current(), u64::MAX, lake.host())?;
        for batch in part(number)? {
            writer.write(&batch).await?;
        }
        written.extend(writer.finish().await?);
    }
    lake.append(&table, &written).await
}
