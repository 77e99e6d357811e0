//! A query, planned: what engines run and the router reasons about.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::DefaultTableSource;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, Volatility};
use tidegate_lake::scan::{FileSet, IcebergTable};
use tidegate_model::{ScanSize, TableAccess};

/// The binder turns these into constants, so only the text shows them.
const CLOCK_WORDS: [&str; 9] = [
    "now",
    "current_date",
    "current_time",
    "current_timestamp",
    "localtime",
    "localtimestamp",
    "transaction_timestamp",
    "statement_timestamp",
    "clock_timestamp",
];

#[derive(Debug)]
pub struct QueryPlan {
    /// Typed, with every cast explicit, and still in the shape that the query was written in. SQL is generated from it.
    pub analyzed: LogicalPlan,
    pub optimized: LogicalPlan,
    /// The result as the client sees it: PostgreSQL's names, which may repeat, and its types.
    pub schema: SchemaRef,
    /// One for each mention of an Iceberg table.
    pub scans: Vec<Scan>,
    /// Whether it asks about the catalog or the session, which no other engine knows.
    pub is_about_system: bool,
}

#[derive(Debug)]
pub struct Scan {
    pub table: Arc<IcebergTable>,
    /// What pruning left. Rows in other files cannot change the result.
    pub files: Arc<FileSet>,
    /// Of those files, once for each time that the plan scans them.
    pub bytes: u64,
    /// The positions of the columns that the result depends on.
    pub columns: Vec<usize>,
    pub access: TableAccess,
}

impl QueryPlan {
    /// None for a table that is not in the lake, such as a `tidegate` view.
    pub fn scan_of(&self, node: &TableScan) -> Option<&Scan> {
        let table = iceberg_table(node)?;
        self.scans.iter().find(|scan| std::ptr::eq(&*scan.table, table))
    }

    pub fn is_recursive(&self) -> bool {
        let stop_at_it = |node: &LogicalPlan| match node {
            LogicalPlan::RecursiveQuery(_) => Ok(TreeNodeRecursion::Stop),
            _ => Ok(TreeNodeRecursion::Continue),
        };
        !matches!(self.optimized.apply_with_subqueries(stop_at_it), Ok(TreeNodeRecursion::Continue))
    }

    /// Whether it reads nothing but Iceberg snapshots, and calls only functions that always give the same.
    pub fn is_repeatable(&self, text: &str) -> bool {
        let mut words = text.split(|c: char| !c.is_alphanumeric() && c != '_');
        let reads_clock = words.any(|word| CLOCK_WORDS.iter().any(|clock| word.eq_ignore_ascii_case(clock)));
        let stop_if = |is_found: bool| if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue };
        let varies = |expr: &Expr| {
            Ok(matches!(expr, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable))
        };
        let walk = self.analyzed.apply_with_subqueries(|node| match node {
            LogicalPlan::TableScan(scan) => Ok(stop_if(self.scan_of(scan).is_none())),
            node => node.apply_expressions(|expr| expr.exists(varies).map(stop_if)),
        });
        !reads_clock && !self.is_about_system && matches!(walk, Ok(TreeNodeRecursion::Continue))
    }

    /// Its one row, if the optimiser has left nothing to run.
    pub fn constants(&self) -> Option<Vec<&ScalarValue>> {
        let LogicalPlan::Projection(projection) = &self.optimized else { return None };
        let is_one_row = matches!(&*projection.input, LogicalPlan::EmptyRelation(input) if input.produce_one_row);
        let values = projection.expr.iter().map(|expr| match expr {
            Expr::Alias(alias) => alias.expr.as_literal(),
            expr => expr.as_literal(),
        });
        values.collect::<Option<Vec<_>>>().filter(|row| is_one_row && !row.is_empty() && self.scans.is_empty())
    }

    pub fn scanned(&self) -> ScanSize {
        self.scans.iter().map(|scan| scan.files.size).sum()
    }
}

pub(crate) fn iceberg_table(node: &TableScan) -> Option<&IcebergTable> {
    node.source.downcast_ref::<DefaultTableSource>()?.table_provider.downcast_ref()
}
