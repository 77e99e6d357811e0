//! A table's metadata as rows: `"t$snapshots"` and its kin. Columns have the names that Spark gives them.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StructArray, new_empty_array};
use arrow::datatypes::DataType::{Boolean, Int32, Int64, Utf8};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::ScalarValue;
use futures::TryStreamExt;
use iceberg::spec::{ManifestContentType, PrimitiveType, SnapshotRetention};
use serde_json::{Value as Json, json};
use tidegate_model::{Context, ErrorKind, Result};

use crate::manifest::{ColumnMetrics, Content, FileEntry};
use crate::partition::{self, Partition};
use crate::types::query_type;
use crate::{Masks, TableVersion, values};

const NAMES: &str = "snapshots, history, refs, files, manifests and partitions";

/// A column's name and type, and its value in a row.
type Column<'a, T> = (&'static str, DataType, &'a dyn Fn(&T) -> Json);

fn batch<T>(rows: &[T], columns: &[Column<'_, T>]) -> Result<RecordBatch> {
    let schema = Arc::new(Schema::new(
        columns.iter().map(|(name, kind, _)| Field::new(*name, kind.clone(), true)).collect::<Vec<_>>(),
    ));
    let decode = || {
        let mut decoder = arrow::json::ReaderBuilder::new(schema.clone()).build_decoder()?;
        for row in rows {
            decoder
                .serialize(&[columns.iter().map(|(name, _, value)| (*name, value(row))).collect::<BTreeMap<_, _>>()])?;
        }
        decoder.flush()
    };
    Ok(decode()
        .context(ErrorKind::Corrupt, "a metadata table")?
        .unwrap_or_else(|| RecordBatch::new_empty(schema.clone())))
}

fn map_of(key: DataType, value: DataType) -> DataType {
    let pair = vec![Field::new("key", key, false), Field::new("value", value, true)];
    DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
}

fn instant() -> DataType {
    query_type(&PrimitiveType::Timestamptz)
}

impl TableVersion {
    /// The files, manifests and partitions are this version's. The rest describe the whole table.
    pub async fn metadata_table(&self, name: &str, masks: &Masks) -> Result<RecordBatch> {
        let conceals_partitions = masks.conceals_partitions(&self.table);
        let rows = match name {
            "files" | "partitions" if conceals_partitions => Err(ErrorKind::PermissionDenied
                .error(format!("its {name} cannot be listed, as it is partitioned by a masked column"))),
            "snapshots" => self.snapshots(conceals_partitions),
            "history" => self.history(),
            "refs" => self.refs(),
            "manifests" => self.manifests().await,
            "files" => self.live_entries().await.and_then(|files| self.files(&files, masks)),
            "partitions" => self.live_entries().await.and_then(|files| self.partitions(&files)),
            _ => {
                Err(ErrorKind::UndefinedTable.error(format!("it has no metadata table \"{name}\"; there are {NAMES}")))
            }
        };
        rows.map_err(|error| self.table.blame(error))
    }

    fn snapshots(&self, conceals_partitions: bool) -> Result<RecordBatch> {
        let mut snapshots: Vec<_> = self.table.metadata().snapshots().collect();
        snapshots.sort_by_key(|snapshot| (snapshot.sequence_number(), snapshot.timestamp_ms()));
        batch(
            &snapshots,
            &[
                ("committed_at", instant(), &|snapshot| json!(snapshot.timestamp_ms().saturating_mul(1000))),
                ("snapshot_id", Int64, &|snapshot| json!(snapshot.snapshot_id())),
                ("parent_id", Int64, &|snapshot| json!(snapshot.parent_snapshot_id())),
                ("operation", Utf8, &|snapshot| json!(snapshot.summary().operation.as_str())),
                ("manifest_list", Utf8, &|snapshot| json!(snapshot.manifest_list())),
                ("summary", map_of(Utf8, Utf8), &|snapshot| {
                    let mut summary = BTreeMap::from_iter(&snapshot.summary().additional_properties);
                    summary.retain(|key, _| !(conceals_partitions && key.starts_with("partitions.")));
                    json!(summary)
                }),
            ],
        )
    }

    fn history(&self) -> Result<RecordBatch> {
        let metadata = self.table.metadata();
        let ancestors: HashSet<i64> = self.table.ancestry().map(|snapshot| snapshot.snapshot_id()).collect();
        batch(
            metadata.history(),
            &[
                ("made_current_at", instant(), &|entry| json!(entry.timestamp_ms.saturating_mul(1000))),
                ("snapshot_id", Int64, &|entry| json!(entry.snapshot_id)),
                ("parent_id", Int64, &|entry| {
                    json!(metadata.snapshot_by_id(entry.snapshot_id).and_then(|found| found.parent_snapshot_id()))
                }),
                ("is_current_ancestor", Boolean, &|entry| json!(ancestors.contains(&entry.snapshot_id))),
            ],
        )
    }

    fn refs(&self) -> Result<RecordBatch> {
        let retention = |retention: &SnapshotRetention, key: &str| json!(retention)[key].take();
        batch(
            &Vec::from_iter(self.table.refs()?),
            &[
                ("name", Utf8, &|(name, _)| json!(name)),
                ("type", Utf8, &|(_, reference)| json!(if reference.is_branch() { "BRANCH" } else { "TAG" })),
                ("snapshot_id", Int64, &|(_, reference)| json!(reference.snapshot_id)),
                ("max_reference_age_in_ms", Int64, &|(_, reference)| retention(&reference.retention, "max-ref-age-ms")),
                ("min_snapshots_to_keep", Int32, &|(_, reference)| {
                    retention(&reference.retention, "min-snapshots-to-keep")
                }),
                ("max_snapshot_age_in_ms", Int64, &|(_, reference)| {
                    retention(&reference.retention, "max-snapshot-age-ms")
                }),
            ],
        )
    }

    async fn manifests(&self) -> Result<RecordBatch> {
        use ManifestContentType::{Data, Deletes};
        let count = |content, wanted, count: Option<u32>| if content == wanted { json!(count) } else { json!(0) };
        batch(
            &self.manifest_list().await?,
            &[
                ("content", Int32, &|manifest| json!(manifest.content as i32)),
                ("path", Utf8, &|manifest| json!(manifest.manifest_path)),
                ("length", Int64, &|manifest| json!(manifest.manifest_length)),
                ("partition_spec_id", Int32, &|manifest| json!(manifest.partition_spec_id)),
                ("added_snapshot_id", Int64, &|manifest| json!(manifest.added_snapshot_id)),
                ("added_data_files_count", Int32, &|manifest| {
                    count(manifest.content, Data, manifest.added_files_count)
                }),
                ("existing_data_files_count", Int32, &|manifest| {
                    count(manifest.content, Data, manifest.existing_files_count)
                }),
                ("deleted_data_files_count", Int32, &|manifest| {
                    count(manifest.content, Data, manifest.deleted_files_count)
                }),
                ("added_delete_files_count", Int32, &|manifest| {
                    count(manifest.content, Deletes, manifest.added_files_count)
                }),
                ("existing_delete_files_count", Int32, &|manifest| {
                    count(manifest.content, Deletes, manifest.existing_files_count)
                }),
                ("deleted_delete_files_count", Int32, &|manifest| {
                    count(manifest.content, Deletes, manifest.deleted_files_count)
                }),
            ],
        )
    }

    /// Also those that cannot be read, so that one can find out which they are.
    async fn live_entries(&self) -> Result<Vec<Arc<FileEntry>>> {
        let list = self.manifest_list().await?;
        let manifests: Vec<_> = self.table.read_manifests(list.iter().collect()).try_collect().await?;
        Ok(manifests.iter().flat_map(|entries| entries.iter().cloned()).collect())
    }

    fn files(&self, files: &[Arc<FileEntry>], masks: &Masks) -> Result<RecordBatch> {
        let by_column = |file: &FileEntry, value: &dyn Fn(i32, ColumnMetrics<'_>) -> Json| -> Json {
            file.metrics
                .columns()
                .filter(|(id, _)| !masks.conceals(*id))
                .map(|(id, column)| (id.to_string(), value(id, column)))
                .filter(|(_, value)| !value.is_null())
                .collect()
        };
        let bound = |id, bytes: Option<&[u8]>| {
            json!(
                self.table
                    .primitive_type(id)
                    .and_then(|column| values::to_text(&values::from_bytes(bytes?, column)?, column))
            )
        };
        let rows = batch(
            files,
            &[
                ("content", Int32, &|file| json!(file.content as i32)),
                ("file_path", Utf8, &|file| json!(file.path)),
                ("file_format", Utf8, &|file| json!(file.format.to_string().to_uppercase())),
                ("spec_id", Int32, &|file| json!(file.partition.spec_id)),
                ("record_count", Int64, &|file| json!(file.rows)),
                ("file_size_in_bytes", Int64, &|file| json!(file.bytes)),
                ("column_sizes", map_of(Int32, Int64), &|file| by_column(file, &|_, column| json!(column.size))),
                ("value_counts", map_of(Int32, Int64), &|file| by_column(file, &|_, column| json!(column.values))),
                ("null_value_counts", map_of(Int32, Int64), &|file| by_column(file, &|_, column| json!(column.nulls))),
                ("nan_value_counts", map_of(Int32, Int64), &|file| by_column(file, &|_, column| json!(column.nans))),
                ("lower_bounds", map_of(Int32, Utf8), &|file| by_column(file, &|id, column| bound(id, column.lower))),
                ("upper_bounds", map_of(Int32, Utf8), &|file| by_column(file, &|id, column| bound(id, column.upper))),
                ("split_offsets", DataType::new_list(Int64, true), &|file| json!(file.split_offsets)),
                ("equality_ids", DataType::new_list(Int32, true), &|file| {
                    json!(Some(&file.equality_ids).filter(|ids| !ids.is_empty()))
                }),
                ("sort_order_id", Int32, &|file| json!(file.sort_order_id)),
                ("sequence_number", Int64, &|file| json!(file.sequence_number)),
                ("first_row_id", Int64, &|file| json!(file.first_row_id)),
                ("referenced_data_file", Utf8, &|file| json!(file.referenced_data_file)),
            ],
        )?;
        self.with_partitions(rows, 4, files.iter().map(|file| &file.partition).collect())
    }

    fn partitions(&self, files: &[Arc<FileEntry>]) -> Result<RecordBatch> {
        let mut partitions: BTreeMap<&Partition, Vec<&FileEntry>> = BTreeMap::new();
        files.iter().for_each(|file| partitions.entry(&file.partition).or_default().push(file));
        let sum = |files: &[&FileEntry], content: Content, measure: fn(&FileEntry) -> u64| {
            json!(
                files
                    .iter()
                    .filter(|file| file.content == content)
                    .map(|file| measure(file))
                    .fold(0, u64::saturating_add)
            )
        };
        let rows = batch(
            &Vec::from_iter(&partitions),
            &[
                ("spec_id", Int32, &|(partition, _)| json!(partition.spec_id)),
                ("record_count", Int64, &|(_, files)| sum(files, Content::Data, |file| file.rows)),
                ("file_count", Int64, &|(_, files)| sum(files, Content::Data, |_| 1)),
                ("total_data_file_size_in_bytes", Int64, &|(_, files)| sum(files, Content::Data, |file| file.bytes)),
                ("position_delete_record_count", Int64, &|(_, files)| {
                    sum(files, Content::PositionDeletes, |file| file.rows)
                }),
                ("position_delete_file_count", Int64, &|(_, files)| sum(files, Content::PositionDeletes, |_| 1)),
                ("equality_delete_record_count", Int64, &|(_, files)| {
                    sum(files, Content::EqualityDeletes, |file| file.rows)
                }),
                ("equality_delete_file_count", Int64, &|(_, files)| sum(files, Content::EqualityDeletes, |_| 1)),
            ],
        )?;
        self.with_partitions(rows, 0, partitions.into_keys().collect())
    }

    /// Inserts the column `partition`: a struct with the fields of all specs. A table that never had any gets none.
    fn with_partitions(&self, rows: RecordBatch, position: usize, partitions: Vec<&Partition>) -> Result<RecordBatch> {
        let mut specs: Vec<_> = self.table.metadata().partition_specs_iter().collect();
        specs.sort_by_key(|spec| spec.spec_id());
        let mut fields = BTreeMap::new();
        for field in specs
            .iter()
            .flat_map(|spec| spec.fields())
            .filter(|field| field.transform != iceberg::spec::Transform::Void)
        {
            fields.extend(self.table.primitive_type(field.source_id).map(|source| (field.field_id, (field, source))));
        }
        let insert = || -> datafusion::common::Result<RecordBatch> {
            let mut children: Vec<(Arc<Field>, ArrayRef)> = Vec::new();
            for (id, (field, source)) in &fields {
                let data_type = query_type(&partition::result_type(field.transform, source));
                let value = |partition: &&Partition| {
                    let index = self
                        .table
                        .spec(partition.spec_id)
                        .ok()?
                        .fields()
                        .iter()
                        .position(|field| field.field_id == *id)?;
                    values::to_scalar(partition.values.get(index)?.as_ref()?, &data_type)
                };
                let null = ScalarValue::try_new_null(&data_type)?;
                let column = partitions.iter().map(|partition| value(partition).unwrap_or_else(|| null.clone()));
                let column = if partitions.is_empty() {
                    new_empty_array(&data_type)
                } else {
                    ScalarValue::iter_to_array(column)?
                };
                children.push((Arc::new(Field::new(&field.name, data_type, true)), column));
            }
            let (schema, mut columns, _) = rows.into_parts();
            let mut names = schema.fields().to_vec();
            if !children.is_empty() {
                columns.insert(position, Arc::new(StructArray::from(children)));
                names.insert(position, Arc::new(Field::new("partition", columns[position].data_type().clone(), true)));
            }
            Ok(RecordBatch::try_new(Arc::new(Schema::new(names)), columns)?)
        };
        insert().context(ErrorKind::Internal, "partition values")
    }
}
