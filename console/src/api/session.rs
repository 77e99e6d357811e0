//! Logging a browser in and out.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use tidegate_config::TOKEN_USER;
use tidegate_model::{ErrorKind, Result};
use tidegate_router::{Credentials, SESSION_LIFETIME};

use super::BASE;
use super::call::{COOKIE, Call, Role};
use super::endpoint::{Nothing, Reply};

#[derive(Serialize, JsonSchema)]
pub(super) struct Session {
    has_logins: bool,
    user: Option<String>,
    role: Role,
    version: &'static str,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct LoginForm {
    /// Leave it out if the password is a token.
    user: Option<String>,
    password: String,
}

pub(super) struct WithCookie(Session, String);

impl Reply for WithCookie {
    fn content(schemas: &mut SchemaGenerator) -> serde_json::Value {
        Session::content(schemas)
    }

    fn respond(self) -> Response {
        ([(header::SET_COOKIE, self.1)], axum::Json(self.0)).into_response()
    }
}

impl Call {
    fn session(&self) -> Session {
        let user = self.principal().ok().map(|principal| principal.name.clone());
        Session { has_logins: self.router.has_logins(), user, role: self.role, version: env!("CARGO_PKG_VERSION") }
    }

    fn with_cookie(&self, token: &str) -> WithCookie {
        let age = if token.is_empty() { 0 } else { SESSION_LIFETIME.as_secs() };
        let secure = if self.router.config().tls.is_some() { "; Secure" } else { "" };
        WithCookie(
            self.session(),
            format!("{COOKIE}={token}; Path={BASE}; Max-Age={age}; HttpOnly; SameSite=Strict{secure}"),
        )
    }
}

pub(super) async fn show(call: Call, _: Nothing) -> Result<Session> {
    Ok(call.session())
}

pub(super) async fn log_in(call: Call, LoginForm { user, password }: LoginForm) -> Result<WithCookie> {
    if !call.router.has_logins() {
        return Ok(call.with_cookie(""));
    }
    let credentials = Credentials::of(user.as_deref().filter(|name| !name.is_empty()).unwrap_or(TOKEN_USER), &password);
    let (principal, token) = call.router.issue_token(credentials, call.peer).await?;
    let call = call.of(Ok(principal));
    call.require_viewer().map(|()| call.with_cookie(&token))
}

pub(super) async fn log_out(call: Call, _: Nothing) -> Result<WithCookie> {
    if let Some(token) = &call.cookie {
        call.router.revoke_token(token).await?;
    }
    Ok(call.of(Err(ErrorKind::InvalidAuthorization.error("logged out"))).with_cookie(""))
}
