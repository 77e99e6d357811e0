//! The files that snapshots reach, for the operations that delete the others.
//!
//! Lists and manifests are read from storage, past the cache, and each only once. One that cannot be read fails the walk.

use std::collections::{HashMap, HashSet};

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use iceberg::spec::{ManifestContentType, ManifestFile, SnapshotRef};
use serde::{Deserialize, Serialize};
use tidegate_lake::{Table, summary};
use tidegate_model::{ErrorKind, Result};

use crate::notes::LostRef;
use crate::survey::fingerprint;

pub(super) const READS_AT_ONCE: usize = 16;

/// The files that a snapshot's entry in the metadata names.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Root {
    pub snapshot_id: Option<i64>,
    pub manifest_list: String,
    pub data_files: Option<u64>,
    pub statistics: Vec<String>,
}

impl Root {
    pub fn of(table: &Table, snapshot: &SnapshotRef) -> Self {
        let (metadata, id) = (table.metadata(), snapshot.snapshot_id());
        let of_table = metadata.statistics_for_snapshot(id).map(|file| file.statistics_path.clone());
        let of_partitions = metadata.partition_statistics_for_snapshot(id).map(|file| file.statistics_path.clone());
        Self {
            snapshot_id: Some(id),
            manifest_list: snapshot.manifest_list().to_owned(),
            data_files: summary::total(snapshot, "data-files"),
            statistics: of_table.into_iter().chain(of_partitions).collect(),
        }
    }

    /// Those of all the table's snapshots, and of the refs that vanished from it.
    pub fn all(table: &Table, lost_refs: &[LostRef]) -> Vec<Self> {
        let of_lost = |lost: &LostRef| Self {
            snapshot_id: None,
            manifest_list: lost.manifest_list.clone(),
            data_files: None,
            statistics: Vec::new(),
        };
        table
            .metadata()
            .snapshots()
            .map(|snapshot| Self::of(table, snapshot))
            .chain(lost_refs.iter().map(of_lost))
            .collect()
    }
}

/// Files are known by where they really are, whatever their spelling.
#[derive(Default)]
pub(crate) struct Reach {
    files: HashSet<u64>,
    /// By their whole paths, since a collision here would hide files.
    walked: HashSet<String>,
}

impl Reach {
    pub fn holds(&self, table: &Table, location: &str) -> bool {
        self.files.contains(&fingerprint(&table.storage().resolve(location)))
    }

    /// False if it was there already.
    pub fn add(&mut self, table: &Table, location: &str) -> bool {
        self.files.insert(fingerprint(&table.storage().resolve(location)))
    }

    /// Shows `found` each file that is new, by its resolved location.
    pub async fn extend(&mut self, table: &Table, roots: &[Root], mut found: impl FnMut(&str) + Send) -> Result<()> {
        let Self { files, walked } = self;
        let mut add = |location: &str| {
            let resolved = table.storage().resolve(location);
            if files.insert(fingerprint(&resolved)) {
                found(&resolved);
            }
        };
        let (mut reads, mut manifests) = (Vec::new(), HashMap::<String, ManifestFile>::new());
        for root in roots {
            root.statistics.iter().chain([&root.manifest_list]).for_each(|file| add(file));
            reads.extend(walked.insert(root.manifest_list.clone()).then(|| read_whole_list(table, root).boxed()));
        }
        let mut lists = stream::iter(reads).buffer_unordered(READS_AT_ONCE);
        while let Some(list) = lists.try_next().await? {
            for manifest in list.iter().filter(|manifest| !walked.contains(&manifest.manifest_path)) {
                if !manifests.contains_key(&manifest.manifest_path) {
                    add(&manifest.manifest_path);
                    manifests.insert(manifest.manifest_path.clone(), manifest.clone());
                }
            }
        }
        let reads: Vec<_> = manifests.values().map(|manifest| table.skim_manifest(manifest).boxed()).collect();
        let mut entries = stream::iter(reads).buffer_unordered(READS_AT_ONCE);
        while let Some(files) = entries.try_next().await? {
            files.iter().for_each(|file| add(&file.path));
        }
        drop(entries);
        walked.extend(manifests.into_keys());
        Ok(())
    }
}

/// A list that is cut off between two blocks is still valid Avro, and would make live files seem unused.
async fn read_whole_list(table: &Table, root: &Root) -> Result<std::sync::Arc<[ManifestFile]>> {
    let list = table.reread_list(&root.manifest_list, root.data_files).await?;
    let of_data = list.iter().filter(|manifest| manifest.content == ManifestContentType::Data);
    let listed: Option<u64> = of_data
        .map(|manifest| Some(u64::from(manifest.added_files_count?) + u64::from(manifest.existing_files_count?)))
        .sum();
    match listed.zip(root.data_files) {
        Some((listed, expected)) if listed < expected => Err(ErrorKind::Corrupt
            .error(format!("{} lists {listed} data files, but its snapshot has {expected}", root.manifest_list))),
        _ => Ok(list),
    }
}
