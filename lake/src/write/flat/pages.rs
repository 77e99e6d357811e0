//! A column chunk's compressed pages, with its metadata and its page index.

use bytes::Bytes;
use parquet::basic::{BoundaryOrder, Compression, Encoding, EncodingMask};
use parquet::column::page::{CompressedPage, Page, PageWriteSpec, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::Result;
use parquet::file::metadata::{ColumnChunkMetaData, ColumnIndexBuilder, OffsetIndexBuilder, PageEncodingStats};
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::value::Value;
use crate::write::chunk::Chunk;

type Compress = Box<dyn FnMut(&[u8]) -> Result<Vec<u8>>>;

pub(super) struct Codec {
    name: Compression,
    compress: Compress,
}

impl Codec {
    pub fn new(name: Compression) -> Result<Option<Self>> {
        let compress: Compress = match name {
            Compression::UNCOMPRESSED => Box::new(|plain| Ok(plain.to_vec())),
            Compression::SNAPPY => Box::new(|plain| Ok(snap::raw::Encoder::new().compress_vec(plain)?)),
            Compression::ZSTD(level) => {
                let mut compressor = zstd::bulk::Compressor::new(level.compression_level())?;
                Box::new(move |plain| Ok(compressor.compress(plain)?))
            }
            _ => return Ok(None),
        };
        Ok(Some(Self { name, compress }))
    }
}

pub(super) struct Pages<'a, T> {
    leaf: &'a ColumnDescPtr,
    codec: Codec,
    stored: TrackedWrite<Vec<u8>>,
    plain_bytes: usize,
    kinds: Vec<PageEncodingStats>,
    data_offset: u64,
    rows: usize,
    nulls: usize,
    /// Of each page that has a value.
    bounds: Vec<[T; 2]>,
    column_index: ColumnIndexBuilder,
    offset_index: OffsetIndexBuilder,
}

impl<'a, T: Value> Pages<'a, T> {
    pub fn new(leaf: &'a ColumnDescPtr, codec: Codec) -> Self {
        let (plain_bytes, kinds, data_offset, rows, nulls, bounds, offset_index) = Default::default();
        let (stored, column_index) = (TrackedWrite::new(Vec::new()), ColumnIndexBuilder::new(leaf.physical_type()));
        Self { leaf, codec, stored, plain_bytes, kinds, data_offset, rows, nulls, bounds, column_index, offset_index }
    }

    pub fn write_dictionary(&mut self, body: &[u8], entries: usize) -> Result<()> {
        let (num_values, encoding) = (entries as u32, Encoding::PLAIN);
        let page = |buf| Page::DictionaryPage { buf, num_values, encoding, is_sorted: false };
        self.data_offset = self.write(body, page)?.bytes_written;
        Ok(())
    }

    pub fn write_data(
        &mut self,
        body: &[u8],
        encoding: Encoding,
        rows: usize,
        nulls: usize,
        bounds: Option<[T; 2]>,
    ) -> Result<()> {
        let written = self.write(body, |buf| Page::DataPage {
            buf,
            num_values: rows as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        })?;
        self.offset_index.append_offset_and_size(written.offset as i64, written.compressed_size as i32);
        self.offset_index.append_row_count(rows as i64);
        let [least, greatest] = bounds.map(|ends| ends.map(T::bound_bytes)).unwrap_or_default();
        self.column_index.append(bounds.is_none(), least, greatest, nulls as i64);
        self.bounds.extend(bounds);
        (self.rows, self.nulls) = (self.rows + rows, self.nulls + nulls);
        Ok(())
    }

    fn write(&mut self, body: &[u8], page: impl FnOnce(Bytes) -> Page) -> Result<PageWriteSpec> {
        let page = page((self.codec.compress)(body)?.into());
        let (page_type, encoding) = (page.page_type(), page.encoding());
        match self.kinds.last_mut().filter(|kind| (kind.page_type, kind.encoding) == (page_type, encoding)) {
            Some(kind) => kind.count += 1,
            None => self.kinds.push(PageEncodingStats { page_type, encoding, count: 1 }),
        }
        let written = SerializedPageWriter::new(&mut self.stored).write_page(CompressedPage::new(page, body.len()))?;
        self.plain_bytes += written.uncompressed_size;
        Ok(written)
    }

    pub fn finish(mut self) -> Result<Chunk> {
        let goes =
            |holds: fn(&T, &T) -> bool| self.bounds.is_sorted_by(|a, b| holds(&a[0], &b[0]) && holds(&a[1], &b[1]));
        self.column_index.set_boundary_order(match (goes(T::le), goes(T::ge)) {
            (true, _) => BoundaryOrder::ASCENDING,
            (_, true) => BoundaryOrder::DESCENDING,
            _ => BoundaryOrder::UNORDERED,
        });
        let pages = Bytes::from(self.stored.into_inner()?);
        let encodings = self.kinds.iter().map(|kind| &kind.encoding).chain([&Encoding::RLE]);
        let metadata = ColumnChunkMetaData::builder(self.leaf.clone())
            .set_compression(self.codec.name)
            .set_encodings_mask(EncodingMask::new_from_encodings(encodings))
            .set_page_encoding_stats(self.kinds)
            .set_total_compressed_size(pages.len() as i64)
            .set_total_uncompressed_size(self.plain_bytes as i64)
            .set_num_values(self.rows as i64)
            .set_dictionary_page_offset((self.data_offset > 0).then_some(0))
            .set_data_page_offset(self.data_offset as i64)
            .set_statistics(T::statistics(T::bounds(self.bounds.as_flattened()), self.nulls as u64));
        let close = ColumnCloseResult {
            bytes_written: pages.len() as u64,
            rows_written: self.rows as u64,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: Some(self.column_index.build()?),
            offset_index: Some(self.offset_index.build()),
        };
        Ok(Chunk::Stored(pages, close))
    }
}
