//! End-to-end tests: the real binary, real tables and real drivers. They form one binary, since each links everything.

// Clippy exempts only the functions marked as tests, not those that they call.
#![allow(clippy::panic, clippy::unwrap_used)]

mod flight;
mod harness;
mod postgres;
mod postgres_wire;
mod commands;
mod commands_serve;
mod compaction;
mod demo;
mod interop;
mod duckdb;
mod duckdb_processes;
mod routing;
mod sql;
