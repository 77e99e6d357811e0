//! How one statement was routed: enough to explain the decision, to learn from it, and to make it again.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tidegate_model::{Health, Shape, StatementKind};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RoutingRecord {
    /// None if it failed before the rules saw it.
    pub statement: Option<StatementKind>,
    /// None if it has no plan, and so no estimate either.
    pub shape: Option<Shape>,
    /// The tables that it changes.
    pub targets: Vec<String>,
    /// Of each table that it reads, if routing asked.
    pub health: Vec<Option<Health>>,
    /// Whether its text is in an engine's own dialect.
    pub is_native: bool,
    pub catalog: String,
    pub search_path: String,
    pub session_group: Option<String>,
    pub session_engine: Option<String>,
    /// Whether tidegate had to run it itself, as it does its views and the catalog's DDL.
    pub is_internal: bool,
    /// Its number and its condition.
    pub rule: Option<String>,
    pub passed_over: Vec<PassedOver>,
    /// Why the engine was taken.
    pub reason: Option<String>,
    pub sent_sql: Option<String>,
    pub predicted: Option<Duration>,
    pub planning: Option<Duration>,
    pub is_on_cluster: bool,
    pub queued: Duration,
    /// The time spent waiting for the engine, and not for the client.
    pub engine_time: Option<Duration>,
    pub cost: Option<f64>,
    pub is_cached: bool,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PassedOver {
    pub engine: String,
    pub reason: String,
    /// Whether the engine itself declined, and not a limit or the ranking.
    #[serde(rename = "declined")]
    pub is_unable: bool,
}
