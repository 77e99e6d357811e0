//! Where Trino's HTTP event listener posts its queries.

use std::collections::HashMap;
use std::sync::Arc;

use axum::extract::{ConnectInfo, Query, Request, State};
use axum::http::StatusCode;
use axum::routing::post;
use tidegate_model::{Context, ErrorKind};
use tidegate_router::{Naming, Router};
use tokio::sync::Semaphore;

use crate::listener::Peer;
use crate::served_catalog::Failure;
use crate::{body, login};

/// Each is read whole and planned. Further ones wait.
const EVENTS_AT_ONCE: usize = 4;

pub(crate) fn routes(router: Arc<Router>) -> axum::Router {
    axum::Router::new()
        .route("/events/trino", post(receive))
        .with_state((router, Arc::new(Semaphore::new(EVENTS_AT_ONCE))))
}

async fn receive(
    State((router, turns)): State<(Arc<Router>, Arc<Semaphore>)>,
    ConnectInfo(Peer(peer, _)): ConnectInfo<Peer>,
    Query(catalogs): Query<HashMap<String, String>>,
    request: Request,
) -> Result<StatusCode, Failure> {
    let sender = login::principal(&router, request.headers(), peer).await?;
    let _turn = turns.acquire().await.context(ErrorKind::ShuttingDown, "the listener")?;
    router
        .observe_trino_event(
            body::read(request.into_body(), &router.limits).await,
            Naming { catalogs, schema: None },
            sender,
        )
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
