//! Keeps DataFusion's optimiser from confusing NULL with false, and refuses the subqueries that it would get wrong.
//!
//! Only the plan that is optimised goes through here. Other engines get the query as it was written.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::expr::{Exists, InList, InSubquery};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, Filter, LogicalPlan, Operator, Subquery, lit, when};
use tidegate_lake::scan::to_datafusion;
use tidegate_model::Error;

use crate::evaluate_constant;

pub(crate) fn protect(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up_with_subqueries(|plan| {
        let (names, is_condition) =
            (NamePreserver::new(&plan), matches!(plan, LogicalPlan::Filter(_) | LogicalPlan::Join(_)));
        plan.map_expressions(|expr| {
            let (name, mut listed) = (names.save(&expr), HashSet::new());
            let expr = if is_condition { condition(expr, true)? } else { expr };
            let protected = expr.transform_up(|expr| match expr {
                Expr::InList(list) => Ok(Transformed::yes(in_list(list, &mut listed))),
                other => check_correlation(&other).map(|()| Transformed::no(other)),
            })?;
            Ok(protected.update_data(|expr| name.restore(expr)))
        })
    })
    .data()
}

fn unknown() -> Expr {
    lit(ScalarValue::Boolean(None))
}

/// The optimiser merges two lists on one operand as plain sets. That is wrong for a NULL operand and for a NULL item, so
/// both get a form that says so, and that it leaves alone.
fn in_list(mut list: InList, listed: &mut HashSet<Expr>) -> Expr {
    let is_null = |item: &Expr| evaluate_constant(item).is_some_and(|value| value.is_null());
    let (negated, operand, length) = (list.negated, (*list.expr).clone(), list.list.len());
    list.list.retain(|item| !is_null(item));
    match list.list.len() {
        0 => unknown(),
        rest if rest < length && negated => Expr::InList(list).and(unknown()),
        rest if rest < length => Expr::InList(list).or(unknown()),
        _ if listed.insert(operand.clone()) => Expr::InList(list),
        _ => Expr::InList(list).or(operand.is_null().and(unknown())),
    }
}

/// Where only truth counts, `IN (subquery)` may give false for NULL. A lone uncorrelated `NOT IN` is run rightly too.
fn condition(expr: Expr, is_conjunct: bool) -> Result<Expr> {
    match expr {
        Expr::BinaryExpr(mut junction) if matches!(junction.op, Operator::And | Operator::Or) => {
            let is_conjunct = is_conjunct && junction.op == Operator::And;
            *junction.left = condition(*junction.left, is_conjunct)?;
            *junction.right = condition(*junction.right, is_conjunct)?;
            Ok(Expr::BinaryExpr(junction))
        }
        Expr::InSubquery(test) if !test.negated || (is_conjunct && test.subquery.outer_ref_columns.is_empty()) => {
            Ok(Expr::InSubquery(test))
        }
        other => other
            .transform_up(|expr| match expr {
                Expr::InSubquery(test) => three_valued(test).map(Transformed::yes),
                other => Ok(Transformed::no(other)),
            })
            .data(),
    }
}

fn three_valued(test: InSubquery) -> Result<Expr> {
    let exists = |rows| Expr::Exists(Exists::new(Subquery { subquery: rows, ..test.subquery.clone() }, false));
    let rows = &test.subquery.subquery;
    let nulls = Filter::try_new(Expr::from(rows.schema().qualified_field(0)).is_null(), rows.clone())?;
    let is_unknown =
        exists(Arc::new(LogicalPlan::Filter(nulls))).or(test.expr.clone().is_null().and(exists(rows.clone())));
    let is_found = Expr::InSubquery(InSubquery { negated: false, ..test.clone() });
    when(is_found, lit(!test.negated)).when(is_unknown, unknown()).otherwise(lit(test.negated))
}

/// A correlated subquery becomes a join, which has no row where an aggregate over nothing has one, and no OFFSET.
fn check_correlation(expr: &Expr) -> Result<()> {
    let (Expr::Exists(Exists { subquery, .. }) | Expr::InSubquery(InSubquery { subquery, .. })) = expr else {
        return Ok(());
    };
    let is_count = |call: &Expr| {
        call.exists(|node| Ok(matches!(node, Expr::AggregateFunction(call) if call.func.name() == "count")))
    };
    let is_lost = |node: &LogicalPlan| {
        let matters = match node {
            LogicalPlan::Limit(limit) => limit.skip.is_some(),
            LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
                matches!(expr, Expr::Exists(_)) || aggregate.aggr_expr.iter().any(|call| is_count(call).unwrap_or(true))
            }
            _ => false,
        };
        Ok(matters && node.exists(|below| Ok(below.contains_outer_reference()))?)
    };
    if subquery.subquery.exists(is_lost)? {
        return Err(to_datafusion(Error::unsupported("OFFSET or an ungrouped aggregate in a correlated EXISTS or IN")));
    }
    Ok(())
}
