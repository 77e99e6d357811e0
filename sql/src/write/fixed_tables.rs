//! Gives all the queries that stand for one write the same version of each table.

use std::sync::{Mutex, PoisonError};

use async_trait::async_trait;
use tidegate_lake::TableVersion;
use tidegate_model::Result;

use crate::{Source, TableReference, Tables};

/// What those queries call the write's target.
pub(super) const TARGET: &str = "\u{1}target";

pub(super) type Resolved = Vec<(TableReference, Source)>;

pub(super) struct FixedTables<'a> {
    target: &'a TableVersion,
    resolved: Mutex<Resolved>,
    tables: &'a dyn Tables,
}

impl<'a> FixedTables<'a> {
    pub fn new(target: &'a TableVersion, resolved: Resolved, tables: &'a dyn Tables) -> Self {
        Self { target, resolved: Mutex::new(resolved), tables }
    }

    pub fn resolved(&self) -> Resolved {
        self.resolved.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

#[async_trait]
impl Tables for FixedTables<'_> {
    async fn resolve(&self, reference: &TableReference) -> Result<Source> {
        if reference.name == [TARGET] {
            return Ok(Source::Iceberg(self.target.clone()));
        }
        if let Some((_, source)) = self.resolved().into_iter().find(|(known, _)| known == reference) {
            return Ok(source);
        }
        let source = match self.tables.resolve(reference).await? {
            Source::Iceberg(version) if reference.as_of.is_none() && version.table.name == self.target.table.name => {
                Source::Iceberg(self.target.clone())
            }
            other => other,
        };
        self.resolved.lock().unwrap_or_else(PoisonError::into_inner).push((reference.clone(), source.clone()));
        Ok(source)
    }
}
