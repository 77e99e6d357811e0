//! Choosing how a table's rows should be arranged, and measuring how far its files are from that.
//!
//! The `workload` becomes `probe`s. A `study` draws a `sample` of rows, lets `search` and `cut_tree` propose layouts, and has
//! `score` judge them on the probes that were held out. `choice` weighs its best `design` against the policy and the
//! present one. `fit` then picks the files to rewrite, or `overlap` does for a sort that was not learned.

pub(crate) mod advice;
pub(crate) mod cells;
mod choice;
mod cut_tree;
mod design;
mod ended;
pub(crate) mod fit;
mod overlap;
pub(crate) mod probe;
pub(crate) mod run_name;
mod sample;
mod score;
mod search;
pub(crate) mod study;
mod workload;

pub(crate) use choice::{Choice, choose, from_policy, is_constant};
pub(crate) use design::Design;
pub(crate) use overlap::{Extent, overlap_depth};
pub(crate) use sample::most_read;
pub use score::Score;
pub use workload::ColumnUse;
pub(crate) use workload::{Mix, Workload};
