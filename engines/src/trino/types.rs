//! From the type signatures that Trino reports to Arrow's types.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, IntervalUnit, TimeUnit};
use serde::Deserialize;
use serde_json::Value as Json;
use tidegate_lake::types::{UTC, UUID};
use tidegate_model::{Error, Result};

/// Times with more digits stay text, which loses none.
const MICROSECOND_DIGITS: u64 = 6;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Column {
    name: String,
    #[serde(rename = "type")]
    type_name: String,
    type_signature: Json,
}

impl Column {
    pub fn field(&self) -> Result<Field> {
        let unsupported = || Error::unsupported(format_args!("fetching the type {} from Trino", self.type_name));
        Ok(Field::new(&self.name, data_type(&self.type_signature).ok_or_else(unsupported)?, true))
    }
}

fn data_type(signature: &Json) -> Option<DataType> {
    let argument = |index: usize| &signature["arguments"][index]["value"];
    let fits_microseconds = argument(0).as_u64().is_none_or(|digits| digits <= MICROSECOND_DIGITS);
    Some(match signature["rawType"].as_str()?.to_ascii_lowercase().as_str() {
        "unknown" => DataType::Null,
        "boolean" => DataType::Boolean,
        "tinyint" => DataType::Int8,
        "smallint" => DataType::Int16,
        "integer" => DataType::Int32,
        "bigint" => DataType::Int64,
        "real" => DataType::Float32,
        "double" => DataType::Float64,
        "decimal" => {
            let (precision, scale) = (argument(0).as_u64()?, argument(1).as_u64()?);
            let is_valid = (1..=38).contains(&precision) && scale <= precision;
            is_valid.then_some(DataType::Decimal128(precision as u8, scale as i8))?
        }
        "varbinary" | "hyperloglog" | "p4hyperloglog" | "qdigest" | "tdigest" | "setdigest" => DataType::Binary,
        "uuid" => UUID,
        "date" => DataType::Date32,
        "time" if fits_microseconds => DataType::Time64(TimeUnit::Microsecond),
        "timestamp" if fits_microseconds => DataType::Timestamp(TimeUnit::Microsecond, None),
        "timestamp with time zone" if fits_microseconds => DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into())),
        "interval year to month" | "interval day to second" => DataType::Interval(IntervalUnit::MonthDayNano),
        "array" => DataType::new_list(data_type(argument(0))?, true),
        "map" => {
            // Trino sends keys as strings, and for nested ones those are not JSON.
            let key = data_type(argument(0)).filter(|key| !key.is_nested())?;
            let key = Field::new("key", if key.is_null() { DataType::Utf8 } else { key }, false);
            let pair = vec![key, Field::new("value", data_type(argument(1))?, true)];
            DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
        }
        "row" => {
            let fields = signature["arguments"].as_array()?.iter().enumerate().map(row_field);
            DataType::Struct(fields.collect::<Option<Fields>>()?)
        }
        // varchar, char, json, ipaddress, time with time zone, geometry, and whatever a plugin adds.
        _ => DataType::Utf8,
    })
}

fn row_field((index, argument): (usize, &Json)) -> Option<Field> {
    let field = &argument["value"];
    let name = field["fieldName"]["name"].as_str().map_or_else(|| format!("f{}", index + 1), str::to_owned);
    Some(Field::new(name, data_type(&field["typeSignature"])?, true))
}
