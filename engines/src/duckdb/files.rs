//! Whether `read_parquet` finds in a table's files what Iceberg says they hold.
//!
//! It matches columns by field id and reads an absent one as null. It knows nothing of deletes, name mappings,
//! defaults or partition values.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use iceberg::spec::{NestedField, PrimitiveType, Transform};
use parquet::basic::{ConvertedType, LogicalType, Repetition, TimeUnit, Type as Physical};
use parquet::schema::types::Type;
use tidegate_lake::scan::{FileTask, ReadSchema, is_lineage};
use tidegate_model::Error;

use crate::Declined;
use crate::dialect::TableRead;

const CONCURRENT_FOOTERS: usize = 16;

pub(super) async fn check(read: &TableRead) -> Result<(), Declined> {
    let schema = ReadSchema::new(&read.version.table, &read.version.schema).map_err(unreadable)?;
    let checks: Vec<_> = read.files.tasks.iter().map(|file| check_file(read, &schema, file)).collect();
    futures::stream::iter(checks).buffered(CONCURRENT_FOOTERS).try_collect().await
}

async fn check_file(read: &TableRead, schema: &Arc<ReadSchema>, file: &FileTask) -> Result<(), Declined> {
    let table = &read.version.table;
    let decline = |what: &str| Err(Declined(format!("cannot read {}: {what}", table.name)));
    if file.deletes().next().is_some() {
        return decline("deletes apply to its files");
    }
    let footer = schema.footer(&file.data).await.map_err(unreadable)?;
    if !footer.has_field_ids {
        return decline("a file has no field ids");
    }
    let stored = footer.metadata.file_metadata().schema().get_fields();
    let partition_fields = table.spec(file.data.partition.spec_id).map_err(unreadable)?.fields();
    for column in &read.columns {
        let is_partition_value = || {
            partition_fields.iter().any(|field| field.source_id == column.id && field.transform == Transform::Identity)
        };
        match stored.iter().find(|node| node.get_basic_info().has_id() && node.get_basic_info().id() == column.id) {
            _ if is_lineage(column.id) => return decline("the query asks for row lineage"),
            Some(node) if !reads_alike(node, column) => {
                return decline(&format!("a file stores column {} in another type", column.name));
            }
            None if column.initial_default.is_some() || is_partition_value() => {
                return decline(&format!("a file leaves column {} to the table's metadata", column.name));
            }
            _ => {}
        }
    }
    Ok(())
}

fn unreadable(error: Error) -> Declined {
    Declined(format!("cannot read {}", error.message))
}

fn only_child(node: &Type) -> Option<&Type> {
    if let Type::GroupType { fields, .. } = node
        && let [child] = &fields[..]
    {
        Some(child)
    } else {
        None
    }
}

/// The column's own Parquet type, or one that Iceberg promotes to it.
fn reads_alike(node: &Type, column: &NestedField) -> bool {
    if let iceberg::spec::Type::List(list) = &*column.field_type {
        let element = only_child(node).and_then(only_child);
        return node.get_basic_info().converted_type() == ConvertedType::LIST
            && element.is_some_and(|element| reads_alike(element, &list.element_field));
    }
    let (Type::PrimitiveType { basic_info, physical_type, scale, precision, .. }, Some(expected)) =
        (node, column.field_type.as_primitive_type())
    else {
        return false;
    };
    let (logical, converted) = (basic_info.logical_type_ref(), basic_info.converted_type());
    let is_plain = logical.is_none() && converted == ConvertedType::NONE;
    let is_signed = is_plain || matches!(converted, ConvertedType::INT_32 | ConvertedType::INT_64);
    let timestamp = |is_adjusted_to_u_t_c| LogicalType::Timestamp { is_adjusted_to_u_t_c, unit: TimeUnit::MICROS };
    let matches = match (expected, physical_type) {
        (PrimitiveType::Boolean, Physical::BOOLEAN)
        | (PrimitiveType::Float | PrimitiveType::Double, Physical::FLOAT)
        | (PrimitiveType::Double, Physical::DOUBLE)
        | (PrimitiveType::Binary, Physical::BYTE_ARRAY)
        | (PrimitiveType::Fixed(_), Physical::FIXED_LEN_BYTE_ARRAY) => is_plain,
        (PrimitiveType::Int | PrimitiveType::Long, Physical::INT32) | (PrimitiveType::Long, Physical::INT64) => {
            is_signed
        }
        (PrimitiveType::Decimal { precision: widest, scale: expected }, _) => {
            converted == ConvertedType::DECIMAL && *scale as u32 == *expected && *precision as u32 <= *widest
        }
        (PrimitiveType::String, _) => converted == ConvertedType::UTF8,
        (PrimitiveType::Date, _) => converted == ConvertedType::DATE,
        (PrimitiveType::Time, _) => {
            logical == Some(&LogicalType::Time { is_adjusted_to_u_t_c: false, unit: TimeUnit::MICROS })
        }
        (PrimitiveType::Timestamp, _) => logical == Some(&timestamp(false)),
        (PrimitiveType::Timestamptz, _) => logical == Some(&timestamp(true)),
        (PrimitiveType::Uuid, _) => logical == Some(&LogicalType::Uuid),
        _ => false,
    };
    matches && basic_info.repetition() != Repetition::REPEATED
}
