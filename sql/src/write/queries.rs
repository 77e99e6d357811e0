//! The queries that stand for a change of rows, put together from its own syntax.

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{
    self, Expr, JoinConstraint, JoinOperator, SelectItem, SetExpr, TableFactor, TableWithJoins,
};

use super::change::WrittenClause;
use super::{RowChange, Verb};
use crate::Query;
use crate::bind::syntax::build::{self, boolean};

impl RowChange {
    /// `items` for each pair of rows that the condition makes. Source rows that may be inserted stay, or pruning
    /// would leave out their files.
    pub(super) fn over_pairs(&self, items: Vec<Expr>) -> SetExpr {
        let pairs = |operator| TableWithJoins {
            relation: self.target.clone(),
            joins: self.source.clone().map(|source| join(operator, source)).into_iter().collect(),
        };
        match self.condition.clone() {
            Some(on) if !self.unmatched.is_empty() => {
                select(items, pairs(JoinOperator::RightOuter(JoinConstraint::On(on))), None)
            }
            condition => select(items, pairs(JoinOperator::CrossJoin(JoinConstraint::None)), condition),
        }
    }

    /// Only MERGE asks for it, and that always has a source.
    pub(super) fn over_source(&self, items: Vec<Expr>) -> SetExpr {
        select(items, alone(self.source.as_ref().unwrap_or(&self.target).clone()), None)
    }

    pub(super) fn query(&self, body: SetExpr) -> Query {
        Query(query(self.with.clone(), body), None)
    }

    /// Every expression in one query, to infer the parameters' types from.
    pub(super) fn whole(&self, matched: Vec<Expr>, unmatched: Vec<Expr>) -> Query {
        let mut from = alone(derived(self.over_pairs(matched), "pairs"));
        if !self.unmatched.is_empty() {
            let source = derived(self.over_source(unmatched), "source");
            from.joins.push(join(JoinOperator::CrossJoin(JoinConstraint::None), source));
        }
        self.query(select(Vec::new(), from, None))
    }

    /// The number in the command tag, if the statement succeeds on the same tables.
    pub(super) fn count(&self) -> Query {
        let partners = |table: &TableFactor, negated| Expr::Exists {
            subquery: query(None, select(Vec::new(), alone(table.clone()), self.condition.clone())),
            negated,
        };
        let rows_of = |table: &TableFactor, condition| select(Vec::new(), alone(table.clone()), condition);
        let rows = match &self.source {
            None => rows_of(&self.target, self.condition.clone()),
            Some(source) if self.verb != Verb::Merge => rows_of(&self.target, Some(partners(source, false))),
            Some(source) => {
                let on = self.condition.clone().unwrap_or(boolean(true));
                let mut pairs = alone(self.target.clone());
                pairs.joins.push(join(JoinOperator::Inner(JoinConstraint::On(on.clone())), source.clone()));
                let changed = select(Vec::new(), pairs, Some(case(vec![(on, acts(&self.matched))])));
                let inserted =
                    build::binary(partners(&self.target, true), ast::BinaryOperator::And, acts(&self.unmatched));
                SetExpr::SetOperation {
                    left: Box::new(changed),
                    op: ast::SetOperator::Union,
                    set_quantifier: ast::SetQuantifier::All,
                    right: Box::new(rows_of(source, Some(inserted))),
                }
            }
        };
        let count = build::call("count".into(), [boolean(true)]);
        self.query(select(vec![count], alone(derived(rows, "changed")), None))
    }
}

fn acts(clauses: &[WrittenClause]) -> Expr {
    case(clauses.iter().map(|c| (c.condition.clone().unwrap_or(boolean(true)), boolean(c.acts()))).collect())
}

fn case(branches: Vec<(Expr, Expr)>) -> Expr {
    if branches.is_empty() {
        return boolean(false);
    }
    Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: branches.into_iter().map(|(condition, result)| ast::CaseWhen { condition, result }).collect(),
        else_result: Some(Box::new(boolean(false))),
    }
}

/// A scalar subquery for each column of a subquery. None if they might not all come from the same row.
pub(super) fn each_column(subquery: &ast::Query) -> Option<Vec<Expr>> {
    let items = &subquery.body.as_select()?.projection;
    let is_plain = |item: &SelectItem| matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. });
    let picks_rows = subquery.limit_clause.is_some()
        || subquery.fetch.is_some()
        || matches!(subquery.body.as_select()?.distinct, Some(ast::Distinct::On(_)));
    if !items.iter().all(is_plain) || (picks_rows && items.len() > 1) {
        return None;
    }
    let names: Vec<_> = (0..items.len()).map(|position| ast::Ident::new(format!("c{position}"))).collect();
    let column = |name: &ast::Ident| {
        let mut rows = derived(SetExpr::Query(Box::new(subquery.clone())), "row");
        if let TableFactor::Derived { alias: Some(alias), .. } = &mut rows {
            let column = |name: &ast::Ident| ast::TableAliasColumnDef { name: name.clone(), data_type: None };
            alias.columns = names.iter().map(column).collect();
        }
        Expr::Subquery(query(None, select(vec![Expr::Identifier(name.clone())], alone(rows), None)))
    };
    Some(names.iter().map(column).collect())
}

/// A FROM list as one item.
pub(super) fn joined(from: Vec<TableWithJoins>) -> Option<TableFactor> {
    let nested = |item: TableWithJoins| match item.joins.is_empty() {
        true => item.relation,
        false => TableFactor::NestedJoin { table_with_joins: Box::new(item), alias: None },
    };
    let mut items = from.into_iter().map(nested);
    let relation = items.next()?;
    let joins = items.map(|item| join(JoinOperator::CrossJoin(JoinConstraint::None), item)).collect();
    Some(nested(TableWithJoins { relation, joins }))
}

fn join(join_operator: JoinOperator, relation: TableFactor) -> ast::Join {
    ast::Join { relation, global: false, join_operator }
}

fn alone(relation: TableFactor) -> TableWithJoins {
    TableWithJoins { relation, joins: Vec::new() }
}

pub(super) fn table(name: ast::ObjectName, known_as: ast::Ident) -> TableFactor {
    build::table(name, Some(build::alias(known_as)))
}

fn derived(body: SetExpr, name: &str) -> TableFactor {
    build::derived(build::query(body), Some(build::alias(name.into())))
}

pub(crate) fn query(with: Option<ast::With>, body: SetExpr) -> Box<ast::Query> {
    Box::new(ast::Query { with, ..build::query(body) })
}

fn select(mut items: Vec<Expr>, from: TableWithJoins, selection: Option<Expr>) -> SetExpr {
    if items.is_empty() {
        items.push(boolean(true));
    }
    let named = |(position, expr)| SelectItem::ExprWithAlias {
        expr,
        alias: build::quoted(&format!("written value {position}")),
    };
    let mut select = build::select_all(from.relation.clone());
    (select.projection, select.from) = (items.into_iter().enumerate().map(named).collect(), vec![from]);
    select.selection = selection;
    SetExpr::Select(select)
}
