//! What every request but a probe passes first.

use std::time::Duration;

use axum::body::HttpBody;
use axum::extract::{ConnectInfo, Request, State};
use axum::http::{HeaderValue, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tidegate_router::frontend::Shutdown;

use crate::listener::Peer;
use crate::served_catalog::Failure;

/// For an answer to leave, before a server that is draining may exit.
const SENDING_TIME: Duration = Duration::from_millis(250);

/// A refusal may leave the body unread, which ends the connection. The client must not send its next request there.
pub(crate) async fn announce_closing(request: Request, next: Next) -> Response {
    let has_body = !request.body().is_end_stream();
    let mut response = next.run(request).await;
    if has_body && !response.status().is_success() {
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
    }
    response
}

pub(crate) async fn admit(
    State(shutdown): State<Shutdown>,
    ConnectInfo(Peer(_, place)): ConnectInfo<Peer>,
    request: Request,
    next: Next,
) -> Response {
    if let Err(error) = place.claim() {
        return Failure::from(error).into_response();
    }
    let _under_way = shutdown.work.token();
    let is_late = shutdown.draining.is_cancelled();
    let response = next.run(request).await;
    if !is_late && shutdown.draining.is_cancelled() {
        shutdown.work.spawn(tokio::time::sleep(SENDING_TIME));
    }
    response
}
