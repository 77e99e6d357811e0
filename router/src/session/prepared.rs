//! Prepared statements. Those of `PREPARE` and those of the Postgres protocol share their names.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;
use futures::TryStreamExt;
use tidegate_model::{Error, ErrorKind, Result};
use tidegate_sql::text::Style;
use tidegate_sql::{ColumnType, Command, Statement, Target, convert, parse_text, to_error};

use super::{Session, too_many};
use crate::pipeline::Request;

#[derive(Debug, Default)]
pub(crate) struct Prepared {
    /// None for an empty query.
    pub statement: Option<Arc<Statement>>,
    /// The type in which the client sends each parameter, and the one in which the session takes it.
    pub parameters: Vec<(ColumnType, DataType)>,
    pub columns: Option<SchemaRef>,
    pub is_from_sql: bool,
}

impl Session {
    /// The unnamed one goes by the empty name, and makes way for the next.
    pub(crate) fn keep_prepared(&mut self, name: &str, prepared: Prepared) -> Result<()> {
        let mut all = self.shared.prepared.lock();
        if !name.is_empty() && all.contains_key(name) {
            return Err(ErrorKind::DuplicateStatement.error(format!("prepared statement \"{name}\" already exists")));
        }
        if !name.is_empty() {
            self.check_room_to_prepare(all.len() - usize::from(all.contains_key("")))?;
        }
        all.insert(name.to_owned(), Arc::new(prepared));
        Ok(())
    }

    pub(crate) fn check_room_to_prepare(&self, held: usize) -> Result<()> {
        match self.router.limits.prepared_statements {
            limit if held < limit => Ok(()),
            limit => Err(too_many(limit, "prepared statements").under("limits.prepared_statements")),
        }
    }

    pub(crate) fn prepared(&self, name: &str) -> Result<Arc<Prepared>> {
        let missing = || ErrorKind::UndefinedStatement.error(format!("prepared statement \"{name}\" does not exist"));
        self.shared.prepared.lock().get(name).cloned().ok_or_else(missing)
    }

    pub(crate) fn forget_prepared(&mut self, name: &str) {
        self.shared.prepared.lock().remove(name);
    }
}

impl Request {
    /// The values of an `EXECUTE`'s arguments, which this request's statement selects.
    pub(super) async fn arguments(&self) -> Result<Vec<ScalarValue>> {
        let Command::Query(query) = self.statement.command() else { return Ok(Vec::new()) };
        let plan = self.plan(query, Target::Client).await?;
        self.guards_within_reach().objection_to_arguments(&plan).map_or(Ok(()), Err)?;
        // It runs outside the guards' limits, so it must not be able to run long.
        if plan.analyzed.exists(|node| node.expressions().iter().try_fold(false, has_subquery)).map_err(to_error)? {
            return Err(Error::unsupported("a subquery in an argument of EXECUTE"));
        }
        let row = self
            .embedded()
            .run(&plan)
            .await?
            .try_filter(|batch| std::future::ready(batch.num_rows() > 0))
            .try_next()
            .await?;
        row.iter()
            .flat_map(|row| row.columns())
            .map(|column| ScalarValue::try_from_array(column, 0).map_err(to_error))
            .collect()
    }
}

fn has_subquery(is_found: bool, value: &Expr) -> datafusion::common::Result<bool> {
    let is_subquery = |part: &Expr| {
        Ok(matches!(part, Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_) | Expr::SetComparison(_)))
    };
    Ok(is_found || value.exists(is_subquery)?)
}

/// A number keeps the digits that it came with. Rounded to the scale of the column that it is compared with, it would
/// match the wrong rows.
pub(crate) fn as_parameter(value: &ScalarValue, taken_as: &DataType, style: &Style) -> Result<ScalarValue> {
    match value.try_as_str() {
        _ if value.is_null() => ScalarValue::try_new_null(taken_as).map_err(to_error),
        Some(Some(text)) => parse_text(text, taken_as, style),
        _ if value.data_type() == *taken_as || (taken_as.is_decimal() && value.data_type().is_numeric()) => {
            Ok(value.clone())
        }
        _ => ScalarValue::try_from_array(&convert(&value.to_array().map_err(to_error)?, taken_as, style)?, 0)
            .map_err(to_error),
    }
}
