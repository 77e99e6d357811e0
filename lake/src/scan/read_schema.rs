//! Matching a Parquet file's columns to a table's, by field id at every depth.
//!
//! The file's schema is rewritten to carry the table's current names, so that everything after it can go by name.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

use iceberg::spec::{MappedField, NameMapping, NestedField, SchemaRef, StructType, Type as IcebergType};
use parquet::basic::Repetition;
use parquet::errors::ParquetError;
use parquet::schema::types::{Type, TypePtr};
use tidegate_model::{Context, ErrorKind, Result};

use crate::Table;
use crate::alter::NAME_MAPPING;

/// The columns to find in a table's files.
#[derive(Debug)]
pub struct ReadSchema {
    pub table: Arc<Table>,
    pub schema: SchemaRef,
    /// For files without field ids.
    mapping: Option<Vec<Arc<MappedField>>>,
    /// Equal for two schemas that rename a file alike.
    pub(super) fingerprint: u64,
    /// Gains the bytes that are read of the files, but for their footers.
    pub(super) bytes_read: Arc<AtomicU64>,
}

impl ReadSchema {
    pub fn new(table: &Arc<Table>, schema: &SchemaRef) -> Result<Arc<Self>> {
        Self::counting(table, schema, Arc::default())
    }

    pub(super) fn counting(table: &Arc<Table>, schema: &SchemaRef, bytes_read: Arc<AtomicU64>) -> Result<Arc<Self>> {
        let mapping = table.metadata().properties().get(NAME_MAPPING);
        let mut hasher = DefaultHasher::new();
        let mut names: Vec<_> = schema.field_id_to_name_map().iter().collect();
        names.sort();
        (table.uuid(), names, mapping).hash(&mut hasher);
        let mapping = mapping.map(|json| serde_json::from_str::<NameMapping>(json)).transpose();
        let mapping = mapping.context(ErrorKind::Corrupt, NAME_MAPPING).map_err(|error| table.blame(error))?;
        let mapping = mapping.map(|mapping| mapping.fields().iter().cloned().map(Arc::new).collect());
        Ok(Arc::new(Self {
            table: table.clone(),
            schema: schema.clone(),
            mapping,
            fingerprint: hasher.finish(),
            bytes_read,
        }))
    }

    pub(super) fn has_mapping(&self) -> bool {
        self.mapping.is_some()
    }

    pub(super) fn rename(&self, root: &Type) -> Result<TypePtr, ParquetError> {
        let fields = rename_children(root, self.schema.as_struct(), self.mapping.as_deref().unwrap_or_default())?;
        Ok(Arc::new(Type::GroupType { basic_info: root.get_basic_info().clone(), fields }))
    }
}

fn find<'a>(mapping: &'a [Arc<MappedField>], name: &str) -> Option<&'a MappedField> {
    mapping.iter().find(|mapped| mapped.names().iter().any(|known| known == name)).map(|mapped| &**mapped)
}

fn rename_children(
    group: &Type,
    expected: &StructType,
    mapping: &[Arc<MappedField>],
) -> Result<Vec<TypePtr>, ParquetError> {
    let child = |(position, node): (usize, &TypePtr)| {
        let (info, mapped) = (node.get_basic_info(), find(mapping, node.name()));
        let id = if info.has_id() { Some(info.id()) } else { mapped.and_then(MappedField::field_id) };
        match id.and_then(|id| expected.field_by_id(id)) {
            Some(field) => rename_node(node, &field.name, field, mapped.map_or(&[], MappedField::fields)),
            None => rebuild(node, &format!("$unused{position}"), None, children(node).to_vec()),
        }
    };
    children(group).iter().enumerate().map(child).collect()
}

fn rename_node(
    node: &Type,
    name: &str,
    field: &NestedField,
    mapping: &[Arc<MappedField>],
) -> Result<TypePtr, ParquetError> {
    let inner = |node: &Type, field: &NestedField| {
        rename_node(node, node.name(), field, find(mapping, &field.name).map_or(&[], MappedField::fields))
    };
    let wrapper = |node: &Type, fields| rebuild(node, node.name(), None, fields);
    let fields = match (&*field.field_type, children(node)) {
        (IcebergType::Struct(expected), _) => rename_children(node, expected, mapping)?,
        // The oldest lists are a repeated field with nothing around it.
        (IcebergType::List(list), _) if node.get_basic_info().repetition() == Repetition::REPEATED => {
            children(&*inner(node, &list.element_field)?).to_vec()
        }
        (IcebergType::List(list), [repeated]) => match children(repeated) {
            [element] if repeated.name() != "array" && repeated.name() != format!("{}_tuple", node.name()) => {
                vec![wrapper(repeated, vec![inner(element, &list.element_field)?])?]
            }
            _ => {
                let element = inner(repeated, &list.element_field)?;
                vec![rebuild(&element, "array", Some(list.element_field.id), children(&element).to_vec())?]
            }
        },
        (IcebergType::Map(map), [repeated]) if let [key, value] = children(repeated) => {
            vec![wrapper(repeated, vec![inner(key, &map.key_field)?, inner(value, &map.value_field)?])?]
        }
        (_, fields) => fields.to_vec(),
    };
    rebuild(node, name, Some(field.id), fields)
}

fn children(node: &Type) -> &[TypePtr] {
    if node.is_group() { node.get_fields() } else { &[] }
}

fn rebuild(node: &Type, name: &str, id: Option<i32>, fields: Vec<TypePtr>) -> Result<TypePtr, ParquetError> {
    let info = node.get_basic_info();
    let (repetition, logical_type) = (info.repetition(), info.logical_type_ref().cloned());
    let rebuilt = match node {
        Type::GroupType { .. } => Type::group_type_builder(name)
            .with_repetition(repetition)
            .with_converted_type(info.converted_type())
            .with_logical_type(logical_type)
            .with_fields(fields)
            .with_id(id)
            .build(),
        Type::PrimitiveType { physical_type, type_length, scale, precision, .. } => {
            Type::primitive_type_builder(name, *physical_type)
                .with_repetition(repetition)
                .with_converted_type(info.converted_type())
                .with_logical_type(logical_type)
                .with_length(*type_length)
                .with_precision(*precision)
                .with_scale(*scale)
                .with_id(id)
                .build()
        }
    };
    rebuilt.map(Arc::new)
}
