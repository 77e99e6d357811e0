//! DuckDB, in child processes: it can abort, and that must cost one query rather than the server.

mod errors;
mod files;
mod frame;
mod host;
mod library;
mod pool;
mod process;

use std::sync::Arc;

use async_trait::async_trait;
use tidegate_config::EngineSettings;
use tidegate_model::Result;

use crate::dialect::{self, DuckDbDialect, Generated};
use crate::{Answer, Caller, Declined, Engine, Prepared, Work};
pub use host::host_main;
use pool::Pool;

/// The hidden subcommand for which the binary calls [`host_main`], before any runtime starts.
pub const HOST_COMMAND: &str = "duckdb-host";

#[derive(Debug)]
pub struct DuckDb {
    pool: Arc<Pool>,
}

impl DuckDb {
    /// Starts nothing until the first probe or query.
    pub fn new(settings: &EngineSettings) -> Self {
        Self { pool: Arc::new(Pool::new(settings.clone())) }
    }
}

#[async_trait]
impl Engine for DuckDb {
    async fn probe(&self) -> Result<String> {
        self.pool.version().await
    }

    async fn prepare(&self, work: &Work) -> Result<Box<dyn Prepared>, Declined> {
        if let Work::Write(_) = work {
            return Err(Declined("cannot write; that takes Trino or Spark, or DataFusion for an INSERT".into()));
        }
        if let Err(error) = self.pool.version().await {
            let hint = error.hint.map(|hint| format!("; {hint}")).unwrap_or_default();
            return Err(Declined(format!("is not available: {}{hint}", error.message)));
        }
        let generated = dialect::generate(work, &DuckDbDialect)?;
        for read in &generated.reads {
            files::check(read).await?;
        }
        Ok(Box::new(Query { pool: self.pool.clone(), generated }))
    }
}

struct Query {
    pool: Arc<Pool>,
    generated: Generated,
}

#[async_trait]
impl Prepared for Query {
    fn sql(&self) -> Option<&str> {
        Some(&self.generated.sql)
    }

    async fn run(self: Box<Self>, _: &Caller) -> Result<Answer> {
        Ok(self.generated.rows(self.pool.run(&self.generated.sql).await?))
    }
}
