//! Subqueries in expressions.

use datafusion::logical_expr::expr::{InSubquery, SetComparison, SetQuantifier};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, Operator, Subquery};

use super::expression::{Scope, unaliased};
use super::relation::Relation;
use super::{Generator, Operand, Sql, inexpressible};
use crate::Declined;

impl Generator<'_> {
    /// Grows with each use of an outer query's column, so that comparing it tells whether a part of the plan has any.
    pub(super) fn outer_references(&self) -> usize {
        self.outer.iter().map(|(_, references)| references).sum()
    }

    /// For a place where NULL counts as false.
    pub(super) fn condition(&mut self, predicate: &Expr, scope: &Scope) -> Sql {
        let part = |part| match unaliased(part) {
            Expr::InSubquery(test) => self.in_subquery(test, true, scope),
            other => self.boolean(other, scope),
        };
        Ok(split_conjunction(predicate).into_iter().map(part).collect::<Result<Vec<_>, _>>()?.join(" AND "))
    }

    pub(super) fn exists(&mut self, subquery: &Subquery, scope: &Scope) -> Sql {
        Ok(format!("EXISTS (SELECT 1 FROM {})", self.subquery(subquery, scope)?.from))
    }

    pub(super) fn scalar_subquery(&mut self, subquery: &Subquery, scope: &Scope) -> Sql {
        let (column, from) = self.one_column(subquery, scope)?;
        Ok(format!("(SELECT {column} FROM {from})"))
    }

    pub(super) fn in_subquery(&mut self, test: &InSubquery, is_condition: bool, scope: &Scope) -> Sql {
        let (value, (column, from)) = (self.operand(&test.expr, scope)?, self.one_column(&test.subquery, scope)?);
        let (equal, abilities) = (self.comparison(&value, Operator::Eq, &column)?, self.dialect.abilities());
        let not = if test.negated { "NOT " } else { "" };
        if (is_condition || abilities.null_aware_in) && (abilities.ordered_nan || !value.data_type.is_floating()) {
            return Ok(format!("({value} {not}IN (SELECT {column} FROM {from}))"));
        }
        Ok(format!("({not}{})", any_row(&equal, &value, &column, &from)))
    }

    pub(super) fn set_comparison(&mut self, test: &SetComparison, scope: &Scope) -> Sql {
        let (value, (column, from)) = (self.operand(&test.expr, scope)?, self.one_column(&test.subquery, scope)?);
        let holds = self.comparison(&value, test.op, &column)?;
        Ok(match test.quantifier {
            SetQuantifier::Any => any_row(&holds, &value, &column, &from),
            SetQuantifier::All => format!("(NOT {})", any_row(&format!("NOT {holds}"), &value, &column, &from)),
        })
    }

    fn subquery(&mut self, subquery: &Subquery, scope: &Scope) -> Result<Relation, Declined> {
        self.outer.push((scope.clone(), 0));
        let relation = self.relation(&subquery.subquery);
        self.outer.pop();
        relation
    }

    /// The column, and the FROM item that has it.
    fn one_column(&mut self, subquery: &Subquery, scope: &Scope) -> Result<(Operand, String), Declined> {
        let rows = self.subquery(subquery, scope)?;
        match (&rows.all_columns()?[..], &subquery.subquery.schema().fields()[..]) {
            ([column], [field]) => Ok((Operand::computed(column.clone(), field.data_type().clone()), rows.from)),
            _ => inexpressible("a subquery of several columns"),
        }
    }
}

/// True if a comparison of the two is for some row, and else NULL if it is NULL for some row.
fn any_row(comparison: &str, value: &Operand, column: &Operand, from: &str) -> String {
    let exists = |condition: &str| format!("EXISTS (SELECT 1 FROM {from} WHERE {condition})");
    let (matches, has_null, has_row) = (exists(comparison), exists(&format!("{column} IS NULL")), exists("true"));
    format!(
        "(CASE WHEN {matches} THEN true WHEN {has_null} OR ({value} IS NULL AND {has_row}) THEN NULL ELSE false END)"
    )
}
