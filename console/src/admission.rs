//! What every request but a probe passes first.

use std::time::Duration;

use axum::extract::{ConnectInfo, Request, State};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use tidegate_router::frontend::Shutdown;

use crate::listener::Peer;
use crate::served_catalog::Failure;

/// For an answer to leave, before a server that is draining may exit.
const SENDING_TIME: Duration = Duration::from_millis(250);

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
