//! The clauses of a query, and the shapes in which [`relations`] expects those that it plans.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, Expr, SetExpr, TableFactor, Value, visit_relations};
use tidegate_model::{Error, ErrorKind, Result};

use super::build;
use crate::bind::hooks::unmark_number;
use crate::bind::relations;
use crate::statement::{identifier, name_parts, refuse};

/// Before the query's parts are visited.
pub(super) fn prepare(query: &mut ast::Query) -> Result<()> {
    match &mut *query.body {
        SetExpr::Select(select) => refuse([("SELECT INTO", select.into.is_some())])?,
        SetExpr::SetOperation { .. } => bracket_branches(&mut query.body),
        SetExpr::Query(_) | SetExpr::Values(_) | SetExpr::Table(_) => {}
        _ => return Err(Error::unsupported("a write inside a query")),
    }
    fetch_as_limit(query)
}

/// So that every SELECT is the body of a query.
fn bracket_branches(body: &mut SetExpr) {
    match body {
        SetExpr::SetOperation { left, right, .. } => {
            [left, right].into_iter().for_each(|branch| bracket_branches(branch))
        }
        SetExpr::Query(_) => {}
        _ => *body = SetExpr::Query(Box::new(build::query(build::take_body(body)))),
    }
}

fn fetch_as_limit(query: &mut ast::Query) -> Result<()> {
    let Some(fetch) = query.fetch.take() else { return Ok(()) };
    let offset = match query.limit_clause.take() {
        None => None,
        Some(ast::LimitClause::LimitOffset { limit: None, offset, .. }) => offset,
        Some(_) => return Err(ErrorKind::Syntax.error("a query cannot have both LIMIT and FETCH")),
    };
    let limit = fetch.quantity.or(Some(Expr::value(Value::Number("1".into(), false))));
    query.limit_clause = Some(ast::LimitClause::LimitOffset { limit, offset, limit_by: Vec::new() });
    refuse([("FETCH … WITH TIES", fetch.with_ties), ("FETCH … PERCENT", fetch.percent)])
}

/// After the query's parts have been visited.
pub(super) fn finish(query: &mut ast::Query) -> Result<()> {
    query
        .with
        .iter_mut()
        .filter(|with| with.recursive)
        .flat_map(|with| &mut with.cte_tables)
        .for_each(expose_recursion);
    // A bare number in these clauses is a position, not a value.
    if let Some(ast::OrderByKind::Expressions(keys)) = query.order_by.as_mut().map(|order_by| &mut order_by.kind) {
        keys.iter_mut().for_each(|key| unmark_number(&mut key.expr));
    }
    let SetExpr::Select(select) = &mut *query.body else {
        select_from_set_operation(&mut query.body);
        return Ok(());
    };
    if let ast::GroupByExpr::Expressions(keys, _) = &mut select.group_by {
        // `()` is no key, but it does make the query an aggregate.
        if keys.iter().all(|key| matches!(key, Expr::Tuple(items) if items.is_empty())) && !keys.is_empty() {
            let count = Expr::IsNotNull(Box::new(build::call("count".into(), [build::boolean(true)])));
            select.having.get_or_insert(count);
        }
        let flattened = keys.drain(..).flat_map(|key| if let Expr::Tuple(items) = key { items } else { vec![key] });
        *keys = flattened.collect();
        keys.iter_mut().for_each(unmark_number);
    }
    if let Some(ast::Distinct::On(keys)) = &mut select.distinct {
        keys.iter_mut().try_for_each(|key| resolve_position(key, &select.projection))?;
    }
    if select.from.iter().any(relations::merges_columns) {
        let (order_by, limit_clause) = (query.order_by.take(), query.limit_clause.take());
        let inner = ast::Query { order_by, limit_clause, ..build::query(build::take_body(&mut query.body)) };
        *query.body = SetExpr::Select(build::select_all(relations::with_merged_columns(inner)));
    }
    Ok(())
}

fn resolve_position(key: &mut Expr, projection: &[ast::SelectItem]) -> Result<()> {
    use ast::SelectItem::{ExprWithAlias, UnnamedExpr};
    unmark_number(key);
    let Expr::Value(ast::ValueWithSpan { value: Value::Number(digits, _), .. }) = key else { return Ok(()) };
    let items = digits.parse().ok().and_then(|position| projection.get(..position)).unwrap_or_default();
    match items.last() {
        Some(UnnamedExpr(expr) | ExprWithAlias { expr, .. })
            if items.iter().all(|item| matches!(item, UnnamedExpr(_) | ExprWithAlias { .. })) =>
        {
            *key = expr.clone();
            Ok(())
        }
        _ => Err(Error::unsupported("DISTINCT ON a position that is not a written item of the select list")),
    }
}

fn select_from_set_operation(body: &mut SetExpr) {
    if matches!(body, SetExpr::SetOperation { .. }) {
        *body = SetExpr::Select(build::select_all(build::derived(build::query(build::take_body(body)), None)));
    }
}

/// DataFusion plans a recursion only if it finds the UNION itself.
fn expose_recursion(cte: &mut ast::Cte) {
    let own_name = [identifier(&cte.alias.name)];
    let find = |name: &ast::ObjectName| {
        if name_parts(name) == own_name { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    if visit_relations(&cte.query, find).is_break()
        && let SetExpr::Select(select) = &mut *cte.query.body
        && let [ast::TableWithJoins { relation: TableFactor::Derived { subquery, alias: None, .. }, .. }] =
            &mut select.from[..]
        && let SetExpr::SetOperation { left, right, .. } = &mut *subquery.body
    {
        [left, right].into_iter().for_each(|branch| select_from_set_operation(branch));
        *cte.query.body = build::take_body(&mut subquery.body);
    }
}
