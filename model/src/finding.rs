//! What is wrong with a table, and the verdict that follows from it.

use std::cmp::Reverse;
use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Health;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Low,
    Medium,
    High,
    Critical,
}

impl Severity {
    fn health(self) -> Health {
        match self {
            Self::Low => Health::Healthy,
            Self::Medium | Self::High => Health::Warning,
            Self::Critical => Health::Critical,
        }
    }

    /// The share of the score that a finding leaves.
    fn spares(self) -> f64 {
        match self {
            Self::Low => 0.97,
            Self::Medium => 0.8,
            Self::High => 0.6,
            Self::Critical => 0.3,
        }
    }
}

impl Display for Severity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}"))
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum FindingKind {
    SmallFiles,
    DeleteDebt,
    /// A layout at odds with the queries.
    Disorder,
    /// Queries did worse after a rewrite.
    Regression,
    Manifests,
    SnapshotBacklog,
    PartitionExplosion,
    Skew,
    Orphans,
    OverdueErasure,
    VanishedRef,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Finding {
    pub kind: FindingKind,
    pub severity: Severity,
    pub evidence: String,
    pub fix: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Assessment {
    pub health: Health,
    /// 100 for a table without findings.
    pub score: u8,
    /// The worst first.
    pub findings: Vec<Finding>,
}

impl Assessment {
    pub fn of(mut findings: Vec<Finding>) -> Self {
        findings.sort_by_key(|finding| Reverse(finding.severity));
        Self {
            health: findings.first().map_or(Health::Healthy, |worst| worst.severity.health()),
            score: findings.iter().fold(100.0, |score, finding| score * finding.severity.spares()).round() as u8,
            findings,
        }
    }

    pub fn finding(&self, kind: FindingKind) -> Option<&Finding> {
        self.findings.iter().find(|finding| finding.kind == kind)
    }

    /// Only what slows a scan. Old snapshots and orphans are no reason to keep a query from an engine.
    pub fn for_scans(&self) -> Self {
        use FindingKind::*;
        let slow = self.findings.iter().filter(|finding| matches!(finding.kind, SmallFiles | DeleteDebt | Disorder));
        Self::of(slow.cloned().collect())
    }
}
