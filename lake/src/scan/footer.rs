//! Parquet footers, cached, and made safe to read by name and to prune by.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use bytes::Bytes;
use datafusion::physical_plan::metrics::Count;
use futures::FutureExt;
use futures::future::BoxFuture;
use moka::future::Cache;
use parquet::arrow::arrow_reader::ArrowReaderOptions;
use parquet::arrow::async_reader::AsyncFileReader;
use parquet::basic::Type as PhysicalType;
use parquet::errors::ParquetError;
use parquet::file::metadata::{
    FileMetaData, PageIndexPolicy, ParquetMetaData, ParquetMetaDataBuilder, ParquetMetaDataReader,
};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::statistics::Statistics;
use parquet::schema::types::{ColumnDescriptor, SchemaDescriptor};
use tidegate_model::{Error, ErrorKind, Result};

use super::{ReadSchema, damaged};
use crate::manifest::FileEntry;
use crate::storage::Object;

/// Most footers, with their page indexes, come in one request of this size.
const PREFETCH_BYTES: usize = 64 << 10;

#[derive(Debug, Clone)]
pub(crate) struct FooterCache(Cache<(String, u64), Footer>);

#[derive(Debug, Clone)]
pub struct Footer {
    /// With the table's names for its columns.
    pub metadata: Arc<ParquetMetaData>,
    /// False if any column has none, and so may have been found through the name mapping.
    pub has_field_ids: bool,
}

impl FooterCache {
    pub fn size(&self) -> u64 {
        self.0.weighted_size()
    }

    pub fn new(capacity: u64) -> Self {
        let weigh = |_: &_, footer: &Footer| u32::try_from(footer.metadata.memory_size()).unwrap_or(u32::MAX);
        Self(Cache::builder().max_capacity(capacity).weigher(weigh).build())
    }
}

/// A Parquet file of a table, as the `parquet` crate's readers want it.
#[derive(Debug, Clone)]
pub(super) struct ParquetFile {
    schema: Arc<ReadSchema>,
    entry: Arc<FileEntry>,
    object: Object,
    is_loading_footer: bool,
    pub bytes_read: Count,
}

impl ReadSchema {
    pub(super) fn open(self: &Arc<Self>, entry: &Arc<FileEntry>) -> Result<ParquetFile> {
        let object = self.table.storage().object(&entry.path).map_err(|error| self.table.blame(error))?;
        Ok(ParquetFile {
            schema: self.clone(),
            entry: entry.clone(),
            object,
            is_loading_footer: false,
            bytes_read: Count::new(),
        })
    }

    pub async fn footer(self: &Arc<Self>, entry: &Arc<FileEntry>) -> Result<Footer> {
        self.open(entry)?.footer().await
    }
}

impl ParquetFile {
    pub async fn footer(&self) -> Result<Footer> {
        let key = (self.object.location().to_owned(), self.schema.fingerprint);
        let load = Self { is_loading_footer: true, ..self.clone() }.load_footer().boxed();
        let footer = self.schema.table.caches.footers.0.try_get_with(key, load).await;
        footer.map_err(|error| self.schema.table.blame(Arc::unwrap_or_clone(error)))
    }

    async fn load_footer(mut self) -> Result<Footer> {
        let location = self.entry.path.clone();
        let metadata = match self.read_metadata(self.entry.bytes).await {
            Ok(metadata) => metadata,
            // Some writers record a wrong size.
            Err(error) => match self.object.size().await {
                Ok(size) if size != self.entry.bytes => self.read_metadata(size).await?,
                _ => return Err(error),
            },
        };
        // Scans share a file out by its recorded size, and would miss a row group beyond that.
        let mut first_chunks = metadata.row_groups().iter().filter_map(|group| group.columns().first());
        if first_chunks
            .any(|chunk| chunk.dictionary_page_offset().unwrap_or(chunk.data_page_offset()) as u64 >= self.entry.bytes)
        {
            return Err(ErrorKind::Corrupt.error(format!("{location} is far longer than its manifest says")));
        }
        let mut ids = metadata.file_metadata().schema().get_fields().iter().map(|node| node.get_basic_info().has_id());
        let has_field_ids = ids.clone().all(|has_id| has_id);
        if !ids.any(|has_id| has_id) && !self.schema.has_mapping() {
            return Err(Error::unsupported(format_args!(
                "a file without field ids ({location}) in a table without a name mapping"
            )));
        }
        let rows: i64 = metadata.row_groups().iter().map(|group| group.num_rows()).sum();
        if u64::try_from(rows) != Ok(self.entry.rows) {
            let message = format!("{location} has {rows} rows, but its manifest says {}", self.entry.rows);
            return Err(ErrorKind::Corrupt.error(message));
        }
        let metadata = self.adapt(metadata).map_err(|error| damaged(&location, error))?;
        Ok(Footer { metadata: Arc::new(metadata), has_field_ids })
    }

    async fn read_metadata(&mut self, size: u64) -> Result<ParquetMetaData> {
        let reader = ParquetMetaDataReader::new().with_page_index_policy(PageIndexPolicy::Optional);
        let loaded = reader.with_prefetch_hint(Some(PREFETCH_BYTES)).load_and_finish(&mut *self, size).await;
        loaded.map_err(|error| damaged(&self.entry.path, error))
    }

    fn adapt(&self, metadata: ParquetMetaData) -> Result<ParquetMetaData, ParquetError> {
        let file = metadata.file_metadata();
        let schema = Arc::new(SchemaDescriptor::new(self.schema.rename(file.schema())?));
        // The key-value metadata goes: an Arrow schema in it would bring the old names back.
        let (created_by, orders) = (file.created_by().map(str::to_owned), file.column_orders().cloned());
        let file = FileMetaData::new(file.version(), file.num_rows(), created_by, None, schema.clone(), orders);
        let mut parts = metadata.into_builder();
        let (mut row_groups, mut page_statistics) = (parts.take_row_groups(), parts.take_column_index());
        for (index, leaf) in schema.columns().iter().enumerate() {
            let mut statistics = row_groups.iter().filter_map(|group| group.columns().get(index)?.statistics());
            if !self.statistics_mislead(leaf) && !statistics.any(is_from_old_writer) {
                continue;
            }
            for chunk in row_groups.iter_mut().filter_map(|group| group.columns_mut().get_mut(index)) {
                *chunk = chunk.clone().into_builder().clear_statistics().set_bloom_filter_offset(None).build()?;
            }
            for pages in page_statistics.iter_mut().flatten().filter_map(|group| group.get_mut(index)) {
                *pages = ColumnIndexMetaData::NONE;
            }
        }
        let builder = ParquetMetaDataBuilder::new(file).set_row_groups(row_groups);
        Ok(builder.set_column_index(page_statistics).set_offset_index(parts.take_offset_index()).build())
    }

    /// Parquet's bounds leave out NaN, which SQL puts above every number. INT96 has no defined order.
    fn statistics_mislead(&self, leaf: &ColumnDescriptor) -> bool {
        let info = leaf.self_type().get_basic_info();
        match leaf.physical_type() {
            PhysicalType::FLOAT | PhysicalType::DOUBLE => {
                !info.has_id() || self.entry.metrics.column(info.id()).nans != Some(0)
            }
            physical_type => physical_type == PhysicalType::INT96,
        }
    }

    fn external(&self, error: Error) -> ParquetError {
        ParquetError::External(Box::new(self.schema.table.blame(error)))
    }
}

/// Old writers ordered bytes as signed, and some left out the count of nulls, which DataFusion then takes for zero.
fn is_from_old_writer(statistics: &Statistics) -> bool {
    let orders_bytes = matches!(statistics, Statistics::ByteArray(_) | Statistics::FixedLenByteArray(_));
    (orders_bytes && statistics.is_min_max_deprecated() && statistics.min_bytes_opt().is_some())
        || statistics.null_count_opt().is_none()
}

impl AsyncFileReader for ParquetFile {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes, ParquetError>> {
        self.get_byte_ranges(vec![range]).map(|parts| Ok(parts?.pop().unwrap_or_default())).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>, ParquetError>> {
        async move {
            if ranges.iter().any(|range| range.start > range.end) {
                return Err(self.external(damaged(&self.entry.path, ParquetError::EOF("a length is negative".into()))));
            }
            let bytes = ranges.iter().map(|range| range.end - range.start).fold(0, u64::saturating_add);
            self.bytes_read.add(bytes as usize);
            self.schema.bytes_read.fetch_add(if self.is_loading_footer { 0 } else { bytes }, Ordering::Relaxed);
            self.object.read_ranges(&ranges).await.map_err(|error| self.external(error))
        }
        .boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>, ParquetError>> {
        async move { self.footer().await.map(|footer| footer.metadata).map_err(|error| self.external(error)) }.boxed()
    }
}
