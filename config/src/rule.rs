//! `[[rules]]`, which pick a statement's group or reject it.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::Deserialize;
use tidegate_model::{ByteSize, Health, Shape, StatementKind, TableName};

use crate::{Config, Invalid, OneOrMore};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "WrittenRule")]
#[schemars(with = "WrittenRule")]
pub struct Rule {
    pub when: Condition,
    pub action: Action,
}

#[derive(Debug, Clone)]
pub enum Action {
    Group(String),
    /// With this message.
    Reject(String),
}

/// The first rule that matches decides. Without a match, the group is `default`. A rule matches when all parts of its
/// `when` do. Each part but the sizes may be a list, of which one item must match. In patterns, `*` stands for any run
/// of characters, and case is ignored.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct WrittenRule {
    #[serde(default)]
    when: Condition,
    /// The group to use.
    group: Option<String>,
    /// In place of `group`: the message to refuse the statement with.
    reject: Option<String>,
}

impl TryFrom<WrittenRule> for Rule {
    type Error = &'static str;

    fn try_from(WrittenRule { when, group, reject }: WrittenRule) -> Result<Self, Self::Error> {
        match (group, reject) {
            (Some(group), None) => Ok(Self { when, action: Action::Group(group) }),
            (None, Some(message)) if message.trim().is_empty() => Err("`reject` needs a message for the user"),
            (None, Some(message)) => Ok(Self { when, action: Action::Reject(message) }),
            _ => Err("a rule needs either `group` or `reject`"),
        }
    }
}

/// Holds when all of its parts do. A part that is a list holds when one of its items does.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Condition {
    /// A pattern for the user name.
    pub user: Option<OneOrMore<Pattern>>,
    /// A role that the user is a member of.
    pub role: Option<OneOrMore<String>>,
    /// A pattern for the application name.
    pub application: Option<OneOrMore<Pattern>>,
    /// `"postgres"`, `"flight"`, `"mysql"` or `"mcp"`.
    pub protocol: Option<OneOrMore<Protocol>>,
    /// A kind, as in a group's `statements`.
    pub statement: Option<OneOrMore<StatementKind>>,
    /// A pattern for `catalog.namespace.table` of any table that the statement reads or changes.
    pub table: Option<OneOrMore<Pattern>>,
    /// `"lookup"`, `"aggregate"`, `"join"` or `"full_scan"`.
    pub shape: Option<OneOrMore<Shape>>,
    /// The fewest bytes left to scan after pruning.
    pub min_bytes: Option<ByteSize>,
    /// The most bytes left to scan after pruning.
    pub max_bytes: Option<ByteSize>,
    /// `"healthy"`, `"warning"` or `"critical"`: that of the worst table that it reads.
    pub health: Option<OneOrMore<Health>>,
}

impl Condition {
    /// Whether it asks for something that only planning a statement tells.
    pub fn needs_plan(&self) -> bool {
        self.table.is_some()
            || self.shape.is_some()
            || self.min_bytes.or(self.max_bytes).is_some()
            || self.health.is_some()
    }

    pub(crate) fn validate(&self, path: &[&str], config: &Config) -> Result<(), Invalid> {
        for role in self.role.iter().flat_map(|roles| &roles.0) {
            Invalid::unless_defined(&[path, &["role"]].concat(), "role", role, &config.roles)?;
        }
        if self.min_bytes.zip(self.max_bytes).is_some_and(|(min, max)| min > max) {
            return Err(Invalid::at(&[path, &["min_bytes"]].concat(), "is over max_bytes, so nothing matches"));
        }
        Ok(())
    }
}

impl Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fn part(key: &str, value: Option<impl Display>) -> Option<String> {
            value.map(|value| format!("{key} = {value}"))
        }
        let parts = [
            part("user", self.user.as_ref()),
            part("role", self.role.as_ref()),
            part("application", self.application.as_ref()),
            part("protocol", self.protocol.as_ref()),
            part("statement", self.statement.as_ref()),
            part("table", self.table.as_ref()),
            part("shape", self.shape.as_ref()),
            part("min_bytes", self.min_bytes),
            part("max_bytes", self.max_bytes),
            part("health", self.health.as_ref()).map(|text| text.to_lowercase()),
        ];
        let parts: Vec<String> = parts.into_iter().flatten().collect();
        if parts.is_empty() { f.write_str("always") } else { f.write_str(&parts.join(", ")) }
    }
}

impl Rule {
    pub(crate) fn validate(&self, index: usize, config: &Config) -> Result<(), Invalid> {
        let index = &index.to_string();
        self.when.validate(&["rules", index, "when"], config)?;
        let Action::Group(group) = &self.action else { return Ok(()) };
        Invalid::unless_defined(&["rules", index, "group"], "group", group, &config.groups)?;
        if config.groups[group].dialect.is_native() && self.when.needs_plan() {
            let problem = format!(
                "`{group}` has a native dialect, which is chosen before a statement is parsed; \
                 match only on user, role, application, protocol and statement"
            );
            return Err(Invalid::at(&["rules", index, "when"], problem));
        }
        Ok(())
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Postgres,
    Flight,
    MySql,
    Mcp,
}

impl Protocol {
    pub fn named(name: &str) -> Option<Self> {
        [Self::Postgres, Self::Flight, Self::MySql, Self::Mcp].into_iter().find(|protocol| protocol.to_string() == name)
    }
}

impl Display for Protocol {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Text in which `*` stands for any run of characters. It ignores case.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(transparent)]
pub struct Pattern(pub String);

impl Pattern {
    pub fn matches(&self, text: &str) -> bool {
        matches_wildcards(&self.0.to_lowercase(), &text.to_lowercase())
    }

    /// With or without its catalog, or by its own name alone.
    pub fn names(&self, table: &TableName) -> bool {
        let full_name = table.to_string();
        [&full_name, &full_name[table.catalog.len() + 1..], &table.table].iter().any(|name| self.matches(name))
    }
}

pub(crate) fn matches_wildcards(pattern: &str, text: &str) -> bool {
    let mut pieces = pattern.split('*');
    let Some(rest) = text.strip_prefix(pieces.next().unwrap_or_default()) else { return false };
    let Some(last) = pieces.next_back() else { return rest.is_empty() };
    let rest = pieces.try_fold(rest, |rest, piece| Some(rest.split_once(piece)?.1));
    rest.is_some_and(|rest| rest.ends_with(last))
}

impl Display for Pattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
