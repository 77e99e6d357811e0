//! The command line, with one module for each command.

mod approvals;
mod check;
mod events;
mod history;
mod init;
mod inspect;
mod maintain;
mod mcp;
mod policy;
mod register;
mod replay;
mod route;
mod secrets;
mod serve;
mod simulate;
mod state;
mod tables;
mod workload;

use std::path::PathBuf;

use clap::{CommandFactory, Parser, Subcommand};
use tidegate_config::Config;
use tidegate_model::Result;

use crate::demo;
use crate::output::{self, Format};

/// One SQL endpoint in front of Apache Iceberg tables, and a worker that keeps those tables fast
#[derive(Debug, Parser)]
#[command(name = "tidegate", version)]
pub struct CommandLine {
    /// The config [default: ./tidegate.toml; without one, an embedded lake under ./.tidegate/]
    #[arg(long, global = true, value_name = "FILE", display_order = 100)]
    config: Option<PathBuf>,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Make a degraded sample lake, show the worker mend it, and keep serving
    Demo(demo::Arguments),
    /// Write a starter config for a catalog
    Init(init::Arguments),
    /// Serve queries and maintain tables
    Serve(serve::Arguments),
    /// Serve an agent over MCP, on standard input and output
    Mcp(mcp::Arguments),
    /// Validate the config, and try each catalog, store and engine
    Check(check::Arguments),
    /// List every table with its health, worst first
    Tables(tables::Arguments),
    /// Show a table's profile, access pattern, findings and history
    Inspect(inspect::Arguments),
    /// Add an existing table to a catalog by its metadata file
    Register(register::Arguments),
    /// Show where a query would go and why, or how recorded queries would move under a config
    Route(route::Arguments),
    /// Maintain a table now, whatever its policy's mode
    Maintain(maintain::Arguments),
    /// Compare layouts for a table's queries, from a sample or on a branch
    Simulate(simulate::Arguments),
    /// Import query logs, and see what other engines have reported
    #[command(subcommand)]
    Workload(workload::Command),
    /// List what maintenance and the guards have done, and changes to the config
    Events(events::Arguments),
    /// List the plans and statements that wait for a person
    Approvals(approvals::Listing),
    /// Run a plan now, unless it has gone stale, or let a statement run
    Approve(maintain::ById),
    /// Turn a plan or a statement down
    Reject(maintain::ById),
    /// Reverse the rewrite that an event records, and keep later writes
    Undo(maintain::ById),
    /// Show and edit the maintenance policies
    #[command(subcommand)]
    Policy(policy::Command),
    /// Stop all maintenance
    Pause(Format),
    /// End a pause
    Resume(Format),
    /// List a table's snapshots, with their branches and tags
    Snapshots(history::OfTable),
    /// Create, move or drop a tag
    Tag(history::RefArguments),
    /// Create, move or drop a branch
    Branch(history::RefArguments),
    /// Make an earlier snapshot a table's current one
    Rollback(history::Rollback),
    /// Stop keeping the files of a branch or tag that vanished during an expiry
    Release(history::OfTable),
    /// Read a password, and print its hash for [users]
    HashPassword,
    /// Make an API token, and its hash for [users]
    NewToken(secrets::Arguments),
    /// Back the state store up, or restore it
    #[command(subcommand)]
    State(state::Command),
    /// Describe every key of the config, or with --json print its JSON Schema
    Settings(Format),
    /// Print a shell's completions
    Completions { shell: clap_complete::Shell },
}

impl CommandLine {
    /// The other commands report what they do themselves.
    pub fn default_log_filter(&self) -> &'static str {
        if matches!(self.command, Command::Serve(_)) { "error,tidegate=info" } else { "error,tidegate=warn" }
    }

    pub async fn run(self) -> Result<()> {
        let file = self.config.as_deref();
        let config = || Config::load(file);
        match self.command {
            Command::Demo(arguments) => demo::run(arguments, file).await,
            Command::Init(arguments) => init::run(arguments, file),
            Command::Serve(arguments) => serve::run(arguments, config()?).await,
            Command::Mcp(arguments) => mcp::run(arguments, config()?).await,
            Command::Check(arguments) => check::run(arguments, config()?).await,
            Command::Tables(arguments) => tables::run(arguments, config()?).await,
            Command::Inspect(arguments) => inspect::run(arguments, config()?).await,
            Command::Register(arguments) => register::run(arguments, config()?).await,
            Command::Route(arguments) => route::run(arguments, config()?).await,
            Command::Maintain(arguments) => maintain::run(arguments, config()?).await,
            Command::Simulate(arguments) => simulate::run(arguments, config()?).await,
            Command::Workload(command) => workload::run(command, config()?).await,
            Command::Events(arguments) => events::run(arguments, config()?).await,
            Command::Approvals(arguments) => approvals::list(arguments, config()?).await,
            Command::Approve(arguments) => approvals::approve(arguments, config()?).await,
            Command::Reject(arguments) => approvals::reject(arguments, config()?).await,
            Command::Undo(arguments) => maintain::undo(arguments, config()?).await,
            Command::Policy(command) => policy::run(command, config()?).await,
            Command::Pause(format) => policy::pause(true, format, config()?).await,
            Command::Resume(format) => policy::pause(false, format, config()?).await,
            Command::Snapshots(arguments) => history::snapshots(arguments, config()?).await,
            Command::Tag(arguments) => history::change_ref(arguments, false, config()?).await,
            Command::Branch(arguments) => history::change_ref(arguments, true, config()?).await,
            Command::Rollback(arguments) => history::roll_back(arguments, config()?).await,
            Command::Release(arguments) => history::release(arguments, config()?).await,
            Command::HashPassword => secrets::hash_password(),
            Command::NewToken(arguments) => secrets::new_token(arguments),
            Command::State(command) => state::run(command, config()?).await,
            Command::Settings(format) => format.print(&Config::json_schema(), |_| Config::reference()),
            Command::Completions { shell } => {
                let mut script = Vec::new();
                clap_complete::generate(shell, &mut Self::command(), "tidegate", &mut script);
                output::print(String::from_utf8_lossy(&script).trim_end())
            }
        }
    }
}
