//! Benchmarks beside peers, one subcommand each. `docs/performance.md` gives their methods and results.

mod compaction;
mod duckdb;
mod lineitem;
mod measure;

use std::process::ExitCode;

use clap::Parser;

/// Benchmarks of tidegate beside its peers.
#[derive(Parser)]
enum Benchmark {
    /// Sort compaction of TPC-H lineitem, beside DuckDB's COPY (… ORDER BY …).
    Compaction(compaction::Options),
}

#[tokio::main]
async fn main() -> ExitCode {
    let result = match Benchmark::parse() {
        Benchmark::Compaction(options) => compaction::run(options).await,
    };
    result.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
