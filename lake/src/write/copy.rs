//! Taking a row group from one file into another as it is stored, without decoding it.

use std::hash::{Hash, Hasher};
use std::mem::discriminant;
use std::sync::Arc;

use arrow::array::new_empty_array;
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::{ColumnChunkMetaData, RowGroupMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::schema::types::ColumnDescPtr;
use tidegate_model::{Context, ErrorKind, Result};
use twox_hash::XxHash3_64;

use super::chunk::Chunk;
use super::format::encoding;
use super::metrics::NanCounts;
use super::{EncodedRowGroup, FileFormat};
use crate::manifest::FileEntry;
use crate::scan::{Footer, ReadSchema, is_lineage};

impl FileFormat {
    /// Whether the file has this format's very columns and codec, and all the statistics and indexes that we would write.
    ///
    /// Its floats then hold no NaN, since a footer's statistics are dropped unless the manifest says so.
    pub fn can_copy(&self, footer: &Footer) -> bool {
        let is_as_ours = |(chunk, leaf): (&ColumnChunkMetaData, &ColumnDescPtr)| {
            let has_bounds = |own: &parquet::file::statistics::Statistics| {
                own.min_bytes_opt().and(own.max_bytes_opt()).is_some()
                    || own.null_count_opt() == Some(chunk.num_values() as u64)
            };
            chunk.column_descr() == &**leaf
                // A row without an id inherits one from its place in its file.
                && !is_lineage(leaf.self_type().get_basic_info().id())
                && discriminant(&chunk.compression()) == discriminant(&self.properties.compression(leaf.path()))
                && self.properties.bloom_filter_properties(leaf.path()).is_none()
                && chunk.statistics().is_some_and(has_bounds)
                && chunk.offset_index_offset().is_some()
                && chunk.dictionary_page_offset().is_none_or(|start| 0 < start && start < chunk.data_page_offset())
        };
        let can_copy = |group: &RowGroupMetaData| {
            group.num_rows() > 0
                && group.num_columns() == self.leaves.len()
                && group.columns().iter().zip(&self.leaves).all(is_as_ours)
        };
        let metadata = &footer.metadata;
        footer.has_field_ids
            && metadata.file_metadata().schema().get_fields() == self.parquet_schema.get_fields()
            && metadata.offset_index().is_some()
            && metadata.row_groups().iter().all(can_copy)
    }

    /// Also gives a hash of the row group's bytes and of all that says how to read them, wherever it lies in its file.
    pub async fn copy(
        &self,
        schema: &Arc<ReadSchema>,
        file: &Arc<FileEntry>,
        row_group: usize,
    ) -> Result<(EncodedRowGroup, u64)> {
        let footer = schema.footer(file).await?.metadata;
        let lacking = || format!("{} lacks a row group or its page index", file.path);
        let offsets = footer.offset_index().and_then(|groups| groups.get(row_group));
        let found = footer.row_groups().get(row_group).zip(offsets).filter(|(own, all)| all.len() == own.num_columns());
        let (group, offsets) = found.ok_or_else(lacking).context(ErrorKind::Corrupt, "cannot copy rows")?;
        let ranges: Vec<_> = group
            .columns()
            .iter()
            .map(|chunk| chunk.byte_range())
            .map(|(start, length)| start..start + length)
            .collect();
        let stored = self.table.storage().object(&file.path)?.read_ranges(&ranges).await?;

        let (mut chunks, mut hasher) = (Vec::new(), XxHash3_64::new());
        for (column, (chunk, pages)) in group.columns().iter().zip(stored).enumerate() {
            let (start, mut offset_index) = (ranges[column].start as i64, offsets[column].clone());
            for page in &mut offset_index.page_locations {
                page.offset -= start;
                (page.offset, page.compressed_page_size, page.first_row_index).hash(&mut hasher);
            }
            let moved = chunk
                .clone()
                .into_builder()
                .set_data_page_offset(chunk.data_page_offset() - start)
                .set_dictionary_page_offset(chunk.dictionary_page_offset().map(|_| 0));
            let metadata = encoding(moved.build())?;
            (metadata.column_path(), discriminant(&metadata.compression()), metadata.num_values()).hash(&mut hasher);
            (metadata.data_page_offset(), &pages).hash(&mut hasher);
            let column_index = footer.column_index().and_then(|groups| groups.get(row_group)?.get(column));
            let close = ColumnCloseResult {
                bytes_written: pages.len() as u64,
                rows_written: group.num_rows() as u64,
                metadata,
                bloom_filter: None,
                column_index: column_index.filter(|index| !matches!(index, ColumnIndexMetaData::NONE)).cloned(),
                offset_index: Some(offset_index),
            };
            chunks.push(Chunk::Stored(pages, close));
        }
        let mut nans = NanCounts::default();
        self.arrow_schema.fields().iter().for_each(|field| nans.count(field, &new_empty_array(field.data_type())));
        Ok((EncodedRowGroup { chunks, nans }, hasher.finish()))
    }
}
