//! A checksum of a bag of rows: the sum of a hash of each whole row.
//!
//! Their order does not change it. A lost row, a repeated row, or a value that moved to another row does.

use std::ops::AddAssign;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::{ArrowNativeType, DataType};
use tidegate_model::{Error, Result};
use twox_hash::XxHash3_64;

const NULL: u64 = 0x5851_f42d_4c95_7f2d;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub(super) struct Checksum {
    pub rows: u64,
    sum: u64,
}

impl Checksum {
    pub fn of(batch: &RecordBatch) -> Result<Self> {
        let rows = row_hashes(batch.columns(), batch.num_rows())?;
        Ok(Self { rows: rows.len() as u64, sum: rows.iter().fold(0, |sum, row| sum.wrapping_add(mix(*row, 1))) })
    }

    /// For a row group that is not decoded, by a hash of it as it is stored.
    pub fn of_stored(rows: u64, hash: u64) -> Self {
        Self { rows, sum: hash }
    }
}

impl AddAssign for Checksum {
    fn add_assign(&mut self, other: Self) {
        *self = Self { rows: self.rows + other.rows, sum: self.sum.wrapping_add(other.sum) };
    }
}

/// A bijection in each argument, so that one changed value always changes the row's hash.
fn mix(hash: u64, value: u64) -> u64 {
    let product = (hash ^ value).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    product ^ (product >> 29)
}

fn row_hashes(columns: &[ArrayRef], rows: usize) -> Result<Vec<u64>> {
    let mut hashes = vec![0x2545_f491_4f6c_dd1d; rows];
    for column in columns {
        hashes.iter_mut().zip(value_hashes(column)?).for_each(|(row, value)| *row = mix(*row, value));
    }
    Ok(hashes)
}

fn value_hashes(array: &dyn Array) -> Result<Vec<u64>> {
    let mut hashes = match (array.data_type(), array.data_type().primitive_width()) {
        (_, Some(4)) => fixed_width(array, |value: u32| value.into()),
        (_, Some(8)) => fixed_width(array, |value: u64| value),
        (_, Some(16)) => fixed_width(array, |value: i128| mix(mix(NULL, (value >> 64) as u64), value as u64)),
        (DataType::Boolean, _) => array.as_boolean().values().iter().map(u64::from).collect(),
        (DataType::Utf8, _) => byte_strings(array.as_string::<i32>().offsets(), array.as_string::<i32>().values()),
        (DataType::Binary, _) => array.as_binary::<i32>().iter().map(optional_bytes).collect(),
        (DataType::LargeBinary, _) => array.as_binary::<i64>().iter().map(optional_bytes).collect(),
        (DataType::FixedSizeBinary(_), _) => array.as_fixed_size_binary().iter().map(optional_bytes).collect(),
        (DataType::Struct(_), _) => row_hashes(array.as_struct().columns(), array.len())?,
        (DataType::List(_), _) => lists(array.as_list::<i32>().offsets(), array.as_list::<i32>().values())?,
        (DataType::Map(..), _) => lists(array.as_map().offsets(), array.as_map().entries())?,
        (other, _) => return Err(Error::unsupported(format_args!("verifying values of the type {other}"))),
    };
    // What lies under a null is arbitrary.
    if let Some(nulls) = array.nulls() {
        (!nulls.inner()).set_indices().for_each(|row| hashes[row] = NULL);
    }
    Ok(hashes)
}

fn fixed_width<T: ArrowNativeType>(array: &dyn Array, hash: impl Fn(T) -> u64) -> Vec<u64> {
    array.to_data().buffer::<T>(0)[..array.len()].iter().map(|value| hash(*value)).collect()
}

fn optional_bytes(bytes: Option<&[u8]>) -> u64 {
    bytes.map_or(NULL, XxHash3_64::oneshot)
}

fn byte_strings(offsets: &OffsetBuffer<i32>, bytes: &[u8]) -> Vec<u64> {
    let hash = |ends: &[i32]| {
        let (start, length) = (ends[0] as usize, (ends[1] - ends[0]) as usize);
        if length >= size_of::<u64>() {
            return XxHash3_64::oneshot(&bytes[start..start + length]);
        }
        // Short text stands for itself, behind its length. What follows it in the buffer is masked off.
        let byte_by_byte = || bytes[start..].iter().rfold(0, |word, byte| word << 8 | u64::from(*byte));
        let word = bytes[start..].first_chunk().map_or_else(byte_by_byte, |word| u64::from_le_bytes(*word));
        (length as u64) << 56 | word & ((1 << (8 * length)) - 1)
    };
    offsets.windows(2).map(hash).collect()
}

fn lists(offsets: &OffsetBuffer<i32>, elements: &dyn Array) -> Result<Vec<u64>> {
    let elements = value_hashes(elements)?;
    let list = |elements: &[u64]| elements.iter().fold(mix(NULL, elements.len() as u64), |hash, next| mix(hash, *next));
    Ok(offsets.windows(2).map(|ends| list(&elements[ends[0] as usize..ends[1] as usize])).collect())
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{Int32Array, ListArray, StringArray};
    use arrow::datatypes::Int64Type;

    use super::*;

    type Row<'a> = (Option<i32>, &'a str, Option<&'a [i64]>);

    fn checksum(rows: &[Row<'_>]) -> Checksum {
        let lists = rows.iter().map(|row| row.2.map(|list| list.iter().copied().map(Some)));
        let columns: [ArrayRef; 3] = [
            Arc::new(Int32Array::from_iter(rows.iter().map(|row| row.0))),
            Arc::new(StringArray::from_iter_values(rows.iter().map(|row| row.1))),
            Arc::new(ListArray::from_iter_primitive::<Int64Type, _, _>(lists)),
        ];
        Checksum::of(&RecordBatch::try_from_iter(["a", "b", "c"].into_iter().zip(columns)).unwrap()).unwrap()
    }

    #[test]
    fn text_is_known_by_all_its_bytes_and_none_of_its_neighbours() {
        let of = |texts: &[&str]| value_hashes(&StringArray::from(texts.to_vec())).unwrap()[0];
        let texts = (0..12).flat_map(|length| ["\0".repeat(length), "\0".repeat(length) + "x"]);
        let mut seen = std::collections::HashSet::new();
        for text in texts {
            assert!(seen.insert(of(&[&text])), "{text:?}");
            assert_eq!([of(&[&text, "y"]), of(&[&text, "a longer neighbour"])], [of(&[&text]); 2], "{text:?}");
        }
    }

    #[test]
    fn only_the_order_of_rows_may_change() {
        let (first, second): (Row<'_>, Row<'_>) = ((Some(0), "x", Some(&[1, 2])), (Some(1), "y", Some(&[])));
        assert_eq!(checksum(&[first, second]), checksum(&[second, first]));
        let changed: [[Row<'_>; 2]; 6] = [
            [first, first],
            [(Some(0), "y", first.2), (Some(1), "x", second.2)],
            [(None, "x", first.2), second],
            [(Some(0), "x", Some(&[2, 1])), second],
            [(Some(0), "x", Some(&[1])), (Some(1), "y", Some(&[2]))],
            [first, (Some(1), "y", None)],
        ];
        for rows in changed {
            assert_ne!(checksum(&rows), checksum(&[first, second]), "{rows:?}");
        }
    }
}
