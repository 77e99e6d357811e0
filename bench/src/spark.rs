//! The rig's Spark, for calls of Iceberg's procedures.

use std::path::Path;
use std::sync::Arc;
use std::time::Instant;

use futures::TryStreamExt;
use tidegate_config::Config;
use tidegate_engines::{Answer, Caller, Engine, NativeStatement, Work};
use tidegate_model::{ErrorKind, Host, Result};

use crate::rig::SharedLake;
use crate::site::CATALOG;

pub struct Spark(Arc<dyn Engine>);

impl Spark {
    pub fn open(shared: &SharedLake) -> Result<Self> {
        let toml = format!("engines.spark = {{ type = 'spark', url = '{}' }}\n{}", shared.rig.spark, shared.toml());
        let config = Config::parse(&toml, Path::new("tidegate.toml"))?;
        tidegate_engines::open(&config.engines["spark"], &Host::system()).map(Self)
    }

    /// In seconds, in a session that is open already.
    pub async fn time(&self, sql: String) -> Result<f64> {
        self.run("SELECT 1".into()).await?;
        self.run(sql).await
    }

    async fn run(&self, sql: String) -> Result<f64> {
        let statement = NativeStatement { sql, catalog: CATALOG.into(), schema: None, may_write: true };
        let prepared = self.0.prepare(&Work::Native(Arc::new(statement))).await;
        let prepared = prepared.map_err(|declined| ErrorKind::Unavailable.error(declined.0))?;
        let caller = Caller { user: "bench".into(), query_id: Host::system().entropy.uuid().to_string() };
        let started = Instant::now();
        if let Answer::Rows { batches, .. } = prepared.run(&caller).await? {
            batches.try_collect::<Vec<_>>().await?;
        }
        Ok(started.elapsed().as_secs_f64())
    }
}
