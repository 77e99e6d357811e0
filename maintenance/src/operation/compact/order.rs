//! Sorting in memory: finding the order of keys, and moving rows into it.

use std::ops::{BitOr, Range, Shl};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, StringArray, UInt32Array};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{concat, take};
use arrow::error::ArrowError;
use tidegate_model::{Context, ErrorKind, Result};

const CANNOT_SORT: &str = "cannot sort rows";
/// Keys of one length up to this are searched for bytes that never vary.
const SHORT_KEY: usize = 64;
/// Text up to this long is moved in one step, with whatever follows it.
const SHORT_TEXT: usize = 48;

/// The keys' positions, smallest key first. Equal keys keep their order.
pub(super) fn sorted_order(keys: &[&[u8]]) -> Vec<u32> {
    match varying_bytes(keys) {
        Some(varying) if varying.len() <= 4 => packed::<u64>(keys, &varying).into_iter().map(|n| n as u32).collect(),
        Some(varying) if varying.len() <= 12 => packed::<u128>(keys, &varying).into_iter().map(|n| n as u32).collect(),
        _ => by_prefix(keys),
    }
}

/// Where short keys of one length differ. An `int8` below a million differs in three of its nine bytes.
fn varying_bytes(keys: &[&[u8]]) -> Option<Vec<usize>> {
    let first = keys.first().filter(|first| first.len() <= SHORT_KEY)?;
    let mut differences = [0; SHORT_KEY];
    for key in keys {
        if key.len() != first.len() {
            return None;
        }
        differences.iter_mut().zip(key.iter().zip(*first)).for_each(|(seen, (a, b))| *seen |= a ^ b);
    }
    Some((0..first.len()).filter(|at| differences[*at] != 0).collect())
}

/// Sorts integers that hold a key's varying bytes above its position.
fn packed<N>(keys: &[&[u8]], varying: &[usize]) -> Vec<N>
where
    N: Ord + From<u8> + From<u32> + Shl<u32, Output = N> + BitOr<Output = N>,
{
    let pack = |key: &[u8]| varying.iter().fold(N::from(0u8), |packed, at| packed << 8 | N::from(key[*at]));
    let mut entries: Vec<N> = keys.iter().zip(0u32..).map(|(key, at)| pack(key) << 32 | N::from(at)).collect();
    entries.sort_unstable();
    entries
}

/// Most comparisons are settled by the eight bytes after those that all keys share.
fn by_prefix(keys: &[&[u8]]) -> Vec<u32> {
    let first = keys.first().copied().unwrap_or_default();
    let shared =
        keys.iter().fold(first.len(), |n, key| key.iter().zip(&first[..n]).take_while(|(a, b)| a == b).count());
    let prefix = |key: &[u8]| {
        let mut bytes = [0; 8];
        bytes.iter_mut().zip(&key[shared..]).for_each(|(byte, of_key)| *byte = *of_key);
        u64::from_be_bytes(bytes)
    };
    let mut entries: Vec<(u64, u32)> = keys.iter().zip(0..).map(|(key, at)| (prefix(key), at)).collect();
    entries.sort_by(|a, b| a.0.cmp(&b.0).then_with(|| keys[a.1 as usize].cmp(keys[b.1 as usize])));
    entries.into_iter().map(|(_, at)| at).collect()
}

/// One batch for each range of `order`, with buffers of its own. Works column by column, to stay in the cache.
pub(super) fn gather(batches: &[RecordBatch], order: &[u32], ranges: &[Range<usize>]) -> Result<Vec<RecordBatch>> {
    let Some(schema) = batches.first().map(RecordBatch::schema) else { return Ok(Vec::new()) };
    let order = UInt32Array::from(order.to_vec());
    let mut gathered = vec![Vec::new(); ranges.len()];
    for index in 0..schema.fields().len() {
        let parts: Vec<&dyn Array> = batches.iter().map(|batch| batch.column(index).as_ref()).collect();
        let column = concat(&parts).context(ErrorKind::Internal, CANNOT_SORT)?;
        for (columns, range) in gathered.iter_mut().zip(ranges) {
            let rows = order.slice(range.start, range.len());
            let taken =
                column.as_string_opt().map_or_else(|| take(&column, &rows, None), |text| take_text(text, &rows));
            columns.push(taken.context(ErrorKind::Internal, CANNOT_SORT)?);
        }
    }
    let batch = |columns| RecordBatch::try_new(schema.clone(), columns).context(ErrorKind::Internal, CANNOT_SORT);
    gathered.into_iter().map(batch).collect()
}

/// Arrow's own calls `memcpy` for each value.
fn take_text(text: &StringArray, rows: &UInt32Array) -> Result<ArrayRef, ArrowError> {
    let (ends, bytes, rows) = (text.value_offsets(), text.value_data(), rows.values());
    let spans = Vec::from_iter(rows.iter().map(|row| [ends[*row as usize], ends[*row as usize + 1]]));
    let offsets = OffsetBuffer::<i32>::from_lengths(spans.iter().map(|[start, end]| (end - start) as usize));
    let total = offsets[rows.len()] as usize;
    let mut taken = vec![0; total + SHORT_TEXT];
    for (span, at) in spans.iter().zip(offsets.iter()) {
        let ([start, end], target) = (span.map(|offset| offset as usize), &mut taken[*at as usize..]);
        // Two branches of one `match` would be compiled as a single call.
        let chunk = bytes[start..].first_chunk::<SHORT_TEXT>();
        chunk.into_iter().for_each(|chunk| target[..SHORT_TEXT].copy_from_slice(chunk));
        if chunk.is_none() || end - start > SHORT_TEXT {
            target[..end - start].copy_from_slice(&bytes[start..end]);
        }
    }
    taken.truncate(total);
    let nulls = text.nulls().map(|nulls| rows.iter().map(|row| nulls.is_valid(*row as usize)).collect());
    Ok(Arc::new(StringArray::try_new(offsets, taken.into(), nulls)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_taken_as_arrow_takes_it() {
        let text = StringArray::from_iter((0..120).map(|n| (n % 7 > 0).then(|| format!("é{n}").repeat(n * 37 % 23))));
        let (text, rows) = (text.slice(3, 101), UInt32Array::from_iter_values((0..101).map(|n| n * 13 % 101)));
        assert_eq!(&take_text(&text, &rows).unwrap(), &take(&text, &rows, None).unwrap());
    }

    #[test]
    fn every_path_agrees_with_a_plain_stable_sort() {
        for (varying, ragged) in [(0, false), (4, false), (5, false), (12, false), (13, false), (70, false), (12, true)]
        {
            let key = |row: u64| {
                let byte = |at: u64| (twox_hash::XxHash3_64::oneshot_with_seed(at, &row.to_le_bytes()) % 2 * 255) as u8;
                [7, 7].into_iter().chain((0..varying - if ragged { row % 13 } else { 0 }).map(byte)).collect()
            };
            let keys: Vec<Vec<u8>> = (0..3000).map(key).collect();
            let mut expected: Vec<u32> = (0..3000).collect();
            expected.sort_by_key(|at| &keys[*at as usize]);
            assert_eq!(sorted_order(&keys.iter().map(Vec::as_slice).collect::<Vec<_>>()), expected, "{varying}");
        }
    }
}
