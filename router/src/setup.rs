//! A config, and all that is built from it. A statement keeps the setup that it started under.

use std::sync::Arc;

use tidegate_config::Config;
use tidegate_model::{ByteSize, Host, Result};
use tokio::runtime::Handle;

use crate::cache::{Repeats, ResultCache, Statements, Templates};
use crate::engines::Engines;

#[derive(Debug)]
pub(crate) struct Setup {
    pub config: Arc<Config>,
    pub engines: Engines,
    /// Starts empty, so that no answer outlives the rules that allowed it.
    pub results: ResultCache,
    pub statements: Statements,
    pub templates: Templates,
    pub repeats: Repeats,
    pub has_native_group: bool,
}

impl Setup {
    pub fn new(config: &Config, earlier: Option<&Self>, host: &Host, runtime: &Handle) -> Result<Self> {
        let quarters = |count: u64| ByteSize(config.cache.plans.0 / 4 * count);
        Ok(Self {
            config: Arc::new(config.clone()),
            engines: Engines::open(config, earlier.map(|setup| &setup.engines), host, runtime)?,
            results: ResultCache::new(config.cache.results),
            statements: Statements::new(quarters(1)),
            templates: Templates::new(quarters(2)),
            repeats: Repeats::new(quarters(1)),
            has_native_group: config.groups.values().any(|group| group.dialect.is_native()),
        })
    }
}
