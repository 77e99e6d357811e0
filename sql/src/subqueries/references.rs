//! Which columns of the queries around it a plan refers to.
//!
//! A reference holds only a name. It means the column of the nearest enclosing query that has one of that name.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, Result};
use datafusion::logical_expr::expr::{Exists, InSubquery, SetComparison};
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery};

use crate::plans::{columns, project, rewrite_expressions};

pub(super) fn subquery_of(expr: &Expr) -> Option<&Subquery> {
    match expr {
        Expr::ScalarSubquery(subquery)
        | Expr::Exists(Exists { subquery, .. })
        | Expr::InSubquery(InSubquery { subquery, .. })
        | Expr::SetComparison(SetComparison { subquery, .. }) => Some(subquery),
        _ => None,
    }
}

pub(super) fn map_subquery(
    mut expr: Expr,
    map: impl FnOnce(LogicalPlan) -> Result<LogicalPlan>,
) -> Result<Transformed<Expr>> {
    let (Expr::ScalarSubquery(subquery)
    | Expr::Exists(Exists { subquery, .. })
    | Expr::InSubquery(InSubquery { subquery, .. })
    | Expr::SetComparison(SetComparison { subquery, .. })) = &mut expr
    else {
        return Ok(Transformed::no(expr));
    };
    subquery.subquery = Arc::new(map((*subquery.subquery).clone())?);
    subquery.outer_ref_columns = subquery.subquery.all_out_ref_exprs();
    Ok(Transformed::yes(expr))
}

pub(crate) fn has_subquery(expr: &Expr) -> bool {
    expr.exists(|part| Ok(subquery_of(part).is_some())).unwrap_or(true)
}

/// The query of a LATERAL item.
pub(super) fn lateral(plan: &LogicalPlan) -> Option<&Arc<LogicalPlan>> {
    match plan {
        LogicalPlan::SubqueryAlias(alias) => lateral(&alias.input),
        LogicalPlan::Subquery(subquery) => Some(&subquery.subquery),
        _ => None,
    }
}

fn provides(node: &LogicalPlan, column: &Column) -> bool {
    node.inputs().iter().any(|input| input.schema().has_column(column))
}

/// The references that lead out of the plan.
pub(super) fn free_references(plan: &LogicalPlan) -> BTreeSet<Column> {
    let mut found: BTreeSet<Column> = match plan {
        LogicalPlan::Join(join) if lateral(&join.right).is_some() => {
            let beyond_left =
                free_references(&join.right).into_iter().filter(|column| !join.left.schema().has_column(column));
            beyond_left.chain(free_references(&join.left)).collect()
        }
        _ => plan.inputs().into_iter().flat_map(free_references).collect(),
    };
    let _ = plan.apply_expressions(|root| {
        root.apply(|part| {
            if let Expr::OuterReferenceColumn(_, column) = part {
                found.insert(column.clone());
            }
            let nested = subquery_of(part).into_iter().flat_map(|subquery| free_references(&subquery.subquery));
            found.extend(nested.filter(|column| !provides(plan, column)));
            Ok(TreeNodeRecursion::Continue)
        })
    });
    found
}

/// The columns that an expression reads, itself or from inside a subquery.
pub(super) fn columns_read(expr: &Expr) -> BTreeSet<Column> {
    let mut read: BTreeSet<Column> = expr.column_refs().into_iter().cloned().collect();
    let _ = expr.apply(|part| {
        read.extend(subquery_of(part).into_iter().flat_map(|subquery| free_references(&subquery.subquery)));
        Ok(TreeNodeRecursion::Continue)
    });
    read
}

/// Points one node's references at other columns: at its input's if `is_local`, and otherwise at outer ones.
pub(super) fn redirect(node: LogicalPlan, targets: &HashMap<Column, Column>, is_local: bool) -> Result<LogicalPlan> {
    let mut unshadowed = targets.clone();
    unshadowed.retain(|column, _| !provides(&node, column));
    rewrite_expressions(node, |expr| match expr {
        Expr::OuterReferenceColumn(field, column) if let Some(target) = targets.get(&column).cloned() => {
            Ok(Transformed::yes(if is_local { target.into() } else { Expr::OuterReferenceColumn(field, target) }))
        }
        other => map_subquery(other, |plan| {
            plan.transform_up(|node| redirect(node, &unshadowed, false).map(Transformed::yes)).data()
        }),
    })
    .data()
}

/// Lets a subquery in ORDER BY see the columns that are not selected. DataFusion does that only for plain references.
pub(crate) fn supply_sort_keys(plan: LogicalPlan) -> Result<LogicalPlan> {
    plan.transform_up_with_subqueries(|node| {
        let LogicalPlan::Sort(sort) = &node else { return Ok(Transformed::no(node)) };
        let LogicalPlan::Projection(selected) = &*sort.input else { return Ok(Transformed::no(node)) };
        let mut missing: BTreeSet<Column> = sort.expr.iter().flat_map(|key| columns_read(&key.expr)).collect();
        missing.retain(|column| !selected.schema.has_column(column) && selected.input.schema().has_column(column));
        if missing.is_empty() {
            return Ok(Transformed::no(node));
        }
        let values = selected.expr.iter().cloned().chain(missing.into_iter().map(Expr::from)).collect();
        let mut wider = sort.clone();
        wider.input = Arc::new(project((*selected.input).clone(), values)?);
        project(LogicalPlan::Sort(wider), columns(&node)).map(Transformed::yes)
    })
    .data()
}
