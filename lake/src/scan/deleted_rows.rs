//! Deletes of all three kinds, as positions in each data file. For those who read whole files.
//!
//! The keys of equality deletes go into a hash table until it is full. The data's key columns are then held against it,
//! and it is filled again, so many keys cost passes and not memory.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use arrow::row::{RowConverter, Rows, SortField};
use futures::future::try_join_all;
use roaring::RoaringTreemap;
use tidegate_model::{Context, ErrorKind, Result};

use super::equality_keys::Keys;
use super::{FileReader, FileTask, column_by_id};
use crate::TableVersion;
use crate::manifest::FileEntry;
use crate::types::query_schema;

/// What a key takes in the hash table beyond its bytes, counting the table's growth.
const KEY_OVERHEAD: usize = 96;
const FILES_AT_ONCE: usize = 16;

/// By path and sequence number, since a table may list a path twice.
#[derive(Debug, Default)]
pub struct DeletedRows(HashMap<(String, i64), Arc<RoaringTreemap>>);

impl DeletedRows {
    pub fn of(&self, file: &FileEntry) -> Arc<RoaringTreemap> {
        self.0.get(&(file.path.clone(), file.sequence_number)).cloned().unwrap_or_default()
    }

    /// By the count in the file's manifest entry.
    pub fn live_rows(&self, file: &FileEntry) -> u64 {
        file.rows.checked_sub(1).map_or(0, |last| file.rows - self.of(file).rank(last))
    }

    fn entry(&mut self, file: &FileEntry) -> &mut RoaringTreemap {
        Arc::make_mut(self.0.entry((file.path.clone(), file.sequence_number)).or_default())
    }
}

/// Equality deletes with the same key columns and the same reach, and the data files that any of them applies to.
#[derive(Default)]
struct Group<'a> {
    deletes: BTreeMap<(&'a str, i64), &'a Arc<FileEntry>>,
    data: BTreeMap<(&'a str, i64), &'a Arc<FileEntry>>,
}

impl TableVersion {
    pub async fn deleted_rows(&self, tasks: &[FileTask], memory_limit: usize) -> Result<DeletedRows> {
        let (mut deleted, mut groups) = (DeletedRows::default(), BTreeMap::<_, Group<'_>>::new());
        let positional: Vec<_> = tasks.iter().filter(|task| !task.position_deletes.is_empty()).collect();
        for tasks in positional.chunks(FILES_AT_ONCE) {
            let reads: Vec<_> = tasks.iter().map(|task| self.table.deleted_positions(task)).collect();
            for (task, positions) in tasks.iter().zip(try_join_all(reads).await?) {
                *deleted.entry(&task.data) |= positions;
            }
        }
        for task in tasks {
            for delete in &task.equality_deletes {
                let key_ids: BTreeSet<i32> = delete.equality_ids.iter().copied().collect();
                let reach = (!self.table.is_global(delete)).then_some(&delete.partition);
                let group = groups.entry((key_ids, reach)).or_default();
                group.deletes.insert((&delete.path, delete.sequence_number), delete);
                group.data.insert((&task.data.path, task.data.sequence_number), &task.data);
            }
        }
        for ((key_ids, _), group) in groups {
            KeyReader::new(self, key_ids)?.apply(&group, memory_limit, &mut deleted).await?;
        }
        Ok(deleted)
    }
}

/// For each key, the sequence number of its latest delete.
type Latest = datafusion::common::HashMap<Box<[u8]>, i64>;

struct KeyReader {
    keys: Keys,
    ids: BTreeSet<i32>,
    columns: SchemaRef,
    converter: RowConverter,
}

impl KeyReader {
    fn new(version: &TableVersion, ids: BTreeSet<i32>) -> Result<Self> {
        let keys = Keys::new(&version.table, &version.schema, &ids)?;
        let (names, types): (Vec<_>, Vec<_>) = ids.iter().map(|id| keys.place(*id)).collect::<Result<_>>()?;
        let all = query_schema(&keys.schema.schema)?;
        let fields = all.fields().iter().filter(|field| names.contains(&field.name().as_str())).cloned();
        let columns = Arc::new(arrow::datatypes::Schema::new(fields.collect::<Vec<_>>()));
        let converter = RowConverter::new(types.into_iter().map(SortField::new).collect());
        Ok(Self { keys, ids, columns, converter: converter.context(ErrorKind::Internal, "equality delete keys")? })
    }

    async fn apply(&self, group: &Group<'_>, memory_limit: usize, deleted: &mut DeletedRows) -> Result<()> {
        let (mut latest, mut bytes) = (Latest::new(), 0);
        for delete in group.deletes.values().collect::<Vec<_>>() {
            self.keys.footer(delete).await?;
            let mut reader = self.keys.schema.read(delete, &self.columns, None).await?;
            while let Some(keys) = self.next_keys(&mut reader).await? {
                for key in &keys {
                    let sequence_number = latest.entry(key.data().into()).or_insert_with(|| {
                        bytes += key.data().len() + KEY_OVERHEAD;
                        i64::MIN
                    });
                    *sequence_number = delete.sequence_number.max(*sequence_number);
                }
                if bytes >= memory_limit {
                    self.mark(group, &latest, deleted).await?;
                    latest.clear();
                    bytes = 0;
                }
            }
        }
        self.mark(group, &latest, deleted).await
    }

    async fn mark(&self, group: &Group<'_>, latest: &Latest, deleted: &mut DeletedRows) -> Result<()> {
        for file in group.data.values().collect::<Vec<_>>() {
            let (mut reader, mut start) = (self.keys.schema.read(file, &self.columns, None).await?, 0);
            while let Some(keys) = self.next_keys(&mut reader).await? {
                let goes = |key: &[u8]| latest.get(key).is_some_and(|delete| file.sequence_number < *delete);
                deleted.entry(file).extend((start..).zip(&keys).filter(|(_, key)| goes(key.data())).map(|(at, _)| at));
                start += keys.num_rows() as u64;
            }
        }
        Ok(())
    }

    async fn next_keys(&self, reader: &mut FileReader) -> Result<Option<Rows>> {
        let Some(batch) = reader.next_batch().await? else { return Ok(None) };
        let key = |id: &i32| {
            let key = column_by_id(&batch, &self.keys.schema.schema, *id).ok_or("it was not read");
            let key = key.context(ErrorKind::Internal, "a key")?;
            arrow::compute::cast(&key, &self.keys.place(*id)?.1).context(ErrorKind::Internal, "a key")
        };
        let keys = self.ids.iter().map(key).collect::<Result<Vec<_>>>()?;
        self.converter.convert_columns(&keys).map(Some).context(ErrorKind::Internal, "a key")
    }
}
