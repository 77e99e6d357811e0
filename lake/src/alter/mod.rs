//! Changes to a table's columns and properties, by Iceberg's rules of evolution. None touches a data file.
//!
//! - A new column gets field ids that the table has never used, so it cannot show a dropped column's values.
//! - A column stays while any partition spec, the sort order or the identifier fields use it.
//! - A type only widens.
//! - A name in the name mapping keeps its field, since the files without ids keep their names.
//! - The commit asserts all that these checks rested on, and is not retried.

mod properties;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use iceberg::spec::{
    FormatVersion, Literal, NestedField, NestedFieldRef, PrimitiveLiteral, PrimitiveType, Schema, Type,
};
use iceberg::{TableRequirement, TableUpdate};
use tidegate_model::{Context, Error, ErrorKind, Result, TableName};

use crate::catalog::Properties;
use crate::types::table_field;
use crate::{Lake, Table};
pub(crate) use properties::NAME_MAPPING;
use properties::{follow_column, map_name};

#[derive(Debug)]
pub enum Alteration {
    AddColumn { column: Field, if_not_exists: bool },
    DropColumn { name: String, if_exists: bool },
    RenameColumn { name: String, to: String },
    Widen { name: String, to: DataType },
    DropNotNull { name: String },
    CommentOnColumn { name: String, comment: Option<String> },
    SetProperty { key: String, value: Option<String> },
    Upgrade(FormatVersion),
}

impl Lake {
    /// Applies all, in order, or none.
    pub async fn alter(&self, table: &Arc<Table>, alterations: &[Alteration]) -> Result<()> {
        let (metadata, schema) = (table.metadata(), table.current().schema);
        let mut draft = Draft {
            table,
            columns: schema.as_struct().fields().to_vec(),
            last_id: metadata.last_column_id(),
            properties: metadata.properties().clone(),
            format_version: metadata.format_version(),
        };
        alterations.iter().try_for_each(|alteration| draft.apply(alteration))?;
        let updates = draft.updates(&schema)?;
        if updates.is_empty() {
            return Ok(());
        }
        let requirements = vec![
            TableRequirement::UuidMatch { uuid: metadata.uuid() },
            TableRequirement::CurrentSchemaIdMatch { current_schema_id: metadata.current_schema_id() },
            TableRequirement::LastAssignedFieldIdMatch { last_assigned_field_id: metadata.last_column_id() },
            TableRequirement::DefaultSpecIdMatch { default_spec_id: metadata.default_partition_spec_id() },
            TableRequirement::DefaultSortOrderIdMatch { default_sort_order_id: metadata.default_sort_order_id() },
        ];
        self.commit(&table.name, requirements, updates).await.map(drop).map_err(|error| table.blame(error))
    }

    pub async fn rename_table(&self, from: &TableName, to: &TableName) -> Result<()> {
        let renamed = self.catalog(&from.catalog)?.rename_table(from, to).await;
        [from, to].into_iter().for_each(|name| self.note_outcome(name, &renamed));
        renamed
    }
}

struct Draft<'a> {
    table: &'a Table,
    columns: Vec<NestedFieldRef>,
    last_id: i32,
    properties: Properties,
    format_version: FormatVersion,
}

impl Draft<'_> {
    fn apply(&mut self, alteration: &Alteration) -> Result<()> {
        match alteration {
            Alteration::AddColumn { column, if_not_exists: true } if self.position(column.name()).is_ok() => {}
            Alteration::AddColumn { column, .. } => {
                self.check_unused(column.name())?;
                if !column.is_nullable() {
                    return Err(Error::unsupported("adding a NOT NULL column"));
                }
                let added = table_field(column, column.name(), false, &mut self.last_id)?;
                map_name(&mut self.properties, &added)?;
                self.columns.push(added);
            }
            Alteration::DropColumn { name, if_exists: true } if self.position(name).is_err() => {}
            Alteration::DropColumn { name, .. } => {
                let dropped = self.columns.remove(self.position(name)?);
                self.check_droppable(&dropped)?;
                follow_column(&mut self.properties, name, None);
            }
            Alteration::RenameColumn { name, to } => {
                self.position(name).and_then(|_| self.check_unused(to))?;
                self.column(name)?.name.clone_from(to);
                let renamed = self.column(to)?.clone();
                map_name(&mut self.properties, &renamed)?;
                follow_column(&mut self.properties, name, Some(to));
            }
            Alteration::Widen { name, to } => {
                let wider = table_field(&Field::new(name, to.clone(), true), name, false, &mut 0)?;
                widen(self.column(name)?, &wider.field_type)?;
            }
            Alteration::DropNotNull { name } => {
                let id = self.column(name)?.id;
                if self.table.metadata().current_schema().identifier_field_ids().any(|key| key == id) {
                    return Err(in_use("drop NOT NULL from", name, "an identifier field"));
                }
                self.column(name)?.required = false;
            }
            Alteration::CommentOnColumn { name, comment } => self.column(name)?.doc.clone_from(comment),
            Alteration::SetProperty { key, value: None } => drop(self.properties.remove(key)),
            Alteration::SetProperty { key, value: Some(value) } => {
                self.properties.insert(key.clone(), value.clone());
            }
            Alteration::Upgrade(version) if *version < self.format_version => {
                return Err(ErrorKind::InvalidParameter.error("a table's format version cannot be lowered"));
            }
            Alteration::Upgrade(version) => self.format_version = *version,
        }
        Ok(())
    }

    fn position(&self, name: &str) -> Result<usize> {
        let missing = || format!("column \"{name}\" of relation \"{}\" does not exist", self.table.name.table);
        let position = self.columns.iter().position(|column| column.name == name);
        position.ok_or_else(|| ErrorKind::UndefinedColumn.error(missing()))
    }

    fn column(&mut self, name: &str) -> Result<&mut NestedField> {
        let position = self.position(name)?;
        Ok(Arc::make_mut(&mut self.columns[position]))
    }

    fn check_unused(&self, name: &str) -> Result<()> {
        let message = format!("column \"{name}\" of relation \"{}\" already exists", self.table.name.table);
        if self.position(name).is_ok() { Err(ErrorKind::DuplicateColumn.error(message)) } else { Ok(()) }
    }

    fn check_droppable(&self, column: &NestedFieldRef) -> Result<()> {
        let metadata = self.table.metadata();
        let alone =
            Schema::builder().with_fields([column.clone()]).build().context(ErrorKind::Corrupt, &column.name)?;
        let is_inside = |id: i32| alone.field_by_id(id).is_some();
        // Old specs too: engines cannot read the manifests of a spec whose source is gone.
        let role = if metadata.partition_specs_iter().flat_map(|spec| spec.fields()).any(|f| is_inside(f.source_id)) {
            "a source of the table's partitioning, now or earlier"
        } else if metadata.default_sort_order().fields.iter().any(|field| is_inside(field.source_id)) {
            "in the table's sort order"
        } else if metadata.current_schema().identifier_field_ids().any(is_inside) {
            "an identifier field"
        } else {
            return Ok(());
        };
        Err(in_use("drop", &column.name, role))
    }

    fn updates(self, before: &Schema) -> Result<Vec<TableUpdate>> {
        let (metadata, mut updates) = (self.table.metadata(), Vec::new());
        if self.format_version != metadata.format_version() {
            updates.push(TableUpdate::UpgradeFormatVersion { format_version: self.format_version });
        }
        if self.columns.is_empty() {
            return Err(Error::unsupported("a table without columns"));
        }
        if self.columns != before.as_struct().fields() {
            let id = metadata.schemas_iter().map(|schema| schema.schema_id()).max().unwrap_or(0).saturating_add(1);
            let schema = Schema::builder().with_schema_id(id).with_identifier_field_ids(before.identifier_field_ids());
            let schema = schema.with_fields(self.columns).build();
            updates
                .push(TableUpdate::AddSchema { schema: schema.context(ErrorKind::InvalidParameter, "the columns")? });
            updates.push(TableUpdate::SetCurrentSchema { schema_id: -1 });
        }
        let (old, mut new) = (metadata.properties(), self.properties);
        let removals: Vec<_> = old.keys().filter(|key| !new.contains_key(*key)).cloned().collect();
        new.retain(|key, value| old.get(key) != Some(value));
        updates.extend((!removals.is_empty()).then_some(TableUpdate::RemoveProperties { removals }));
        updates.extend((!new.is_empty()).then_some(TableUpdate::SetProperties { updates: new }));
        Ok(updates)
    }
}

fn in_use(action: &str, column: &str, role: &str) -> Error {
    // PostgreSQL's code for anything that others depend on.
    ErrorKind::NamespaceNotEmpty.error(format!("cannot {action} column \"{column}\", because it is {role}"))
}

fn widen(column: &mut NestedField, to: &Type) -> Result<()> {
    use PrimitiveType::{Decimal, Double, Float, Int, Long};
    let is_wider = match (column.field_type.as_primitive_type(), to.as_primitive_type()) {
        (Some(from), Some(to)) if from == to => return Ok(()),
        (Some(Int), Some(Long)) | (Some(Float), Some(Double)) => true,
        (Some(Decimal { precision, scale }), Some(Decimal { precision: wider, scale: same })) => {
            wider > precision && same == scale
        }
        _ => false,
    };
    if !is_wider {
        let change = format!("changing column \"{}\" from {} to {to}", column.name, column.field_type);
        return Err(Error::unsupported(change).with_hint(
            "Iceberg widens integer to bigint, real to double precision, and a numeric's precision at the same scale.",
        ));
    }
    for default in [&mut column.initial_default, &mut column.write_default].into_iter().flatten() {
        match default {
            Literal::Primitive(PrimitiveLiteral::Int(value)) => *default = Literal::long(*value),
            Literal::Primitive(PrimitiveLiteral::Float(value)) => *default = Literal::double(value.0),
            _ => {}
        }
    }
    *column.field_type = to.clone();
    Ok(())
}
