//! Scans of Iceberg tables.

use std::sync::Arc;

use datafusion::logical_expr::TableScan;
use iceberg::spec::{NestedFieldRef, PrimitiveType};
use tidegate_lake::TableVersion;
use tidegate_lake::scan::FileSet;

use super::relation::{Relation, Selection};
use super::{Generator, inexpressible};
use crate::Declined;

/// What the SQL reads of one table.
pub(crate) struct TableRead {
    pub version: TableVersion,
    pub files: Arc<FileSet>,
    /// All primitive.
    pub columns: Vec<NestedFieldRef>,
}

impl Generator<'_> {
    pub(super) fn scan(&mut self, node: &TableScan) -> Result<Relation, Declined> {
        let Some(scan) = self.plan.scan_of(node) else {
            return Err(Declined(format!("cannot read {}, which is not an Iceberg table", node.table_name)));
        };
        if !node.filters.is_empty() || node.fetch.is_some() {
            return inexpressible("a scan with filters of its own");
        }
        let version = &scan.table.version;
        let mut read = TableRead { version: version.clone(), files: scan.files.clone(), columns: Vec::new() };

        let (mut names, mut selection) = (Vec::new(), Selection::default());
        for (index, output) in node.projected_schema.fields().iter().enumerate() {
            let position = node.projection.as_ref().map_or(index, |projection| projection[index]);
            let field = &version.schema.as_struct().fields()[position];
            let value = match field.field_type.as_primitive_type() {
                None | Some(PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs) => {
                    Err(Declined(format!("cannot read column {}, which is nested or in nanoseconds", field.name)))
                }
                Some(_) if scan.columns.contains(&position) => {
                    let name = self.name('c');
                    read.columns.push(field.clone());
                    names.push(name.clone());
                    Ok(name)
                }
                // The result does not depend on it, so the files need not be fit to give it.
                Some(_) => self.typed("NULL", output.data_type()),
            };
            self.select(&mut selection, value);
        }
        let from = self.dialect.table(&read, &names)?;
        self.reads.push(read);
        Ok(self.derive(selection, &from))
    }
}
