//! Who sent a request. A web page in a browser must not get in on its visitor's standing.

use std::net::IpAddr;

use axum::http::uri::Authority;
use axum::http::{HeaderMap, header};
use tidegate_config::Principal;
use tidegate_model::{ErrorKind, Result};
use tidegate_router::{Credentials, Router};

pub(crate) fn credentials(headers: &HeaderMap) -> Result<Credentials> {
    Credentials::from_header(headers.get(header::AUTHORIZATION).map(|value| value.as_bytes()))
}

pub(crate) async fn principal(router: &Router, headers: &HeaderMap, peer: IpAddr) -> Result<Principal> {
    check_site(router, headers)?;
    router.log_in(credentials(headers)?, peer).await
}

/// Refuses another site's `Origin`. Without logins the listener is on loopback, and it also refuses a foreign `Host`, which a
/// page gets by pointing its own name there.
pub(crate) fn check_site(router: &Router, headers: &HeaderMap) -> Result<()> {
    let host = headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default();
    if !router.has_logins() && !host.parse().is_ok_and(|authority| is_loopback(&authority)) {
        let message = format!("the Host \"{host}\" is refused: use localhost or a loopback address");
        return Err(ErrorKind::PermissionDenied.error(message));
    }
    let is_own = |origin: &[u8]| {
        ["http", "https"].iter().any(|scheme| origin.eq_ignore_ascii_case(format!("{scheme}://{host}").as_bytes()))
    };
    if headers.get_all(header::ORIGIN).iter().any(|origin| !is_own(origin.as_bytes())) {
        return Err(ErrorKind::PermissionDenied.error("a request with another site's Origin is refused"));
    }
    Ok(())
}

fn is_loopback(authority: &Authority) -> bool {
    let host = authority.host().trim_matches(['[', ']']);
    host.eq_ignore_ascii_case("localhost") || host.parse().is_ok_and(|address: IpAddr| address.is_loopback())
}
