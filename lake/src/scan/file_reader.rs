//! Reading one Parquet file in order, without DataFusion, and with the same rules for finding its columns.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{Field, Schema, SchemaRef, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::datasource::physical_plan::parquet::Int96Coercer;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader};
use parquet::arrow::async_reader::{ParquetRecordBatchStream, ParquetRecordBatchStreamBuilder};
use parquet::errors::ParquetError;
use parquet::file::metadata::ParquetMetaData;
use roaring::RoaringTreemap;
use tidegate_model::{Context, ErrorKind, Result};

use super::footer::ParquetFile;
use super::{ReadSchema, conform_batch, damaged, lineage};
use crate::manifest::FileEntry;

const MAX_BATCH_ROWS: u64 = 8192;
/// Wide rows come in shorter batches.
const BATCH_BYTES: u64 = 2 << 20;

pub struct FileReader {
    schema: Arc<ReadSchema>,
    file: Arc<FileEntry>,
    target: SchemaRef,
    /// Columns that the file's partition fills.
    constants: Vec<(String, ScalarValue)>,
    row_groups: ParquetRecordBatchStream<ParquetFile>,
    fetched: Option<ParquetRecordBatchReader>,
    /// Of the next row, from the start of the file.
    position: u64,
    deleted: Arc<RoaringTreemap>,
}

impl ReadSchema {
    /// Reads the `target` columns, which are some of this schema's, from the given row groups or from all.
    pub async fn read(
        self: &Arc<Self>,
        file: &Arc<FileEntry>,
        target: &SchemaRef,
        row_groups: Option<Range<usize>>,
    ) -> Result<FileReader> {
        let parquet = self.open(file)?;
        let footer = parquet.footer().await?.metadata;
        let mut constants = Vec::new();
        for column in target.fields() {
            let Some(field) = self.schema.as_struct().field_by_name(column.name()) else { continue };
            constants.extend(
                self.constant_scalar(file, field.id, column.data_type())?.map(|value| (field.name.clone(), value)),
            );
        }
        let is_read = |name: &str| {
            target.field_with_name(name).is_ok() && !constants.iter().any(|(constant, _)| constant == name)
        };
        let roots = footer.file_metadata().schema().get_fields().iter().enumerate();
        let roots = roots.filter(|(_, root)| is_read(root.name())).map(|(index, _)| index);
        let projection = ProjectionMask::roots(footer.file_metadata().schema_descr(), roots);
        let plain_bytes =
            footer.row_groups().iter().fold(1u64, |total, group| total.saturating_add(group.total_byte_size() as u64));
        let batch_rows = (BATCH_BYTES.saturating_mul(file.rows) / plain_bytes).clamp(1, MAX_BATCH_ROWS);
        let row_groups = row_groups.unwrap_or(0..footer.num_row_groups());
        let position = footer.row_groups().iter().take(row_groups.start).map(|group| group.num_rows() as u64).sum();
        let row_groups = arrow_metadata(footer).and_then(|metadata| {
            ParquetRecordBatchStreamBuilder::new_with_metadata(parquet, metadata)
                .with_projection(projection)
                .with_row_groups(row_groups.collect())
                .with_batch_size(batch_rows as usize)
                .build()
        });
        let row_groups = row_groups.map_err(|error| self.table.blame(damaged(&file.path, error)))?;
        Ok(FileReader {
            schema: self.clone(),
            file: file.clone(),
            target: target.clone(),
            constants,
            row_groups,
            fetched: None,
            position,
            deleted: Arc::default(),
        })
    }
}

fn arrow_metadata(footer: Arc<ParquetMetaData>) -> Result<ArrowReaderMetadata, ParquetError> {
    let inferred = ArrowReaderMetadata::try_new(footer.clone(), ArrowReaderOptions::new())?;
    match Int96Coercer::new(inferred.parquet_schema(), inferred.schema(), &TimeUnit::Microsecond).coerce() {
        Some(schema) => ArrowReaderMetadata::try_new(footer, ArrowReaderOptions::new().with_schema(Arc::new(schema))),
        None => Ok(inferred),
    }
}

impl FileReader {
    /// Without this, it yields every row.
    pub fn without(self, deleted: Arc<RoaringTreemap>) -> Self {
        Self { deleted, ..self }
    }

    /// Gets the next row group from storage, unless one is in hand, and decodes nothing. False at the end.
    pub async fn fetch(&mut self) -> Result<bool> {
        if self.fetched.is_none() {
            let fetched = self.row_groups.next_row_group().await;
            self.fetched = fetched.map_err(|error| self.schema.table.blame(damaged(&self.file.path, error)))?;
        }
        Ok(self.fetched.is_some())
    }

    /// A batch may be empty.
    pub async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.fetch().await? {
            if let Some(batch) = self.fetched.as_mut().and_then(Iterator::next) {
                let batch = batch.map_err(|error| damaged(&self.file.path, error.into()));
                return batch
                    .and_then(|batch| self.finish(batch))
                    .map(Some)
                    .map_err(|error| self.schema.table.blame(error));
            }
            self.fetched = None;
        }
        Ok(None)
    }

    fn finish(&mut self, batch: RecordBatch) -> Result<RecordBatch> {
        let positions = self.position..self.position + batch.num_rows() as u64;
        self.position = positions.end;
        let batch = conform_batch(&self.with_constants(batch)?, &self.schema.schema, &self.target)?;
        let batch = lineage::inherit(batch, &self.schema.schema, &self.file, positions.start)?;
        if self.deleted.is_empty() {
            return Ok(batch);
        }
        let is_live: BooleanArray = positions.map(|position| Some(!self.deleted.contains(position))).collect();
        filter_record_batch(&batch, &is_live).context(ErrorKind::Internal, &self.file.path)
    }

    fn with_constants(&self, batch: RecordBatch) -> Result<RecordBatch> {
        if self.constants.is_empty() {
            return Ok(batch);
        }
        let (schema, mut columns, rows) = batch.into_parts();
        let mut fields = schema.fields().to_vec();
        for (name, value) in &self.constants {
            fields.push(Arc::new(Field::new(name, value.data_type(), true)));
            columns.push(value.to_array_of_size(rows).context(ErrorKind::Internal, name)?);
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        RecordBatch::try_new_with_options(Arc::new(Schema::new(fields)), columns, &options)
            .context(ErrorKind::Internal, &self.file.path)
    }
}
