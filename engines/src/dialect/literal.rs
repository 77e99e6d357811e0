//! Constants, each with its type spelled out.

use arrow::array::Array;
use arrow::datatypes::{Decimal128Type, DecimalType};
use arrow::temporal_conversions::{date32_to_datetime, time64us_to_time, timestamp_us_to_datetime};
use chrono::{Datelike, NaiveDateTime};
use datafusion::common::ScalarValue::{self, *};

use super::{Dialect, Operand, Sql, inexpressible, list};
use crate::Declined;

impl dyn Dialect + '_ {
    pub(super) fn constant(&self, value: ScalarValue) -> Result<Operand, Declined> {
        Ok(Operand { sql: self.literal(&value)?, data_type: value.data_type(), constant: Some(value) })
    }

    pub(super) fn literal(&self, value: &ScalarValue) -> Sql {
        let sql = match value {
            _ if value.is_null() => "NULL".into(),
            Boolean(_) => return Ok(value.to_string()),
            Int32(Some(number @ 0..)) => return Ok(number.to_string()),
            Int8(_) | Int16(_) | Int32(_) | Int64(_) | UInt8(_) | UInt16(_) | UInt32(_) => value.to_string(),
            UInt64(Some(number)) if i64::try_from(*number).is_ok() => number.to_string(),
            Float32(Some(number)) => format!("'{number:?}'").replace("inf", "Infinity"),
            Float64(Some(number)) => format!("'{number:?}'").replace("inf", "Infinity"),
            Decimal128(Some(digits), precision, scale)
                if Decimal128Type::is_valid_decimal_precision(*digits, *precision) =>
            {
                format!("'{}'", Decimal128Type::format_decimal(*digits, *precision, *scale))
            }
            Utf8(Some(text)) | Utf8View(Some(text)) | LargeUtf8(Some(text)) => return self.quote(text),
            Binary(Some(bytes)) | BinaryView(Some(bytes)) | LargeBinary(Some(bytes)) => {
                self.fill("@unhex('$1')", &[&bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>()])?
            }
            FixedSizeBinary(16, Some(bytes)) if let Ok(uuid) = uuid::Uuid::from_slice(bytes) => format!("'{uuid}'"),
            Date32(Some(days)) => match date32_to_datetime(*days).filter(has_plain_year) {
                Some(day) => format!("'{}'", day.date()),
                None if days.abs_diff(0) < FARTHEST_DAY => self.fill("@from_days($1)", &[&format!("({days})")])?,
                None => return inexpressible("a date so far from today"),
            },
            Time64Microsecond(Some(micros)) if let Some(time) = time64us_to_time(*micros) => format!("'{time}'"),
            TimestampMicrosecond(Some(micros), _) => self.timestamp(*micros)?,
            TimestampNanosecond(Some(nanos), _) if nanos % 1000 == 0 => self.timestamp(nanos / 1000)?,
            DurationMicrosecond(Some(micros)) => micros.to_string(),
            DurationNanosecond(Some(nanos)) if nanos % 1000 == 0 => (nanos / 1000).to_string(),
            IntervalMonthDayNano(Some(arrow::datatypes::IntervalMonthDayNano { months, days, nanoseconds }))
                if nanoseconds % 1000 == 0 =>
            {
                self.fill("@list($1)", &[&format!("{months}, {days}, {}", nanoseconds / 1000)])?
            }
            List(lists) => {
                let elements = lists.value(0);
                let element = |index| match ScalarValue::try_from_array(&elements, index) {
                    Ok(element) => self.literal(&element),
                    Err(_) => inexpressible("this array"),
                };
                self.fill("@list($1)", &[&list((0..elements.len()).map(element).collect::<Result<Vec<_>, _>>()?)])?
            }
            _ => return inexpressible(format_args!("this constant of type {}", value.data_type())),
        };
        self.typed(sql, &value.data_type())
    }

    fn timestamp(&self, micros: i64) -> Sql {
        match timestamp_us_to_datetime(micros) {
            Some(time) if has_plain_year(&time) => self.fill("CAST('$1' AS @timestamp)", &[&time.to_string()]),
            Some(_) => self.fill("@from_micros(CAST($1 AS BIGINT))", &[&micros.to_string()]),
            None => inexpressible("a timestamp so far from today"),
        }
    }
}

/// About 270,000 years, past which not every engine can make a timestamp of a date.
const FARTHEST_DAY: u32 = 100_000_000;

/// Other years are spelled in too many ways.
fn has_plain_year(time: &NaiveDateTime) -> bool {
    (1..=9999).contains(&time.year())
}
