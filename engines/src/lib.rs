//! The engines that run queries, and their SQL dialects.

mod engine;

pub use engine::{Batches, Declined, Engine, PreparedQuery};
