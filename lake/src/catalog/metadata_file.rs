//! `*.metadata.json`: reading one, and deriving and writing the next.

use std::io::Read;
use std::sync::Arc;

use iceberg::TableUpdate;
use iceberg::spec::{FormatVersion, PartitionSpec, SortOrder, TableMetadata, TableMetadataBuilder, Type};
use serde_json::Value as Json;
use tidegate_model::{Context, Error, ErrorKind, Host, Result};

use super::LoadedTable;
use crate::storage::Storage;

/// Parsed metadata takes about this many times the size of its JSON.
pub(super) const MEMORY_PER_JSON_BYTE: usize = 3;

pub(super) async fn read(storage: &Storage, location: &str) -> Result<LoadedTable> {
    let mut bytes = storage.read(location).await?;
    if bytes.starts_with(&[0x1f, 0x8b]) {
        let mut plain = Vec::new();
        let unzipped = flate2::read::MultiGzDecoder::new(&bytes[..]).read_to_end(&mut plain);
        unzipped.context(ErrorKind::Corrupt, format_args!("{location} is damaged"))?;
        bytes = plain.into();
    }
    Ok(LoadedTable {
        metadata: Arc::new(parse(&bytes, location)?),
        metadata_location: Some(location.to_owned()),
        storage: storage.clone(),
        memory_size: bytes.len() * MEMORY_PER_JSON_BYTE,
    })
}

pub(super) fn parse(bytes: &[u8], location: &str) -> Result<TableMetadata> {
    let damaged = |cause: serde_json::Error| {
        ErrorKind::Corrupt.error(format!("{location} is not valid Iceberg table metadata: {cause}"))
    };
    let metadata: TableMetadata =
        serde_json::from_slice(bytes).map_err(|cause| match serde_json::from_slice(bytes) {
            Ok(json) => unsupported_feature(&json).map_or_else(|| damaged(cause), Error::unsupported),
            Err(cause) => damaged(cause),
        })?;
    if metadata.properties().contains_key("encryption.key-id") || metadata.encryption_keys_iter().len() > 0 {
        return Err(Error::unsupported("table encryption"));
    }
    Ok(metadata)
}

/// Names what the parser refused, since its own message does not.
fn unsupported_feature(metadata: &Json) -> Option<String> {
    fn unknown_type(json: &Json) -> Option<String> {
        match json {
            Json::Array(items) => items.iter().find_map(unknown_type),
            Json::Object(members) => members.iter().find_map(|(key, member)| match (key.as_str(), member.as_str()) {
                ("type", Some("struct" | "list" | "map")) | ("initial-default" | "write-default", _) => None,
                ("type" | "element" | "key" | "value", Some(name)) => {
                    serde_json::from_value::<Type>(member.clone()).is_err().then(|| format!("the type {name}"))
                }
                _ => unknown_type(member),
            }),
            _ => None,
        }
    }
    let lacks_list = |snapshot: &Json| snapshot["manifest-list"].is_null() && snapshot["manifests"].is_array();
    match metadata["format-version"].as_i64() {
        Some(version @ 4..) => Some(format!("Iceberg format version {version}")),
        _ if metadata["snapshots"].as_array().is_some_and(|snapshots| snapshots.iter().any(lacks_list)) => {
            Some("a snapshot without a manifest list".into())
        }
        _ => unknown_type(&metadata["schemas"]).or_else(|| unknown_type(&metadata["schema"])),
    }
}

/// The `iceberg` crate keeps these lists in hash maps, but other engines expect them in the order of their making.
pub fn to_json(metadata: &TableMetadata) -> Result<Json> {
    let mut json = serde_json::to_value(metadata).context(ErrorKind::Internal, "cannot serialise table metadata")?;
    let lists = [
        ("snapshots", "sequence-number"),
        ("schemas", "schema-id"),
        ("partition-specs", "spec-id"),
        ("sort-orders", "order-id"),
    ];
    for (list, key) in lists {
        if let Some(items) = json.get_mut(list).and_then(Json::as_array_mut) {
            items.sort_by_cached_key(|item| (item[key].as_i64().unwrap_or(0), item["timestamp-ms"].as_i64()));
        }
    }
    Ok(json)
}

pub(super) fn apply(base: Option<&LoadedTable>, updates: &[TableUpdate]) -> Result<TableMetadata> {
    let refusal = |error: iceberg::Error| {
        // A commit to another branch can take the sequence number or row ids that these updates were made for.
        let lost_race = ["sequence number", "first-row-id"].iter().any(|cause| error.message().contains(cause));
        if lost_race { ErrorKind::Conflict } else { ErrorKind::InvalidParameter }.error(error.message())
    };
    let builder = match base {
        Some(base) => TableMetadata::clone(&base.metadata).into_builder(base.metadata_location.clone()),
        None => empty_table(updates)?,
    };
    let builder = updates.iter().try_fold(builder, |builder, update| update.clone().apply(builder));
    Ok(builder.and_then(TableMetadataBuilder::build).map_err(refusal)?.metadata)
}

/// The start of a table that these updates create. The builder cannot begin without a schema, so it gets their first.
fn empty_table(updates: &[TableUpdate]) -> Result<TableMetadataBuilder> {
    let (mut schema, mut spec, mut order, mut location, mut version) = (None, None, None, None, FormatVersion::V2);
    for update in updates.iter().rev().cloned() {
        match update {
            TableUpdate::AddSchema { schema: first } => schema = Some(first),
            TableUpdate::AddSpec { spec: first } => spec = Some(first),
            TableUpdate::AddSortOrder { sort_order } => order = Some(sort_order),
            TableUpdate::SetLocation { location: first } => location = Some(first),
            TableUpdate::UpgradeFormatVersion { format_version } => version = format_version,
            _ => {}
        }
    }
    let (Some(schema), Some(location)) = (schema, location) else {
        return Err(
            ErrorKind::InvalidParameter.error("a commit that creates a table must give its schema and location")
        );
    };
    let spec = spec.unwrap_or_else(|| PartitionSpec::unpartition_spec().into_unbound());
    let order = order.unwrap_or_else(SortOrder::unsorted_order);
    TableMetadataBuilder::new(schema, spec, order, location, version, Default::default())
        .map_err(|error| ErrorKind::InvalidParameter.error(error.message()))
}

/// Writes the metadata under a name that no other writer can pick.
pub(super) async fn write(
    storage: &Storage,
    metadata: TableMetadata,
    previous_location: Option<&str>,
    host: &Host,
) -> Result<LoadedTable> {
    let previous_name = previous_location.and_then(|location| location.rsplit('/').next());
    let previous_version =
        previous_name.and_then(|name| name.trim_start_matches('v').split(['-', '.']).next()?.parse().ok());
    let version = previous_version.map_or(0, |version: u64| version.saturating_add(1));
    let location =
        format!("{}/{version:05}-{}.metadata.json", crate::write::metadata_folder(&metadata), host.entropy.uuid());
    let json = to_json(&metadata)?.to_string();
    let memory_size = json.len() * MEMORY_PER_JSON_BYTE;
    storage.write(&location, json.into()).await?;
    Ok(LoadedTable {
        metadata: Arc::new(metadata),
        metadata_location: Some(location),
        storage: storage.clone(),
        memory_size,
    })
}
