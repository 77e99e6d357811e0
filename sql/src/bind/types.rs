//! PostgreSQL's types in Arrow, and their names.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, IntervalUnit, TimeUnit};
use datafusion::sql::sqlparser::ast::{self, ArrayElemTypeDef, ExactNumberInfo, TimezoneInfo};
use datafusion::sql::sqlparser::parser::Parser;
use tidegate_lake::types::{UTC, UUID};
use tidegate_model::{Error, Result};

use crate::ColumnType;
use crate::grammar::Grammar;
use crate::statement::name_parts;
use crate::system::Reg;

pub(crate) const MAX_DIGITS: u8 = 38;
/// A `numeric` column that states no precision. Arrow and Iceberg need a fixed scale.
pub(crate) const NUMERIC: DataType = DataType::Decimal128(MAX_DIGITS, 10);
pub(crate) const TIMESTAMP: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub(crate) const INTERVAL: DataType = DataType::Interval(IntervalUnit::MonthDayNano);
/// The large form of text is used for nothing else.
pub const JSON: DataType = DataType::LargeUtf8;
pub const OID: DataType = DataType::UInt32;

pub(crate) fn timestamptz() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into()))
}

pub(crate) fn is_text(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8 | DataType::Utf8View)
}

pub(crate) fn data_type(sql_type: &ast::DataType) -> Result<DataType> {
    use ast::DataType::*;
    let decimal = |precision: u64, scale: i64| {
        let fits = (1..=u64::from(MAX_DIGITS)).contains(&precision) && (0..=precision as i64).contains(&scale);
        fits.then_some(DataType::Decimal128(precision as u8, scale as i8))
    };
    let mapped = match sql_type {
        Bool | Boolean => Some(DataType::Boolean),
        SmallInt(_) | Int2(_) => Some(DataType::Int16),
        Int(_) | Integer(_) | Int4(_) => Some(DataType::Int32),
        BigInt(_) | Int8(_) => Some(DataType::Int64),
        Real | Float4 | Float(ExactNumberInfo::Precision(..=24)) => Some(DataType::Float32),
        Float(_) | Float8 | Double(_) | DoublePrecision => Some(DataType::Float64),
        Numeric(digits) | Decimal(digits) | Dec(digits) => match *digits {
            ExactNumberInfo::None => Some(NUMERIC),
            ExactNumberInfo::Precision(precision) => decimal(precision, 0),
            ExactNumberInfo::PrecisionAndScale(precision, scale) => decimal(precision, scale),
        },
        Text | String(_) | Varchar(_) | CharacterVarying(_) | CharVarying(_) | Char(_) | Character(_) => {
            Some(DataType::Utf8)
        }
        Bytea => Some(DataType::Binary),
        Uuid => Some(UUID),
        Date => Some(DataType::Date32),
        Time(_, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => Some(DataType::Time64(TimeUnit::Microsecond)),
        Timestamp(_, TimezoneInfo::None | TimezoneInfo::WithoutTimeZone) => Some(TIMESTAMP),
        Timestamp(..) => Some(timestamptz()),
        Interval { fields: None, precision: None } => Some(INTERVAL),
        Array(ArrayElemTypeDef::SquareBracket(element, _)) => {
            Some(DataType::List(Arc::new(Field::new_list_field(data_type(element)?, true))))
        }
        JSON | Regclass | Custom(..) => {
            declared(sql_type).and_then(ColumnType::data_type).filter(|own| !own.is_decimal())
        }
        _ => None,
    };
    mapped.ok_or_else(|| Error::unsupported(format_args!("the type {}", sql_type.to_string().to_lowercase())))
}

/// The type that clients are told, which tells the kinds of text apart.
pub(crate) fn declared(sql_type: &ast::DataType) -> Option<ColumnType> {
    use ast::DataType::*;
    Some(match sql_type {
        Varchar(length) | CharacterVarying(length) | CharVarying(length) => {
            let modifier = match length {
                Some(ast::CharacterLength::IntegerLength { length, .. }) => {
                    i32::try_from(*length).ok()?.checked_add(4)?
                }
                _ => -1,
            };
            ColumnType { modifier, ..ColumnType::plain("varchar") }
        }
        Char(_) | Character(_) => ColumnType::plain("bpchar"),
        Array(ArrayElemTypeDef::SquareBracket(element, _)) => ColumnType { is_array: true, ..declared(element)? },
        Custom(name, modifiers) if modifiers.is_empty() => {
            ColumnType::named(name_parts(name).join(".").trim_start_matches("pg_catalog."))?
        }
        Custom(..) => return None,
        JSON | JSONB | Regclass => ColumnType::named(&sql_type.to_string().to_lowercase())?,
        other => ColumnType { modifier: -1, ..ColumnType::of(&data_type(other).ok()?) },
    })
}

pub(crate) fn declared_in(text: &str) -> Option<ColumnType> {
    let sql_type =
        Parser::new(&Grammar).try_with_sql(text.trim_start_matches("pg_catalog.")).ok()?.parse_data_type().ok()?;
    declared(&sql_type).map(|own| ColumnType { modifier: -1, ..own })
}

/// As PostgreSQL's error messages have it.
pub fn type_name(data_type: &DataType) -> String {
    use DataType::*;
    match data_type {
        Boolean => "boolean",
        Int8 | Int16 => "smallint",
        Int32 => "integer",
        Int64 => "bigint",
        Float32 => "real",
        Float64 => "double precision",
        Decimal128(..) => "numeric",
        Utf8 | Utf8View => "text",
        &JSON => "json",
        &OID => "oid",
        Null => "unknown",
        other if let Some(reg) = Reg::of(other) => reg.name(),
        FixedSizeBinary(16) => "uuid",
        Binary | BinaryView | LargeBinary => "bytea",
        Date32 => "date",
        Time64(_) => "time",
        Timestamp(_, None) => "timestamp",
        Timestamp(..) => "timestamp with time zone",
        Interval(_) | Duration(_) => "interval",
        List(element) => return format!("{}[]", type_name(element.data_type())),
        other => return other.to_string(),
    }
    .into()
}

/// The nearest of the types that leave tidegate. Timestamps keep nanoseconds only on request.
pub fn client_type(data_type: &DataType, keep_nanoseconds: bool) -> DataType {
    use DataType::*;
    let inner = |name: &str, field: &Field| Field::new(name, client_type(field.data_type(), keep_nanoseconds), true);
    match data_type {
        Null | Utf8View => Utf8,
        Int8 | UInt8 => Int16,
        UInt16 => Int32,
        UInt64 => Int64,
        Float16 => Float32,
        Decimal32(_, scale) | Decimal64(_, scale) | Decimal256(_, scale) | Decimal128(_, scale @ ..0) => {
            Decimal128(MAX_DIGITS, (*scale).clamp(0, MAX_DIGITS as i8))
        }
        FixedSizeBinary(16) => UUID,
        BinaryView | LargeBinary | FixedSizeBinary(_) => Binary,
        Date64 => Date32,
        Time32(_) | Time64(_) => Time64(TimeUnit::Microsecond),
        Timestamp(unit, zone) => {
            let unit = if keep_nanoseconds && *unit == TimeUnit::Nanosecond { *unit } else { TimeUnit::Microsecond };
            Timestamp(unit, zone.as_ref().map(|_| UTC.into()))
        }
        Interval(_) | Duration(_) => INTERVAL,
        Dictionary(_, values) => client_type(values, keep_nanoseconds),
        List(element) | LargeList(element) | FixedSizeList(element, _) => List(Arc::new(inner("item", element))),
        Struct(fields) => Struct(fields.iter().map(|field| inner(field.name(), field)).collect()),
        Map(entry, _)
            if let Struct(pair) = entry.data_type()
                && let [key, value] = &pair[..] =>
        {
            let pair = vec![inner("key", key).with_nullable(false), inner("value", value)];
            Map(Arc::new(Field::new_struct("entries", pair, false)), false)
        }
        other => other.clone(),
    }
}
