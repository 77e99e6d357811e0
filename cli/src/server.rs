//! The long-running parts: started one by one, kept in step with the config file, and stopped together.

use std::sync::Arc;

use tidegate_config::{Config, Protocol};
use tidegate_maintenance::Worker;
use tidegate_model::{Context, ErrorKind, Result};
use tidegate_router::Router;
use tidegate_router::frontend::{self, Endpoint, Shutdown, Tls};
use tidegate_state::{Event, Outcome, local_user};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::config_watch::{Change, ConfigWatch};
use crate::group_listeners::{Bound, GroupListeners};
use crate::listeners::{Listeners, allow_open_files};
use crate::output;
use crate::services::Services;

pub struct Server {
    /// Its config is the one in force.
    services: Services,
    parts: JoinSet<Result<()>>,
    router: Option<Arc<Router>>,
    group_listeners: GroupListeners,
    tls: Option<Tls>,
    /// Stops the worker alone.
    worker: Option<CancellationToken>,
    shutdown: Shutdown,
}

impl Server {
    pub fn new(services: Services, stop: &CancellationToken) -> Self {
        let (parts, group_listeners) = Default::default();
        Self { services, parts, router: None, group_listeners, tls: None, worker: None, shutdown: Shutdown::new(stop) }
    }

    pub async fn start_router(&mut self, listeners: Listeners) -> Result<Arc<Router>> {
        self.tls = self.services.config.tls.as_ref().map(Tls::load).transpose()?;
        let bound = self.group_listeners.bind(&self.services.config).await?;
        allow_open_files(self.services.config.limits.connections);
        tidegate_console::record_metrics();
        let router = self.services.start_router().await?;
        let always = [(Protocol::Postgres, listeners.postgres), (Protocol::Flight, listeners.flight)];
        for (protocol, socket) in always.into_iter().chain(listeners.mysql.map(|socket| (Protocol::MySql, socket))) {
            self.listen(&router, protocol, socket, Endpoint::new(&self.shutdown, self.tls.clone()));
        }
        self.listen_for_groups(&router, bound);
        let Services { lake, state, .. } = self.services.clone();
        self.parts.spawn(tidegate_console::serve(
            listeners.http,
            self.tls.clone(),
            router.clone(),
            lake,
            state,
            self.shutdown.clone(),
        ));
        Ok(self.router.insert(router).clone())
    }

    /// Takes the place of the one that is running, if one is.
    pub fn start_worker(&mut self) {
        let (worker, stop) = (Worker::new(&self.services.maintainer()), self.shutdown.announced.child_token());
        self.worker.replace(stop.clone()).inspect(CancellationToken::cancel);
        self.parts.spawn(async move {
            worker.run(stop).await;
            Ok(())
        });
    }

    /// Serves until told to stop, or until a part fails: a server without one of its parts would only look alive.
    pub async fn serve(mut self, mut watch: ConfigWatch) -> Result<()> {
        self.shutdown.announced.run_until_cancelled(self.note_policies()).await;
        loop {
            tokio::select! {
                biased;
                () = self.shutdown.announced.cancelled() => return self.stop().await,
                Some(ended) = self.parts.join_next() => {
                    if let Err(error) = ended.context(ErrorKind::Internal, "the server stopped").flatten() {
                        self.stop().await.ok();
                        return Err(error);
                    }
                }
                change = watch.next() => self.reload(change).await,
            }
        }
    }

    pub async fn stop(mut self) -> Result<()> {
        self.shutdown.drain(self.router.as_deref()).await;
        let mut outcome = Ok(());
        while let Some(ended) = self.parts.join_next().await {
            outcome = outcome.and(ended.context(ErrorKind::Internal, "the server stopped").flatten());
        }
        if let Some(router) = &self.router {
            router.finish().await;
        }
        outcome
    }

    async fn reload(&mut self, Change { trigger, config }: Change) {
        let clock = self.services.lake.host().clock.clone();
        let (at, file) = (clock.now(), self.services.config.file.display().to_string());
        let outcome = match async { self.apply(config?).await }.await {
            Ok(()) => {
                tracing::info!("applied {file}");
                self.note_policies().await;
                Outcome::Applied
            }
            Err(error) => {
                tracing::error!("the new config is rejected, and the old one stays in force: {error}");
                Outcome::Failed { error: error.message }
            }
        };
        let duration_ms = u64::try_from((clock.now() - at).num_milliseconds()).unwrap_or(0);
        let (table, operation, trigger) = (String::new(), "reload".to_owned(), trigger.to_owned());
        let (id, actor) = (self.services.lake.host().entropy.short_id(), local_user());
        let event = Event { id, at, table, operation, trigger, actor, reason: file, duration_ms, outcome };
        if let Err(error) = self.services.state.record_event(&event).await {
            tracing::warn!("cannot record the reload: {error}");
        }
    }

    async fn note_policies(&self) {
        if let Err(error) = self.services.maintainer().note_policy_file().await {
            tracing::warn!("cannot record the version of the policies: {error}");
        }
    }

    /// All that can fail comes before the first change.
    async fn apply(&mut self, config: Config) -> Result<()> {
        self.services.config.check_live_change(&config)?;
        if let Some(router) = self.router.clone() {
            let bound = self.group_listeners.bind(&config).await?;
            router.reconfigure(&config)?;
            self.listen_for_groups(&router, bound);
        }
        let earlier = std::mem::replace(&mut self.services.config, config);
        if self.worker.is_some() && earlier.changes_maintenance(&self.services.config) {
            self.start_worker();
        }
        Ok(())
    }

    fn listen_for_groups(&mut self, router: &Arc<Router>, bound: Bound) {
        for (wanted, socket, endpoint) in
            self.group_listeners.adopt(bound, || Endpoint::new(&self.shutdown, self.tls.clone()))
        {
            if let Ok(address) = socket.local_addr() {
                // A closed stdout is no reason to leave a config half applied.
                output::print(format_args!("group {} listening {} {address}", wanted.group, wanted.protocol)).ok();
            }
            self.listen(router, wanted.protocol, socket, endpoint);
        }
    }

    fn listen(&mut self, router: &Arc<Router>, protocol: Protocol, socket: TcpListener, endpoint: Endpoint) {
        self.parts.spawn(frontend::serve(protocol, socket, router.clone(), endpoint));
    }
}
