//! `[mcp]`: what holds for agents, on both transports.

use std::num::NonZeroUsize;

use schemars::JsonSchema;
use serde::Deserialize;
use tidegate_model::ByteSize;

use crate::Invalid;
use crate::one_or_more::any_number;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct McpSettings {
    /// `false` lets [agents](agents.md) write what their grants and guards allow.
    pub read_only: bool,
    /// A list of guards for every agent.
    #[serde(deserialize_with = "any_number")]
    #[schemars(with = "crate::OneOrMore<String>")]
    pub guards: Vec<String>,
    /// The most rows in one answer.
    pub page_rows: NonZeroUsize,
    /// The most bytes in one answer.
    pub page_size: ByteSize,
    /// The most that is kept of a submitted query's result.
    pub max_result_size: ByteSize,
}

impl Default for McpSettings {
    fn default() -> Self {
        Self {
            read_only: true,
            guards: Vec::new(),
            page_rows: NonZeroUsize::MIN.saturating_add(499),
            page_size: ByteSize(48 << 10),
            max_result_size: ByteSize::mib(64),
        }
    }
}

impl McpSettings {
    pub(crate) fn validate(&self) -> Result<(), Invalid> {
        match self.page_size {
            size if size.0 < 1024 => Err(Invalid::at(&["mcp", "page_size"], "must be at least 1KiB")),
            size if size > self.max_result_size => Err(Invalid::at(&["mcp", "page_size"], "is over max_result_size")),
            _ => Ok(()),
        }
    }
}
