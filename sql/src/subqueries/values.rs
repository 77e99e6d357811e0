//! The value of a subquery expression, from columns that are joined to the rows for which it is evaluated.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::alias::AliasGenerator;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{Column, Result, ScalarValue, internal_err};
use datafusion::functions_aggregate::expr_fn::{count, first_value, max, min};
use datafusion::logical_expr::expr::{SetComparison, SetQuantifier};
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, ExprSchemable, JoinType, LogicalPlan, LogicalPlanBuilder, Operator, binary_expr, lit,
    when,
};

use super::answers::or_empty;
use super::domain::{Domain, join};
use super::references::{has_subquery, subquery_of};
use super::unnest;
use crate::bind::unsupported;
use crate::functions;
use crate::plans::{balanced, columns, project};

/// Widens `outer`, which keeps its rows, and gives the expression to use in the place of `expr`.
pub(super) fn value(expr: &Expr, outer: &mut LogicalPlan, names: &AliasGenerator) -> Result<Expr> {
    let Some(plan) = subquery_of(expr).map(|subquery| &*subquery.subquery) else { return Ok(expr.clone()) };
    let mut evaluation = Evaluation { domain: Domain::of(plan, outer, names)?, plan, outer, names };
    let negated_if = |is_negated, test: Expr| if is_negated { !test } else { test };
    Ok(match expr {
        Expr::Exists(test) => negated_if(test.negated, evaluation.exists()?),
        Expr::InSubquery(test) => negated_if(test.negated, evaluation.any(&test.expr, Operator::Eq)?),
        Expr::SetComparison(SetComparison { expr, op, quantifier: SetQuantifier::Any, .. }) => {
            evaluation.any(expr, *op)?
        }
        Expr::SetComparison(test) if let Some(opposite) = test.op.negate() => !evaluation.any(&test.expr, opposite)?,
        Expr::SetComparison(test) => return unsupported(format_args!("{} with ALL", test.op)),
        _ => evaluation.scalar()?,
    })
}

struct Evaluation<'a> {
    plan: &'a LogicalPlan,
    domain: Domain<'a>,
    outer: &'a mut LogicalPlan,
    names: &'a AliasGenerator,
}

impl Evaluation<'_> {
    /// Joins `values` of `answers`, in which at most one row may fit an outer row. `equal_to` must match the first.
    fn attach(&mut self, answers: LogicalPlan, values: Vec<Expr>, equal_to: Option<&Expr>) -> Result<Vec<Expr>> {
        let names: Vec<Column> = values.iter().map(|_| self.domain.fresh()).collect();
        let values = values.into_iter().zip(&names).map(|(value, name)| value.alias(&name.name)).collect();
        let (answers, mut conditions) = self.domain.renamed(answers, values, self.outer, self.domain.outer_keys())?;
        let attached: Vec<Expr> = names.into_iter().map(Expr::from).collect();
        conditions.extend(equal_to.map(|value| value.clone().eq(attached[0].clone())));
        *self.outer = join(std::mem::take(self.outer), unnest(answers, self.names)?, JoinType::Left, conditions)?;
        Ok(attached)
    }

    /// Aggregates of the subquery's rows, which are NULL where it has none.
    fn summarize(&mut self, calls: Vec<Expr>) -> Result<Vec<Expr>> {
        let (rows, keys) = (self.domain.answer(self.plan)?.rows, self.domain.keys());
        let calls = calls.into_iter().map(|call| call.alias(self.domain.fresh().name)).collect();
        let summary = LogicalPlan::Aggregate(Aggregate::try_new(Arc::new(rows), keys.clone(), calls)?);
        let values = columns(&summary).split_off(keys.len());
        self.attach(summary, values, None)
    }

    fn distinct(&self, values: Vec<Expr>) -> Result<LogicalPlan> {
        let rows =
            project(self.domain.answer(self.plan)?.rows, values.into_iter().chain(self.domain.keys()).collect())?;
        Ok(LogicalPlan::Distinct(Distinct::All(Arc::new(rows))))
    }

    fn column(&self) -> Result<Expr> {
        columns(self.plan).pop().map_or_else(|| internal_err!("a subquery has no column"), Ok)
    }

    fn exists(&mut self) -> Result<Expr> {
        let found = match self.domain.rows {
            Some(_) => self.distinct(Vec::new())?,
            None => LogicalPlanBuilder::from(self.plan.clone()).limit(0, Some(1))?.build()?,
        };
        Ok(self.attach(found, vec![lit(true)], None)?.remove(0).is_not_null())
    }

    /// True if the comparison holds for some row. Otherwise NULL if a NULL left one of them open.
    fn any(&mut self, value: &Expr, operator: Operator) -> Result<Expr> {
        use Operator::*;
        let (column, data_type) = (self.column()?, self.column()?.get_type(self.plan.schema())?);
        let extremes = match operator {
            Eq => Vec::new(),
            Lt | LtEq => vec![max(column.clone())],
            Gt | GtEq => vec![min(column.clone())],
            NotEq => vec![min(column.clone()), max(column.clone())],
            other => return unsupported(format_args!("{other} with ANY or ALL")),
        };
        let mut summary = self.summarize([vec![count(lit(1i64)), count(column.clone())], extremes].concat())?;
        let holds = match summary.split_off(2) {
            extremes if operator != Eq => {
                let tests = extremes.into_iter().map(|extreme| binary_expr(value.clone(), operator, extreme));
                balanced(tests.collect(), Or)
            }
            _ => {
                let value = value.clone().cast_to(&data_type, self.outer.schema())?;
                self.attach(self.distinct(vec![column.clone()])?, vec![column], Some(&value))?.remove(0).is_not_null()
            }
        };
        let (rows, values) = (summary[0].clone(), summary[1].clone());
        let is_open = rows.clone().gt(lit(0i64)).and(value.clone().is_null().or(values.lt(rows)));
        when(holds, lit(true)).when(is_open, lit(ScalarValue::Boolean(None))).otherwise(lit(false))
    }

    fn scalar(&mut self) -> Result<Expr> {
        if let LogicalPlan::Projection(projection) = self.plan
            && let LogicalPlan::Aggregate(aggregate) = &*projection.input
            && let ([], [result]) = (&aggregate.group_expr[..], &projection.expr[..])
            && !has_subquery(result)
        {
            // The commonest form needs one join: its result is computed from the joined aggregates.
            let attached = self.attach(self.domain.groups(&projection.input)?, columns(&projection.input), None)?;
            let values = aggregate.aggr_expr.iter().zip(attached).map(|(call, value)| or_empty(call, value));
            let values: HashMap<Column, Expr> = aggregate.schema.columns().into_iter().zip(values).collect();
            return result
                .clone()
                .unalias()
                .transform_up(|part| match part {
                    Expr::Column(column) if let Some(value) = values.get(&column) => {
                        Ok(Transformed::yes(value.clone()))
                    }
                    Expr::OuterReferenceColumn(_, column) => Ok(Transformed::yes(column.into())),
                    other => Ok(Transformed::no(other)),
                })
                .data();
        }
        let (column, data_type) = (self.column()?, self.column()?.get_type(self.plan.schema())?);
        let mut summary = self.summarize(vec![first_value(column, Vec::new()), count(lit(1i64))])?;
        Ok(functions::single(summary.remove(0), summary.remove(0), data_type))
    }
}
