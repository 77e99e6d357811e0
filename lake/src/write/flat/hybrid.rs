//! Parquet's hybrid of runs and bit-packing, for numbers of up to 16 bits.

use arrow::buffer::NullBuffer;

const GROUP: usize = 8;
/// So that a header takes one byte, as other writers' do.
const MAX_GROUPS: usize = 63;

pub(super) fn put(numbers: &[u16], width: u32, out: &mut Vec<u8>) {
    // Bit-packing goes by whole groups, so a run starts only where one of those would.
    let (mut packed_from, mut at) = (0, 0);
    while let Some(group) = numbers[at..].first_chunk::<GROUP>() {
        if *group != [group[0]; GROUP] {
            at += GROUP;
            continue;
        }
        put_packed(&numbers[packed_from..at], width, out);
        let length = numbers[at..].iter().take_while(|number| **number == group[0]).count();
        put_run(group[0], length, width, out);
        at += length;
        packed_from = at;
    }
    put_packed(&numbers[packed_from..], width, out);
}

/// The definition levels of a top-level column, behind their length.
pub(super) fn put_levels(rows: usize, nulls: Option<&NullBuffer>, out: &mut Vec<u8>) {
    let mut levels = Vec::new();
    match nulls {
        Some(nulls) => put(&nulls.iter().map(u16::from).collect::<Vec<_>>(), 1, &mut levels),
        None => put_run(1, rows, 1, &mut levels),
    }
    out.extend_from_slice(&(levels.len() as u32).to_le_bytes());
    out.extend_from_slice(&levels);
}

fn put_run(number: u16, length: usize, width: u32, out: &mut Vec<u8>) {
    let mut header = length << 1;
    while header >= 0x80 {
        out.push(header as u8 | 0x80);
        header >>= 7;
    }
    out.push(header as u8);
    out.extend_from_slice(&number.to_le_bytes()[..width.div_ceil(8) as usize]);
}

/// The last group is filled with zeros.
fn put_packed(numbers: &[u16], width: u32, out: &mut Vec<u8>) {
    let put_group = |group: &[u16; GROUP], out: &mut Vec<u8>| {
        let half = |four: &[u16]| four.iter().rfold(0, |bits, number| bits << width | u64::from(*number));
        let bits = u128::from(half(&group[..4])) | u128::from(half(&group[4..])) << (4 * width);
        let end = out.len() + width as usize;
        out.extend_from_slice(&bits.to_le_bytes());
        out.truncate(end);
    };
    for stretch in numbers.chunks(MAX_GROUPS * GROUP) {
        out.push((stretch.len().div_ceil(GROUP) << 1 | 1) as u8);
        let (groups, rest) = stretch.as_chunks();
        groups.iter().for_each(|group| put_group(group, out));
        if !rest.is_empty() {
            put_group(&std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)), out);
        }
    }
}
