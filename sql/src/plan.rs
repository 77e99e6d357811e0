//! A query, planned: what engines run and the router reasons about.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::DefaultTableSource;
use datafusion::logical_expr::{LogicalPlan, TableScan};
use tidegate_lake::scan::{FileSet, IcebergTable};
use tidegate_model::{ScanSize, TableAccess};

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

    pub fn scanned(&self) -> ScanSize {
        self.scans.iter().map(|scan| scan.files.size).sum()
    }
}

pub(crate) fn iceberg_table(node: &TableScan) -> Option<&IcebergTable> {
    node.source.downcast_ref::<DefaultTableSource>()?.table_provider.downcast_ref()
}
