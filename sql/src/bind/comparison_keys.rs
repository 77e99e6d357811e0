//! Makes values that PostgreSQL counts as equal compare, sort and group as equal.
//!
//! Arrow orders floats by their bits: -0 is below 0, and a NaN with its sign bit set is below everything. It orders
//! intervals field by field, so that 25 hours are less than a day.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr::{InSubquery, SetComparison};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{Distinct, Expr, ExprSchemable, LogicalPlan, Operator, Projection};

use crate::{evaluate_constant, functions};

pub(crate) fn use_comparison_keys(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up_with_subqueries(|mut plan| {
        let schema = merge_schema(&plan.inputs());
        let names = NamePreserver::new(&plan);
        match &mut plan {
            LogicalPlan::Sort(sort) => sort.expr.iter_mut().try_for_each(|key| order_key(&mut key.expr, &schema))?,
            LogicalPlan::Aggregate(aggregate) => {
                aggregate.group_expr.iter_mut().try_for_each(|key| group_key(key, &schema))?
            }
            LogicalPlan::Distinct(Distinct::All(input))
                if schema.fields().iter().any(|field| field.data_type().is_floating()) =>
            {
                *input = with_group_keys(input)?;
            }
            _ => {}
        }
        plan.map_expressions(|expr| {
            let name = names.save(&expr);
            let keyed =
                expr.transform_up(|mut expr| key_operands(&mut expr, &schema).map(|()| Transformed::yes(expr)))?;
            Ok(keyed.update_data(|expr| name.restore(expr)))
        })
    })
    .data()
}

fn key_operands(expr: &mut Expr, schema: &DFSchema) -> Result<()> {
    use Operator::*;
    // Only zero and NaN have equals with other bits. Leaving the rest bare keeps row groups prunable.
    let is_ordinary = |expr: &Expr| {
        let float = evaluate_constant(expr).and_then(|value| tidegate_lake::values::from_scalar(&value));
        matches!(float, Some(tidegate_model::Value::Float(float)) if float != 0.0 && !float.is_nan())
    };
    let operands: Vec<&mut Expr> = match expr {
        Expr::BinaryExpr(binary)
            if matches!(binary.op, Eq | NotEq) && is_float(&binary.left, schema) && is_ordinary(&binary.right) =>
        {
            return Ok(());
        }
        Expr::BinaryExpr(binary)
            if matches!(binary.op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom) =>
        {
            vec![&mut binary.left, &mut binary.right]
        }
        Expr::Between(between) => vec![&mut between.expr, &mut between.low, &mut between.high],
        Expr::Case(case) => match &mut case.expr {
            Some(operand) => {
                case.when_then_expr.iter_mut().map(|(when, _)| &mut **when).chain([&mut **operand]).collect()
            }
            None => return Ok(()),
        },
        Expr::InSubquery(InSubquery { expr, subquery, .. })
        | Expr::SetComparison(SetComparison { expr, subquery, .. })
            if is_float(expr, schema) =>
        {
            subquery.subquery = with_group_keys(&subquery.subquery)?;
            vec![expr]
        }
        Expr::InList(list) => [&mut *list.expr].into_iter().chain(&mut list.list).collect(),
        Expr::AggregateFunction(call) => {
            if call.params.distinct || matches!(call.func.name(), "min" | "max") {
                call.params.args.iter_mut().for_each(|argument| float_key(argument, schema));
            }
            call.params.order_by.iter_mut().map(|key| &mut key.expr).collect()
        }
        Expr::WindowFunction(call) => {
            if matches!(call.fun.name(), "min" | "max") {
                call.params.args.iter_mut().for_each(|argument| float_key(argument, schema));
            }
            let keys = call.params.order_by.iter_mut().map(|key| &mut key.expr).chain(&mut call.params.partition_by);
            keys.for_each(|key| float_key(key, schema));
            return Ok(());
        }
        _ => return Ok(()),
    };
    operands.into_iter().try_for_each(|operand| order_key(operand, schema))
}

fn is_float(expr: &Expr, schema: &DFSchema) -> bool {
    expr.get_type(schema).is_ok_and(|data_type| data_type.is_floating())
}

fn float_key(expr: &mut Expr, schema: &DFSchema) {
    if is_float(expr, schema) {
        *expr = functions::float_key(std::mem::take(expr));
    }
}

/// May change the type, so it is only for values that are compared and not returned.
fn order_key(expr: &mut Expr, schema: &DFSchema) -> Result<()> {
    match expr.get_type(schema) {
        Ok(DataType::Interval(_)) => {
            *expr = functions::cast(std::mem::take(expr), &DataType::Duration(TimeUnit::Microsecond))?
        }
        Ok(float) if float.is_floating() => *expr = functions::float_key(std::mem::take(expr)),
        _ => {}
    }
    Ok(())
}

fn group_key(expr: &mut Expr, schema: &DFSchema) -> Result<()> {
    if is_float(expr, schema) {
        let (relation, name) = expr.qualified_name();
        *expr = functions::float_key(std::mem::take(expr).unalias()).alias_qualified(relation, name);
    }
    Ok(())
}

fn with_group_keys(plan: &Arc<LogicalPlan>) -> Result<Arc<LogicalPlan>> {
    let mut columns: Vec<Expr> = plan.schema().columns().into_iter().map(Expr::from).collect();
    columns.iter_mut().try_for_each(|column| group_key(column, plan.schema()))?;
    Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(columns, plan.clone())?)))
}
