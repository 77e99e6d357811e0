//! A table's history. Snapshot ids are text here, since JavaScript would round them.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tidegate_lake::AsOf;
use tidegate_maintenance::{RefChange, SnapshotEntry, snapshots};
use tidegate_model::Result;
use tidegate_state::Event;

use super::call::Call;
use super::paging::Limit;

const TREND_POINTS: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct SnapshotPage {
    table: String,
    #[serde(default)]
    offset: usize,
    #[serde(default)]
    limit: Limit,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Snapshots {
    /// The latest first.
    snapshots: Vec<Snapshot>,
    total: usize,
    /// All that have a branch or a tag, on whatever page.
    named: Vec<Snapshot>,
    /// An even sample of the current snapshot's ancestry, oldest first.
    trend: Vec<Snapshot>,
}

/// A count is None where its writer left it out.
#[derive(Serialize, JsonSchema)]
struct Snapshot {
    id: String,
    committed_at: DateTime<Utc>,
    /// For a rewrite by tidegate, its own name for it.
    operation: String,
    branches: Vec<String>,
    tags: Vec<String>,
    rows: Option<u64>,
    bytes: Option<u64>,
    data_files: Option<u64>,
    delete_files: Option<u64>,
}

impl Snapshot {
    fn of(entry: &SnapshotEntry) -> Self {
        let total = |key: &str| entry.summary.get(key).and_then(|text| text.parse().ok());
        Self {
            id: entry.snapshot_id.to_string(),
            committed_at: entry.committed_at,
            operation: entry.summary.get("tidegate.operation").unwrap_or(&entry.operation).clone(),
            branches: entry.branches.clone(),
            tags: entry.tags.clone(),
            rows: total("total-records"),
            bytes: total("total-files-size"),
            data_files: total("total-data-files"),
            delete_files: total("total-delete-files"),
        }
    }
}

pub(super) async fn list(call: Call, input: SnapshotPage) -> Result<Snapshots> {
    let all = snapshots(&*call.lake.fresh_table(&call.table_named(&input.table)?).await?)?;
    let main: Vec<_> = all.iter().rev().filter(|entry| entry.is_current_ancestor).collect();
    let trend = main.iter().copied().step_by(main.len().div_ceil(TREND_POINTS).max(1)).rev();
    Ok(Snapshots {
        snapshots: input.limit.page(all.iter().rev().collect(), input.offset).map(Snapshot::of).collect(),
        total: all.len(),
        named: all.iter().rev().filter(|own| own.branches.len() + own.tags.len() > 0).map(Snapshot::of).collect(),
        trend: trend.map(Snapshot::of).collect(),
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct RefForm {
    table: String,
    name: String,
    /// Else it is a tag.
    #[serde(default)]
    branch: bool,
    /// A snapshot's id, a branch or a tag. By default the current snapshot.
    at: Option<String>,
    #[serde(default)]
    drop: bool,
}

pub(super) async fn change_ref(call: Call, RefForm { table, name, branch, at, drop }: RefForm) -> Result<Event> {
    let change = match drop {
        true => RefChange::Drop { name, is_branch: branch },
        false => RefChange::Set { name, is_branch: branch, at: at.map(AsOf::Name), max_age: None, replaces: false },
    };
    apply(&call, &table, change).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Rollback {
    table: String,
    /// Its id, a branch or a tag.
    snapshot: String,
}

pub(super) async fn roll_back(call: Call, Rollback { table, snapshot }: Rollback) -> Result<Event> {
    apply(&call, &table, RefChange::Rollback(AsOf::Name(snapshot))).await
}

/// These change what a table holds, so a guard that bars that bars them.
async fn apply(call: &Call, table: &str, change: RefChange) -> Result<Event> {
    let name = call.table_named(table)?;
    call.router.check_catalog_call(call.principal()?, Some(&name), true).await?;
    call.maintainer().change_ref(&name, change, &call.actor()).await
}
