//! Engines, the groups that pool them, and the rules that pick a group.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tidegate_model::{ByteSize, Health};

use crate::location::absolute_path;
use crate::{Config, DEFAULT_GROUP, Invalid};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum EngineKind {
    DataFusion,
    DuckDb,
    Trino,
    Spark,
}

impl fmt::Display for EngineKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EngineSettings {
    #[serde(rename = "type")]
    pub kind: EngineKind,
    /// Of the files left to scan after pruning.
    pub max_bytes: Option<ByteSize>,
    pub max_files: Option<u64>,
    /// The worst health that a table may have.
    pub min_health: Option<Health>,
    pub memory_limit: Option<ByteSize>,
    /// The path of libduckdb.
    pub library: Option<PathBuf>,
    pub url: Option<String>,
    /// Our catalogs' names, and what this engine calls them.
    #[serde(default)]
    pub catalogs: BTreeMap<String, String>,
}

impl EngineSettings {
    pub fn unlimited(kind: EngineKind) -> Self {
        Self {
            kind,
            max_bytes: None,
            max_files: None,
            min_health: None,
            memory_limit: None,
            library: None,
            url: None,
            catalogs: BTreeMap::new(),
        }
    }
}

/// How a group ranks its eligible engines.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Strategy {
    /// The order of the group's list, which names the cheapest engine first.
    #[default]
    Cost,
    /// Whichever has been fastest for queries of this shape.
    Latency,
    /// Whichever is running the fewest queries.
    Throughput,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct GroupSettings {
    pub engines: Vec<String>,
    #[serde(default)]
    pub strategy: Strategy,
    /// The group to try when none of these engines is eligible.
    pub fallback: Option<String>,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    #[serde(default)]
    pub when: Condition,
    pub group: String,
}

/// Holds when all of its parts do.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    pub user: Option<Pattern>,
    pub application: Option<Pattern>,
    pub protocol: Option<Protocol>,
    /// Matches `catalog.namespace.table` of any table that the query reads.
    pub table: Option<Pattern>,
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let patterns = [("user", &self.user), ("application", &self.application), ("table", &self.table)];
        let parts: Vec<String> = patterns
            .into_iter()
            .filter_map(|(key, pattern)| Some(format!("{key} = \"{}\"", pattern.as_ref()?.0)))
            .chain(self.protocol.map(|protocol| format!("protocol = \"{protocol}\"")))
            .collect();
        if parts.is_empty() { f.write_str("always") } else { f.write_str(&parts.join(", ")) }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Postgres,
    Flight,
}

impl fmt::Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Text in which `*` stands for any run of characters. It ignores case.
#[derive(Debug, Clone, Deserialize)]
#[serde(transparent)]
pub struct Pattern(pub String);

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        let (pattern, text) = (self.0.to_lowercase(), text.to_lowercase());
        let mut pieces = pattern.split('*');
        let Some(rest) = text.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
        let Some(last) = pieces.next_back() else { return rest.is_empty() };
        let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
        rest.is_some_and(|rest| rest.ends_with(last))
    }
}

pub(crate) fn complete(config: &mut Config, folder: &Path) -> Result<(), Invalid> {
    if config.engines.is_empty() {
        config.engines.insert("datafusion".into(), EngineSettings::unlimited(EngineKind::DataFusion));
    }
    for (name, engine) in &mut config.engines {
        engine.library = engine.library.take().map(|library| absolute_path(&library, folder));
        validate_engine(name, engine)?;
        for catalog in engine.catalogs.keys() {
            Invalid::unless_defined(&["engines", name, "catalogs", catalog], "catalog", catalog, &config.catalogs)?;
        }
    }
    if !config.groups.contains_key(DEFAULT_GROUP) {
        let mut engines: Vec<String> = config.engines.keys().cloned().collect();
        engines.sort_by_key(|name| config.engines[name].kind);
        config.groups.insert(DEFAULT_GROUP.into(), GroupSettings { engines, strategy: Strategy::Cost, fallback: None });
    }
    for (name, group) in &config.groups {
        validate_group(config, name, group)?;
    }
    config.rules.iter().enumerate().try_for_each(|(index, rule)| {
        Invalid::unless_defined(&["rules", &index.to_string(), "group"], "group", &rule.group, &config.groups)
    })
}

fn validate_engine(name: &str, engine: &EngineSettings) -> Result<(), Invalid> {
    let remote = matches!(engine.kind, EngineKind::Trino | EngineKind::Spark);
    if remote && engine.url.is_none() {
        return Err(Invalid::at(&["engines", name, "url"], format!("a {} engine needs a url", engine.kind)));
    }
    let misplaced = [
        ("url", engine.url.is_some() && !remote),
        ("catalogs", !engine.catalogs.is_empty() && !remote),
        ("memory_limit", engine.memory_limit.is_some() && remote),
        ("library", engine.library.is_some() && engine.kind != EngineKind::DuckDb),
    ];
    match misplaced.iter().find(|(_, misplaced)| *misplaced) {
        Some((key, _)) => {
            Err(Invalid::at(&["engines", name, key], format!("does not apply to a {} engine", engine.kind)))
        }
        None => Ok(()),
    }
}

fn validate_group(config: &Config, name: &str, group: &GroupSettings) -> Result<(), Invalid> {
    if group.engines.is_empty() {
        return Err(Invalid::at(&["groups", name, "engines"], "a group needs at least one engine"));
    }
    for engine in &group.engines {
        Invalid::unless_defined(&["groups", name, "engines"], "engine", engine, &config.engines)?;
    }
    let Some(fallback) = &group.fallback else { return Ok(()) };
    let path = ["groups", name, "fallback"];
    Invalid::unless_defined(&path, "group", fallback, &config.groups)?;
    let chain = std::iter::successors(Some(fallback), |group| config.groups.get(*group)?.fallback.as_ref());
    if chain.take(config.groups.len()).any(|group| group == name) {
        return Err(Invalid::at(&path, format!("the fallbacks of `{name}` lead back to it")));
    }
    Ok(())
}
