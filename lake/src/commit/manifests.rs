//! The commit that merges manifests.
//!
//! - Live entries are written as EXISTING, with their snapshot id, both sequence numbers and first row id explicit.
//! - On every attempt all the merged manifests are still in the head. Those added meanwhile survive.
//! - The table still has the format version that they were written in. A v1 manifest has no sequence numbers, and
//!   its entries cannot be read once a v2 list gives it one.

use std::collections::HashSet;
use std::sync::Arc;

use futures::TryStreamExt;
use iceberg::spec::{FormatVersion, ManifestFile};
use tidegate_model::Result;

use super::snapshot::{Draft, NewSnapshot};
use super::{Change, Stamp, Validation};
use crate::manifest::Status;
use crate::{Lake, Table};

pub(super) struct Merge {
    inputs: Vec<ManifestFile>,
    version: FormatVersion,
    pub outputs: Vec<ManifestFile>,
}

impl Lake {
    pub async fn merge_manifests(
        &self,
        table: &Arc<Table>,
        inputs: &[ManifestFile],
        stamp: &Stamp,
    ) -> Result<Arc<Table>> {
        let read: Vec<_> = table.read_manifests(inputs.iter().collect()).try_collect().await?;
        let entries = read.iter().flat_map(|files| files.iter()).map(|file| (Status::Existing, file.clone())).collect();
        // Written once, so that an attempt is quick enough to fit between a streaming writer's commits.
        let mut written = Vec::new();
        let outputs = match NewSnapshot::new(self, table, stamp, &mut written).write_manifests(entries).await {
            Ok(outputs) => outputs,
            Err(error) => {
                table.storage().discard(&written).await;
                return Err(error);
            }
        };
        let mut stamp = stamp.clone();
        for (kind, manifests) in [("replaced", inputs), ("created", &outputs)] {
            let bytes: i64 = manifests.iter().map(|manifest| manifest.manifest_length).sum();
            stamp.summary.insert(format!("manifests-{kind}"), manifests.len().to_string());
            stamp.summary.insert(format!("tidegate.manifest-bytes-{kind}"), bytes.to_string());
        }
        let merge = Merge { inputs: inputs.to_vec(), version: table.metadata().format_version(), outputs };
        self.commit_change(table, Change::Merge(&merge), &stamp).await
    }
}

impl Merge {
    pub(super) async fn draft(&self, snapshot: &NewSnapshot<'_>) -> Result<Draft> {
        let is_upgraded = snapshot.head.metadata().format_version() != self.version;
        snapshot.lake.validate(Validation::SameFormat, is_upgraded.then(|| "its format was upgraded".into()))?;
        // A manifest from before v3 may have been given its row ids meanwhile.
        let identity = |manifest: &ManifestFile| (manifest.manifest_path.clone(), manifest.first_row_id);
        let mut unseen: HashSet<_> = self.inputs.iter().map(identity).collect();
        let mut manifests = snapshot.head.current().manifest_list().await?.to_vec();
        manifests.retain(|manifest| !unseen.remove(&identity(manifest)));
        let breach = unseen.iter().next().map(|(path, _)| format!("another writer replaced {path}"));
        snapshot.lake.validate(Validation::ManifestsLive, breach)?;
        manifests.extend(self.outputs.iter().cloned());
        Ok(Draft { manifests, ..Draft::default() })
    }
}
