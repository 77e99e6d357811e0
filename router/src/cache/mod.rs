//! What is kept from one query for the next. No entry is trusted: its tables are looked up again, as its user, at each use.

mod repeats;
mod results;
mod sightings;
mod statements;
mod templates;

pub(crate) use repeats::Repeats;
pub(crate) use results::{Entry as CachedResult, Key as ResultKey, ResultCache};
pub(crate) use statements::Statements;
pub(crate) use templates::Templates;

use tidegate_sql::QueryPlan;

/// A guess at the memory of a query's plans.
fn plan_bytes(text: &str, plan: &QueryPlan) -> usize {
    let columns: usize = plan.scans.iter().map(|scan| scan.table.version.schema.as_struct().fields().len()).sum();
    (4 << 10) + 200 * text.len() + 500 * columns
}
