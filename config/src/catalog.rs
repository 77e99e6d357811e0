//! `[catalogs.NAME]`: where tables are listed, and where their files are.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;

use crate::{
    Config, DatabaseUrl, Invalid, OAuth2Settings, Secret, SigV4Settings, StorageSettings, absolute_location, duration,
};

const EMBEDDED_CATALOG: &str = "lake";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum CatalogKind {
    Sql,
    Rest,
}

/// A catalog is a Postgres database named `NAME`, and its namespaces are the schemas. Without any, there is one named
/// `lake`, with its catalog and warehouse under `.tidegate/` beside the config. [Catalogs and stores](catalogs.md)
/// explains the keys.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CatalogSettings {
    /// `"rest"`, or `"sql"`: the tables that Java's `JdbcCatalog` and PyIceberg's `SqlCatalog` keep.
    #[serde(rename = "type")]
    pub kind: CatalogKind,
    /// `sql`: a SQLite URL, or `postgres://user:password@host/database`; `rest`: the URL before `/v1`.
    pub uri: Secret,
    /// `sql`: the path or URL under which new tables go, which it needs; `rest`: the name to ask the server for.
    pub warehouse: Option<String>,
    /// How long another engine's commit may go unseen; `"0s"` checks for each query.
    #[serde(default = "one_second", deserialize_with = "duration::required")]
    pub max_staleness: Duration,
    /// Prefixes in the metadata and where those files are now: `{ "hdfs://old:8020/" = "file:///mnt/old/" }`.
    #[serde(default)]
    pub mounts: BTreeMap<String, String>,
    #[serde(default)]
    pub storage: StorageSettings,
    /// Only for `rest`: a bearer token. Give at most one of `token`, `oauth2` and `sigv4`.
    pub token: Option<Secret>,
    /// Only for `rest`: OAuth's client credentials flow.
    pub oauth2: Option<OAuth2Settings>,
    /// Only for `rest`: AWS's request signing.
    pub sigv4: Option<SigV4Settings>,
    /// Only for `rest`: for one call, with its retries. By default `"30s"`.
    #[serde(default, deserialize_with = "duration::optional")]
    pub timeout: Option<Duration>,
    /// Only for `rest`: whether to ask the catalog for storage credentials. By default, unless `storage` has some.
    pub vended_credentials: Option<bool>,
    /// Only for `rest`: `false` creates a table empty and then fills it, for a server that cannot stage one.
    pub staged_create: Option<bool>,
    /// For a `sql` catalog: `uri`, parsed.
    #[serde(skip)]
    pub database: Option<DatabaseUrl>,
}

fn one_second() -> Duration {
    Duration::from_secs(1)
}

pub(crate) fn complete(config: &mut Config, folder: &Path, data: &Path) -> Result<(), Invalid> {
    if config.catalogs.is_empty() {
        let embedded = CatalogSettings {
            kind: CatalogKind::Sql,
            uri: Secret::new(format!("sqlite://{}", data.join("catalog.db").display())),
            warehouse: Some(data.join("warehouse").display().to_string()),
            max_staleness: one_second(),
            mounts: BTreeMap::new(),
            storage: StorageSettings::default(),
            token: None,
            oauth2: None,
            sigv4: None,
            timeout: None,
            vended_credentials: None,
            staged_create: None,
            database: None,
        };
        config.catalogs.insert(EMBEDDED_CATALOG.into(), embedded);
    }
    for (name, catalog) in &mut config.catalogs {
        catalog.complete(name, folder)?;
    }
    if config.default_catalog.is_empty() {
        let mut names = config.catalogs.keys();
        let name = names.clone().find(|name| *name == EMBEDDED_CATALOG).or(names.next());
        config.default_catalog = name.cloned().unwrap_or_default();
    }
    Invalid::unless_defined(&["default_catalog"], "catalog", &config.default_catalog, &config.catalogs)
}

impl CatalogSettings {
    fn complete(&mut self, name: &str, folder: &Path) -> Result<(), Invalid> {
        let invalid = |key: &str, problem: &str| Invalid::at(&["catalogs", name, key], problem);
        if name.is_empty() || name.contains('.') {
            return Err(Invalid::at(&["catalogs", name], "a catalog's name cannot be empty or hold a dot"));
        }
        for (prefix, target) in &mut self.mounts {
            *target = absolute_location(target, folder) + if prefix.ends_with('/') { "/" } else { "" };
        }
        self.storage.complete(name, folder)?;
        match self.kind {
            CatalogKind::Sql => {
                if let Some(key) = self.rest_keys().next() {
                    return Err(invalid(key, "does not apply to a sql catalog"));
                }
                let uri = self.uri.expose().to_owned();
                let mut database = DatabaseUrl::try_from(uri).map_err(|problem| invalid("uri", &problem))?;
                database.make_absolute(folder);
                self.database = Some(database);
                let warehouse = self.warehouse.as_ref().filter(|warehouse| !warehouse.is_empty());
                let warehouse = warehouse.ok_or_else(|| invalid("warehouse", "a sql catalog needs a warehouse"))?;
                self.warehouse = Some(absolute_location(warehouse, folder));
                Ok(())
            }
            CatalogKind::Rest => self.validate_rest(name),
        }
    }
}
