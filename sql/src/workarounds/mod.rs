//! Steers DataFusion around the places where it would answer otherwise than PostgreSQL.
//!
//! Only the plan that is optimised goes through here. Other engines get the query as it was written.

mod aggregates;
mod conditions;
mod keep_order;
mod sliding;

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::logical_expr::LogicalPlan;

pub(crate) use keep_order::KeepOrder;

pub(crate) fn apply(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up_with_subqueries(|node| aggregates::mend(conditions::protect(node)?).map(Transformed::yes)).data()
}
