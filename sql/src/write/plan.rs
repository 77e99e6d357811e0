//! A write, planned: what engines run and the router reasons about.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, LogicalPlan};
use tidegate_lake::TableVersion;
use tidegate_lake::write::Append;
use tidegate_model::{StatementKind, TableName};

use super::fixed_tables::Resolved;
use super::{Clause, Verb};
use crate::{QueryPlan, Scan};

#[derive(Debug)]
pub struct WritePlan {
    /// As it was when the write was planned.
    pub target: TableVersion,
    pub action: Action,
    pub(super) plan: QueryPlan,
}

#[derive(Debug)]
pub enum Action {
    /// INSERT or CREATE TABLE AS. The plan gives all the target's columns, in its order.
    Append(Append),
    Change(Box<Changes>),
}

/// Positions in the target, each with a value of that column's type.
pub type NewValues = Vec<(usize, Expr)>;

#[derive(Debug)]
pub struct Changes {
    pub verb: Verb,
    /// A scan of the target, under the name that the expressions use.
    pub target: Arc<LogicalPlan>,
    pub source: Option<Arc<LogicalPlan>>,
    /// WHERE, or MERGE's ON.
    pub condition: Option<Expr>,
    /// The first whose condition holds applies.
    pub matched: Vec<Clause<Expr, NewValues>>,
    /// These see only the source, and an INSERT among them gives every column.
    pub unmatched: Vec<Clause<Expr, NewValues>>,
    pub(super) others: Resolved,
}

impl WritePlan {
    pub fn append(append: Append, rows: QueryPlan) -> Self {
        Self { target: append.table.current(), action: Action::Append(append), plan: rows }
    }

    pub fn kind(&self) -> StatementKind {
        match &self.action {
            Action::Append(_) if self.creates_table() => StatementKind::Ddl,
            Action::Append(_) => StatementKind::Insert,
            Action::Change(changes) => changes.verb.kind(),
        }
    }

    pub fn creates_table(&self) -> bool {
        self.target.table.loaded.metadata_location.is_none()
    }

    pub fn table(&self) -> &TableName {
        &self.target.table.name
    }

    /// A query that reads what the write reads.
    pub fn plan(&self) -> &QueryPlan {
        &self.plan
    }

    pub fn scans(&self) -> &[Scan] {
        &self.plan.scans
    }

    /// Keeps the embedded engine from committing. False if it has already begun to.
    pub fn forbid_commit(&self) -> bool {
        match &self.action {
            Action::Append(append) => append.forbid_commit(),
            Action::Change(_) => true,
        }
    }
}
