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
    let host = host(headers);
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

/// For the console, whose cookie a browser sends by itself. A name that is not known to be ours may be another site's, pointed
/// here. Under TLS the certificate has settled that.
pub(crate) fn check_console_host(router: &Router, headers: &HeaderMap) -> Result<()> {
    check_site(router, headers)?;
    let (config, host) = (router.config(), host(headers));
    let is_ours = |authority: Authority| {
        let is_listed = config.console.hosts.iter().any(|own| own.matches(authority.host()));
        is_listed || is_loopback(&authority) || address(&authority).is_some()
    };
    match config.tls.is_some() || host.parse().is_ok_and(is_ours) {
        true => Ok(()),
        false => Err(ErrorKind::PermissionDenied
            .error(format!("the Host \"{host}\" is refused"))
            .with_hint("If that is this server's name, add it to `hosts` under [console].")),
    }
}

fn host(headers: &HeaderMap) -> &str {
    headers.get(header::HOST).and_then(|host| host.to_str().ok()).unwrap_or_default()
}

fn address(authority: &Authority) -> Option<IpAddr> {
    authority.host().trim_matches(['[', ']']).parse().ok()
}

fn is_loopback(authority: &Authority) -> bool {
    authority.host().eq_ignore_ascii_case("localhost")
        || address(authority).is_some_and(|address| address.is_loopback())
}
