//! Choosing how a table's rows should be arranged, and measuring how far its files are from that.

mod key;
mod overlap;
mod run_name;
mod workload;

pub(crate) use key::{declared, from_workload, is_constant};
pub(crate) use overlap::{Extent, overlap_depth};
pub(crate) use run_name::{present_key, run_name};
pub use workload::ColumnUse;
pub(crate) use workload::Workload;
