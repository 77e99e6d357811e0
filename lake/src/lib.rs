//! Apache Iceberg: catalogs, storage, cached metadata, and the scans, writes and commits of tables.

pub mod catalog;
mod commit;
mod lake;
pub mod manifest;
pub mod partition;
mod profile;
mod purge;
pub mod scan;
pub mod storage;
mod table;
pub mod types;
pub mod values;
pub mod write;

pub use commit::Rewrite;
pub use lake::Lake;
pub use table::{Table, TableVersion};
