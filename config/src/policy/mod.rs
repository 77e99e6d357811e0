//! Maintenance policies, inherited from lake to catalog to namespace to table.

mod document;
mod inheritance;
mod timing;

use std::collections::BTreeMap;
use std::time::Duration;

use chrono_tz::Tz;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tidegate_model::{ByteSize, FindingKind, Operation, Severity, Tolerance};

pub use document::{LAKE, PolicyDocument};
pub use inheritance::{Policies, Setting, Source};
pub use timing::{Schedule, Window};

use crate::one_or_more::any_number;
use crate::{OneOrMore, Pattern, duration};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Off,
    Recommend,
    Auto,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LayoutChoice {
    /// From the queries, unless the table has a declared sort order.
    Auto,
    Declared,
    BinPack,
}

/// The policy in force for one table. `docs/policies.md` describes each key.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    pub mode: Mode,
    pub paused: bool,
    #[serde(deserialize_with = "any_number")]
    exclude: Vec<Pattern>,

    expire: bool,
    orphans: bool,
    compact: bool,
    deletes: bool,
    manifests: bool,
    statistics: bool,

    #[serde(deserialize_with = "duration::required")]
    pub snapshot_max_age: Duration,
    pub min_snapshots: usize,
    #[serde(deserialize_with = "duration::required")]
    pub reader_grace: Duration,
    #[serde(default, deserialize_with = "duration::optional")]
    pub writer_max_idle: Option<Duration>,
    #[serde(default, deserialize_with = "duration::optional")]
    pub erase_within: Option<Duration>,

    #[serde(deserialize_with = "duration::required")]
    pub orphan_min_age: Duration,
    #[serde(deserialize_with = "duration::required")]
    pub orphan_interval: Duration,
    pub sweep_data_path: bool,

    /// Unset leaves it to the table's own `write.target-file-size-bytes`.
    pub target_file_size: Option<ByteSize>,
    pub layout: LayoutChoice,
    #[serde(deserialize_with = "any_number")]
    sort_by: Vec<String>,
    #[serde(deserialize_with = "any_number")]
    pub zorder_by: Vec<String>,
    pub replace_sort_order: bool,
    pub bloom_filters: bool,
    pub require_trial: bool,
    pub keep_literals: bool,
    #[serde(deserialize_with = "duration::required")]
    pub workload_half_life: Duration,
    #[serde(deserialize_with = "duration::required")]
    pub payback_within: Duration,
    pub payback_margin: f64,

    pub min_small_files: u64,
    pub max_delete_ratio: f64,
    pub max_delete_files: usize,
    /// Unset leaves it to the table's write rate.
    #[serde(default, deserialize_with = "duration::optional")]
    pub quiet_period: Option<Duration>,
    #[serde(deserialize_with = "duration::required")]
    pub max_wait: Duration,
    pub part_size: ByteSize,
    pub hand_off_to: Option<String>,
    pub hand_off_above: ByteSize,

    pub max_manifests: u64,
    pub statistics_drift: f64,
    pub statistics_min_rows: u64,

    pub schedule: Option<Schedule>,
    #[serde(deserialize_with = "any_number")]
    windows: Vec<Window>,
    #[serde(deserialize_with = "timing::zone")]
    time_zone: Tz,
    daily_budget: Option<ByteSize>,
    /// How many times an agent's query counts when tables are ranked.
    pub agent_weight: f64,

    alert_at: Severity,
    alert_on: Option<OneOrMore<FindingKind>>,
    pub table_properties: BTreeMap<String, String>,
}

/// As a file would write them. Null stands for a key that is unset.
fn defaults() -> Vec<(&'static str, Json)> {
    let switches = Operation::ALL.map(|operation| (operation.name(), json!(true)));
    let first = [("mode", json!("recommend")), ("paused", json!(false)), ("exclude", json!([]))];
    let rest = [
        ("snapshot_max_age", json!("5d")),
        ("min_snapshots", json!(1)),
        ("reader_grace", json!("1h")),
        ("writer_max_idle", Json::Null),
        ("erase_within", Json::Null),
        ("orphan_min_age", json!("7d")),
        ("orphan_interval", json!("1d")),
        ("sweep_data_path", json!(false)),
        ("target_file_size", Json::Null),
        ("layout", json!("auto")),
        ("sort_by", json!([])),
        ("zorder_by", json!([])),
        ("replace_sort_order", json!(false)),
        ("bloom_filters", json!(true)),
        ("require_trial", json!(false)),
        ("keep_literals", json!(true)),
        ("workload_half_life", json!("3d")),
        ("payback_within", json!("7d")),
        ("payback_margin", json!(2)),
        ("min_small_files", json!(4)),
        ("max_delete_ratio", json!(0.1)),
        ("max_delete_files", json!(4)),
        ("quiet_period", Json::Null),
        ("max_wait", json!("1h")),
        ("part_size", json!("10GiB")),
        ("hand_off_to", Json::Null),
        ("hand_off_above", json!("100GiB")),
        ("max_manifests", json!(50)),
        ("statistics_drift", json!(0.1)),
        ("statistics_min_rows", json!(10_000)),
        ("schedule", Json::Null),
        ("windows", json!([])),
        ("time_zone", json!("UTC")),
        ("daily_budget", Json::Null),
        ("agent_weight", json!(1)),
        ("alert_at", json!("critical")),
        ("alert_on", Json::Null),
    ];
    first.into_iter().chain(switches).chain(rest).collect()
}

impl Policy {
    pub fn enables(&self, operation: Operation) -> bool {
        match operation {
            Operation::Expire => self.expire,
            Operation::Orphans => self.orphans,
            Operation::Compact => self.compact,
            Operation::Deletes => self.deletes,
            Operation::Manifests => self.manifests,
            Operation::Statistics => self.statistics,
        }
    }

    pub fn tolerance(&self) -> Tolerance {
        Tolerance { needless_files: self.min_small_files, delete_ratio: self.max_delete_ratio }
    }

    /// Each column, and whether it is in descending order.
    pub fn sort_by(&self) -> impl Iterator<Item = (&str, bool)> {
        self.sort_by.iter().map(|term| match term.trim().rsplit_once(' ') {
            Some((column, order)) if order.eq_ignore_ascii_case("desc") => (column.trim(), true),
            Some((column, order)) if order.eq_ignore_ascii_case("asc") => (column.trim(), false),
            _ => (term.trim(), false),
        })
    }

    pub fn alerts(&self, kind: FindingKind, severity: Severity) -> bool {
        severity >= self.alert_at && self.alert_on.as_ref().is_none_or(|kinds| kinds.0.contains(&kind))
    }

    /// The first value that is well-formed but makes no sense.
    fn problem(&self) -> Option<&'static str> {
        let is_share = |share: f64| share > 0.0 && share <= 1.0;
        match self {
            _ if self.target_file_size.is_some_and(|size| size.0 < 1024) || self.part_size.0 < 1024 => {
                Some("must be at least 1KiB")
            }
            _ if !is_share(self.max_delete_ratio) || !is_share(self.statistics_drift) => {
                Some("must be a share above 0 and at most 1, such as 0.1")
            }
            _ if self.workload_half_life.is_zero() => Some("must be longer than 0s"),
            _ if [self.payback_margin, self.agent_weight].iter().any(|own| own.is_nan() || *own < 0.0) => {
                Some("must be 0 or more")
            }
            _ if self.zorder_by.len() > 8 => Some("takes at most 8 columns"),
            _ if [
                self.min_snapshots as u64,
                self.min_small_files,
                self.max_delete_files as u64,
                self.max_manifests,
            ]
            .contains(&0) =>
            {
                Some("must be at least 1")
            }
            _ => None,
        }
    }
}
