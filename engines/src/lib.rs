//! The engines that run queries, and their SQL dialects.

mod dialect;
pub mod duckdb;
mod embedded;
mod engine;

use std::sync::Arc;

use async_trait::async_trait;
use tidegate_config::{EngineKind, EngineSettings};
use tidegate_model::{Error, Result};
use tidegate_sql::QueryPlan;

pub use embedded::Embedded;
pub use engine::{Batches, Declined, Engine, PreparedQuery};

/// Starts and connects to nothing yet.
pub fn open(settings: &EngineSettings) -> Result<Arc<dyn Engine>> {
    Ok(match settings.kind {
        EngineKind::DataFusion => Arc::new(Embedded::new(settings)?),
        EngineKind::DuckDb => Arc::new(duckdb::DuckDb::new(settings)),
        kind @ (EngineKind::Trino | EngineKind::Spark) => Arc::new(Unsupported(kind)),
    })
}

/// An engine that a config may name, and that routing passes over.
#[derive(Debug)]
struct Unsupported(EngineKind);

#[async_trait]
impl Engine for Unsupported {
    async fn probe(&self) -> Result<String> {
        Err(Error::unsupported(format_args!("the engine type {}", self.0)))
    }

    async fn prepare(&self, _: &Arc<QueryPlan>) -> Result<Box<dyn PreparedQuery>, Declined> {
        Err(Declined(format!("is of the type {}, which is not supported yet", self.0)))
    }
}
