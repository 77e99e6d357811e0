//! `tidegate maintain`

use std::sync::Arc;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use tidegate_config::Config;
use tidegate_maintenance::{Progress, Report, Request};
use tidegate_model::{Context, Error, ErrorKind, Result};
use tokio_util::task::AbortOnDropHandle;

use crate::output::Format;
use crate::services::Services;
use crate::signals;

const OPERATIONS: [&str; 6] = ["expire", "orphans", "compact", "deletes", "manifests", "statistics"];
const REDRAW_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// catalog.namespace.table, or namespace.table in the default catalog
    table: String,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Run only these operations, separated by commas. So far only compact is supported
    #[arg(long, value_name = "OPERATIONS", value_delimiter = ',', value_parser = OPERATIONS)]
    only: Vec<String>,
    #[command(flatten)]
    format: Format,
}

pub async fn run(arguments: Arguments, config: Config) -> Result<()> {
    if let Some(operation) = arguments.only.iter().find(|operation| *operation != "compact") {
        return Err(Error::unsupported(format_args!("the operation `{operation}`")));
    }
    let request = Request { dry_run: arguments.dry_run, progress: Arc::default(), cancel: signals::stop_token()? };
    let services = Services::open(config).await?;
    let name = services.lake.parse_table_name(&arguments.table)?;

    let (bar, drawing) = show(request.progress.clone())?;
    let report = services.maintainer().maintain(&name, request).await;
    drop(drawing);
    bar.finish_and_clear();

    arguments.format.print(&report?, |Report { table, plan, event, .. }| match event {
        Some(event) => format!("{table}: {plan}\n{}, in {} ms", event.outcome, event.duration_ms),
        None if plan.is_empty() => format!("{table}: nothing to do"),
        None => format!("{table}: {plan}\nThis was a dry run: nothing was changed."),
    })
}

/// The bar draws itself on stderr, and only if that is a terminal.
fn show(progress: Arc<Progress>) -> Result<(ProgressBar, AbortOnDropHandle<()>)> {
    let style = ProgressStyle::with_template("{msg:12} {wide_bar} {percent:>3}% {elapsed}");
    let bar = ProgressBar::no_length().with_style(style.context(ErrorKind::Internal, "the progress bar")?);
    let drawn = bar.clone();
    let drawing = tokio::spawn(async move {
        loop {
            tokio::time::sleep(REDRAW_INTERVAL).await;
            let (phase, done, total) = progress.read();
            drawn.set_length(total.max(1));
            drawn.set_position(done);
            drawn.set_message(phase);
        }
    });
    Ok((bar, AbortOnDropHandle::new(drawing)))
}
