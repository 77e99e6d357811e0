//! How a table's data files are encoded, from its schema and its write properties.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat;
use arrow::datatypes::SchemaRef;
use iceberg::spec::PrimitiveType;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowRowGroupWriterFactory, compute_leaves};
use parquet::basic::{Compression, GzipLevel, LogicalType, Type as PhysicalType, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::{WriterProperties, WriterPropertiesBuilder};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::{ColumnDescPtr, SchemaDescriptor, Type, TypePtr};
use tidegate_model::{ColumnRange, Context, Error, ErrorKind, Result};

use super::chunk::{Chunk, EncodedRowGroup};
use super::flat;
use super::metrics::{MetricsPlan, NanCounts};
use crate::{Table, TableVersion};

/// Iceberg's own defaults.
const ROW_GROUP_BYTES: u64 = 128 << 20;
const PAGE_BYTES: usize = 1 << 20;
const PAGE_ROWS: usize = 20_000;
const BLOOM_FILTER_FPP: f64 = 0.01;
/// About the rows of our largest row groups.
const BLOOM_FILTER_VALUES: u64 = 256 << 10;
/// Well below Iceberg's 2 MiB: a column with that many distinct values compresses better, and sooner, without one.
const DICTIONARY_BYTES: usize = 128 << 10;

pub struct FileFormat {
    pub(super) table: Arc<Table>,
    /// The table's schema with field ids, which batches must have.
    pub arrow_schema: SchemaRef,
    /// The most that a row group should take on disk.
    pub row_group_bytes: u64,
    pub(super) metrics: MetricsPlan,
    pub(super) parquet_schema: TypePtr,
    pub(super) leaves: Vec<ColumnDescPtr>,
    pub(super) properties: Arc<WriterProperties>,
    encoders: ArrowRowGroupWriterFactory,
}

pub(super) fn encoding<T>(result: Result<T, ParquetError>) -> Result<T> {
    result.context(ErrorKind::Internal, "cannot encode Parquet")
}

impl FileFormat {
    pub fn new(version: &TableVersion) -> Result<Arc<Self>> {
        Self::with_bloom_filters(version, &[], None)
    }

    /// On these fields too, unless the table's properties say otherwise, and for about that many values in a row group.
    pub fn with_bloom_filters(version: &TableVersion, fields: &[i32], values: Option<u64>) -> Result<Arc<Self>> {
        let values = values.unwrap_or(BLOOM_FILTER_VALUES);
        let table = &version.table;
        crate::types::query_schema(&version.schema)?;
        let arrow_schema = iceberg::arrow::schema_to_arrow_schema(&version.schema);
        let arrow_schema = Arc::new(arrow_schema.context(ErrorKind::Unsupported, "the table's schema")?);
        let converted = encoding(ArrowSchemaConverter::new().schema_root("table").convert(&arrow_schema))?;
        let parquet_schema = encoding(annotate_uuids(converted.root_schema_ptr(), table))?;
        let properties = WriterProperties::builder()
            .set_created_by(format!("tidegate version {}", env!("CARGO_PKG_VERSION")))
            .set_compression(compression(table)?)
            .set_data_page_size_limit(table.property("write.parquet.page-size-bytes")?.unwrap_or(PAGE_BYTES))
            .set_data_page_row_count_limit(table.property("write.parquet.page-row-limit")?.unwrap_or(PAGE_ROWS).max(1))
            .set_dictionary_page_size_limit(
                table.property("write.parquet.dict-size-bytes")?.unwrap_or(DICTIONARY_BYTES),
            );
        let properties = Arc::new(add_bloom_filters(properties, version, &converted, fields, values)?.build());
        let template = encoding(SerializedFileWriter::new(Vec::new(), parquet_schema.clone(), properties.clone()))?;
        Ok(Arc::new(Self {
            table: table.clone(),
            encoders: ArrowRowGroupWriterFactory::new(&template, arrow_schema.clone()),
            row_group_bytes: table.property("write.parquet.row-group-size-bytes")?.unwrap_or(ROW_GROUP_BYTES),
            metrics: MetricsPlan::new(version)?,
            leaves: template.schema_descr().columns().to_vec(),
            arrow_schema,
            parquet_schema,
            properties,
        }))
    }

    /// What a file's manifest entry would say of values in that range.
    pub fn recorded_range(&self, field_id: i32, range: &ColumnRange<'_>) -> ColumnRange<'static> {
        self.metrics.recorded(field_id, range)
    }

    /// Encodes the batches as one row group. This is the CPU-heavy part of writing, and any thread may do it.
    pub fn encode(&self, batches: &[RecordBatch]) -> Result<EncodedRowGroup> {
        let mut encoders = encoding(self.encoders.create_column_writers(0))?.into_iter().zip(&self.leaves).peekable();
        let (mut chunks, mut nans) = (Vec::new(), NanCounts::default());
        // Column by column, so that one column's dictionary and compressor stay in the cache.
        for (index, field) in self.arrow_schema.fields().iter().enumerate() {
            let parts: Vec<_> = batches.iter().map(|batch| batch.column(index).as_ref()).collect();
            let column = concat(&parts).context(ErrorKind::TooLarge, field.name())?;
            nans.count(field, &column);
            if let Some((_, leaf)) = encoders.peek()
                && let Some(chunk) = encoding(flat::encode(&column, leaf, &self.properties))?
            {
                chunks.push(chunk);
                encoders.next();
                continue;
            }
            for (leaf, (mut encoder, _)) in encoding(compute_leaves(field, &column))?.iter().zip(&mut encoders) {
                encoding(encoder.write(leaf))?;
                chunks.push(Chunk::FromArrow(encoding(encoder.close())?));
            }
        }
        Ok(EncodedRowGroup { chunks, nans })
    }

    pub(super) fn file_writer(&self) -> Result<SerializedFileWriter<Vec<u8>>> {
        encoding(SerializedFileWriter::new(Vec::new(), self.parquet_schema.clone(), self.properties.clone()))
    }
}

fn add_bloom_filters(
    mut properties: WriterPropertiesBuilder,
    version: &TableVersion,
    schema: &SchemaDescriptor,
    fields: &[i32],
    values: u64,
) -> Result<WriterPropertiesBuilder> {
    for leaf in schema.columns() {
        let info = leaf.self_type().get_basic_info();
        let Some(name) = info.has_id().then(|| version.schema.name_by_field_id(info.id())).flatten() else { continue };
        let key = |setting: &str| format!("write.parquet.bloom-filter-{setting}.column.{name}");
        if version
            .table
            .property::<String>(&key("enabled"))?
            .map_or(fields.contains(&info.id()), |enabled| enabled.eq_ignore_ascii_case("true"))
        {
            // The writer panics outside these ranges.
            let fpp = version.table.property(&key("fpp"))?.filter(|fpp: &f64| *fpp > 0.0 && *fpp < 1.0);
            let values = version.table.property(&key("ndv"))?.unwrap_or(values).clamp(1, 1 << 24);
            properties = properties
                .set_column_bloom_filter_fpp(leaf.path().clone(), fpp.unwrap_or(BLOOM_FILTER_FPP))
                .set_column_bloom_filter_ndv(leaf.path().clone(), values);
        }
    }
    Ok(properties)
}

fn compression(table: &Table) -> Result<Compression> {
    let level: Option<u32> = table.property("write.parquet.compression-level")?;
    let codec = table.property::<String>("write.parquet.compression-codec")?.unwrap_or("zstd".into()).to_lowercase();
    let compression = match codec.as_str() {
        "zstd" => {
            level.map_or(Ok(ZstdLevel::default()), |level| ZstdLevel::try_new(level as i32)).map(Compression::ZSTD)
        }
        "gzip" => level.map_or(Ok(GzipLevel::default()), GzipLevel::try_new).map(Compression::GZIP),
        "brotli" => Ok(Compression::BROTLI(Default::default())),
        "snappy" => Ok(Compression::SNAPPY),
        "lz4" => Ok(Compression::LZ4),
        "lz4_raw" => Ok(Compression::LZ4_RAW),
        "uncompressed" | "none" => Ok(Compression::UNCOMPRESSED),
        other => return Err(Error::unsupported(format_args!("the compression codec \"{other}\""))),
    };
    compression.context(ErrorKind::InvalidParameter, "table property write.parquet.compression-level")
}

/// Arrow has no UUID type, so the converter leaves these columns as plain fixed-length binary.
fn annotate_uuids(node: TypePtr, table: &Table) -> Result<TypePtr, ParquetError> {
    let info = node.get_basic_info();
    if node.is_group() {
        let fields =
            node.get_fields().iter().map(|field| annotate_uuids(field.clone(), table)).collect::<Result<_, _>>()?;
        return Ok(Arc::new(Type::GroupType { basic_info: info.clone(), fields }));
    }
    if !info.has_id() || table.primitive_type(info.id()) != Some(&PrimitiveType::Uuid) {
        return Ok(node);
    }
    let uuid = Type::primitive_type_builder(info.name(), PhysicalType::FIXED_LEN_BYTE_ARRAY)
        .with_length(16)
        .with_logical_type(Some(LogicalType::Uuid))
        .with_repetition(info.repetition())
        .with_id(Some(info.id()));
    uuid.build().map(Arc::new)
}
