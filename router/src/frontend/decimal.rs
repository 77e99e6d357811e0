//! A numeric parameter keeps the digits that it came with. Rounded to the scale of the column that it is compared
//! with, it would match the wrong rows.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType};
use tidegate_model::{Error, ErrorKind, Result};

pub const MAX_DIGITS: i64 = DECIMAL128_MAX_PRECISION as i64;

/// The narrowest decimal type that holds all these numbers exactly. Text that is no number is left for its parser to
/// refuse.
pub fn exact_type<'a>(numbers: impl IntoIterator<Item = &'a str>) -> Result<DataType> {
    let (mut whole_digits, mut scale) = (0, 0);
    for number in numbers {
        let (mantissa, exponent) = number.trim().split_once(['e', 'E']).unwrap_or((number, "0"));
        let exponent = i64::from(exponent.parse::<i32>().unwrap_or(0));
        let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let whole = whole.bytes().filter(u8::is_ascii_digit).skip_while(|digit| *digit == b'0');
        whole_digits = whole_digits.max(whole.count() as i64 + exponent);
        scale = scale.max(fraction.bytes().filter(u8::is_ascii_digit).count() as i64 - exponent);
    }
    match (whole_digits + scale).max(1) {
        precision @ ..=MAX_DIGITS => Ok(DataType::Decimal128(precision as u8, scale as i8)),
        _ => Err(too_many_digits()),
    }
}

pub fn too_many_digits() -> Error {
    ErrorKind::OutOfRange.error(format!("a numeric can have at most {MAX_DIGITS} digits"))
}
