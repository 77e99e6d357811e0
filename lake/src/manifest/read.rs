//! Decoding manifest lists and manifests. The numbers are the field ids of the Iceberg spec.

use std::sync::Arc;

use iceberg::spec::{FieldSummary, ManifestContentType, ManifestFile, PartitionField, PrimitiveType};
use tidegate_model::Value;

use super::avro::{Damage, Datum, for_each_record};
use super::{ColumnMetrics, Content, FileEntry, Metrics};
use crate::partition::Partition;
use crate::values;

const DELETED: i64 = 2;
const ADDED: i64 = 1;
const STATISTICS: [i64; 6] = [108, 109, 110, 137, 125, 128];

pub(super) fn list(file: &[u8]) -> Result<Vec<ManifestFile>, Damage> {
    let mut manifests = Vec::new();
    for_each_record(file, &[], |record| {
        manifests.push(list_entry(record).ok_or("an entry lacks a required field")?);
        Ok(())
    })?;
    Ok(manifests)
}

fn list_entry(record: &Datum<'_>) -> Option<ManifestFile> {
    let summary = |summary: &Datum<'_>| FieldSummary {
        contains_null: summary.field(509, "contains_null").long() != Some(0),
        contains_nan: summary.field(518, "contains_nan").long().map(|flag| flag != 0),
        lower_bound: summary.field(510, "lower_bound").bytes().map(|bound| bound.to_vec().into()),
        upper_bound: summary.field(511, "upper_bound").bytes().map(|bound| bound.to_vec().into()),
    };
    let summaries = record.field(507, "partitions");
    Some(ManifestFile {
        manifest_path: record.field(500, "manifest_path").text()?.to_owned(),
        manifest_length: record.field(501, "manifest_length").long()?,
        partition_spec_id: record.field(502, "partition_spec_id").number()?,
        content: ManifestContentType::try_from(record.field(517, "content").number().unwrap_or(0)).ok()?,
        sequence_number: record.field(515, "sequence_number").long().unwrap_or(0),
        min_sequence_number: record.field(516, "min_sequence_number").long().unwrap_or(0),
        added_snapshot_id: record.field(503, "added_snapshot_id").long().unwrap_or(-1),
        added_files_count: record.field(504, "added_files_count").number(),
        existing_files_count: record.field(505, "existing_files_count").number(),
        deleted_files_count: record.field(506, "deleted_files_count").number(),
        added_rows_count: record.field(512, "added_rows_count").number(),
        existing_rows_count: record.field(513, "existing_rows_count").number(),
        deleted_rows_count: record.field(514, "deleted_rows_count").number(),
        partitions: matches!(summaries, Datum::Array(_)).then(|| summaries.items().iter().map(summary).collect()),
        key_metadata: record.field(519, "key_metadata").bytes().map(<[u8]>::to_vec),
        first_row_id: record.field(520, "first_row_id").number(),
    })
}

/// A partition field, and the type of its values if that is known.
pub(super) type TypedField = (PartitionField, Option<PrimitiveType>);

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detail {
    Whole,
    WithoutStatistics,
}

/// The live entries. A DELETED one is only a record, and cancels nothing elsewhere.
pub(super) fn entries(
    file: &[u8],
    manifest: &ManifestFile,
    fields: &[TypedField],
    detail: Detail,
) -> Result<Vec<Arc<FileEntry>>, Damage> {
    let mut entries = Vec::new();
    let mut next_row_id = manifest.first_row_id.and_then(|id| i64::try_from(id).ok());
    for_each_record(file, if detail == Detail::Whole { &[] } else { &STATISTICS }, |record| {
        if record.field(0, "status").long() == Some(DELETED) {
            return Ok(());
        }
        let mut entry = entry(record, manifest, fields).ok_or("an entry lacks a required field")?;
        if entry.content == Content::Data && entry.first_row_id.is_none() {
            entry.first_row_id = next_row_id;
            next_row_id = next_row_id.and_then(|id| id.checked_add_unsigned(entry.rows));
        }
        entries.push(Arc::new(entry));
        Ok(())
    })?;
    Ok(entries)
}

fn entry(record: &Datum<'_>, manifest: &ManifestFile, fields: &[TypedField]) -> Option<FileEntry> {
    let file = record.field(2, "data_file");
    let inherits = record.field(0, "status").long()? == ADDED || manifest.sequence_number == 0;
    let inherited = inherits.then_some(manifest.sequence_number);
    let sequence_number = record.field(3, "sequence_number").long().or(inherited)?;
    let blob_start: Option<u64> = file.field(144, "content_offset").number();
    let blob_length: Option<u64> = file.field(145, "content_size_in_bytes").number();
    Some(FileEntry {
        content: match file.field(134, "content").long() {
            None | Some(0) => Content::Data,
            Some(1) => Content::PositionDeletes,
            Some(2) => Content::EqualityDeletes,
            Some(_) => return None,
        },
        path: file.field(100, "file_path").text()?.to_owned(),
        format: file.field(101, "file_format").text()?.parse().ok()?,
        partition: Partition {
            spec_id: manifest.partition_spec_id,
            values: partition_values(file.field(102, "partition"), fields)?,
        },
        rows: file.field(103, "record_count").number()?,
        bytes: file.field(104, "file_size_in_bytes").number()?,
        metrics: metrics(file),
        split_offsets: file.field(132, "split_offsets").items().iter().filter_map(Datum::long).collect(),
        sort_order_id: file.field(140, "sort_order_id").number(),
        is_encrypted: file.field(131, "key_metadata").bytes().is_some_and(|key| !key.is_empty()),
        snapshot_id: record.field(1, "snapshot_id").long().unwrap_or(manifest.added_snapshot_id),
        sequence_number,
        file_sequence_number: record.field(4, "file_sequence_number").long().or(inherited).unwrap_or(sequence_number),
        first_row_id: file.field(142, "first_row_id").long(),
        equality_ids: file.field(135, "equality_ids").items().iter().map(Datum::number).collect::<Option<_>>()?,
        referenced_data_file: file.field(143, "referenced_data_file").text().map(str::to_owned),
        blob: blob_start.zip(blob_length).map(|(start, length)| start..start + length),
    })
}

fn partition_values(tuple: &Datum<'_>, fields: &[TypedField]) -> Option<Vec<Option<Value<'static>>>> {
    let value = |(position, (field, value_type)): (usize, &TypedField)| {
        // Early v1 writers numbered partition fields afresh in each manifest.
        let datum = tuple.find(field.field_id, &field.name).or(tuple.items().get(position))?;
        Some(match (datum, value_type) {
            (Datum::Null, _) => None,
            (Datum::Long(long), _) => Some(Value::Int((*long).into())),
            (Datum::Double(double), _) => Some(Value::Float(*double)),
            (Datum::Bytes(text), Some(PrimitiveType::Uuid)) if text.len() != 16 => {
                Some(Value::Bytes(uuid::Uuid::try_parse_ascii(text).ok()?.as_bytes().to_vec().into()))
            }
            (Datum::Bytes(bytes), Some(value_type)) => Some(values::from_bytes(bytes, value_type)?.into_owned()),
            (Datum::Bytes(bytes), None) => Some(Value::Bytes(bytes.to_vec().into())),
            _ => return None,
        })
    };
    fields.iter().enumerate().map(value).collect()
}

fn metrics<'a>(file: &Datum<'a>) -> Metrics {
    let mut columns: Vec<(i32, ColumnMetrics<'a>)> = Vec::new();
    let mut read = |id, name, set: fn(&mut ColumnMetrics<'a>, &Datum<'a>)| {
        for (at, [key, value]) in file.field(id, name).items().as_chunks().0.iter().enumerate() {
            let Some(field_id) = key.number() else { continue };
            // Most writers list the same columns each time, in order.
            let place = match columns.get(at) {
                Some((known, _)) if *known == field_id => Ok(at),
                _ => columns.binary_search_by_key(&field_id, |(known, _)| *known),
            };
            let place = place.unwrap_or_else(|place| {
                columns.insert(place, (field_id, ColumnMetrics::default()));
                place
            });
            set(&mut columns[place].1, value);
        }
    };
    read(108, "column_sizes", |column, value| column.size = value.number());
    read(109, "value_counts", |column, value| column.values = value.number());
    read(110, "null_value_counts", |column, value| column.nulls = value.number());
    read(137, "nan_value_counts", |column, value| column.nans = value.number());
    read(125, "lower_bounds", |column, value| column.lower = value.bytes());
    read(128, "upper_bounds", |column, value| column.upper = value.bytes());
    Metrics::new(columns)
}
