//! `[users]`, `[roles]`, `[oidc]` and `[tls]`: who may log in, and how.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use url::{Host, Url};

use crate::location::absolute_path;
use crate::permissions::{Grants, Securable};
use crate::{Config, Invalid, PasswordHash, Pattern, TokenHash};

/// The user name with which a client says that its password is a token, which then tells who it is.
pub const TOKEN_USER: &str = "token";

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct UserSettings {
    pub password: Option<PasswordHash>,
    pub tokens: Vec<TokenHash>,
    pub roles: Vec<String>,
    read: Vec<Securable>,
    write: Vec<Securable>,
    admin: Vec<Securable>,
    groups: Vec<String>,
    #[serde(deserialize_with = "crate::one_or_more::any_number")]
    pub guards: Vec<String>,
    /// May look at the console.
    pub viewer: bool,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RoleSettings {
    /// Patterns for user names.
    pub members: Vec<Pattern>,
    read: Vec<Securable>,
    write: Vec<Securable>,
    admin: Vec<Securable>,
    groups: Vec<String>,
    #[serde(deserialize_with = "crate::one_or_more::any_number")]
    pub guards: Vec<String>,
    /// May look at the console.
    pub viewer: bool,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct OidcSettings {
    /// As tokens spell it.
    pub issuer: String,
    pub audience: String,
    /// By default `sub`.
    pub user_claim: Option<String>,
    /// Dots lead into nested claims.
    pub roles_claim: Option<String>,
    /// By default the one that the issuer's discovery document names.
    pub jwks_url: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TlsSettings {
    pub certificate: PathBuf,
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
