//! `[guards.NAME]`: limits on statements, which users, roles, groups and sessions take on by name.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tidegate_model::{ByteSize, TableName};

use crate::rule::matches_wildcards;
use crate::{Condition, Config, Invalid, OneOrMore, Pattern, Principal, Secret, duration};

/// A shorter key could be guessed from one known value and its hash.
const SHORTEST_KEY: usize = 16;

/// [Guards](guards.md) explains them.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Guard {
    /// `true` allows only queries.
    pub read_only: bool,
    /// What one statement may scan.
    pub max_bytes: Option<ByteSize>,
    /// What one statement may cost.
    pub max_cost: Option<f64>,
    /// How long one statement may run.
    #[serde(deserialize_with = "duration::optional")]
    pub max_time: Option<Duration>,
    /// What all of a session's statements may scan.
    pub session_bytes: Option<ByteSize>,
    /// What all of a session's statements may cost.
    pub session_cost: Option<f64>,
    /// Each needs `columns` or `property`.
    pub masks: Vec<MaskRule>,
    /// The secret for `"hash"`, of at least 16 characters.
    hash_key: Option<Secret>,
    /// A list of conditions, each as a rule's `when`.
    pub approvals: Vec<Condition>,
    /// How long a statement waits; by default `"15m"`.
    #[serde(deserialize_with = "duration::optional")]
    approval_timeout: Option<Duration>,
}

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MaskRule {
    /// Patterns for columns' names.
    columns: Option<OneOrMore<Pattern>>,
    /// A table property that lists columns, with commas between them.
    pub property: Option<String>,
    /// Patterns for tables. By default all.
    tables: Option<OneOrMore<Pattern>>,
    /// `"hash"`, `"redact"` or `"hide"`.
    with: Method,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Method {
    Hash,
    Redact,
    Hide,
}

/// Each shows less than those before it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Mask {
    /// With this key.
    Hash(Secret),
    Redact,
    Hide,
}

impl MaskRule {
    pub fn is_for(&self, table: &TableName) -> bool {
        self.tables.as_ref().is_none_or(|patterns| patterns.0.iter().any(|pattern| pattern.names(table)))
    }

    /// `name` is in lower case, and `listed` is the value of the rule's property.
    pub fn picks(&self, name: &str, listed: &str) -> bool {
        let own = self.columns.iter().flat_map(|columns| &columns.0).map(|pattern| pattern.0.as_str());
        let listed = listed.split([',', ';', '\n']).map(|item| item.trim().trim_matches(['[', ']', '"', '\'', ' ']));
        own.chain(listed).any(|pattern| matches_wildcards(pattern, name))
    }
}

impl Guard {
    pub fn mask(&self, rule: &MaskRule) -> Mask {
        match (rule.with, &self.hash_key) {
            (Method::Hash, Some(key)) => Mask::Hash(key.clone()),
            (Method::Hide, _) => Mask::Hide,
            _ => Mask::Redact,
        }
    }

    pub fn approval_timeout(&self) -> Duration {
        self.approval_timeout.unwrap_or(Duration::from_secs(15 * 60))
    }

    /// One with only what a session can set.
    pub fn of_session(read_only: bool, max_bytes: Option<ByteSize>, max_cost: Option<f64>) -> Self {
        Self { read_only, max_bytes, max_cost, ..Self::default() }
    }

    fn validate(&self, name: &str, config: &Config) -> Result<(), Invalid> {
        let is_odd = |cost: Option<f64>| cost.is_some_and(|cost| !(0.0..f64::INFINITY).contains(&cost));
        let hashes = self.masks.iter().any(|rule| rule.with == Method::Hash);
        let has_key = self.hash_key.as_ref().is_some_and(|key| key.expose().len() >= SHORTEST_KEY);
        let picks_nothing = self.masks.iter().any(|rule| rule.columns.is_none() && rule.property.is_none());
        let mistakes = [
            ("max_cost", is_odd(self.max_cost), "must be a number, and not negative"),
            ("session_cost", is_odd(self.session_cost), "must be a number, and not negative"),
            ("max_time", self.max_time == Some(Duration::ZERO), "must be longer than zero; leave it out for no limit"),
            ("approval_timeout", self.approval_timeout().is_zero(), "must be longer than zero"),
            ("hash_key", hashes && !has_key, "a mask with = \"hash\" needs a secret of at least 16 characters here"),
            ("masks", picks_nothing, "each mask needs `columns` or `property`"),
        ];
        if let Some((key, _, problem)) = mistakes.into_iter().find(|(_, is_made, _)| *is_made) {
            return Err(Invalid::at(&["guards", name, key], problem));
        }
        if name.contains(',') || name.trim() != name || name.is_empty() {
            return Err(Invalid::at(&["guards", name], "a guard's name has no comma, and no space at its ends"));
        }
        let mut conditions = self.approvals.iter().enumerate();
        conditions
            .try_for_each(|(index, when)| when.validate(&["guards", name, "approvals", &index.to_string()], config))
    }
}

impl Config {
    /// Those of the user and of their roles.
    pub fn guards_of<'a>(&'a self, principal: &Principal) -> Vec<&'a String> {
        let roles = self.roles.iter().filter(|(name, role)| !role.guards.is_empty() && self.has_role(principal, name));
        let own = self.users.get(&principal.name).into_iter().flat_map(|user| &user.guards);
        own.chain(roles.flat_map(|(_, role)| &role.guards)).collect()
    }
}

pub(crate) fn complete(config: &mut Config) -> Result<(), Invalid> {
    let rules = config.guards.values_mut().flat_map(|guard| &mut guard.masks);
    for pattern in rules.flat_map(|rule| &mut rule.columns).flat_map(|columns| &mut columns.0) {
        pattern.0 = pattern.0.trim().to_lowercase();
    }
    config.guards.iter().try_for_each(|(name, guard)| guard.validate(name, config))?;
    let users = config.users.iter().map(|(name, user)| (vec!["users", name], &user.guards));
    let roles = config.roles.iter().map(|(name, role)| (vec!["roles", name], &role.guards));
    let groups = config.groups.iter().map(|(name, group)| (vec!["groups", name], &group.guards));
    for (mut path, names) in users.chain(roles).chain(groups).chain([(vec!["mcp"], &config.mcp.guards)]) {
        path.push("guards");
        names.iter().try_for_each(|name| Invalid::unless_defined(&path, "guard", name, &config.guards))?;
    }
    config.mcp.validate()
}
