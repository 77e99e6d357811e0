//! `USING` and `NATURAL`, spelled with `ON`.
//!
//! Such a join merges each pair of key columns into one, which `*` shows first and a bare name refers to. DataFusion
//! takes it from one side, where it may be NULL.

use std::ops::ControlFlow;

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{
    self, BinaryOperator, Expr, JoinConstraint, JoinOperator, SelectItem, SetExpr, TableFactor, VisitMut, VisitorMut,
};
use tidegate_lake::scan::LINEAGE_COLUMNS;
use tidegate_model::ErrorKind;

use crate::bind::hooks::Mark;
use crate::bind::names::{self, SEPARATOR};
use crate::bind::syntax::build;
use crate::bind::{fail, unsupported};
use crate::statement::{identifier, name_parts};

type PlanEarly<'a> = &'a mut dyn FnMut(&mut TableFactor) -> Result<LogicalPlan>;

/// A column of a FROM clause.
struct Visible {
    name: String,
    value: Expr,
    /// None if it is merged from columns of two types.
    data_type: Option<DataType>,
    is_merged: bool,
}

pub fn merges_columns(from: &ast::TableWithJoins) -> bool {
    use JoinOperator::*;
    let is_nested = |factor: &TableFactor| matches!(factor, TableFactor::NestedJoin { table_with_joins, .. } if merges_columns(table_with_joins));
    let merges = |join: &ast::Join| match &join.join_operator {
        Join(on) | Inner(on) | Left(on) | LeftOuter(on) | Right(on) | RightOuter(on) | FullOuter(on) => {
            matches!(on, JoinConstraint::Using(_) | JoinConstraint::Natural)
        }
        _ => false,
    };
    is_nested(&from.relation) || from.joins.iter().any(|join| merges(join) || is_nested(&join.relation))
}

pub(super) fn spell(query: &mut ast::Query, plan: PlanEarly<'_>) -> Result<()> {
    let SetExpr::Select(select) = &mut *query.body else { return Ok(()) };
    let mut visible = Vec::new();
    for from in &mut select.from {
        visible.extend(joined(from, plan)?);
    }
    let mut merged = Merged { visible: &visible, depth: 0 };
    let mut outputs = Vec::new();
    for item in std::mem::take(&mut select.projection) {
        match item {
            SelectItem::Wildcard(options) => {
                let is_shown = |column: &&Visible| {
                    options.opt_exclude.is_none() || !LINEAGE_COLUMNS.contains(&column.name.as_str())
                };
                for column in visible.iter().filter(is_shown) {
                    select.projection.push(output(column.value.clone(), &column.name, &mut outputs));
                }
            }
            SelectItem::UnnamedExpr(mut expr) if let Some(name) = names::column_name(&expr) => {
                merged.resolve(&mut expr);
                select.projection.push(output(expr, &name, &mut outputs));
            }
            mut other => {
                if let SelectItem::ExprWithAlias { alias, .. } = &other {
                    outputs.push(identifier(alias));
                }
                merged.resolve(&mut other);
                select.projection.push(other);
            }
        }
    }
    merged.resolve(&mut select.distinct);
    merged.resolve(&mut select.selection);
    merged.resolve(&mut select.group_by);
    merged.resolve(&mut select.having);
    if let Some(ast::OrderByKind::Expressions(keys)) = query.order_by.as_mut().map(|order_by| &mut order_by.kind) {
        let is_output = |key: &Expr| matches!(key, Expr::Identifier(name) if outputs.contains(&identifier(name)));
        keys.iter_mut().filter(|key| !is_output(&key.expr)).for_each(|key| merged.resolve(key));
    }
    Ok(())
}

fn output(expr: Expr, name: &str, outputs: &mut Vec<String>) -> SelectItem {
    let repeats = outputs.iter().any(|earlier| earlier == name);
    outputs.push(name.to_owned());
    match repeats {
        true => {
            SelectItem::ExprWithAlias { expr, alias: build::quoted(&format!("{name}{SEPARATOR}*{}", outputs.len())) }
        }
        false if names::column_name(&expr).is_some() => SelectItem::UnnamedExpr(expr),
        false => SelectItem::ExprWithAlias { expr, alias: build::quoted(name) },
    }
}

fn joined(from: &mut ast::TableWithJoins, plan: PlanEarly<'_>) -> Result<Vec<Visible>> {
    use JoinOperator::*;
    let mut left = columns_of(&mut from.relation, plan)?;
    for join in &mut from.joins {
        let mut right = columns_of(&mut join.relation, plan)?;
        let (constraint, keeps_left, keeps_right) = match &mut join.join_operator {
            Join(on) | Inner(on) | CrossJoin(on) | Left(on) | LeftOuter(on) => (on, true, false),
            Right(on) | RightOuter(on) => (on, false, true),
            FullOuter(on) => (on, true, true),
            _ => return unsupported("this kind of join beside USING"),
        };
        let keys: Vec<String> = match constraint {
            JoinConstraint::Using(names) => names.iter().map(|name| name_parts(name).join(".")).collect(),
            JoinConstraint::Natural => {
                let names = left.iter().map(|column| column.name.clone());
                names.filter(|name| right.iter().any(|other| other.name == *name)).collect()
            }
            JoinConstraint::On(_) | JoinConstraint::None => {
                left.append(&mut right);
                Merged { visible: &left, depth: 0 }.resolve(constraint);
                continue;
            }
        };
        let (mut merged, mut equalities) = (Vec::new(), Vec::new());
        for name in keys {
            let (a, b) = (remove(&mut left, &name, "left")?, remove(&mut right, &name, "right")?);
            equalities.push(build::binary(a.value.clone(), BinaryOperator::Eq, b.value.clone()));
            let data_type = a.data_type.filter(|own| b.data_type.as_ref() == Some(own));
            let value = match (keeps_left, keeps_right) {
                (true, false) if data_type.is_some() => a.value,
                (false, true) if data_type.is_some() => b.value,
                _ => Mark::Resolve.around(build::call("coalesce".into(), [a.value, b.value]), None),
            };
            merged.push(Visible { name, value, data_type, is_merged: true });
        }
        *constraint = JoinConstraint::On(build::joined(equalities, &BinaryOperator::And));
        left = merged.into_iter().chain(left).chain(right).collect();
    }
    Ok(left)
}

fn remove(columns: &mut Vec<Visible>, name: &str, side: &str) -> Result<Visible> {
    let mut named: Vec<_> = columns.extract_if(.., |column| column.name == name).collect();
    match named.pop() {
        Some(column) if named.is_empty() => Ok(column),
        Some(_) => fail(
            ErrorKind::AmbiguousColumn,
            format!("common column name \"{name}\" appears more than once in {side} table"),
        ),
        None => fail(
            ErrorKind::UndefinedColumn,
            format!("column \"{name}\" specified in USING clause does not exist in {side} table"),
        ),
    }
}

fn columns_of(factor: &mut TableFactor, plan: PlanEarly<'_>) -> Result<Vec<Visible>> {
    match factor {
        TableFactor::NestedJoin { table_with_joins, alias: None } => return joined(table_with_joins, plan),
        TableFactor::NestedJoin { alias, .. } => {
            let alias = alias.take();
            let inner = super::with_merged_columns(build::query(SetExpr::Select(build::select_all(
                build::take_factor(factor),
            ))));
            *factor = build::derived(build::query(SetExpr::Select(build::select_all(inner))), alias);
        }
        TableFactor::Derived { lateral: true, .. } | TableFactor::Function { .. } | TableFactor::UNNEST { .. } => {
            return unsupported("LATERAL or unnest in a FROM clause that has USING or NATURAL");
        }
        _ => {}
    }
    let plan = plan(factor)?;
    let columns = plan.schema().iter().map(|(table, field)| {
        let mut parts: Vec<_> =
            table.iter().flat_map(|table| table.to_vec()).map(|part| build::quoted(&part)).collect();
        parts.push(build::quoted(field.name()));
        let value = if table.is_some() { Expr::CompoundIdentifier(parts) } else { Expr::Identifier(parts.remove(0)) };
        Visible { name: field.name().clone(), value, data_type: Some(field.data_type().clone()), is_merged: false }
    });
    Ok(columns.collect())
}

/// Replaces the bare names of merged columns. In a subquery, a name may be that of one of its own columns.
struct Merged<'a> {
    visible: &'a [Visible],
    depth: usize,
}

impl Merged<'_> {
    fn resolve(&mut self, clause: &mut impl VisitMut) {
        let _ = clause.visit(self);
    }
}

impl VisitorMut for Merged<'_> {
    type Break = ();

    fn pre_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut ast::Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let (Expr::Identifier(name), 0) = (&*expr, self.depth)
            && let [only] = self.visible.iter().filter(|column| column.name == identifier(name)).collect::<Vec<_>>()[..]
            && only.is_merged
        {
            *expr = only.value.clone();
        }
        ControlFlow::Continue(())
    }
}
