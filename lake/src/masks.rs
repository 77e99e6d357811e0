//! Which of a table's columns some guards mask.
//!
//! A column is known by its field id, and is masked if any name that it has had in any of the table's schemas is picked. So
//! neither a rename nor time travel gets round a mask.

use std::collections::BTreeMap;
use std::sync::Arc;

use iceberg::spec::{NestedField, NestedFieldRef, PrimitiveType, Schema, Type};
use tidegate_config::{Guard, Mask};
use tidegate_model::{Context, ErrorKind, Result};

use crate::{Table, TableVersion};

/// Added to a masked column's id. No file, statistic or partition knows the sum, so nothing can be pruned by it.
const STAND_IN: i32 = 1 << 30;

/// By field id, with all that is nested in a masked field.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Masks(BTreeMap<i32, Mask>);

fn children(field: &NestedField) -> Vec<&NestedFieldRef> {
    match &*field.field_type {
        Type::Struct(fields) => fields.fields().iter().collect(),
        Type::List(list) => vec![&list.element_field],
        Type::Map(map) => vec![&map.key_field, &map.value_field],
        Type::Primitive(_) | Type::Variant(_) => Vec::new(),
    }
}

impl Masks {
    pub fn of<'a>(table: &Table, guards: impl IntoIterator<Item = &'a Guard>) -> Self {
        let (mut masks, properties) = (Self::default(), table.metadata().properties());
        let rules = guards.into_iter().flat_map(|guard| guard.masks.iter().map(move |rule| (guard, rule)));
        let listed = |key: Option<&String>| key.and_then(|key| properties.get(key)).map(|names| names.to_lowercase());
        let rules: Vec<_> = rules
            .filter(|(_, rule)| rule.is_for(&table.name))
            .map(|(guard, rule)| (guard, rule, listed(rule.property.as_ref()).unwrap_or_default()))
            .collect();
        for schema in table.metadata().schemas_iter().filter(|_| !rules.is_empty()) {
            for (id, name) in schema.field_id_to_name_map() {
                let name = name.to_lowercase();
                let last = name.rsplit_once('.').map(|(_, last)| last);
                for (guard, rule, listed) in &rules {
                    if rule.picks(&name, listed) || last.is_some_and(|last| rule.picks(last, listed)) {
                        masks.add(*id, guard.mask(rule));
                    }
                }
            }
        }
        if !masks.is_empty() {
            let schemas = table.metadata().schemas_iter();
            schemas.flat_map(|schema| schema.as_struct().fields()).for_each(|field| masks.pass_down(field));
        }
        masks
    }

    fn add(&mut self, id: i32, mask: Mask) {
        let strongest = self.0.remove(&id).into_iter().fold(mask, Mask::max);
        self.0.insert(id, strongest);
    }

    fn pass_down(&mut self, field: &NestedField) {
        for child in children(field) {
            self.0.get(&field.id).cloned().into_iter().for_each(|mask| self.add(child.id, mask));
            self.pass_down(child);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn only_redacts(&self) -> bool {
        self.0.values().all(|mask| *mask == Mask::Redact)
    }

    pub fn conceals(&self, field_id: i32) -> bool {
        self.0.contains_key(&field_id)
    }

    fn reaches_into(&self, field: &NestedField) -> bool {
        self.conceals(field.id) || children(field).into_iter().any(|child| self.reaches_into(child))
    }

    /// Of a top-level column. A struct, list or map with a masked part is redacted whole.
    pub fn on(&self, column: &NestedField) -> Option<Mask> {
        match self.0.get(&column.id) {
            Some(mask) if column.field_type.is_primitive() || *mask == Mask::Hide => Some(mask.clone()),
            _ => self.reaches_into(column).then_some(Mask::Redact),
        }
    }

    /// Whether the partitions, and so the files' paths, hold masked values.
    pub fn conceals_partitions(&self, table: &Table) -> bool {
        let mut fields = table.metadata().partition_specs_iter().flat_map(|spec| spec.fields());
        fields.any(|field| self.conceals(field.source_id))
    }

    /// With the columns as a masked user sees them: without the hidden ones, and with the hashed ones as text.
    pub fn shown(&self, version: &TableVersion) -> Result<TableVersion> {
        if self.is_empty() {
            return Ok(version.clone());
        }
        let show = |column: &NestedFieldRef| {
            let kind = match self.on(column) {
                None => return Some(column.clone()),
                Some(Mask::Hide) => return None,
                Some(Mask::Hash(_)) => PrimitiveType::String.into(),
                Some(Mask::Redact) => Type::clone(&column.field_type),
            };
            let stand_in = NestedField::optional(column.id.wrapping_add(STAND_IN), &column.name, kind);
            Some(Arc::new(NestedField { doc: column.doc.clone(), ..stand_in }))
        };
        let schema = Schema::builder().with_schema_id(version.schema.schema_id());
        let schema = schema.with_fields(version.schema.as_struct().fields().iter().filter_map(show)).build();
        let schema = schema.context(ErrorKind::Internal, "cannot mask the table")?;
        Ok(TableVersion { schema: Arc::new(schema), ..version.clone() })
    }
}
