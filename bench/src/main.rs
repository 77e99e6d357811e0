//! Benchmarks beside peers, one subcommand each. `docs/performance.md` gives their methods and results.

mod cleanup;
mod console;
mod duckdb;
mod export;
mod guards;
mod lake_tables;
mod layouts;
mod measure;
mod mixed;
mod peers;
mod placeholder;
mod planning;
mod rig;
mod scan;
mod sensing;
mod server;
mod site;
mod snapshots;
mod soak;
mod spark;
mod tpch_table;
mod trino;

use std::process::ExitCode;

use clap::Parser;

/// The server's own, since queries run in this process.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Benchmarks of tidegate beside its peers.
#[derive(Parser)]
enum Benchmark {
    /// The compactor and the router, beside Spark, Trino, DuckDB, PostgreSQL and PgBouncer.
    Peers(peers::Options),
    /// TPC-H through the Iceberg scan, beside DataFusion on the same files as bare Parquet.
    Scan(scan::Options),
    /// Planning a lookup on a warm table of many files, beside PyIceberg.
    Planning(planning::Options),
    /// Queries routed to the rig's Trino, beside Trino's own client.
    Trino(trino::Options),
    /// Lookups, dashboards and heavy joins, routed, beside each of the four engines alone.
    Mixed(mixed::Options),
    /// The server's memory while a slow client reads a large table, on each protocol.
    Export(export::Options),
    /// A lookup under all four guards, beside one under none.
    Guards(guards::Options),
    /// The console's calls with 2,000 tables and a million queries, beside a hundredth of that.
    Console(console::Options),
    /// The worker's sensing of 2,000 tables, beside that of 200.
    Sensing(sensing::Options),
    /// Expiry and orphan removal of 10,000 and 100,000 files, beside Spark's procedures.
    Cleanup(cleanup::Options),
    /// Learned layouts, beside the best sort and the best Z-order, and beside their own predictions.
    Layouts(layouts::contest::Options),
    /// The whole loop on a degraded event table, beside bin-packing alone, also for Trino queried directly.
    Loop(layouts::whole_loop::Options),
    /// How often the worker rewrites under workloads that drift, swing and stay.
    Stability(layouts::stability::Options),
    /// Memory and file descriptors under 1,000 connections, late in a long run beside early in it.
    Soak(soak::Options),
}

#[tokio::main]
async fn main() -> ExitCode {
    let result = match Benchmark::parse() {
        Benchmark::Peers(options) => peers::run(options).await,
        Benchmark::Scan(options) => scan::run(options).await,
        Benchmark::Planning(options) => planning::run(options).await,
        Benchmark::Trino(options) => trino::run(options).await,
        Benchmark::Mixed(options) => mixed::run(options).await,
        Benchmark::Export(options) => export::run(options).await,
        Benchmark::Guards(options) => guards::run(options).await,
        Benchmark::Console(options) => console::run(options).await,
        Benchmark::Sensing(options) => sensing::run(options).await,
        Benchmark::Cleanup(options) => cleanup::run(options).await,
        Benchmark::Layouts(options) => layouts::contest::run(options).await,
        Benchmark::Loop(options) => layouts::whole_loop::run(options).await,
        Benchmark::Stability(options) => layouts::stability::run(options).await,
        Benchmark::Soak(options) => soak::run(options).await,
    };
    result.inspect_err(|error| eprintln!("error: {error}")).map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
