//! `[users]`, `[roles]`, `[oidc]` and `[tls]`: who may log in, and how.

use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use url::{Host, Url};

use crate::location::absolute_path;
use crate::permissions::{Grants, Securable};
use crate::{Config, Invalid, PasswordHash, Pattern, TokenHash};

/// The user name with which a client says that its password is a token, which then tells who it is.
pub const TOKEN_USER: &str = "token";

/// [Access](access.md) explains logins and grants. The user name `token` is reserved.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UserSettings {
    /// A hash from `tidegate hash-password`.
    pub password: Option<PasswordHash>,
    /// A list of hashes from `tidegate new-token`.
    pub tokens: Vec<TokenHash>,
    /// A list of roles.
    pub roles: Vec<String>,
    /// Catalogs, namespaces and tables that may be queried.
    read: Vec<Securable>,
    /// Catalogs, namespaces and tables whose rows may be queried and changed.
    write: Vec<Securable>,
    /// Catalogs, namespaces and tables that may be queried, written, created, altered and dropped.
    admin: Vec<Securable>,
    /// A list of patterns for the routing groups that may be chosen.
    groups: Vec<String>,
    /// A list of [guards](guards.md).
    #[serde(deserialize_with = "crate::one_or_more::any_number")]
    #[schemars(with = "crate::OneOrMore<String>")]
    pub guards: Vec<String>,
    /// `true` lets them look at the [console](console.md#who-may-use-it) and scrape metrics.
    pub viewer: bool,
}

#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct RoleSettings {
    /// A list of patterns for user names.
    pub members: Vec<Pattern>,
    /// Catalogs, namespaces and tables that may be queried.
    read: Vec<Securable>,
    /// Catalogs, namespaces and tables whose rows may be queried and changed.
    write: Vec<Securable>,
    /// Catalogs, namespaces and tables that may be queried, written, created, altered and dropped.
    admin: Vec<Securable>,
    /// A list of patterns for the routing groups that may be chosen.
    groups: Vec<String>,
    /// A list of [guards](guards.md).
    #[serde(deserialize_with = "crate::one_or_more::any_number")]
    #[schemars(with = "crate::OneOrMore<String>")]
    pub guards: Vec<String>,
    /// `true` lets them look at the [console](console.md#who-may-use-it) and scrape metrics.
    pub viewer: bool,
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct OidcSettings {
    /// As tokens spell it; an https URL, or http on loopback.
    pub issuer: String,
    /// What a token's `aud` must hold.
    pub audience: String,
    /// The claim with the user's name. By default `"sub"`.
    pub user_claim: Option<String>,
    /// The claim with their roles; dots lead into nested claims.
    pub roles_claim: Option<String>,
    /// Where its keys are. By default the one in the issuer's discovery document.
    pub jwks_url: Option<String>,
}

/// With it, [every listener requires TLS](access.md#tls).
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TlsSettings {
    /// The path of the certificate and its chain, in PEM.
    pub certificate: PathBuf,
    /// The path of its unencrypted key, in PEM.
    pub key: PathBuf,
}

impl UserSettings {
    pub(crate) fn grants(&self) -> Grants<'_> {
        Grants { by_level: [&self.read, &self.write, &self.admin], groups: &self.groups }
    }
}

impl RoleSettings {
    pub(crate) fn grants(&self) -> Grants<'_> {
        Grants { by_level: [&self.read, &self.write, &self.admin], groups: &self.groups }
    }
}

impl OidcSettings {
    /// Whoever can change the keys on their way can log in as anyone.
    pub fn is_safe_source(url: &str) -> bool {
        Url::parse(url).is_ok_and(|url| match url.host() {
            _ if url.scheme() != "http" => url.scheme() == "https",
            Some(Host::Ipv4(address)) => address.is_loopback(),
            Some(Host::Ipv6(address)) => address.is_loopback(),
            host => host == Some(Host::Domain("localhost")),
        })
    }
}

impl Config {
    pub fn has_logins(&self) -> bool {
        !self.users.is_empty() || self.oidc.is_some()
    }
}

pub(crate) fn complete(config: &mut Config, folder: &Path) -> Result<(), Invalid> {
    for path in config.tls.iter_mut().flat_map(|tls| [&mut tls.certificate, &mut tls.key]) {
        *path = absolute_path(path, folder);
    }
    if let Some(oidc) = &config.oidc {
        let (key, url) = oidc.jwks_url.as_ref().map_or(("issuer", &oidc.issuer), |url| ("jwks_url", url));
        if !OidcSettings::is_safe_source(url) {
            return Err(Invalid::at(&["oidc", key], "must be an https URL, or an http URL on loopback"));
        }
    }
    let mut tokens = Vec::new();
    for (name, user) in &config.users {
        if name == TOKEN_USER || name.is_empty() {
            return Err(Invalid::at(&["users", name], "this name is reserved for logging in by a token"));
        }
        if user.password.is_none() && user.tokens.is_empty() && config.oidc.is_none() {
            return Err(Invalid::at(&["users", name], "needs a `password` or `tokens` to log in with"));
        }
        if user.tokens.iter().any(|token| tokens.contains(&token)) {
            return Err(Invalid::at(&["users", name, "tokens"], "another user has the same token"));
        }
        tokens.extend(&user.tokens);
        for role in &user.roles {
            Invalid::unless_defined(&["users", name, "roles"], "role", role, &config.roles)?;
        }
        user.grants().validate(["users", name], config)?;
    }
    config.roles.iter().try_for_each(|(name, role)| role.grants().validate(["roles", name], config))
}
