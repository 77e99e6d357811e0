//! PostgreSQL's text forms of values.

pub(crate) mod datetime;
pub(crate) mod input;
mod json_input;
pub(crate) mod names;
mod nested;
mod time;

use std::fmt::{Display, LowerExp};
use std::io::Write;
use std::str::FromStr;

use arrow::array::{Array, ArrowPrimitiveType, AsArray};
use arrow::datatypes::*;
use tidegate_model::{Error, Result};

use crate::Zone;
use crate::bind::types::{JSON, OID};
use crate::system::Reg;
pub use input::{parse_boolean, read_column};
pub use names::{quote_identifier, quote_literal, quoted_name, split_names};
pub(crate) use nested::array_text;
pub use nested::exact_json;

/// The settings that the text of a value depends on.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Style {
    pub zone: Zone,
    pub date_order: DateOrder,
    /// MySQL's drivers write a boolean as 0 or 1, and bytes as a string without escapes of its own.
    pub has_mysql_literals: bool,
}

/// How to read `01/02/03`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub enum DateOrder {
    #[default]
    Mdy,
    Dmy,
    Ymd,
}

pub(crate) const MICROS_PER_DAY: i64 = 86_400_000_000;

/// Appends the value at a row, which must not be null.
pub type Writer<'a> = Box<dyn Fn(usize, &mut Vec<u8>) + Send + 'a>;

/// For the types that results have. Lists are written as arrays, and structs and maps as JSON.
pub fn writer<'a>(array: &'a dyn Array, zone: &'a Zone) -> Result<Writer<'a>> {
    Ok(match array.data_type() {
        DataType::Boolean => {
            let array = array.as_boolean();
            Box::new(|row, out| out.push(if array.value(row) { b't' } else { b'f' }))
        }
        DataType::Int16 => primitive::<Int16Type>(array, integer),
        DataType::Int32 => primitive::<Int32Type>(array, integer),
        DataType::Int64 => primitive::<Int64Type>(array, integer),
        &OID => primitive::<UInt32Type>(array, integer),
        DataType::Float32 => primitive::<Float32Type>(array, |value, out| float(value, value.into(), 6, out)),
        DataType::Float64 => primitive::<Float64Type>(array, |value, out| float(value, value, 15, out)),
        &DataType::Decimal128(_, scale @ 0..) => {
            primitive::<Decimal128Type>(array, move |value, out| decimal(value, scale as usize, out))
        }
        DataType::Utf8 => {
            let array = array.as_string::<i32>();
            Box::new(|row, out| out.extend_from_slice(array.value(row).as_bytes()))
        }
        &JSON => {
            let array = array.as_string::<i64>();
            Box::new(|row, out| out.extend_from_slice(array.value(row).as_bytes()))
        }
        DataType::Binary => {
            let array = array.as_binary::<i32>();
            let digit = |nibble: u8| b"0123456789abcdef"[usize::from(nibble)];
            Box::new(move |row, out| {
                out.extend_from_slice(b"\\x");
                out.extend(array.value(row).iter().flat_map(|byte| [digit(byte >> 4), digit(byte & 15)]));
            })
        }
        DataType::FixedSizeBinary(16) => {
            let array = array.as_fixed_size_binary();
            Box::new(|row, out| {
                append(out, format_args!("{}", uuid::Uuid::from_slice(array.value(row)).unwrap_or_default()))
            })
        }
        DataType::Date32 => primitive::<Date32Type>(array, time::date),
        DataType::Time64(TimeUnit::Microsecond) => {
            primitive::<Time64MicrosecondType>(array, |micros, out| time::clock(micros.unsigned_abs(), out))
        }
        DataType::Timestamp(unit, own_zone) => {
            let zone = own_zone.as_ref().map(|_| zone);
            match unit {
                TimeUnit::Microsecond => {
                    primitive::<TimestampMicrosecondType>(array, move |micros, out| time::timestamp(micros, zone, out))
                }
                TimeUnit::Nanosecond => primitive::<TimestampNanosecondType>(array, move |nanos, out| {
                    time::timestamp(nanos.div_euclid(1000), zone, out)
                }),
                _ => return Err(Error::unsupported("writing a timestamp of that precision as text")),
            }
        }
        DataType::Interval(IntervalUnit::MonthDayNano) => primitive::<IntervalMonthDayNanoType>(array, time::interval),
        DataType::List(_) => nested::array(array.as_list(), zone)?,
        reg if Reg::of(reg).is_some() => writer(array.as_struct().column(1), zone)?,
        DataType::Struct(_) | DataType::Map(..) => nested::json(array, zone)?,
        other => return Err(Error::unsupported(format_args!("writing the type {other} as text"))),
    })
}

fn primitive<'a, T: ArrowPrimitiveType>(
    array: &'a dyn Array,
    write: impl Fn(T::Native, &mut Vec<u8>) + Send + 'a,
) -> Writer<'a> {
    let values = array.as_primitive::<T>().values();
    Box::new(move |row, out| write(values[row], out))
}

fn append(out: &mut Vec<u8>, text: std::fmt::Arguments<'_>) {
    // Writing to a vector cannot fail.
    out.write_fmt(text).ok();
}

fn integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// The shortest digits that read back exactly, with an exponent outside 1e-4 to 10^`digits`.
fn float<T: Copy + PartialEq + Display + LowerExp + FromStr>(value: T, wide: f64, digits: i32, out: &mut Vec<u8>) {
    let start = out.len();
    shortest(value, wide, digits, out);
    // Only a short binary fraction can lie halfway between two such numbers. Rust then rounds up, and PostgreSQL to even.
    if wide.fract() != 0.0 && (wide * f64::from(1 << 25)).fract() == 0.0 {
        let end = out[start..].iter().position(|byte| *byte == b'e').map_or(out.len(), |at| start + at);
        let written = out[start..end].iter().skip_while(|byte| !matches!(byte, b'1'..=b'9'));
        let rounded = format!("{value:.*e}", written.filter(|byte| byte.is_ascii_digit()).count().saturating_sub(1));
        if rounded.parse().is_ok_and(|back: T| back == value)
            && let Some(last) = rounded.bytes().take_while(|byte| *byte != b'e').last()
        {
            out[end - 1] = last;
        }
    }
}

fn shortest(value: impl Display + LowerExp, wide: f64, digits: i32, out: &mut Vec<u8>) {
    if wide.is_infinite() {
        return out.extend_from_slice(if wide > 0.0 { b"Infinity" } else { b"-Infinity" });
    }
    if wide == 0.0 || wide.is_nan() || (1e-3..1e5).contains(&wide.abs()) {
        return append(out, format_args!("{value}"));
    }
    let start = out.len();
    append(out, format_args!("{value:e}"));
    let marker = out.iter().rposition(|byte| *byte == b'e').unwrap_or(start);
    let exponent: i32 = std::str::from_utf8(&out[marker + 1..]).ok().and_then(|text| text.parse().ok()).unwrap_or(0);
    if (-4..digits).contains(&exponent) {
        out.truncate(start);
        append(out, format_args!("{value}"));
    } else {
        out.truncate(marker);
        append(out, format_args!("e{exponent:+03}"));
    }
}

fn decimal(unscaled: i128, scale: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(unscaled.unsigned_abs()).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale));
    out.extend((unscaled < 0).then_some(b'-'));
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    out.extend((scale > 0).then_some(b'.'));
    out.extend(std::iter::repeat_n(b'0', scale - fraction.len()));
    out.extend_from_slice(fraction);
}

/// What a clock in `zone` shows at that instant.
pub fn local_micros(micros: i64, zone: &Zone) -> i64 {
    micros.saturating_add(i64::from(zone.offset_at_micros(micros)) * 1_000_000)
}

/// As JSON, whatever its type.
pub fn json_writer<'a>(array: &'a dyn Array, zone: &'a Zone) -> Result<Writer<'a>> {
    nested::json(array, zone)
}
