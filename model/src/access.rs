//! How one query used one table: the telemetry that layouts are chosen from.

use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TableAccess {
    pub table_uuid: Uuid,
    pub table: String,
    pub scanned: ScanSize,
    pub filters: Vec<Filter>,
    pub join_keys: Vec<Column>,
    pub grouping_keys: Vec<Column>,
    pub projected: Vec<Column>,
}

/// The files left to read after pruning.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ScanSize {
    pub files: u64,
    pub bytes: u64,
    pub delete_files: u64,
}

impl std::iter::Sum for ScanSize {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), |total, size| Self {
            files: total.files.saturating_add(size.files),
            bytes: total.bytes.saturating_add(size.bytes),
            delete_files: total.delete_files.saturating_add(size.delete_files),
        })
    }
}

/// The field id identifies the column across renames; the name is for people.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Column {
    pub field_id: i32,
    pub name: String,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Filter {
    pub column: Column,
    pub operator: FilterOperator,
    /// In the text form of the column's type. Long lists and long values are cut.
    pub literals: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum FilterOperator {
    #[serde(rename = "=")]
    Eq,
    #[serde(rename = "<>")]
    NotEq,
    #[serde(rename = "<")]
    Lt,
    #[serde(rename = "<=")]
    LtEq,
    #[serde(rename = ">")]
    Gt,
    #[serde(rename = ">=")]
    GtEq,
    #[serde(rename = "in")]
    In,
    #[serde(rename = "starts with")]
    StartsWith,
    #[serde(rename = "is null")]
    IsNull,
    #[serde(rename = "is not null")]
    NotNull,
}

impl FilterOperator {
    /// Whether sorting by the column lets this filter skip most files.
    pub fn gains_from_sorting(self) -> bool {
        !matches!(self, Self::NotEq | Self::NotNull | Self::IsNull)
    }
}
