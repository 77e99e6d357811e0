//! How a table's rows are to be arranged in files.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Column;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Layout {
    /// Files of the target size, with rows in the order that they arrived.
    BinPack,
    Sort {
        key: Vec<SortColumn>,
        source: KeySource,
    },
    /// Cells by the interleaved bits of the columns' ranks. `key` orders the rows within a cell.
    #[serde(rename = "zorder")]
    ZOrder {
        columns: Vec<Column>,
        key: Vec<SortColumn>,
        is_pinned: bool,
    },
    /// Cells by range cuts that were chosen for the queries.
    CutTree {
        columns: Vec<Column>,
        key: Vec<SortColumn>,
        cells: usize,
    },
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SortColumn {
    pub column: Column,
    /// An Iceberg transform, by its name in the spec.
    pub transform: String,
    pub descending: bool,
    pub nulls_first: bool,
}

impl SortColumn {
    pub fn ascending(column: Column) -> Self {
        Self { column, transform: "identity".into(), descending: false, nulls_first: true }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "from", rename_all = "snake_case")]
pub enum KeySource {
    Telemetry { filtering: usize, queries: usize },
    SortOrder { id: i64 },
    Policy,
}

impl Layout {
    pub fn key(&self) -> &[SortColumn] {
        match self {
            Self::BinPack => &[],
            Self::Sort { key, .. } | Self::ZOrder { key, .. } | Self::CutTree { key, .. } => key,
        }
    }

    /// Those that its cells are cut on.
    pub fn cell_columns(&self) -> &[Column] {
        match self {
            Self::BinPack | Self::Sort { .. } => &[],
            Self::ZOrder { columns, .. } | Self::CutTree { columns, .. } => columns,
        }
    }

    pub fn columns_mut(&mut self) -> Vec<&mut Column> {
        match self {
            Self::BinPack => Vec::new(),
            Self::Sort { key, .. } => key.iter_mut().map(|part| &mut part.column).collect(),
            Self::ZOrder { columns, key, .. } | Self::CutTree { columns, key, .. } => {
                columns.iter_mut().chain(key.iter_mut().map(|part| &mut part.column)).collect()
            }
        }
    }

    /// As it is in JSON.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::BinPack => "bin_pack",
            Self::Sort { .. } => "sort",
            Self::ZOrder { .. } => "zorder",
            Self::CutTree { .. } => "cut_tree",
        }
    }
}

impl Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names = self.cell_columns().iter().map(|column| &*column.name).collect::<Vec<_>>().join(", ");
        let (key, source) = match self {
            Self::BinPack => return f.write_str("bin-pack"),
            Self::ZOrder { is_pinned: true, .. } => return write!(f, "Z-order by {names} (the policy's zorder_by)"),
            Self::ZOrder { .. } => return write!(f, "Z-order by {names}"),
            Self::CutTree { cells, .. } => return write!(f, "cut tree of {cells} cells on {names}"),
            Self::Sort { key, source } => (key, source),
        };
        let columns: Vec<String> = key.iter().map(SortColumn::to_string).collect();
        write!(f, "sort by {} ", columns.join(", "))?;
        match source {
            KeySource::Telemetry { filtering, queries } => {
                write!(f, "(filtered on by {filtering} of {queries} queries)")
            }
            KeySource::Policy => f.write_str("(the policy's sort_by)"),
            KeySource::SortOrder { .. } => f.write_str("(the table's declared sort order)"),
        }
    }
}

impl Display for SortColumn {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.transform.as_str() {
            "identity" => f.write_str(&self.column.name)?,
            transform => write!(f, "{transform}({})", self.column.name)?,
        }
        f.write_str(if self.descending { " desc" } else { "" })
    }
}
