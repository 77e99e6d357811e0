//! Parquet's physical types that are encoded here, in their plain form and their order.

use parquet::data_type::ByteArray;
use parquet::file::statistics::{Statistics, ValueStatistics};
use twox_hash::XxHash3_64;

pub(super) trait Value: Copy + Ord {
    /// In plain form.
    fn size(self) -> usize;

    fn put_all(values: &[Self], out: &mut Vec<u8>);

    /// The same for equal values.
    fn digest(self) -> u64;

    /// Whether no other value has its digest.
    fn is_its_digest(self) -> bool;

    /// The least and the greatest.
    fn bounds(values: &[Self]) -> Option<[Self; 2]>;

    /// As a page index holds it.
    fn bound_bytes(self) -> Vec<u8>;

    fn statistics(bounds: Option<[Self; 2]>, nulls: u64) -> Statistics;
}

macro_rules! integer {
    ($integer:ty) => {
        impl Value for $integer {
            fn size(self) -> usize {
                size_of::<Self>()
            }

            fn put_all(values: &[Self], out: &mut Vec<u8>) {
                out.extend(values.iter().flat_map(|value| value.to_le_bytes()));
            }

            fn digest(self) -> u64 {
                self as u64
            }

            fn is_its_digest(self) -> bool {
                true
            }

            fn bounds(values: &[Self]) -> Option<[Self; 2]> {
                let widen = |[least, greatest]: [Self; 2], value: &Self| [least.min(*value), greatest.max(*value)];
                Some(values.iter().fold([*values.first()?; 2], widen))
            }

            fn bound_bytes(self) -> Vec<u8> {
                self.to_le_bytes().to_vec()
            }

            fn statistics(bounds: Option<[Self; 2]>, nulls: u64) -> Statistics {
                let [least, greatest] = [0, 1].map(|end| bounds.map(|ends| ends[end]));
                let statistics = ValueStatistics::new(least, greatest, None, Some(nulls), false);
                statistics.with_backwards_compatible_min_max(true).into()
            }
        }
    };
}

integer!(i32);
integer!(i64);

impl Value for &[u8] {
    fn size(self) -> usize {
        size_of::<u32>() + self.len()
    }

    fn put_all(values: &[Self], out: &mut Vec<u8>) {
        for value in values {
            out.extend_from_slice(&(value.len() as u32).to_le_bytes());
            out.extend_from_slice(value);
        }
    }

    /// Short text is packed behind its length. The top bit keeps the hashes of the rest apart from those.
    fn digest(self) -> u64 {
        let word = |bytes: &[u8; 4]| u64::from(u32::from_le_bytes(*bytes));
        let length = self.len() as u64;
        match (self, self.first_chunk().zip(self.last_chunk())) {
            _ if !self.is_its_digest() => XxHash3_64::oneshot(self) | 1 << 63,
            (_, Some((first, last))) => length << 56 | word(first) | word(last) << (8 * (length - 4)),
            ([], _) => 0,
            _ => length << 56 | word(&[self[0], self[self.len() / 2], self[self.len() - 1], 0]),
        }
    }

    fn is_its_digest(self) -> bool {
        self.len() < size_of::<u64>()
    }

    fn bounds(values: &[Self]) -> Option<[Self; 2]> {
        let [mut least, mut greatest] = [*values.first()?; 2];
        // The first byte settles most comparisons.
        for value in values {
            if value.first() <= least.first() && *value < least {
                least = value;
            } else if value.first() >= greatest.first() && *value > greatest {
                greatest = value;
            }
        }
        Some([least, greatest])
    }

    fn bound_bytes(self) -> Vec<u8> {
        self.to_vec()
    }

    fn statistics(bounds: Option<[Self; 2]>, nulls: u64) -> Statistics {
        let [least, greatest] = [0, 1].map(|end| bounds.map(|ends| ByteArray::from(ends[end].to_vec())));
        ValueStatistics::new(least, greatest, None, Some(nulls), false).into()
    }
}
