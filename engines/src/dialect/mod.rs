//! SQL for other engines, generated from the analyzed plan.
//!
//! The contract: the SQL gives the plan's values, or the plan is declined with the reason. Only what is known to agree
//! is written, so a new function or plan node is declined until someone adds it here and to the tests that compare
//! engines. Every name in the SQL is generated (`c1`, `t2`) and used once, so none can shadow another, and users' text
//! appears only in literals.
//!
//! The files here write what engines share. A [`Dialect`] writes the rest.

mod aggregate;
mod duckdb;
mod expression;
mod join;
mod relation;
mod table;

use std::fmt::Display;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator;
use tidegate_sql::QueryPlan;

use crate::Declined;
pub(crate) use duckdb::DuckDbDialect;
use expression::Scope;
pub(crate) use table::TableRead;

/// SQL that is safe to embed as it is, or why there is none.
type Sql = Result<String, Declined>;

/// Each method that writes a value gives it exactly the engine's type for `result`.
pub(crate) trait Dialect {
    fn type_name(&self, data_type: &DataType) -> Sql;

    fn literal(&self, value: &ScalarValue) -> Sql;

    fn cast(&self, value: &Operand, result: &DataType, rules: CastRules) -> Sql;

    /// Any operator but the comparisons, AND and OR.
    fn operator(&self, left: &Operand, operator: Operator, right: &Operand, result: &DataType) -> Sql;

    fn function(&self, name: &str, arguments: &[Operand], result: &DataType) -> Sql;

    /// In the pattern, a backslash escapes the character that always follows it.
    fn like(&self, value: &Operand, pattern: &str, ignore_case: bool) -> Sql;

    /// A FROM item that calls `read.columns` by these names.
    fn table(&self, read: &TableRead, names: &[String]) -> Sql;

    /// A column of the result, in a form that Arrow can cast to `data_type`.
    fn output(&self, column: &str, data_type: &DataType) -> String;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum CastRules {
    /// The casts that type coercion inserts.
    Arrow,
    Postgres,
}

pub(crate) struct Operand {
    sql: String,
    data_type: DataType,
    constant: Option<ScalarValue>,
}

impl Operand {
    fn text(&self) -> Option<&str> {
        self.constant.as_ref()?.try_as_str()?
    }

    fn integer(&self) -> Option<i64> {
        integer(self.constant.as_ref()?)
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.sql)
    }
}

pub(crate) struct Query {
    pub sql: String,
    pub reads: Vec<TableRead>,
}

pub(crate) fn generate(plan: &QueryPlan, dialect: &dyn Dialect) -> Result<Query, Declined> {
    let mut generator =
        Generator { plan, dialect, names: 0, outer: Vec::new(), outer_references: 0, reads: Vec::new() };
    let relation = generator.relation(&plan.analyzed)?;
    let columns = relation.all_columns()?;
    if columns.is_empty() {
        return inexpressible("a result without columns");
    }
    let fields = plan.analyzed.schema().fields();
    let columns = list(columns.iter().zip(fields).map(|(column, field)| dialect.output(column, field.data_type())));
    let sql = format!("SELECT {columns} FROM {}{}", relation.from, relation.order_by());
    Ok(Query { sql, reads: generator.reads })
}

struct Generator<'a> {
    plan: &'a QueryPlan,
    dialect: &'a dyn Dialect,
    names: usize,
    /// The queries around the subquery that is being written, outermost first.
    outer: Vec<Scope>,
    /// Grows with each correlated column, so that comparing it tells whether a part of the plan has any.
    outer_references: usize,
    reads: Vec<TableRead>,
}

impl Generator<'_> {
    fn name(&mut self, prefix: char) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn typed(&self, sql: impl Display, data_type: &DataType) -> Sql {
        Ok(format!("CAST({sql} AS {})", self.dialect.type_name(data_type)?))
    }
}

fn inexpressible<T>(what: impl Display) -> Result<T, Declined> {
    Err(Declined(format!("cannot express {what}")))
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

fn integer(value: &ScalarValue) -> Option<i64> {
    match value.data_type().is_integer().then(|| value.cast_to(&DataType::Int64))? {
        Ok(ScalarValue::Int64(value)) => value,
        _ => None,
    }
}
