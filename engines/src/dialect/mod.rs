//! SQL for other engines, generated from the analyzed plan.
//!
//! The contract: the SQL gives the plan's values, or the plan is declined with the reason. Only what is known to agree
//! is written, so a new function or plan node is declined until someone adds it here and to the corpus that compares
//! engines. Every name in the SQL is generated (`c1`, `t2`) and defined once, so none can shadow another, and users'
//! text appears only in literals and quoted identifiers.
//!
//! The files here write a query's structure. Its operators and functions come from tables of [rules](rule): the
//! [`Dialect`]'s own, and then the [`standard`] ones.

mod aggregate;
mod catalog_table;
mod duckdb;
mod expression;
mod grouping;
mod join;
mod literal;
mod pattern;
mod raise;
mod relation;
mod restore;
mod rule;
mod spark;
mod standard;
mod subquery;
mod table;
mod template;
mod trino;
mod types;
mod window;
mod write;

use std::fmt::Display;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use futures::StreamExt;
use tidegate_config::EngineKind;
use tidegate_lake::TableVersion;
use tidegate_sql::QueryPlan;

use crate::{Answer, Batches, Declined, Work};
pub(crate) use duckdb::DuckDbDialect;
use expression::Scope;
pub(crate) use raise::raised;
use rule::Rule;
pub(crate) use spark::SparkDialect;
pub(crate) use table::TableRead;
pub(crate) use trino::TrinoDialect;

/// SQL that is safe to embed as it is, or why there is none.
type Sql = Result<String, Declined>;

pub(crate) trait Dialect {
    fn kind(&self) -> EngineKind;

    fn abilities(&self) -> Abilities;

    /// The engine's macros, and the rules in which it departs from the standard ones.
    fn rules(&self) -> &'static [Rule];

    /// A template that depends on more than a signature can say, such as the digits of decimals. It precedes all rules.
    fn special_rule(&self, name: &str, arguments: &[Operand], result: &DataType) -> Option<Sql>;

    fn quote(&self, text: &str) -> Sql;

    fn identifier(&self, name: &str) -> Sql;

    /// A FROM item that calls `read.columns` by these names.
    fn table(&self, read: &TableRead, names: &[String]) -> Sql;

    /// The name by which a statement writes to the table.
    fn target(&self, table: &TableVersion) -> Sql;

    /// A table's column, as generated SQL holds values of its type.
    fn column(&self, reference: &str, _: &DataType) -> Sql {
        Ok(reference.to_owned())
    }

    /// A generated value, as a table's column takes it.
    fn stored(&self, value: &str, _: &DataType) -> Sql {
        Ok(value.to_owned())
    }
}

/// The parts of a query's structure that not all engines have, or have right.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Abilities {
    /// `IN (subquery)` gives NULL where it should, and not only as a condition of WHERE.
    null_aware_in: bool,
    /// NaN equals itself and is above every number.
    ordered_nan: bool,
    /// The empty grouping set gives its row even without input.
    empty_grouping_set: bool,
    /// AND and OR stop at the first operand that decides them, as in `n = 0 OR total / n > 1`.
    short_circuits: bool,
    groups_frames: bool,
    offset_before_limit: bool,
}

#[derive(Clone)]
pub(crate) struct Operand {
    /// Needs no brackets.
    sql: String,
    data_type: DataType,
    constant: Option<ScalarValue>,
}

impl Operand {
    fn computed(sql: String, data_type: DataType) -> Self {
        Self { sql, data_type, constant: None }
    }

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

pub(crate) struct Generated {
    pub sql: String,
    pub reads: Vec<TableRead>,
    /// Whether a catalog's engine is told each table's planned snapshot.
    pub is_pinned: bool,
    schema: SchemaRef,
}

impl Generated {
    /// The engine's rows, in the plan's types.
    pub fn rows(&self, batches: Batches) -> Answer {
        let schema = self.schema.clone();
        let batches = batches.map(move |batch| restore::batch(&batch?, &schema)).boxed();
        Answer::Rows { schema: self.schema.clone(), batches }
    }
}

pub(crate) fn generate(work: &Work, dialect: &dyn Dialect) -> Result<Generated, Declined> {
    let plan = work.plan().ok_or_else(|| Declined("does not take SQL in another engine's dialect".into()))?;
    let mut generator = Generator { plan, dialect, names: 0, outer: Vec::new(), reads: Vec::new() };
    let sql = if let Work::Write(write) = work { generator.write(write) } else { generator.query() }?;
    let is_pinned = generator.reads.iter().all(|read| read.files.tasks.is_empty() || read.pinned_snapshot().is_some());
    Ok(Generated { sql, reads: generator.reads, is_pinned, schema: Arc::clone(&plan.schema) })
}

struct Generator<'a> {
    plan: &'a QueryPlan,
    dialect: &'a dyn Dialect,
    names: usize,
    /// The queries around the subquery that is being written, outermost first, each with a count of references to it.
    outer: Vec<(Scope, usize)>,
    reads: Vec<TableRead>,
}

impl Generator<'_> {
    fn query(&mut self) -> Sql {
        let relation = match self.relation(&self.plan.analyzed) {
            // Engines plan their own subqueries better, so these become joins only if they must.
            Err(declined) => {
                let joined = tidegate_sql::without_subqueries(self.plan.analyzed.clone()).map_err(|_| declined)?;
                self.reads.clear();
                self.relation(&joined)
            }
            as_written => as_written,
        }?;
        let columns = relation.all_columns()?;
        if columns.is_empty() {
            return inexpressible("a result without columns");
        }
        let columns = list(columns.iter().map(|column| format!("{column} AS {}", self.name('c'))));
        Ok(format!("SELECT {columns} FROM {}{}", relation.from, relation.order_by()))
    }

    fn name(&mut self, prefix: char) -> String {
        self.names += 1;
        format!("{prefix}{}", self.names)
    }

    fn typed(&self, sql: impl Display, data_type: &DataType) -> Sql {
        self.dialect.typed(sql, data_type)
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

/// Standard SQL's quoting, of text or of a name.
fn quoted(text: &str, mark: char) -> Sql {
    if text.contains('\0') {
        return inexpressible("text with a zero byte");
    }
    Ok(format!("{mark}{}{mark}", text.replace(mark, &format!("{mark}{mark}"))))
}
