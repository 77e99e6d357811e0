//! `tidegate mcp`

use std::net::Ipv4Addr;

use tidegate_config::Config;
use tidegate_model::Result;
use tidegate_router::Credentials;
use tidegate_router::frontend::mcp;

use crate::config_watch::ConfigWatch;
use crate::services::Services;
use crate::signals;

const HOW_TO_LOG_IN: &str = "Set TIDEGATE_TOKEN, or TIDEGATE_USER and TIDEGATE_PASSWORD.";

#[derive(Debug, clap::Args)]
#[command(after_help = "With logins in the config, set TIDEGATE_TOKEN, or TIDEGATE_USER and TIDEGATE_PASSWORD.")]
pub struct Arguments {
    /// Add this guard of the config to those that the user has
    #[arg(long = "guard", value_name = "NAME")]
    guards: Vec<String>,
}

pub async fn run(Arguments { guards }: Arguments, mut config: Config) -> Result<()> {
    let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
    let credentials = match (variable("TIDEGATE_TOKEN"), variable("TIDEGATE_USER")) {
        (Some(token), _) => Credentials::Token(token.trim().to_owned()),
        (None, Some(user)) => Credentials::of(&user, &variable("TIDEGATE_PASSWORD").unwrap_or_default()),
        (None, None) => Credentials::None,
    };
    let (stop, mut watch) = (signals::stop_token()?, ConfigWatch::new(&config));
    let router = Services::open(config.clone()).await?.start_router().await?;
    let principal = router.log_in(credentials, Ipv4Addr::LOCALHOST.into()).await;
    let principal = principal.map_err(|error| error.with_hint(HOW_TO_LOG_IN))?;
    let follow_the_config = async {
        loop {
            let apply =
                |next: Config| config.check_live_change(&next).and_then(|()| router.reconfigure(&next)).map(|()| next);
            match watch.next().await.config.and_then(apply) {
                Ok(next) => config = next,
                Err(error) => tracing::error!("the new config is rejected, and the old one stays in force: {error}"),
            }
        }
    };
    let served = tokio::select! {
        served = mcp::serve_stdio(router.clone(), principal, &guards, stop) => served,
        never = follow_the_config => never,
    };
    router.finish().await;
    served
}
