//! Makes the commits that other engines make and tidegate does not: deletes, and changes of schema and spec.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{Field, Schema as ArrowSchema};
use iceberg::TableUpdate;
use iceberg::io::FileIO;
use iceberg::spec::{
    DataContentType, DataFile, DataFileBuilder, DataFileFormat, Literal, ManifestListWriter, ManifestWriterBuilder,
    NestedField, Operation, PartitionSpec, Schema, Snapshot, SnapshotReference, SnapshotRetention, Summary, Transform,
    UnboundPartitionSpec,
};
use parquet::arrow::ArrowWriter;
use parquet::file::properties::WriterProperties;
use tidegate_lake::manifest::FileEntry;
use tidegate_lake::{Lake, Table};
use tidegate_model::{Predicate, TableName};
use uuid::Uuid;

use crate::harness::{Client, Server, Site};

pub const ROWS_PER_GROUP: usize = 100;

/// The table `t`, in format v2, and a client to read it with.
pub struct Author {
    pub site: Site,
    pub client: Client,
    pub lake: Arc<Lake>,
    _server: Server,
}

pub fn with_id(id: i32, name: &str, column: &ArrayRef) -> Field {
    Field::new(name, column.data_type().clone(), true)
        .with_metadata([("PARQUET:field_id".into(), id.to_string())].into())
}

/// Columns with their field ids. Their names match nothing.
pub fn batch(columns: Vec<(i32, ArrayRef)>) -> RecordBatch {
    let fields: Vec<_> = columns.iter().map(|(id, column)| with_id(*id, &format!("c{id}"), column)).collect();
    RecordBatch::try_new(Arc::new(ArrowSchema::new(fields)), columns.into_iter().map(|(_, column)| column).collect())
        .unwrap()
}

pub fn longs(values: impl IntoIterator<Item = i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values))
}

pub fn texts(values: &[Option<&str>]) -> ArrayRef {
    Arc::new(StringArray::from(values.to_vec()))
}

impl Author {
    pub async fn start(setup: &str) -> Self {
        Self::start_with("", setup).await
    }

    pub async fn start_with(config: &str, setup: &str) -> Self {
        let site = Site::new(config);
        let server = site.serve().await;
        let client = server.connect().await;
        client.run(setup).await;
        Self { lake: site.lake(), site, client, _server: server }
    }

    pub async fn table(&self) -> Arc<Table> {
        self.lake.fresh_table(&TableName::new("lake", "public", "t")).await.unwrap()
    }

    /// Oldest first.
    pub async fn data_files(&self) -> Vec<Arc<FileEntry>> {
        let files = self.table().await.current().plan_files(&Predicate::Unknown).await.unwrap();
        let mut files: Vec<_> = files.tasks.iter().map(|task| task.data.clone()).collect();
        files.sort_by_key(|file| file.sequence_number);
        files
    }

    pub async fn sorted(&self, sql: &str) -> Vec<String> {
        let mut rows = self.client.rows(sql).await;
        rows.sort();
        rows
    }

    pub async fn update(&self, updates: Vec<TableUpdate>) {
        self.lake.commit(&self.table().await.name, Vec::new(), updates).await.unwrap();
    }

    pub async fn set_columns(&self, fields: Vec<NestedField>) {
        let schema = Schema::builder().with_fields(fields.into_iter().map(Arc::new)).build().unwrap();
        self.update(vec![TableUpdate::AddSchema { schema }, TableUpdate::SetCurrentSchema { schema_id: -1 }]).await;
    }

    pub async fn set_spec(&self, fields: &[(i32, &str, Transform)]) {
        let add = |spec: iceberg::spec::UnboundPartitionSpecBuilder,
                   (source, name, transform): &(i32, &str, Transform)| {
            spec.add_partition_field(*source, name, *transform).unwrap()
        };
        let spec = fields.iter().fold(UnboundPartitionSpec::builder(), add).build();
        self.update(vec![TableUpdate::AddSpec { spec }, TableUpdate::SetDefaultSpec { spec_id: -1 }]).await;
    }

    /// Writes a Parquet file without statistics in its entry, unpartitioned unless the caller says otherwise.
    pub fn file(&self, content: DataContentType, rows: &RecordBatch) -> DataFileBuilder {
        let path = self.site.path().join(format!("{}.parquet", Uuid::new_v4()));
        let rows_per_group = if rows.num_rows() > 100_000 { 100_000 } else { ROWS_PER_GROUP };
        let properties = WriterProperties::builder().set_max_row_group_row_count(Some(rows_per_group)).build();
        let mut writer =
            ArrowWriter::try_new(std::fs::File::create(&path).unwrap(), rows.schema(), Some(properties)).unwrap();
        writer.write(rows).unwrap();
        writer.close().unwrap();
        let mut file = DataFileBuilder::default();
        file.content(content)
            .file_path(path.display().to_string())
            .file_format(DataFileFormat::Parquet)
            .record_count(rows.num_rows() as u64)
            .file_size_in_bytes(path.metadata().unwrap().len());
        file
    }

    pub fn data(&self, columns: Vec<(i32, ArrayRef)>) -> DataFile {
        self.file(DataContentType::Data, &batch(columns)).build().unwrap()
    }

    pub fn position_deletes(&self, path: &str, positions: impl IntoIterator<Item = i64>) -> DataFile {
        let positions = longs(positions);
        let rows = batch(vec![(2147483546, texts(&vec![Some(path); positions.len()])), (2147483545, positions)]);
        self.file(DataContentType::PositionDeletes, &rows).build().unwrap()
    }

    pub fn equality_deletes(&self, keys: Vec<(i32, ArrayRef)>, partition: &[Literal]) -> DataFile {
        let ids = keys.iter().map(|(id, _)| *id).collect();
        let mut file = self.file(DataContentType::EqualityDeletes, &batch(keys));
        file.equality_ids(Some(ids)).partition(partition.iter().cloned().map(Some).collect()).build().unwrap()
    }

    /// Adds the files, under the table's current spec, in one snapshot.
    pub async fn commit(&self, files: Vec<DataFile>) {
        let (table, io) = (self.table().await, FileIO::new_with_fs());
        let (metadata, id) = (table.metadata(), (Uuid::new_v4().as_u64_pair().0 >> 1) as i64);
        let output =
            || io.new_output(self.site.path().join(format!("{}.avro", Uuid::new_v4())).display().to_string()).unwrap();
        let mut manifests = table.current().manifest_list().await.unwrap().to_vec();
        for file in files {
            let spec = PartitionSpec::clone(metadata.default_partition_spec());
            let builder = ManifestWriterBuilder::new(output(), Some(id), metadata.current_schema().clone(), spec);
            let mut writer = if file.content_type() == DataContentType::Data {
                builder.build_v2_data()
            } else {
                builder.build_v2_deletes()
            };
            writer.add_file(file, -1).unwrap();
            manifests.push(writer.write_manifest_file().await.unwrap());
        }
        let (list, parent, sequence_number) =
            (output(), metadata.current_snapshot_id(), metadata.next_sequence_number());
        let mut writer = ManifestListWriter::v2(list.writer().await.unwrap(), id, parent, sequence_number);
        writer.add_manifests(manifests.into_iter()).unwrap();
        writer.close().await.unwrap();
        let snapshot = Snapshot::builder()
            .with_snapshot_id(id)
            .with_parent_snapshot_id(parent)
            .with_sequence_number(sequence_number)
            .with_timestamp_ms(chrono::Utc::now().timestamp_millis())
            .with_manifest_list(list.location())
            .with_summary(Summary { operation: Operation::Overwrite, additional_properties: HashMap::new() })
            .with_schema_id(metadata.current_schema_id())
            .build();
        let reference = SnapshotReference::new(id, SnapshotRetention::branch(None, None, None));
        self.update(vec![
            TableUpdate::AddSnapshot { snapshot },
            TableUpdate::SetSnapshotRef { ref_name: "main".into(), reference },
        ])
        .await;
    }
}
