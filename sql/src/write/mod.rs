//! Statements that change rows or columns.
//!
//! UPDATE, DELETE and MERGE share one form: a target, perhaps a source, a condition that pairs their rows, and clauses.
//! Their expressions are planned as the select list of a query over those tables, so they mean what they would there.

mod alter;
mod assignment;
mod binding;
mod change;
mod fixed_tables;
mod plan;
mod queries;
mod respell;

pub use alter::{AlterAction, AlterTable};
pub(crate) use assignment::check_assignable;
pub use binding::columns_read;
pub use change::{Clause, Effect, RowChange, Verb};
pub use plan::{Action, Changes, NewValues, WritePlan};
pub(crate) use queries::query;
pub(crate) use respell::respell;
