//! Apache Iceberg: catalogs, storage, cached metadata, and the scans, writes and commits of tables.

mod alter;
pub mod catalog;
mod commit;
mod lake;
pub mod manifest;
mod masks;
mod metadata_tables;
pub mod partition;
mod profile;
mod puffin;
mod purge;
mod register;
pub mod scan;
pub mod storage;
pub mod summary;
mod table;
mod time_travel;
pub mod types;
pub mod values;
pub mod write;

pub use alter::Alteration;
pub use commit::{ENTRIES_PER_MANIFEST, Rewrite, Stamp, Validation, undone_by_guard};
pub use lake::Lake;
pub use masks::Masks;
pub use register::TableIdentity;
pub use table::{Table, TableVersion};
pub use time_travel::AsOf;
