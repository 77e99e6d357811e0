//! An engine's columns, turned back into the [types](super::types) of the plan.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, FixedSizeBinaryArray, IntervalMonthDayNanoArray, ListArray, MapArray, RecordBatch,
    StructArray, new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Fields, Int64Type, IntervalMonthDayNano, SchemaRef};
use arrow::error::ArrowError;
use tidegate_lake::types::UUID;

type Result<T> = std::result::Result<T, ArrowError>;

pub(super) fn batch(batch: &RecordBatch, schema: &SchemaRef) -> tidegate_model::Result<RecordBatch> {
    let restored = columns(batch.columns(), schema.fields()).and_then(|own| RecordBatch::try_new(schema.clone(), own));
    restored.map_err(|error| tidegate_sql::to_error(error.into()))
}

/// By position, since an engine may change the case of a name.
fn columns(columns: &[ArrayRef], fields: &Fields) -> Result<Vec<ArrayRef>> {
    if columns.len() != fields.len() {
        return Err(ArrowError::SchemaError(format!("the engine gave {} columns for {}", columns.len(), fields.len())));
    }
    columns.iter().zip(fields).map(|(own, field)| column(own, field.data_type())).collect()
}

fn column(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    Ok(match (array.data_type(), target) {
        (own, _) if own == target => array.clone(),
        (DataType::Null, _) => new_null_array(target, array.len()),
        (own, &UUID) if own.is_string() => uuids(array)?,
        (DataType::List(_), DataType::Interval(_)) => intervals(array)?,
        (DataType::List(_), DataType::List(element)) => {
            let (_, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(element.clone(), offsets, column(&values, element.data_type())?, nulls)?)
        }
        (DataType::Struct(_), DataType::Struct(fields)) => Arc::new(structs(array.as_struct(), fields)?),
        (DataType::Map(..), DataType::Map(entry, _)) if let DataType::Struct(pair) = entry.data_type() => {
            let (_, offsets, entries, nulls, _) = array.as_map().clone().into_parts();
            Arc::new(MapArray::try_new(entry.clone(), offsets, structs(&entries, pair)?, nulls, false)?)
        }
        _ => cast(array, target)?,
    })
}

fn cast(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    cast_with_options(array, target, &CastOptions { safe: false, ..Default::default() })
}

fn structs(array: &StructArray, fields: &Fields) -> Result<StructArray> {
    StructArray::try_new(fields.clone(), columns(array.columns(), fields)?, array.nulls().cloned())
}

fn uuids(array: &ArrayRef) -> Result<ArrayRef> {
    let parse = |text| uuid::Uuid::parse_str(text).map_err(|error| ArrowError::ParseError(error.to_string()));
    let texts = cast(array, &DataType::Utf8)?;
    let uuids = texts.as_string::<i32>().iter().map(|text| text.map(parse).transpose()).collect::<Result<Vec<_>>>()?;
    Ok(Arc::new(FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids.into_iter(), 16)?))
}

fn intervals(array: &ArrayRef) -> Result<ArrayRef> {
    let interval = |parts: ArrayRef| {
        let whole = |parts: &[i64]| match *parts {
            [months, days, micros] => Some(IntervalMonthDayNano::new(
                months.try_into().ok()?,
                days.try_into().ok()?,
                micros.checked_mul(1000)?,
            )),
            _ => None,
        };
        let parts = parts.as_primitive_opt::<Int64Type>().filter(|parts| parts.null_count() == 0);
        let out_of_range = || ArrowError::ArithmeticOverflow("interval out of range".into());
        parts.and_then(|parts| whole(parts.values())).ok_or_else(out_of_range)
    };
    let intervals = array.as_list::<i32>().iter().map(|parts| parts.map(interval).transpose());
    Ok(Arc::new(intervals.collect::<Result<IntervalMonthDayNanoArray>>()?))
}
