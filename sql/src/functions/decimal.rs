//! Rounding decimals.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Decimal128Type, Int32Type, i256};
use datafusion::logical_expr::Expr;
use tidegate_model::Result;

use super::batch::{Batch, scale_of};
use super::{call, out_of_range};
use crate::bind::types::MAX_DIGITS;

/// The fewest decimals that a quotient gets.
pub(crate) const QUOTIENT_SCALE: i8 = 16;
const LIMIT: u128 = 10u128.pow(MAX_DIGITS as u32);

/// The exponent is at most 76.
pub(super) fn power_of_ten(exponent: i32) -> i256 {
    i256::from(10).wrapping_pow(exponent.clamp(0, 76) as u32)
}

pub(super) fn fitting(unscaled: i256) -> Option<i128> {
    unscaled.to_i128().filter(|unscaled| unscaled.unsigned_abs() < LIMIT)
}

/// With halves rounded away from zero. None if it has more than 38 digits.
pub(super) fn rounded_quotient(dividend: i256, divisor: i256) -> Option<i128> {
    let size = divisor.checked_abs()?;
    let raised = dividend.checked_abs()?.checked_add(size >> 1)?;
    let magnitude = match (raised.to_i128(), size.to_i128()) {
        (Some(raised), Some(size)) => i256::from_i128(raised.checked_div(size)?),
        _ => raised.checked_div(size)?,
    };
    fitting(if dividend.is_negative() == divisor.is_negative() { magnitude } else { magnitude.wrapping_neg() })
}

/// `round(value, places)`, `trunc(value, places)`, `ceil(value)` or `floor(value)`.
pub(crate) fn round(name: &str, arguments: Vec<Expr>, result: DataType) -> Expr {
    let (name, kernel): (_, super::Kernel) = match name {
        "round" => {
            ("round", |batch| cut(batch, |rest, unit| if rest.abs() >= unit - rest.abs() { rest.signum() } else { 0 }))
        }
        "trunc" => ("trunc", |batch| cut(batch, |_, _| 0)),
        "floor" => ("floor", |batch| cut(batch, |rest, _| rest.signum().min(0))),
        _ => ("ceil", |batch| cut(batch, |rest, _| rest.signum().max(0))),
    };
    call(name, arguments, result, kernel)
}

/// `step` is given what is cut off and the unit of the last place kept, and says how many units to add.
fn cut(batch: &Batch, step: fn(i128, i128) -> i128) -> Result<ArrayRef> {
    let (value, scale) = (batch.values::<Decimal128Type>(0)?, batch.scale(0));
    let places = if batch.arguments.len() > 1 { Some(batch.values::<Int32Type>(1)?) } else { None };
    batch.compute::<Decimal128Type>(|row| {
        let places = places.as_ref().map_or(0, |places| places(row)).clamp(-100, scale);
        let Some(unit) = 10i128.checked_pow((scale - places) as u32) else { return Ok(0) };
        let units = value(row) / unit + step(value(row) % unit, unit);
        let factor = 10i128.checked_pow((scale_of(&batch.result) - places).unsigned_abs());
        let unscaled = factor.and_then(|factor| units.checked_mul(factor));
        unscaled.filter(|unscaled| unscaled.unsigned_abs() < LIMIT).ok_or_else(|| out_of_range(&batch.result))
    })
}

pub(crate) fn sign(value: Expr) -> Expr {
    call("pg_sign", vec![value], DataType::Decimal128(1, 0), |batch| {
        let value = batch.values::<Decimal128Type>(0)?;
        batch.compute::<Decimal128Type>(|row| Ok(value(row).signum()))
    })
}
