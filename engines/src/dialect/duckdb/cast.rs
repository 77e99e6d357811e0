//! The casts that round, overflow and print in DuckDB as they do in the plan. None parses text.

use arrow::datatypes::DataType::{self, Boolean, Date32, Decimal128, Float32, Float64, Int32, Int64, Timestamp};

use super::{in_utc, type_name, typed};
use crate::dialect::{CastRules, Operand, Sql, inexpressible};

pub(super) fn cast(value: &Operand, to: &DataType, rules: CastRules) -> Sql {
    let from = &value.data_type;
    if type_name(from)? == type_name(to)? {
        return Ok(value.sql.clone());
    }
    match (from, to) {
        _ if from.is_integer() && (to.is_numeric() || to.is_string()) => typed(value, to),
        (Float32, Float64) | (Decimal128(..), Decimal128(..)) | (Boolean, Int32) => typed(value, to),
        (Boolean, _) if to.is_string() => typed(value, to),
        // Both round decimals away from zero, and floats to the even neighbour. Arrow truncates.
        // DuckDB checks the range before it rounds, so directly 2147483647.6 would wrap around.
        (Decimal128(..) | Float32 | Float64, _) if to.is_signed_integer() && rules == CastRules::Postgres => {
            typed(typed(value, &Int64)?, to)
        }
        (Decimal128(_, 0), _) if to.is_integer() => typed(value, to),
        // Up to 15 digits, every way of converting gives the nearest double.
        (Decimal128(..=15, _), Float64) => typed(value, to),
        // Past that, Arrow rounds the digits to a double and then divides.
        (Decimal128(_, scale), Float64) => Ok(format!(
            "(CAST(replace(CAST({value} AS VARCHAR), '.', '') AS DOUBLE) / CAST('{:?}' AS DOUBLE))",
            10f64.powi((*scale).into())
        )),
        // Without room for a digit before the point, DuckDB prints none.
        (Decimal128(_, scale @ ..38), _) if to.is_string() => typed(typed(value, &Decimal128(38, *scale))?, to),
        (Date32, _) if to.is_string() && rules == CastRules::Postgres => {
            Ok(format!("replace(CAST({value} AS VARCHAR), '(BC)', 'BC')"))
        }
        (Date32 | Timestamp(..), Date32 | Timestamp(..)) => typed(in_utc(value), to),
        _ => inexpressible(format_args!("a cast from {from} to {to}")),
    }
}
