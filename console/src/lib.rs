//! The HTTP listener. Each module contributes its own routes.

mod probes;
mod same_machine;
mod served_catalog;

use std::sync::Arc;
use std::time::Duration;

use tidegate_config::Config;
use tidegate_lake::Lake;
use tidegate_model::{Context, ErrorKind, Result};
use tidegate_state::State;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

/// How long requests that have fully arrived may hold up the shutdown.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

pub async fn serve(
    listener: TcpListener,
    config: Config,
    lake: Arc<Lake>,
    state: State,
    shutdown: CancellationToken,
) -> Result<()> {
    let running = TaskTracker::new();
    let routes = probes::routes(lake.clone()).merge(served_catalog::routes(config, lake, state, running.clone()));
    // Not axum's graceful shutdown, which would also wait for a client that stalls.
    let served = shutdown.run_until_cancelled(axum::serve(listener, routes).into_future()).await;
    running.close();
    tokio::time::timeout(SHUTDOWN_GRACE, running.wait()).await.ok();
    served.unwrap_or(Ok(())).context(ErrorKind::Io, "the http listener")
}
