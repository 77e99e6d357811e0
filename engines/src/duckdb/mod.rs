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
use tidegate_sql::QueryPlan;

use crate::dialect::{self, DuckDbDialect};
use crate::{Batches, Declined, Engine, PreparedQuery};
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
        let libraries = library::candidates(settings.library.as_deref());
        Self { pool: Arc::new(Pool::new(libraries, settings.memory_limit)) }
    }
}

#[async_trait]
impl Engine for DuckDb {
    async fn probe(&self) -> Result<String> {
        self.pool.version().await
    }

    async fn prepare(&self, plan: &Arc<QueryPlan>) -> Result<Box<dyn PreparedQuery>, Declined> {
        if let Err(error) = self.pool.version().await {
            let hint = error.hint.map(|hint| format!("; {hint}")).unwrap_or_default();
            return Err(Declined(format!("is not available: {}{hint}", error.message)));
        }
        let query = dialect::generate(plan, &DuckDbDialect)?;
        for read in &query.reads {
            files::check(read).await?;
        }
        Ok(Box::new(Query { pool: self.pool.clone(), sql: query.sql }))
    }
}

struct Query {
    pool: Arc<Pool>,
    sql: String,
}

#[async_trait]
impl PreparedQuery for Query {
    fn sql(&self) -> Option<&str> {
        Some(&self.sql)
    }

    async fn run(self: Box<Self>) -> Result<Batches> {
        self.pool.run(&self.sql).await
    }
}
