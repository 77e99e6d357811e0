//! Apache Iceberg: catalogs, storage, cached metadata, and the scans, writes and commits of tables.

mod alter;
pub mod catalog;
mod commit;
mod lake;
pub mod manifest;
mod metadata_tables;
pub mod partition;
mod profile;
mod purge;
mod register;
pub mod scan;
pub mod storage;
mod table;
mod time_travel;
pub mod types;
pub mod values;
pub mod write;

pub use alter::Alteration;
pub use commit::Rewrite;
pub use lake::Lake;
pub use register::TableIdentity;
pub use table::{Table, TableVersion};
pub use time_travel::AsOf;
