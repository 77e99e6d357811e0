//! Scans of Iceberg tables.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::logical_expr::TableScan;
use iceberg::spec::{NestedFieldRef, PrimitiveType};
use tidegate_lake::TableVersion;
use tidegate_lake::scan::FileTask;

use super::relation::{Relation, Selection};
use super::{Generator, inexpressible};
use crate::Declined;

/// What the SQL reads of one table.
pub(crate) struct TableRead {
    pub version: TableVersion,
    pub files: Vec<FileTask>,
    /// All primitive.
    pub columns: Vec<NestedFieldRef>,
}

impl Generator<'_> {
    pub(super) fn scan(&mut self, node: &TableScan) -> Result<Relation, Declined> {
        let Some(first) = self.plan.scan_of(node) else {
            return Err(Declined(format!("cannot read {}, which is not a scan of an Iceberg table", node.table_name)));
        };
        if !node.filters.is_empty() || node.fetch.is_some() {
            return inexpressible("a scan with filters of its own");
        }
        // A WITH query that is used twice has one table and two scans. What both need serves either.
        let scans: Vec<_> = self.plan.scans.iter().filter(|scan| Arc::ptr_eq(&scan.table, &first.table)).collect();
        let mut seen = HashSet::new();
        let files = scans.iter().flat_map(|scan| &scan.files.tasks).filter(|task| seen.insert(&task.data.path));
        let version = first.table.version.clone();
        let mut read = TableRead { version, files: files.cloned().collect(), columns: Vec::new() };

        let (mut names, mut selection) = (Vec::new(), Selection::default());
        for (index, output) in node.projected_schema.fields().iter().enumerate() {
            let position = node.projection.as_ref().map_or(index, |projection| projection[index]);
            let field = &first.table.version.schema.as_struct().fields()[position];
            let value = match field.field_type.as_primitive_type() {
                None | Some(PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs) => {
                    Err(Declined(format!("cannot read column {}, which is nested or in nanoseconds", field.name)))
                }
                Some(_) if scans.iter().any(|scan| scan.columns.contains(&position)) => {
                    let name = self.name('c');
                    read.columns.push(field.clone());
                    names.push(name.clone());
                    Ok(name)
                }
                Some(_) => self.typed("NULL", output.data_type()),
            };
            self.select(&mut selection, value);
        }
        let from = self.dialect.table(&read, &names)?;
        self.reads.push(read);
        Ok(self.derive(selection, &from))
    }
}
