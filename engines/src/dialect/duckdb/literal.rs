//! Constants, each with its type spelled out.

use arrow::datatypes::{Decimal128Type, DecimalType, IntervalMonthDayNano};
use arrow::temporal_conversions::{date32_to_datetime, time64us_to_time, timestamp_us_to_datetime};
use datafusion::common::ScalarValue;

use super::typed;
use crate::dialect::{Sql, inexpressible};

pub(super) fn quote(text: &str) -> Sql {
    if text.contains('\0') {
        return inexpressible("text with a zero byte");
    }
    Ok(format!("'{}'", text.replace('\'', "''")))
}

pub(super) fn literal(value: &ScalarValue) -> Sql {
    use ScalarValue::*;
    let hex = |bytes: &[u8]| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    let text = match value {
        _ if value.is_null() => return typed("NULL", &value.data_type()),
        Boolean(_) | Int8(_) | Int16(_) | Int32(_) | Int64(_) | UInt64(_) => return typed(value, &value.data_type()),
        Binary(Some(bytes)) | BinaryView(Some(bytes)) | LargeBinary(Some(bytes)) => {
            return Ok(format!("unhex('{}')", hex(bytes)));
        }
        IntervalMonthDayNano(Some(interval)) => return self::interval(interval),
        Float32(Some(number)) => Some(format!("{number:?}")),
        Float64(Some(number)) => Some(format!("{number:?}")),
        Decimal128(Some(digits), precision, scale)
            if Decimal128Type::is_valid_decimal_precision(*digits, *precision) =>
        {
            Some(Decimal128Type::format_decimal(*digits, *precision, *scale))
        }
        Utf8(Some(text)) | Utf8View(Some(text)) | LargeUtf8(Some(text)) => Some(text.clone()),
        FixedSizeBinary(16, Some(bytes)) => Some(hex(bytes)),
        Date32(Some(days)) => date32_to_datetime(*days).and_then(|day| in_common_era(day.date().to_string())),
        Time64Microsecond(Some(micros)) => time64us_to_time(*micros).map(|time| time.to_string()),
        TimestampMicrosecond(Some(micros), zone) => timestamp(*micros, zone.is_some()),
        TimestampNanosecond(Some(nanos), zone) if nanos % 1000 == 0 => timestamp(nanos / 1000, zone.is_some()),
        _ => None,
    };
    match text {
        Some(text) => typed(quote(&text)?, &value.data_type()),
        None => inexpressible(format_args!("this constant of type {}", value.data_type())),
    }
}

fn timestamp(micros: i64, has_zone: bool) -> Option<String> {
    in_common_era(format!("{}{}", timestamp_us_to_datetime(micros)?, if has_zone { "+00" } else { "" }))
}

/// Years outside 1 to 9999 are spelled in too many ways.
fn in_common_era(text: String) -> Option<String> {
    (!text.starts_with(['+', '-']) && !text.starts_with("0000")).then_some(text)
}

fn interval(IntervalMonthDayNano { months, days, nanoseconds }: &IntervalMonthDayNano) -> Sql {
    if nanoseconds % 1000 != 0 {
        return inexpressible("an interval with nanoseconds");
    }
    Ok(format!("CAST('{months} months {days} days {} microseconds' AS INTERVAL)", nanoseconds / 1000))
}
