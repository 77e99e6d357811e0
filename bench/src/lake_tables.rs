//! Names in a query, resolved in the lake's one namespace.

use async_trait::async_trait;
use tidegate_lake::Lake;
use tidegate_model::{Result, TableName};
use tidegate_sql::{Source, TableReference, Tables};

use crate::site::{CATALOG, NAMESPACE};

pub struct LakeTables(pub Lake);

#[async_trait]
impl Tables for LakeTables {
    async fn resolve(&self, table: &TableReference) -> Result<Source> {
        let name = TableName::new(CATALOG, NAMESPACE, &table.name.join("."));
        match self.0.find_table(&name).await? {
            Some(table) => Ok(Source::Iceberg(table.current())),
            None => Err(self.0.no_such_table(&name).await),
        }
    }
}
