//! What sort of statement something is, in the words that groups and rules use.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum StatementKind {
    #[default]
    Select,
    Insert,
    Update,
    Delete,
    Merge,
    Ddl,
    /// In an engine's own dialect, and none of the above: `CALL`, for one.
    Other,
}

impl Display for StatementKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// The work that a query is mostly made of. A query has the first of these that fits it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Shape {
    /// Combines several tables, or one with itself.
    Join,
    /// Groups rows, drops duplicates or computes windows.
    Aggregate,
    /// Picks rows by a filter or a limit, or reads no table.
    Lookup,
    FullScan,
}

impl Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Join => "join",
            Self::Aggregate => "aggregate",
            Self::Lookup => "lookup",
            Self::FullScan => "full_scan",
        })
    }
}
