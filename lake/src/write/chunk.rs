//! Row groups that are ready to go into any file of their format.

use std::io::Write;

use bytes::Bytes;
use parquet::arrow::arrow_writer::ArrowColumnChunk;
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::writer::SerializedRowGroupWriter;

use super::metrics::NanCounts;

const BLOOM_FILTER_BLOCK_BYTES: u64 = 32;

pub struct EncodedRowGroup {
    pub(super) chunks: Vec<Chunk>,
    pub(super) nans: NanCounts,
}

pub(super) enum Chunk {
    FromArrow(ArrowColumnChunk),
    /// The offsets in its metadata count from the start of these bytes.
    Stored(Bytes, ColumnCloseResult),
}

impl Chunk {
    fn close(&self) -> &ColumnCloseResult {
        match self {
            Self::FromArrow(chunk) => chunk.close(),
            Self::Stored(_, close) => close,
        }
    }

    pub fn append_to(self, group: &mut SerializedRowGroupWriter<'_, impl Write + Send>) -> Result<()> {
        match self {
            Self::FromArrow(chunk) => chunk.append_to_row_group(group),
            Self::Stored(pages, close) => group.append_column(&pages, close),
        }
    }
}

impl EncodedRowGroup {
    /// With its Bloom filters.
    pub fn bytes(&self) -> u64 {
        let filters = self.chunks.iter().filter_map(|chunk| chunk.close().bloom_filter.as_ref());
        let filter_bytes = filters.map(|filter| filter.num_blocks() as u64 * BLOOM_FILTER_BLOCK_BYTES);
        self.chunks.iter().map(|chunk| chunk.close().bytes_written).chain(filter_bytes).sum()
    }

    pub fn rows(&self) -> u64 {
        self.chunks.first().map_or(0, |chunk| chunk.close().rows_written)
    }
}
