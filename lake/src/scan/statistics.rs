//! Manifest statistics in DataFusion's form.
//!
//! DataFusion answers `min`, `max` and `count` from exact statistics, and turns a column whose exact bounds are equal
//! into a literal. So "exact" is claimed only where acting on it is right.

use arrow::datatypes::{DataType, Schema};
use datafusion::common::stats::Precision;
use datafusion::common::{ColumnStatistics, ScalarValue, Statistics};
use iceberg::spec::Transform;
use tidegate_model::{ErrorKind, Result, Value};

use super::{FileTask, ReadSchema};
use crate::manifest::{Content, FileEntry};
use crate::values;

impl ReadSchema {
    /// The value that the file's partition gives the whole column, which the file itself may then lack.
    pub fn partition_constant<'a>(&self, file: &'a FileEntry, field_id: i32) -> Option<&'a Option<Value<'static>>> {
        let fields = self.table.spec(file.partition.spec_id).ok().filter(|_| file.content == Content::Data)?.fields();
        let position =
            fields.iter().position(|field| field.source_id == field_id && field.transform == Transform::Identity)?;
        file.partition.values.get(position)
    }

    pub(super) fn constant_scalar(
        &self,
        file: &FileEntry,
        field_id: i32,
        data_type: &DataType,
    ) -> Result<Option<ScalarValue>> {
        let scalar = match self.partition_constant(file, field_id) {
            None => return Ok(None),
            Some(None) => ScalarValue::try_new_null(data_type).ok(),
            Some(Some(value)) => values::to_scalar(value, data_type),
        };
        let mistyped =
            || ErrorKind::Corrupt.error(format!("a partition value of {} is not of its column's type", file.path));
        scalar.map(Some).ok_or_else(mistyped)
    }

    /// For one file, so that DataFusion fills in partition constants, and skips the file by a join's or a top-k's filter.
    pub(super) fn file_statistics(&self, file: &FileEntry, columns: &Schema, used: &[usize]) -> Result<Statistics> {
        let mut statistics = Statistics::new_unknown(columns).with_num_rows(Precision::Exact(file.rows as usize));
        for index in used {
            let (id, data_type) = (self.schema.as_struct().fields()[*index].id, columns.field(*index).data_type());
            let (lower, upper, nulls) = match self.constant_scalar(file, id, data_type)? {
                Some(constant) if constant.is_null() => (None, None, Some(file.rows)),
                Some(constant) => (Some(constant.clone()), Some(constant), Some(0)),
                None => match self.numeric_bounds(file, id) {
                    Some([lower, upper]) => (
                        values::to_scalar(&lower, data_type),
                        values::to_scalar(&upper, data_type),
                        file.metrics.column(id).nulls,
                    ),
                    None => continue,
                },
            };
            statistics.column_statistics[*index] = ColumnStatistics {
                min_value: lower.map_or(Precision::Absent, Precision::Exact),
                max_value: upper.map_or(Precision::Absent, Precision::Exact),
                null_count: nulls.map_or(Precision::Absent, |nulls| Precision::Exact(nulls as usize)),
                ..ColumnStatistics::new_unknown()
            };
        }
        Ok(statistics)
    }

    /// Floats are left out for their NaNs, and text for its truncation.
    fn numeric_bounds<'a>(&self, file: &'a FileEntry, field_id: i32) -> Option<[Value<'a>; 2]> {
        let range =
            file.metrics.column(field_id).range(self.schema.field_by_id(field_id)?.field_type.as_primitive_type()?);
        // DataFusion overflows when it measures a range that spans every bigint.
        let lower = range.lower.filter(|lower| *lower != Value::Int(i64::MIN.into()))?;
        Some([lower, range.upper?]).filter(|[lower, upper]| matches!(lower, Value::Int(_)) && lower <= upper)
    }

    /// For a whole scan, to order joins by.
    pub(super) fn scan_statistics(&self, tasks: &[FileTask], columns: &Schema, used: &[usize]) -> Statistics {
        let total = |measure: &dyn Fn(&FileEntry) -> Option<u64>| {
            tasks
                .iter()
                .try_fold(0u64, |total, task| total.checked_add(measure(&task.data)?))
                .map(|total| total as usize)
        };
        let rows = total(&|file| Some(file.rows)).map_or(Precision::Absent, Precision::Exact);
        let has_deletes = tasks.iter().any(|task| task.deletes().next().is_some());
        let mut statistics =
            Statistics::new_unknown(columns).with_num_rows(if has_deletes { rows.to_inexact() } else { rows });
        for index in used {
            let (id, data_type) = (self.schema.as_struct().fields()[*index].id, columns.field(*index).data_type());
            let bounds: Option<Vec<_>> = tasks.iter().map(|task| self.numeric_bounds(&task.data, id)).collect();
            let ends = || bounds.iter().flatten().flatten();
            let estimate = |end: Option<&Value<'_>>| {
                end.and_then(|end| values::to_scalar(end, data_type)).map_or(Precision::Absent, Precision::Inexact)
            };
            let inexact = |count: Option<usize>| count.map_or(Precision::Absent, Precision::Inexact);
            let width = data_type.primitive_width().map(|width| width as u64);
            statistics.column_statistics[*index] = ColumnStatistics {
                min_value: estimate(ends().min()),
                max_value: estimate(ends().max()),
                null_count: inexact(total(&|file| file.metrics.column(id).nulls)),
                byte_size: inexact(total(&|file| file.rows.checked_mul(width?))),
                ..ColumnStatistics::new_unknown()
            };
        }
        statistics
    }
}
