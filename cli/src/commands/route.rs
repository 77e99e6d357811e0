//! `tidegate route`

use std::path::PathBuf;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use tidegate_config::{Config, Principal, Proof, Protocol};
use tidegate_model::Result;
use tidegate_router::Login;

use crate::output::Format;
use crate::services::Services;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The query, which is planned but not run
    #[arg(required_unless_present = "replay")]
    sql: Option<String>,
    /// Route the recorded queries again, under FILE [default: the config]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["sql", "user", "application", "protocol", "group"])]
    replay: Option<Option<PathBuf>>,
    /// How many of the latest recorded queries to replay
    #[arg(long, default_value_t = 100_000, value_name = "COUNT", conflicts_with = "sql")]
    limit: u32,
    /// The user that rules see
    #[arg(long, default_value = "tidegate")]
    user: String,
    /// The application name that rules see
    #[arg(long, default_value = "", hide_default_value = true)]
    application: String,
    /// The protocol that rules see
    #[arg(long, default_value = "postgres", value_parser = protocols())]
    protocol: Protocol,
    /// Use this group, whatever the rules say
    #[arg(long)]
    group: Option<String>,
    #[command(flatten)]
    format: Format,
}

fn protocols() -> impl TypedValueParser<Value = Protocol> {
    PossibleValuesParser::new(["postgres", "flight", "mysql", "mcp"])
        .map(|name| Protocol::named(&name).unwrap_or(Protocol::Postgres))
}

pub async fn run(arguments: Arguments, config: Config) -> Result<()> {
    let Arguments { sql, replay, limit, user, application, protocol, group, format } = arguments;
    let Some(sql) = sql else { return super::replay::run(replay.flatten().as_deref(), limit, format, config).await };
    let router = Services::open(config).await?.start_router().await?;
    let settings = group.map(|group| ("tidegate.group".to_owned(), group)).into_iter().collect();
    let principal = Principal { name: user, proof: Proof::Operator };
    let mut session = router.open_session(Login { principal, catalog: None, application, protocol, settings })?;
    format.print(&session.explain_route(&sql).await?, ToString::to_string)
}
