//! Encoding a top-level column of integers or short text, a whole chunk at a time.
//!
//! The `parquet` crate's writer goes value by value, and took a third of a compaction. This writes the same pages,
//! statistics and indexes, except that a chunk whose dictionary would be too large has none at all. Every other column
//! is left to the crate.

mod dictionary;
mod hybrid;
mod pages;
#[cfg(test)]
mod tests;
mod value;

use std::borrow::Cow;

use arrow::array::{Array, AsArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{ArrowNativeType, DataType};
use parquet::basic::{Encoding, Type as PhysicalType};
use parquet::errors::Result;
use parquet::file::properties::{DEFAULT_STATISTICS_TRUNCATE_LENGTH, WriterProperties};
use parquet::schema::types::ColumnDescPtr;

use super::chunk::Chunk;
use dictionary::Dictionary;
use pages::{Codec, Pages};
use value::Value;

struct Column<'a> {
    leaf: &'a ColumnDescPtr,
    properties: &'a WriterProperties,
    rows: usize,
    nulls: Option<&'a NullBuffer>,
}

/// None for a column that is left to the crate.
pub(super) fn encode(array: &dyn Array, leaf: &ColumnDescPtr, properties: &WriterProperties) -> Result<Option<Chunk>> {
    let nulls = array.nulls().filter(|nulls| nulls.null_count() > 0);
    let is_flat = leaf.path().parts().len() == 1 && leaf.max_def_level() >= i16::from(nulls.is_some());
    if !is_flat || array.is_empty() || properties.bloom_filter_properties(leaf.path()).is_some() {
        return Ok(None);
    }
    let column = Column { leaf, properties, rows: array.len(), nulls };
    match (array.data_type(), leaf.physical_type()) {
        (DataType::Int32 | DataType::Date32, PhysicalType::INT32) => {
            column.encode(&column.present(array.to_data().buffer::<i32>(0)))
        }
        (DataType::Int64 | DataType::Time64(_) | DataType::Timestamp(..), PhysicalType::INT64) => {
            column.encode(&column.present(array.to_data().buffer::<i64>(0)))
        }
        (DataType::Decimal128(..), PhysicalType::INT32) => column.encode(&column.narrowed(array, |wide| wide as i32)),
        (DataType::Decimal128(..), PhysicalType::INT64) => column.encode(&column.narrowed(array, |wide| wide as i64)),
        (DataType::Utf8, PhysicalType::BYTE_ARRAY) => {
            let (offsets, bytes) = (array.as_string::<i32>().offsets(), array.as_string::<i32>().value_data());
            // Longer values need their statistics cut short.
            if offsets.lengths().max() > DEFAULT_STATISTICS_TRUNCATE_LENGTH {
                return Ok(None);
            }
            let texts: Vec<_> = offsets.windows(2).map(|ends| &bytes[ends[0].as_usize()..ends[1].as_usize()]).collect();
            column.encode(&column.present(&texts))
        }
        _ => Ok(None),
    }
}

impl Column<'_> {
    fn present<'v, T: Copy>(&self, values: &'v [T]) -> Cow<'v, [T]> {
        match self.nulls {
            None => Cow::Borrowed(&values[..self.rows]),
            Some(nulls) => nulls.valid_indices().map(|row| values[row]).collect(),
        }
    }

    fn narrowed<T>(&self, array: &dyn Array, narrow: impl Fn(i128) -> T) -> Vec<T> {
        self.present(array.to_data().buffer::<i128>(0)).iter().map(|wide| narrow(*wide)).collect()
    }

    /// `values` are those that are not null.
    fn encode<T: Value>(&self, values: &[T]) -> Result<Option<Chunk>> {
        let Some(codec) = Codec::new(self.properties.compression(self.leaf.path()))? else { return Ok(None) };
        let (mut pages, mut body) = (Pages::new(self.leaf, codec), Vec::new());
        let dictionary = Dictionary::of(values, self.properties.dictionary_page_size_limit());
        if let Some(dictionary) = &dictionary {
            T::put_all(&dictionary.entries, &mut body);
            pages.write_dictionary(&body, dictionary.entries.len())?;
        }
        let value_bytes = match &dictionary {
            Some(_) => size_of::<u16>(),
            None => values.iter().map(|value| value.size()).max().unwrap_or(1),
        };
        let fitting = self.properties.data_page_size_limit() / value_bytes;
        let page_rows = fitting.min(self.properties.data_page_row_count_limit()).max(1);

        let mut first_value = 0;
        for first_row in (0..self.rows).step_by(page_rows) {
            let rows = page_rows.min(self.rows - first_row);
            let nulls = self.nulls.map(|nulls| nulls.slice(first_row, rows));
            let null_count = nulls.as_ref().map_or(0, NullBuffer::null_count);
            let range = first_value..first_value + rows - null_count;
            first_value = range.end;
            body.clear();
            if self.leaf.max_def_level() > 0 {
                hybrid::put_levels(rows, nulls.as_ref(), &mut body);
            }
            let (encoding, bounds) = match &dictionary {
                Some(dictionary) => (Encoding::RLE_DICTIONARY, dictionary.put_page(range, &mut body)),
                None => {
                    T::put_all(&values[range.clone()], &mut body);
                    (Encoding::PLAIN, T::bounds(&values[range]))
                }
            };
            pages.write_data(&body, encoding, rows, null_count, bounds)?;
        }
        pages.finish().map(Some)
    }
}
