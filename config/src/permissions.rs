//! What a user may do. It is worked out for each statement, so a changed config applies to sessions that are open.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::Deserialize;
use tidegate_model::{ErrorKind, Namespace, Result, TableName};

use crate::rule::matches_wildcards;
use crate::{Config, DEFAULT_GROUP, Invalid, PasswordHash, TokenHash};

/// Each includes those before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Read,
    Write,
    Admin,
}

const LEVELS: [Level; 3] = [Level::Read, Level::Write, Level::Admin];

impl Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["read", "write", "admin"][*self as usize])
    }
}

/// Whose session it is, and how we know.
#[derive(Debug, Clone)]
pub struct Principal {
    pub name: String,
    pub proof: Proof,
}

#[derive(Debug, Clone)]
pub enum Proof {
    /// The client's word, where there are no logins.
    None,
    /// Runs a command with the config in hand.
    Operator,
    Password(PasswordHash),
    Token(TokenHash),
    /// A JWT, with the roles that it claims.
    Issuer(Vec<String>),
}

/// A catalog, a namespace or a table, and all that is in it. Each dot-separated part may hold `*`.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(transparent)]
pub(crate) struct Securable(String);

impl Securable {
    /// Whether the two agree as far as both go.
    fn meets(&self, path: &[&str]) -> bool {
        self.0.split('.').zip(path).all(|(pattern, name)| matches_wildcards(pattern, name))
    }

    fn covers(&self, path: &[&str]) -> bool {
        self.meets(path) && self.0.split('.').skip(path.len()).all(|pattern| pattern == "*")
    }
}

pub(crate) struct Grants<'a> {
    pub by_level: [&'a [Securable]; 3],
    pub groups: &'a [String],
}

impl Grants<'_> {
    pub fn validate(&self, [section, name]: [&str; 2], config: &Config) -> Result<(), Invalid> {
        for (level, securables) in LEVELS.iter().zip(self.by_level) {
            let path = [section, name, &level.to_string()];
            for Securable(text) in securables {
                match text.split('.').next() {
                    _ if text.split('.').any(str::is_empty) => {
                        let problem =
                            format!("\"{text}\" is not catalog, catalog.namespace or catalog.namespace.table");
                        return Err(Invalid::at(&path, problem));
                    }
                    Some(catalog) if !catalog.contains('*') => {
                        Invalid::unless_defined(&path, "catalog", catalog, &config.catalogs)?
                    }
                    _ => {}
                }
            }
        }
        let mut named = self.groups.iter().filter(|group| !group.contains('*'));
        named.try_for_each(|group| Invalid::unless_defined(&[section, name, "groups"], "group", group, &config.groups))
    }
}

/// None stands for everything.
pub struct Permissions<'a>(Option<Vec<Grants<'a>>>);

impl Config {
    /// False once the secret that the principal logged in with has left the config.
    pub fn admits(&self, Principal { name, proof }: &Principal) -> bool {
        let user = self.users.get(name);
        match proof {
            _ if !self.has_logins() => true,
            Proof::None => false,
            Proof::Operator => true,
            Proof::Password(hash) => user.is_some_and(|user| user.password.as_ref() == Some(hash)),
            Proof::Token(hash) => user.is_some_and(|user| user.tokens.contains(hash)),
            Proof::Issuer(_) => self.oidc.is_some(),
        }
    }

    pub fn has_role(&self, Principal { name, proof }: &Principal, role: &str) -> bool {
        let is_among = |roles: &[String]| roles.iter().any(|own| own == role);
        self.roles.get(role).is_some_and(|role| role.members.iter().any(|member| member.matches(name)))
            || self.users.get(name).is_some_and(|user| is_among(&user.roles))
            || matches!(proof, Proof::Issuer(claimed) if is_among(claimed))
    }

    pub fn permissions(&self, principal: &Principal) -> Permissions<'_> {
        if !self.has_logins() || matches!(principal.proof, Proof::Operator) {
            return Permissions(None);
        }
        let roles = self.roles.iter().filter(|(name, _)| self.has_role(principal, name)).map(|(_, role)| role.grants());
        let grants = roles.chain(self.users.get(&principal.name).map(|user| user.grants()));
        Permissions(Some(grants.filter(|_| self.admits(principal)).collect()))
    }
}

fn path_of<'a>(catalog: &'a str, namespace: &'a Namespace) -> Vec<&'a str> {
    std::iter::once(catalog).chain(namespace.0.iter().map(String::as_str)).collect()
}

impl Permissions<'_> {
    fn holds(&self, level: Level, test: impl Fn(&Securable) -> bool) -> bool {
        let has_it = |grants: &Grants| grants.by_level[level as usize..].iter().copied().flatten().any(&test);
        self.0.as_ref().is_none_or(|grants| grants.iter().any(has_it))
    }

    fn level(&self, path: &[&str]) -> Option<Level> {
        LEVELS.into_iter().rfind(|level| self.holds(*level, |securable| securable.covers(path)))
    }

    pub fn on_table(&self, name: &TableName) -> Option<Level> {
        self.level(&[path_of(&name.catalog, &name.namespace), vec![&name.table]].concat())
    }

    /// On all of it. A namespace without levels stands for its catalog.
    pub fn on_namespace(&self, catalog: &str, namespace: &Namespace) -> Option<Level> {
        self.level(&path_of(catalog, namespace))
    }

    /// Whether there is a grant on it, or on anything in it.
    pub fn sees_namespace(&self, catalog: &str, namespace: &Namespace) -> bool {
        self.holds(Level::Read, |securable| securable.meets(&path_of(catalog, namespace)))
    }

    pub fn sees_catalog(&self, catalog: &str) -> bool {
        self.sees_namespace(catalog, &Namespace(Vec::new()))
    }

    /// Has `admin = ["*"]`.
    pub fn is_administrator(&self) -> bool {
        self.level(&[]) == Some(Level::Admin)
    }

    pub fn is_granted_group(&self, group: &str) -> bool {
        let mut granted = self.0.iter().flatten().flat_map(|grants| grants.groups);
        self.is_administrator() || granted.any(|pattern| matches_wildcards(pattern, group))
    }

    pub fn may_choose_group(&self, group: &str) -> bool {
        group == DEFAULT_GROUP || self.is_granted_group(group)
    }

    /// The answer is the same whether or not the table exists.
    pub fn require_on_table(&self, needed: Level, name: &TableName) -> Result<()> {
        require(needed, self.on_table(name), "table", name)
    }

    pub fn require_on_namespace(&self, needed: Level, catalog: &str, namespace: &Namespace) -> Result<()> {
        let what = if namespace.0.is_empty() { "catalog" } else { "schema" };
        require(needed, self.on_namespace(catalog, namespace), what, path_of(catalog, namespace).join("."))
    }
}

fn require(needed: Level, held: Option<Level>, what: &str, name: impl Display) -> Result<()> {
    if held >= Some(needed) {
        return Ok(());
    }
    let error = ErrorKind::PermissionDenied.error(format!("permission denied for {what} {name}"));
    Err(error.with_hint(format!("This takes a grant of {needed}.")))
}
