//! The aggregates that DataFusion computes otherwise than PostgreSQL.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL256_MAX_PRECISION, DataType};
use datafusion::common::{Column, DFSchema, Result};
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan, Window, cast};

use super::sliding::Careful;
use crate::functions;
use crate::plans::{aggregate_parts, columns, project, with_function};

/// Ten billion values of this many digits add up to no more than 38.
const SAFE_DIGITS: u8 = 28;

/// Replaces calls in an Aggregate or a Window. A projection above it finishes those that need it.
pub(super) fn mend(node: LogicalPlan) -> Result<LogicalPlan> {
    let (mut calls, input) = match &node {
        LogicalPlan::Aggregate(own) => (own.aggr_expr.clone(), own.input.clone()),
        LogicalPlan::Window(own) => (own.window_expr.clone(), own.input.clone()),
        _ => return Ok(node),
    };
    let (plain, mut outputs) = (columns(&node), columns(&node));
    let first_call = outputs.len() - calls.len();
    for (call, output) in calls.iter_mut().zip(&mut outputs[first_call..]) {
        let (result, (table, name)) = (output.get_type(node.schema())?, output.qualified_name());
        let column = Expr::from(Column::new(table.clone(), &name));
        if let Some((new_call, finished)) =
            replacement(&call.clone().unalias(), column.clone(), &result, input.schema())?
        {
            *call = new_call.alias_qualified(table.clone(), &name);
            *output = if finished == column { column } else { finished.alias_qualified(table, name) };
        }
    }
    let node = match node {
        LogicalPlan::Aggregate(own) if own.aggr_expr != calls => {
            LogicalPlan::Aggregate(Aggregate::try_new(input, own.group_expr, calls)?)
        }
        LogicalPlan::Window(own) if own.window_expr != calls => LogicalPlan::Window(Window::try_new(calls, input)?),
        same => same,
    };
    if outputs == plain { Ok(node) } else { project(node, outputs) }
}

/// The call to make instead, and the result as an expression of that call's `column`.
fn replacement(call: &Expr, column: Expr, result: &DataType, schema: &DFSchema) -> Result<Option<(Expr, Expr)>> {
    let Some((function, arguments, _)) = aggregate_parts(call) else { return Ok(None) };
    let slides = matches!(call, Expr::WindowFunction(own) if !own.params.window_frame.is_ever_expanding());
    Ok(Some(match (function.name(), arguments) {
        // The sum of decimals wraps around.
        ("sum", [value]) if let (SAFE_DIGITS.., scale) = digits(value, schema)? => {
            let wide = cast(value.clone(), DataType::Decimal256(DECIMAL256_MAX_PRECISION, scale));
            (with_function(call, function.clone(), vec![wide]), functions::cast::call(column, result)?)
        }
        // Its interpolation has six digits.
        ("percentile_cont", [value, fraction])
            if let Expr::AggregateFunction(mut sorted) = with_function(call, array_agg_udaf(), vec![value.clone()]) =>
        {
            let has_value = value.clone().is_not_null();
            sorted.params.filter =
                Some(Box::new(sorted.params.filter.take().map_or(has_value.clone(), |own| own.and(has_value))));
            (Expr::AggregateFunction(sorted), functions::array::percentile(column, fraction.clone()))
        }
        // It would not count the text behind views against the memory limit.
        ("array_agg", [value]) if is_plain(call) && value.get_type(schema)? == DataType::Utf8View => {
            let owned = cast(value.clone(), DataType::LargeUtf8);
            (with_function(call, function.clone(), vec![owned]), cast(column, result.clone()))
        }
        ("count", _) => return Ok(None),
        ("sum", _) if !result.is_floating() => return Ok(None),
        (name, _) if slides || (matches!(name, "min" | "max") && result.is_floating()) => {
            (with_function(call, Arc::new(Careful(function.clone()).into()), arguments.to_vec()), column)
        }
        _ => return Ok(None),
    }))
}

fn is_plain(call: &Expr) -> bool {
    matches!(call, Expr::AggregateFunction(own) if !own.params.distinct && own.params.order_by.is_empty())
}

/// The precision that a decimal really has, and its scale. Zeros for another type.
fn digits(value: &Expr, schema: &DFSchema) -> Result<(u8, i8)> {
    Ok(match (value, value.get_type(schema)?) {
        (Expr::Cast(cast), DataType::Decimal128(_, 0)) if cast.expr.get_type(schema)?.is_integer() => (19, 0),
        (_, DataType::Decimal128(precision, scale)) => (precision, scale),
        _ => (0, 0),
    })
}
