//! The casts in which Arrow differs from PostgreSQL: to integers, to and from text, and between lengths of time.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StringBuilder, new_empty_array};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{
    DataType, Decimal128Type, DurationMicrosecondType, IntervalMonthDayNano, IntervalMonthDayNanoType, TimeUnit, i256,
};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use tidegate_model::{Context, ErrorKind, Result};

use super::arithmetic::{map_floats, out_of_range, rounded_quotient};
use crate::bind::types::{INTERVAL, is_text};
use crate::text::{self, MICROS_PER_DAY};
use crate::{parse_text, to_error};

pub(crate) fn needs_own_cast(from: &DataType, to: &DataType) -> bool {
    let is_exact_as_text = |data_type: &DataType| data_type.is_integer() || data_type.is_null();
    match (from, to) {
        (DataType::Duration(_), DataType::Interval(_)) => true,
        // Arrow's are right, but DataFusion would drop them from a comparison as if they lost nothing.
        (DataType::Decimal128(_, from), DataType::Decimal128(_, to)) => to < from,
        (DataType::Timestamp(from, _), DataType::Timestamp(to, _)) => to < from,
        (DataType::Decimal128(_, 1..) | DataType::Float32 | DataType::Float64, to) if to.is_integer() => true,
        (from, to) if is_text(from) => !is_text(to),
        (from, to) => is_text(to) && !is_exact_as_text(from),
    }
}

/// The second argument is a NULL that only carries the type.
pub(crate) fn cast(value: Expr, target: &DataType) -> datafusion::common::Result<Expr> {
    let arguments = vec![value, Expr::Literal(ScalarValue::try_new_null(target)?, None)];
    Ok(super::call(
        "pg_cast",
        arguments,
        |types| types[1].clone(),
        |arguments, target| convert(arguments[0].get().0, target),
    ))
}

/// An interval's length in seconds. Here a year counts as 365.25 days, and any further month as 30.
pub(crate) fn epoch(interval: Expr) -> Expr {
    super::call(
        "pg_epoch",
        vec![interval],
        |_| DataType::Decimal128(25, 6),
        |arguments, seconds| {
            let intervals = arrow_cast(arguments[0].get().0, &INTERVAL)?;
            let micros = intervals.as_primitive::<IntervalMonthDayNanoType>().unary::<_, Decimal128Type>(|interval| {
                let (years, months) = (i128::from(interval.months / 12), i128::from(interval.months % 12));
                let quarter_days = years * 1461 + (months * 30 + i128::from(interval.days)) * 4;
                quarter_days * i128::from(MICROS_PER_DAY / 4) + i128::from(interval.nanoseconds / 1000)
            });
            Ok(Arc::new(micros.with_data_type(seconds.clone())))
        },
    )
}

fn arrow_cast(array: &dyn Array, target: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, target, &CastOptions { safe: false, ..Default::default() })
        .map_err(|error| to_error(error.into()))
}

fn convert(array: &dyn Array, target: &DataType) -> Result<ArrayRef> {
    let converted: ArrayRef = match (array.data_type(), target) {
        (from, _) if is_text(from) => from_text(array, target)?,
        (DataType::Boolean, _) => array.slice(0, array.len()),
        (DataType::Duration(_), DataType::Interval(_)) => {
            let micros = arrow_cast(array, &DataType::Duration(TimeUnit::Microsecond))?;
            Arc::new(micros.as_primitive::<DurationMicrosecondType>().unary::<_, IntervalMonthDayNanoType>(|micros| {
                IntervalMonthDayNano::new(0, (micros / MICROS_PER_DAY) as i32, micros % MICROS_PER_DAY * 1000)
            }))
        }
        (DataType::Duration(_), _) => to_text(&convert(array, &INTERVAL)?)?,
        (_, to) if is_text(to) => {
            to_text(&arrow_cast(array, &crate::bind::types::client_type(array.data_type(), true))?)?
        }
        // In comparisons, a month counts as 30 days.
        (DataType::Interval(_), _) => {
            let intervals = arrow_cast(array, &INTERVAL)?;
            Arc::new(intervals.as_primitive::<IntervalMonthDayNanoType>().unary::<_, DurationMicrosecondType>(
                |interval| {
                    let days = i64::from(interval.months) * 30 + i64::from(interval.days);
                    days.saturating_mul(MICROS_PER_DAY).saturating_add(interval.nanoseconds / 1000)
                },
            ))
        }
        (DataType::Decimal128(_, scale), to) if to.is_integer() => {
            let one = 10i128.pow((*scale).clamp(0, 38) as u32);
            let round = |unscaled| rounded_quotient(unscaled, one, i256::ONE).ok_or_else(|| out_of_range(target));
            let whole = array.as_primitive::<Decimal128Type>().try_unary::<_, Decimal128Type, _>(round)?;
            Arc::new(whole.with_data_type(DataType::Decimal128(38, 0)))
        }
        _ => map_floats(array, f64::round_ties_even)?,
    };
    arrow_cast(&converted, target).map_err(|error| if target.is_integer() { out_of_range(target) } else { error })
}

fn to_text(array: &dyn Array) -> Result<ArrayRef> {
    let (write, mut buffer, mut texts) = (text::writer(array)?, Vec::new(), StringBuilder::new());
    for row in 0..array.len() {
        if array.is_null(row) {
            texts.append_null();
            continue;
        }
        buffer.clear();
        write(row, &mut buffer);
        texts.append_value(std::str::from_utf8(&buffer).context(ErrorKind::InvalidEncoding, "cast to text")?);
    }
    Ok(Arc::new(texts.finish()))
}

fn from_text(array: &dyn Array, target: &DataType) -> Result<ArrayRef> {
    if array.is_empty() {
        return Ok(new_empty_array(target));
    }
    let value = |text: Option<&str>| match text.map(|text| parse_text(text, target)).transpose()? {
        Some(value) if value.data_type() == *target => Ok(value),
        Some(value) => value.cast_to(target).map_err(to_error),
        None => ScalarValue::try_new_null(target).map_err(to_error),
    };
    let values =
        arrow_cast(array, &DataType::Utf8View)?.as_string_view().iter().map(value).collect::<Result<Vec<_>>>()?;
    ScalarValue::iter_to_array(values).map_err(to_error)
}
