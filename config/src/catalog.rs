//! `[catalogs.NAME]`: where tables are listed, and where their files are.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::Duration;

use serde::Deserialize;

use crate::{
    Config, DatabaseUrl, Invalid, OAuth2Settings, Secret, SigV4Settings, StorageSettings, absolute_location, duration,
};

const EMBEDDED_CATALOG: &str = "lake";

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CatalogKind {
    Sql,
    Rest,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CatalogSettings {
    #[serde(rename = "type")]
    pub kind: CatalogKind,
    pub uri: Secret,
    pub warehouse: Option<String>,
    /// How long another engine's commit may go unseen.
    #[serde(default = "one_second", deserialize_with = "duration::required")]
    pub max_staleness: Duration,
    /// Prefixes in the metadata, and where those files are now.
    #[serde(default)]
    pub mounts: BTreeMap<String, String>,
    #[serde(default)]
    pub storage: StorageSettings,
    pub token: Option<Secret>,
    pub oauth2: Option<OAuth2Settings>,
    pub sigv4: Option<SigV4Settings>,
    /// For one call to a REST catalog, with its retries.
    #[serde(default, deserialize_with = "duration::optional")]
    pub timeout: Option<Duration>,
    /// Whether to ask a REST catalog for storage credentials. By default, unless `storage` has some.
    pub vended_credentials: Option<bool>,
    /// False for a REST catalog that cannot create a table and its first rows in one commit.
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
