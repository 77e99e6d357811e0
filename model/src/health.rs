//! A table's profile, and what its files alone say about its health.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{ByteSize, Finding, FindingKind, Severity};

/// Ordered from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Health {
    Healthy,
    Warning,
    Critical,
}

impl Display for Health {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Healthy => "Healthy",
            Self::Warning => "Warning",
            Self::Critical => "Critical",
        })
    }
}

/// Judges file sizes against a target.
#[derive(Debug, Clone, Copy)]
pub struct FileSizes {
    pub target: u64,
}

impl FileSizes {
    pub fn is_small(self, bytes: u64) -> bool {
        bytes < self.target / 4 * 3
    }

    pub fn is_oversized(self, bytes: u64) -> bool {
        bytes / 2 > self.target
    }

    /// How many fewer files a partition would have with its small ones merged.
    pub fn surplus(self, sizes: impl IntoIterator<Item = u64>) -> u64 {
        let small = sizes.into_iter().filter(|bytes| self.is_small(*bytes));
        let (count, bytes) = small.fold((0u64, 0u64), |(count, total), bytes| (count + 1, total.saturating_add(bytes)));
        count.saturating_sub(bytes.div_ceil(self.target.max(1)).max(1))
    }
}

/// One snapshot of a table, as its metadata describes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TableProfile {
    pub snapshot_id: Option<i64>,
    /// Before deletes.
    pub rows: u64,
    pub bytes: u64,
    pub data_files: u64,
    pub delete_files: u64,
    /// Of `delete_files`.
    pub equality_delete_files: u64,
    /// The rows of all delete files. A key may match many rows, or none.
    pub deleted_rows: u64,
    /// Files that merging the small ones, partition by partition, would do away with.
    pub surplus_files: u64,
    pub partitions: u64,
    pub median_partition_bytes: u64,
    pub largest_partition_bytes: u64,
    pub manifests: u64,
    pub snapshots: u64,
    pub target_file_size: u64,
}

/// How much a policy tolerates.
#[derive(Debug, Clone, Copy)]
pub struct Tolerance {
    pub needless_files: u64,
    pub delete_ratio: f64,
}

impl TableProfile {
    pub fn delete_ratio(&self) -> f64 {
        self.deleted_rows as f64 / self.rows.max(1) as f64
    }

    /// What is wrong with the files themselves, whatever the queries are.
    pub fn findings(&self, tolerance: Tolerance) -> Vec<Finding> {
        let small_files = self.severity(self.surplus_files, tolerance).map(|severity| Finding {
            kind: FindingKind::SmallFiles,
            severity,
            evidence: format!(
                "{} files where {} would do, at a target of {}",
                self.data_files,
                self.data_files - self.surplus_files,
                ByteSize(self.target_file_size)
            ),
            fix: "compact".into(),
        });
        // One position-delete file or vector for each data file is as few as there can be.
        let surplus_positions = (self.delete_files - self.equality_delete_files).saturating_sub(self.data_files);
        let by_ratio = match self.delete_ratio() / tolerance.delete_ratio {
            3.0.. => Some(Severity::High),
            1.0.. => Some(Severity::Medium),
            _ => None,
        };
        let by_count = self.severity(self.equality_delete_files + surplus_positions, tolerance);
        let delete_debt = by_count.max(by_ratio).map(|severity| Finding {
            kind: FindingKind::DeleteDebt,
            severity,
            evidence: format!(
                "{} delete files for {} data files, with deletes for {:.1}% of the rows",
                self.delete_files,
                self.data_files,
                self.delete_ratio() * 100.0
            ),
            fix: "compact, and rewrite the delete files".into(),
        });
        small_files.into_iter().chain(delete_debt).collect()
    }

    /// Needless files matter when there are many of them, both in number and as a share of the table.
    fn severity(&self, needless_files: u64, tolerance: Tolerance) -> Option<Severity> {
        match needless_files {
            _ if needless_files < tolerance.needless_files => None,
            50.. if needless_files * 2 >= self.data_files => Some(Severity::Critical),
            20.. if needless_files * 4 >= self.data_files => Some(Severity::High),
            _ if needless_files * 10 >= self.data_files => Some(Severity::Medium),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_files_that_can_merge_are_surplus() {
        let sizes = FileSizes { target: 100 };
        assert_eq!(sizes.surplus([1]), 0);
        assert_eq!(sizes.surplus([70, 70]), 0);
        assert_eq!(sizes.surplus([100, 100, 10, 10, 10]), 2);
    }

    #[test]
    fn health_weighs_surplus_against_the_table() {
        let health = |data_files, surplus_files| {
            let profile = TableProfile { data_files, surplus_files, ..Default::default() };
            crate::Assessment::of(profile.findings(Tolerance { needless_files: 4, delete_ratio: 0.1 })).health
        };
        assert_eq!(health(3, 2), Health::Healthy);
        assert_eq!(health(10, 9), Health::Warning);
        assert_eq!(health(100, 99), Health::Critical);
        assert_eq!(health(10_000, 99), Health::Healthy);
    }
}
