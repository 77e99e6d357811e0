//! The keys of `[catalogs.NAME]` that only a REST catalog has.

use schemars::JsonSchema;
use serde::Deserialize;

use crate::location::check_service_url;
use crate::storage::check_word;
use crate::{CatalogSettings, Invalid, Secret};

/// The client credentials flow.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OAuth2Settings {
    /// The client's name.
    pub client_id: String,
    /// The client's secret.
    pub client_secret: Secret,
    /// By default `"catalog"`.
    pub scope: Option<String>,
    /// By default the catalog's own `/v1/oauth/tokens`.
    pub token_uri: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SigV4Settings {
    /// The region to sign for.
    pub region: String,
    /// The signing name, such as `glue` or `s3tables`.
    pub service: String,
}

impl CatalogSettings {
    pub(crate) fn validate_rest(&self, name: &str) -> Result<(), Invalid> {
        let at = |keys: &[&str], checked: Result<(), &str>| {
            checked.map_err(|problem| Invalid::at(&[&["catalogs", name], keys].concat(), problem))
        };
        at(&["uri"], check_service_url(self.uri.expose()))?;
        if self.uri.expose().trim_end_matches('/').ends_with("/v1") {
            return at(&["uri"], Err("leave out the last /v1, which is added to every request"));
        }
        if let Some(second) = self.logins().nth(1) {
            return at(&[second], Err("give only one of token, oauth2 and sigv4"));
        }
        if let Some(token) = &self.token {
            at(&["token"], check_word(token.expose()))?;
        }
        if let Some(uri) = self.oauth2.as_ref().and_then(|oauth2| oauth2.token_uri.as_ref()) {
            at(&["oauth2", "token_uri"], check_service_url(uri))?;
        }
        if let Some(sigv4) = &self.sigv4 {
            at(&["sigv4", "region"], check_word(&sigv4.region))?;
            at(&["sigv4", "service"], check_word(&sigv4.service))?;
        }
        if self.timeout.is_some_and(|timeout| timeout.is_zero()) {
            return at(&["timeout"], Err("must be longer than zero"));
        }
        Ok(())
    }

    /// Those that are set.
    pub(crate) fn rest_keys(&self) -> impl Iterator<Item = &'static str> {
        let others = [
            self.timeout.map(|_| "timeout"),
            self.vended_credentials.map(|_| "vended_credentials"),
            self.staged_create.map(|_| "staged_create"),
        ];
        self.logins().chain(others.into_iter().flatten())
    }

    fn logins(&self) -> impl Iterator<Item = &'static str> {
        let keys =
            [("token", self.token.is_some()), ("oauth2", self.oauth2.is_some()), ("sigv4", self.sigv4.is_some())];
        keys.into_iter().filter_map(|(key, is_set)| is_set.then_some(key))
    }
}
