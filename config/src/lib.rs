//! Typed settings, their validation, and policy inheritance. The doc comments of the keys make `docs/settings.md`.

mod catalog;
mod change;
mod console;
mod credential;
mod database;
mod duration;
mod engine;
mod engine_terms;
mod group;
mod guard;
mod limits;
mod load;
mod location;
mod mcp;
mod one_or_more;
mod permissions;
mod policy;
mod rest;
mod routing;
mod rule;
mod schema;
mod secret;
mod server;
mod storage;
#[cfg(test)]
mod tests;
mod users;

use std::collections::BTreeMap;
use std::path::PathBuf;

use schemars::JsonSchema;
use serde::Deserialize;

pub use catalog::{CatalogKind, CatalogSettings};
pub use console::{ConsoleSettings, Webhook, WebhookFormat};
pub use credential::{PasswordHash, TokenHash};
pub use database::DatabaseUrl;
pub use engine::*;
pub use group::{Dialect, GroupSettings, Strategy};
pub use guard::{Guard, Mask, MaskRule};
pub use limits::Limits;
pub use load::DEFAULT_FILE;
pub use location::absolute_location;
pub use mcp::McpSettings;
pub use one_or_more::OneOrMore;
pub use permissions::{Level, Permissions, Principal, Proof};
pub use policy::{LAKE, LayoutChoice, Mode, Policies, Policy, PolicyDocument, Schedule, Setting, Source, Window};
pub use rest::{OAuth2Settings, SigV4Settings};
pub use rule::{Action, Condition, Pattern, Protocol, Rule};
pub use secret::Secret;
pub use server::{CacheSettings, Listen, MaintenanceSettings, StateSettings};
pub use storage::{AzureSettings, GcsSettings, S3Settings, StorageSettings};
pub use users::{OidcSettings, RoleSettings, TOKEN_USER, TlsSettings, UserSettings};

/// The group that takes the queries that no rule matches.
pub const DEFAULT_GROUP: &str = "default";

/// A whole config. One from [`Config::load`] or [`Config::parse`] is valid, with its defaults filled in and its paths
/// absolute.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    /// The catalog of sessions and commands that name none. By default `lake` if there is one, else the first by name.
    pub default_catalog: String,
    pub listen: Listen,
    pub state: StateSettings,
    pub catalogs: BTreeMap<String, CatalogSettings>,
    pub cache: CacheSettings,
    pub limits: Limits,
    #[serde(deserialize_with = "PolicyDocument::from_section")]
    #[schemars(with = "Policy")]
    pub policy: PolicyDocument,
    pub maintenance: MaintenanceSettings,
    pub engines: BTreeMap<String, EngineSettings>,
    pub groups: BTreeMap<String, GroupSettings>,
    pub users: BTreeMap<String, UserSettings>,
    pub oidc: Option<OidcSettings>,
    pub tls: Option<TlsSettings>,
    pub roles: BTreeMap<String, RoleSettings>,
    pub rules: Vec<Rule>,
    pub guards: BTreeMap<String, Guard>,
    pub mcp: McpSettings,
    pub console: ConsoleSettings,
    pub webhooks: BTreeMap<String, Webhook>,
    /// Where it was read from, or would have been.
    #[serde(skip)]
    pub file: PathBuf,
    /// What the file held.
    #[serde(skip)]
    pub text: Secret,
}

/// A setting that is well-formed but wrong, with the path of keys that leads to it.
#[derive(Debug)]
struct Invalid {
    path: Vec<String>,
    problem: String,
}

impl Invalid {
    fn at(path: &[&str], problem: impl Into<String>) -> Self {
        Self { path: path.iter().map(|key| (*key).to_owned()).collect(), problem: problem.into() }
    }

    /// Checks that `name` is one of the things that the config defines.
    fn unless_defined<T>(path: &[&str], what: &str, name: &str, defined: &BTreeMap<String, T>) -> Result<(), Self> {
        if defined.contains_key(name) {
            return Ok(());
        }
        let suggestion = load::suggestion(name, defined.keys().map(String::as_str));
        Err(Self::at(path, format!("there is no {what} named `{name}`{suggestion}")))
    }
}
