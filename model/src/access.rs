//! How one query used one table: the telemetry that layouts are chosen from.

use std::collections::BTreeSet;
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct TableAccess {
    pub table_uuid: Uuid,
    pub table: String,
    pub scanned: ScanSize,
    /// Of the snapshot that it read. Zero if that is not known.
    pub table_bytes: u64,
    /// How old that snapshot was, if no branch or tag pointed to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub travelled: Option<Duration>,
    pub filters: Vec<Filter>,
    /// How the filters combine. None if all of them must hold.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub structure: Option<Clause>,
    pub join_keys: Vec<Column>,
    /// The join keys through which a filter on another table reaches this one.
    pub reached_keys: Vec<Column>,
    pub grouping_keys: Vec<Column>,
    pub projected: Vec<Column>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Clause {
    /// By its position among the filters.
    Filter(usize),
    All(Vec<Clause>),
    Any(Vec<Clause>),
}

/// A condition as a reader of queries finds it.
#[derive(Debug, Clone)]
pub enum Condition {
    /// One that rules no file out.
    Opaque,
    Filter(Filter),
    All(Vec<Condition>),
    Any(Vec<Condition>),
}

const MAX_FILTERS: usize = 64;

impl Condition {
    fn is_restrictive(&self) -> bool {
        match self {
            Self::Opaque => false,
            Self::Filter(_) => true,
            Self::All(parts) => parts.iter().any(Self::is_restrictive),
            Self::Any(parts) => parts.iter().all(Self::is_restrictive),
        }
    }

    fn into_clause(self, filters: &mut Vec<Filter>) -> Clause {
        let mut flattened = |parts: Vec<Self>, is_all: bool| {
            let mut clauses = Vec::new();
            for part in parts {
                match (part.into_clause(filters), is_all) {
                    (Clause::All(inner), true) | (Clause::Any(inner), false) => clauses.extend(inner),
                    (clause, _) if clauses.contains(&clause) => {}
                    (clause, _) => clauses.push(clause),
                }
            }
            match <[Clause; 1]>::try_from(clauses) {
                Ok([only]) => only,
                Err(clauses) if is_all => Clause::All(clauses),
                Err(clauses) => Clause::Any(clauses),
            }
        };
        match self {
            Self::All(parts) => flattened(parts, true),
            Self::Any(parts) if parts.iter().all(Self::is_restrictive) => flattened(parts, false),
            Self::Filter(filter) => match filters.iter().position(|known| *known == filter && filter.hidden == 0) {
                Some(position) => Clause::Filter(position),
                None if filters.len() < MAX_FILTERS => {
                    filters.push(filter);
                    Clause::Filter(filters.len() - 1)
                }
                None => Clause::All(Vec::new()),
            },
            _ => Clause::All(Vec::new()),
        }
    }
}

impl TableAccess {
    /// Keeps the filters that can rule files out: not those in an OR beside something that cannot.
    pub fn filtered_by(mut self, condition: Condition) -> Self {
        let is_plain = |clause: &Clause| matches!(clause, Clause::Filter(_));
        self.filters.clear();
        self.structure = match condition.into_clause(&mut self.filters) {
            Clause::All(parts) if parts.iter().all(is_plain) => None,
            clause => Some(clause).filter(|clause| !is_plain(clause)),
        };
        self
    }

    pub fn condition(&self) -> Condition {
        fn expand(clause: &Clause, filters: &[Filter]) -> Condition {
            let all = |parts: &[Clause]| parts.iter().map(|part| expand(part, filters)).collect();
            match clause {
                Clause::Filter(at) => filters.get(*at).cloned().map_or(Condition::Opaque, Condition::Filter),
                Clause::All(parts) => Condition::All(all(parts)),
                Clause::Any(parts) => Condition::Any(all(parts)),
            }
        }
        let plain = || Condition::All(self.filters.iter().cloned().map(Condition::Filter).collect());
        self.structure.as_ref().map_or_else(plain, |clause| expand(clause, &self.filters))
    }

    pub fn hide_literals(&mut self) {
        self.filters.iter_mut().for_each(|filter| filter.hidden += std::mem::take(&mut filter.literals).len());
    }

    /// The field ids, in order, of the filters that a layout can serve.
    pub fn filtered_fields(&self) -> Vec<i32> {
        let served = self.filters.iter().filter(|filter| filter.operator.gains_from_sorting());
        served.map(|filter| filter.column.field_id).collect::<BTreeSet<_>>().into_iter().collect()
    }
}

/// The files left to read after pruning.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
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
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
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
    /// How many more it had, which were cut off, not reported or not to be kept.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub hidden: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

impl Filter {
    pub fn hiding(column: Column, operator: FilterOperator, hidden: usize) -> Self {
        Self { column, operator, literals: Vec::new(), hidden }
    }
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
