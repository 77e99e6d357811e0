//! Decoded manifest lists and manifests, within one limit on their bytes. The files never change.

use std::sync::Arc;

use futures::TryFutureExt;
use futures::stream::{self, BoxStream, StreamExt};
use iceberg::spec::{ManifestFile, SnapshotRef};
use moka::future::Cache;
use moka::policy::EvictionPolicy;
use tidegate_model::{Context, Error, ErrorKind, Result};
use uuid::Uuid;

use super::FileEntry;
use super::avro::Damage;
use super::read::{self, Detail};
use crate::summary::total;
use crate::{Table, partition};

const CONCURRENT_READS: usize = 16;

#[derive(Debug, Clone)]
pub(crate) struct ManifestCache(Cache<Key, Decoded>);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Key {
    table: Uuid,
    location: String,
    /// A manifest from before v3 gets its row ids from the first list that carries it over.
    first_row_id: Option<u64>,
}

#[derive(Debug, Clone)]
enum Decoded {
    List(Arc<[ManifestFile]>),
    Entries(Arc<[Arc<FileEntry>]>),
}

impl ManifestCache {
    pub fn new(capacity: u64) -> Self {
        let weigh = |key: &Key, decoded: &Decoded| {
            let listed = |manifest: &ManifestFile| {
                size_of::<ManifestFile>()
                    + manifest.manifest_path.len()
                    + manifest.partitions.iter().flatten().count() * 96
            };
            let contents: usize = match decoded {
                Decoded::List(manifests) => manifests.iter().map(listed).sum(),
                Decoded::Entries(entries) => entries.iter().map(|entry| entry.memory_size()).sum(),
            };
            u32::try_from(256 + key.location.len() + contents).unwrap_or(u32::MAX)
        };
        // The default policy would turn away each new snapshot's files in favour of the old ones' past hits.
        Self(Cache::builder().max_capacity(capacity).weigher(weigh).eviction_policy(EvictionPolicy::lru()).build())
    }

    pub async fn size(&self) -> u64 {
        self.0.run_pending_tasks().await;
        self.0.weighted_size()
    }

    pub async fn list(&self, table: &Table, snapshot: &SnapshotRef) -> Result<Arc<[ManifestFile]>> {
        let key = Key { table: table.uuid(), location: snapshot.manifest_list().to_owned(), first_row_id: None };
        let load = table.reread_list(snapshot.manifest_list(), total(snapshot, "data-files")).map_ok(Decoded::List);
        match self.0.try_get_with(key, load).await.map_err(Arc::unwrap_or_clone)? {
            Decoded::List(manifests) => Ok(manifests),
            Decoded::Entries(_) => Err(ErrorKind::Corrupt.error("a manifest is used as a manifest list")),
        }
    }

    pub async fn entries(&self, table: &Table, manifest: &ManifestFile) -> Result<Arc<[Arc<FileEntry>]>> {
        let key =
            Key { table: table.uuid(), location: manifest.manifest_path.clone(), first_row_id: manifest.first_row_id };
        let decoded = match self.0.get(&key).await {
            Some(decoded) => decoded,
            None => {
                let load = table.reread_manifest(manifest).map_ok(Decoded::Entries);
                Box::pin(self.0.try_get_with(key, load)).await.map_err(Arc::unwrap_or_clone)?
            }
        };
        match decoded {
            Decoded::Entries(entries) => Ok(entries),
            Decoded::List(_) => Err(ErrorKind::Corrupt.error("a manifest list is used as a manifest")),
        }
    }
}

async fn decode<T: Send + 'static>(
    table: &Table,
    location: &str,
    decode: impl FnOnce(&[u8]) -> Result<T, Damage> + Send + 'static,
) -> Result<T> {
    let file = table.storage().read(location).await?;
    let decoded = tokio::task::spawn_blocking(move || decode(&file)).await.context(ErrorKind::Internal, location)?;
    decoded.context(ErrorKind::Corrupt, format_args!("{location} is damaged"))
}

impl Table {
    /// Past the cache. `data_files` is the number that the snapshot's summary gives.
    pub async fn reread_list(&self, location: &str, data_files: Option<u64>) -> Result<Arc<[ManifestFile]>> {
        decode(self, location, move |file| match (read::list(file)?, data_files) {
            // A file cut off after its header is still valid Avro.
            (list, Some(files @ 1..)) if list.is_empty() => {
                Err(format!("it is empty, but its snapshot has {files} files").into())
            }
            (list, _) => Ok(list.into()),
        })
        .await
    }

    /// The live entries, past the cache.
    pub(crate) async fn reread_manifest(&self, manifest: &ManifestFile) -> Result<Arc<[Arc<FileEntry>]>> {
        self.decode_manifest(manifest, Detail::Whole).await
    }

    /// The same without their column statistics, which is several times as fast.
    pub async fn skim_manifest(&self, manifest: &ManifestFile) -> Result<Arc<[Arc<FileEntry>]>> {
        self.decode_manifest(manifest, Detail::WithoutStatistics).await
    }

    async fn decode_manifest(&self, manifest: &ManifestFile, detail: Detail) -> Result<Arc<[Arc<FileEntry>]>> {
        if manifest.key_metadata.as_ref().is_some_and(|key| !key.is_empty()) {
            return Err(Error::unsupported(format_args!("encryption (of {})", manifest.manifest_path)));
        }
        let fields = self.spec(manifest.partition_spec_id)?.fields().iter().map(|field| {
            (
                field.clone(),
                self.primitive_type(field.source_id).map(|source| partition::result_type(field.transform, source)),
            )
        });
        let (fields, listed): (Vec<_>, _) = (fields.collect(), manifest.clone());
        decode(self, &manifest.manifest_path, move |file| {
            let entries = read::entries(file, &listed, &fields, detail)?;
            // A file cut off between two blocks is still valid Avro.
            let expected =
                listed.added_files_count.zip(listed.existing_files_count).map(|(a, b)| a as usize + b as usize);
            match expected {
                Some(expected) if entries.len() < expected && (file.len() as i64) < listed.manifest_length => {
                    Err(format!("it has {} of its {expected} entries", entries.len()).into())
                }
                _ => Ok(entries.into()),
            }
        })
        .await
    }

    /// The live entries of each manifest, in order.
    pub fn read_manifests<'a>(
        &'a self,
        manifests: Vec<&'a ManifestFile>,
    ) -> BoxStream<'a, Result<Arc<[Arc<FileEntry>]>>> {
        stream::iter(0..manifests.len())
            .map(move |index| self.manifest(manifests[index]))
            .buffered(CONCURRENT_READS)
            .boxed()
    }
}
