//! The whole plans of queries that take no work: a row of constants, or a cached result. These are answered on the
//! socket's own thread, since the way to the query threads and back would take longer than the rest.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use moka::sync::Cache;
use tidegate_model::{ByteSize, TableName};
use tidegate_sql::{Environment, Query, QueryPlan, Recording, TableReference, Tables, Target};

use super::results::{self, Version};
use super::sightings::Sightings;
use crate::pipeline::Request;
use crate::session::Settings;

/// A plan keeps its tables' metadata in memory, also after they have changed.
const IDLE_TIME: Duration = Duration::from_secs(60);
const FILE_BYTES: usize = 1 << 10;
const MAX_TEXT_BYTES: usize = 8 << 10;

#[derive(Debug, PartialEq, Eq, Hash)]
struct Key {
    text: String,
    /// A value's own equality overlooks a time zone.
    parameters: Vec<(ScalarValue, DataType)>,
    /// With the user's name.
    settings: Arc<Settings>,
    catalog: String,
}

#[derive(Debug)]
pub(crate) struct Repeat {
    pub plan: Arc<QueryPlan>,
    /// None for a row of constants.
    pub result: Option<results::Key>,
    tables: Vec<(TableReference, TableName, Version)>,
}

#[derive(Debug)]
pub(crate) struct Repeats {
    entries: Option<Cache<Key, Arc<Repeat>>>,
    sightings: Sightings,
}

impl Key {
    fn of(request: &Request) -> Option<Self> {
        let text = request.statement.text();
        let bytes = text.len() + request.parameters.iter().map(ScalarValue::size).sum::<usize>();
        (bytes <= MAX_TEXT_BYTES).then(|| Self {
            text: text.to_owned(),
            parameters: request.parameters.iter().map(|value| (value.clone(), value.data_type())).collect(),
            settings: request.settings.clone(),
            catalog: request.identity.catalog.clone(),
        })
    }
}

impl Repeats {
    pub fn new(capacity: ByteSize) -> Self {
        let weight = |key: &Key, repeat: &Arc<Repeat>| {
            let files: usize = repeat.plan.scans.iter().map(|scan| scan.files.tasks.len()).sum();
            u32::try_from(super::plan_bytes(&key.text, &repeat.plan) + files * FILE_BYTES).unwrap_or(u32::MAX)
        };
        let entries = Cache::builder().max_capacity(capacity.0).weigher(weight).time_to_idle(IDLE_TIME);
        Self { entries: (capacity.0 > 0).then(|| entries.build()), sightings: Sightings::default() }
    }

    /// None unless the query's names still mean the same snapshots, with the same masks.
    pub async fn recall(&self, request: &Request) -> Option<Arc<Repeat>> {
        let repeat = self.entries.as_ref()?.get(&Key::of(request)?)?;
        for (reference, name, planned) in &repeat.tables {
            let (version, masks) = request.resolve(reference).await.ok()?.into_table()?;
            if version.table.name != *name || Version::of(&version, masks.as_ref())? != *planned {
                return None;
            }
        }
        Some(repeat)
    }

    /// For a query that gave constants, or was found in the result cache for this `group`.
    pub async fn keep(&self, request: &Request, query: &Query, group: &str) -> Option<()> {
        let (entries, key) = (self.entries.as_ref()?, Key::of(request).filter(|key| self.sightings.is_back(key))?);
        // The plan that ran may hold on to its session.
        let (tables, system) = (Recording::new(request), request.system.detached());
        let environment = Environment { tables: &tables, system: &system };
        let plan = request.router.planner.plan(query, Target::Client, &request.parameters, &environment).await.ok()?;
        let result = request.setup.results.key(request, &plan, group);
        if !plan.is_repeatable(&key.text) || (result.is_none() && plan.constants().is_none()) {
            return None;
        }
        let tables = tables.into_tables()?.into_iter().map(|(reference, (version, masks))| {
            Some((reference, version.table.name.clone(), Version::of(&version, masks.as_ref())?))
        });
        entries.insert(key, Arc::new(Repeat { plan: Arc::new(plan), result, tables: tables.collect::<Option<_>>()? }));
        Some(())
    }
}
