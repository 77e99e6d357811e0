//! Compaction and the worker, on real tables.

mod failures;
mod faulty_store;
mod fixture;
mod layouts;
mod worker;
