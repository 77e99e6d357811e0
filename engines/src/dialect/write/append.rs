//! INSERT and CREATE TABLE AS. Both engines stage a new table, so that it appears with all its rows or not at all.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use datafusion::logical_expr::LogicalPlan;
use iceberg::spec::{PrimitiveType, SortDirection, TableMetadata, Transform, Type};
use tidegate_config::EngineKind;
use tidegate_lake::types::query_schema;
use tidegate_sql::{NewValues, WritePlan, without_subqueries};

use super::super::{Generator, Sql, inexpressible, list};
use crate::Declined;

/// Spark takes these for settings of its own, and does not store them as they are.
const SPARK_RESERVED: [&str; 6] = ["location", "provider", "owner", "external", "path", "identifier-fields"];

impl Generator<'_> {
    pub(super) fn append(&mut self, write: &WritePlan, name: &str) -> Sql {
        let rows = &write.plan().analyzed;
        self.append_rows(write, name, rows).or_else(|declined| {
            let joined = without_subqueries(rows.clone()).map_err(|_| declined)?;
            self.reads.clear();
            self.append_rows(write, name, &joined)
        })
    }

    fn append_rows(&mut self, write: &WritePlan, name: &str, rows: &LogicalPlan) -> Sql {
        let (LogicalPlan::Projection(rows), Ok(columns)) = (rows, query_schema(&write.target.schema)) else {
            return inexpressible("this source of rows");
        };
        let (input, scope) = self.input(&rows.input)?;
        if !write.creates_table() {
            let values: NewValues = rows.expr.iter().cloned().enumerate().collect();
            let (names, values): (Vec<_>, Vec<_>) =
                self.new_values(&write.target, &values, &scope)?.into_iter().unzip();
            return Ok(format!("INSERT INTO {name} ({}) SELECT {} FROM {}", list(names), list(values), input.from));
        }
        let mut items = Vec::new();
        for (value, column) in rows.expr.iter().zip(columns.fields()) {
            let mut sql = self.value(value, &scope)?;
            if scope.type_of(value)? == DataType::Int16 {
                sql = self.typed(sql, column.data_type())?;
            }
            let (sql, name) = (self.dialect.stored(&sql, column.data_type())?, self.dialect.identifier(column.name())?);
            items.push(format!("{sql} AS {name}"));
        }
        let table = write.target.table.metadata();
        self.check_columns(table)?;
        let options = match self.dialect.kind() {
            EngineKind::Trino => trino_options(table)?,
            _ => self.spark_options(table)?,
        };
        Ok(format!("CREATE TABLE {name} {options} AS SELECT {} FROM {}", list(items), input.from))
    }

    /// The table must have the columns that the embedded engine would give it.
    fn check_columns(&self, table: &TableMetadata) -> Result<(), Declined> {
        use PrimitiveType::{Time, TimestampNs, TimestamptzNs, Uuid};
        let (is_trino, mut names) = (self.dialect.kind() == EngineKind::Trino, HashSet::new());
        for column in table.current_schema().as_struct().fields() {
            let folded = column.name.to_lowercase();
            if (is_trino && folded != column.name) || !names.insert(folded) {
                return Err(Declined(format!("cannot create the column {}, as it ignores case", column.name)));
            }
            let is_kept = match &*column.field_type {
                Type::Primitive(Time | Uuid) => is_trino,
                Type::Primitive(primitive) => !matches!(primitive, TimestampNs | TimestamptzNs),
                _ => false,
            };
            if !is_kept {
                return Err(Declined(format!(
                    "cannot create the column {} of type {}",
                    column.name, column.field_type
                )));
            }
        }
        Ok(())
    }

    fn spark_options(&self, table: &TableMetadata) -> Sql {
        if !table.default_sort_order().is_unsorted() {
            return Err(Declined("cannot give a new table a sort order".into()));
        }
        let mut terms = Vec::new();
        for field in table.default_partition_spec().fields() {
            let column = self.dialect.identifier(column_name(table, field.source_id)?)?;
            terms.push(match field.transform {
                Transform::Identity => column,
                Transform::Bucket(count) => format!("bucket({count}, {column})"),
                Transform::Truncate(width) => format!("truncate({width}, {column})"),
                by_time => format!("{by_time}s({column})"),
            });
        }
        let mut properties = vec![format!("'format-version' = '{}'", table.format_version() as u8)];
        for (key, value) in table.properties() {
            if SPARK_RESERVED.contains(&key.to_lowercase().as_str()) {
                return Err(Declined(format!("cannot give a new table the property {key}")));
            }
            properties.push(format!("{} = {}", plain_text(key)?, plain_text(value)?));
        }
        properties.sort();
        let partitioning = if terms.is_empty() { String::new() } else { format!(" PARTITIONED BY ({})", list(terms)) };
        Ok(format!("USING iceberg{partitioning} TBLPROPERTIES ({})", list(properties)))
    }
}

fn trino_options(table: &TableMetadata) -> Sql {
    let version = table.format_version() as u8;
    if version > 2 || !table.properties().is_empty() {
        return Err(Declined("cannot give a new table Iceberg properties, or a format version above 2".into()));
    }
    let column = |id| Ok::<_, Declined>(format!("\"{}\"", column_name(table, id)?.replace('"', "\"\"")));
    let partition_term = |field: &iceberg::spec::PartitionField| {
        let column = column(field.source_id)?;
        plain_text(&match field.transform {
            Transform::Identity => column,
            Transform::Bucket(count) => format!("bucket({column}, {count})"),
            Transform::Truncate(width) => format!("truncate({column}, {width})"),
            by_time => format!("{by_time}({column})"),
        })
    };
    let sort_term = |field: &iceberg::spec::SortField| match (field.transform, field.direction) {
        (Transform::Identity, SortDirection::Ascending) => {
            plain_text(&format!("{} ASC NULLS FIRST", column(field.source_id)?))
        }
        (Transform::Identity, _) => plain_text(&format!("{} DESC NULLS LAST", column(field.source_id)?)),
        _ => Err(Declined("cannot sort a new table by a transform".into())),
    };
    let partitioning =
        table.default_partition_spec().fields().iter().map(partition_term).collect::<Result<Vec<_>, _>>()?;
    let sorted_by = table.default_sort_order().fields.iter().map(sort_term).collect::<Result<Vec<_>, _>>()?;
    let (partitioning, sorted_by) = (list(partitioning), list(sorted_by));
    Ok(format!(
        "WITH (format = 'PARQUET', format_version = {version}, partitioning = ARRAY[{partitioning}], sorted_by = ARRAY[{sorted_by}])"
    ))
}

fn column_name(table: &TableMetadata, id: i32) -> Result<&str, Declined> {
    table.current_schema().name_by_field_id(id).map_or_else(|| inexpressible("this layout"), Ok)
}

/// Options take bare literals, and no expression that could spell an awkward character.
fn plain_text(text: &str) -> Sql {
    if text.contains(|c: char| c.is_control() || matches!(c, '\'' | '\\' | '$')) {
        return inexpressible("a table option that holds a quote, a backslash or a dollar sign");
    }
    Ok(format!("'{text}'"))
}
