//! Guards: what a statement may do, spend and see. `docs/guards.md` gives the rules.
//!
//! The `stack` says which guards apply. Their masks attach where a table is resolved. `terms` judges the plan once it is
//! routed, `approval` holds it for a person, and an `allowance` watches what it spends while it runs.

mod advice;
mod allowance;
mod approval;
mod privacy;
mod read_only;
mod refusal;
mod stack;
mod terms;

pub(crate) use advice::cheap_filters;
pub(crate) use allowance::{Account, Allowance, Ledgers};
pub(crate) use privacy::without_values;
pub use privacy::{conceal_event, conceal_query, without_partitions};
pub(crate) use refusal::Witness;
pub(crate) use stack::Stack;
pub(crate) use terms::Terms;
