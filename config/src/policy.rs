//! Maintenance policies, inherited from lake to catalog to namespace to table.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use tidegate_model::{ByteSize, TableName};

use crate::{CatalogSettings, Invalid, duration};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    Off,
    Recommend,
    Auto,
}

/// One level of policy: what it leaves out comes from the level above.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PolicySettings {
    pub mode: Option<Mode>,
    pub target_file_size: Option<ByteSize>,
    #[serde(deserialize_with = "duration::optional")]
    pub snapshot_max_age: Option<Duration>,
    #[serde(deserialize_with = "duration::optional")]
    pub reader_grace: Option<Duration>,
    #[serde(deserialize_with = "duration::optional")]
    pub orphan_min_age: Option<Duration>,
    #[serde(rename = "for")]
    pub overrides: BTreeMap<String, PolicySettings>,
}

/// The policy in force for one table.
#[derive(Debug, Clone, PartialEq)]
pub struct Policy {
    pub mode: Mode,
    /// Unset leaves it to the table's own `write.target-file-size-bytes`.
    pub target_file_size: Option<ByteSize>,
    pub snapshot_max_age: Duration,
    pub reader_grace: Duration,
    pub orphan_min_age: Duration,
}

impl PolicySettings {
    pub fn for_table(&self, name: &TableName) -> Policy {
        let mut scope = name.catalog.clone();
        let mut levels = vec![self];
        levels.extend(self.overrides.get(&scope));
        for part in name.namespace.0.iter().chain([&name.table]) {
            scope = format!("{scope}.{part}");
            levels.extend(self.overrides.get(&scope));
        }
        fn nearest<T>(levels: &[&PolicySettings], setting: fn(&PolicySettings) -> Option<T>) -> Option<T> {
            levels.iter().rev().find_map(|level| setting(level))
        }
        let hours = |count: u64| Duration::from_secs(count * 3600);
        Policy {
            mode: nearest(&levels, |level| level.mode).unwrap_or(Mode::Recommend),
            target_file_size: nearest(&levels, |level| level.target_file_size),
            snapshot_max_age: nearest(&levels, |level| level.snapshot_max_age).unwrap_or(hours(5 * 24)),
            reader_grace: nearest(&levels, |level| level.reader_grace).unwrap_or(hours(1)),
            orphan_min_age: nearest(&levels, |level| level.orphan_min_age).unwrap_or(hours(7 * 24)),
        }
    }

    pub(crate) fn validate(&self, catalogs: &BTreeMap<String, CatalogSettings>) -> Result<(), Invalid> {
        self.validate_level(&["policy"])?;
        for (scope, level) in &self.overrides {
            let path = ["policy", "for", scope];
            Invalid::unless_defined(&path, "catalog", scope.split('.').next().unwrap_or(scope), catalogs)?;
            if !level.overrides.is_empty() {
                return Err(Invalid::at(&path, "`for` does not nest; write [policy.for.\"catalog.namespace.table\"]"));
            }
            level.validate_level(&path)?;
        }
        Ok(())
    }

    fn validate_level(&self, path: &[&str]) -> Result<(), Invalid> {
        match self.target_file_size {
            Some(ByteSize(..1024)) => {
                Err(Invalid::at(&[path, &["target_file_size"]].concat(), "must be at least 1KiB"))
            }
            _ => Ok(()),
        }
    }
}
