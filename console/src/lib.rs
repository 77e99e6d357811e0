//! The HTTP listener. Each module contributes its own routes.

// Jobs nest the futures of maintenance, the lake and its stores, which is too deep for the default.
#![recursion_limit = "256"]

mod admission;
mod api;
mod board;
mod body;
mod jobs;
mod listener;
mod login;
mod mcp;
mod metrics;
mod pages;
mod probes;
mod served_catalog;
mod trino_events;

use std::sync::Arc;
use std::time::Duration;

use futures::future::join;
use tidegate_lake::Lake;
use tidegate_maintenance::Maintainer;
use tidegate_model::{Context, ErrorKind, Result};
use tidegate_router::Router;
use tidegate_router::frontend::{Capacity, Shutdown, Socket, Tls};
use tidegate_state::State;
use tokio::net::TcpListener;
use tokio_util::task::{AbortOnDropHandle, TaskTracker};

pub use self::metrics::record_metrics;

/// How long requests that have fully arrived may hold up the shutdown.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(10);

/// What the admin API and the metrics work on.
pub(crate) struct Console {
    router: Arc<Router>,
    lake: Arc<Lake>,
    state: State,
    board: board::Board,
    jobs: jobs::Jobs,
}

impl Console {
    /// Under the config in force.
    fn maintainer(&self) -> Maintainer {
        Maintainer::new(&self.router.config(), self.lake.clone(), self.state.clone())
    }
}

pub async fn serve(
    listener: TcpListener,
    tls: Option<Tls>,
    router: Arc<Router>,
    lake: Arc<Lake>,
    state: State,
    shutdown: Shutdown,
) -> Result<()> {
    let running = TaskTracker::new();
    let routes = trino_events::routes(router.clone()).merge(mcp::routes(router.clone(), shutdown.ended.clone()));
    let jobs = jobs::Jobs::new(running.clone(), shutdown.announced.clone());
    let console =
        Console { router: router.clone(), lake: lake.clone(), state: state.clone(), board: Default::default(), jobs };
    let console = Arc::new(console);
    let _upkeep = AbortOnDropHandle::new(tokio::spawn(join(board::keep_current(console.clone()), metrics::keep_up())));
    let routes =
        routes.merge(api::routes(&console)).merge(metrics::routes(console)).merge(pages::routes(router.clone()));
    let listener =
        listener::Listener(Socket::accepted(listener, tls.as_ref(), "http/1.1", &Capacity::new(router.limits))?);
    let routes = routes.merge(served_catalog::routes(router, lake.clone(), state, running.clone()));
    let routes = routes.layer(axum::middleware::from_fn_with_state(shutdown.clone(), admission::admit));
    let routes = routes.layer(axum::middleware::from_fn(admission::announce_closing));
    let routes = routes.merge(probes::routes(lake, shutdown.announced.clone()));
    let routes = routes.into_make_service_with_connect_info::<listener::Peer>();
    // Not axum's graceful shutdown, which would also wait for a client that stalls.
    let served = shutdown.ended.run_until_cancelled(axum::serve(listener, routes).into_future()).await;
    running.close();
    tokio::time::timeout(SHUTDOWN_GRACE, running.wait()).await.ok();
    served.unwrap_or(Ok(())).context(ErrorKind::Io, "the http listener")
}
