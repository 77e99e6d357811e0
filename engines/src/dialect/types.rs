//! How generated SQL holds each of the plan's types.
//!
//! No engine's intervals are PostgreSQL's, so an interval is a list of its months, days and microseconds, and a difference
//! of timestamps is a count of microseconds.

use std::fmt::Display;
use std::mem::discriminant;

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{FieldRef, IntervalUnit, TimeUnit};
use tidegate_lake::types::UUID;

use super::{Dialect, Sql, inexpressible, list};

impl dyn Dialect + '_ {
    pub(super) fn type_name(&self, data_type: &DataType) -> Sql {
        let name = match data_type {
            Boolean => "BOOLEAN",
            Int8 => "TINYINT",
            Int16 => "SMALLINT",
            Int32 | Null => "INTEGER",
            // Only counts and the ids of grouping sets are unsigned.
            Int64 | UInt8 | UInt16 | UInt32 | UInt64 | Duration(TimeUnit::Microsecond | TimeUnit::Nanosecond) => {
                "BIGINT"
            }
            Float32 => "REAL",
            Float64 => "DOUBLE",
            Decimal128(precision, scale) if (0..=*precision as i8).contains(scale) => {
                return Ok(format!("DECIMAL({precision}, {scale})"));
            }
            Utf8 | Utf8View | LargeUtf8 => "@text",
            Binary | BinaryView | LargeBinary => "@bytes",
            &UUID => "@uuid",
            Date32 => "DATE",
            Time64(TimeUnit::Microsecond) => "@time",
            // Coercion widens to nanoseconds, but no column or literal that has any is accepted.
            Timestamp(TimeUnit::Microsecond | TimeUnit::Nanosecond, zone) => match zone.as_deref() {
                None => "@timestamp",
                Some("UTC" | "+00:00") => "@timestamptz",
                Some(zone) => return inexpressible(format_args!("the time zone {zone}")),
            },
            Interval(IntervalUnit::MonthDayNano) => "@list_type(BIGINT)",
            List(element) => return self.fill("@list_type($1)", &[&self.type_name(element.data_type())?]),
            Struct(fields) if !fields.is_empty() => {
                let field = |field: &FieldRef| {
                    self.fill(
                        "@field_type($1, $2)",
                        &[&self.identifier(field.name())?, &self.type_name(field.data_type())?],
                    )
                };
                return self
                    .fill("@struct_type($1)", &[&list(fields.iter().map(field).collect::<Result<Vec<_>, _>>()?)]);
            }
            Map(entry, _)
                if let Struct(pair) = entry.data_type()
                    && let [key, value] = &pair[..] =>
            {
                let (key, value) = (self.type_name(key.data_type())?, self.type_name(value.data_type())?);
                return self.fill("@map_type($1, $2)", &[&key, &value]);
            }
            other => return inexpressible(format_args!("the type {other}")),
        };
        self.fill(name, &[])
    }

    pub(super) fn typed(&self, sql: impl Display, data_type: &DataType) -> Sql {
        Ok(format!("CAST({sql} AS {})", self.type_name(data_type)?))
    }

    /// Whether a value of one type is a value of the other as it stands.
    pub(super) fn same_type(&self, left: &DataType, right: &DataType) -> bool {
        let is_disguised = |data_type: &DataType| matches!(data_type, Interval(_) | Duration(_) | &UUID);
        let mean_the_same = discriminant(left) == discriminant(right) || !(is_disguised(left) || is_disguised(right));
        left == right || (mean_the_same && self.type_name(left).is_ok_and(|name| self.type_name(right) == Ok(name)))
    }
}
