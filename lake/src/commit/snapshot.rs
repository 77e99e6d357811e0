//! One attempt's snapshot: its manifests, list and summary, and the requirements and updates that commit it.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use iceberg::spec::{
    MAIN_BRANCH, ManifestFile, PartitionSpec, Schema, Snapshot, SnapshotReference, SnapshotRetention, SortOrder,
    Summary,
};
use iceberg::{TableRequirement, TableUpdate};
use tidegate_model::{Context, ErrorKind, Host, Result};
use uuid::Uuid;

use super::Change;
use crate::Table;
use crate::manifest::{self, FileEntry, Status};
use crate::write::metadata_folder;

/// Keeps a manifest near Iceberg's default size of 8 MiB.
const ENTRIES_PER_MANIFEST: usize = 8192;
const LAST_ADDED: i32 = -1;

pub(super) struct NewSnapshot<'a> {
    head: &'a Table,
    id: i64,
    attempt: Uuid,
    pub host: &'a Host,
    written: &'a mut Vec<String>,
}

impl<'a> NewSnapshot<'a> {
    pub fn new(head: &'a Table, id: i64, host: &'a Host, written: &'a mut Vec<String>) -> Self {
        Self { head, id, attempt: host.entropy.uuid(), host, written }
    }

    fn claim(&mut self, file_name: String) -> String {
        let location = format!("{}/{file_name}", metadata_folder(self.head.metadata()));
        self.written.push(location.clone());
        location
    }

    /// A manifest holds one spec, so there are at least as many as there are specs.
    pub async fn write_manifests(&mut self, entries: Vec<(Status, Arc<FileEntry>)>) -> Result<Vec<ManifestFile>> {
        let mut by_spec: BTreeMap<i32, Vec<_>> = BTreeMap::new();
        for entry in entries {
            by_spec.entry(entry.1.partition.spec_id).or_default().push(entry);
        }
        let mut manifests = Vec::new();
        for (spec_id, mut entries) in by_spec {
            entries.sort_by(|(_, a), (_, b)| a.partition.cmp(&b.partition));
            for entries in entries.chunks(ENTRIES_PER_MANIFEST) {
                let location = self.claim(format!("{}-m{}.avro", self.attempt, self.written.len()));
                let manifest = manifest::write_manifest(self.head, &location, self.id, spec_id, entries).await?;
                self.verify(&manifest, entries).await?;
                manifests.push(manifest);
            }
        }
        Ok(manifests)
    }

    /// Reads the manifest back: a partition value that the encoder mangled would hide its rows from every engine.
    async fn verify(&self, manifest: &ManifestFile, entries: &[(Status, Arc<FileEntry>)]) -> Result<()> {
        let live = entries.iter().filter(|(status, _)| !matches!(status, Status::Deleted)).map(|(_, file)| file);
        let read = manifest::read_uncached(self.head, manifest).await?;
        let essence =
            |file: &'_ Arc<FileEntry>| (file.path.clone(), file.partition.clone(), file.rows, file.metrics.clone());
        if !live.map(essence).eq(read.iter().map(essence)) {
            return Err(ErrorKind::Internal.error("a new manifest does not read back as it was written"));
        }
        Ok(())
    }

    pub async fn finish(
        mut self,
        change: &Change<'_>,
        mut manifests: Vec<ManifestFile>,
    ) -> Result<(Vec<TableRequirement>, Vec<TableUpdate>)> {
        let metadata = self.head.metadata();
        // One that only records an earlier snapshot's removals has served its purpose.
        manifests.retain(|manifest| {
            manifest.has_added_files() || manifest.has_existing_files() || manifest.added_snapshot_id == self.id
        });
        let list = self.claim(format!("snap-{}-{}.avro", self.id, self.attempt));
        let next_row_id = manifest::write_list(self.head, &list, self.id, manifests).await?;
        let snapshot = Snapshot::builder()
            .with_snapshot_id(self.id)
            .with_parent_snapshot_id(metadata.current_snapshot_id())
            .with_sequence_number(metadata.next_sequence_number())
            // History must stay in order even if this machine's clock is behind the last writer's.
            .with_timestamp_ms(self.host.clock.now().timestamp_millis().max(metadata.last_updated_ms()))
            .with_manifest_list(list)
            .with_summary(summary(self.head, change))
            .with_schema_id(metadata.current_schema_id());
        let snapshot = match next_row_id {
            Some(next) => snapshot.with_row_range(metadata.next_row_id(), next - metadata.next_row_id()).build(),
            None => snapshot.build(),
        };
        let (requirements, mut updates) = preamble(self.head);
        let reference = SnapshotReference::new(self.id, main_retention(self.head)?);
        updates.push(TableUpdate::AddSnapshot { snapshot });
        updates.push(TableUpdate::SetSnapshotRef { ref_name: MAIN_BRANCH.into(), reference });
        Ok((requirements, updates))
    }
}

/// Moving a branch sets its retention too, so what it has must be repeated.
fn main_retention(table: &Table) -> Result<SnapshotRetention> {
    Ok(table.refs()?.remove(MAIN_BRANCH).map_or(SnapshotRetention::branch(None, None, None), |main| main.retention))
}

impl Table {
    /// The table's branches and tags, which the `iceberg` crate shows only through serde.
    pub fn refs(&self) -> Result<BTreeMap<String, SnapshotReference>> {
        #[derive(serde::Deserialize)]
        struct WithRefs {
            refs: Option<BTreeMap<String, SnapshotReference>>,
        }
        let parsed = match self.metadata().format_version() {
            iceberg::spec::FormatVersion::V1 => serde_json::from_value(crate::catalog::to_json(self.metadata())?),
            _ => serde_json::to_vec(self.metadata()).and_then(|json| serde_json::from_slice::<WithRefs>(&json)),
        };
        let mut refs = parsed.context(ErrorKind::Internal, "cannot list refs")?.refs.unwrap_or_default();
        if let Some(id) = self.metadata().current_snapshot_id() {
            refs.entry(MAIN_BRANCH.into())
                .or_insert(SnapshotReference::new(id, SnapshotRetention::branch(None, None, None)));
        }
        Ok(refs)
    }
}

/// What every commit to `head` asserts and, if the table is only staged, the updates that create it.
pub(super) fn preamble(head: &Table) -> (Vec<TableRequirement>, Vec<TableUpdate>) {
    let metadata = head.metadata();
    if head.loaded.metadata_location.is_some() {
        let requirements = vec![
            TableRequirement::UuidMatch { uuid: metadata.uuid() },
            TableRequirement::RefSnapshotIdMatch {
                r#ref: MAIN_BRANCH.into(),
                snapshot_id: metadata.current_snapshot_id(),
            },
        ];
        return (requirements, Vec::new());
    }
    let updates = vec![
        TableUpdate::AssignUuid { uuid: metadata.uuid() },
        TableUpdate::UpgradeFormatVersion { format_version: metadata.format_version() },
        TableUpdate::AddSchema { schema: Schema::clone(metadata.current_schema()) },
        TableUpdate::SetCurrentSchema { schema_id: LAST_ADDED },
        TableUpdate::AddSpec { spec: PartitionSpec::clone(metadata.default_partition_spec()).into_unbound() },
        TableUpdate::SetDefaultSpec { spec_id: LAST_ADDED },
        TableUpdate::AddSortOrder { sort_order: SortOrder::clone(metadata.default_sort_order()) },
        TableUpdate::SetDefaultSortOrder { sort_order_id: LAST_ADDED.into() },
        TableUpdate::SetLocation { location: metadata.location().to_owned() },
        TableUpdate::SetProperties { updates: metadata.properties().clone() },
    ];
    (vec![TableRequirement::NotExist], updates)
}

fn summary(head: &Table, change: &Change<'_>) -> Summary {
    let mut properties = HashMap::from([
        ("engine-name".to_owned(), "tidegate".to_owned()),
        ("engine-version".to_owned(), env!("CARGO_PKG_VERSION").to_owned()),
    ]);
    type Measure = fn(&Arc<FileEntry>) -> u64;
    let measures: [(&str, &str, Measure); 6] = [
        ("data-files", "deleted", |_| 1),
        ("records", "deleted", |file| file.rows),
        ("files-size", "removed", |file| file.bytes),
        ("delete-files", "removed", |_| 0),
        ("position-deletes", "removed", |_| 0),
        ("equality-deletes", "removed", |_| 0),
    ];
    for (name, removal, measure) in measures {
        let [added, removed] = [change.added(), change.removed()].map(|files| files.iter().map(measure).sum::<u64>());
        // As in Java, a total that the parent lacks stays unknown.
        let before = match head.metadata().current_snapshot() {
            Some(parent) => {
                parent.summary().additional_properties.get(&format!("total-{name}")).and_then(|n| n.parse().ok())
            }
            None => Some(0u64),
        };
        let total = before.and_then(|before| before.checked_add(added)?.checked_sub(removed));
        let counts =
            [("added", Some(added).filter(|n| *n > 0)), (removal, Some(removed).filter(|n| *n > 0)), ("total", total)];
        properties
            .extend(counts.iter().filter_map(|(kind, count)| Some((format!("{kind}-{name}"), (*count)?.to_string()))));
    }
    if let Change::Replace(rewrite) = change {
        properties.extend(rewrite.summary.clone());
    }
    Summary { operation: change.operation(), additional_properties: properties }
}
