//! Plans for the queries that differ from an earlier one only in what they filter by.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use moka::sync::Cache;
use tidegate_model::{ByteSize, Result};
use tidegate_sql::{Query, QueryPlan, Target, Template};

use super::sightings::Sightings;
use crate::pipeline::Request;
use crate::session::Settings;

/// A pattern that gave no template is tried again after this, since one odd value may have been the cause.
const LIFETIME: Duration = Duration::from_secs(600);

#[derive(Debug, PartialEq, Eq, Hash)]
struct Key {
    text: String,
    /// Of the slots and of the fixed values, whose own equality overlooks a time zone.
    types: Vec<DataType>,
    fixed: Vec<ScalarValue>,
    /// With the user's name.
    settings: Arc<Settings>,
    catalog: String,
}

#[derive(Debug, Clone)]
struct Entry {
    template: Option<Arc<Template>>,
    bytes: usize,
}

#[derive(Debug)]
pub(crate) struct Templates {
    entries: Option<Cache<Key, Entry>>,
    sightings: Sightings,
}

impl Templates {
    pub fn new(capacity: ByteSize) -> Self {
        let weight = |_: &Key, entry: &Entry| u32::try_from(entry.bytes).unwrap_or(u32::MAX);
        let entries = Cache::builder().max_capacity(capacity.0).weigher(weight).time_to_live(LIFETIME);
        Self { entries: (capacity.0 > 0).then(|| entries.build()), sightings: Sightings::default() }
    }

    /// The same plan as `Request::plan` gives for a client, or one that means the same.
    pub async fn plan(&self, request: &Request, query: &Query) -> Result<QueryPlan> {
        let (parameters, environment) = (&request.parameters, request.environment());
        let afresh = || Box::pin(request.plan(query, Target::Client));
        let (Some(entries), Some(pattern)) = (&self.entries, query.pattern()) else { return afresh().await };
        let (Some(values), Some(fixed)) = (pattern.values(parameters), pattern.fixed(parameters)) else {
            return afresh().await;
        };
        let key = Key {
            text: pattern.text.clone(),
            types: values.iter().chain(&fixed).map(ScalarValue::data_type).collect(),
            fixed,
            settings: request.settings.clone(),
            catalog: request.identity.catalog.clone(),
        };
        let known = entries.get(&key).map(|entry| entry.template);
        let filled = match &known {
            Some(Some(template)) => template.fill(&values, &environment).await,
            _ => None,
        };
        let result = if filled.is_some() { "hit" } else { "miss" };
        metrics::counter!("tidegate_plan_cache_lookups_total", "result" => result).increment(1);
        if let Some(plan) = filled {
            return Ok(plan);
        }
        let plan = afresh().await?;
        if !matches!(known, Some(None)) && self.sightings.is_back(&key) {
            let template = Box::pin(request.router.planner.template(pattern, parameters, &plan, &environment)).await;
            let fixed_bytes: usize = key.fixed.iter().map(ScalarValue::size).sum();
            let bytes = super::plan_bytes(&key.text, &plan) + 3 * fixed_bytes;
            entries.insert(key, Entry { template: template.map(Arc::new), bytes });
        }
        Ok(plan)
    }
}
