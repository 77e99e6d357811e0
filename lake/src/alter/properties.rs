//! The table properties that mention columns by name.

use iceberg::spec::{NestedField, Type};
use serde_json::{Value as Json, json};
use tidegate_model::{Context, ErrorKind, Result};

use crate::catalog::Properties;

pub(crate) const NAME_MAPPING: &str = "schema.name-mapping.default";
/// Each is followed by a column's name. Java's writers refuse a table where that names no column.
const COLUMN_PROPERTIES: [&str; 5] = [
    "write.metadata.metrics.column.",
    "write.parquet.bloom-filter-enabled.column.",
    "write.parquet.bloom-filter-fpp.column.",
    "write.parquet.bloom-filter-ndv.column.",
    "write.parquet.stats-enabled.column.",
];

/// Renames the properties of a column and of its fields, or drops them.
pub(super) fn follow_column(properties: &mut Properties, name: &str, to: Option<&str>) {
    for prefix in COLUMN_PROPERTIES {
        let own = format!("{prefix}{name}");
        let is_own = |key: &str| key.strip_prefix(&own).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        let moved: Vec<_> = properties.extract_if(|key, _| is_own(key)).collect();
        let renamed = |(key, value): (String, String)| Some((format!("{prefix}{}{}", to?, &key[own.len()..]), value));
        properties.extend(moved.into_iter().filter_map(renamed));
    }
}

/// Lets files without ids that are imported later call the column by this name.
pub(super) fn map_name(properties: &mut Properties, column: &NestedField) -> Result<()> {
    let Some(text) = properties.get_mut(NAME_MAPPING) else { return Ok(()) };
    let mut entries: Vec<Json> = serde_json::from_str(text).context(ErrorKind::Corrupt, NAME_MAPPING)?;
    let name = json!(column.name);
    if entries.iter().any(|entry| entry["names"].as_array().is_some_and(|names| names.contains(&name))) {
        return Ok(());
    }
    let own = entries.iter_mut().find(|entry| entry["field-id"] == column.id);
    match own.and_then(|entry| entry.get_mut("names")?.as_array_mut()) {
        Some(names) => names.push(name),
        None => entries.push(mapping(column)),
    }
    *text = Json::Array(entries).to_string();
    Ok(())
}

fn mapping(field: &NestedField) -> Json {
    let children: Vec<Json> = match &*field.field_type {
        Type::List(list) => vec![mapping(&list.element_field)],
        Type::Map(map) => vec![mapping(&map.key_field), mapping(&map.value_field)],
        Type::Struct(children) => children.fields().iter().map(|child| mapping(child)).collect(),
        _ => return json!({ "field-id": field.id, "names": [field.name] }),
    };
    json!({ "field-id": field.id, "names": [field.name], "fields": children })
}
