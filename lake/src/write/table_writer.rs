//! Writing a stream of rows into a table's partitions, in bounded memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use datafusion::common::ScalarValue;
use iceberg::spec::{PartitionField, SchemaRef, Transform};
use tidegate_model::{Context, Error, ErrorKind, Host, Result, Value};
use uuid::Uuid;

use super::{DataFileWriter, FileFormat};
use crate::manifest::FileEntry;
use crate::partition::{self, Partition};
use crate::scan::{column_by_id, conform_batch};
use crate::{TableVersion, values};

/// Across all partitions. When it is full, the largest partition's rows become a row group.
const BUFFER_BYTES: usize = 64 << 20;
const MAX_OPEN_FILES: usize = 16;

/// Its files belong to no table until they are committed.
pub struct TableWriter {
    format: Arc<FileFormat>,
    schema: SchemaRef,
    target_file_size: u64,
    job: Uuid,
    buffers: BTreeMap<Partition, Buffer>,
    /// Least recently written first.
    open: Vec<(Partition, DataFileWriter)>,
    finished: Vec<Arc<FileEntry>>,
}

#[derive(Default)]
struct Buffer {
    batches: Vec<RecordBatch>,
    bytes: usize,
}

impl TableWriter {
    pub fn new(version: &TableVersion, target_file_size: u64, host: &Host) -> Result<Self> {
        Ok(Self {
            format: FileFormat::new(version).map_err(|error| version.table.blame(error))?,
            schema: version.schema.clone(),
            target_file_size,
            job: host.entropy.uuid(),
            buffers: BTreeMap::new(),
            open: Vec::new(),
            finished: Vec::new(),
        })
    }

    /// Takes rows whose columns have the table's names.
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = conform_batch(batch, &self.schema, &self.format.arrow_schema)?;
        for (partition, rows) in self.split(batch)? {
            let buffer = self.buffers.entry(partition).or_default();
            buffer.bytes += rows.get_array_memory_size();
            buffer.batches.push(rows);
        }
        let row_group_limit =
            usize::try_from(self.target_file_size.min(self.format.row_group_bytes)).unwrap_or(usize::MAX);
        while let Some((partition, largest)) = self.buffers.iter().max_by_key(|(_, buffer)| buffer.bytes)
            && (largest.bytes > row_group_limit
                || self.buffers.values().map(|buffer| buffer.bytes).sum::<usize>() > BUFFER_BYTES)
        {
            self.flush(partition.clone()).await?;
        }
        Ok(())
    }

    fn split(&self, batch: RecordBatch) -> Result<Vec<(Partition, RecordBatch)>> {
        let spec = self.format.table.metadata().default_partition_spec();
        let partition = |values| Partition { spec_id: spec.spec_id(), values };
        if batch.num_rows() == 0 {
            return Ok(Vec::new());
        }
        if spec.fields().is_empty() {
            return Ok(vec![(partition(Vec::new()), batch)]);
        }
        let fields =
            spec.fields().iter().map(|field| self.partition_values(&batch, field)).collect::<Result<Vec<_>>>()?;
        let mut rows_by_tuple: HashMap<Vec<_>, Vec<u32>> = HashMap::new();
        for row in 0..batch.num_rows() {
            rows_by_tuple
                .entry(fields.iter().map(|values| values[row].clone()).collect())
                .or_default()
                .push(row as u32);
        }
        let take = |rows| {
            take_record_batch(&batch, &UInt32Array::from(rows)).context(ErrorKind::Internal, "cannot partition rows")
        };
        rows_by_tuple.into_iter().map(|(tuple, rows)| Ok((partition(tuple), take(rows)?))).collect()
    }

    fn partition_values(&self, batch: &RecordBatch, field: &PartitionField) -> Result<Vec<Option<Value<'static>>>> {
        if field.transform == Transform::Void {
            return Ok(vec![None; batch.num_rows()]);
        }
        let unsupported =
            || Error::unsupported(format_args!("writing this value of the partition field {}", field.name));
        let source_type = self.format.table.primitive_type(field.source_id).ok_or_else(unsupported)?;
        let source = column_by_id(batch, &self.schema, field.source_id).ok_or_else(unsupported)?;
        let value = |row| {
            let scalar = ScalarValue::try_from_array(&source, row).context(ErrorKind::Internal, &field.name)?;
            let transform = |value| partition::apply(field.transform, source_type, &value).ok_or_else(unsupported);
            values::from_scalar(&scalar).map(transform).transpose()
        };
        (0..batch.num_rows()).map(value).collect()
    }

    async fn flush(&mut self, partition: Partition) -> Result<()> {
        let (format, buffer) = (self.format.clone(), self.buffers.remove(&partition).unwrap_or_default());
        let encoded = tokio::task::spawn_blocking(move || format.encode(&buffer.batches)).await;
        let row_group = encoded.context(ErrorKind::Internal, "cannot encode Parquet")??;
        let mut file = match self.open.iter().position(|(open, _)| *open == partition) {
            Some(index) => self.open.remove(index).1,
            None => self
                .format
                .create_file(&partition, &format!("{}-{:05}", self.job, self.finished.len() + self.open.len()))?,
        };
        file.append(row_group).await?;
        if file.bytes_written() >= self.target_file_size {
            return self.close(file).await;
        }
        self.open.push((partition, file));
        if self.open.len() > MAX_OPEN_FILES {
            let (_, idlest) = self.open.remove(0);
            self.close(idlest).await?;
        }
        Ok(())
    }

    async fn close(&mut self, file: DataFileWriter) -> Result<()> {
        self.finished.push(Arc::new(file.finish().await?));
        Ok(())
    }

    /// Writes what is buffered, and hands over all the files.
    pub async fn finish(&mut self) -> Result<Vec<Arc<FileEntry>>> {
        while let Some(partition) = self.buffers.keys().next().cloned() {
            self.flush(partition).await?;
        }
        while let Some((_, file)) = self.open.pop() {
            self.close(file).await?;
        }
        Ok(std::mem::take(&mut self.finished))
    }

    /// Deletes the files that have not been handed over.
    pub async fn abandon(self) {
        let locations: Vec<String> = self.finished.iter().map(|file| file.path.clone()).collect();
        self.format.table.storage().discard(&locations).await;
    }
}
