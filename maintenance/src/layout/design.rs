//! A layout with all that it takes to write it, and what was expected of it.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use tidegate_config::Policy;
use tidegate_lake::{TableVersion, values};
use tidegate_model::{Column, KeySource, Layout, Value};

use super::Score;
use super::cells::Cuts;
use crate::survey::fingerprint;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Design {
    pub layout: Layout,
    /// On the layout's cell columns, with thresholds as Iceberg's single-value bytes.
    pub cuts: Cuts<Vec<u8>>,
    pub bloom_filters: Vec<Column>,
    /// None for one that no study made.
    pub forecast: Option<Forecast>,
    pub adopted_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Forecast {
    /// Of the files as the study found them.
    pub before: Score,
    pub after: Score,
    /// What partition pruning alone leaves.
    pub unordered: Score,
    /// In the partition that the study went by.
    pub row_groups: f64,
    pub row_group_rows: f64,
    pub row_group_bytes: f64,
}

impl Forecast {
    /// The share of a partition that a query reads less.
    pub fn saving(&self) -> f64 {
        (self.before.cost - self.after.cost) / self.unordered.cost.max(f64::MIN_POSITIVE)
    }

    /// The share that a query reads of so many bytes that were laid out together. It falls by a power of their size, from
    /// all of one row group to what the study found.
    pub fn share_of(&self, bytes: u64) -> f64 {
        let found = (self.after.cost / self.unordered.cost.max(f64::MIN_POSITIVE)).clamp(1e-6, 1.0);
        let groups = (bytes as f64 / self.row_group_bytes).max(1.0);
        match self.row_groups {
            ..4.0 => groups.powf(-0.5),
            studied => groups.min(studied * 2.0).powf(found.ln() / studied.ln()),
        }
    }
}

impl Design {
    pub fn plain(layout: Layout) -> Self {
        Self { layout, cuts: Vec::new(), bloom_filters: Vec::new(), forecast: None, adopted_at: None }
    }

    /// The same for designs that arrange rows alike.
    pub fn id(&self) -> u64 {
        let columns = self.layout.cell_columns().iter().chain(self.layout.key().iter().map(|part| &part.column));
        fingerprint(&format!("{:?} {:?}", columns.map(|column| column.field_id).collect::<Vec<_>>(), self.cuts))
    }

    pub fn is_pinned(&self) -> bool {
        matches!(self.layout, Layout::ZOrder { is_pinned: true, .. } | Layout::Sort { source: KeySource::Policy, .. })
    }

    /// Without its Bloom filters, if the policy has none.
    pub fn under(&self, policy: &Policy) -> Self {
        let bloom_filters = if policy.bloom_filters { self.bloom_filters.clone() } else { Vec::new() };
        Self { bloom_filters, ..self.clone() }
    }

    /// Under the columns' present names. None if one has been dropped.
    pub fn renewed(mut self, version: &TableVersion) -> Option<Self> {
        for column in self.layout.columns_mut() {
            *column = version.column(column.field_id)?;
        }
        self.bloom_filters = self.bloom_filters.iter().filter_map(|column| version.column(column.field_id)).collect();
        Some(self)
    }

    /// None if a threshold is not of its column's type.
    pub fn thresholds(&self, version: &TableVersion) -> Option<Cuts<Value<'static>>> {
        let read = |(column, bytes): &(usize, Vec<u8>)| {
            let kind = version.table.primitive_type(self.layout.cell_columns().get(*column)?.field_id)?;
            Some((*column, values::from_bytes(bytes, kind)?.into_owned()))
        };
        self.cuts.iter().map(|cut| cut.as_ref().map_or(Some(None), |cut| read(cut).map(Some))).collect()
    }
}
