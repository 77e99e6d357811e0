//! `/healthz` and `/readyz`, for supervisors and load balancers.

use std::sync::Arc;
use std::time::Duration;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use tidegate_lake::Lake;
use tidegate_model::{Context, ErrorKind, Namespace, Result};
use tokio_util::sync::CancellationToken;

const PATIENCE: Duration = Duration::from_secs(2);

pub(crate) fn routes(lake: Arc<Lake>, stopping: CancellationToken) -> axum::Router {
    axum::Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(readiness))
        .with_state((lake, stopping))
}

/// One catalog is enough: a catalog that is down is down for every replica, and the others are still worth serving.
async fn readiness(State((lake, stopping)): State<(Arc<Lake>, CancellationToken)>) -> (StatusCode, String) {
    if stopping.is_cancelled() {
        return (StatusCode::SERVICE_UNAVAILABLE, "the server is shutting down\n".into());
    }
    let mut reasons = String::new();
    for name in lake.catalog_names() {
        match ping(&lake, name).await {
            Ok(()) => return (StatusCode::OK, "ready\n".into()),
            Err(error) => reasons += &format!("{error}\n"),
        }
    }
    (StatusCode::SERVICE_UNAVAILABLE, reasons)
}

async fn ping(lake: &Lake, catalog: &str) -> Result<()> {
    let namespace = Namespace::from_dotted("default");
    let answer = tokio::time::timeout(PATIENCE, lake.catalog(catalog)?.namespace_properties(&namespace)).await;
    answer.context(ErrorKind::Unavailable, format_args!("catalog {catalog}"))?.map(drop)
}
