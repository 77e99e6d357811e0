//! Arithmetic that fails where PostgreSQL's does, and rounds as it does.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, Datum, PrimitiveArray};
use arrow::compute::kernels::numeric;
use arrow::datatypes::{DataType, Decimal128Type, Float32Type, Float64Type, i256};
use arrow::error::ArrowError;
use datafusion::logical_expr::Expr;
use tidegate_lake::scan::FLOAT_KEY;
use tidegate_model::{Error, ErrorKind, Result};

use super::call;
use crate::bind::types::{MAX_DIGITS, type_name};

/// The fewest decimals that a quotient gets.
const QUOTIENT_SCALE: i8 = 16;

/// Integer arithmetic, in which overflow is an error. The operands have one type.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Checked {
    Add,
    Subtract,
    Multiply,
    Negate,
}

fn first_type(arguments: &[DataType]) -> DataType {
    arguments[0].clone()
}

pub(super) fn out_of_range(data_type: &DataType) -> Error {
    ErrorKind::OutOfRange.error(format!("{} out of range", type_name(data_type)))
}

fn checked(result: Result<ArrayRef, ArrowError>, data_type: &DataType) -> Result<ArrayRef> {
    result.map_err(|error| match error {
        ArrowError::ArithmeticOverflow(_) => out_of_range(data_type),
        other => ErrorKind::TypeMismatch.error(other.to_string()),
    })
}

impl Checked {
    pub fn call(self, operands: Vec<Expr>) -> Expr {
        match self {
            Self::Add => call("pg_add", operands, first_type, |x, to| checked(numeric::add(x[0], x[1]), to)),
            Self::Subtract => call("pg_subtract", operands, first_type, |x, to| checked(numeric::sub(x[0], x[1]), to)),
            Self::Multiply => call("pg_multiply", operands, first_type, |x, to| checked(numeric::mul(x[0], x[1]), to)),
            Self::Negate => call("pg_negate", operands, first_type, |x, to| checked(numeric::neg(x[0].get().0), to)),
        }
    }
}

/// Of two floats of one type, or of two decimals.
pub(crate) fn divide(dividend: Expr, divisor: Expr) -> Expr {
    let quotient_type = |operands: &[DataType]| match operands {
        [DataType::Decimal128(_, left), DataType::Decimal128(_, right)] => {
            DataType::Decimal128(MAX_DIGITS, QUOTIENT_SCALE.max(*left).max(*right))
        }
        _ => first_type(operands),
    };
    call("pg_divide", vec![dividend, divisor], quotient_type, |operands, quotient| {
        let by_zero = || ErrorKind::DivisionByZero.error("division by zero");
        match (operands[0].get().0.data_type(), operands[1].get().0.data_type(), quotient) {
            (DataType::Float32, DataType::Float32, _) => pairwise::<Float32Type>(operands, quotient, |a, b| {
                if b == 0.0 && !a.is_nan() { Err(by_zero()) } else { Ok(a / b) }
            }),
            (DataType::Float64, DataType::Float64, _) => pairwise::<Float64Type>(operands, quotient, |a, b| {
                if b == 0.0 && !a.is_nan() { Err(by_zero()) } else { Ok(a / b) }
            }),
            (DataType::Decimal128(_, left), DataType::Decimal128(_, right), DataType::Decimal128(_, scale)) => {
                let shift =
                    i256::from(10).checked_pow((i32::from(*scale) + i32::from(*right) - i32::from(*left)) as u32);
                pairwise::<Decimal128Type>(operands, quotient, |a, b| match b {
                    0 => Err(by_zero()),
                    _ => shift.and_then(|shift| rounded_quotient(a, b, shift)).ok_or_else(|| out_of_range(quotient)),
                })
            }
            (left, right, _) => Err(ErrorKind::UndefinedFunction.error(format!(
                "operator does not exist: {} / {}",
                type_name(left),
                type_name(right)
            ))),
        }
    })
}

/// `a * shift / b`, with halves rounded away from zero.
pub(super) fn rounded_quotient(a: i128, b: i128, shift: i256) -> Option<i128> {
    let dividend =
        i256::from_i128(a.checked_abs()?).checked_mul(shift)?.checked_add(i256::from_i128(b.checked_abs()? / 2))?;
    let magnitude = match dividend.to_i128() {
        Some(dividend) => dividend / b.abs(),
        None => dividend.checked_div(i256::from_i128(b.abs()))?.to_i128()?,
    };
    (magnitude < 10i128.pow(MAX_DIGITS.into())).then_some(if (a < 0) == (b < 0) { magnitude } else { -magnitude })
}

fn pairwise<T: ArrowPrimitiveType>(
    operands: &[&dyn Datum],
    result: &DataType,
    operation: impl Fn(T::Native, T::Native) -> Result<T::Native>,
) -> Result<ArrayRef> {
    let [(left, left_is_scalar), (right, right_is_scalar)] = [operands[0].get(), operands[1].get()];
    let (left, right) = (left.as_primitive::<T>(), right.as_primitive::<T>());
    let row = |index| {
        let (l, r) = (if left_is_scalar { 0 } else { index }, if right_is_scalar { 0 } else { index });
        (left.is_valid(l) && right.is_valid(r)).then(|| operation(left.value(l), right.value(r))).transpose()
    };
    let rows = 0..if left_is_scalar { right.len() } else { left.len() };
    Ok(Arc::new(rows.map(row).collect::<Result<PrimitiveArray<T>>>()?.with_data_type(result.clone())))
}

pub(super) fn map_floats(array: &dyn Array, map: fn(f64) -> f64) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::Float32 => {
            Ok(Arc::new(array.as_primitive::<Float32Type>().unary::<_, Float32Type>(|x| map(x.into()) as f32)))
        }
        DataType::Float64 => Ok(Arc::new(array.as_primitive::<Float64Type>().unary::<_, Float64Type>(map))),
        _ => Ok(array.slice(0, array.len())),
    }
}

pub(crate) fn round_to_even(float: Expr) -> Expr {
    call("pg_round", vec![float], first_type, |operands, _| map_floats(operands[0].get().0, f64::round_ties_even))
}

/// Turns -0 into 0, and every NaN into the one that Arrow orders last.
pub(crate) fn float_key(float: Expr) -> Expr {
    call(FLOAT_KEY, vec![float], first_type, |operands, _| {
        map_floats(operands[0].get().0, |x| if x.is_nan() { f64::NAN } else { x + 0.0 })
    })
}
