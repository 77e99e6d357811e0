//! Arrow's types as PostgreSQL's, and back.

use arrow::datatypes::{DataType, FieldRef, IntervalUnit, Schema, TimeUnit};
use pgwire::api::Type;
use pgwire::messages::data::{FieldDescription, RowDescription};
use tidegate_lake::types::{UTC, UUID};
use tidegate_model::{Error, ErrorKind, Result};

use super::request::Formats;

/// PostgreSQL counts from 2000-01-01, Arrow from 1970-01-01.
pub const EPOCH_DAYS: i32 = 10_957;
pub const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * 86_400_000_000;

/// Each type, the type of its arrays, and its width in bytes (-1 if that varies).
static TYPES: [(Type, Type, i16); 20] = [
    (Type::BOOL, Type::BOOL_ARRAY, 1),
    (Type::INT2, Type::INT2_ARRAY, 2),
    (Type::INT4, Type::INT4_ARRAY, 4),
    (Type::INT8, Type::INT8_ARRAY, 8),
    (Type::OID, Type::OID_ARRAY, 4),
    (Type::FLOAT4, Type::FLOAT4_ARRAY, 4),
    (Type::FLOAT8, Type::FLOAT8_ARRAY, 8),
    (Type::NUMERIC, Type::NUMERIC_ARRAY, -1),
    (Type::TEXT, Type::TEXT_ARRAY, -1),
    (Type::VARCHAR, Type::VARCHAR_ARRAY, -1),
    (Type::BPCHAR, Type::BPCHAR_ARRAY, -1),
    (Type::NAME, Type::NAME_ARRAY, 64),
    (Type::JSON, Type::JSON_ARRAY, -1),
    (Type::BYTEA, Type::BYTEA_ARRAY, -1),
    (Type::UUID, Type::UUID_ARRAY, 16),
    (Type::DATE, Type::DATE_ARRAY, 4),
    (Type::TIME, Type::TIME_ARRAY, 8),
    (Type::TIMESTAMP, Type::TIMESTAMP_ARRAY, 8),
    (Type::TIMESTAMPTZ, Type::TIMESTAMPTZ_ARRAY, 8),
    (Type::INTERVAL, Type::INTERVAL_ARRAY, 16),
];

pub fn postgres_type(data_type: &DataType) -> Type {
    match data_type {
        DataType::Boolean => Type::BOOL,
        DataType::Int16 => Type::INT2,
        DataType::Int32 => Type::INT4,
        DataType::Int64 => Type::INT8,
        DataType::Float32 => Type::FLOAT4,
        DataType::Float64 => Type::FLOAT8,
        DataType::Decimal128(..) => Type::NUMERIC,
        DataType::Binary => Type::BYTEA,
        DataType::FixedSizeBinary(16) => Type::UUID,
        DataType::Date32 => Type::DATE,
        DataType::Time64(_) => Type::TIME,
        DataType::Timestamp(_, None) => Type::TIMESTAMP,
        DataType::Timestamp(_, Some(_)) => Type::TIMESTAMPTZ,
        DataType::Interval(_) => Type::INTERVAL,
        DataType::Struct(_) | DataType::Map(..) => Type::JSON,
        DataType::List(item) => {
            // An array's type is the same whatever its number of dimensions.
            let element = postgres_type(item.data_type());
            TYPES.iter().find(|(scalar, ..)| *scalar == element).map_or(element, |(_, array, _)| array.clone())
        }
        _ => Type::TEXT,
    }
}

pub fn element_type(array: &Type) -> Option<&'static Type> {
    TYPES.iter().find(|(_, candidate, _)| candidate == array).map(|(element, ..)| element)
}

/// A parameter's declared type, or None if the client leaves it to be inferred.
pub fn declared(oid: u32) -> Result<Option<(Type, DataType)>> {
    match Type::from_oid(oid) {
        Some(Type::UNKNOWN) => Ok(None),
        Some(declared) => Ok(Some((declared.clone(), arrow_type(&declared)?))),
        None if oid == 0 => Ok(None),
        None => Err(ErrorKind::UndefinedObject.error(format!("there is no type with the OID {oid}"))),
    }
}

fn arrow_type(declared: &Type) -> Result<DataType> {
    Ok(match *declared {
        Type::BOOL => DataType::Boolean,
        Type::INT2 => DataType::Int16,
        Type::INT4 => DataType::Int32,
        Type::INT8 | Type::OID => DataType::Int64,
        Type::FLOAT4 => DataType::Float32,
        Type::FLOAT8 => DataType::Float64,
        // Only for describing the statement: each value brings its own precision and scale.
        Type::NUMERIC => DataType::Decimal128(38, 9),
        Type::TEXT | Type::VARCHAR | Type::BPCHAR | Type::NAME | Type::JSON => DataType::Utf8,
        Type::BYTEA => DataType::Binary,
        Type::UUID => UUID,
        Type::DATE => DataType::Date32,
        Type::TIME => DataType::Time64(TimeUnit::Microsecond),
        Type::TIMESTAMP => DataType::Timestamp(TimeUnit::Microsecond, None),
        Type::TIMESTAMPTZ => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
        Type::INTERVAL => DataType::Interval(IntervalUnit::MonthDayNano),
        _ => match element_type(declared) {
            Some(element) => DataType::new_list(arrow_type(element)?, true),
            None => return Err(Error::unsupported(format_args!("a parameter of type {declared}"))),
        },
    })
}

fn type_modifier(data_type: &DataType) -> i32 {
    match data_type {
        DataType::Decimal128(precision, scale) => ((i32::from(*precision) << 16) | (i32::from(*scale) & 0x7ff)) + 4,
        DataType::List(item) => type_modifier(item.data_type()),
        _ => -1,
    }
}

pub fn row_description(columns: &Schema, formats: &Formats) -> Result<RowDescription> {
    if i16::try_from(columns.fields().len()).is_err() {
        return Err(ErrorKind::TooLarge.error(format!("a result can have at most {} columns", i16::MAX)));
    }
    let fields = columns.fields().iter().enumerate().map(|(position, column)| {
        let sent_as = postgres_type(column.data_type());
        let width = TYPES.iter().find(|(scalar, ..)| *scalar == sent_as).map_or(-1, |(.., width)| *width);
        let (name, modifier) = (column.name().replace('\0', ""), type_modifier(column.data_type()));
        FieldDescription::new(name, 0, 0, sent_as.oid(), width, modifier, formats.of(position) as i16)
    });
    Ok(RowDescription::new(fields.collect()))
}

/// Whether a client that expects one of these results can read the other.
pub fn same_columns(one: &Schema, other: &Schema) -> bool {
    fn outline(column: &FieldRef) -> (&String, Type) {
        (column.name(), postgres_type(column.data_type()))
    }
    one.fields().iter().map(outline).eq(other.fields().iter().map(outline))
}
