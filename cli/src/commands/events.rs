//! `tidegate events`

use std::collections::VecDeque;

use chrono::{DateTime, NaiveDate, NaiveTime, TimeDelta, Utc};
use tidegate_config::Config;
use tidegate_model::{Context, ErrorKind, Result};
use tidegate_state::{Event, EventFilter};

use crate::output::{self, Format};
use crate::services::Services;

const DEFAULT_LIMIT: u32 = 100;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Only this table's events
    table: Option<String>,
    /// Only this operation's events, such as compact
    #[arg(long)]
    operation: Option<String>,
    /// Only events from this time on: 2025-03-01, 2025-03-01T12:00:00Z, or an age such as 7d
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<DateTime<Utc>>,
    /// How many of the latest events to list [default: 100; with --jsonl, all]
    #[arg(long, value_name = "COUNT")]
    limit: Option<u32>,
    /// Export as JSON Lines: one event on each line, oldest first
    #[arg(long, conflicts_with = "json")]
    jsonl: bool,
    #[command(flatten)]
    format: Format,
}

pub(super) fn parse_time(text: &str) -> Result<DateTime<Utc>, String> {
    let day = text.parse().map(|day: NaiveDate| day.and_time(NaiveTime::MIN).and_utc());
    let ago = || Utc::now().checked_sub_signed(TimeDelta::from_std(humantime::parse_duration(text).ok()?).ok()?);
    let time = text.parse().or(day).ok().or_else(ago);
    time.ok_or_else(|| "write a time as 2025-03-01, as 2025-03-01T12:00:00Z, or as an age such as 7d".into())
}

pub async fn run(Arguments { table, operation, since, limit, jsonl, format }: Arguments, config: Config) -> Result<()> {
    let services = Services::open(config).await?;
    let table = table.map(|table| services.lake.parse_table_name(&table)).transpose()?.map(|name| name.to_string());
    let print_line =
        |event: Event| output::print(serde_json::to_string(&event).context(ErrorKind::Internal, "cannot write JSON")?);
    let is_filtered = operation.is_some() || since.is_some();
    let filter = EventFilter {
        table: table.clone().unwrap_or_default(),
        operation: operation.unwrap_or_default(),
        since: since.unwrap_or_default(),
    };
    let events = match limit.or((!jsonl).then_some(DEFAULT_LIMIT)) {
        None => return services.state.for_each_event(&filter, print_line).await,
        Some(limit) if !is_filtered => services.state.recent_events(table.as_deref(), limit).await?,
        Some(limit) => {
            let mut latest = VecDeque::new();
            let keep = |event| {
                latest.push_back(event);
                latest.drain(..latest.len().saturating_sub(limit as usize));
                Ok(())
            };
            services.state.for_each_event(&filter, keep).await?;
            latest.into()
        }
    };
    if jsonl { events.into_iter().try_for_each(print_line) } else { format.print(&events, |events| render(events)) }
}

pub(super) fn timestamp(time: DateTime<Utc>) -> String {
    time.format("%Y-%m-%d %H:%M:%S UTC").to_string()
}

pub(super) fn render(events: &[Event]) -> String {
    if events.is_empty() {
        return "no events".into();
    }
    let describe = |Event { id, at, table, operation, trigger, actor, reason, duration_ms, outcome }: &Event| {
        let other = if trigger == "guard" { "statement" } else { "config" };
        let (at, table) = (timestamp(*at), if table.is_empty() { other } else { table });
        format!("{id}  {at}  {table}  {operation} by {trigger} ({actor}), {duration_ms} ms\n  {reason}\n  {outcome}\n")
    };
    events.iter().map(describe).collect()
}
