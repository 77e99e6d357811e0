//! The one place where a name in a statement becomes a table.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::catalog::MemTable;
use tidegate_lake::Table;
use tidegate_model::{Error, ErrorKind, Namespace, Result, TableName};
use tidegate_sql::{Source, TableReference, Tables, to_error};

use crate::pipeline::Request;
use crate::views;

#[async_trait]
impl Tables for Request {
    async fn resolve(&self, reference: &TableReference) -> Result<Source> {
        let version =
            |table: Arc<Table>| reference.as_of.as_ref().map_or(Ok(table.current()), |as_of| table.as_of(as_of));
        for name in &self.candidates(&reference.name) {
            if name.namespace.0 == [views::SCHEMA] && reference.as_of.is_none() {
                return views::read(&self.router, &name.table).await.and_then(view);
            }
            if let Some(table) = self.router.lake.find_table(name).await? {
                return version(table).map(Source::Iceberg);
            }
            if let Some((base, part)) = name.table.rsplit_once('$').filter(|(base, _)| !base.is_empty())
                && let Some(table) =
                    self.router.lake.find_table(&TableName { table: base.to_owned(), ..name.clone() }).await?
            {
                return version(table)?.metadata_table(part).await.and_then(view);
            }
        }
        Err(self.no_such_table(&reference.name).await)
    }
}

fn view(rows: RecordBatch) -> Result<Source> {
    Ok(Source::View(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]]).map_err(to_error)?)))
}

impl Request {
    /// The tables that a name may mean, in order. A first part that names no catalog starts a nested namespace.
    pub fn candidates(&self, parts: &[String]) -> Vec<TableName> {
        let Some((table, path)) = parts.split_last() else { return Vec::new() };
        let name = |(catalog, namespace)| TableName { catalog, namespace, table: table.clone() };
        match path {
            [] => self
                .settings
                .search_path()
                .iter()
                .map(|schema| name(self.namespace(std::slice::from_ref(schema))))
                .collect(),
            path => vec![name(self.namespace(path))],
        }
    }

    pub fn namespace(&self, parts: &[String]) -> (String, Namespace) {
        let path = |levels: &[String]| Namespace::from_dotted(&levels.join("."));
        match parts {
            [first, levels @ ..]
                if !levels.is_empty()
                    && let Some(catalog) = self.catalog_named(first) =>
            {
                (catalog.clone(), path(levels))
            }
            levels => (self.identity.catalog.clone(), path(levels)),
        }
    }

    /// Native text calls a catalog what its engine does.
    fn catalog_named(&self, name: &str) -> Option<&String> {
        let config = self.config();
        let engines = config.engines.values().filter(|engine| self.is_native() && self.dialect.runs_on(engine.kind));
        let renamed = engines.flat_map(|engine| &engine.catalogs).find(|(_, theirs)| *theirs == name);
        renamed.map(|(ours, _)| ours).or_else(|| config.catalogs.get_key_value(name).map(|(ours, _)| ours))
    }

    pub async fn no_such_table(&self, parts: &[String]) -> Error {
        let error = ErrorKind::UndefinedTable.error(format!("relation \"{}\" does not exist", parts.join(".")));
        let is_system = |part: &String| part == "information_schema" || part.starts_with("pg_");
        match self.candidates(parts).first() {
            _ if parts.iter().any(is_system) => {
                error.with_hint("pg_catalog and information_schema are not supported yet.")
            }
            Some(name) => Error { hint: self.router.lake.no_such_table(name).await.hint, ..error },
            None => error,
        }
    }
}
