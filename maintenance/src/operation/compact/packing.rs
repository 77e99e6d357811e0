//! Blocks as they are spilled. The kernel's work for each byte costs more than making them half as large.
//!
//! A column of fixed width is stored as distances from its least value, in as few bytes as they need. Text is stored as
//! its lengths, in the same way, and its bytes. Any other column is left to Arrow IPC.

use std::sync::Arc;

use arrow::array::{Array, ArrayData, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray, make_array};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, OffsetBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType, SchemaRef, ToByteSlice};
use arrow::error::ArrowError;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;

/// Each section starts at a multiple of this, with its length, so that it can be used where it lies.
const ALIGNMENT: usize = size_of::<i128>();

type Result<T> = std::result::Result<T, ArrowError>;

trait Integer: ArrowNativeType + Ord {
    fn wide(self) -> i128;
    /// Wraps around, as a distance may need all the bits of its type.
    fn cut(wide: i128) -> Self;
}

macro_rules! integers {
    ($($integer:ty)+) => {$(
        impl Integer for $integer {
            fn wide(self) -> i128 {
                self.into()
            }

            fn cut(wide: i128) -> Self {
                wide as Self
            }
        }
    )+};
}

integers!(u8 u16 u32 i32 i64 i128);

fn is_packed(data_type: &DataType) -> bool {
    *data_type == DataType::Utf8 || matches!(data_type.primitive_width(), Some(4 | 8 | 16))
}

pub(super) fn pack(rows: &RecordBatch) -> Result<Vec<u8>> {
    let mut packer = Packer(Vec::with_capacity(rows.get_array_memory_size()));
    let others: Vec<_> = (0..rows.num_columns()).filter(|at| !is_packed(rows.column(*at).data_type())).collect();
    let mut stream = Vec::new();
    if !others.is_empty() {
        let others = rows.project(&others)?;
        let mut writer = StreamWriter::try_new(stream, others.schema_ref())?;
        writer.write(&others)?;
        stream = writer.into_inner()?;
    }
    packer.put(&stream);
    rows.columns().iter().filter(|column| is_packed(column.data_type())).for_each(|column| packer.column(column));
    Ok(packer.0)
}

/// `bytes` must be aligned as Arrow's own buffers are.
pub(super) fn unpack(bytes: Buffer, schema: &SchemaRef, rows: usize) -> Result<RecordBatch> {
    let mut unpacker = Unpacker { rest: bytes, rows };
    let others = StreamDecoder::new().decode(&mut unpacker.section()?)?;
    let mut others = others.into_iter().flat_map(|batch| batch.into_parts().1);
    let columns = schema.fields().iter().map(|field| match is_packed(field.data_type()) {
        true => unpacker.column(field.data_type()),
        false => others.next().ok_or_else(cut_short),
    });
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    RecordBatch::try_new_with_options(schema.clone(), columns.collect::<Result<_>>()?, &options)
}

fn cut_short() -> ArrowError {
    ArrowError::IpcError("they are cut short".into())
}

struct Packer(Vec<u8>);

impl Packer {
    fn put<T: ArrowNativeType>(&mut self, values: &[T]) {
        self.0.extend_from_slice((size_of_val(values) as i128).to_byte_slice());
        self.0.extend_from_slice(values.to_byte_slice());
        self.0.resize(self.0.len().next_multiple_of(ALIGNMENT), 0);
    }

    fn column(&mut self, column: &dyn Array) {
        self.put(column.nulls().map(|nulls| nulls.inner().sliced()).unwrap_or_default().as_slice());
        let data = column.to_data();
        match column.data_type().primitive_width() {
            Some(4) => self.integers(&data.buffer::<i32>(0)[..column.len()]),
            Some(8) => self.integers(&data.buffer::<i64>(0)[..column.len()]),
            Some(_) => self.integers(&data.buffer::<i128>(0)[..column.len()]),
            None => {
                let (offsets, bytes) = (column.as_string::<i32>().offsets(), column.as_string::<i32>().values());
                self.integers(&Vec::from_iter(offsets.iter().zip(&offsets[1..]).map(|(start, end)| end - start)));
                self.put(&bytes[offsets[0].as_usize()..offsets[column.len()].as_usize()]);
            }
        }
    }

    fn integers<T: Integer>(&mut self, values: &[T]) {
        let widen = |[least, greatest]: [T; 2], value: &T| [least.min(*value), greatest.max(*value)];
        let [least, greatest] = values.iter().fold([values.first().copied().unwrap_or_default(); 2], widen);
        self.put(&[least]);
        match greatest.wide().abs_diff(least.wide()) {
            ..=0xff => self.distances::<T, u8>(values, least),
            0x100..=0xffff => self.distances::<T, u16>(values, least),
            0x1_0000..=0xffff_ffff => self.distances::<T, u32>(values, least),
            _ => self.distances::<T, T>(values, least),
        }
    }

    fn distances<T: Integer, Narrow: Integer>(&mut self, values: &[T], least: T) {
        self.put(&Vec::from_iter(values.iter().map(|value| Narrow::cut(value.wide().wrapping_sub(least.wide())))));
    }
}

struct Unpacker {
    rest: Buffer,
    rows: usize,
}

impl Unpacker {
    fn section(&mut self) -> Result<Buffer> {
        let (length, after) = self.rest.split_first_chunk().ok_or_else(cut_short)?;
        let length = usize::try_from(i128::from_ne_bytes(*length)).ok().filter(|length| *length <= after.len());
        let section = self.rest.slice_with_length(ALIGNMENT, length.ok_or_else(cut_short)?);
        self.rest.advance((ALIGNMENT + section.len().next_multiple_of(ALIGNMENT)).min(self.rest.len()));
        Ok(section)
    }

    fn column(&mut self, data_type: &DataType) -> Result<ArrayRef> {
        let bits = Some(self.section()?).filter(|bits| !bits.is_empty());
        let nulls = bits.map(|bits| NullBuffer::new(BooleanBuffer::new(bits, 0, self.rows)));
        let values = match data_type.primitive_width() {
            Some(4) => Buffer::from_vec(self.integers::<i32>()?),
            Some(8) => Buffer::from_vec(self.integers::<i64>()?),
            Some(_) => Buffer::from_vec(self.integers::<i128>()?),
            None => {
                let offsets = OffsetBuffer::from_lengths(self.integers::<i32>()?.into_iter().map(i32::as_usize));
                return Ok(Arc::new(StringArray::try_new(offsets, self.section()?, nulls)?));
            }
        };
        ArrayData::builder(data_type.clone()).len(self.rows).nulls(nulls).add_buffer(values).build().map(make_array)
    }

    fn integers<T: Integer>(&mut self) -> Result<Vec<T>> {
        fn restored<T: Integer, Narrow: Integer>(distances: Buffer, least: T) -> Vec<T> {
            let restore = |distance: &Narrow| T::cut(distance.wide().wrapping_add(least.wide()));
            ScalarBuffer::<Narrow>::from(distances).iter().map(restore).collect()
        }
        let least = *ScalarBuffer::<T>::from(self.section()?).first().ok_or_else(cut_short)?;
        let distances = self.section()?;
        Ok(match distances.len() / self.rows.max(1) {
            1 => restored::<T, u8>(distances, least),
            2 => restored::<T, u16>(distances, least),
            4 => restored::<T, u32>(distances, least),
            _ => restored::<T, T>(distances, least),
        })
    }
}

#[cfg(test)]
mod tests {
    use arrow::array::{BooleanArray, Decimal128Array, Float64Array, Int32Array, Int64Array};
    use arrow::buffer::MutableBuffer;

    use super::*;

    fn aligned(bytes: &[u8]) -> Buffer {
        let mut buffer = MutableBuffer::new(bytes.len());
        buffer.extend_from_slice(bytes);
        buffer.into()
    }

    #[test]
    fn rows_come_back_at_the_edge_of_every_width() {
        let spans = [0, 0xff, 0x100, 0xffff, 0x1_0000, 0xffff_ffff, 0x1_0000_0000, u64::MAX.into(), -1i128];
        for (span, least) in spans.into_iter().flat_map(|span| [0, -7, i128::MIN].map(|least| (span, least))) {
            let values = [Some(1), Some(least.wrapping_add(span)), None, Some(least)];
            let text = "é".repeat((span as usize % 70_000).div_ceil(2));
            let columns: [ArrayRef; 6] = [
                Arc::new(Int32Array::from_iter(values.map(|value| value.map(|n| n as i32 ^ i32::MIN)))),
                Arc::new(BooleanArray::from(vec![true, false, true, true])),
                Arc::new(Int64Array::from_iter_values(values.map(|value| value.unwrap_or(least) as i64))),
                Arc::new(Decimal128Array::from_iter(values)),
                Arc::new(Float64Array::from(vec![0.0, f64::NAN, -0.0, span as f64])),
                Arc::new(StringArray::from(vec![Some("x"), Some(text.as_str()), None, Some("")])),
            ];
            let rows = RecordBatch::try_from_iter("abcdef".chars().map(String::from).zip(columns)).unwrap();
            for rows in [rows.slice(1, 3), rows.slice(3, 1), rows] {
                let bytes = pack(&rows).unwrap();
                assert_eq!(unpack(aligned(&bytes), rows.schema_ref(), rows.num_rows()).unwrap(), rows);
                assert!(unpack(aligned(&bytes[..bytes.len() / 2]), rows.schema_ref(), rows.num_rows()).is_err());
            }
        }
    }
}
