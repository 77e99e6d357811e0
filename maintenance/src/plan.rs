//! Which files to rewrite: a pure function of the files, the layout and the target size.
//!
//! A partition whose files would still overlap once its small ones were merged is rewritten whole. In any other, only
//! the small files are merged and the oversized ones split.

use std::fmt::{self, Display};

use serde::Serialize;
use tidegate_lake::partition::Partition;
use tidegate_lake::scan::FileTask;
use tidegate_model::{ByteSize, FileSizes, Finding, FindingKind, Health, Layout, SortColumn};

use crate::layout::{Extent, overlap_depth};

/// The overlap depth at which a partition counts as disordered.
const DISORDERED: f64 = 1.5;
/// The share of a partition's files that a lookup must read needlessly before the worker rewrites them all.
const WORTH_REWRITING: f64 = 0.1;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Trigger {
    Command,
    Worker,
}

impl Trigger {
    pub fn name(self) -> &'static str {
        match self {
            Self::Command => "command",
            Self::Worker => "worker",
        }
    }
}

/// One partition's data files, oldest first.
pub(crate) struct PartitionFiles {
    pub partition: Partition,
    /// The layout's key, less the columns that are constant here.
    pub key: Vec<SortColumn>,
    pub tasks: Vec<FileTask>,
    /// One for each task.
    pub extents: Vec<Extent>,
}

/// Files of one partition that are rewritten together.
#[derive(Debug, Clone)]
pub(crate) struct Job {
    pub partition: Partition,
    pub key: Vec<SortColumn>,
    pub inputs: Vec<FileTask>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Plan {
    pub layout: Layout,
    pub files: u64,
    pub bytes: u64,
    pub partitions: u64,
    #[serde(skip)]
    pub(crate) jobs: Vec<Job>,
    #[serde(skip)]
    pub(crate) target_file_size: u64,
    #[serde(skip)]
    pub(crate) trigger: Trigger,
}

impl Plan {
    pub(crate) fn new(layout: Layout, partitions: &[PartitionFiles], sizes: FileSizes, trigger: Trigger) -> Self {
        let jobs: Vec<Job> = partitions.iter().filter_map(|files| files.job(sizes, trigger)).collect();
        Self {
            layout,
            files: jobs.iter().map(|job| job.inputs.len() as u64).sum(),
            bytes: jobs.iter().map(Job::bytes).sum(),
            partitions: jobs.len() as u64,
            jobs,
            target_file_size: sizes.target,
            trigger,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("nothing to do");
        }
        let plural = if self.files == 1 { "" } else { "s" };
        write!(f, "rewrite {} file{plural} ({})", self.files, ByteSize(self.bytes))?;
        if self.partitions > 1 {
            write!(f, " in {} partitions", self.partitions)?;
        }
        write!(f, ": {}", self.layout)
    }
}

impl Job {
    pub fn bytes(&self) -> u64 {
        self.inputs.iter().map(|task| task.data.bytes).sum()
    }

    pub fn rows(&self) -> u64 {
        self.inputs.iter().map(|task| task.data.rows).sum()
    }
}

impl PartitionFiles {
    fn depth(&self, sizes: FileSizes) -> f64 {
        if self.key.is_empty() { 1.0 } else { overlap_depth(&self.extents, sizes) }
    }

    fn job(&self, sizes: FileSizes, trigger: Trigger) -> Option<Job> {
        let depth = self.depth(sizes);
        let well_sized = self.tasks.iter().filter(|task| !sizes.is_small(task.data.bytes)).count();
        let is_worth_it = trigger == Trigger::Command || depth - 1.0 >= WORTH_REWRITING * well_sized as f64;
        let is_whole = depth >= DISORDERED && is_worth_it;
        let merges = sizes.surplus(self.tasks.iter().map(|task| task.data.bytes)) > 0;
        let is_input = |task: &&FileTask| {
            let splits = sizes.is_oversized(task.data.bytes) && task.data.rows > 1;
            is_whole || splits || (merges && sizes.is_small(task.data.bytes))
        };
        let inputs: Vec<_> = self.tasks.iter().filter(is_input).cloned().collect();
        (!inputs.is_empty()).then(|| Job { partition: self.partition.clone(), key: self.key.clone(), inputs })
    }
}

pub(crate) fn disorder_finding(partitions: &[PartitionFiles], sizes: FileSizes) -> Option<Finding> {
    let depths = partitions.iter().map(|files| (files.depth(sizes), files));
    let disordered: Vec<_> = depths.filter(|(depth, _)| *depth >= DISORDERED).collect();
    let (depth, worst) = disordered.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
    let mut evidence = format!("files overlap {depth:.1} deep on {}", worst.key.first()?);
    if partitions.len() > 1 {
        evidence += &format!(" at worst, in {} of {} partitions", disordered.len(), partitions.len());
    }
    Some(Finding { kind: FindingKind::Disorder, severity: Health::Warning, evidence })
}
