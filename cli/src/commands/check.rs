//! `tidegate check`

use std::time::Duration;

use futures::FutureExt;
use futures::future::{LocalBoxFuture, join_all};
use serde::Serialize;
use tidegate_config::{CatalogSettings, Config, EngineSettings};
use tidegate_lake::Lake;
use tidegate_lake::storage::{Storage, Stores};
use tidegate_model::{ErrorKind, Host, Result};
use tidegate_state::State;

use crate::grid::{self, Heading::Left};
use crate::output::{Format, counted};

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Debug, clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    format: Format,
}

#[derive(Debug, Serialize)]
struct Verdict {
    subject: String,
    ok: bool,
    detail: String,
}

pub async fn run(arguments: Arguments, config: Config) -> Result<()> {
    let host = Host::system();
    let lake = Lake::open(&config, host.clone())?;
    let mut checks = vec![check("state".into(), try_state(&config, &host))];
    for (name, catalog) in &config.catalogs {
        checks.push(check(format!("catalog {name}"), try_catalog(&lake, name)));
        if let Some(warehouse) = &catalog.warehouse {
            checks.push(check(format!("warehouse {name}"), try_warehouse(catalog, warehouse, &host)));
        }
    }
    checks.extend(config.engines.iter().map(|(name, engine)| check(format!("engine {name}"), try_engine(engine))));

    let verdicts = join_all(checks).await;
    arguments.format.print(&verdicts, |verdicts| {
        let row = |it: &Verdict| [it.subject.clone(), if it.ok { "ok" } else { "FAILED" }.into(), it.detail.clone()];
        grid::render([Left("CHECK"), Left("RESULT"), Left("DETAIL")], verdicts.iter().map(row))
    })?;
    let failed: Vec<&str> = verdicts.iter().filter(|it| !it.ok).map(|it| it.subject.as_str()).collect();
    if failed.is_empty() { Ok(()) } else { Err(ErrorKind::Unavailable.error(format!("failed: {}", failed.join(", ")))) }
}

/// An attempt says what it found, or why it failed.
fn check<'a>(subject: String, attempt: impl Future<Output = Result<String>> + 'a) -> LocalBoxFuture<'a, Verdict> {
    async move {
        let (ok, detail) = match tokio::time::timeout(PATIENCE, attempt).await {
            Ok(Ok(found)) => (true, found),
            Ok(Err(error)) => (false, error.to_string()),
            Err(_) => (false, format!("no answer in {PATIENCE:?}")),
        };
        Verdict { subject, ok, detail }
    }
    .boxed_local()
}

async fn try_state(config: &Config, host: &Host) -> Result<String> {
    State::open(&config.state, host.clone()).await?.recent_events(None, 1).await?;
    Ok(config.state.url.to_string())
}

async fn try_catalog(lake: &Lake, name: &str) -> Result<String> {
    Ok(counted(lake.list_tables(name).await?.len() as u64, "table"))
}

async fn try_warehouse(catalog: &CatalogSettings, warehouse: &str, host: &Host) -> Result<String> {
    let storage = Storage::new(Stores::default(), catalog.mounts.clone());
    let content = host.entropy.uuid().to_string();
    let probe = format!("{warehouse}/tidegate-check-{content}");
    storage.write(&probe, content.clone().into()).await?;
    let read = storage.read(&probe).await;
    storage.delete(&probe).await?;
    if read? != content {
        return Err(ErrorKind::Corrupt.error(format!("{probe} did not read back as it was written")));
    }
    Ok(format!("wrote, read and deleted a file in {warehouse}"))
}

async fn try_engine(settings: &EngineSettings) -> Result<String> {
    tidegate_engines::open(settings)?.probe().await
}
