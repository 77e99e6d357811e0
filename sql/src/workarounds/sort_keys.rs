//! Computes sort keys beforehand, where DataFusion would go wrong if it saw how.
//!
//! It loses track of an order by `-x` or `x + y` for some types, and then refuses its own plan. And where a key plus the
//! distance of a RANGE frame overflows, it takes in all rows up to the partition's end, NULLs too.

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::logical_expr::expr::WindowFunctionParams;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, WindowFrameBound, WindowFrameUnits};

use crate::bind::names::SEPARATOR;
use crate::plans::{columns, project, rewrite_expressions, rewrite_roots};

pub(super) fn precompute(node: LogicalPlan) -> Result<LogicalPlan> {
    let schema = match &node {
        LogicalPlan::Sort(_) | LogicalPlan::Window(_) | LogicalPlan::Aggregate(_) => node.inputs()[0].schema().clone(),
        _ => return Ok(node),
    };
    let (outputs, mut keys) = (columns(&node), Vec::<Expr>::new());
    let name = |position: usize| format!("{SEPARATOR}key {position}");
    let mut replace = |key: &mut Expr| {
        if key.exists(|part| Ok(matches!(part, Expr::Negative(_) | Expr::BinaryExpr(_))))? {
            let position = keys.iter().position(|known| known == key).unwrap_or(keys.len());
            let computed = std::mem::replace(key, Column::new_unqualified(name(position)).into());
            keys.extend((position == keys.len()).then_some(computed));
        }
        Result::<()>::Ok(())
    };
    let node = match node {
        LogicalPlan::Sort(_) => rewrite_roots(node, |mut key| replace(&mut key).map(|()| Transformed::yes(key)))?,
        _ => rewrite_expressions(node, |mut expr| {
            match &mut expr {
                Expr::AggregateFunction(call) => {
                    call.params.order_by.iter_mut().try_for_each(|key| replace(&mut key.expr))?
                }
                Expr::WindowFunction(call) => {
                    widen_range(&mut call.params, &schema)?;
                    let order = call.params.order_by.iter_mut().map(|key| &mut key.expr);
                    order.chain(&mut call.params.partition_by).try_for_each(&mut replace)?
                }
                _ => {}
            }
            Ok(Transformed::yes(expr))
        })?,
    };
    if keys.is_empty() {
        return Ok(node.data);
    }
    let with_keys = |input: LogicalPlan| {
        let keys = keys.iter().enumerate().map(|(position, key)| key.clone().alias(name(position)));
        let values = columns(&input).into_iter().chain(keys).collect();
        project(input, values).map(Transformed::yes)
    };
    project(node.data.map_children(with_keys)?.data.recompute_schema()?, outputs)
}

fn widen_range(window: &mut WindowFunctionParams, schema: &DFSchema) -> Result<()> {
    let (frame, [key]) = (&mut window.window_frame, &mut window.order_by[..]) else { return Ok(()) };
    let has_distance = [&frame.start_bound, &frame.end_bound]
        .iter()
        .any(|bound| !bound.is_unbounded() && **bound != WindowFrameBound::CurrentRow);
    let wider = match key.expr.get_type(schema)? {
        _ if frame.units != WindowFrameUnits::Range || !has_distance => return Ok(()),
        DataType::Int16 | DataType::Int32 => DataType::Int64,
        DataType::Int64 => DataType::Decimal128(20, 0),
        _ => return Ok(()),
    };
    key.expr = std::mem::take(&mut key.expr).cast_to(&wider, schema)?;
    for bound in [&mut frame.start_bound, &mut frame.end_bound] {
        if let WindowFrameBound::Preceding(distance) | WindowFrameBound::Following(distance) = bound {
            *distance = distance.cast_to(&wider)?;
        }
    }
    Ok(())
}
