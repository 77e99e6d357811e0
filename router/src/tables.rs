//! The one place where a name in a statement becomes a table.

use async_trait::async_trait;
use tidegate_model::{Error, ErrorKind, Namespace, Result, TableName};
use tidegate_sql::{Source, TableReference, Tables};

use crate::pipeline::Request;
use crate::views;

#[async_trait]
impl Tables for Request {
    async fn resolve(&self, table: &TableReference) -> Result<Source> {
        let candidates = self.candidates(&table.name);
        for name in &candidates {
            if name.namespace.0 == [views::SCHEMA] {
                return views::read(&self.router, &name.table).await.map(Source::View);
            }
            if let Some(table) = self.router.lake.find_table(name).await? {
                return Ok(Source::Iceberg(table.current()));
            }
        }
        Err(self.no_such_table(&table.name).await)
    }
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
        match parts {
            [catalog, levels @ ..] if !levels.is_empty() && self.router.config.catalogs.contains_key(catalog) => {
                (catalog.clone(), Namespace::from_dotted(&levels.join(".")))
            }
            levels => (self.identity.catalog.clone(), Namespace::from_dotted(&levels.join("."))),
        }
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
