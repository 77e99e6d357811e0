//! What queries would read under a layout: the sample is cut into files and row groups as a rewrite would cut it, and
//! their bounds, truncated as they would be, are put to the pruning that scans use.

use std::ops::Range;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tidegate_lake::write::FileFormat;
use tidegate_model::{ColumnRange, Value};

use super::cells::{BlockRows, Cells, LONGEST_FILE, snapped};
use super::probe::Probe;
use super::sample::{Ranked, Sample, SampledPartition, VALUE_BYTES};
use crate::survey::Survey;

/// What a file that must be opened weighs, beside the row groups that must be read of it.
const FILE_WEIGHT: f64 = 0.125;

/// Shares of the table that a query reads, on average.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Score {
    /// In the files that pruning leaves.
    pub files: f64,
    /// In their row groups that it leaves, of the columns that the query reads.
    pub bytes: f64,
    /// Both together, and with join and grouping keys. Layouts are ranked by it.
    pub cost: f64,
    /// The same, with old queries counting as much as new ones.
    pub steady_cost: f64,
}

/// An order of rows: by their cells, then by these columns of the sample, then by arrival.
#[derive(Clone, Default)]
pub(super) struct Order {
    pub cells: Option<Cells<u32>>,
    pub key: Vec<usize>,
}

pub(super) struct Block<'a> {
    /// Of its partition's rows.
    share: f64,
    ranges: Vec<ColumnRange<'a>>,
}

/// For each sampled partition, its files, each with its row groups.
pub(super) type Arrangement<'a> = Vec<Vec<(Block<'a>, Vec<Block<'a>>)>>;

pub(super) struct Judge<'a> {
    pub sample: &'a Sample,
    format: &'a FileFormat,
    survey: &'a Survey,
}

/// A probe, and what partition pruning makes of it.
#[derive(Clone)]
pub(super) struct Case<'a> {
    pub probe: &'a Probe,
    /// For each sampled partition.
    keeps: Vec<bool>,
    /// The share of the whole table that it leaves.
    reach: f64,
}

impl<'a> Judge<'a> {
    pub fn new(survey: &'a Survey, sample: &'a Sample, format: &'a FileFormat) -> Self {
        Self { sample, format, survey }
    }

    pub fn cases<'p>(&self, probes: impl Iterator<Item = &'p Probe>) -> Vec<Case<'p>> {
        let all = &self.survey.partitions;
        let sizes: Vec<_> = all
            .iter()
            .step_by(all.len().div_ceil(2000))
            .map(|files| (&files.partition, files.bytes() as f64))
            .collect();
        let total = sizes.iter().map(|(_, bytes)| bytes).sum::<f64>().max(1.0);
        let case = |probe: &'p Probe| {
            let keeps = self.survey.table().partition_filter(&probe.predicate);
            let reach =
                sizes.iter().filter(|(partition, _)| keeps(partition)).map(|(_, bytes)| bytes).sum::<f64>() / total;
            Case { probe, reach, keeps: self.sample.partitions.iter().map(|own| keeps(&own.partition)).collect() }
        };
        probes.map(case).collect()
    }

    /// The files as they are, by their real statistics.
    pub fn present(&self) -> Arrangement<'a> {
        let of_partition = |own: &'a SampledPartition| {
            let total = own.files.iter().map(|(file, _)| file.rows as f64).sum::<f64>().max(1.0);
            let file = |(file, groups): &'a (std::sync::Arc<_>, Vec<tidegate_lake::scan::RowGroupSummary>)| {
                let ranges = self
                    .sample
                    .columns
                    .iter()
                    .map(|ranked| self.survey.table().column_range(file, ranked.column.field_id));
                let groups: Vec<_> = groups
                    .iter()
                    .map(|group| Block {
                        share: group.rows as f64 / total,
                        ranges: group.ranges.iter().map(ColumnRange::borrowed).collect(),
                    })
                    .collect();
                (Block { share: groups.iter().map(|group| group.share).sum(), ranges: ranges.collect() }, groups)
            };
            own.files.iter().map(file).collect()
        };
        self.sample.partitions.iter().map(of_partition).collect()
    }

    /// One block for each partition, without bounds.
    pub fn unordered(&self) -> Arrangement<'a> {
        let whole = || Block { share: 1.0, ranges: Vec::new() };
        self.sample.partitions.iter().map(|_| vec![(whole(), vec![whole()])]).collect()
    }

    pub fn arrange(&self, order: &Order, goal: BlockRows) -> Arrangement<'a> {
        self.sample.partitions.iter().map(|own| self.arrange_partition(own, order, goal)).collect()
    }

    fn arrange_partition(
        &self,
        own: &SampledPartition,
        order: &Order,
        goal: BlockRows,
    ) -> Vec<(Block<'a>, Vec<Block<'a>>)> {
        let (columns, goal) = (&self.sample.columns, self.sample.scaled(goal, own, own.rows.len()));
        // The cell, up to four ranks and the row take 20 bits each.
        let key_of = |row: usize| {
            let cell =
                order.cells.as_ref().map_or(0, |cells| cells.find(|column, at| columns[column].ranks[row] < *at));
            let rank = |at: usize| order.key.get(at).map_or(0, |column| columns[*column].ranks[row]);
            [rank(0), rank(1), rank(2), rank(3), row as u32]
                .into_iter()
                .fold(u128::from(cell), |key, part| key << 20 | u128::from(part & 0xf_ffff))
        };
        let mut keys: Vec<u128> = own.rows.clone().map(key_of).collect();
        keys.sort_unstable();
        let files = match &order.cells {
            Some(cells) => along_cells(cells, &keys, goal),
            None if order.key.is_empty() => by_size(evenly(0..keys.len(), goal.group), goal.file, |_| false),
            None => along_key(&keys, goal),
        };
        let rows: Vec<usize> = keys.iter().map(|key| (key & 0xf_ffff) as usize).collect();
        let block = |part: Range<usize>| Block {
            share: part.len() as f64 / rows.len() as f64,
            ranges: columns.iter().map(|ranked| range_of(ranked, &rows[part.clone()])).collect(),
        };
        let file = |groups: Vec<Range<usize>>| {
            let mut whole = block(groups.first()?.start..groups.last()?.end);
            for (range, ranked) in whole.ranges.iter_mut().zip(columns) {
                *range = self.format.recorded_range(ranked.column.field_id, range);
            }
            Some((whole, groups.into_iter().map(block).collect()))
        };
        files.into_iter().filter_map(file).collect()
    }

    /// The shares of the sampled partitions that the case leaves, in files and in row groups, and the bytes of those that
    /// partition pruning leaves.
    pub fn reads(&self, arrangement: &Arrangement<'_>, case: &Case<'_>) -> [f64; 3] {
        let is_read = |block: &Block<'_>| {
            let range = |id| {
                self.sample
                    .position(id)
                    .and_then(|at| block.ranges.get(at))
                    .map_or(ColumnRange::UNKNOWN, ColumnRange::borrowed)
            };
            case.probe.predicate.may_match(&range)
        };
        let [mut in_files, mut in_groups, mut all] = [0.0; 3];
        for ((files, own), _) in
            arrangement.iter().zip(&self.sample.partitions).zip(&case.keeps).filter(|(_, keeps)| **keeps)
        {
            all += own.bytes;
            for (file, groups) in files.iter().filter(|(file, _)| is_read(file)) {
                in_files += own.bytes * file.share;
                in_groups +=
                    own.bytes * groups.iter().filter(|group| is_read(group)).map(|group| group.share).sum::<f64>();
            }
        }
        [in_files, in_groups, all]
    }

    /// The `cost` of a score, but for the files that must be opened.
    pub fn cost_in_row_groups(&self, arrangement: &Arrangement<'_>, cases: &[Case<'_>]) -> f64 {
        mean_read(cases, &Vec::from_iter(cases.iter().map(|case| self.reads(arrangement, case))), Probe::weight, 0.0)
    }

    pub fn score(&self, arrangement: &Arrangement<'_>, cases: &[Case<'_>]) -> Score {
        let reads: Vec<_> = cases.iter().map(|case| self.reads(arrangement, case)).collect();
        let mean = |weight: fn(&Probe) -> f64, of_files: f64| mean_read(cases, &reads, weight, of_files);
        // The shares are a forecast, so old queries fade twice as fast: a few that read all would outweigh the present ones.
        Score {
            files: mean(|probe| if probe.is_hint { 0.0 } else { probe.freshness.powi(2) }, 1.0),
            bytes: mean(|probe| if probe.is_hint { 0.0 } else { probe.freshness.powi(2) * probe.width }, 0.0),
            cost: mean(Probe::weight, FILE_WEIGHT),
            steady_cost: mean(|probe| probe.width * probe.part, FILE_WEIGHT),
        }
    }
}

/// What holds within the sampled partitions is taken to hold within the others.
fn mean_read(cases: &[Case<'_>], reads: &[[f64; 3]], weight: fn(&Probe) -> f64, of_files: f64) -> f64 {
    let [mut read, mut sampled, mut reach, mut total] = [0.0; 4];
    for (case, [files, groups, all]) in cases.iter().zip(reads) {
        let weight = weight(case.probe);
        read += weight * (files * of_files + groups * (1.0 - of_files));
        (sampled, reach, total) = (sampled + weight * all, reach + weight * case.reach, total + weight);
    }
    if total > 0.0 { reach / total * if sampled > 0.0 { read / sampled } else { 1.0 } } else { 1.0 }
}

fn along_cells(cells: &Cells<u32>, keys: &[u128], goal: BlockRows) -> Vec<Vec<Range<usize>>> {
    let starts: Vec<usize> =
        (0..=cells.count()).map(|cell| keys.partition_point(|key| key >> 100 < cell as u128)).collect();
    let counts: Vec<u64> = starts.windows(2).map(|pair| (pair[1] - pair[0]) as u64).collect();
    let mut files = Vec::new();
    for file in cells.plan(&counts, goal) {
        let groups =
            file.groups.iter().flat_map(|cells| evenly(starts[cells.start]..starts[cells.end], goal.group)).collect();
        files.extend(if file.is_large { by_size(groups, goal.file, |_| false) } else { vec![groups] });
    }
    files
}

fn along_key(keys: &[u128], goal: BlockRows) -> Vec<Vec<Range<usize>>> {
    let (leading, mut groups, mut start) = (|key: &u128| key >> 80, Vec::new(), 0);
    while start < keys.len() {
        let rest = &keys[start..];
        let length = rest.len().div_ceil(((rest.len() as f64 / goal.group).round() as usize).max(1));
        let value = leading(&rest[length - 1]);
        let changes = [value, value + 1].map(|least| rest.partition_point(|key| leading(key) < least));
        groups.push(start..start + snapped(length, changes));
        start = groups[groups.len() - 1].end;
    }
    by_size(groups, goal.file, |row| leading(&keys[row - 1]) == leading(&keys[row]))
}

fn evenly(rows: Range<usize>, goal: f64) -> Vec<Range<usize>> {
    let parts = ((rows.len() as f64 / goal).round() as usize).clamp(1, rows.len().max(1));
    let start = |part: usize| rows.start + rows.len() * part / parts;
    (0..parts).map(|part| start(part)..start(part + 1)).filter(|part| !part.is_empty()).collect()
}

/// `continues` says whether a row has the first column's value of the one before it.
fn by_size(groups: Vec<Range<usize>>, goal: f64, continues: impl Fn(usize) -> bool) -> Vec<Vec<Range<usize>>> {
    let mut files: Vec<Vec<Range<usize>>> = Vec::new();
    for group in groups {
        let has_room = |first: usize| match continues(group.start) {
            true => (group.end - first) as f64 <= goal * LONGEST_FILE,
            false => (group.start - first + group.len() / 2) as f64 <= goal,
        };
        match files.last_mut().filter(|file| has_room(file[0].start)) {
            Some(file) => file.push(group),
            None => files.push(vec![group]),
        }
    }
    files
}

fn range_of<'a>(ranked: &'a Ranked, rows: &[usize]) -> ColumnRange<'a> {
    let nan = if ranked.values.last().is_some_and(Value::is_nan) { ranked.values.len() as u32 } else { u32::MAX };
    let (mut lowest, mut highest, mut may_have_null, mut may_have_nan) = (u32::MAX, 0, false, false);
    for rank in rows.iter().map(|row| ranked.ranks[*row]) {
        match rank {
            0 => may_have_null = true,
            _ if rank == nan => may_have_nan = true,
            _ => (lowest, highest) = (lowest.min(rank), highest.max(rank)),
        }
    }
    let bound = |rank: u32, ending: &[u8]| match ranked.values.get((rank as usize).checked_sub(1)?)? {
        Value::Bytes(bytes) if bytes.len() > VALUE_BYTES => {
            Some(Value::Bytes([&bytes[..VALUE_BYTES], ending].concat().into()))
        }
        value => Some(value.borrowed()),
    };
    let all_null = highest == 0 && !may_have_nan;
    ColumnRange { lower: bound(lowest, &[]), upper: bound(highest, &[u8::MAX]), may_have_null, may_have_nan, all_null }
}
