//! How the memory limit is divided. After a reserve, two fifths keep sorted blocks and the threads share the rest.

use arrow::array::{Array, AsArray, RecordBatch};

/// Longer runs sort more slowly, as their columns leave the cache.
const QUICK_RUN_BYTES: usize = 32 << 20;
/// A guess at the weight of rows, for each byte that they take in Parquet.
const EXPANSION: usize = 8;
const MIN_BLOCK_BYTES: usize = 64 << 10;
const MIN_THREAD_BYTES: usize = 3 << 20;
/// For upload buffers, and for memory that is freed but that the allocator still holds.
const MAX_RESERVE_BYTES: usize = 256 << 20;
/// A thread holds a run or a slab, its sorted copy, its keys, and its encoded form.
const COPIES: usize = 4;
/// A row's key, and its entry in the sort.
const ROW_OVERHEAD: usize = 48;

#[derive(Debug, Clone, Copy)]
pub(super) struct Budget {
    pub threads: usize,
    /// For sorted blocks that wait in memory.
    pub resident_bytes: usize,
    /// For all threads together.
    pub working_bytes: usize,
    /// Of a sorted run, and of a slab.
    pub run_bytes: usize,
    pub block_bytes: usize,
}

impl Budget {
    /// `sorted_bytes` is the stored size of the largest sort.
    pub fn new(memory_limit: usize, threads: usize, sorted_bytes: usize) -> Self {
        let usable = memory_limit - (memory_limit / 3).min(MAX_RESERVE_BYTES);
        let resident_bytes = usable / 5 * 2;
        let working_bytes = usable - resident_bytes;
        let threads = threads.min(working_bytes / MIN_THREAD_BYTES).max(1);
        let longest = working_bytes / threads / COPIES;
        let quick = longest.min(QUICK_RUN_BYTES);
        let (block_bytes, weight) = ((quick / 128).max(MIN_BLOCK_BYTES), sorted_bytes.saturating_mul(EXPANSION));
        // A large sort takes longer runs, so that it needs no merge pass, and a slab loads only a quarter more than it holds.
        let is_large = weight / quick.max(1) * block_bytes > quick / 2;
        let run_bytes =
            if is_large { weight.saturating_mul(4 * block_bytes).isqrt().clamp(quick, longest) } else { quick };
        // Half of what the threads cannot use keeps more blocks off the disk. The allocator holds on to more of longer runs.
        let resident_bytes = (resident_bytes + (working_bytes - threads * COPIES * quick) / 2)
            .saturating_sub(threads * COPIES * (run_bytes - quick) * 3 / 2);
        Self { threads, resident_bytes, working_bytes: usable - resident_bytes, run_bytes, block_bytes }
    }

    /// The most runs to merge at once: a slab may load one more block of each.
    pub fn fan_in(&self) -> usize {
        (self.run_bytes / self.block_bytes).max(2)
    }

    /// A reader holds a whole row group as it is stored, so large ones leave room for fewer readers.
    pub fn readers(&self, largest_row_group: usize) -> usize {
        (self.working_bytes / (largest_row_group + self.run_bytes * (COPIES - 1))).clamp(1, self.threads)
    }
}

/// The memory that sorting the batch takes, for one copy.
pub(super) fn weight(batch: &RecordBatch) -> usize {
    batch.get_array_memory_size() + batch.num_rows() * ROW_OVERHEAD
}

/// Each row's share of the weight: exact for text and binary columns, and the mean for the others.
pub(super) fn row_weights(batches: &[RecordBatch]) -> Vec<usize> {
    let mut weights = Vec::with_capacity(batches.iter().map(RecordBatch::num_rows).sum());
    for batch in batches.iter().filter(|batch| batch.num_rows() > 0) {
        let start = weights.len();
        weights.resize(start + batch.num_rows(), ROW_OVERHEAD);
        let mut shared = 0;
        for column in batch.columns() {
            let text = column.as_string_opt::<i32>().map(|text| text.offsets());
            match text.or_else(|| column.as_binary_opt::<i32>().map(|binary| binary.offsets())) {
                Some(offsets) => {
                    weights[start..].iter_mut().zip(offsets.lengths()).for_each(|(row, length)| *row += length + 4);
                }
                None => shared += column.to_data().get_slice_memory_size().unwrap_or(column.get_array_memory_size()),
            }
        }
        let mean = shared / batch.num_rows();
        weights[start..].iter_mut().for_each(|row| *row += mean);
    }
    weights
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_sort_needs_no_merge_pass_and_stays_within_the_limit() {
        let (limit, stored) = (2 << 30, 2 << 30);
        let (small, large) = (Budget::new(limit, 2, 200 << 20), Budget::new(limit, 2, stored));
        let runs = |budget: Budget| stored * EXPANSION / budget.run_bytes;
        assert!(small.run_bytes == QUICK_RUN_BYTES && runs(small) > small.fan_in() && runs(large) <= large.fan_in());
        for threads in [1, 2, 64] {
            let budget = Budget::new(limit, threads, usize::MAX);
            assert!(budget.resident_bytes + budget.threads * COPIES * budget.run_bytes < limit, "{budget:?}");
        }
    }
}
