//! Keeps the optimiser from confusing NULL with false, and from evaluating what a condition guards.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema, Result, ScalarValue};
use datafusion::logical_expr::expr::InList;
use datafusion::logical_expr::utils::{merge_schema, split_binary};
use datafusion::logical_expr::{BinaryExpr, Expr, ExprSchemable, LogicalPlan, Operator, case, lit};

use crate::evaluate_constant;
use crate::functions::opaque;
use crate::plans::{balanced, columns, project, rewrite_roots, same_or_both_null};
use crate::subqueries::has_subquery;

pub(super) fn protect(node: LogicalPlan) -> Result<LogicalPlan> {
    let (schema, is_condition) =
        (merge_schema(&node.inputs()), matches!(node, LogicalPlan::Filter(_) | LogicalPlan::Join(_)));
    rewrite_roots(node, |root| {
        let mut listed = HashSet::new();
        let root = if is_condition { condition(root)? } else { value(root)? };
        root.transform_up(|part| protect_part(part, &schema, &mut listed).map(Transformed::yes))
    })
    .data()
}

fn protect_part(part: Expr, schema: &DFSchema, listed: &mut HashSet<Expr>) -> Result<Expr> {
    Ok(match part {
        Expr::InList(list) => in_list(list, listed),
        Expr::BinaryExpr(junction) if matches!(junction.op, Operator::And | Operator::Or) => guard_division(junction)?,
        // The optimiser also makes this operator out of NOT and the other.
        Expr::BinaryExpr(test)
            if matches!(test.op, Operator::IsNotDistinctFrom | Operator::IsDistinctFrom) && may_join(&test) =>
        {
            let data_type = test.left.get_type(schema)?;
            let same = same_or_both_null(*test.left, *test.right, &data_type)?;
            if test.op == Operator::IsDistinctFrom { !same } else { same }
        }
        // A boolean CASE without an operand becomes ANDs and ORs, which evaluate every branch.
        Expr::Case(mut own) if own.expr.is_none() && own.when_then_expr[0].1.get_type(schema)? == DataType::Boolean => {
            let can_fail =
                |part: &Expr| Ok(matches!(part, Expr::ScalarFunction(_) | Expr::Cast(_)) || divisor(part).is_some());
            own.expr = Expr::Case(own.clone()).exists(can_fail)?.then(|| Box::new(lit(true)));
            Expr::Case(own)
        }
        // It is NULL without rows, whatever its column says.
        Expr::ScalarSubquery(mut own) if !own.subquery.schema().field(0).is_nullable() => {
            let (rows, data_type) = ((*own.subquery).clone(), own.subquery.schema().field(0).data_type().clone());
            own.subquery =
                Arc::new(project(rows, vec![opaque(columns(&own.subquery).remove(0), data_type).alias("value")])?);
            Expr::ScalarSubquery(own)
        }
        other => other,
    })
}

fn may_join(test: &BinaryExpr) -> bool {
    let (left, right) = (&test.left, &test.right);
    let is_key = |side: &Expr| (side.any_column_refs() || side.contains_outer()) && !side.is_volatile();
    is_key(left) && is_key(right)
}

/// Under the ANDs and ORs of a condition, only truth counts.
fn condition(expr: Expr) -> Result<Expr> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { op: Operator::And | Operator::Or, .. }) => {
            expr.map_children(|term| condition(term).map(Transformed::yes)).data()
        }
        other => value(other),
    }
}

/// `(a = 1 OR a = 2) AND (a = 3 OR a = 4)` would become two lists, and then false even for a NULL.
fn value(expr: Expr) -> Result<Expr> {
    expr.transform_up(|part| match part {
        Expr::BinaryExpr(mut both)
            if both.op == Operator::And
                && matches!(*both.right, Expr::BinaryExpr(BinaryExpr { op: Operator::Or, .. })) =>
        {
            *both.right = opaque(*both.right, DataType::Boolean);
            Ok(Transformed::yes(Expr::BinaryExpr(both)))
        }
        other => Ok(Transformed::no(other)),
    })
    .data()
}

fn unknown() -> Expr {
    lit(ScalarValue::Boolean(None))
}

/// The optimiser merges two lists on one operand as plain sets. That is wrong for a NULL operand, a NULL item and an item
/// that is not constant, so each gets a form that says so, and that it leaves alone.
fn in_list(InList { expr: operand, list, negated }: InList, listed: &mut HashSet<Expr>) -> Expr {
    let (mut constants, mut terms) = (Vec::new(), Vec::new());
    for item in list {
        match evaluate_constant(&item) {
            Some(constant) if constant.is_null() => terms.push(unknown()),
            Some(constant) => constants.push(lit(constant)),
            None if negated => terms.push(operand.as_ref().clone().not_eq(item)),
            None => terms.push(operand.as_ref().clone().eq(item)),
        }
    }
    if !constants.is_empty() {
        let test = operand.as_ref().clone().in_list(constants, negated);
        terms.push(if listed.insert(*operand.clone()) { test } else { test.or(operand.is_null().and(unknown())) });
    }
    balanced(terms, if negated { Operator::And } else { Operator::Or })
}

fn divisor(expr: &Expr) -> Option<&Expr> {
    match expr {
        Expr::BinaryExpr(BinaryExpr { op: Operator::Divide | Operator::Modulo, right, .. }) => Some(right),
        Expr::ScalarFunction(call) if call.name() == "pg_divide" => call.args.last(),
        _ => None,
    }
}

/// The columns that it divides by.
fn divisors(expr: &Expr) -> Result<HashSet<&Column>> {
    let mut columns = HashSet::new();
    expr.apply(|part| {
        columns.extend(divisor(part).into_iter().flat_map(Expr::column_refs));
        Ok(TreeNodeRecursion::Continue)
    })?;
    Ok(columns)
}

/// In `n <> 0 AND x / n > 1`, PostgreSQL does not divide by zero, and queries rely on that.
fn guard_division(mut junction: BinaryExpr) -> Result<Expr> {
    let divided_by = divisors(&junction.right)?;
    if !divided_by.is_empty() && !has_subquery(&junction.right) {
        let guards = |term: &&Expr| {
            let is_plain = !has_subquery(term) && !term.is_volatile() && divisors(term).is_ok_and(|own| own.is_empty());
            is_plain && !term.column_refs().is_disjoint(&divided_by)
        };
        let guards: Vec<Expr> = split_binary(&junction.left, junction.op).into_iter().filter(guards).cloned().collect();
        if !guards.is_empty() {
            let decisive = lit(junction.op == Operator::Or);
            *junction.right =
                case(balanced(guards, junction.op)).when(decisive, unknown()).otherwise(*junction.right)?;
        }
    }
    Ok(Expr::BinaryExpr(junction))
}
