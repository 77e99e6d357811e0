//! Notes which tables a plan was made from, so that it can be checked against them later.

use async_trait::async_trait;
use parking_lot::Mutex;
use tidegate_lake::{Masks, TableVersion};
use tidegate_model::Result;

use super::{Source, TableReference, Tables};

pub type LakeTable = (TableVersion, Option<Masks>);

pub struct Recording<'a> {
    tables: &'a dyn Tables,
    found: Mutex<Vec<(TableReference, Source)>>,
}

impl Source {
    pub fn into_table(self) -> Option<LakeTable> {
        match self {
            Self::Iceberg(version) => Some((version, None)),
            Self::Masked(version, masks) => Some((version, Some(masks))),
            Self::View(_) => None,
        }
    }
}

impl<'a> Recording<'a> {
    pub fn new(tables: &'a dyn Tables) -> Self {
        Self { tables, found: Mutex::default() }
    }

    /// None if there was a view among them. Names that meant no table are left out: they were those of WITH queries.
    pub fn into_tables(self) -> Option<Vec<(TableReference, LakeTable)>> {
        let found = self.found.into_inner().into_iter();
        found.map(|(reference, source)| Some((reference, source.into_table()?))).collect()
    }
}

#[async_trait]
impl Tables for Recording<'_> {
    async fn resolve(&self, table: &TableReference) -> Result<Source> {
        let source = self.tables.resolve(table).await?;
        let mut found = self.found.lock();
        if found.iter().all(|(known, _)| known != table) {
            found.push((table.clone(), source.clone()));
        }
        Ok(source)
    }
}
