//! The policy of any table: for each key, the value at the narrowest scope that has one.

use std::collections::HashMap;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value as Json;
use tidegate_model::{ByteSize, ErrorKind, Result, TableName};

use super::document::resolve;
use super::{LAKE, Mode, Policy, PolicyDocument, defaults};

#[derive(Debug)]
pub struct Policies {
    file: PolicyDocument,
    merged: PolicyDocument,
    lake: Arc<Policy>,
    by_scope: HashMap<String, Arc<Policy>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Setting {
    pub key: String,
    /// Null for a key that is unset.
    pub value: Json,
    pub source: Source,
    pub scope: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Source {
    Default,
    File,
    Edit,
    /// One of the table's own Iceberg properties.
    Table,
}

/// The scope and all that are around it, the widest first.
fn lineage(scope: &str) -> impl DoubleEndedIterator<Item = &str> {
    let outer = scope.match_indices('.').map(|(end, _)| &scope[..end]);
    [LAKE].into_iter().chain(outer).chain((scope != LAKE).then_some(scope))
}

impl Policies {
    pub fn new(file: &PolicyDocument, edits: &PolicyDocument) -> Result<Self> {
        let merged = file.with_edits(edits);
        let at = |scope: &str| {
            let policy = resolve(lineage(scope).flat_map(|outer| merged.level(outer)));
            policy.map(Arc::new).map_err(|problem| ErrorKind::Config.error(format!("the policy of {scope}: {problem}")))
        };
        let by_scope = merged.scopes().map(|scope| Ok((scope.to_owned(), at(scope)?))).collect::<Result<_>>()?;
        Ok(Self { file: file.clone(), lake: at(LAKE)?, by_scope, merged })
    }

    /// Every value that is set, by the file or by an edit.
    pub fn document(&self) -> &PolicyDocument {
        &self.merged
    }

    pub fn is_paused(&self) -> bool {
        self.lake.paused
    }

    pub fn keeps_all_literals(&self) -> bool {
        self.by_scope.values().chain([&self.lake]).all(|policy| policy.keep_literals)
    }

    /// By a dotted name, and whatever `exclude` says.
    pub fn at(&self, scope: &str) -> &Arc<Policy> {
        lineage(scope).rev().find_map(|scope| self.by_scope.get(scope)).unwrap_or(&self.lake)
    }

    pub fn for_table(&self, name: &TableName) -> Arc<Policy> {
        let policy = self.at(&name.to_string());
        if policy.exclude.iter().any(|pattern| pattern.names(name)) {
            return Arc::new(Policy { mode: Mode::Off, ..Policy::clone(policy) });
        }
        policy.clone()
    }

    /// Unlike other keys, a budget holds at every scope that sets one, for all of that scope's tables together.
    pub fn budgets(&self, name: &TableName) -> Vec<(String, ByteSize)> {
        let budget = |scope: &str| {
            self.merged.get(scope, "daily_budget")?;
            Some((scope.to_owned(), self.by_scope.get(scope)?.daily_budget?))
        };
        lineage(&name.to_string()).filter_map(budget).collect()
    }

    /// The defaults, and then all that is set at the scope and around it, the widest first.
    pub fn layers(&self, scope: &str) -> Vec<Setting> {
        let default =
            |(key, value): (&str, Json)| Setting { key: key.into(), value, source: Source::Default, scope: None };
        let mut layers: Vec<Setting> = defaults().into_iter().map(default).collect();
        for outer in lineage(scope) {
            for (key, value) in self.merged.level(outer) {
                let source = if self.file.get(outer, key) == Some(value) { Source::File } else { Source::Edit };
                layers.push(Setting { key: key.into(), value: value.clone(), source, scope: Some(outer.into()) });
            }
        }
        layers
    }

    /// Each key's value at the scope, and where it came from.
    pub fn explain(&self, scope: &str) -> Vec<Setting> {
        let mut settings: Vec<Setting> = Vec::new();
        for setting in self.layers(scope) {
            match settings.iter_mut().find(|known| known.key == setting.key) {
                Some(known) => *known = setting,
                None => settings.push(setting),
            }
        }
        settings
    }
}
