//! The long-running parts, started one by one and stopped together.

use std::sync::Arc;

use tidegate_model::{Context, ErrorKind, Result};
use tidegate_router::{Router, frontend};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::listeners::Listeners;
use crate::services::Services;

pub struct Server {
    parts: JoinSet<Result<()>>,
    router: Option<Arc<Router>>,
    shutdown: CancellationToken,
}

impl Server {
    pub fn new(stop: &CancellationToken) -> Self {
        Self { parts: JoinSet::new(), router: None, shutdown: stop.child_token() }
    }

    pub fn start_router(&mut self, services: &Services, listeners: Listeners) -> Result<Arc<Router>> {
        let router = services.start_router()?;
        self.parts.spawn(frontend::postgres::serve(listeners.postgres, router.clone(), self.shutdown.clone()));
        self.parts.spawn(frontend::flight::serve(listeners.flight, router.clone(), self.shutdown.clone()));
        let (config, lake, state) = (services.config.clone(), services.lake.clone(), services.state.clone());
        self.parts.spawn(tidegate_console::serve(listeners.http, config, lake, state, self.shutdown.clone()));
        Ok(self.router.insert(router).clone())
    }

    pub fn start_worker(&mut self, services: &Services) {
        let (maintainer, shutdown) = (services.maintainer(), self.shutdown.clone());
        self.parts.spawn(async move {
            maintainer.run(shutdown).await;
            Ok(())
        });
    }

    /// Serves until told to stop, or until a part ends: a server without one of its parts would only look alive.
    pub async fn serve(mut self) -> Result<()> {
        let mut outcome = Ok(());
        while let Some(ended) = self.parts.join_next().await {
            self.shutdown.cancel();
            outcome = outcome.and(ended.context(ErrorKind::Internal, "the server stopped").flatten());
        }
        if let Some(router) = &self.router {
            router.flush().await;
        }
        outcome
    }

    pub async fn stop(self) -> Result<()> {
        self.shutdown.cancel();
        self.serve().await
    }
}
