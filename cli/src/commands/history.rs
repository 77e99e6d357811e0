//! `tidegate snapshots`, `tag`, `branch`, `rollback` and `release`

use std::time::Duration;

use chrono::{DateTime, Utc};
use tidegate_config::Config;
use tidegate_lake::AsOf;
use tidegate_maintenance::{RefChange, SnapshotEntry};
use tidegate_model::Result;
use tidegate_state::{Event, local_user};

use super::events::{parse_time, timestamp};
use crate::grid;
use crate::grid::Heading::{Left, Right};
use crate::output::Format;
use crate::services::Services;

#[derive(Debug, clap::Args)]
pub struct OfTable {
    /// catalog.namespace.table, or namespace.table in the default catalog
    table: String,
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, clap::Args)]
pub struct RefArguments {
    #[command(flatten)]
    of: OfTable,
    name: String,
    /// A snapshot id, a branch or a tag [default: the current snapshot]
    #[arg(long, value_name = "SNAPSHOT", allow_negative_numbers = true)]
    at: Option<String>,
    /// Let expiry drop it once its snapshot is this old, such as 30d
    #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
    max_age: Option<Duration>,
    /// Move it if it exists
    #[arg(long)]
    replace: bool,
    /// Drop it. Its snapshot stays until it expires
    #[arg(long, conflicts_with_all = ["at", "max_age", "replace"])]
    drop: bool,
}

#[derive(Debug, clap::Args)]
pub struct Rollback {
    #[command(flatten)]
    of: OfTable,
    /// A snapshot id, a branch or a tag
    #[arg(required_unless_present = "as_of", allow_negative_numbers = true)]
    snapshot: Option<String>,
    /// The snapshot that was current then: 2025-03-01T12:00:00Z, or an age such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_time, conflicts_with = "snapshot")]
    as_of: Option<DateTime<Utc>>,
}

pub async fn snapshots(OfTable { table, format }: OfTable, config: Config) -> Result<()> {
    let lake = Services::open(config).await?.lake;
    let table = lake.fresh_table(&lake.parse_table_name(&table)?).await?;
    format.print(&tidegate_maintenance::snapshots(&table)?, |entries| {
        let cells = |entry: &SnapshotEntry| {
            let total = |key: &str| entry.summary.get(key).cloned().unwrap_or("-".into());
            let refs = [&entry.branches[..], &entry.tags].concat().join(", ");
            let (id, time) = (entry.snapshot_id.to_string(), timestamp(entry.committed_at));
            [id, time, entry.operation.clone(), total("total-records"), total("total-data-files"), refs]
        };
        let headings =
            [Right("SNAPSHOT"), Left("COMMITTED"), Left("OPERATION"), Right("ROWS"), Right("FILES"), Left("REFS")];
        grid::render(headings, entries.iter().map(cells))
    })
}

pub async fn change_ref(arguments: RefArguments, is_branch: bool, config: Config) -> Result<()> {
    let RefArguments { of, name, at, max_age, replace, drop } = arguments;
    let change = match drop {
        true => RefChange::Drop { name, is_branch },
        false => RefChange::Set { name, is_branch, at: at.map(AsOf::Name), max_age, replaces: replace },
    };
    apply(of, change, config).await
}

pub async fn roll_back(Rollback { of, snapshot, as_of }: Rollback, config: Config) -> Result<()> {
    apply(of, RefChange::Rollback(as_of.map_or(AsOf::Name(snapshot.unwrap_or_default()), AsOf::Time)), config).await
}

async fn apply(OfTable { table, format }: OfTable, change: RefChange, config: Config) -> Result<()> {
    let services = Services::open(config).await?;
    let name = services.lake.parse_table_name(&table)?;
    format.print(&services.maintainer().change_ref(&name, change, &local_user()).await?, outcome)
}

pub async fn release(OfTable { table, format }: OfTable, config: Config) -> Result<()> {
    let services = Services::open(config).await?;
    format
        .print(&services.maintainer().release(&services.lake.parse_table_name(&table)?, &local_user()).await?, outcome)
}

fn outcome(event: &Event) -> String {
    format!("{}: {}", event.table, event.outcome)
}
