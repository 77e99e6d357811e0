//! `+`, `-`, `*` and `/`, which fail where PostgreSQL's do.
//!
//! The operands are integers of one type, floats of one type, or any two decimals. `docs/sql.md` has the rule for a
//! decimal result's scale.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, i256};
use arrow::error::ArrowError;
use datafusion::logical_expr::{Expr, Operator, binary_expr};
use tidegate_model::{ErrorKind, Result};

use super::batch::{Batch, scale_of};
use super::decimal::{QUOTIENT_SCALE, power_of_ten, rounded_quotient};
use super::{call, division_by_zero, float, out_of_range};
use crate::bind::types::MAX_DIGITS;

/// Past this, a product is rounded like a quotient, so that it keeps room for its whole part.
const MAX_PRODUCT_SCALE: i8 = 20;

pub(crate) fn apply(operator: Operator, [left, right]: [Expr; 2], types: [&DataType; 2]) -> Expr {
    let result = result_type(operator, types);
    let is_rounded = scale_of(&result) < scale_of(types[0]) + scale_of(types[1]);
    let (name, kernel): (_, super::Kernel) = match operator {
        Operator::Plus => ("pg_add", add),
        Operator::Minus => ("pg_subtract", subtract),
        Operator::Multiply if is_rounded => ("pg_rounded_product", rounded_product),
        Operator::Multiply => ("pg_multiply", multiply),
        Operator::Divide if !result.is_integer() => ("pg_divide", divide),
        _ => return binary_expr(left, operator, right),
    };
    call(name, vec![left, right], result, kernel)
}

pub(crate) fn negate(integer: Expr, data_type: DataType) -> Expr {
    call("pg_negate", vec![integer], data_type, |batch| exact(batch, numeric::neg(&batch.arguments[0].array)))
}

fn result_type(operator: Operator, types: [&DataType; 2]) -> DataType {
    let [&DataType::Decimal128(p1, s1), &DataType::Decimal128(p2, s2)] = types else { return types[0].clone() };
    let (whole1, whole2) = (p1 as i8 - s1, p2 as i8 - s2);
    let (whole, scale) = match operator {
        Operator::Multiply if s1 + s2 <= MAX_PRODUCT_SCALE => (whole1 + whole2 + 1, s1 + s2),
        Operator::Multiply | Operator::Divide => (MAX_DIGITS as i8, QUOTIENT_SCALE.max(s1).max(s2)),
        _ => (whole1.max(whole2) + 1, s1.max(s2)),
    };
    DataType::Decimal128(MAX_DIGITS.min((whole + scale) as u8), scale)
}

fn add(batch: &Batch) -> Result<ArrayRef> {
    if batch.result.is_floating() {
        return floats(batch, |a, b| Ok((a + b, true)));
    }
    exact(batch, numeric::add(&batch.arguments[0], &batch.arguments[1]))
}

fn subtract(batch: &Batch) -> Result<ArrayRef> {
    if batch.result.is_floating() {
        return floats(batch, |a, b| Ok((a - b, true)));
    }
    exact(batch, numeric::sub(&batch.arguments[0], &batch.arguments[1]))
}

fn multiply(batch: &Batch) -> Result<ArrayRef> {
    if batch.result.is_floating() {
        return floats(batch, |a, b| Ok((a * b, a == 0.0 || b == 0.0)));
    }
    exact(batch, numeric::mul(&batch.arguments[0], &batch.arguments[1]))
}

fn divide(batch: &Batch) -> Result<ArrayRef> {
    if batch.result.is_floating() {
        let quotient = |a: f64, b: f64| (a / b, a == 0.0 || b.is_infinite());
        return floats(
            batch,
            |a, b| if b == 0.0 && !a.is_nan() { Err(division_by_zero()) } else { Ok(quotient(a, b)) },
        );
    }
    let (a, b) = (batch.values::<Decimal128Type>(0)?, batch.values::<Decimal128Type>(1)?);
    let shift = power_of_ten(scale_of(&batch.result) + batch.scale(1) - batch.scale(0));
    batch.compute::<Decimal128Type>(|row| match b(row) {
        0 => Err(division_by_zero()),
        b => i256::from_i128(a(row))
            .checked_mul(shift)
            .and_then(|dividend| rounded_quotient(dividend, i256::from_i128(b)))
            .ok_or_else(|| out_of_range(&batch.result)),
    })
}

fn rounded_product(batch: &Batch) -> Result<ArrayRef> {
    let (a, b) = (batch.values::<Decimal128Type>(0)?, batch.values::<Decimal128Type>(1)?);
    let excess = power_of_ten(batch.scale(0) + batch.scale(1) - scale_of(&batch.result));
    batch.compute::<Decimal128Type>(|row| {
        let product = i256::from_i128(a(row)).wrapping_mul(i256::from_i128(b(row)));
        rounded_quotient(product, excess).ok_or_else(|| out_of_range(&batch.result))
    })
}

/// Arrow notices the overflow of 128 bits, which hold a little more than 38 digits.
fn exact(batch: &Batch, result: Result<ArrayRef, ArrowError>) -> Result<ArrayRef> {
    let result = result.map_err(|error| match error {
        ArrowError::ArithmeticOverflow(_) => out_of_range(&batch.result),
        other => ErrorKind::TypeMismatch.error(other.to_string()),
    })?;
    let Some(decimals) = result.as_primitive_opt::<Decimal128Type>() else { return Ok(result) };
    if matches!(batch.result, DataType::Decimal128(MAX_DIGITS, _)) {
        decimals.validate_decimal_precision(MAX_DIGITS).map_err(|_| out_of_range(&batch.result))?;
    }
    Ok(Arc::new(decimals.clone().with_data_type(batch.result.clone())))
}

/// `operation` also says whether zero is a true result, and not an underflow. A real is computed as a double and then
/// rounded, which for these four operations gives the same.
fn floats(batch: &Batch, operation: impl Fn(f64, f64) -> Result<(f64, bool)>) -> Result<ArrayRef> {
    let (a, b) = (batch.values::<Float64Type>(0)?, batch.values::<Float64Type>(1)?);
    let checked = |row, round: fn(f64) -> f64| {
        let (result, may_be_zero) = operation(a(row), b(row))?;
        float::in_range(round(result), a(row).is_infinite() || b(row).is_infinite(), may_be_zero)
    };
    match batch.result {
        DataType::Float32 => {
            batch.compute::<Float32Type>(|row| checked(row, |x| f64::from(x as f32)).map(|x| x as f32))
        }
        _ => batch.compute::<Float64Type>(|row| checked(row, |x| x)),
    }
}
