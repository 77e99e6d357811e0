//! A table's profile, and the health that follows from it.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};

use crate::ByteSize;

/// Ordered from best to worst.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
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
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct TableProfile {
    pub snapshot_id: Option<i64>,
    /// Before deletes.
    pub rows: u64,
    pub bytes: u64,
    pub data_files: u64,
    pub delete_files: u64,
    /// Files that merging the small ones, partition by partition, would do away with.
    pub surplus_files: u64,
    pub partitions: u64,
    pub manifests: u64,
    pub snapshots: u64,
    pub target_file_size: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    SmallFiles,
    DeleteFiles,
    Disorder,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub severity: Health,
    pub evidence: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Assessment {
    pub health: Health,
    pub findings: Vec<Finding>,
}

impl Assessment {
    pub fn of(findings: Vec<Finding>) -> Self {
        Self { health: findings.iter().map(|finding| finding.severity).max().unwrap_or(Health::Healthy), findings }
    }
}

impl TableProfile {
    /// What is wrong with the files themselves, whatever the queries are.
    pub fn findings(&self) -> Vec<Finding> {
        let small_files = self.severity(self.surplus_files).map(|severity| Finding {
            kind: FindingKind::SmallFiles,
            severity,
            evidence: format!(
                "{} files where {} would do, at a target of {}",
                self.data_files,
                self.data_files - self.surplus_files,
                ByteSize(self.target_file_size)
            ),
        });
        let delete_files = self.severity(self.delete_files).map(|severity| Finding {
            kind: FindingKind::DeleteFiles,
            severity,
            evidence: format!("{} delete files for {} data files", self.delete_files, self.data_files),
        });
        small_files.into_iter().chain(delete_files).collect()
    }

    /// Needless files matter when there are many of them, both in number and as a share of the table.
    fn severity(&self, needless_files: u64) -> Option<Health> {
        match needless_files {
            50.. if needless_files * 2 >= self.data_files => Some(Health::Critical),
            4.. if needless_files * 10 >= self.data_files => Some(Health::Warning),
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
            Assessment::of(TableProfile { data_files, surplus_files, ..Default::default() }.findings()).health
        };
        assert_eq!(health(3, 2), Health::Healthy);
        assert_eq!(health(10, 9), Health::Warning);
        assert_eq!(health(100, 99), Health::Critical);
        assert_eq!(health(10_000, 99), Health::Healthy);
    }
}
