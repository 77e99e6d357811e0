//! The deleted positions of a data file, from position-delete files and deletion vectors.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use datafusion::datasource::physical_plan::parquet::{ParquetAccessPlan, RowGroupAccess};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use iceberg::spec::{NestedField, PrimitiveType, Schema};
use moka::future::Cache;
use parquet::arrow::arrow_reader::RowSelector;
use parquet::file::metadata::ParquetMetaData;
use roaring::RoaringTreemap;
use tidegate_model::{Context, ErrorKind, Result};
use uuid::Uuid;

use super::delete_index::DELETED_PATH_ID;
use super::{FileTask, ReadSchema};
use crate::Table;
use crate::manifest::FileEntry;

const DELETED_POSITION_ID: i32 = 2147483545;
const VECTOR_MAGIC: [u8; 4] = [0xD1, 0xD3, 0x39, 0x64];

/// By the path of the data file.
type Positions = HashMap<String, RoaringTreemap>;

/// One delete file often serves many data files. Vectors share Puffin files, so the key has the offset too.
#[derive(Debug, Clone)]
pub(crate) struct DeleteCache(Cache<(Uuid, String, Option<u64>), Arc<Positions>>);

impl DeleteCache {
    pub fn size(&self) -> u64 {
        self.0.weighted_size()
    }

    pub fn new(capacity: u64) -> Self {
        let weigh = |_: &_, positions: &Arc<Positions>| {
            let bytes: usize = positions.iter().map(|(path, bitmap)| 256 + path.len() + bitmap.serialized_size()).sum();
            u32::try_from(256 + bytes).unwrap_or(u32::MAX)
        };
        Self(Cache::builder().max_capacity(capacity).weigher(weigh).build())
    }
}

impl Table {
    pub async fn deleted_positions(self: &Arc<Self>, task: &FileTask) -> Result<RoaringTreemap> {
        let loads: Vec<_> = task.position_deletes.iter().map(|delete| self.positions_in(delete).boxed()).collect();
        let (mut loads, mut deleted) = (stream::iter(loads).buffer_unordered(8), RoaringTreemap::new());
        while let Some(positions) = loads.try_next().await.map_err(|error| self.blame(error))? {
            positions.get(&task.data.path).into_iter().for_each(|positions| deleted |= positions);
        }
        Ok(deleted)
    }

    async fn positions_in(self: &Arc<Self>, delete: &Arc<FileEntry>) -> Result<Arc<Positions>> {
        let key = (self.uuid(), delete.path.clone(), delete.blob.as_ref().map(|blob| blob.start));
        let load = async {
            Ok(Arc::new(if delete.blob.is_some() {
                self.read_vector(delete).await?
            } else {
                self.read_position_file(delete).await?
            }))
        };
        self.caches.deletes.0.try_get_with(key, load).await.map_err(Arc::unwrap_or_clone)
    }

    async fn read_vector(&self, delete: &FileEntry) -> Result<Positions> {
        let damaged = |how: &str| ErrorKind::Corrupt.error(format!("a deletion vector in {} {how}", delete.path));
        let (blob, path) = delete
            .blob
            .clone()
            .zip(delete.referenced_data_file.clone())
            .ok_or_else(|| damaged("names no data file"))?;
        let bytes = self.storage().object(&delete.path)?.read_ranges(&[blob]).await?.pop().unwrap_or_default();
        let positions = decode_vector(&bytes).ok_or_else(|| damaged("is damaged"))?;
        if positions.len() != delete.rows {
            return Err(damaged(&format!("has {} positions, but its manifest says {}", positions.len(), delete.rows)));
        }
        Ok(HashMap::from([(path, positions)]))
    }

    async fn read_position_file(self: &Arc<Self>, delete: &Arc<FileEntry>) -> Result<Positions> {
        let schema = position_schema()?;
        let mut reader =
            ReadSchema::new(self, &schema)?.read(delete, &crate::types::query_schema(&schema)?, None).await?;
        let mut positions = Positions::new();
        while let Some(batch) = reader.next_batch().await? {
            for row in batch.column(0).as_string_view().iter().zip(batch.column(1).as_primitive::<Int64Type>()) {
                let (Some(path), Some(position @ 0..)) = row else {
                    return Err(
                        ErrorKind::Corrupt.error(format!("{} has a row without a file or a position", delete.path))
                    );
                };
                match positions.get_mut(path) {
                    Some(known) => drop(known.insert(position as u64)),
                    None => drop(positions.insert(path.to_owned(), RoaringTreemap::from([position as u64]))),
                }
            }
        }
        Ok(positions)
    }
}

pub(crate) fn position_schema() -> Result<Arc<Schema>> {
    let fields =
        [(DELETED_PATH_ID, "file_path", PrimitiveType::String), (DELETED_POSITION_ID, "pos", PrimitiveType::Long)];
    let fields = fields.map(|(id, name, kind)| Arc::new(NestedField::required(id, name, kind.into())));
    Schema::builder().with_fields(fields).build().map(Arc::new).context(ErrorKind::Internal, "position deletes")
}

pub(crate) fn encode_vector(positions: &RoaringTreemap) -> Result<Vec<u8>> {
    let mut body = VECTOR_MAGIC.to_vec();
    positions.serialize_into(&mut body).context(ErrorKind::Internal, "cannot encode a deletion vector")?;
    Ok([&(body.len() as u32).to_be_bytes(), &body[..], &crc32fast::hash(&body).to_be_bytes()].concat())
}

/// The blob is a length, the magic, a portable 64-bit Roaring bitmap, and a CRC-32 of those two.
fn decode_vector(blob: &[u8]) -> Option<RoaringTreemap> {
    let (length, rest) = blob.split_first_chunk::<4>()?;
    let (body, checksum) = rest.split_last_chunk::<4>()?;
    let is_whole =
        u32::from_be_bytes(*length) as usize == body.len() && crc32fast::hash(body) == u32::from_be_bytes(*checksum);
    RoaringTreemap::deserialize_from(body.strip_prefix(&VECTOR_MAGIC).filter(|_| is_whole)?).ok()
}

/// Selects the rows that are not deleted. Positions count from the start of the file, whatever is pruned later.
pub(super) fn access_plan(footer: &ParquetMetaData, deleted: &RoaringTreemap) -> ParquetAccessPlan {
    let (mut deleted, mut end) = (deleted.iter().peekable(), 0);
    let groups = footer.row_groups().iter().map(|group| {
        let (mut next, mut selectors) = (end, Vec::new());
        end += group.num_rows() as u64;
        while let Some(position) = deleted.next_if(|position| *position < end) {
            selectors.extend((position > next).then(|| RowSelector::select((position - next) as usize)));
            match selectors.last_mut() {
                Some(last) if last.skip => last.row_count += 1,
                _ => selectors.push(RowSelector::skip(1)),
            }
            next = position + 1;
        }
        selectors.extend((end > next).then(|| RowSelector::select((end - next) as usize)));
        match &selectors[..] {
            [only] if !only.skip => RowGroupAccess::Scan,
            [] | [_] => RowGroupAccess::Skip,
            _ => RowGroupAccess::Selection(selectors.into()),
        }
    });
    ParquetAccessPlan::new(groups.collect())
}
