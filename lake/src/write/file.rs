//! One data file, uploaded row group by row group.

use std::sync::Arc;

use parquet::file::writer::SerializedFileWriter;
use tidegate_model::{Context, ErrorKind, Result};

use super::format::encoding;
use super::metrics::NanCounts;
use super::{EncodedRowGroup, FileFormat, path_segment};
use crate::manifest::{FileEntry, check_writable};
use crate::partition::Partition;
use crate::storage::Upload;

pub struct DataFileWriter {
    format: Arc<FileFormat>,
    location: String,
    partition: Partition,
    parquet: SerializedFileWriter<Vec<u8>>,
    upload: Upload,
    nans: NanCounts,
}

impl FileFormat {
    /// Starts `<name>.parquet` in the partition's folder. The name must be unique in the table.
    pub fn create_file(self: &Arc<Self>, partition: &Partition, name: &str) -> Result<DataFileWriter> {
        let mut location = self.table.data_folder();
        let is_set =
            |key: &str| self.table.metadata().properties().get(key).map(|flag| flag.eq_ignore_ascii_case("true"));
        let is_hashed = is_set("write.object-storage.enabled") == Some(true);
        if is_hashed {
            location += &hash_folders(name);
        }
        let names_partition = !is_hashed || is_set("write.object-storage.partitioned-paths") != Some(false);
        let spec = self.table.spec(partition.spec_id)?;
        check_writable(&self.table, spec)?;
        for (field, value) in spec.fields().iter().zip(&partition.values).filter(|_| names_partition) {
            let text = self.table.partition_text(field, value.as_ref());
            location += &format!("/{}={}", path_segment(&field.name), path_segment(&text));
        }
        location += &format!("/{name}.parquet");
        Ok(DataFileWriter {
            format: self.clone(),
            upload: self.table.storage().upload(&location)?,
            location,
            partition: partition.clone(),
            parquet: self.file_writer()?,
            nans: NanCounts::default(),
        })
    }
}

/// Twenty bits as four folders, as Java has them, which spread a table's requests over an object store's shards.
fn hash_folders(name: &str) -> String {
    let hash = murmur3::murmur3_32(&mut name.as_bytes(), 0).unwrap_or_default();
    format!("/{:04b}/{:04b}/{:04b}/{:08b}", hash >> 16 & 15, hash >> 12 & 15, hash >> 8 & 15, hash & 255)
}

impl DataFileWriter {
    pub fn location(&self) -> &str {
        &self.location
    }

    pub fn bytes_written(&self) -> u64 {
        self.parquet.bytes_written() as u64
    }

    pub fn row_groups(&self) -> usize {
        self.parquet.flushed_row_groups().len()
    }

    pub async fn append(&mut self, row_group: EncodedRowGroup) -> Result<()> {
        self.nans.add(&row_group.nans);
        self.parquet.inner_mut().reserve(row_group.bytes() as usize);
        {
            let mut writer = encoding(self.parquet.next_row_group())?;
            encoding(row_group.chunks.into_iter().try_for_each(|chunk| chunk.append_to(&mut writer)))?;
            encoding(writer.close())?;
        }
        self.drain().await
    }

    async fn drain(&mut self) -> Result<()> {
        self.parquet.flush().context(ErrorKind::Internal, &self.location)?;
        self.upload.put(std::mem::take(self.parquet.inner_mut()).into()).await
    }

    pub async fn finish(mut self) -> Result<FileEntry> {
        let footer = encoding(self.parquet.finish())?;
        self.drain().await?;
        let (rows, bytes) = (footer.file_metadata().num_rows() as u64, self.bytes_written());
        self.upload.finish().await?;
        let starts =
            footer.row_groups().iter().filter_map(|group| Some(group.columns().first()?.byte_range().0 as i64));
        Ok(FileEntry {
            metrics: self.format.metrics.collect(&footer, &self.nans),
            split_offsets: starts.collect(),
            ..FileEntry::new_data_file(self.location, self.partition, rows, bytes)
        })
    }
}
