//! PostgreSQL's language over DataFusion's planner: parse, bind with its types, names and functions, extract facts.

mod bind;
mod control;
mod create_table;
mod depth;
mod error;
mod facts;
mod foreign;
mod functions;
mod grammar;
mod noise;
mod parse;
mod pg_type;
mod plan;
mod planner;
mod plans;
mod position;
mod precedence;
mod session_state;
mod statement;
mod subqueries;
pub mod system;
mod template;
pub mod text;
mod time_travel;
mod workarounds;
mod write;

pub use bind::types::{JSON, OID, client_type, type_name};
pub use bind::{LakeTable, Recording, Source, TableReference, Tables, target_positions};
pub use control::*;
pub use create_table::NewTable;
pub use error::to_error;
pub use functions::cast::convert;
pub use functions::zone::Zone;
pub use parse::{number_placeholders, parse, parse_within, without_literals};
pub use pg_type::{ColumnType, PgType};
pub use plan::{QueryPlan, Scan};
pub use planner::{Environment, Planner, Target};
pub use session_state::{evaluate_constant, session_state};
pub use statement::*;
pub use subqueries::without_subqueries;
pub use template::{Pattern, Template};
pub use text::input::{parse_exactly, parse_text};
pub use write::*;

/// The release of PostgreSQL whose behaviour tidegate follows.
pub const POSTGRES_VERSION: &str = "15.0";
