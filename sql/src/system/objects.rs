//! The schemas and relations that a user can see, and their OIDs.
//!
//! An OID is a hash of the name, so it is the same after a restart and on every replica. Of two names with one hash,
//! the later in order takes the next free number.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use arrow::datatypes::{Field, FieldRef};
use futures::{StreamExt, TryStreamExt, stream};
use tidegate_config::Level;
use tidegate_lake::TableVersion;
use tidegate_lake::types::query_schema;
use tidegate_model::{Error, ErrorKind, Namespace, Result, TableName};
use twox_hash::XxHash3_64;

use super::definitions::DEFINITIONS;
use super::{OWN_SCHEMA, SCHEMAS, System};
use crate::{ColumnType, client_type};

/// Below it are PostgreSQL's own. Some drivers read an OID as a signed number, so none has its top bit set.
const FIRST_OID: u32 = 16_384;
const OIDS: u32 = i32::MAX as u32 - FIRST_OID - 1;
/// Calls to the catalog at one time.
const CONCURRENCY: usize = 16;
const FIXED_SCHEMAS: [(&str, u32); 4] =
    [(SCHEMAS[0], 11), (SCHEMAS[1], 13_000), (OWN_SCHEMA, 13_001), ("public", 2200)];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Schema,
    Table,
    View,
}

#[derive(Debug, Clone)]
pub struct Object {
    pub oid: u32,
    pub kind: Kind,
    /// A schema is in itself.
    pub schema: String,
    pub schema_oid: u32,
    pub name: String,
    /// None for a schema with grants only on some of its tables.
    pub level: Option<Level>,
}

/// What takes a call to the catalog to know.
#[derive(Debug, Default)]
pub struct Detail {
    pub comment: Option<String>,
    pub columns: Vec<Column>,
    /// Before deletes are applied.
    pub rows: Option<u64>,
    pub bytes: Option<u64>,
}

#[derive(Debug)]
pub struct Column {
    /// As a query gives it, but for saying whether it is required.
    pub field: Field,
    pub comment: Option<String>,
}

#[derive(Debug)]
pub(super) struct Relations {
    all: Vec<Object>,
    by_oid: HashMap<u32, usize>,
    by_name: HashMap<(u32, String), usize>,
}

impl Object {
    pub fn is_in_lake(&self) -> bool {
        !SCHEMAS.contains(&self.schema.as_str()) && self.schema != OWN_SCHEMA
    }
}

/// Even, so that adding one gives a number of another series.
pub(super) fn hashed(parts: &[&str]) -> u32 {
    FIRST_OID + ((XxHash3_64::oneshot(parts.join("\0").as_bytes()) % u64::from(OIDS)) as u32 & !1)
}

fn unused(wanted: u32, taken: &mut HashSet<u32>) -> u32 {
    (wanted..u32::MAX).step_by(2).find(|oid| taken.insert(*oid)).unwrap_or(wanted)
}

impl System {
    pub async fn schemas(&self) -> Result<&[Object]> {
        let list = async || {
            let (mut listed, mut taken) = (self.directory()?.namespaces().await?, HashSet::new());
            listed.sort();
            let own = FIXED_SCHEMAS[..3].iter().map(|(name, _)| ((*name).to_owned(), Some(Level::Read)));
            let in_lake = listed.into_iter().map(|(namespace, level)| (namespace.to_string(), level));
            let in_lake = in_lake.filter(|(name, _)| FIXED_SCHEMAS[..3].iter().all(|(own, _)| own != name));
            let schema = |(name, level): (String, _)| {
                let fixed = FIXED_SCHEMAS.iter().find(|(own, _)| *own == name).map(|(_, oid)| *oid);
                let oid = fixed.unwrap_or_else(|| unused(hashed(&[&name]), &mut taken));
                Object { oid, kind: Kind::Schema, schema: name.clone(), schema_oid: oid, name, level }
            };
            Ok::<_, Error>(own.chain(in_lake).map(schema).collect())
        };
        self.schemas.get_or_try_init(list).await.map(Vec::as_slice)
    }

    pub async fn relations(&self) -> Result<&[Object]> {
        Ok(&self.indexed().await?.all)
    }

    async fn indexed(&self) -> Result<&Relations> {
        let list = async || {
            let lists: Vec<_> = self.schemas().await?.iter().map(|schema| self.relations_in(schema)).collect();
            let mut all: Vec<Object> = stream::iter(lists).buffered(CONCURRENCY).try_concat().await?;
            let mut taken = HashSet::new();
            all.iter_mut().for_each(|relation| relation.oid = unused(relation.oid, &mut taken));
            let by_oid = all.iter().enumerate().map(|(index, own)| (own.oid, index)).collect();
            let by_name = all.iter().enumerate().map(|(index, own)| ((own.schema_oid, own.name.clone()), index));
            Ok(Relations { by_oid, by_name: by_name.collect(), all })
        };
        self.relations.get_or_try_init(list).await
    }

    /// In order. Their OIDs may still clash.
    pub async fn relations_in(&self, schema: &Object) -> Result<Vec<Object>> {
        let relation = |name: &str, kind, oid: Option<u32>, level| {
            let oid = oid.unwrap_or_else(|| hashed(&[&schema.name, name]) + 1);
            Object { oid, kind, name: name.to_owned(), level: Some(level), ..schema.clone() }
        };
        let mut relations: Vec<Object> = if schema.is_in_lake() {
            let tables = self.directory()?.tables(&Namespace::from_dotted(&schema.name)).await?;
            tables.iter().map(|(name, level)| relation(name, Kind::Table, None, *level)).collect()
        } else if schema.name == OWN_SCHEMA {
            self.directory()?.views().iter().map(|(name, _)| relation(name, Kind::View, None, Level::Read)).collect()
        } else {
            let own = DEFINITIONS.iter().filter(|table| table.schema == schema.name);
            let kind = |is_view| if is_view { Kind::View } else { Kind::Table };
            own.map(|table| relation(table.name, kind(table.is_view()), Some(table.oid), Level::Read)).collect()
        };
        relations.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(relations)
    }

    /// The schemas of the search path that exist. `pg_catalog` is first unless the path places it.
    pub(super) async fn path(&self, with_implicit: bool) -> Result<Vec<&Object>> {
        let (schemas, written) = (self.schemas().await?, &self.session.search_path);
        let implicit = (with_implicit && !written.iter().any(|name| name == SCHEMAS[0])).then_some(SCHEMAS[0]);
        let names = implicit.into_iter().chain(written.iter().map(String::as_str));
        Ok(names.filter_map(|name| schemas.iter().find(|schema| schema.name == name)).collect())
    }

    pub(super) async fn relation(&self, oid: u32) -> Result<Option<&Object>> {
        let relations = self.indexed().await?;
        Ok(relations.by_oid.get(&oid).map(|index| &relations.all[*index]))
    }

    pub(super) async fn relation_named(&self, parts: &[String]) -> Result<Option<&Object>> {
        let Some((name, levels)) = parts.split_last() else { return Ok(None) };
        let levels = &levels[usize::from(levels.len() > 1 && levels[0] == self.session.catalog)..];
        let schemas = match levels.join(".") {
            none if none.is_empty() => self.path(true).await?,
            named => self.schemas().await?.iter().filter(|schema| schema.name == named).collect(),
        };
        let relations = self.indexed().await?;
        let index = schemas.iter().find_map(|schema| relations.by_name.get(&(schema.oid, name.clone())));
        Ok(index.map(|index| &relations.all[*index]))
    }

    /// Whether its bare name finds it.
    pub(super) async fn is_visible(&self, relation: &Object) -> Result<bool> {
        let found = self.relation_named(std::slice::from_ref(&relation.name)).await?;
        Ok(found.is_some_and(|found| found.oid == relation.oid))
    }

    pub(super) async fn details(&self, objects: &[&Object]) -> Result<Vec<Arc<Detail>>> {
        let loads: Vec<_> = objects.iter().map(|object| self.detail(object)).collect();
        stream::iter(loads).buffered(CONCURRENCY).try_collect().await
    }

    pub(super) async fn detail(&self, object: &Object) -> Result<Arc<Detail>> {
        if let Some(known) = self.details.lock().get(&object.oid) {
            return Ok(known.clone());
        }
        let detail = Arc::new(self.load_detail(object).await?);
        Ok(self.details.lock().entry(object.oid).or_insert(detail).clone())
    }

    /// A table that cannot be read has no columns, and draws a warning: it must not keep a tool from the others.
    pub async fn load_detail(&self, object: &Object) -> Result<Detail> {
        match self.load(object).await {
            Err(error)
                if matches!(error.kind, ErrorKind::Corrupt | ErrorKind::MissingFile | ErrorKind::Unsupported) =>
            {
                self.directory()?
                    .warn(error.about(format_args!("{}.{} is shown without columns", object.schema, object.name)));
                Ok(Detail::default())
            }
            other => other,
        }
    }

    async fn load(&self, object: &Object) -> Result<Detail> {
        let (directory, namespace) = (self.directory()?, Namespace::from_dotted(&object.schema));
        let fields: Vec<Field> = match (object.kind, object.is_in_lake()) {
            (Kind::Schema, true) => {
                return Ok(Detail { comment: directory.comment(&namespace).await?, ..Detail::default() });
            }
            (Kind::Schema, false) => Vec::new(),
            (_, true) => {
                let name = TableName { catalog: self.session.catalog.clone(), namespace, table: object.name.clone() };
                let Some(table) = directory.table(&name).await? else { return Ok(Detail::default()) };
                return describe(&directory.masks(&table).shown(&table.current())?);
            }
            _ if let Some(table) = DEFINITIONS.iter().find(|table| table.oid == object.oid) => table
                .columns
                .iter()
                .map(|own| own.declared.mark(Field::new(own.name, own.data_type.clone(), true)))
                .collect(),
            _ => {
                let views = directory.views().into_iter().filter(|(name, _)| *name == object.name);
                views
                    .flat_map(|(_, schema)| schema.fields().iter().map(|field| Field::clone(field)).collect::<Vec<_>>())
                    .collect()
            }
        };
        Ok(Detail {
            columns: fields.into_iter().map(|field| Column { field, comment: None }).collect(),
            ..Detail::default()
        })
    }
}

impl Column {
    pub fn declared(&self) -> ColumnType {
        ColumnType::of_field(&self.field)
    }
}

fn describe(version: &TableVersion) -> Result<Detail> {
    let column = |(field, own): (&FieldRef, &iceberg::spec::NestedFieldRef)| Column {
        field: Field::new(field.name(), client_type(field.data_type(), true), !own.required),
        comment: own.doc.clone(),
    };
    let total = |key: &str| match &version.snapshot {
        Some(snapshot) => snapshot.summary().additional_properties.get(key)?.parse().ok(),
        None => Some(0),
    };
    Ok(Detail {
        comment: version.table.metadata().properties().get("comment").cloned(),
        columns: query_schema(&version.schema)?
            .fields()
            .iter()
            .zip(version.schema.as_struct().fields())
            .map(column)
            .collect(),
        rows: total("total-records"),
        bytes: total("total-files-size"),
    })
}
