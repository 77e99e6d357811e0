//! Policies as they are written: values by scope and key. The config file is one document, and the edits another.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer, Serialize, de};
use serde_json::{Map, Value as Json};
use tidegate_model::{ErrorKind, Result};

use super::{Policy, defaults};
use crate::load::reword;
use crate::{Config, Invalid};

/// The scope above all catalogs. The others are dotted names.
pub const LAKE: &str = "*";
/// Each property is a key of its own, so that they are inherited one by one.
const PROPERTIES: &str = "table_properties";

/// Among edits, null hides the file's value at that scope.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct PolicyDocument(BTreeMap<String, BTreeMap<String, Json>>);

impl PolicyDocument {
    /// Reads `[policy]` and its `[policy.for."scope"]` tables.
    pub(crate) fn from_section<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let (mut lake, mut document) = (Map::deserialize(deserializer)?, Self::default());
        let misplaced = || de::Error::custom("write a scope as [policy.for.\"catalog.namespace.table\"]");
        let Json::Object(scopes) = lake.remove("for").unwrap_or(Map::new().into()) else { return Err(misplaced()) };
        for (scope, level) in [(LAKE.to_owned(), lake.into())].into_iter().chain(scopes) {
            let Json::Object(level) = level else { return Err(misplaced()) };
            level.into_iter().for_each(|(key, value)| document.set(&scope, &key, value));
        }
        Ok(document)
    }

    /// Reads a value as the file would have it. Text may leave its quotes out.
    pub fn parse_value(text: &str) -> Json {
        let parsed = toml::de::ValueDeserializer::parse(text.trim()).and_then(Json::deserialize);
        parsed.unwrap_or_else(|_| text.into())
    }

    pub fn get(&self, scope: &str, key: &str) -> Option<&Json> {
        self.0.get(scope)?.get(key)
    }

    pub fn set(&mut self, scope: &str, key: &str, value: Json) {
        let is_property = key.split('.').next() == Some(PROPERTIES);
        let value = match value {
            // TOML makes nested tables of a dotted name that has no quotes.
            Json::Object(members) if is_property => {
                return members.into_iter().for_each(|(name, value)| self.set(scope, &format!("{key}.{name}"), value));
            }
            Json::Bool(_) | Json::Number(_) if is_property => value.to_string().into(),
            value => value,
        };
        self.0.entry(scope.to_owned()).or_default().insert(key.to_owned(), value);
    }

    /// False if it was not set.
    pub fn unset(&mut self, scope: &str, key: &str) -> bool {
        let was_set = self.0.get_mut(scope).and_then(|level| level.remove(key)).is_some();
        self.0.retain(|_, level| !level.is_empty());
        was_set
    }

    /// Scope, key and value.
    pub fn entries(&self) -> impl Iterator<Item = (&str, &str, &Json)> {
        self.0.iter().flat_map(|(scope, level)| level.iter().map(|(key, value)| (scope.as_str(), key.as_str(), value)))
    }

    pub fn scopes(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub(super) fn level(&self, scope: &str) -> impl Iterator<Item = (&str, &Json)> {
        self.0.get(scope).into_iter().flatten().map(|(key, value)| (key.as_str(), value))
    }

    /// An edit wins over the file, except that none ends a pause that the file asks for.
    pub fn with_edits(&self, edits: &Self) -> Self {
        let mut merged = self.clone();
        for (scope, key, value) in edits.entries() {
            match value {
                _ if key == "paused" && self.get(scope, key) == Some(&Json::Bool(true)) => {}
                Json::Null => drop(merged.unset(scope, key)),
                value => merged.set(scope, key, value.clone()),
            }
        }
        merged
    }

    /// The edits that make this document read like `wanted`.
    pub fn edits_to(&self, wanted: &Self) -> Self {
        let mut edits = Self::default();
        for (scope, key, _) in self.entries().chain(wanted.entries()) {
            if self.get(scope, key) != wanted.get(scope, key) {
                edits.set(scope, key, wanted.get(scope, key).cloned().unwrap_or_default());
            }
        }
        edits
    }

    pub(crate) fn validate(&self, config: &Config) -> Result<(), Invalid> {
        for (scope, key, value) in self.entries().filter(|(.., value)| !value.is_null()) {
            let section = if scope == LAKE { vec!["policy"] } else { vec!["policy", "for", scope] };
            if scope != LAKE {
                let catalog = scope.split('.').next().unwrap_or(scope);
                Invalid::unless_defined(&section, "catalog", catalog, &config.catalogs)?;
            }
            let path = [&section[..], &[key]].concat();
            if scope != LAKE && (key == "for" || (value.is_object() && !defaults().iter().any(|(own, _)| *own == key)))
            {
                return Err(Invalid::at(&path, "scopes do not nest; write [policy.for.\"catalog.namespace.table\"]"));
            }
            let policy = resolve([(key, value)]).map_err(|problem| Invalid::at(&path, problem))?;
            if let Some(engine) = &policy.hand_off_to {
                Invalid::unless_defined(&path, "engine", engine, &config.engines)?;
                if !config.engines[engine].kind.is_cluster() {
                    return Err(Invalid::at(&path, format!("`{engine}` is neither Spark nor Trino")));
                }
            }
            if key == "paused" && scope != LAKE {
                return Err(Invalid::at(&path, "a pause is for the whole lake; for a part of it, set mode = \"off\""));
            }
        }
        Ok(())
    }
}

impl Config {
    /// Holds edits to the rules that the file's own values follow.
    pub fn check_policy_edits(&self, edits: &PolicyDocument) -> Result<()> {
        let refusal = |Invalid { path, problem }| ErrorKind::Config.error(format!("{}: {problem}", path.join(".")));
        edits.validate(self).map_err(refusal)
    }
}

/// The defaults, with these values over them in order.
pub(super) fn resolve<'a>(values: impl IntoIterator<Item = (&'a str, &'a Json)>) -> Result<Policy, String> {
    let set = defaults().into_iter().filter(|(_, value)| !value.is_null());
    let (mut members, mut properties): (Map<_, _>, _) =
        (set.map(|(key, value)| (key.into(), value)).collect(), Map::new());
    for (key, value) in values {
        match key.split_once('.') {
            Some((PROPERTIES, name)) => properties.insert(name.to_owned(), value.clone()),
            _ => members.insert(key.to_owned(), value.clone()),
        };
    }
    members.entry(PROPERTIES).or_insert(properties.into());
    let policy = Policy::deserialize(Json::Object(members)).map_err(|error| reword(&error.to_string()))?;
    policy.problem().map_or(Ok(policy), |problem| Err(problem.into()))
}
