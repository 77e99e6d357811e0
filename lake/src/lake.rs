//! All configured catalogs, behind a cache of their tables.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicU64, Ordering};
use std::time::Duration;

use chrono::{DateTime, Utc};
use iceberg::spec::TableMetadataBuilder;
use iceberg::{TableCreation, TableRequirement, TableUpdate};
use tidegate_config::Config;
use tidegate_model::{Context, Error, ErrorKind, Host, Result, TableName, nearest_spelling};

use crate::catalog::{self, Catalog, LoadedTable};
use crate::manifest::ManifestCache;
use crate::scan::{DeleteCache, FooterCache};
use crate::storage::{Storage, Stores};
use crate::table::Caches;
use crate::{Table, Validation};

/// How long a commit whose outcome is unknown is given to land.
const SETTLING_SECONDS: i64 = 3600;

#[derive(Debug)]
pub struct Lake {
    catalogs: BTreeMap<String, Connected>,
    default_catalog: String,
    tables: moka::sync::Cache<TableName, Cached>,
    /// By a hash of the table's name, so that a session always reads its own writes.
    changes: [Changes; 256],
    hasher: RandomState,
    caches: Caches,
    pub(crate) host: Host,
    pub(crate) waived: Option<Validation>,
}

#[derive(Debug, Default)]
struct Changes {
    commits: AtomicU64,
    /// In Unix seconds.
    unsettled_until: AtomicI64,
}

#[derive(Debug)]
struct Connected {
    catalog: Arc<dyn Catalog>,
    storage: Storage,
    max_staleness: Duration,
}

/// `checked_at` and `commits` are from before the catalog was asked.
#[derive(Debug, Clone)]
struct Cached {
    table: Arc<Table>,
    checked_at: DateTime<Utc>,
    commits: u64,
}

impl Lake {
    /// Connects to nothing yet: a catalog that is down fails its own tables, and only while it is down.
    pub fn open(config: &Config, host: Host) -> Result<Self> {
        Self::open_on(config, host, Stores::default())
    }

    pub fn open_on(config: &Config, host: Host, stores: Stores) -> Result<Self> {
        let mut catalogs = BTreeMap::new();
        for (name, settings) in &config.catalogs {
            let storage = Storage::of_catalog(stores.clone(), settings);
            let catalog = catalog::open(name, settings, storage.clone(), host.clone())?;
            catalogs.insert(name.clone(), Connected { catalog, storage, max_staleness: settings.max_staleness });
        }
        let for_tables = config.cache.metadata.0 / 4;
        Ok(Self {
            catalogs,
            default_catalog: config.default_catalog.clone(),
            tables: moka::sync::Cache::builder()
                .max_capacity(for_tables)
                .weigher(|_, cached: &Cached| u32::try_from(cached.table.loaded.memory_size).unwrap_or(u32::MAX))
                .build(),
            changes: std::array::from_fn(|_| Changes::default()),
            hasher: RandomState::new(),
            caches: Caches {
                manifests: ManifestCache::new(config.cache.metadata.0 - for_tables),
                footers: FooterCache::new(config.cache.footers.0),
                deletes: DeleteCache::new(config.cache.deletes.0),
            },
            host,
            waived: None,
        })
    }

    /// Puts something in front of each catalog, such as a wrapper that injects faults.
    pub fn map_catalogs(mut self, wrap: impl Fn(Arc<dyn Catalog>) -> Arc<dyn Catalog>) -> Self {
        self.catalogs.values_mut().for_each(|connected| connected.catalog = wrap(connected.catalog.clone()));
        self
    }

    pub fn host(&self) -> &Host {
        &self.host
    }

    pub fn default_catalog(&self) -> &str {
        &self.default_catalog
    }

    pub fn catalog_names(&self) -> impl Iterator<Item = &str> {
        self.catalogs.keys().map(String::as_str)
    }

    pub fn catalog(&self, name: &str) -> Result<&Arc<dyn Catalog>> {
        self.connected(name).map(|connected| &connected.catalog)
    }

    fn connected(&self, name: &str) -> Result<&Connected> {
        self.catalogs.get(name).ok_or_else(|| {
            let known = self.catalog_names().collect::<Vec<_>>().join(", ");
            let error = ErrorKind::UndefinedCatalog.error(format!("database \"{name}\" does not exist"));
            error.with_hint(format!("The configured catalogs are: {known}."))
        })
    }

    /// Reads `catalog.namespace.table`, or `namespace.table` in the default catalog.
    pub fn parse_table_name(&self, text: &str) -> Result<TableName> {
        let Some((path, table)) = text.rsplit_once('.').filter(|_| !text.split('.').any(str::is_empty)) else {
            let message = format!("\"{text}\" is not a table name; write namespace.table or catalog.namespace.table");
            return Err(ErrorKind::Config.error(message));
        };
        Ok(match path.split_once('.') {
            Some((catalog, namespace)) if self.catalogs.contains_key(catalog) => {
                TableName::new(catalog, namespace, table)
            }
            _ => TableName::new(&self.default_catalog, path, table),
        })
    }

    /// For a name that was once printed, in which the table's own part may hold dots. Prefers one that exists.
    pub async fn recall_table_name(&self, text: &str) -> Result<TableName> {
        let usual = self.parse_table_name(text)?;
        let mut name = usual.clone();
        while usual.namespace.0.len() > 1 && self.find_fresh_table(&name).await?.is_none() {
            match name.namespace.0.pop().filter(|_| !name.namespace.0.is_empty()) {
                Some(level) => name.table = format!("{level}.{}", name.table),
                None => return Ok(usual),
            }
        }
        Ok(name)
    }

    pub async fn list_tables(&self, catalog_name: &str) -> Result<Vec<TableName>> {
        let catalog = self.catalog(catalog_name)?;
        let mut names = Vec::new();
        for namespace in catalog.namespaces().await? {
            let name = |table| TableName { catalog: catalog_name.to_owned(), namespace: namespace.clone(), table };
            names.extend(catalog.tables(&namespace).await?.into_iter().map(name));
        }
        names.sort();
        Ok(names)
    }

    /// The table as of at most the catalog's `max_staleness` ago, with all of this process's own commits.
    pub async fn find_table(&self, name: &TableName) -> Result<Option<Arc<Table>>> {
        self.load(name, self.connected(&name.catalog)?.max_staleness).await
    }

    /// The table as the catalog has it now.
    pub async fn find_fresh_table(&self, name: &TableName) -> Result<Option<Arc<Table>>> {
        self.load(name, Duration::ZERO).await
    }

    pub async fn fresh_table(&self, name: &TableName) -> Result<Arc<Table>> {
        match self.find_fresh_table(name).await? {
            Some(table) => Ok(table),
            None => Err(self.no_such_table(name).await),
        }
    }

    /// Whether the table has any other metadata file now, by one call to its catalog.
    pub async fn has_changed(&self, name: &TableName, metadata_location: &Option<String>) -> Result<bool> {
        let now = match self.catalog(&name.catalog)?.as_sql() {
            Some(sql) => sql.metadata_location(name).await?,
            None => self.find_fresh_table(name).await?.and_then(|table| table.loaded.metadata_location.clone()),
        };
        Ok(now != *metadata_location)
    }

    pub async fn no_such_table(&self, name: &TableName) -> Error {
        let error =
            ErrorKind::UndefinedTable.error(format!("relation \"{}.{}\" does not exist", name.namespace, name.table));
        let Ok(catalog) = self.catalog(&name.catalog) else { return error };
        let siblings = catalog.tables(&name.namespace).await.unwrap_or_default();
        match nearest_spelling(&name.table, siblings.iter().map(String::as_str)) {
            Some(nearest) => error.with_hint(format!("The nearest name in that schema is \"{nearest}\".")),
            None => error,
        }
    }

    async fn load(&self, name: &TableName, max_staleness: Duration) -> Result<Option<Arc<Table>>> {
        let (checked_at, commits) = (self.host.clock.now(), self.changes(name).commits.load(Ordering::SeqCst));
        let cached = self.tables.get(name);
        if let Some(cached) = &cached
            && cached.commits == commits
            && self.changes(name).unsettled_until.load(Ordering::SeqCst) <= checked_at.timestamp()
            && (checked_at - cached.checked_at).to_std().is_ok_and(|age| age < max_staleness)
        {
            return Ok(Some(cached.table.clone()));
        }
        let known = cached.as_ref().map(|cached| &cached.table.loaded);
        let loaded = self.catalog(&name.catalog)?.load_table(name, known).await;
        let Some(loaded) = loaded.map_err(|error| error.about(format_args!("table {name}")))? else {
            self.tables.invalidate(name);
            return Ok(None);
        };
        let table = self.table(name, loaded);
        self.tables.insert(name.clone(), Cached { table: table.clone(), checked_at, commits });
        Ok(Some(table))
    }

    pub(crate) fn table(&self, name: &TableName, loaded: LoadedTable) -> Arc<Table> {
        Arc::new(Table { name: name.clone(), loaded, caches: self.caches.clone(), staged: Vec::new() })
    }

    fn changes(&self, name: &TableName) -> &Changes {
        &self.changes[self.hasher.hash_one(name) as usize % self.changes.len()]
    }

    /// Makes the next reader ask the catalog.
    pub fn note_change(&self, name: &TableName) {
        self.changes(name).commits.fetch_add(1, Ordering::SeqCst);
    }

    /// After a statement that may have changed any table.
    pub fn note_change_anywhere(&self) {
        for changes in &self.changes {
            changes.commits.fetch_add(1, Ordering::SeqCst);
        }
    }

    /// After a commit that may yet land: for a while, every reader asks the catalog.
    pub fn note_unsettled_change(&self, name: &TableName) {
        let until = self.host.clock.now().timestamp() + SETTLING_SECONDS;
        self.changes(name).unsettled_until.fetch_max(until, Ordering::SeqCst);
        self.note_change(name);
    }

    pub(crate) fn note_outcome<T>(&self, name: &TableName, outcome: &Result<T>) {
        match outcome {
            Err(error) if error.kind == ErrorKind::CommitUnknown => self.note_unsettled_change(name),
            _ => self.note_change(name),
        }
    }

    /// What a new table would be like. Its catalog is not told, so it has no location yet.
    pub fn draft_table(&self, name: &TableName, creation: TableCreation) -> Result<Arc<Table>> {
        let creation = TableCreation { location: Some(String::new()), ..creation };
        let built = TableMetadataBuilder::from_table_creation(creation).and_then(TableMetadataBuilder::build);
        let metadata = built.context(ErrorKind::InvalidParameter, format_args!("cannot create {name}"))?.metadata;
        let storage = self.connected(&name.catalog)?.storage.clone();
        let loaded = LoadedTable { metadata: Arc::new(metadata), metadata_location: None, storage, memory_size: 0 };
        Ok(self.table(name, loaded))
    }

    /// A table that nobody sees until its first [`Lake::append`] creates it, with or without rows.
    pub async fn stage_table(&self, name: &TableName, creation: TableCreation) -> Result<Arc<Table>> {
        Ok(self.table(name, self.catalog(&name.catalog)?.stage_table(name, creation).await?))
    }

    pub async fn commit(
        &self,
        name: &TableName,
        requirements: Vec<TableRequirement>,
        updates: Vec<TableUpdate>,
    ) -> Result<Arc<Table>> {
        let known = self.tables.get(name);
        let known = known.as_ref().map(|cached| &cached.table.loaded);
        let (checked_at, commits) = (self.host.clock.now(), self.changes(name).commits.load(Ordering::SeqCst));
        let committed = self.catalog(&name.catalog)?.commit(name, known, requirements, updates).await;
        self.note_outcome(name, &committed);
        let table = self.table(name, committed?);
        // Already out of date by its count, so it only saves the next reader from parsing it again.
        self.tables.insert(name.clone(), Cached { table: table.clone(), checked_at, commits });
        Ok(table)
    }

    /// Removes the table from its catalog, and no file. False if there was no such table.
    pub async fn drop_table(&self, name: &TableName) -> Result<bool> {
        let dropped = self.catalog(&name.catalog)?.drop_table(name).await;
        self.note_outcome(name, &dropped);
        dropped
    }

    /// In bytes, by their keys in `[cache]`.
    pub async fn cache_sizes(&self) -> [(&'static str, u64); 3] {
        let Caches { footers, deletes, .. } = &self.caches;
        [("metadata", self.metadata_cache_size().await), ("footers", footers.size()), ("deletes", deletes.size())]
    }

    /// The bytes that cached table metadata and manifests take.
    pub async fn metadata_cache_size(&self) -> u64 {
        self.tables.run_pending_tasks();
        self.tables.weighted_size() + self.caches.manifests.size().await
    }
}
