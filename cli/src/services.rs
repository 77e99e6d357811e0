//! What every command works on: the config, the lake and the state store.

use std::sync::Arc;

use tidegate_config::Config;
use tidegate_lake::Lake;
use tidegate_maintenance::Maintainer;
use tidegate_model::{Host, Result};
use tidegate_router::Router;
use tidegate_state::State;

#[derive(Clone)]
pub struct Services {
    pub config: Config,
    pub lake: Arc<Lake>,
    pub state: State,
}

impl Services {
    pub async fn open(config: Config) -> Result<Self> {
        Self::over(State::open(&config.state, Host::system()).await?, config)
    }

    /// A server starts without its state store, since queries do not need it.
    pub async fn for_server(config: Config) -> Result<Self> {
        Self::over(State::open_even_if_down(&config.state, Host::system()).await?, config)
    }

    pub fn over(state: State, config: Config) -> Result<Self> {
        Ok(Self { lake: Arc::new(Lake::open(&config, Host::system())?), config, state })
    }

    pub async fn start_router(&self) -> Result<Arc<Router>> {
        Router::start(&self.config, self.lake.clone(), self.state.clone()).await
    }

    pub fn maintainer(&self) -> Maintainer {
        Maintainer::new(&self.config, self.lake.clone(), self.state.clone())
    }
}
