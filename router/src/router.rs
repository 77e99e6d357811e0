//! What all sessions share.

use std::sync::Arc;

use tidegate_config::Config;
use tidegate_lake::Lake;
use tidegate_model::{Host, Result};
use tidegate_sql::Planner;
use tidegate_state::{Recorder, State};

use crate::compute::Compute;
use crate::engines::Engines;
use crate::health::HealthBoard;
use crate::{EngineStatus, Login, Session};

#[derive(Debug)]
pub struct Router {
    pub(crate) config: Config,
    pub(crate) lake: Arc<Lake>,
    pub(crate) state: State,
    pub(crate) recorder: Recorder,
    pub(crate) planner: Planner,
    pub(crate) engines: Engines,
    pub(crate) health: HealthBoard,
    pub(crate) compute: Compute,
}

impl Router {
    pub fn start(config: &Config, lake: Arc<Lake>, state: State) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            config: config.clone(),
            recorder: Recorder::start(state.clone()),
            planner: Planner::default(),
            engines: Engines::open(config)?,
            health: HealthBoard::start(state.clone(), lake.host().clone()),
            compute: Compute::new()?,
            lake,
            state,
        }))
    }

    pub fn open_session(self: &Arc<Self>, login: Login) -> Result<Session> {
        Session::open(self.clone(), login)
    }

    pub fn host(&self) -> &Host {
        self.lake.host()
    }

    pub async fn engine_statuses(&self) -> Vec<EngineStatus> {
        self.engines.statuses().await
    }

    /// Writes the telemetry that is still queued.
    pub async fn flush(&self) {
        self.recorder.flush().await;
    }
}
