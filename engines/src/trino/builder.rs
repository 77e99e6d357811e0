//! A column under construction, for each type.

use std::sync::Arc;

use arrow::array::{
    ArrayBuilder, ArrayRef, BinaryBuilder, BooleanBuilder, FixedSizeBinaryBuilder, NullArray, PrimitiveBuilder,
    StringBuilder,
};
use arrow::datatypes::*;
use arrow::error::ArrowError;
use base64::prelude::{BASE64_STANDARD, Engine as _};
use uuid::Uuid;

use super::cursor::Cursor;
use super::nested::{Repeated, Row};
use super::time;

pub(super) trait Builder {
    /// Reads a value that is not null. None if it is not of this type.
    fn push(&mut self, cursor: &mut Cursor<'_>) -> Option<()>;

    fn push_null(&mut self);

    fn finish(&mut self) -> Result<ArrayRef, ArrowError>;
}

#[inline]
pub(super) fn read(builder: &mut dyn Builder, cursor: &mut Cursor<'_>) -> Option<()> {
    if !cursor.take("null") {
        return builder.push(cursor);
    }
    builder.push_null();
    Some(())
}

pub(super) fn builder(data_type: &DataType) -> Box<dyn Builder> {
    match data_type {
        DataType::Null => Box::new(Nulls(0)),
        DataType::Boolean => scalar(BooleanBuilder::new(), BooleanBuilder::append_null, |to, text| {
            text.parse().ok().map(|value| to.append_value(value))
        }),
        DataType::Int8 => primitive::<Int8Type>(data_type, |text| text.parse().ok()),
        DataType::Int16 => primitive::<Int16Type>(data_type, |text| text.parse().ok()),
        DataType::Int32 => primitive::<Int32Type>(data_type, |text| text.parse().ok()),
        DataType::Int64 => primitive::<Int64Type>(data_type, |text| text.parse().ok()),
        // NaN and the infinities come as strings, which Rust spells alike.
        DataType::Float32 => primitive::<Float32Type>(data_type, |text| text.parse().ok()),
        DataType::Float64 => primitive::<Float64Type>(data_type, |text| text.parse().ok()),
        &DataType::Decimal128(_, scale) => primitive::<Decimal128Type>(data_type, move |text| decimal(text, scale)),
        DataType::Date32 => primitive::<Date32Type>(data_type, time::date),
        DataType::Time64(_) => primitive::<Time64MicrosecondType>(data_type, time::time),
        DataType::Timestamp(_, None) => primitive::<TimestampMicrosecondType>(data_type, time::timestamp),
        DataType::Timestamp(..) => primitive::<TimestampMicrosecondType>(data_type, time::zoned_timestamp),
        DataType::Interval(_) => primitive::<IntervalMonthDayNanoType>(data_type, time::interval),
        DataType::Binary => scalar(BinaryBuilder::new(), BinaryBuilder::append_null, |to, text| {
            BASE64_STANDARD.decode(text).ok().map(|bytes| to.append_value(bytes))
        }),
        DataType::FixedSizeBinary(_) => {
            scalar(FixedSizeBinaryBuilder::new(16), FixedSizeBinaryBuilder::append_null, |to, text| {
                to.append_value(Uuid::try_parse(text).ok()?).ok()
            })
        }
        DataType::List(item) => Box::new(Repeated::new(item, false)),
        DataType::Map(entry, _) => Box::new(Repeated::new(entry, true)),
        DataType::Struct(fields) => Box::new(Row::new(fields, true)),
        _ => scalar(StringBuilder::new(), StringBuilder::append_null, |to, text| {
            to.append_value(text);
            Some(())
        }),
    }
}

/// The unscaled value of `-12.30`, or of Java's `1.0E-9`. None if a digit would be lost.
fn decimal(text: &str, scale: i8) -> Option<i128> {
    let (is_negative, text) = text.strip_prefix('-').map_or((false, text), |rest| (true, rest));
    let (mut unscaled, mut decimals, mut exponent) = (0_i128, None, 0);
    for (at, byte) in text.bytes().enumerate() {
        match byte {
            b'0'..=b'9' => {
                unscaled = unscaled.checked_mul(10)?.checked_add((byte - b'0').into())?;
                decimals = decimals.map(|decimals: i64| decimals + 1);
            }
            b'.' if decimals.is_none() => decimals = Some(0),
            b'E' => {
                exponent = text[at + 1..].parse::<i32>().ok()?.into();
                break;
            }
            _ => return None,
        }
    }
    let zeros = u32::try_from(i64::from(scale) + exponent - decimals.unwrap_or(0)).ok()?;
    let unscaled = unscaled.checked_mul(10_i128.checked_pow(zeros)?).filter(|_| !text.is_empty())?;
    Some(if is_negative { -unscaled } else { unscaled })
}

struct Scalar<B, P> {
    values: B,
    push_null: fn(&mut B),
    push: P,
}

fn scalar<B: ArrayBuilder>(
    values: B,
    push_null: fn(&mut B),
    push: impl Fn(&mut B, &str) -> Option<()> + 'static,
) -> Box<dyn Builder> {
    Box::new(Scalar { values, push_null, push })
}

fn primitive<T: ArrowPrimitiveType>(
    data_type: &DataType,
    parse: impl Fn(&str) -> Option<T::Native> + 'static,
) -> Box<dyn Builder> {
    let values = PrimitiveBuilder::<T>::new().with_data_type(data_type.clone());
    scalar(values, PrimitiveBuilder::append_null, move |to, text| parse(text).map(|value| to.append_value(value)))
}

impl<B: ArrayBuilder, P: Fn(&mut B, &str) -> Option<()>> Builder for Scalar<B, P> {
    fn push(&mut self, cursor: &mut Cursor<'_>) -> Option<()> {
        (self.push)(&mut self.values, &cursor.text()?)
    }

    fn push_null(&mut self) {
        (self.push_null)(&mut self.values);
    }

    fn finish(&mut self) -> Result<ArrayRef, ArrowError> {
        Ok(self.values.finish())
    }
}

struct Nulls(usize);

impl Builder for Nulls {
    fn push(&mut self, _: &mut Cursor<'_>) -> Option<()> {
        None
    }

    fn push_null(&mut self) {
        self.0 += 1;
    }

    fn finish(&mut self) -> Result<ArrayRef, ArrowError> {
        Ok(Arc::new(NullArray::new(self.0)))
    }
}
