//! The loop that keeps tables fast: assess a table, plan what it needs, and carry the plan out.
//!
//! `layout` and `plan` decide, without I/O. `operation` changes tables. `docs/maintenance.md` gives the rules.

mod assess;
mod layout;
mod maintainer;
mod operation;
mod plan;
mod progress;
mod worker;

pub use assess::Inspection;
pub use layout::ColumnUse;
pub use maintainer::{Maintainer, Report, Request};
pub use plan::Plan;
pub use progress::Progress;
