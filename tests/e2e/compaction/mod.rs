//! Compaction and the worker, on real tables.

mod copying;
mod failures;
mod faulty_store;
pub mod fixture;
mod layouts;
mod worker;
