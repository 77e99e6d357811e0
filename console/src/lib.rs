//! The HTTP listener. Each module contributes its own routes.

mod probes;

use std::sync::Arc;

use tidegate_lake::Lake;
use tidegate_model::{Context, ErrorKind, Result};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

pub async fn serve(listener: TcpListener, lake: Arc<Lake>, shutdown: CancellationToken) -> Result<()> {
    let routes = axum::Router::new().merge(probes::routes(lake));
    // No request here changes anything, so a client that stalls must not hold up the shutdown.
    let served = shutdown.run_until_cancelled(axum::serve(listener, routes).into_future()).await;
    served.unwrap_or(Ok(())).context(ErrorKind::Io, "the http listener")
}
