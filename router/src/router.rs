//! What all sessions share.

use std::sync::Arc;
use std::time::{Duration, Instant};

use arc_swap::ArcSwap;
use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tidegate_config::{Config, Limits};
use tidegate_lake::Lake;
use tidegate_model::{Host, Result};
use tidegate_sql::Planner;
use tidegate_state::{Recorder, State};

use crate::admission::Admission;
use crate::compute::Compute;
use crate::frontend::Capacity;
use crate::frontend::flight::Redeemed;
use crate::guard::Ledgers;
use crate::health::HealthBoard;
use crate::live::Live;
use crate::login::Gate;
use crate::policies::PolicyBoard;
use crate::predict::Predictor;
use crate::session::Seats;
use crate::setup::Setup;
use crate::{Login, Session};

/// How many recorded statements the predictions start from.
const RECALLED: u32 = 5_000;
/// A cluster is told to stop a statement in the background, which gets this long before the process ends.
const STOP_GRACE: Duration = Duration::from_secs(1);
/// A state store that is down holds up the end of the process no longer.
const FLUSH_PATIENCE: Duration = Duration::from_secs(15);

#[derive(Debug)]
pub struct Router {
    pub limits: Limits,
    setup: ArcSwap<Setup>,
    pub(crate) lake: Arc<Lake>,
    pub(crate) state: State,
    pub(crate) recorder: Recorder,
    pub(crate) planner: Planner,
    pub(crate) admission: Arc<Admission>,
    pub(crate) predictor: Predictor,
    pub(crate) policies: Arc<PolicyBoard>,
    pub(crate) health: HealthBoard,
    /// When a statement on a cluster was last given up.
    pub(crate) last_abandoned: Arc<Mutex<Option<Instant>>>,
    pub(crate) compute: Compute,
    pub(crate) gate: Gate,
    pub(crate) ledgers: Ledgers,
    pub(crate) seats: Arc<Seats>,
    pub(crate) connections: Capacity,
    pub(crate) redeemed: Redeemed,
    pub(crate) live: Arc<Live>,
    pub(crate) started: DateTime<Utc>,
}

impl Router {
    pub async fn start(config: &Config, lake: Arc<Lake>, state: State) -> Result<Arc<Self>> {
        let compute = Compute::new()?;
        let setup = Setup::new(config, None, lake.host(), &compute.handle)?;
        let (admission, predictor) = (Arc::new(Admission::default()), Predictor::default());
        admission.set_limits(config);
        let (history, policies) =
            tokio::join!(state.recent_queries(RECALLED), PolicyBoard::load(&config.policy, &state));
        match history {
            Ok(history) => predictor.recall(&history, config),
            Err(error) => tracing::warn!("predictions start from their priors: {error}"),
        }
        let policies = policies?;
        let router = Arc::new(Self {
            limits: config.limits,
            connections: Capacity::new(config.limits),
            redeemed: Redeemed::default(),
            setup: ArcSwap::from_pointee(setup),
            recorder: Recorder::start(state.clone()),
            planner: Planner::default(),
            health: HealthBoard::start(state.clone(), policies.clone(), lake.host().clone()),
            policies,
            last_abandoned: Arc::default(),
            gate: Gate::new()?,
            ledgers: Ledgers::default(),
            seats: Arc::default(),
            live: Arc::default(),
            started: lake.host().clock.now(),
            admission,
            predictor,
            compute,
            lake,
            state,
        });
        router.listen_to_replicas();
        Ok(router)
    }

    /// Statements that start after this use `config`. If it fails, nothing has changed.
    pub fn reconfigure(&self, config: &Config) -> Result<()> {
        let setup = Setup::new(config, Some(&self.setup()), self.host(), &self.compute.handle)?;
        self.policies.set_file(&config.policy)?;
        self.admission.set_limits(config);
        self.setup.store(Arc::new(setup));
        Ok(())
    }

    pub(crate) fn setup(&self) -> Arc<Setup> {
        self.setup.load_full()
    }

    /// The one in force.
    pub fn config(&self) -> Arc<Config> {
        self.setup().config.clone()
    }

    pub fn open_session(self: &Arc<Self>, login: Login) -> Result<Session> {
        Session::open(self.clone(), self.seats.take(self.host()), login)
    }

    pub fn host(&self) -> &Host {
        self.lake.host()
    }

    /// Writes the telemetry that is still queued.
    pub async fn flush(&self) {
        if tokio::time::timeout(FLUSH_PATIENCE, self.recorder.flush()).await.is_err() {
            tracing::warn!("the state store has not taken the latest telemetry");
        }
    }

    /// For when the sessions have ended, and the process is about to.
    pub async fn finish(&self) {
        let setup = self.setup();
        let mut clusters = setup.config.engines.iter().filter(|(_, engine)| engine.kind.is_cluster());
        let is_busy = clusters.any(|(name, _)| self.admission.load(name).running > 0);
        let was_busy = self.last_abandoned.lock().is_some_and(|at| at.elapsed() < STOP_GRACE);
        if is_busy || was_busy {
            tokio::time::sleep(STOP_GRACE).await;
        }
        self.flush().await;
    }
}
