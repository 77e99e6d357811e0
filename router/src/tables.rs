//! The one place where a name in a statement becomes a table. Grants and masks attach here.

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::catalog::MemTable;
use tidegate_config::Level;
use tidegate_lake::Table;
use tidegate_model::{Error, ErrorKind, Namespace, Result, TableName};
use tidegate_sql::system::OWN_SCHEMA;
use tidegate_sql::{INCOMING, Source, TableReference, Tables, to_error};

use crate::pipeline::Request;
use crate::views;

#[async_trait]
impl Tables for Request {
    async fn resolve(&self, reference: &TableReference) -> Result<Source> {
        if let (Some(rows), [name]) = (&self.incoming, &reference.name[..])
            && name == INCOMING
        {
            return Ok(Source::View(rows.clone()));
        }
        let version =
            |table: Arc<Table>| reference.as_of.as_ref().map_or(Ok(table.current()), |as_of| table.as_of(as_of));
        for name in &self.candidates(&reference.name) {
            if name.namespace.0 == [OWN_SCHEMA] && reference.as_of.is_none() {
                return views::read(self, &name.table).await.and_then(view);
            }
            if let Some(table) = self.readable(name).await? {
                let staging = self.transaction.as_ref().filter(|_| reference.as_of.is_none()).map(|own| &own.staging);
                let masks = self.guards_within_reach().masks(&table);
                let version = version(staging.iter().fold(table, |table, staging| staging.overlay(table)))?;
                return Ok(if masks.is_empty() { Source::Iceberg(version) } else { Source::Masked(version, masks) });
            }
            if let Some((base, part)) = name.table.rsplit_once('$').filter(|(base, _)| !base.is_empty())
                && let Some(table) = self.readable(&TableName { table: base.to_owned(), ..name.clone() }).await?
            {
                self.check_ungated(&table.name)?;
                let masks = self.guards_within_reach().masks(&table);
                return version(table)?.metadata_table(part, &masks).await.and_then(view);
            }
        }
        self.granted(&reference.name, Level::Read)?;
        Err(self.no_such_table(&reference.name).await)
    }
}

fn view(rows: RecordBatch) -> Result<Source> {
    Ok(Source::View(Arc::new(MemTable::try_new(rows.schema(), vec![vec![rows]]).map_err(to_error)?)))
}

impl Request {
    /// None also if the user may not read it.
    async fn readable(&self, name: &TableName) -> Result<Option<Arc<Table>>> {
        if self.permissions().on_table(name).is_none() {
            return Ok(None);
        }
        let pins = self.transaction.as_ref().filter(|_| self.settings.repeats_reads()).map(|own| &own.pins);
        if let Some(pinned) = pins.and_then(|pins| pins.lock().get(name).cloned()) {
            return Ok(Some(pinned));
        }
        let table = self.router.lake.find_table(name).await?;
        pins.zip(table.clone()).and_then(|(pins, table)| pins.lock().insert(name.clone(), table));
        Ok(table)
    }

    /// The candidates that the user can see. Fails, whether or not any exists, unless `needed` is granted on one.
    pub fn granted(&self, parts: &[String], needed: Level) -> Result<Vec<TableName>> {
        let (mut names, permissions) = (self.candidates(parts), self.permissions());
        if let Some(first) =
            names.first().filter(|_| names.iter().all(|name| permissions.on_table(name) < Some(needed)))
        {
            permissions.require_on_table(needed, first)?;
        }
        names.retain(|name| permissions.on_table(name).is_some());
        Ok(names)
    }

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
        // The hint names a table beside it.
        match self
            .candidates(parts)
            .first()
            .filter(|name| self.permissions().on_namespace(&name.catalog, &name.namespace).is_some())
        {
            Some(name) => Error { hint: self.router.lake.no_such_table(name).await.hint, ..error },
            None => error,
        }
    }
}
