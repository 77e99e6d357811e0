//! `tidegate demo`: the whole loop on a sample lake, measured. It uses the same server and worker as `serve`.

mod comparison;
mod dashboard;
mod event_stream;
mod folder;
mod sample_lake;

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Serialize;
use tidegate_config::{Config, EngineKind, EngineSettings};
use tidegate_model::{ErrorKind, Health, Host, Result};
use tidegate_state::Outcome;

use self::comparison::{Comparison, Measurement};
use self::dashboard::Dashboard;
use crate::config_watch::ConfigWatch;
use crate::listeners::{Addresses, IfTaken, Listeners};
use crate::output::{self, Format, shell_word};
use crate::server::Server;
use crate::services::Services;
use crate::signals;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const WORKER_PATIENCE: Duration = Duration::from_secs(600);

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The folder for the lake and its tidegate.toml [default: a new temporary folder]
    #[arg(long)]
    dir: Option<PathBuf>,
    /// Exit after the report instead of serving
    #[arg(long)]
    exit: bool,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    config: PathBuf,
    listen: Addresses,
    engines: Vec<String>,
    tables: Vec<Comparison>,
}

/// Of a config that is named, only `[listen]` applies: the demo must never touch a real lake.
pub async fn run(arguments: Arguments, config: Option<&Path>) -> Result<()> {
    let listen = config.map(|file| Config::load(Some(file))).transpose()?.unwrap_or_default().listen;
    let stop = signals::stop_token()?;
    let narrator = Narrator(arguments.format);
    let folder = folder::claim(arguments.dir, &Host::system())?;
    let listeners = Listeners::bind(&listen, IfTaken::UseFreePort).await?;
    let listen = listeners.addresses()?;
    let config = folder::write_config(&folder, listen, find_duckdb(narrator).await?)?;
    let services = Services::open(Config::load(Some(&config))?).await?;

    let mut server = Server::new(services.clone(), &stop);
    let shown = stop.run_until_cancelled(show_loop(&services, &mut server, listeners, narrator)).await;
    let tables = match shown.unwrap_or_else(|| Err(ErrorKind::Cancelled.error("the demo was stopped"))) {
        Ok(tables) => tables,
        Err(error) => return server.stop().await.and(Err(error)),
    };
    let report = Report { config, listen, engines: services.config.engines.keys().cloned().collect(), tables };
    arguments.format.print(&report, |report| comparison::render(&report.tables))?;
    if arguments.exit {
        narrator.say(&format!("\nTo serve this lake: tidegate serve --config {}", shell_word(&report.config)))?;
        return server.stop().await;
    }
    narrator.say(&directions(&report))?;
    server.serve(ConfigWatch::new(&services.config)).await
}

async fn find_duckdb(narrator: Narrator) -> Result<bool> {
    let probed = tidegate_engines::open(&EngineSettings::unlimited(EngineKind::DuckDb), &Host::system())?.probe().await;
    narrator.say(&match &probed {
        Ok(version) => format!("Engines: datafusion and duckdb ({version})."),
        Err(error) => format!("Engines: datafusion alone. DuckDB is optional: {error}"),
    })?;
    Ok(probed.is_ok())
}

async fn show_loop(
    services: &Services,
    server: &mut Server,
    listeners: Listeners,
    narrator: Narrator,
) -> Result<Vec<Comparison>> {
    narrator.say("\n1. Writing TPC-H and an event stream in small unsorted commits")?;
    let commits = sample_lake::write(&services.lake).await?;
    narrator.say(&format!("   {commits} commits"))?;

    let address = listeners.addresses()?.postgres;
    let router = server.start_router(listeners).await?;
    let dashboard = Dashboard::connect(address).await?;
    narrator.say(&format!("2. Sending {} dashboard queries to the Postgres endpoint", dashboard::QUERY_COUNT))?;
    let before = comparison::measure(&dashboard, &router, services).await?;

    narrator.say("3. Starting the worker, which lays the tables out for those queries")?;
    server.start_worker();
    for measurement in before.iter().filter(|measurement| measurement.health != Health::Healthy) {
        narrator.say(&await_compaction(services, measurement).await?)?;
    }

    narrator.say("4. Sending the same queries again")?;
    let comparisons = comparison::compare(before, comparison::measure(&dashboard, &router, services).await?)?;
    narrator.say("   every answer is the same as before\n")?;
    Ok(comparisons)
}

/// Returns what the worker did.
async fn await_compaction(services: &Services, Measurement { table, .. }: &Measurement) -> Result<String> {
    let watch = async {
        loop {
            let events = services.state.recent_events(Some(table), 100).await?;
            if let Some(event) = events.into_iter().find(|event| event.operation == "compact") {
                return match event.outcome {
                    Outcome::Failed { error } => Err(ErrorKind::Internal.error(error).about(table)),
                    outcome => Ok(format!("   {table}: {}\n     {outcome}", event.reason)),
                };
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    };
    let late = |_| Err(ErrorKind::Internal.error(format!("the worker has not compacted {table}")));
    tokio::time::timeout(WORKER_PATIENCE, watch).await.unwrap_or_else(late)
}

fn directions(Report { config, listen: Addresses { postgres, flight, http, .. }, .. }: &Report) -> String {
    let (host, port, config) = (postgres.ip(), postgres.port(), shell_word(config));
    format!(
        "
Still serving; Ctrl-C stops.
  Console     http://{http}/
  Postgres    psql -h {host} -p {port} -d lake
  Flight SQL  grpc://{flight}

Open the console to see what the worker did, and what that saved. Or try:
  SELECT kind, count(*) FROM web.events WHERE customer_id = 42 GROUP BY kind;
  EXPLAIN ROUTE SELECT * FROM tpch.orders WHERE o_custkey = 7;
  tidegate inspect web.events --config {config}"
    )
}

/// Tells the story on stdout, unless that is kept for JSON.
#[derive(Clone, Copy)]
struct Narrator(Format);

impl Narrator {
    fn say(self, text: &str) -> Result<()> {
        if self.0.json {
            output::remark(text);
            return Ok(());
        }
        output::print(text)
    }
}
