//! `/mcp`: the router's MCP frontend, behind the listener's login.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use tidegate_model::Result;
use tidegate_router::Router;
use tidegate_router::frontend::mcp::{HttpService, http_service};
use tokio_util::sync::CancellationToken;

use crate::listener::Peer;
use crate::served_catalog::Failure;
use crate::{body, login};

pub(crate) fn routes(router: Arc<Router>, shutdown: CancellationToken) -> axum::Router {
    let state = (router.clone(), http_service(router, shutdown));
    axum::Router::new().route("/mcp", any(receive)).route("/mcp/", any(receive)).with_state(state)
}

async fn receive(
    State((router, service)): State<(Arc<Router>, HttpService)>,
    ConnectInfo(Peer(peer)): ConnectInfo<Peer>,
    request: Request,
) -> Response {
    let admitted = async {
        let (mut parts, body) = request.into_parts();
        let principal = login::principal(&router, &parts.headers, peer).await?;
        parts.extensions.insert(principal);
        Result::<_>::Ok(Request::from_parts(parts, Body::from(body::read(body).await?)))
    };
    let mut response = match admitted.await {
        Ok(request) => service.handle(request).await.map(Body::new),
        Err(error) => Failure::from(error).into_response(),
    };
    if response.status() == StatusCode::UNAUTHORIZED {
        response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
    }
    response
}
