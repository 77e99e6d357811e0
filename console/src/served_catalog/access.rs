//! Logins and grants. They are those of SQL: reading takes read, a commit of snapshots takes write, and the rest admin.

use std::collections::HashMap;
use std::net::IpAddr;

use axum::extract::Query;
use axum::http::StatusCode;
use axum::response::IntoResponse;
use iceberg::TableUpdate;
use serde_json::json;
use tidegate_config::{Level, Permissions, Principal};
use tidegate_lake::write::is_location_property;
use tidegate_model::{ErrorKind, Namespace, Result, TableName};
use tidegate_router::{Credentials, SESSION_LIFETIME};

use super::call::{self, Call};
use super::{Answer, Scope, Service, reply};
use crate::login;

impl Service {
    pub(super) async fn check_guards(
        &self,
        call: &Call,
        principal: &Principal,
        catalog: &str,
        path: &[&str],
    ) -> Result<()> {
        let table = match path {
            ["namespaces", namespace, "tables", table, ..] => Some(TableName {
                catalog: catalog.into(),
                namespace: call::namespace([namespace]),
                table: (*table).into(),
            }),
            _ => None,
        };
        // The grants refuse the others, without saying whether they exist.
        let table = table.filter(|name| self.router.config().permissions(principal).on_table(name).is_some());
        let only_reads =
            matches!(call.method.as_str(), "GET" | "HEAD") || matches!(path, [_, _, "tables", _, "metrics"]);
        let verdict = self.router.check_catalog_call(principal, table.as_ref(), !only_reads).await;
        if let Err(error) = &verdict {
            let what = || format!("over the served catalog: {} {}", call.method, path.join("/"));
            self.router.note_refusal(principal, what, error).await;
        }
        verdict
    }

    /// OAuth's client credentials flow, in which the client is a user and the secret their password. A token that is
    /// exchanged stays the same.
    pub(super) async fn issue_token(&self, call: &Call, peer: IpAddr) -> Answer {
        let uri = format!("/?{}", String::from_utf8_lossy(&call.body)).parse().unwrap_or_default();
        let Query(form): Query<HashMap<String, String>> = Query::try_from_uri(&uri).unwrap_or_default();
        let credentials = match (form.get("client_id"), form.get("client_secret").or(form.get("subject_token"))) {
            (Some(user), Some(password)) if !user.is_empty() => Credentials::of(user, password),
            (_, Some(token)) => Credentials::Token(token.clone()),
            _ => login::credentials(&call.headers)?,
        };
        let is_new = !matches!(credentials, Credentials::Token(_));
        match self.router.issue_token(credentials, peer).await {
            Ok((_, token)) => {
                let mut answer = json!({ "access_token": token, "token_type": "bearer" });
                answer["issued_token_type"] = "urn:ietf:params:oauth:token-type:access_token".into();
                if is_new {
                    answer["expires_in"] = SESSION_LIFETIME.as_secs().into();
                }
                Ok(reply(answer))
            }
            Err(error) => {
                let body = json!({ "error": "invalid_client", "error_description": error.message });
                Ok((StatusCode::UNAUTHORIZED, reply(body)).into_response())
            }
        }
    }
}

impl Scope<'_> {
    pub(super) fn require_in(&self, needed: Level, namespace: &Namespace) -> Result<()> {
        self.permissions.require_on_namespace(needed, self.catalog_name, namespace)
    }

    /// For what shows a namespace, of which the user may have only a part.
    pub(super) fn require_sight_of(&self, namespace: &Namespace) -> Result<()> {
        if self.permissions.sees_namespace(self.catalog_name, namespace) {
            Ok(())
        } else {
            self.require_in(Level::Read, namespace)
        }
    }

    /// The server reads and writes a table's files with its own credentials, so whoever chooses their place could reach
    /// any other table's. Engines name the place that they were given, and that takes no more.
    pub(super) fn require_for_location(&self, location: &str, namespace: &Namespace) -> Result<()> {
        let inside = location.strip_prefix(&format!("{}/", self.catalog.default_location(namespace)));
        let is_own_folder =
            inside.is_some_and(|name| !name.trim_end_matches('/').contains(['/', '%']) && !name.starts_with('.'));
        if is_own_folder && self.require_in(Level::Admin, namespace).is_ok() {
            Ok(())
        } else {
            require_administrator(&self.permissions)
        }
    }

    pub(super) fn require_for_updates(&self, updates: &[TableUpdate], namespace: &Namespace) -> Result<Level> {
        use TableUpdate::*;
        for update in updates {
            match update {
                SetLocation { location } => self.require_for_location(location, namespace)?,
                SetProperties { updates } if updates.keys().any(|key| is_location_property(key)) => {
                    require_administrator(&self.permissions)?
                }
                _ => {}
            }
        }
        let only_writes = |update: &TableUpdate| match update {
            SetProperties { updates } => updates.keys().all(|key| key == "schema.name-mapping.default"),
            other => matches!(other, AddSnapshot { .. } | SetSnapshotRef { .. } | SetStatistics { .. }),
        };
        Ok(if updates.iter().all(only_writes) { Level::Write } else { Level::Admin })
    }
}

pub(super) fn require_administrator(permissions: &Permissions) -> Result<()> {
    let denied =
        || ErrorKind::PermissionDenied.error("choosing where a table's files are takes a grant of admin on \"*\"");
    permissions.is_administrator().then_some(()).ok_or_else(denied)
}
