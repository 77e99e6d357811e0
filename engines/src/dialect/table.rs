//! Scans of Iceberg tables.

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::logical_expr::TableScan;
use iceberg::spec::NestedFieldRef;
use tidegate_config::Mask;
use tidegate_lake::TableVersion;
use tidegate_lake::scan::{FileSet, redacted};

use super::relation::Relation;
use super::{Generator, inexpressible, list};
use crate::Declined;

/// What the SQL reads of one table.
pub(crate) struct TableRead {
    pub version: TableVersion,
    pub files: Arc<FileSet>,
    pub columns: Vec<NestedFieldRef>,
    /// For each column.
    pub types: Vec<DataType>,
}

impl TableRead {
    /// An engine reads a named snapshot in that snapshot's schema, so it is named only if the columns are the same there.
    pub(super) fn pinned_snapshot(&self) -> Option<i64> {
        let (snapshot, metadata) = (self.version.snapshot.as_ref()?, self.version.table.metadata());
        let schema = snapshot.schema_id().map_or(Some(metadata.current_schema()), |id| metadata.schema_by_id(id))?;
        let is_unchanged = |column: &NestedFieldRef| {
            let is_same = |then: &NestedFieldRef| then.name == column.name && then.field_type == column.field_type;
            schema.field_by_id(column.id).is_some_and(is_same)
        };
        self.columns.iter().all(is_unchanged).then_some(snapshot.snapshot_id())
    }
}

impl Generator<'_> {
    pub(super) fn scan(&mut self, node: &TableScan) -> Result<Relation, Declined> {
        let Some(scan) = self.plan.scan_of(node) else {
            return Err(Declined(format!("cannot read {}, which is not an Iceberg table", node.table_name)));
        };
        if !node.filters.is_empty() || node.fetch.is_some() {
            return inexpressible("a scan with filters of its own");
        }
        let (version, files) = (scan.table.stored().version.clone(), scan.files.clone());
        let mut read = TableRead { version, files, columns: Vec::new(), types: Vec::new() };

        let (mut names, mut columns, mut constants) = (Vec::new(), Vec::new(), String::new());
        for (index, output) in node.projected_schema.fields().iter().enumerate() {
            let position = node.projection.as_ref().map_or(index, |projection| projection[index]);
            let (field, data_type) =
                (scan.table.version.schema.as_struct().fields()[position].clone(), output.data_type());
            columns.push(match self.typed("NULL", data_type) {
                _ if has_nanoseconds(data_type) => {
                    Err(Declined(format!("cannot read column {}, which is in nanoseconds", field.name)))
                }
                Ok(_) if let Some(mask) = scan.table.mask(position).filter(|_| scan.columns.contains(&position)) => {
                    let Some(constant) = redacted(data_type).ok().filter(|_| *mask == Mask::Redact) else {
                        return Err(Declined(format!(
                            "cannot hash column {}, as the key stays in tidegate",
                            field.name
                        )));
                    };
                    let name = self.name('c');
                    constants += &format!(", {} AS {name}", self.dialect.literal(&constant)?);
                    Ok(name)
                }
                Ok(_) if scan.columns.contains(&position) => {
                    let name = self.name('c');
                    read.columns.push(field);
                    read.types.push(data_type.clone());
                    names.push(name.clone());
                    Ok(name)
                }
                // The result does not depend on it, so the files need not be fit to give it.
                null => null,
            });
        }
        let mut from = if read.files.tasks.is_empty() {
            let null = |(name, data_type)| Ok(format!(", {} AS {name}", self.typed("NULL", data_type)?));
            let nulls = names.iter().zip(&read.types).map(null).collect::<Result<String, Declined>>()?;
            let (table, row) = (self.name('t'), self.name('c'));
            format!("(SELECT {row}{nulls} FROM (VALUES (1)) AS {table}({row}) WHERE false)")
        } else {
            // Engines want at least one column.
            if names.is_empty() {
                names.push(self.name('c'));
            }
            self.dialect.table(&read, &names)?
        };
        if !constants.is_empty() {
            from = format!("(SELECT *{constants} FROM {from} AS {})", self.name('t'));
        }
        self.reads.push(read);
        Ok(Relation { from: format!("{from} AS {}", self.name('t')), columns, order: Vec::new() })
    }
}

/// `value AS name` for each column, or a constant under the one name of a read without columns.
pub(super) fn select_list(values: Vec<String>, names: &[String]) -> String {
    let values = values.into_iter().chain(["1".into()]);
    list(values.zip(names).map(|(value, name)| format!("{value} AS {name}")))
}

/// Whether the type, or any part of it, passes the test.
pub(super) fn holds(data_type: &DataType, test: &dyn Fn(&DataType) -> bool) -> bool {
    match data_type {
        DataType::List(inner) | DataType::Map(inner, _) => holds(inner.data_type(), test),
        DataType::Struct(fields) => fields.iter().any(|field| holds(field.data_type(), test)),
        scalar => test(scalar),
    }
}

fn has_nanoseconds(data_type: &DataType) -> bool {
    holds(data_type, &|part| matches!(part, DataType::Timestamp(TimeUnit::Nanosecond, _)))
}
