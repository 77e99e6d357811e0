//! How recent queries used a table's columns.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use iceberg::spec::Schema;
use serde::Serialize;
use tidegate_model::{Column, FilterOperator, TableAccess};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Workload {
    pub queries: usize,
    /// The most filtered first.
    pub columns: Vec<ColumnUse>,
}

/// Counts of queries.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct ColumnUse {
    pub column: Column,
    /// With a filter that sorting by the column would speed up.
    pub filtered: usize,
    pub joined: usize,
    pub grouped: usize,
    pub projected: usize,
    /// Of `filtered`, those that ask for single values.
    #[serde(skip)]
    pub(crate) looked_up: usize,
}

impl Workload {
    /// Columns go by field id, under their present names. Dropped ones are left out.
    pub fn of(accesses: &[TableAccess], schema: &Schema) -> Self {
        let filtered_by = |counts: fn(FilterOperator) -> bool| {
            queries_by_field(accesses, |access| {
                let filters = access.filters.iter().filter(|filter| counts(filter.operator));
                filters.map(|filter| filter.column.field_id).collect()
            })
        };
        let ids = |columns: &[Column]| columns.iter().map(|column| column.field_id).collect();
        let counts = [
            filtered_by(FilterOperator::gains_from_sorting),
            filtered_by(|operator| matches!(operator, FilterOperator::Eq | FilterOperator::In)),
            queries_by_field(accesses, |access| ids(&access.join_keys)),
            queries_by_field(accesses, |access| ids(&access.grouping_keys)),
            queries_by_field(accesses, |access| ids(&access.projected)),
        ];
        let column_use = |field_id: i32| {
            let column = Column { field_id, name: schema.name_by_field_id(field_id)?.to_owned() };
            let [filtered, looked_up, joined, grouped, projected] =
                counts.each_ref().map(|count| count.get(&field_id).copied().unwrap_or(0));
            Some(ColumnUse { column, filtered, joined, grouped, projected, looked_up })
        };
        let used: BTreeSet<i32> = counts.iter().flat_map(BTreeMap::keys).copied().collect();
        let mut columns: Vec<_> = used.into_iter().filter_map(column_use).collect();
        columns.sort_by_key(|column| Reverse((column.filtered, column.looked_up)));
        Self { queries: accesses.len(), columns }
    }
}

fn queries_by_field(accesses: &[TableAccess], fields: impl Fn(&TableAccess) -> BTreeSet<i32>) -> BTreeMap<i32, usize> {
    let mut counts = BTreeMap::new();
    for field_id in accesses.iter().flat_map(fields) {
        *counts.entry(field_id).or_default() += 1;
    }
    counts
}
