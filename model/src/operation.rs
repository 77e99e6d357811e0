//! The operations of maintenance.

use std::fmt::{self, Display};
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// In the order in which they run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Operation {
    Expire,
    Orphans,
    Compact,
    Deletes,
    Manifests,
    Statistics,
}

impl Operation {
    pub const ALL: [Self; 6] =
        [Self::Expire, Self::Orphans, Self::Compact, Self::Deletes, Self::Manifests, Self::Statistics];

    pub fn name(self) -> &'static str {
        match self {
            Self::Expire => "expire",
            Self::Orphans => "orphans",
            Self::Compact => "compact",
            Self::Deletes => "deletes",
            Self::Manifests => "manifests",
            Self::Statistics => "statistics",
        }
    }
}

impl Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl FromStr for Operation {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::ALL.into_iter().find(|known| known.name() == text).ok_or_else(|| format!("`{text}` is not an operation"))
    }
}
