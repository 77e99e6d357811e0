//! Columns of rows, arrays and maps under construction.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, ListArray, MapArray, NullBufferBuilder, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{DataType, FieldRef, Fields};
use arrow::error::ArrowError;

use super::builder::{Builder, builder, read};
use super::cursor::Cursor;

/// A row, or one key and value of a map, which have no brackets of their own.
pub(super) struct Row {
    fields: Fields,
    values: Vec<Box<dyn Builder>>,
    nulls: NullBufferBuilder,
    has_brackets: bool,
}

impl Row {
    pub fn new(fields: &Fields, has_brackets: bool) -> Self {
        let values = fields.iter().map(|field| builder(field.data_type())).collect();
        Self { fields: fields.clone(), values, nulls: NullBufferBuilder::new(0), has_brackets }
    }
}

impl Builder for Row {
    fn push(&mut self, cursor: &mut Cursor<'_>) -> Option<()> {
        let (open, close) = if self.has_brackets { ("[", "]") } else { ("", "") };
        cursor.expect(open)?;
        self.values.iter_mut().try_for_each(|value| read(value.as_mut(), cursor))?;
        self.nulls.append_non_null();
        cursor.expect(close)
    }

    fn push_null(&mut self) {
        self.values.iter_mut().for_each(|value| value.push_null());
        self.nulls.append_null();
    }

    fn finish(&mut self) -> Result<ArrayRef, ArrowError> {
        let values = self.values.iter_mut().map(|value| value.finish()).collect::<Result<_, _>>()?;
        Ok(Arc::new(StructArray::try_new(self.fields.clone(), values, self.nulls.finish())?))
    }
}

/// An array or a map.
pub(super) struct Repeated {
    item: FieldRef,
    items: Box<dyn Builder>,
    lengths: Vec<usize>,
    nulls: NullBufferBuilder,
    is_map: bool,
}

impl Repeated {
    pub fn new(item: &FieldRef, is_map: bool) -> Self {
        let items: Box<dyn Builder> = match item.data_type() {
            DataType::Struct(pair) if is_map => Box::new(Row::new(pair, false)),
            other => builder(other),
        };
        Self { item: item.clone(), items, lengths: Vec::new(), nulls: NullBufferBuilder::new(0), is_map }
    }
}

impl Builder for Repeated {
    fn push(&mut self, cursor: &mut Cursor<'_>) -> Option<()> {
        let (open, close) = if self.is_map { ("{", "}") } else { ("[", "]") };
        cursor.expect(open)?;
        let mut length = 0;
        while !cursor.take(close) {
            read(self.items.as_mut(), cursor)?;
            length += 1;
        }
        self.lengths.push(length);
        self.nulls.append_non_null();
        Some(())
    }

    fn push_null(&mut self) {
        self.lengths.push(0);
        self.nulls.append_null();
    }

    fn finish(&mut self) -> Result<ArrayRef, ArrowError> {
        let (item, items, nulls) = (self.item.clone(), self.items.finish()?, self.nulls.finish());
        let offsets = OffsetBuffer::from_lengths(self.lengths.drain(..));
        Ok(match items.as_struct_opt().filter(|_| self.is_map) {
            Some(entries) => Arc::new(MapArray::try_new(item, offsets, entries.clone(), nulls, false)?),
            None => Arc::new(ListArray::try_new(item, offsets, items, nulls)?),
        })
    }
}
