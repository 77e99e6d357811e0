//! A chunk's distinct values, and the position of each value among them.

use std::ops::Range;

use super::hybrid;
use super::value::Value;

const MAX_ENTRIES: usize = u16::MAX as usize;
/// Values that were made to collide get no dictionary.
const MAX_PROBES: usize = 128;
const EMPTY: u16 = u16::MAX;

pub(super) struct Dictionary<T> {
    /// In the order of their first use.
    pub entries: Vec<T>,
    indices: Vec<u16>,
}

impl<T: Value> Dictionary<T> {
    /// None without values, or if the entries would take more than `max_bytes`.
    pub fn of(values: &[T], max_bytes: usize) -> Option<Self> {
        let most = values.len().min(max_bytes / size_of::<u32>()).min(MAX_ENTRIES);
        let size = (4 * most).checked_next_power_of_two().filter(|_| most > 0)?;
        let (mut slots, mut digests, mut entries, mut bytes) = (vec![EMPTY; size], Vec::new(), Vec::<T>::new(), 0);
        let mut indices = vec![0; values.len()];
        for (value, index) in values.iter().zip(&mut indices) {
            let digest = value.digest();
            let home = (digest.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - size.ilog2())) as usize;
            let mut probes = 0;
            *index = loop {
                let slot = &mut slots[(home + probes) & (size - 1)];
                match digests.get(usize::from(*slot)) {
                    Some(own) if *own == digest && (value.is_its_digest() || entries[usize::from(*slot)] == *value) => {
                        break *slot;
                    }
                    Some(_) if probes < MAX_PROBES => probes += 1,
                    None if entries.len() < most && bytes + value.size() <= max_bytes => {
                        (*slot, bytes) = (entries.len() as u16, bytes + value.size());
                        digests.push(digest);
                        entries.push(*value);
                        break *slot;
                    }
                    _ => return None,
                }
            };
        }
        Some(Self { entries, indices })
    }

    /// Appends the indices of those values, and gives their bounds.
    pub fn put_page(&self, values: Range<usize>, out: &mut Vec<u8>) -> Option<[T; 2]> {
        let (indices, mut is_used) = (&self.indices[values], vec![false; self.entries.len()]);
        indices.iter().for_each(|index| is_used[usize::from(*index)] = true);
        let width = is_used.iter().rposition(|is_used| *is_used).unwrap_or(0).max(1).ilog2() + 1;
        out.push(width as u8);
        hybrid::put(indices, width, out);
        let used = self.entries.iter().zip(is_used).filter_map(|(entry, is_used)| is_used.then_some(*entry));
        T::bounds(&used.collect::<Vec<_>>())
    }
}
