//! The `replace` commit of a compaction.
//!
//! - Outputs carry the starting snapshot's data sequence number and keep their inputs' partitions, so equality deletes
//!   that arrive meanwhile still apply to them.
//! - On every attempt: the head descends from the starting snapshot, all inputs are still live, and no new position
//!   delete or deletion vector targets an input. Live sets are compared, never operation names.
//! - A job past its deadline never commits: an orphan sweep may have taken its files.
//! - Files that stay are written as EXISTING with their own snapshot id and sequence numbers, and manifests that hold no
//!   input survive untouched.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use iceberg::spec::{ManifestContentType, ManifestFile};
use tidegate_model::{Error, ErrorKind, Result};

use super::snapshot::NewSnapshot;
use crate::manifest::{FileEntry, Status};
use crate::{Table, TableVersion};

#[derive(Debug)]
pub struct Rewrite {
    /// The version that the inputs were read from.
    pub start: TableVersion,
    pub inputs: Vec<Arc<FileEntry>>,
    pub outputs: Vec<Arc<FileEntry>>,
    pub deadline: DateTime<Utc>,
    /// Added to the snapshot's summary.
    pub summary: HashMap<String, String>,
}

fn overtaken(how: impl std::fmt::Display) -> Error {
    ErrorKind::Conflict.error(format!("the rewrite was not committed, because {how}"))
}

impl Rewrite {
    pub(super) async fn manifests(
        &self,
        head: &Arc<Table>,
        snapshot: &mut NewSnapshot<'_>,
    ) -> Result<Vec<ManifestFile>> {
        if snapshot.host.clock.now() > self.deadline {
            return Err(overtaken("it took longer than half of orphan_min_age"));
        }
        let sequence_number = self.check_ancestry(head)?;
        self.check_deletes(head).await?;

        let mut unseen: HashSet<&str> = self.inputs.iter().map(|file| file.path.as_str()).collect();
        let inputs = unseen.clone();
        let (mut entries, mut untouched) = (Vec::new(), Vec::new());
        for manifest in head.current().manifest_list().await?.iter() {
            let is_data = manifest.content == ManifestContentType::Data;
            let files = if is_data { head.manifest(manifest).await? } else { Arc::new([]) };
            if !files.iter().any(|file| inputs.contains(file.path.as_str())) {
                untouched.push(manifest.clone());
                continue;
            }
            for file in files.iter() {
                let is_input = inputs.contains(file.path.as_str());
                unseen.remove(file.path.as_str());
                entries.push((if is_input { Status::Deleted } else { Status::Existing }, file.clone()));
            }
        }
        if let Some(path) = unseen.iter().next() {
            return Err(overtaken(format_args!("another writer removed {path}")));
        }
        // A path can be listed twice, and then its rows count twice.
        if entries.iter().filter(|(status, _)| matches!(status, Status::Deleted)).count() != self.inputs.len() {
            return Err(overtaken("one of its inputs was added again"));
        }
        let (removed, mut live): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(|(status, _)| matches!(status, Status::Deleted));
        live.extend(self.outputs.iter().map(|file| (Status::Added(Some(sequence_number)), file.clone())));
        // Removals get manifests of their own, which readers skip.
        let mut manifests = snapshot.write_manifests(live).await?;
        manifests.extend(snapshot.write_manifests(removed).await?);
        manifests.extend(untouched);
        Ok(manifests)
    }

    /// Returns the starting snapshot's sequence number.
    fn check_ancestry(&self, head: &Table) -> Result<i64> {
        let start = head.ancestry().find(|snapshot| Some(snapshot.snapshot_id()) == self.start.snapshot_id());
        let start =
            start.ok_or_else(|| overtaken("the table no longer descends from the snapshot that it started from"))?;
        Ok(start.sequence_number())
    }

    async fn check_deletes(&self, head: &Arc<Table>) -> Result<()> {
        let head = head.current();
        let (then, now) = (self.start.delete_index().await?, head.delete_index().await?);
        for input in &self.inputs {
            let applied = then.position_deletes(input);
            let is_applied =
                |delete: &FileEntry| applied.iter().any(|old| old.path == delete.path && old.blob == delete.blob);
            if !now.position_deletes(input).iter().all(|delete| is_applied(delete)) {
                return Err(overtaken(format_args!("another writer deleted rows of {}", input.path)));
            }
        }
        Ok(())
    }
}
