//! Commits of new snapshots to a table's main branch.
//!
//! - Every attempt starts from fresh metadata, validates again, and asserts the table's UUID and the branch head.
//! - A conflict is retried, but first the table is searched for our snapshot: we may conflict with our own commit.
//! - When the outcome is unknown, finding our snapshot proves success. Its absence proves nothing, so nothing is deleted.
//! - After any other failure the new data files are deleted, and the table is as it was.

mod replace;
mod snapshot;

use std::sync::Arc;
use std::time::Duration;

use iceberg::spec::{ManifestFile, Operation};
use tidegate_model::{Error, ErrorKind, Result};

pub use replace::Rewrite;
use snapshot::NewSnapshot;

use crate::manifest::{FileEntry, Status};
use crate::{Lake, Table};

const ATTEMPTS: u32 = 30;

enum Change<'a> {
    Append(&'a [Arc<FileEntry>]),
    Replace(&'a Rewrite),
}

impl Change<'_> {
    fn operation(&self) -> Operation {
        match self {
            Self::Append(_) => Operation::Append,
            Self::Replace(_) => Operation::Replace,
        }
    }

    fn added(&self) -> &[Arc<FileEntry>] {
        match self {
            Self::Append(files) => files,
            Self::Replace(rewrite) => &rewrite.outputs,
        }
    }

    fn removed(&self) -> &[Arc<FileEntry>] {
        match self {
            Self::Append(_) => &[],
            Self::Replace(rewrite) => &rewrite.inputs,
        }
    }

    /// Validates the change against `head`, and writes the manifests of the snapshot that would follow it.
    async fn manifests(&self, head: &Arc<Table>, snapshot: &mut NewSnapshot<'_>) -> Result<Vec<ManifestFile>> {
        match self {
            Self::Append(files) => {
                let added = files.iter().map(|file| (Status::Added(None), file.clone())).collect();
                let mut manifests = snapshot.write_manifests(added).await?;
                manifests.extend(head.current().manifest_list().await?.iter().cloned());
                Ok(manifests)
            }
            Self::Replace(rewrite) => rewrite.manifests(head, snapshot).await,
        }
    }
}

impl Lake {
    /// Adds data files to a table, and creates the table if it is only staged.
    pub async fn append(&self, table: &Arc<Table>, files: &[Arc<FileEntry>]) -> Result<Arc<Table>> {
        match (files, &table.loaded.metadata_location) {
            ([], Some(_)) => Ok(table.clone()),
            ([], None) => {
                let (requirements, updates) = snapshot::preamble(table);
                self.commit(&table.name, requirements, updates).await
            }
            _ => Ok(self.commit_change(table, Change::Append(files)).await?.0),
        }
    }

    /// Swaps data files for others that hold the same rows. Returns the table after it, and the new snapshot's id.
    pub async fn replace(&self, rewrite: &Rewrite) -> Result<(Arc<Table>, i64)> {
        self.commit_change(&rewrite.start.table, Change::Replace(rewrite)).await
    }

    async fn commit_change(&self, table: &Arc<Table>, change: Change<'_>) -> Result<(Arc<Table>, i64)> {
        let snapshot_id = (self.host.entropy.bits() >> 1) as i64;
        let mut written = Vec::new();
        match self.commit_with_retries(table, &change, snapshot_id, &mut written).await {
            Ok(committed) => Ok((committed, snapshot_id)),
            Err(error) if error.kind == ErrorKind::CommitUnknown => match self.fresh_table(&table.name).await {
                Ok(head) if head.metadata().snapshot_by_id(snapshot_id).is_some() => Ok((head, snapshot_id)),
                _ => Err(table
                    .blame(error.about(format_args!("it is unknown whether snapshot {snapshot_id} was committed")))),
            },
            Err(error) => {
                written.extend(change.added().iter().map(|file| file.path.clone()));
                table.storage().discard(&written).await;
                Err(table.blame(error))
            }
        }
    }

    /// `written` holds the metadata files of the latest attempt.
    async fn commit_with_retries(
        &self,
        table: &Arc<Table>,
        change: &Change<'_>,
        snapshot_id: i64,
        written: &mut Vec<String>,
    ) -> Result<Arc<Table>> {
        let is_staged = table.loaded.metadata_location.is_none();
        let mut head = if is_staged { table.clone() } else { self.fresh_table(&table.name).await? };
        for attempt in 1..=ATTEMPTS {
            if head.uuid() != table.uuid() {
                return Err(ErrorKind::Conflict.error("it was dropped and created again meanwhile"));
            }
            let mut snapshot = NewSnapshot::new(&head, snapshot_id, &self.host, written);
            let manifests = change.manifests(&head, &mut snapshot).await?;
            let (requirements, updates) = snapshot.finish(change, manifests).await?;
            let conflict = match self.commit(&table.name, requirements, updates).await {
                Err(error) if matches!(error.kind, ErrorKind::Conflict | ErrorKind::DuplicateTable) => error,
                outcome => return outcome,
            };
            let pause = 1 + self.host.entropy.bits() % (10 << attempt.min(7));
            tokio::time::sleep(Duration::from_millis(pause)).await;
            // A proxy may have sent the commit twice. Without a look at the table, that cannot be ruled out.
            let unknown = |error| Error { kind: ErrorKind::CommitUnknown, ..error };
            head = self.fresh_table(&table.name).await.map_err(unknown)?;
            if head.metadata().snapshot_by_id(snapshot_id).is_some() {
                return Ok(head);
            }
            if is_staged {
                return Err(conflict);
            }
            table.storage().discard(&std::mem::take(written)).await;
        }
        Err(ErrorKind::Conflict.error(format!("other writers committed first, {ATTEMPTS} times")))
    }
}
