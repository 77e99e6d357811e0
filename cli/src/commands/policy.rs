//! `tidegate policy`, `pause` and `resume`

use serde::Serialize;
use serde_json::Value as Json;
use tidegate_config::{Config, LAKE, PolicyDocument, Setting, Source};
use tidegate_maintenance::PolicyEdit;
use tidegate_model::Result;
use tidegate_state::{PolicyChange, PolicyVersion, local_user};

use super::events::timestamp;
use crate::grid;
use crate::grid::Heading::Left;
use crate::output::{self, Format};
use crate::services::Services;

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Show each value, and where it came from
    Show {
        /// A table, a namespace or a catalog [default: the whole lake]
        scope: Option<String>,
        #[command(flatten)]
        format: Format,
    },
    /// Set values, over those of the config file
    Set {
        #[command(flatten)]
        scope: Scope,
        /// Such as mode=auto, or 'sort_by=["day", "id desc"]'
        #[arg(required = true, value_name = "KEY=VALUE", value_parser = parse_assignment)]
        values: Vec<(String, Json)>,
        #[command(flatten)]
        format: Format,
    },
    /// Take edits back, so that the file's or the inherited values apply again
    Unset {
        #[command(flatten)]
        scope: Scope,
        #[arg(required = true)]
        keys: Vec<String>,
        #[command(flatten)]
        format: Format,
    },
    /// List the versions, each with its author and difference
    History {
        /// How many of the latest versions to list
        #[arg(long, default_value_t = 100, value_name = "COUNT")]
        limit: u32,
        #[command(flatten)]
        format: Format,
    },
    /// Put the values of an earlier version back in force, as a new version
    Rollback {
        version: i64,
        #[command(flatten)]
        format: Format,
    },
}

#[derive(Debug, clap::Args)]
pub struct Scope {
    /// A table, a namespace or a catalog [default: the whole lake]
    #[arg(long = "for", value_name = "SCOPE")]
    name: Option<String>,
}

fn parse_assignment(text: &str) -> Result<(String, Json), String> {
    let (key, value) = text.split_once('=').ok_or("write it as KEY=VALUE, such as mode=auto")?;
    Ok((key.trim().to_owned(), PolicyDocument::parse_value(value)))
}

#[derive(Serialize)]
struct Shown {
    scope: String,
    settings: Vec<Setting>,
}

pub async fn run(command: Command, config: Config) -> Result<()> {
    let services = Services::open(config).await?;
    let maintainer = services.maintainer();
    let known_scope = async |name| {
        let scope = maintainer.full_scope(name);
        if !maintainer.scope_exists(&scope).await.unwrap_or(true) {
            output::remark(format_args!("warning: there is no {scope} yet"));
        }
        scope
    };
    match command {
        Command::Show { scope, format } => show(&services, known_scope(scope).await, format).await,
        Command::Set { scope, values, format } => {
            let scope = known_scope(scope.name).await;
            revise(&services, PolicyEdit::Change { scope, set: values, unset: Vec::new() }, format).await
        }
        Command::Unset { scope, keys, format } => {
            let scope = maintainer.full_scope(scope.name);
            revise(&services, PolicyEdit::Change { scope, set: Vec::new(), unset: keys }, format).await
        }
        Command::History { limit, format } => {
            maintainer.note_policy_file().await?;
            format.print(&services.state.policy_history(limit).await?, |versions| match &versions[..] {
                [] => "no policy has been set".into(),
                versions => versions.iter().map(describe).collect(),
            })
        }
        Command::Rollback { version, format } => revise(&services, PolicyEdit::Rollback(version), format).await,
    }
}

pub async fn pause(is_paused: bool, format: Format, config: Config) -> Result<()> {
    revise(&Services::open(config).await?, PolicyEdit::Pause(is_paused), format).await
}

async fn revise(services: &Services, edit: PolicyEdit, format: Format) -> Result<()> {
    let version = services.maintainer().edit_policies(edit, &local_user()).await?;
    format.print(&version, |version| version.as_ref().map_or("nothing changed".into(), describe))
}

fn describe(PolicyVersion { version, at, author, cause, changes, .. }: &PolicyVersion) -> String {
    let change = |PolicyChange { scope, key, before, after }: &PolicyChange| {
        format!("  {}: {key}: {} -> {}\n", scope_text(scope), value_text(before), value_text(after))
    };
    format!(
        "version {version}  {}  {cause}, by {author}\n{}",
        timestamp(*at),
        changes.iter().map(change).collect::<String>()
    )
}

fn scope_text(scope: &str) -> &str {
    if scope == LAKE { "all tables" } else { scope }
}

fn value_text(value: &Json) -> String {
    match value {
        Json::Null => "unset".into(),
        Json::String(text) => text.clone(),
        other => other.to_string(),
    }
}

async fn show(services: &Services, scope: String, format: Format) -> Result<()> {
    let policies = services.state.policies(&services.config.policy).await?;
    let settings = services.maintainer().settings_at(&scope, &policies).await?;
    format.print(&Shown { scope, settings }, |Shown { settings, .. }| {
        let cells = |Setting { key, value, source, scope }: &Setting| {
            let scope = scope_text(scope.as_deref().unwrap_or_default());
            let source = match source {
                Source::Default => "the default".into(),
                Source::File => format!("the file, for {scope}"),
                Source::Edit => format!("an edit, for {scope}"),
                Source::Table => format!("the table's {scope}"),
            };
            [key.clone(), value_text(value), source]
        };
        grid::render([Left("KEY"), Left("VALUE"), Left("FROM")], settings.iter().map(cells))
    })
}
