//! `/mcp`: the router's MCP frontend, behind the listener's login.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderName, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use tidegate_model::Result;
use tidegate_router::Router;
use tidegate_router::frontend::mcp::{ClientName, HttpService, http_service};
use tokio_util::sync::CancellationToken;

use crate::listener::Peer;
use crate::served_catalog::Failure;
use crate::{body, login};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const ID_PREFIX: &str = "client.";
const LONGEST_NAME: usize = 200;

pub(crate) fn routes(router: Arc<Router>, shutdown: CancellationToken) -> axum::Router {
    let state = (router.clone(), http_service(router, shutdown));
    axum::Router::new().route("/mcp", any(receive)).route("/mcp/", any(receive)).with_state(state)
}

async fn receive(
    State((router, service)): State<(Arc<Router>, HttpService)>,
    ConnectInfo(Peer(peer, _)): ConnectInfo<Peer>,
    request: Request,
) -> Response {
    let admitted = async {
        let (mut parts, body) = request.into_parts();
        let principal = login::principal(&router, &parts.headers, peer).await?;
        parts.extensions.insert(principal);
        parts.headers.remove(SESSION_ID).as_ref().and_then(client_of).map(|name| parts.extensions.insert(name));
        let body = body::read(body, &router.limits).await?;
        Result::<_>::Ok((session_id(&body), Request::from_parts(parts, Body::from(body))))
    };
    let mut response = match admitted.await {
        Ok((id, request)) => {
            let mut response = service.handle(request).await.map(Body::new);
            response.headers_mut().extend(id.map(|id| (SESSION_ID, id)));
            response
        }
        Err(error) => Failure::from(error).into_response(),
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}

/// For a handshake. The id is the client's name, which it then sends with each call, so that no replica has to remember it.
fn session_id(body: &[u8]) -> Option<HeaderValue> {
    let call = serde_json::from_slice::<serde_json::Value>(body).ok().filter(|call| call["method"] == "initialize")?;
    let name: String = call["params"]["clientInfo"]["name"].as_str()?.chars().take(LONGEST_NAME).collect();
    format!("{ID_PREFIX}{}", utf8_percent_encode(&name, NON_ALPHANUMERIC)).parse().ok()
}

fn client_of(id: &HeaderValue) -> Option<ClientName> {
    Some(ClientName(percent_decode_str(id.to_str().ok()?.strip_prefix(ID_PREFIX)?).decode_utf8().ok()?.into()))
}
