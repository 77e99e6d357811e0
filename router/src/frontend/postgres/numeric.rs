//! PostgreSQL's `numeric`. Its binary format is a list of digits in base 10,000, and the power ("weight") of the first:
//! 12345.678 is the digits 1, 2345 and 6780 with weight 1, shown with 3 decimal places.

use bytes::BufMut;
use tidegate_model::{Error, Result};

use super::request::Reader;
use crate::frontend::decimal::{MAX_DIGITS, too_many_digits};

const POSITIVE: i16 = 0;
const NEGATIVE: i16 = 0x4000;

pub fn encode(value: i128, scale: i8, output: &mut Vec<u8>) {
    // The lowest digit comes first here. It is padded with zeros, so that the point falls between two digits.
    let mut digits = [0_i16; 11];
    let lowest_weight = (-i16::from(scale)).div_euclid(4);
    let padding = 10_u128.pow((-i16::from(scale)).rem_euclid(4) as u32);
    let (mut rest, mut count) = (value.unsigned_abs(), 0);
    while rest > 0 {
        let padding = if count == 0 { padding } else { 1 };
        let base = 10_000 / padding;
        digits[count] = (rest % base * padding) as i16;
        rest /= base;
        count += 1;
    }
    let significant = &digits[digits.iter().position(|digit| *digit != 0).unwrap_or(0)..count];
    output.put_i16(significant.len() as i16);
    output.put_i16(if count == 0 { 0 } else { lowest_weight + count as i16 - 1 });
    output.put_i16(if value < 0 { NEGATIVE } else { POSITIVE });
    output.put_i16(scale.max(0).into());
    significant.iter().rev().for_each(|digit| output.put_i16(*digit));
}

/// Turns the binary format into the text format.
pub fn decode(reader: &mut Reader) -> Result<String> {
    let (count, weight, sign, scale) = (reader.i16()?, i64::from(reader.i16()?), reader.i16()?, reader.i16()?);
    let digits = (0..count).map(|_| reader.i16()).collect::<Result<Vec<_>>>()?;
    if count < 0 || scale < 0 || digits.iter().any(|digit| !(0..10_000).contains(digit)) {
        return Err(reader.malformed("it is not a numeric"));
    }
    let sign = match sign {
        POSITIVE => "",
        NEGATIVE => "-",
        _ => return Err(Error::unsupported("a numeric that is NaN or infinite")),
    };
    if weight > MAX_DIGITS / 4 || i64::from(scale) > MAX_DIGITS {
        return Err(too_many_digits());
    }
    let digit = |power: i64| {
        format!("{:04}", usize::try_from(weight - power).ok().and_then(|index| digits.get(index)).unwrap_or(&0))
    };
    let whole: String = (0..=weight.max(0)).rev().map(digit).collect();
    let fraction: String = (1..=(i64::from(scale) + 3) / 4).map(|place| digit(-place)).collect();
    let point = if scale > 0 { "." } else { "" };
    Ok(format!("{sign}{whole}{point}{}", &fraction[..scale as usize]))
}
