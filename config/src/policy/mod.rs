//! Maintenance policies, inherited from lake to catalog to namespace to table.

mod document;
mod inheritance;
mod timing;

use std::collections::BTreeMap;
use std::time::Duration;

use chrono_tz::Tz;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value as Json, json};
use tidegate_model::{ByteSize, FindingKind, Operation, Severity, Tolerance};

pub use document::{LAKE, PolicyDocument};
pub use inheritance::{Policies, Setting, Source};
pub use timing::{Schedule, Window};

use crate::one_or_more::any_number;
use crate::{OneOrMore, Pattern, duration};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Off,
    Recommend,
    Auto,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LayoutChoice {
    /// From the queries, unless the table has a declared sort order.
    Auto,
    Declared,
    BinPack,
}

/// What maintenance may do to a table. The same keys go in `[policy.for."catalog.namespace.table"]` and the scopes
/// above it; [Policies](policies.md) says which wins.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// [What the worker does](maintenance.md#the-worker): `"off"`, `"recommend"` or `"auto"`.
    pub mode: Mode,
    /// Stops all maintenance; only for the whole lake.
    pub paused: bool,
    /// Patterns for tables whose mode is `off`, with `*` for any text; each may name the table with or without its
    /// namespace and catalog.
    #[serde(deserialize_with = "any_number")]
    #[schemars(with = "OneOrMore<Pattern>")]
    exclude: Vec<Pattern>,

    /// The switch for [expiry](cleanup.md#expiry).
    expire: bool,
    /// The switch for [removing orphans](cleanup.md#orphans).
    orphans: bool,
    /// The switch for [compaction](rewrites.md).
    compact: bool,
    /// The switch for rewriting delete files.
    deletes: bool,
    /// The switch for merging manifests.
    manifests: bool,
    /// The switch for statistics.
    statistics: bool,

    /// Younger snapshots are kept; the table's own settings can only keep more.
    #[serde(deserialize_with = "duration::required")]
    pub snapshot_max_age: Duration,
    /// The latest snapshots of each branch that are kept.
    pub min_snapshots: usize,
    /// How long a snapshot is kept after it stopped being a head.
    #[serde(deserialize_with = "duration::required")]
    pub reader_grace: Duration,
    /// How long a streaming writer's last checkpoint is kept. By default for ever.
    #[serde(default, deserialize_with = "duration::optional")]
    pub writer_max_idle: Option<Duration>,
    /// The age by which deleted rows must have left storage.
    #[serde(default, deserialize_with = "duration::optional")]
    pub erase_within: Option<Duration>,

    /// Younger files are never orphans.
    #[serde(deserialize_with = "duration::required")]
    pub orphan_min_age: Duration,
    /// The least time between two listings by the worker.
    #[serde(deserialize_with = "duration::required")]
    pub orphan_interval: Duration,
    /// Whether to sweep a `write.data.path` outside the table's location.
    pub sweep_data_path: bool,

    /// The size of written files; at least 1 KiB. By default the table's `write.target-file-size-bytes`, else
    /// `"256MiB"`.
    pub target_file_size: Option<ByteSize>,
    /// `"auto"` [learns one](layouts.md); `"declared"` keeps to the table's sort order, if any; `"bin_pack"` only
    /// merges files.
    pub layout: LayoutChoice,
    /// Columns to sort by, each with an optional `desc`; wins over `layout` and `zorder_by`.
    #[serde(deserialize_with = "any_number")]
    #[schemars(with = "OneOrMore<String>")]
    sort_by: Vec<String>,
    /// Up to eight columns for a Z-order; wins over `layout`.
    #[serde(deserialize_with = "any_number")]
    #[schemars(with = "OneOrMore<String>")]
    pub zorder_by: Vec<String>,
    /// Whether a learned layout may be used in the place of a declared sort order.
    pub replace_sort_order: bool,
    /// Whether a learned layout may add bloom filters; a table property for the column wins.
    pub bloom_filters: bool,
    /// Whether a learned layout must first [prove itself on a branch](layouts.md#simulating).
    pub require_trial: bool,
    /// Whether [queries' literals are recorded](workload.md#keeping-literals-out).
    pub keep_literals: bool,
    /// The age at which a query counts half.
    #[serde(deserialize_with = "duration::required")]
    pub workload_half_life: Duration,
    /// The time over which a rewrite's savings are counted.
    #[serde(deserialize_with = "duration::required")]
    pub payback_within: Duration,
    /// How many times a rewrite's cost its savings must be.
    pub payback_margin: f64,

    /// The fewest needless files that count.
    pub min_small_files: u64,
    /// The share of deleted rows at which a file is rewritten.
    pub max_delete_ratio: f64,
    /// The position-delete files that one data file may have.
    pub max_delete_files: usize,
    /// How long a partition must have gone unwritten. By default ten times the median gap between the last 20 writes,
    /// up to 5 minutes.
    #[serde(default, deserialize_with = "duration::optional")]
    pub quiet_period: Option<Duration>,
    /// How long the worker waits for a `quiet_period`.
    #[serde(deserialize_with = "duration::required")]
    pub max_wait: Duration,
    /// The most input for one commit.
    pub part_size: ByteSize,
    /// A Spark or Trino of `[engines]`, for large compactions.
    pub hand_off_to: Option<String>,
    /// The size of compaction that goes to `hand_off_to`.
    pub hand_off_above: ByteSize,

    /// More manifests than this are merged.
    pub max_manifests: u64,
    /// The share of changed rows at which statistics are renewed.
    pub statistics_drift: f64,
    /// The worker keeps no statistics for a smaller table.
    pub statistics_min_rows: u64,

    /// A cron schedule, such as `"0 2 * * *"`; each firing gives a table one turn. One that no worker was running for
    /// is not made up.
    pub schedule: Option<Schedule>,
    /// Times of day, such as `["22:00-06:00"]`; a part that has begun is finished.
    #[serde(deserialize_with = "any_number")]
    #[schemars(with = "OneOrMore<Window>")]
    windows: Vec<Window>,
    /// Of `schedule` and `windows`.
    #[serde(deserialize_with = "timing::zone")]
    #[schemars(with = "String")]
    time_zone: Tz,
    /// The bytes that compactions may rewrite in 24 hours. It holds at every scope that sets it, for that scope's
    /// tables together.
    daily_budget: Option<ByteSize>,
    /// How many queries one by an [agent](agents.md) counts for, in the [order](maintenance.md#the-worker) of tables.
    pub agent_weight: f64,

    /// The least severity that raises an [alert](maintenance.md#events): `"low"`, `"medium"`, `"high"` or `"critical"`.
    alert_at: Severity,
    /// The [findings](maintenance.md#health) that raise an alert. By default all.
    alert_on: Option<OneOrMore<FindingKind>>,
    /// Properties for the tables that are created through tidegate or its served catalog, unless they set them.
    #[schemars(with = "BTreeMap<String, Json>")]
    pub table_properties: BTreeMap<String, String>,
}

/// As a file would write them. Null stands for a key that is unset.
pub(crate) fn defaults() -> Vec<(&'static str, Json)> {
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
