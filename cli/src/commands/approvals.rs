//! `tidegate approvals`, `approve` and `reject`

use tidegate_config::Config;
use tidegate_maintenance::{Subject, Waiting};
use tidegate_model::Result;
use tidegate_state::{Event, HeldStatement, local_user};

use super::events::timestamp;
use super::maintain::{ById, render_plan};
use crate::output::Format;
use crate::services::Services;

#[derive(Debug, clap::Args)]
pub struct Listing {
    /// Also those that were approved or rejected, went stale or expired
    #[arg(long)]
    all: bool,
    #[command(flatten)]
    format: Format,
}

pub async fn list(Listing { all, format }: Listing, config: Config) -> Result<()> {
    let entries = Services::open(config).await?.maintainer().waiting(!all).await?;
    let describe = |Waiting { id, table, proposed_at, status, subject }: &Waiting| {
        let subject = match subject {
            Subject::Plan { plan, .. } => render_plan(plan),
            Subject::Statement { statement } => render_statement(statement),
        };
        format!("{id}  {table}  {status}, from {}\n  {}\n", timestamp(*proposed_at), subject.replace('\n', "\n  "))
    };
    format.print(&entries, |entries| match &entries[..] {
        [] => "nothing is pending".into(),
        entries => entries.iter().map(describe).collect(),
    })
}

fn render_statement(statement: &HeldStatement) -> String {
    let HeldStatement { user, protocol, sql, parameters, guard, rule, plan, route, expires_at, .. } = statement;
    let parameters: String = (1..).zip(parameters).map(|(number, value)| format!("\n  ${number} = {value}")).collect();
    let text = format!(
        "{user} asks over {protocol}, until {}:\n  {}{parameters}\nheld by {guard} ({rule})\n{route}\n{plan}",
        timestamp(*expires_at),
        sql.replace('\n', "\n  ")
    );
    // The text is the submitter's, and must not be able to hide a part of itself from the approver's terminal.
    let is_plain = |c: char| {
        matches!(c, '\n' | '\t') || !(c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}'))
    };
    text.trim_end().chars().map(|c| if is_plain(c) { c.to_string() } else { c.escape_default().to_string() }).collect()
}

/// None if the id is not a statement's.
async fn judge_statement(services: &Services, id: &str, approves: bool) -> Result<Option<Event>> {
    match services.state.held_statement(id).await? {
        Some(held) => services.state.judge_statement(&held, approves, &local_user()).await.map(Some),
        None => Ok(None),
    }
}

pub async fn approve(arguments: ById, config: Config) -> Result<()> {
    match judge_statement(&Services::open(config.clone()).await?, &arguments.id, true).await? {
        Some(event) => arguments.format.print(&event, |event| format!("{}; its session now runs it", event.outcome)),
        None => super::maintain::approve(arguments, config).await,
    }
}

pub async fn reject(ById { id, format }: ById, config: Config) -> Result<()> {
    let services = Services::open(config).await?;
    match judge_statement(&services, &id, false).await? {
        Some(event) => format.print(&event, |event| event.outcome.to_string()),
        None => {
            let event = services.maintainer().reject(&id, &local_user()).await?;
            format.print(&event, |event| format!("{}: {}", event.table, event.outcome))
        }
    }
}
