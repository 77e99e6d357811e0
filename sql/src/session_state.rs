//! DataFusion, set up to plan and run tidegate's queries.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::{ColumnarValue, Expr};
use datafusion::optimizer::Optimizer;
use datafusion::optimizer::simplify_expressions::{ExprSimplifier, SimplifyContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::ensure_coop::EnsureCooperative;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;
use datafusion::prelude::SessionConfig;
use tidegate_lake::types::UTC;

use crate::workarounds::{FilterFirst, KeepOrder, YieldingJoins};

pub fn session_state(runtime: Arc<RuntimeEnv>) -> SessionState {
    let mut config = SessionConfig::new().with_create_default_catalog_and_schema(false);
    let options = config.options_mut();
    options.execution.time_zone = Some(UTC.into());
    options.sql_parser.parse_float_as_decimal = true;
    // The check fails where only the logical plan knows that a value, such as `x IS TRUE`, is never NULL.
    options.execution.skip_physical_aggregate_schema_check = true;
    // Queries rely on the order of a derived table, as they can in PostgreSQL.
    options.sql_parser.enable_subquery_sort_elimination = false;
    let (mut logical_rules, mut physical_rules) = (Optimizer::new().rules, PhysicalOptimizer::new().rules);
    // Without its keys, a GROUP BY over no rows would give one.
    logical_rules.retain(|rule| rule.name() != "eliminate_group_by_constant");
    for rule in physical_rules.iter_mut().filter(|rule| rule.name() == FilterFirst.name()) {
        *rule = Arc::new(FilterFirst);
    }
    physical_rules.insert(1, Arc::new(KeepOrder));
    // After that rule, which would leave the scans below a yielding join as they are.
    let cooperation = physical_rules.iter().position(|rule| rule.name() == EnsureCooperative::new().name());
    physical_rules.insert(cooperation.map_or(physical_rules.len(), |position| position + 1), Arc::new(YieldingJoins));
    SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime)
        .with_default_features()
        .with_optimizer_rules(logical_rules)
        .with_physical_optimizer_rules(physical_rules)
        .build()
}

/// The value of a typed expression that needs no row. None if it does, if it is volatile, or if evaluating it fails.
pub fn evaluate_constant(expr: &Expr) -> Option<ScalarValue> {
    if let Expr::Literal(value, _) = expr {
        return Some(value.clone());
    }
    let varies = |node: &Expr| {
        Ok(node.is_volatile_node()
            || matches!(
                node,
                Expr::Column(_) | Expr::OuterReferenceColumn(..) | Expr::AggregateFunction(_) | Expr::WindowFunction(_)
            ))
    };
    if expr.exists(varies).ok()? {
        return None;
    }
    // Kernels take it for granted that their operands' types match.
    let expr = ExprSimplifier::new(SimplifyContext::default()).coerce(expr.clone(), &DFSchema::empty()).ok()?;
    let physical =
        datafusion::physical_expr::create_physical_expr(&expr, &DFSchema::empty(), &ExecutionProps::new()).ok()?;
    let options = arrow::array::RecordBatchOptions::new().with_row_count(Some(1));
    let one_row =
        arrow::array::RecordBatch::try_new_with_options(Arc::new(arrow::datatypes::Schema::empty()), vec![], &options)
            .ok()?;
    match physical.evaluate(&one_row).ok()? {
        ColumnarValue::Scalar(value) => Some(value),
        ColumnarValue::Array(array) => ScalarValue::try_from_array(&array, 0).ok(),
    }
}
