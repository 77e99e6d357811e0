//! Default values in a table before v3. Some engines write them and all read them, but the `iceberg` crate refuses the
//! table. So in memory the current schema goes without them, and a property that is never written holds it whole.

use std::sync::Arc;

use iceberg::spec::{Schema, SchemaRef, TableMetadata};
use serde_json::Value as Json;

const WHOLE_SCHEMA: &str = "\0whole-schema";

/// None if the metadata has no such defaults.
pub(super) fn set_aside(metadata: &mut Json) -> Option<()> {
    fn strip(json: &mut Json) {
        match json {
            Json::Array(items) => items.iter_mut().for_each(strip),
            Json::Object(members) => {
                members.remove("initial-default");
                members.values_mut().for_each(strip);
            }
            _ => {}
        }
    }
    let current = metadata.get("current-schema-id").filter(|_| metadata["format-version"].as_u64() < Some(3))?.clone();
    let schema =
        metadata.get_mut("schemas")?.as_array_mut()?.iter_mut().find(|schema| schema["schema-id"] == current)?;
    let whole = schema.clone();
    serde_json::from_value::<Schema>(whole.clone()).ok()?;
    strip(schema);
    if *schema == whole {
        return None;
    }
    let properties = metadata.as_object_mut()?.entry("properties").or_insert_with(|| serde_json::json!({}));
    properties.as_object_mut()?.insert(WHOLE_SCHEMA.into(), whole.to_string().into());
    Some(())
}

/// Undoes [`set_aside`] in metadata that is about to be written or sent.
pub(super) fn put_back(metadata: &mut Json) -> Option<()> {
    let whole = metadata.get_mut("properties")?.as_object_mut()?.remove(WHOLE_SCHEMA)?;
    let whole: Json = serde_json::from_str(whole.as_str()?).ok()?;
    let schemas = metadata.get_mut("schemas")?.as_array_mut()?;
    let position = schemas.iter().position(|schema| schema["schema-id"] == whole["schema-id"])?;
    schemas[position] = whole;
    Some(())
}

/// One of the table's schemas, with all its defaults.
pub(crate) fn with_defaults(metadata: &TableMetadata, schema: &SchemaRef) -> SchemaRef {
    let whole = metadata.properties().get(WHOLE_SCHEMA).and_then(|json| serde_json::from_str::<Schema>(json).ok());
    whole.filter(|whole| whole.schema_id() == schema.schema_id()).map_or_else(|| schema.clone(), Arc::new)
}
