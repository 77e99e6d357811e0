//! The `tidegate` binary: arguments, wiring, output, and the demo.

mod commands;
mod config_watch;
mod demo;
mod grid;
mod group_listeners;
mod listeners;
mod output;
mod server;
mod services;
mod signals;
pub mod tpch;

use std::io::IsTerminal;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use tidegate_engines::duckdb;
use tidegate_model::{Context, ErrorKind, Result};
use tidegate_router::STACK_SIZE;
use tracing_subscriber::EnvFilter;

use crate::commands::CommandLine;

/// How long background work may hold up the exit.
const EXIT_GRACE: Duration = Duration::from_secs(5);

/// Runs the process's command line. Exit codes: 0 done, 1 failed, 2 wrong usage or config.
pub fn run() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|command| command == duckdb::HOST_COMMAND) {
        return duckdb::host_main();
    }
    let command_line = CommandLine::parse();
    let outcome = log_to_stderr(command_line.default_log_filter()).and_then(|()| run_to_completion(command_line));
    let Err(error) = outcome else { return ExitCode::SUCCESS };
    output::remark(format_args!("error: {error}"));
    ExitCode::from(if error.kind == ErrorKind::Config { 2 } else { 1 })
}

fn log_to_stderr(default_filter: &str) -> Result<()> {
    let filter = EnvFilter::try_from_env("TIDEGATE_LOG").unwrap_or_else(|_| EnvFilter::new(default_filter));
    // Reporting that stderr is closed, on stderr, would panic.
    let log = tracing_subscriber::fmt().with_env_filter(filter).with_writer(std::io::stderr).log_internal_errors(false);
    match std::env::var("TIDEGATE_LOG_FORMAT").unwrap_or_default().to_lowercase().as_str() {
        "json" => log.json().flatten_event(true).init(),
        "" | "text" => log.with_ansi(std::io::stderr().is_terminal()).with_target(false).init(),
        other => return Err(ErrorKind::Config.error(format!("TIDEGATE_LOG_FORMAT is `{other}`; write json or text"))),
    }
    Ok(())
}

fn run_to_completion(command_line: CommandLine) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_multi_thread().enable_all().thread_stack_size(STACK_SIZE).build();
    let runtime = runtime.context(ErrorKind::Io, "cannot start the runtime")?;
    // Commands plan statements too, and the main thread's stack is not ours to size.
    let thread = std::thread::Builder::new().name("command".into()).stack_size(STACK_SIZE).spawn(move || {
        let result = runtime.block_on(command_line.run());
        runtime.shutdown_timeout(EXIT_GRACE);
        result
    });
    let outcome = thread.context(ErrorKind::Io, "cannot start a thread")?.join();
    outcome.unwrap_or_else(|_| Err(ErrorKind::Internal.error("the command panicked")))
}
