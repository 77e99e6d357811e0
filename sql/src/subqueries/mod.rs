//! Turns subqueries into joins, since DataFusion runs only a few forms of them, and some of those wrongly.
//!
//! The method is Neumann and Kemper's ("Unnesting Arbitrary Queries"): find the distinct values of the outer columns that
//! a subquery refers to, answer it for all of them at once, and join the answers back. For example,
//!
//! ```sql
//! SELECT (SELECT count(*) FROM b WHERE b.x < a.x) FROM a
//! ```
//!
//! becomes `a LEFT JOIN (SELECT d.x, count(*) FROM (SELECT DISTINCT x FROM a) d, b WHERE b.x < d.x GROUP BY d.x)`.
//!
//! Two forms stay: uncorrelated scalar subqueries, and the conditions of a WHERE clause that are plain semi or anti joins.

mod answers;
mod domain;
mod references;
mod values;

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::alias::AliasGenerator;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan, Union};

use crate::bind::unsupported;
use crate::plans::{columns, filter, project, rewrite_expressions};
use crate::to_error;
use domain::{Domain, join};
use references::{columns_read, free_references, lateral, map_subquery, subquery_of};
pub(crate) use references::{has_subquery, supply_sort_keys};

/// The same rows and columns, from the same table scans.
pub fn without_subqueries(plan: LogicalPlan) -> tidegate_model::Result<LogicalPlan> {
    let stop_at_one = |node: &LogicalPlan| match node {
        LogicalPlan::Subquery(_) => Ok(TreeNodeRecursion::Stop),
        _ => Ok(TreeNodeRecursion::Continue),
    };
    match plan.apply_with_subqueries(stop_at_one).map_err(to_error)? {
        TreeNodeRecursion::Stop => unnest(plan, &AliasGenerator::new()).map_err(to_error),
        _ => Ok(plan),
    }
}

fn unnest(plan: LogicalPlan, names: &AliasGenerator) -> Result<LogicalPlan> {
    let node = match plan {
        LogicalPlan::Join(own) if lateral(&own.right).is_some() => return unnest_lateral(own, names),
        LogicalPlan::Subquery(_) => return unsupported("LATERAL in this position"),
        other => other.map_children(|input| unnest(input, names).map(Transformed::yes))?.data,
    };
    let outputs = columns(&node);
    let node = match node {
        // The other conditions go first, so that the subqueries are answered for fewer rows.
        LogicalPlan::Filter(own) => unnest_conditions(Arc::unwrap_or_clone(own.input), own.predicate, names)?,
        LogicalPlan::Join(mut own) if own.join_type == JoinType::Inner && own.filter.iter().any(has_subquery) => {
            let condition = own.filter.take().unwrap_or_default();
            unnest_conditions(LogicalPlan::Join(own), condition, names)?
        }
        // Whether a column can be NULL may have changed below.
        LogicalPlan::Union(own) => LogicalPlan::Union(Union::try_new_with_loose_types(own.inputs)?),
        other => unnest_expressions(other, names)?,
    };
    if node.schema().fields().len() == outputs.len() { Ok(node) } else { project(node, outputs) }
}

fn unnest_conditions(input: LogicalPlan, predicate: Expr, names: &AliasGenerator) -> Result<LogicalPlan> {
    let needs_join =
        |condition: &Expr| !is_semi_join(condition) && condition.exists(|part| Ok(is_joined(part))).unwrap_or(true);
    let (joined, plain): (Vec<_>, Vec<_>) = split_conjunction_owned(predicate).into_iter().partition(needs_join);
    let unnest_inside = |condition: Expr| condition.transform_up(|part| keep(part, names)).data();
    let input = filter(input, plain.into_iter().map(unnest_inside).collect::<Result<_>>()?)?;
    if joined.is_empty() { Ok(input) } else { unnest_expressions(filter(input, joined)?, names) }
}

fn unnest_expressions(node: LogicalPlan, names: &AliasGenerator) -> Result<LogicalPlan> {
    let mut inputs: Vec<LogicalPlan> = node.inputs().into_iter().cloned().collect();
    let node = rewrite_expressions(node, |expr| {
        if !is_joined(&expr) {
            return keep(expr, names);
        }
        let (read, is_only) = (columns_read(&expr), inputs.len() == 1);
        match inputs.iter_mut().find(|input| is_only || read.iter().all(|column| input.schema().has_column(column))) {
            Some(input) => values::value(&expr, input, names).map(Transformed::yes),
            None => unsupported("a subquery in VALUES, or one that refers to both sides of an outer join,"),
        }
    })?;
    let mut inputs = inputs.into_iter();
    node.data.map_children(|old| Ok(Transformed::yes(inputs.next().unwrap_or(old))))?.data.recompute_schema()
}

fn is_joined(expr: &Expr) -> bool {
    subquery_of(expr)
        .is_some_and(|own| !matches!(expr, Expr::ScalarSubquery(_)) || !free_references(&own.subquery).is_empty())
}

/// For a subquery that stays, and may have others inside it.
fn keep(expr: Expr, names: &AliasGenerator) -> Result<Transformed<Expr>> {
    map_subquery(expr, |plan| unnest(plan, names))
}

/// `EXISTS`, `NOT EXISTS` or `IN`, of rows that are correlated by nothing but their own WHERE clause.
fn is_semi_join(condition: &Expr) -> bool {
    let mut rows = match condition {
        Expr::Exists(test) => &*test.subquery.subquery,
        Expr::InSubquery(test) if !test.negated && !has_subquery(&test.expr) => &*test.subquery.subquery,
        _ => return false,
    };
    while let LogicalPlan::Projection(own) = rows
        && !own.expr.iter().any(|value| value.contains_outer() || has_subquery(value))
    {
        rows = &own.input;
    }
    match rows {
        LogicalPlan::Filter(own) if !has_subquery(&own.predicate) => free_references(&own.input).is_empty(),
        other => free_references(other).is_empty(),
    }
}

fn unnest_lateral(own: Join, names: &AliasGenerator) -> Result<LogicalPlan> {
    let outputs = own.schema.columns().into_iter().map(Expr::from).collect();
    let (left, subquery) = (unnest(Arc::unwrap_or_clone(own.left), names)?, lateral(&own.right).unwrap_or(&own.right));
    if free_references(subquery).iter().any(|column| !left.schema().has_column(column)) {
        return unsupported("LATERAL that refers to a table beyond its own JOIN");
    }
    let domain = Domain::of(subquery, &left, names)?;
    let values = answers::renamed(subquery, &own.right);
    let (right, mut conditions) = domain.renamed(domain.answer(subquery)?.rows, values, &left, domain.outer_keys())?;
    conditions.extend(own.filter);
    project(unnest(join(left, right, own.join_type, conditions)?, names)?, outputs)
}
