//! Which engine runs a statement, when, and why.

mod admission;
mod cache;
mod eligibility;
mod failures;
mod faulty_trino;
pub mod fixture;
mod native;
mod on_the_rig;
mod plans;
mod reload;
mod replay;
mod rules;
mod strategies;
