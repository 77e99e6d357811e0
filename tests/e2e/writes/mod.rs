//! INSERT, UPDATE, DELETE, MERGE and DDL, on the engines that can run them.

mod alter;
mod creation;
mod outcomes;
mod refusals;
mod row_changes;
mod writer;
