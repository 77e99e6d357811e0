//! `[console]` and `[webhooks.NAME]`: where people see the lake, and where they are told about it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::one_or_more::any_number;
use crate::{Config, Invalid, Pattern, Principal, Secret};

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct ConsoleSettings {
    /// Patterns for the names under which browsers reach a [console](console.md#who-may-use-it) that has logins.
    #[serde(deserialize_with = "any_number")]
    #[schemars(with = "crate::OneOrMore<Pattern>")]
    pub hosts: Vec<Pattern>,
    /// The price of scanning, for the [savings](console.md#savings).
    pub price_per_tib: f64,
}

impl Default for ConsoleSettings {
    fn default() -> Self {
        Self { hosts: Vec::new(), price_per_tib: 5.0 }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Webhook {
    /// Where [alerts](monitoring.md#alerts) are posted.
    pub url: Secret,
    /// `"json"` or `"slack"`.
    #[serde(default)]
    pub format: WebhookFormat,
    /// A bearer token.
    pub token: Option<Secret>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum WebhookFormat {
    #[default]
    Json,
    Slack,
}

impl Config {
    pub fn is_viewer(&self, principal: &Principal) -> bool {
        let by_role = self.roles.iter().any(|(name, role)| role.viewer && self.has_role(principal, name));
        by_role || self.users.get(&principal.name).is_some_and(|user| user.viewer)
    }
}

pub(crate) fn validate(config: &Config) -> Result<(), Invalid> {
    if !(0.0..f64::INFINITY).contains(&config.console.price_per_tib) {
        return Err(Invalid::at(&["console", "price_per_tib"], "must be a number, and not negative"));
    }
    let is_web =
        |hook: &Webhook| Url::parse(hook.url.expose()).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    match config.webhooks.iter().find(|(_, hook)| !is_web(hook)) {
        Some((name, _)) => Err(Invalid::at(&["webhooks", name, "url"], "must be an http:// or https:// URL")),
        None => Ok(()),
    }
}
