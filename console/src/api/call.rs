//! Who is calling, and what they may do and see.

use std::net::IpAddr;
use std::ops::Deref;
use std::sync::Arc;

use axum::http::{HeaderMap, header};
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::Serialize;
use tidegate_config::Principal;
use tidegate_model::{ErrorKind, Result};
use tidegate_router::{Credentials, without_partitions};

use crate::{Console, login};

pub(super) const COOKIE: &str = "tidegate_session";

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Role {
    Anyone,
    Viewer,
    Admin,
}

#[derive(Clone)]
pub(crate) struct Call {
    console: Arc<Console>,
    pub peer: IpAddr,
    pub cookie: Option<String>,
    principal: Result<Principal>,
    pub role: Role,
    /// Only an admin without masks is shown literals, bounds, partition values and the errors that may hold them.
    pub sees_values: bool,
}

impl Deref for Call {
    type Target = Console;

    fn deref(&self) -> &Console {
        &self.console
    }
}

impl Call {
    pub async fn begin(console: Arc<Console>, headers: &HeaderMap, peer: IpAddr) -> Self {
        let pairs = headers.get_all(header::COOKIE).iter().filter_map(|line| line.to_str().ok());
        let mut own = pairs
            .flat_map(|line| line.split(';'))
            .filter_map(|pair| pair.trim().strip_prefix(COOKIE)?.strip_prefix('='));
        let cookie = own.next().map(str::to_owned);
        let principal = match (login::credentials(headers), cookie.clone()) {
            (Ok(Credentials::None), Some(token)) => console.router.log_in(Credentials::Token(token), peer).await,
            (Ok(credentials), _) => console.router.log_in(credentials, peer).await,
            (Err(error), _) => Err(error),
        };
        Self { console, peer, cookie, principal: principal.clone(), role: Role::Anyone, sees_values: false }
            .of(principal)
    }

    pub fn of(self, principal: Result<Principal>) -> Self {
        let config = self.router.config();
        let is_administrator = |own: &Principal| config.permissions(own).is_administrator();
        let only_reads = |own: &Principal| {
            config.guards_of(own).into_iter().any(|name| config.guards.get(name).is_some_and(|guard| guard.read_only))
        };
        let role = match &principal {
            Ok(own) if is_administrator(own) && !only_reads(own) => Role::Admin,
            Ok(own) if is_administrator(own) || config.is_viewer(own) => Role::Viewer,
            _ => Role::Anyone,
        };
        let sees_values = role == Role::Admin && principal.as_ref().is_ok_and(|own| !self.router.has_masks_for(own));
        Self { principal, role, sees_values, ..self }
    }

    pub fn principal(&self) -> Result<&Principal> {
        self.principal.as_ref().map_err(Clone::clone)
    }

    pub fn require(&self, role: Role) -> Result<()> {
        if self.role >= role {
            return Ok(());
        }
        let (user, needed) = (&self.principal()?.name, if role == Role::Admin { "an admin" } else { "a viewer" });
        let hint =
            "In the config, an admin has admin = [\"*\"] and no read_only guard, and a viewer has viewer = true.";
        Err(ErrorKind::PermissionDenied.error(format!("{user} is not {needed} of the console")).with_hint(hint))
    }

    pub fn require_viewer(&self) -> Result<()> {
        self.require(Role::Viewer)
    }

    /// For the record. Without logins, the caller is on this machine as a command would be.
    pub fn actor(&self) -> String {
        match &self.principal {
            Ok(principal) if self.router.has_logins() => principal.name.clone(),
            _ => tidegate_state::local_user(),
        }
    }

    /// A message about a table may name its files, whose folders are named by values.
    pub fn shown(&self, message: &str) -> String {
        if self.sees_values { message.to_owned() } else { without_partitions(message) }
    }

    pub fn now(&self) -> DateTime<Utc> {
        self.lake.host().clock.now()
    }
}
