//! A table's snapshots, between rounds of a benchmark.

use std::sync::Arc;

use iceberg::TableUpdate;
use iceberg::spec::{MAIN_BRANCH, SnapshotReference, SnapshotRetention};
use tidegate_lake::{Lake, Table};
use tidegate_model::{Predicate, Result};

/// The paths of the table's data files on this machine, in order of name.
pub async fn data_files(table: &Arc<Table>) -> Result<Vec<String>> {
    let tasks = table.current().plan_files(&Predicate::Unknown).await?.tasks;
    let mut paths: Vec<_> = tasks.iter().filter_map(|task| table.storage().local_path(&task.data.path)).collect();
    paths.sort();
    Ok(paths)
}

/// Makes the snapshot of `original` the current one again.
pub async fn roll_back(lake: &Lake, original: &Table) -> Result<()> {
    let update = |snapshot_id| TableUpdate::SetSnapshotRef {
        ref_name: MAIN_BRANCH.into(),
        reference: SnapshotReference::new(snapshot_id, SnapshotRetention::branch(None, None, None)),
    };
    let updates = original.metadata().current_snapshot_id().map(update).into_iter().collect();
    lake.commit(&original.name, Vec::new(), updates).await.map(drop)
}
