//! PostgreSQL's language over DataFusion's planner: parse, bind with its types, names and functions, extract facts.

mod bind;
mod create_table;
mod error;
mod facts;
mod functions;
mod grammar;
mod parse;
mod plan;
mod planner;
mod plans;
mod precedence;
mod session_state;
mod statement;
mod subqueries;
pub mod text;
mod time_travel;
mod workarounds;
mod write;

pub use bind::types::{client_type, type_name};
pub use bind::{Source, TableReference, Tables};
pub use create_table::NewTable;
pub use error::to_error;
pub use parse::parse;
pub use plan::{QueryPlan, Scan};
pub use planner::{Environment, Planner, Target};
pub use session_state::{evaluate_constant, session_state};
pub use statement::*;
pub use subqueries::without_subqueries;
pub use text::input::parse_text;
pub use write::*;

/// The release of PostgreSQL whose behaviour tidegate follows.
pub const POSTGRES_VERSION: &str = "15.0";
