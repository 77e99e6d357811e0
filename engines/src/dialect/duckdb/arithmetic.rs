//! Operators. Left to itself, DuckDB divides integers and decimals as doubles, divides by zero without complaint, and
//! keeps the product of two short decimals in 18 digits.

use arrow::datatypes::DataType::{self, Date32, Decimal128, Interval, Timestamp};
use arrow::temporal_conversions::NANOSECONDS_IN_DAY;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Operator::{self, Divide, Minus, Modulo, Multiply, Plus, StringConcat};

use super::{DuckDbDialect, in_utc, typed};
use crate::dialect::{Operand, Sql, inexpressible};

/// `rounded_quotient(a, b, digits)` takes two decimals without their points, and gives a × 10^digits / b as an integer,
/// rounded half away from zero. It is long division, so that nothing overflows unless the result does: `step` brings
/// down all the zeros at once if there is room, and else one at a time. The lambdas evaluate each argument once.
pub(super) const MACROS: &[&str] = &[
    "CREATE MACRO unscaled(x) AS CAST(replace(CAST(x AS VARCHAR), '.', '') AS HUGEINT)",
    "CREATE MACRO power_of_ten(digits) AS CAST('1' || repeat('0', digits) AS HUGEINT)",
    "CREATE MACRO step(s, factor) AS \
       {q: s['q'] * factor + s['r'] * factor // s['d'], r: s['r'] * factor % s['d'], d: s['d']}",
    "CREATE MACRO rounded_quotient(a, b, digits) AS list_transform([[unscaled(a), unscaled(b)]], lambda v: CASE \
       WHEN v[1] IS NULL OR v[2] IS NULL THEN NULL \
       WHEN v[2] = 0 THEN error('division by zero') \
       ELSE sign(v[1]) * sign(v[2]) * list_transform( \
         list_transform([{q: abs(v[1]) // abs(v[2]), r: abs(v[1]) % abs(v[2]), d: abs(v[2])}], lambda whole: CASE \
           WHEN whole['d'] < power_of_ten(38 - digits) THEN step(whole, power_of_ten(digits)) \
           ELSE list_reduce(list_resize([whole], digits + 1), lambda partial, zero: step(partial, 10)) END), \
         lambda done: done['q'] + CAST(done['r'] >= done['d'] - done['r'] AS INTEGER))[1] \
       END)[1]",
];

/// The widest decimal that DuckDB keeps in 64 bits.
const SHORT_DECIMAL_DIGITS: u8 = 18;

pub(super) fn operator(left: &Operand, operator: Operator, right: &Operand, result: &DataType) -> Sql {
    let types = (&left.data_type, &right.data_type);
    let is_uniform = types == (result, result);
    match (operator, types, result) {
        (StringConcat, ..) if types.0.is_string() && types.1.is_string() => Ok(format!("({left} || {right})")),
        (Plus | Minus | Multiply, ..) if is_uniform && (result.is_signed_integer() || result.is_floating()) => {
            Ok(format!("({left} {operator} {right})"))
        }
        (Divide, ..) if is_uniform && result.is_signed_integer() => {
            Ok(checked(format!("{left} IS NOT NULL"), right, format!("{left} // {right}")))
        }
        // The least integer over -1 overflows, though its remainder does not.
        (Modulo, ..) if is_uniform && result.is_signed_integer() => {
            let divisor = format!("CASE WHEN {right} = -1 THEN {} ELSE {right} END", typed(1, result)?);
            Ok(checked(format!("{left} IS NOT NULL"), right, format!("{left} % {divisor}")))
        }
        (Plus | Minus, (Decimal128(_, left_scale), Decimal128(_, right_scale)), Decimal128(_, scale))
            if scale == left_scale.max(right_scale) =>
        {
            typed(format_args!("{} {operator} {}", typed(left, result)?, typed(right, result)?), result)
        }
        (Multiply, (Decimal128(digits, left_scale), Decimal128(other_digits, right_scale)), Decimal128(_, scale))
            if *scale == left_scale + right_scale =>
        {
            let is_short = digits + other_digits <= SHORT_DECIMAL_DIGITS;
            let left = if is_short { left.sql.clone() } else { typed(left, &Decimal128(38, *left_scale))? };
            typed(format_args!("{left} * {right}"), result)
        }
        (Plus | Minus, (Timestamp(..), Interval(_)), Timestamp(..)) => {
            typed(format_args!("{} {operator} {right}", in_utc(left)), result)
        }
        (Plus | Minus, (Date32, Interval(_)), Date32) if is_whole_days(right) => {
            typed(format_args!("{left} {operator} {right}"), result)
        }
        (Plus, (Interval(_), Date32 | Timestamp(..)), _) => self::operator(right, Plus, left, result),
        (Minus, (Date32, Date32), _) if result.is_signed_integer() => typed(format_args!("{left} - {right}"), result),
        _ => inexpressible(format_args!("{} {operator} {}", types.0, types.1)),
    }
}

/// `pg_divide`.
pub(super) fn divide(left: &Operand, right: &Operand, result: &DataType) -> Sql {
    match (&left.data_type, &right.data_type, result) {
        types if types == (result, result, result) && result.is_floating() => {
            // NaN over zero is NaN.
            Ok(checked(format!("NOT isnan({left})"), right, format!("{left} / {right}")))
        }
        (Decimal128(_, left_scale), Decimal128(_, right_scale), Decimal128(_, scale))
            if let digits @ 0..=38 = i32::from(*scale) - i32::from(*left_scale) + i32::from(*right_scale) =>
        {
            let unit = super::literal::literal(&ScalarValue::Decimal128(Some(1), 38, *scale))?;
            typed(format_args!("CAST(rounded_quotient({left}, {right}, {digits}) AS DECIMAL(38, 0)) * {unit}"), result)
        }
        (left, right, _) => inexpressible(format_args!("{left} / {right}")),
    }
}

/// Fails for a zero divisor, in the rows for which `applies` is true.
fn checked(applies: String, divisor: &Operand, quotient: String) -> String {
    let constant = divisor.constant.as_ref().and_then(|value| value.cast_to(&DataType::Float64).ok());
    if matches!(constant, Some(ScalarValue::Float64(Some(number))) if number != 0.0) {
        return format!("({quotient})");
    }
    let message = DuckDbDialect::DIVISION_BY_ZERO;
    format!("(CASE WHEN {divisor} = 0 AND {applies} THEN error('{message}') ELSE {quotient} END)")
}

/// Coercion turns the integer in `date + 1` into 24 hours.
fn is_whole_days(interval: &Operand) -> bool {
    let Some(ScalarValue::IntervalMonthDayNano(Some(interval))) = &interval.constant else { return false };
    interval.nanoseconds % NANOSECONDS_IN_DAY == 0
}
