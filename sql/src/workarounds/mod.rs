//! Steers DataFusion around the places where it would answer otherwise than PostgreSQL, or not stop.
//!
//! Only the plan that is optimised goes through here. Other engines get the query as it was written.

mod aggregates;
mod conditions;
mod filter_first;
mod keep_order;
mod sliding;
mod sort_keys;
mod yielding;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::logical_expr::LogicalPlan;

pub(crate) use filter_first::FilterFirst;
pub(crate) use keep_order::KeepOrder;
pub(crate) use yielding::YieldingJoins;

pub(crate) fn apply(plan: LogicalPlan) -> Result<LogicalPlan> {
    let steps = [conditions::protect, aggregates::mend, sort_keys::precompute];
    // One pass each, since a step may put nodes above the one that the next must see.
    steps
        .into_iter()
        .try_fold(plan, |plan, step| plan.transform_up_with_subqueries(|node| step(node).map(Transformed::yes)).data())
}
