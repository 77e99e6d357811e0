//! Routing: a rule picks a group, limits decide which of its engines are eligible, and the group's strategy ranks those.
//!
//! [`rules`], [`rank`] and [`selection`] decide, from plain data. [`search`] fetches that data and asks the engines.

mod explanation;
mod facts;
mod rank;
mod replay;
mod rules;
mod search;
mod selection;
mod session_limits;
#[cfg(test)]
mod tests;

pub(crate) use explanation::GroupChoice;
pub use explanation::{Route, money};
pub(crate) use facts::{Client, Facts, TableEstimate};
pub use replay::{Destination, Move, Replay};
pub(crate) use rules::{dialect, groups_within_reach, matches_as, matches_every_read, ruled_group};
pub(crate) use search::{Outline, Search};
