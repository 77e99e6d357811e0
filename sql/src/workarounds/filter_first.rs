//! Pushes projections down as DataFusion's rule does, but never computes a value for a row that a filter drops.
//!
//! Its own rule turns `SELECT id, 1 / n … WHERE id = 4` around, and then fails on the other rows' zeros.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::projection::{ProjectionExec, remove_unnecessary_projections, try_embed_projection};

#[derive(Debug)]
pub(crate) struct FilterFirst;

impl PhysicalOptimizerRule for FilterFirst {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_down(|node| {
            if let Some(projection) = node.downcast_ref::<ProjectionExec>()
                && let Some(filter) = projection.input().downcast_ref::<FilterExec>()
                && projection.expr().iter().any(|value| value.expr.downcast_ref::<Column>().is_none())
            {
                return Ok(
                    try_embed_projection(projection, filter)?.map_or(Transformed::no(node.clone()), Transformed::yes)
                );
            }
            remove_unnecessary_projections(node)
        })
        .data()
    }

    fn name(&self) -> &str {
        "ProjectionPushdown"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
