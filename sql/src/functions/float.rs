//! Functions of doubles, with PostgreSQL's errors where IEEE 754 has NaN, an infinity or an underflow.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use datafusion::logical_expr::Expr;
use tidegate_lake::scan::FLOAT_KEY;
use tidegate_model::{Error, ErrorKind, Result};

use super::batch::Batch;
use super::{Kernel, call};

pub(super) fn in_range(result: f64, may_be_infinite: bool, may_be_zero: bool) -> Result<f64> {
    match result {
        _ if result.is_infinite() && !may_be_infinite => {
            Err(ErrorKind::OutOfRange.error("value out of range: overflow"))
        }
        0.0 if !may_be_zero => Err(ErrorKind::OutOfRange.error("value out of range: underflow")),
        _ => Ok(result),
    }
}

/// None if there is no such function for that many doubles.
pub(crate) fn function(name: &str, count: usize) -> Option<impl FnOnce(Vec<Expr>) -> Expr + use<>> {
    let (name, kernel): (_, Kernel) = match (name, count) {
        ("round", 1) => ("pg_round", |batch| total(batch, f64::round_ties_even)),
        ("ceil", 1) => ("ceil", |batch| total(batch, f64::ceil)),
        ("floor", 1) => ("floor", |batch| total(batch, f64::floor)),
        ("trunc", 1) => ("trunc", |batch| total(batch, f64::trunc)),
        ("sign", 1) => ("pg_sign", |batch| total(batch, |x| f64::from(i8::from(x > 0.0) - i8::from(x < 0.0)))),
        ("sqrt", 1) => ("pg_sqrt", |batch| each(batch, |x| if x < 0.0 { Err(negative_root()) } else { Ok(x.sqrt()) })),
        ("ln", 1) => ("pg_ln", |batch| each(batch, |x| has_logarithm(x).map(|()| x.ln()))),
        ("log", 1) => ("pg_log10", |batch| each(batch, |x| has_logarithm(x).map(|()| x.log10()))),
        ("exp", 1) => ("pg_exp", |batch| each(batch, |x| in_range(x.exp(), x.is_infinite(), x.is_infinite()))),
        ("cbrt", 1) => ("cbrt", |batch| total(batch, f64::cbrt)),
        ("sin", 1) => ("sin", |batch| partial(batch, f64::sin)),
        ("cos", 1) => ("cos", |batch| partial(batch, f64::cos)),
        ("tan", 1) => ("tan", |batch| partial(batch, f64::tan)),
        ("cot", 1) => ("cot", |batch| partial(batch, |x| 1.0 / x.tan())),
        ("asin", 1) => ("asin", |batch| partial(batch, f64::asin)),
        ("acos", 1) => ("acos", |batch| partial(batch, f64::acos)),
        ("atan", 1) => ("atan", |batch| total(batch, f64::atan)),
        ("sinh", 1) => ("sinh", |batch| total(batch, f64::sinh)),
        ("cosh", 1) => ("cosh", |batch| total(batch, f64::cosh)),
        ("tanh", 1) => ("tanh", |batch| total(batch, f64::tanh)),
        ("asinh", 1) => ("asinh", |batch| total(batch, f64::asinh)),
        ("acosh", 1) => ("acosh", |batch| partial(batch, f64::acosh)),
        ("atanh", 1) => ("atanh", |batch| partial(batch, f64::atanh)),
        ("degrees", 1) => ("degrees", |batch| each(batch, |x| in_range(x / 1f64.to_radians(), x.is_infinite(), true))),
        ("radians", 1) => ("radians", |batch| total(batch, f64::to_radians)),
        ("atan2", 2) => ("atan2", |batch| pairs(batch, |y, x| Ok(y.atan2(x)))),
        ("power", 2) => ("pg_power", |batch| pairs(batch, power)),
        _ => return None,
    };
    Some(move |arguments| call(name, arguments, DataType::Float64, kernel))
}

/// Turns -0 into 0, and every NaN into the one that Arrow orders last.
pub(crate) fn key(float: Expr, data_type: DataType) -> Expr {
    call(FLOAT_KEY, vec![float], data_type, |batch| match batch.result {
        DataType::Float32 => {
            let value = batch.values::<Float32Type>(0)?;
            batch.compute::<Float32Type>(|row| Ok(if value(row).is_nan() { f32::NAN } else { value(row) + 0.0 }))
        }
        _ => total(batch, |x| if x.is_nan() { f64::NAN } else { x + 0.0 }),
    })
}

fn each(batch: &Batch, function: impl Fn(f64) -> Result<f64>) -> Result<ArrayRef> {
    let value = batch.values::<Float64Type>(0)?;
    batch.compute::<Float64Type>(|row| function(value(row)))
}

fn total(batch: &Batch, function: impl Fn(f64) -> f64) -> Result<ArrayRef> {
    each(batch, |x| Ok(function(x)))
}

fn partial(batch: &Batch, function: fn(f64) -> f64) -> Result<ArrayRef> {
    each(batch, |x| match function(x) {
        result if result.is_nan() && !x.is_nan() => Err(ErrorKind::OutOfRange.error("input is out of range")),
        result => Ok(result),
    })
}

fn pairs(batch: &Batch, function: fn(f64, f64) -> Result<f64>) -> Result<ArrayRef> {
    let (a, b) = (batch.values::<Float64Type>(0)?, batch.values::<Float64Type>(1)?);
    batch.compute::<Float64Type>(|row| function(a(row), b(row)))
}

fn power(base: f64, exponent: f64) -> Result<f64> {
    if !base.is_nan() && !exponent.is_nan() {
        has_power(base, exponent, exponent.floor() == exponent)?;
    }
    let is_limit = base.is_infinite() || exponent.is_infinite();
    in_range(base.powf(exponent), is_limit, is_limit || base == 0.0)
}

pub(super) fn negative_root() -> Error {
    ErrorKind::InvalidPower.error("cannot take square root of a negative number")
}

pub(super) fn has_logarithm(x: f64) -> Result<()> {
    let what = if x == 0.0 { "zero" } else { "a negative number" };
    if x <= 0.0 { Err(ErrorKind::InvalidLogarithm.error(format!("cannot take logarithm of {what}"))) } else { Ok(()) }
}

pub(super) fn has_power(base: f64, exponent: f64, is_whole: bool) -> Result<()> {
    if base == 0.0 && exponent < 0.0 {
        return Err(ErrorKind::InvalidPower.error("zero raised to a negative power is undefined"));
    }
    if base < 0.0 && !is_whole {
        return Err(ErrorKind::InvalidPower.error("a negative number raised to a non-integer power is not real"));
    }
    Ok(())
}
