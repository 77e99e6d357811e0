//! The loop that keeps tables fast: sense a table, assess it, plan what it needs, and carry the plan out.
//!
//! `survey` gathers the facts. `assess`, `layout` and each operation's `plan` decide, without I/O. A `visit` runs the
//! operations under the table's lease, and the `journal` accounts for them. `docs/maintenance.md` gives the rules.

mod activity;
mod alerts;
mod approval;
mod assess;
mod crew;
mod erasure;
mod history;
mod journal;
mod key_ranges;
mod layout;
mod lessons;
mod maintainer;
mod notes;
mod operation;
mod plan;
mod policy;
mod portrait;
mod progress;
mod replay;
mod simulate;
mod survey;
mod visit;
mod waiting;
mod worker;

pub use approval::Proposal;
pub use history::{RefChange, SnapshotEntry, snapshots};
pub use key_ranges::KeyRanges;
pub use layout::fit::REWRITE_COST;
pub use layout::{ColumnUse, Score};
pub use lessons::{Cycle, Measures};
pub use maintainer::{Inspection, Maintainer, Report, Request};
pub use operation::trial::Trial;
pub use plan::{Plan, Skip, Step};
pub use policy::PolicyEdit;
pub use portrait::Portrait;
pub use progress::Progress;
pub use replay::Replayed;
pub use simulate::{Candidate, Payback, Simulation};
pub use waiting::{Subject, Waiting};
pub use worker::Worker;
