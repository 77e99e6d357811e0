//! The result cache. An entry is never invalidated: its key names all that its rows depend on.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use futures::{StreamExt, TryStreamExt, stream};
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tidegate_config::Dialect;
use tidegate_engines::Batches;
use tidegate_lake::{Masks, TableVersion};
use tidegate_model::ByteSize;
use tidegate_sql::QueryPlan;
use uuid::Uuid;

use crate::native::Text;
use crate::pipeline::Request;
use crate::session::Settings;

/// Each running query may hold this much while its result gathers.
const LARGEST_RESULT: u64 = 16 << 20;
/// A guess at what an entry takes besides its text, parameters and rows.
const ENTRY_BYTES: usize = 2 << 10;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Key {
    tables: Vec<Version>,
    /// With the text it stands for the plan itself, which would keep its tables' files in memory.
    plan: u64,
    text: String,
    parameters: Vec<ScalarValue>,
    settings: Arc<Settings>,
    catalog: String,
    user: String,
    pub group: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Version {
    table: Uuid,
    snapshot: Option<i64>,
    schema: i32,
    name_mapping: Option<String>,
    masks: Option<Masks>,
}

impl Version {
    /// None if the reader's own transaction has added rows to it.
    pub fn of(version: &TableVersion, masks: Option<&Masks>) -> Option<Self> {
        (!version.table.has_staged_rows()).then(|| Self {
            masks: masks.cloned(),
            table: version.table.uuid(),
            snapshot: version.snapshot_id(),
            schema: version.schema.schema_id(),
            name_mapping: version.table.metadata().properties().get("schema.name-mapping.default").cloned(),
        })
    }
}

#[derive(Debug)]
pub(crate) struct Entry {
    /// The one that computed it.
    pub engine: String,
    batches: Vec<RecordBatch>,
    bytes: usize,
}

#[derive(Debug)]
pub(crate) struct ResultCache {
    entries: Cache<Key, Arc<Entry>>,
    largest: usize,
}

impl ResultCache {
    pub fn new(capacity: ByteSize) -> Self {
        let entries = Cache::builder()
            .max_capacity(capacity.0)
            .weigher(|_, entry: &Arc<Entry>| u32::try_from(entry.bytes).unwrap_or(u32::MAX))
            .eviction_policy(EvictionPolicy::lru());
        Self { entries: entries.build(), largest: LARGEST_RESULT.min(capacity.0 / 4) as usize }
    }

    /// None if the cache is off, or the result must not be kept.
    pub fn key(&self, request: &Request, plan: &QueryPlan, group: &str) -> Option<Key> {
        let text = Text::of(request.statement.text(), Dialect::Postgres).body;
        if self.largest == 0 || plan.scans.is_empty() || !plan.is_repeatable(text) {
            return None;
        }
        let tables = plan.scans.iter().map(|scan| Version::of(&scan.table.stored().version, scan.table.masks()));
        let mut hasher = DefaultHasher::new();
        plan.analyzed.hash(&mut hasher);
        Some(Key {
            tables: tables.collect::<Option<_>>()?,
            plan: hasher.finish(),
            text: text.to_owned(),
            parameters: request.parameters.clone(),
            settings: request.settings.clone(),
            catalog: request.identity.catalog.clone(),
            user: request.identity.principal.name.clone(),
            group: group.to_owned(),
        })
    }

    pub fn size(&self) -> u64 {
        self.entries.weighted_size()
    }

    pub fn get(&self, key: &Key) -> Option<Arc<Entry>> {
        self.entries.get(key)
    }

    /// Passes the batches on, and keeps them if they end well and are few enough.
    pub fn fill(&self, key: Key, engine: &str, batches: Batches) -> Batches {
        let mappings = key.tables.iter().filter_map(|table| table.name_mapping.as_ref()).map(String::len);
        let bytes =
            ENTRY_BYTES + key.text.len() + key.parameters.iter().map(ScalarValue::size).chain(mappings).sum::<usize>();
        let (entries, largest) = (self.entries.clone(), self.largest);
        let gathered = Some((entries, key, Entry { engine: engine.to_owned(), batches: Vec::new(), bytes }));
        let filling = stream::try_unfold((batches, gathered), move |(mut batches, mut gathered)| async move {
            let batch = batches.try_next().await?;
            if let (Some((.., entry)), Some(batch)) = (&mut gathered, &batch) {
                entry.bytes += batch.get_array_memory_size();
                entry.batches.push(batch.clone());
            }
            match (batch, gathered.filter(|(.., entry)| entry.bytes <= largest)) {
                (Some(batch), gathered) => return Ok(Some((batch, (batches, gathered)))),
                (None, Some((entries, key, entry))) => {
                    entries.insert(key, Arc::new(entry));
                    // Eviction is otherwise lazy, and the bound would hold only in the long run.
                    entries.run_pending_tasks();
                }
                (None, None) => {}
            }
            Ok(None)
        });
        filling.boxed()
    }
}

impl Entry {
    pub fn batches(&self) -> Batches {
        stream::iter(self.batches.clone()).map(Ok).boxed()
    }
}
