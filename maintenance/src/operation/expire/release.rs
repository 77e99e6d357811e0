//! Deleting the files that only expired snapshots reached.
//!
//! Data files go first, then manifests, then lists, so that a run that is cut short leaves the way to what remains. A
//! list or manifest that is missing was dealt with by such a run.

use std::collections::BTreeMap;
use std::fmt::{self, Display};

use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use tidegate_lake::Table;
use tidegate_model::{ByteSize, ErrorKind, Result, counted};
use tidegate_state::State;

use crate::operation::reach::{READS_AT_ONCE, Reach, Root};

const FILES_PER_BATCH: usize = 10_000;

pub(super) struct Release<'a> {
    table: &'a Table,
    /// Gains each file that is released, so that none counts twice.
    reach: &'a mut Reach,
    /// Resolved, and ending in a slash.
    own_folders: Vec<String>,
    /// Asked before each batch. None in a rehearsal.
    state: Option<&'a State>,
    freed: Freed,
}

#[derive(Default)]
pub(super) struct Freed {
    pub files: u64,
    /// Metadata does not give the size of a manifest list.
    pub bytes: u64,
    /// Not deleted yet.
    pub paths: Vec<String>,
    foreign_files: u64,
}

fn unless_missing<T: Default>(read: Result<T>) -> Result<T> {
    read.or_else(|error| if error.kind == ErrorKind::MissingFile { Ok(T::default()) } else { Err(error) })
}

impl<'a> Release<'a> {
    /// `reach` holds the files of all the retained snapshots.
    pub fn new(table: &'a Table, reach: &'a mut Reach, state: Option<&'a State>) -> Self {
        let own_folders =
            table.own_folders().iter().map(|folder| table.storage().resolve(&format!("{folder}/"))).collect();
        Self { table, reach, own_folders, state, freed: Freed::default() }
    }

    pub async fn of(mut self, expired: &[Root]) -> Result<Freed> {
        let (table, mut manifests) = (self.table, BTreeMap::new());
        let reads = expired.iter().map(|root| table.reread_list(&root.manifest_list, None).map(unless_missing).boxed());
        let mut lists = stream::iter(reads.collect::<Vec<_>>()).buffer_unordered(READS_AT_ONCE);
        while let Some(list) = lists.try_next().await? {
            for manifest in list.iter() {
                if !manifests.contains_key(&manifest.manifest_path) && !self.reach.holds(table, &manifest.manifest_path)
                {
                    manifests.insert(manifest.manifest_path.clone(), manifest.clone());
                }
            }
        }

        let reads = manifests.values().map(|manifest| table.skim_manifest(manifest).map(unless_missing).boxed());
        let mut entries = stream::iter(reads.collect::<Vec<_>>()).buffer_unordered(READS_AT_ONCE);
        while let Some(files) = entries.try_next().await? {
            files.iter().for_each(|file| self.take(&file.path, file.bytes));
            if self.freed.paths.len() >= FILES_PER_BATCH {
                self.flush().await?;
            }
        }
        expired.iter().flat_map(|root| &root.statistics).for_each(|path| self.take(path, 0));
        self.flush().await?;
        manifests.iter().for_each(|(path, manifest)| self.take(path, manifest.manifest_length.max(0) as u64));
        self.flush().await?;
        expired.iter().for_each(|root| self.take(&root.manifest_list, 0));
        self.flush().await?;
        Ok(self.freed)
    }

    fn take(&mut self, location: &str, bytes: u64) {
        if !self.reach.add(self.table, location) {
            return;
        }
        let resolved = self.table.storage().resolve(location);
        let is_plain = |rest: &str| rest.split('/').all(|part| !matches!(part, "" | "." | ".."));
        if self.own_folders.iter().any(|folder| resolved.strip_prefix(folder).is_some_and(is_plain)) {
            self.freed.paths.push(location.to_owned());
            (self.freed.files, self.freed.bytes) = (self.freed.files + 1, self.freed.bytes.saturating_add(bytes));
        } else {
            self.freed.foreign_files += 1;
        }
    }

    async fn flush(&mut self) -> Result<()> {
        if let Some(state) = self.state.filter(|_| !self.freed.paths.is_empty()) {
            state.permit_deletion(self.table.uuid(), self.table.metadata().location().to_owned()).await?;
            self.table.storage().delete_all(&std::mem::take(&mut self.freed.paths)).await?;
        }
        Ok(())
    }
}

impl Display for Freed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "deleted {} ({})", counted(self.files, "file"), ByteSize(self.bytes))?;
        match self.foreign_files {
            0 => Ok(()),
            files => write!(f, ", and left {files} outside the table's locations"),
        }
    }
}
