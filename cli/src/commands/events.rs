//! `tidegate events`

use tidegate_config::Config;
use tidegate_model::Result;
use tidegate_state::Event;

use crate::output::Format;
use crate::services::Services;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// Only this table's events
    table: Option<String>,
    /// How many of the latest events to list
    #[arg(long, default_value_t = 100, value_name = "COUNT")]
    limit: u32,
    #[command(flatten)]
    format: Format,
}

pub async fn run(arguments: Arguments, config: Config) -> Result<()> {
    let services = Services::open(config).await?;
    let table = arguments.table.map(|table| services.lake.parse_table_name(&table)).transpose()?;
    let events = services.state.recent_events(table.map(|name| name.to_string()).as_deref(), arguments.limit).await?;
    arguments.format.print(&events, |events| render(events))
}

pub(super) fn render(events: &[Event]) -> String {
    if events.is_empty() {
        return "no events".into();
    }
    let describe = |Event { at, table, operation, trigger, reason, duration_ms, outcome, .. }: &Event| {
        let at = at.format("%Y-%m-%d %H:%M:%S UTC");
        let table = if table.is_empty() { "config" } else { table };
        format!("{at}  {table}  {operation} by {trigger}, {duration_ms} ms\n  {reason}\n  {outcome}\n")
    };
    events.iter().map(describe).collect()
}
