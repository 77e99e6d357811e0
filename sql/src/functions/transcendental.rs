//! Roots, logarithms and powers of decimals, rounded like a quotient.
//!
//! A double has too few digits for that, so these work in fixed point, with 36 decimals.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Decimal128Type, i256};
use datafusion::logical_expr::Expr;
use tidegate_model::Result;

use super::batch::{Batch, scale_of};
use super::decimal::{QUOTIENT_SCALE, fitting, power_of_ten, rounded_quotient};
use super::float::{has_logarithm, has_power, negative_root};
use super::{Kernel, call, division_by_zero, out_of_range};
use crate::bind::types::MAX_DIGITS;

const PLACES: i32 = 36;
const ONE: i256 = i256::from_i128(10i128.pow(PLACES as u32));
const LN_2: i256 = i256::from_i128(693_147_180_559_945_309_417_232_121_458_176_568);
const LN_10: i256 = i256::from_i128(2_302_585_092_994_045_684_017_991_454_684_364_208);
/// The digits of a power that are sure to be right.
const SIGNIFICANT: i32 = 30;

/// `sqrt(x)`, `ln(x)`, `exp(x)`, `log(base, x)` or `power(base, exponent)`.
pub(crate) fn function(name: &str, arguments: Vec<Expr>, types: &[DataType]) -> Expr {
    let (name, kernel): (_, Kernel) = match name {
        "sqrt" => ("pg_numeric_sqrt", |batch| each(batch, |x, _, scale| sqrt(x, scale))),
        "ln" => ("pg_numeric_ln", |batch| each(batch, |x, _, scale| Ok(rescaled(ln(x)?, scale)))),
        "exp" => ("pg_numeric_exp", |batch| each(batch, |x, _, scale| Ok(exp(x.times(ONE), scale)))),
        "log" => ("pg_numeric_log", |batch| each(batch, log)),
        _ => ("pg_numeric_power", |batch| each(batch, power)),
    };
    let scale = types.iter().map(scale_of).fold(QUOTIENT_SCALE.into(), i32::max);
    call(name, arguments, DataType::Decimal128(MAX_DIGITS, scale as i8), kernel)
}

#[derive(Clone, Copy)]
struct Decimal {
    unscaled: i128,
    scale: i32,
}

impl Decimal {
    fn times(self, fixed: i256) -> i256 {
        i256::from_i128(self.unscaled) * fixed / power_of_ten(self.scale)
    }
}

/// `function` takes the first and the last argument, and the result's scale. It gives None for an overflow.
fn each(batch: &Batch, function: fn(Decimal, Decimal, i32) -> Result<Option<i128>>) -> Result<ArrayRef> {
    let last = batch.arguments.len() - 1;
    let (a, b) = (batch.values::<Decimal128Type>(0)?, batch.values::<Decimal128Type>(last)?);
    batch.compute::<Decimal128Type>(|row| {
        let a = Decimal { unscaled: a(row), scale: batch.scale(0) };
        let b = Decimal { unscaled: b(row), scale: batch.scale(last) };
        function(a, b, scale_of(&batch.result))?.ok_or_else(|| out_of_range(&batch.result))
    })
}

fn rescaled(fixed: i256, scale: i32) -> Option<i128> {
    rounded_quotient(fixed.checked_mul(power_of_ten(scale - PLACES))?, power_of_ten(PLACES - scale))
}

fn sqrt(x: Decimal, scale: i32) -> Result<Option<i128>> {
    if x.unscaled <= 0 {
        return if x.unscaled == 0 { Ok(Some(0)) } else { Err(negative_root()) };
    }
    // Newton's method for the whole part of twice the root, whose last bit then decides the rounding.
    let Some(square) = i256::from_i128(x.unscaled).checked_mul(power_of_ten(2 * scale - x.scale) << 2) else {
        return Ok(None);
    };
    let mut root = i256::ONE << (128 - square.leading_zeros() / 2) as u8;
    loop {
        match (root + square / root) >> 1 {
            next if next < root => root = next,
            _ => return Ok(fitting((root + i256::ONE) >> 1)),
        }
    }
}

/// With x = m·2^k and z = (m − 1)/(m + 1), ln m = 2(z + z³/3 + z⁵/5 + …).
fn ln(x: Decimal) -> Result<i256> {
    has_logarithm(x.unscaled as f64)?;
    if x.times(ONE) == ONE && x.scale <= PLACES {
        return Ok(i256::ZERO);
    }
    let k = x.unscaled.ilog2();
    let m = (i256::from_i128(x.unscaled) * ONE) >> k as u8;
    let z = (m - ONE) * ONE / (m + ONE);
    let (z_squared, mut term, mut divisor, mut sum) = (z * z / ONE, z, 1, i256::ZERO);
    while term > i256::ZERO {
        sum += term / i256::from(divisor);
        (term, divisor) = (term * z_squared / ONE, divisor + 2);
    }
    Ok((sum << 1) + LN_2 * i256::from(k as i32) - LN_10 * i256::from(x.scale))
}

/// With x = k·ln 10 + r, e^x = 10^k·(1 + r + r²/2! + …).
fn exp(x: i256, scale: i32) -> Option<i128> {
    let k = (x / LN_10).clamp(i256::from(-50), i256::from(50)).as_i128() as i32 - i32::from(x.is_negative());
    if k.abs() >= 50 {
        return (k < 0).then_some(0);
    }
    let (r, mut term, mut divisor, mut sum) = (x - LN_10 * i256::from(k), ONE, 1, i256::ZERO);
    while term > i256::ZERO {
        sum += term;
        (term, divisor) = (term * r / ONE / i256::from(divisor), divisor + 1);
    }
    let digits = i256::from_i128(rounded_quotient(sum, power_of_ten(PLACES - SIGNIFICANT))?);
    let shift = k + scale - SIGNIFICANT;
    rounded_quotient(digits.checked_mul(power_of_ten(shift))?, power_of_ten(-shift))
}

fn log(base: Decimal, x: Decimal, scale: i32) -> Result<Option<i128>> {
    match (ln(base)?, ln(x)?) {
        (i256::ZERO, _) => Err(division_by_zero()),
        (divisor, dividend) => Ok(rescaled(dividend * ONE / divisor, scale)),
    }
}

fn power(base: Decimal, exponent: Decimal, scale: i32) -> Result<Option<i128>> {
    let unit = 10i128.pow(exponent.scale.unsigned_abs());
    has_power(base.unscaled as f64, exponent.unscaled as f64, exponent.unscaled % unit == 0)?;
    if base.unscaled == 0 {
        return Ok(rescaled(if exponent.unscaled == 0 { ONE } else { i256::ZERO }, scale));
    }
    let magnitude = exp(exponent.times(ln(Decimal { unscaled: base.unscaled.abs(), ..base })?), scale);
    let is_negative = base.unscaled < 0 && exponent.unscaled / unit % 2 != 0;
    Ok(magnitude.map(|magnitude| if is_negative { -magnitude } else { magnitude }))
}
