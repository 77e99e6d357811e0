//! A table's access profile: how queries used its columns, and how much each query counts.
//!
//! A query counts half as much with each half-life of its age. It also counts by its width, the share of the table's bytes
//! that are in its columns, so that the weights times the shares left after pruning add up to the bytes scanned.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Duration;

use chrono::{DateTime, Utc};
use iceberg::spec::Schema;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tidegate_config::Policy;
use tidegate_lake::TableVersion;
use tidegate_lake::scan::{FileTask, path_to};
use tidegate_model::{Column, FilterOperator, TableAccess};
use tidegate_state::Observation;

use super::ended::without_ended;

/// A burst is not taken to go on all day.
const SHORTEST_HISTORY: Duration = Duration::from_secs(86_400);
const SETTLED: f64 = 0.05;
/// The freshness after four half-lives.
const LONG_AGO: f64 = 1.0 / 16.0;
const FILES_WEIGHED: usize = 64;
/// A query that reads no column still opens its files.
const LEAST_WIDTH: f64 = 0.02;

#[derive(Debug, Clone)]
pub(crate) struct Workload {
    /// All that are on record.
    pub queries: u64,
    /// An even sample of them, oldest first, less the kinds that have ended.
    pub sample: Vec<Weighted>,
    /// The most filtered first. The counts are of the sample.
    pub columns: Vec<ColumnUse>,
    /// The full scans of the table that its queries would come to within `payback_within`, if nothing were pruned.
    pub demand: f64,
}

#[derive(Debug, Clone)]
pub(crate) struct Weighted {
    pub query: Observation,
    pub freshness: f64,
    pub width: f64,
}

/// Each set of columns that is filtered or reached through a join, with its share of the queries.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Mix(Vec<(Vec<i32>, f64)>);

impl Mix {
    pub fn of(queries: &[Observation]) -> Self {
        Self::weighted(queries.iter().map(|query| (&query.access, 1.0)))
    }

    fn weighted<'a>(queries: impl Iterator<Item = (&'a TableAccess, f64)>) -> Self {
        let mut weights = BTreeMap::<_, f64>::new();
        queries.for_each(|(access, weight)| *weights.entry(shape(access)).or_default() += weight);
        let total = weights.values().sum::<f64>().max(f64::MIN_POSITIVE);
        Self(weights.into_iter().map(|(shape, weight)| (shape, weight / total)).collect())
    }

    fn share_of(&self, shape: &[i32]) -> f64 {
        self.0.iter().find(|(own, _)| own == shape).map_or(0.0, |(_, share)| *share)
    }

    /// The share of the queries that would have to change for the one to become the other.
    pub fn distance(&self, other: &Self) -> f64 {
        let mut differences: HashMap<&[i32], f64> = self.0.iter().map(|(shape, share)| (&shape[..], *share)).collect();
        other.0.iter().for_each(|(shape, share)| *differences.entry(shape).or_default() -= share);
        differences.values().map(|difference| difference.abs()).sum::<f64>() / 2.0
    }
}

pub(super) fn shape(access: &TableAccess) -> Vec<i32> {
    [access.filtered_fields(), access.reached_keys.iter().map(|column| -column.field_id).collect()].concat()
}

impl Weighted {
    fn engine(&self) -> &str {
        if self.query.engine.is_empty() { "unknown" } else { &self.query.engine }
    }

    pub fn shape(&self) -> Vec<i32> {
        shape(&self.query.access)
    }
}

/// Counts of queries.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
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
    pub fn new(
        (sample, queries): (Vec<Observation>, u64),
        version: &TableVersion,
        tasks: &[FileTask],
        policy: &Policy,
        now: DateTime<Utc>,
    ) -> Self {
        let half_life = policy.workload_half_life.as_secs_f64();
        let age = |at: DateTime<Utc>| (now - at).as_seconds_f64().max(0.0);
        let columns = column_uses(&sample.iter().map(|query| &query.access).collect::<Vec<_>>(), &version.schema);
        let each_stands_for = queries as f64 / sample.len().max(1) as f64;
        let sample = without_ended(sample, policy.workload_half_life);
        let shares = if sample.is_empty() { HashMap::new() } else { byte_shares(&version.schema, tasks) };
        let weigh = |query: Observation| {
            let share = |column: &Column| shares.get(&column.field_id).copied().unwrap_or(0.0);
            let width = query.access.projected.iter().map(share).sum::<f64>();
            // Nothing is known of the columns of a query that filters and has none.
            let width = if query.access.projected.is_empty() && !query.access.filters.is_empty() { 1.0 } else { width };
            Weighted {
                freshness: 0.5f64.powf(age(query.at) / half_life).max(1e-30),
                width: width.clamp(LEAST_WIDTH, 1.0),
                query,
            }
        };
        let sample: Vec<Weighted> = sample.into_iter().map(weigh).collect();

        let history = sample.first().map_or(0.0, |oldest| age(oldest.query.at)).max(SHORTEST_HISTORY.as_secs_f64());
        let weighted_seconds = half_life / std::f64::consts::LN_2 * (1.0 - 0.5f64.powf(history / half_life));
        let scans = sample.iter().map(|own| own.freshness * own.width).sum::<f64>() * each_stands_for;
        Self { queries, demand: scans / weighted_seconds * policy.payback_within.as_secs_f64(), sample, columns }
    }

    /// As it is now, and over the whole history.
    pub fn mixes(&self) -> [Mix; 2] {
        [self.mix(|own| own.freshness), self.mix(|_| 1.0)]
    }

    fn mix(&self, weight: impl Fn(&Weighted) -> f64) -> Mix {
        Mix::weighted(self.sample.iter().map(|own| (&own.query.access, weight(own))))
    }

    /// Whether the kinds of queries in that mix were about as common in the first half of a long history.
    pub fn has_long_known(&self, mix: &Mix) -> bool {
        let Some(oldest) = self.sample.first().map(|own| own.freshness).filter(|own| *own <= LONG_AGO) else {
            return false;
        };
        let early = self.mix(|own| f64::from(own.freshness <= oldest.sqrt()));
        mix.0.iter().map(|(shape, share)| (share - 2.0 * early.share_of(shape)).max(0.0)).sum::<f64>() < SETTLED
    }

    /// Whether the very latest queries, by a quarter of the half-life, differ from that mix by more than chance.
    pub fn has_moved_on_from(&self, mix: &Mix) -> bool {
        let weight = |own: &Weighted| own.freshness.powi(4);
        let [sum, squares] = [1, 2].map(|power| self.sample.iter().map(|own| weight(own).powi(power)).sum::<f64>());
        let (latest, count) = (self.mix(weight), sum * sum / squares);
        // The mean distance of so many draws from their own distribution.
        let chance: f64 = latest.0.iter().map(|(_, share)| 0.4 * (share / count).sqrt()).sum();
        latest.distance(mix) > SETTLED + chance
    }

    /// The queries on record, with each of an agent's counted `agent_weight` times.
    pub fn importance(&self, policy: &Policy) -> f64 {
        let share = self.by_agents() as f64 / self.sample.len().max(1) as f64;
        self.queries as f64 * (1.0 - share + share * policy.agent_weight.min(1e9))
    }

    /// Of the sample.
    pub fn by_agents(&self) -> usize {
        self.sample.iter().filter(|own| own.query.is_by_agent).count()
    }

    pub fn columns_by_engine(&self, schema: &Schema) -> BTreeMap<String, Vec<ColumnUse>> {
        let mut accesses = BTreeMap::<_, Vec<_>>::new();
        self.sample.iter().for_each(|own| accesses.entry(own.engine()).or_default().push(&own.query.access));
        accesses.into_iter().map(|(engine, own)| (engine.to_owned(), column_uses(&own, schema))).collect()
    }

    pub fn by_engine(&self) -> BTreeMap<String, usize> {
        let mut counts = BTreeMap::new();
        for own in &self.sample {
            *counts.entry(format!("{} ({})", own.engine(), own.query.source)).or_default() += 1;
        }
        counts
    }
}

/// By top-level column. One whose size the manifests lack, such as a list, gets an even part of what is left.
fn byte_shares(schema: &Schema, tasks: &[FileTask]) -> HashMap<i32, f64> {
    let files = || tasks.iter().step_by(tasks.len().div_ceil(FILES_WEIGHED).max(1)).map(|task| &task.data);
    let (mut shares, total) = (HashMap::<i32, f64>::new(), files().map(|file| file.bytes as f64).sum::<f64>().max(1.0));
    let mut sizes = HashMap::<i32, f64>::new();
    for (id, column) in files().flat_map(|file| file.metrics.columns()) {
        column.size.into_iter().for_each(|size| *sizes.entry(id).or_default() += size as f64);
    }
    for (id, size) in sizes {
        let root = path_to(schema.as_struct(), id).and_then(|path| schema.as_struct().field_by_name(path[0]));
        root.into_iter().for_each(|root| *shares.entry(root.id).or_default() += size / total);
    }
    let (fields, known) = (schema.as_struct().fields(), shares.values().sum::<f64>());
    let rest = (1.0 - known).max(0.0) / (fields.len() - shares.len()).max(1) as f64;
    fields.iter().for_each(|field| _ = shares.entry(field.id).or_insert(rest));
    let sum = shares.values().sum::<f64>().max(f64::MIN_POSITIVE);
    shares.into_iter().map(|(id, share)| (id, share / sum)).collect()
}

/// Columns go by field id, under their present names. Dropped ones are left out.
fn column_uses(accesses: &[&TableAccess], schema: &Schema) -> Vec<ColumnUse> {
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
    columns
}

fn queries_by_field(accesses: &[&TableAccess], fields: impl Fn(&TableAccess) -> BTreeSet<i32>) -> BTreeMap<i32, usize> {
    let mut counts = BTreeMap::new();
    for field_id in accesses.iter().copied().flat_map(fields) {
        *counts.entry(field_id).or_default() += 1;
    }
    counts
}
