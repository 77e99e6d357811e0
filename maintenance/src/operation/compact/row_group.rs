//! Encoding rows as row groups that add up to files of the target size.
//!
//! A file can only end where a row group does, so a row group takes an eighth of a file at most, and ends where the key
//! changes. A target too small for eight gets fewer, each encoded again until it has the right size.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use arrow::array::RecordBatch;
use tidegate_lake::scan::Footer;
use tidegate_lake::write::{EncodedRowGroup, FileFormat};
use tidegate_model::Result;

use super::sort_key::SortKey;
use crate::layout::cells::{BlockRows, snapped};

const MAX_ROWS: usize = 256 << 10;
const GROUPS_PER_FILE: u64 = 8;
/// Below this a column chunk is mostly overhead.
const MIN_CHUNK_BYTES: u64 = 4 << 10;
/// What a column chunk adds to the footer and the page index, roughly.
const CHUNK_FOOTER_BYTES: u64 = 130;
/// Row groups are worth keeping if they have so many rows on average, or so many bytes.
const COPIED_ROWS: usize = MAX_ROWS / 4;
const COPIED_BYTES: u64 = 4 << 20;
const ATTEMPTS: usize = 4;
const PIECES_TRIED: usize = 8;

pub(super) struct RowGroup {
    pub encoded: EncodedRowGroup,
    /// With its share of the footer.
    pub bytes: u64,
    /// The first and last values of the key's first column, if there is a key.
    pub ends: Option<[Box<[u8]>; 2]>,
    pub file: Option<FileSlot>,
    pub is_copied: bool,
}

/// The file that a tree's plan has for some cells.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct FileSlot {
    pub number: usize,
    pub is_large: bool,
}

/// The first key of each planned row group, in order.
pub(super) type GroupStarts = Vec<(Box<[u8]>, FileSlot)>;

#[derive(Debug, Clone, Copy)]
pub(crate) struct RowGroupSize {
    per_file: u64,
    /// What it adds to the footer.
    footer_bytes: u64,
    /// Without that.
    goal_bytes: u64,
    target_file_size: u64,
}

impl RowGroupSize {
    pub fn new(format: &FileFormat, target_file_size: u64) -> Self {
        let fields = format.arrow_schema.flattened_fields();
        let chunks = fields.iter().filter(|field| !field.data_type().is_nested()).count().max(1) as u64;
        let per_file = (target_file_size / (chunks * MIN_CHUNK_BYTES)).clamp(1, GROUPS_PER_FILE);
        let (share, footer_bytes) = (target_file_size / per_file, chunks * CHUNK_FOOTER_BYTES);
        let goal_bytes = share.saturating_sub(footer_bytes).max(share / 2).min(format.row_group_bytes).max(1);
        Self { per_file, footer_bytes, goal_bytes, target_file_size }
    }

    /// For rows that take so many bytes each.
    pub fn rows(self, row_bytes: f64) -> BlockRows {
        let group = (self.goal_bytes as f64 / row_bytes).clamp(1.0, MAX_ROWS as f64);
        let groups = self.target_file_size as f64 / (group * row_bytes + self.footer_bytes as f64);
        BlockRows { file: group * groups.max(1.0), group }
    }
}

/// The keys of rows that are in order.
#[derive(Clone, Copy)]
pub(super) struct SortedKeys<'a> {
    pub key: &'a SortKey,
    pub rows: &'a [&'a [u8]],
}

pub(super) struct RowGroupEncoder<'a> {
    format: &'a FileFormat,
    pub size: RowGroupSize,
    /// The factor by which a row group may miss the goal.
    tolerance: f64,
    /// The rows that would have met the goal in the latest row group.
    goal_rows: AtomicU64,
}

impl<'a> RowGroupEncoder<'a> {
    pub fn new(format: &'a FileFormat, target_file_size: u64, input_rows: u64, input_bytes: u64) -> Self {
        let size = RowGroupSize::new(format, target_file_size);
        let goal_rows = AtomicU64::new((size.goal_bytes as f64 * input_rows as f64 / input_bytes.max(1) as f64) as u64);
        Self { format, size, tolerance: if size.per_file < 4 { 1.08 } else { 1.6 }, goal_rows }
    }

    /// By encoding a few row groups' worth of rows that are in their final order.
    pub fn row_bytes(&self, rows: &RecordBatch) -> Result<f64> {
        let length = (self.goal_rows.load(Relaxed) as usize).clamp(1, MAX_ROWS).min(rows.num_rows());
        let pieces = (rows.num_rows() / length.max(1)).clamp(1, PIECES_TRIED);
        let bytes = (0..pieces)
            .map(|piece| Ok(self.format.encode(&[rows.slice(piece * (rows.num_rows() / pieces), length)])?.bytes()));
        let row_bytes = bytes.sum::<Result<u64>>()?.max(1) as f64 / (pieces * length).max(1) as f64;
        self.goal_rows.store(self.size.rows(row_bytes).group as u64, Relaxed);
        Ok(row_bytes)
    }

    /// No row group spans two of those that were planned.
    pub fn encode_planned(
        &self,
        rows: &RecordBatch,
        keys: SortedKeys<'_>,
        plan: &GroupStarts,
    ) -> Result<Vec<RowGroup>> {
        let (mut groups, mut start) = (Vec::new(), 0);
        while start < rows.num_rows() {
            let next = plan.partition_point(|(first, _)| **first <= *keys.rows[start]);
            let end =
                plan.get(next).map_or(rows.num_rows(), |(first, _)| keys.rows.partition_point(|key| **key < **first));
            let encoded = self
                .encode(&rows.slice(start, end - start), Some(SortedKeys { rows: &keys.rows[start..end], ..keys }))?;
            let file = plan[..next].last().map(|(_, file)| *file);
            groups.extend(encoded.into_iter().map(|group| RowGroup { file, ..group }));
            start = end;
        }
        Ok(groups)
    }

    pub fn encode(&self, rows: &RecordBatch, keys: Option<SortedKeys<'_>>) -> Result<Vec<RowGroup>> {
        let (mut groups, mut start) = (Vec::new(), 0);
        while start < rows.num_rows() {
            let keys = keys.map(|keys| SortedKeys { rows: &keys.rows[start..], ..keys });
            let (encoded, length) = self.encode_first(&rows.slice(start, rows.num_rows() - start), keys)?;
            let ends = keys.map(|keys| keys.ends(length)).transpose()?;
            groups.push(RowGroup { ends, ..self.unplanned(encoded) });
            start += length;
        }
        Ok(groups)
    }

    pub fn unplanned(&self, encoded: EncodedRowGroup) -> RowGroup {
        RowGroup { bytes: encoded.bytes() + self.size.footer_bytes, encoded, ends: None, file: None, is_copied: false }
    }

    /// Whether a file's row groups are as good as new ones would be, and none is over `max_bytes`.
    pub fn would_keep(&self, footer: &Footer, max_bytes: u64) -> bool {
        let (groups, rows) = (footer.metadata.row_groups(), footer.metadata.file_metadata().num_rows());
        let sizes = || groups.iter().map(|group| group.compressed_size().max(0) as u64);
        let max_bytes = max_bytes.min(self.size.target_file_size / 4).min(self.format.row_group_bytes);
        sizes().all(|bytes| bytes <= max_bytes)
            && (rows as usize >= groups.len() * COPIED_ROWS
                || sizes().sum::<u64>() >= groups.len() as u64 * COPIED_BYTES)
            && self.format.can_copy(footer)
    }

    /// Encodes as many of the first rows as make a row group, and says how many those are.
    fn encode_first(&self, rows: &RecordBatch, keys: Option<SortedKeys<'_>>) -> Result<(EncodedRowGroup, usize)> {
        let length_for = |goal_rows: u64| {
            // Equal parts, so that no stub is left over.
            let parts = (rows.num_rows() as f64 / goal_rows.max(1) as f64).round().max(1.0) as usize;
            let length = rows.num_rows().div_ceil(parts.max(rows.num_rows().div_ceil(MAX_ROWS)));
            keys.map_or(Ok(length), |keys| keys.nearest_change(length))
        };
        let (mut length, mut attempt) = (length_for(self.goal_rows.load(Relaxed))?, 1);
        loop {
            let encoded = self.format.encode(&[rows.slice(0, length)])?;
            let goal_rows = (length as f64 * self.size.goal_bytes as f64 / encoded.bytes().max(1) as f64) as u64;
            self.goal_rows.store(goal_rows, Relaxed);
            let better = length_for(goal_rows)?;
            if attempt == ATTEMPTS || (better.max(length) as f64) <= better.min(length) as f64 * self.tolerance {
                return Ok((encoded, length));
            }
            (length, attempt) = (better, attempt + 1);
        }
    }
}

impl SortedKeys<'_> {
    /// The length nearest to `length` at which the first column's value changes, unless that is far off.
    fn nearest_change(&self, length: usize) -> Result<usize> {
        let value = self.key.leading(self.rows[length - 1])?;
        let start = self.rows.partition_point(|key| *key < value);
        let end = start + self.rows[start..].partition_point(|key| key.starts_with(value));
        Ok(snapped(length, [start, end].into_iter().filter(|change| *change <= MAX_ROWS)))
    }

    fn ends(&self, length: usize) -> Result<[Box<[u8]>; 2]> {
        Ok([self.key.leading(self.rows[0])?.into(), self.key.leading(self.rows[length - 1])?.into()])
    }
}
