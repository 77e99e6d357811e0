//! What is remembered of a table between visits. Each field is a topic in the state store, and is saved alone.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use tidegate_model::FindingKind;

use crate::erasure::Erasures;
use crate::layout::Design;
use crate::layout::study::Study;
use crate::lessons::Lessons;
use crate::operation::trial::Unproven;

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Notes {
    pub sweep: Option<LastSweep>,
    pub expired_at: DateTime<Utc>,
    pub lost_refs: Vec<LostRef>,
    pub erasures: Erasures,
    /// The latest snapshots that another engine made for us.
    pub handed_off: Vec<i64>,
    /// The goal that it was given for them.
    pub handed_off_for: String,
    /// A person undid a rewrite, so the worker asks before the next.
    pub is_undone: bool,
    pub alerts: Vec<FindingKind>,
    pub study: Option<Study>,
    /// The layout that a study gave the table.
    pub design: Option<Design>,
    pub unproven: Option<Unproven>,
    pub lessons: Lessons,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct LastSweep {
    pub at: DateTime<Utc>,
    pub metadata_location: Option<String>,
    /// The orphans that it left in storage.
    pub files: u64,
    pub bytes: u64,
    /// Whether another sweep may find more, even if the table does not change.
    pub is_unfinished: bool,
}

/// A branch or tag that was made while its snapshot was being expired, and went with it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct LostRef {
    pub name: String,
    pub manifest_list: String,
    /// The last version of the table that has it.
    pub metadata_location: String,
}
