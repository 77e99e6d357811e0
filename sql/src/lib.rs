//! PostgreSQL's language over DataFusion's planner.

mod plan;

pub use plan::{QueryPlan, Scan};
