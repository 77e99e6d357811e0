//! The web pages, which are built into the binary as they are written in `console/web/`.

use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use tidegate_router::Router;

use crate::login;

/// Nothing from elsewhere, nothing inline, and no text that becomes markup.
const POLICY: &str = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; \
    require-trusted-types-for 'script'";

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../web/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files! {
    "index.html" "icon.svg" "theme.css" "style.css" "theme.js"
    "api.js" "charts.js" "controls.js" "dom.js" "format.js" "main.js" "panel.js" "place.js" "widgets.js"
    "parts/events.js" "parts/jobs.js" "parts/key-ranges.js" "parts/policy-form.js" "parts/policy-keys.js" "parts/route.js"
    "parts/snapshots.js" "parts/table-use.js"
    "pages/approvals.js" "pages/events.js" "pages/explain.js" "pages/findings.js" "pages/login.js" "pages/overview.js"
    "pages/policies.js" "pages/queries.js" "pages/routing.js" "pages/simulations.js" "pages/table.js" "pages/tables.js"
};

pub(crate) fn routes(router: Arc<Router>) -> axum::Router {
    FILES.iter().fold(axum::Router::new(), |routes, &(name, text)| {
        let (path, router) = (if name == "index.html" { "/".into() } else { format!("/web/{name}") }, router.clone());
        routes.route(&path, get(move |headers: HeaderMap| async move { serve(&router, &headers, name, text) }))
    })
}

fn serve(router: &Router, headers: &HeaderMap, name: &str, text: &'static str) -> Response {
    if let Err(error) = login::check_console_host(router, headers) {
        return (StatusCode::FORBIDDEN, [(header::X_CONTENT_TYPE_OPTIONS, "nosniff")], error.to_string())
            .into_response();
    }
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    let headers = [
        (header::CONTENT_TYPE, kind),
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::CACHE_CONTROL, "no-cache"),
    ];
    (headers, text).into_response()
}
