//! What every engine offers the router.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use futures::stream::BoxStream;
use tidegate_model::Result;
use tidegate_sql::QueryPlan;

/// Rows in the plan's column order. The router casts them to the plan's schema. Dropping the stream stops the query.
pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Why an engine cannot run a plan, in words that follow its name: "cannot express the function md5".
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Declined(pub String);

#[async_trait]
pub trait Engine: Debug + Send + Sync {
    /// The engine's version, or why it is not available and how to mend that.
    async fn probe(&self) -> Result<String>;

    /// Succeeds only if the engine is up and would give exactly the plan's answer.
    async fn prepare(&self, plan: &Arc<QueryPlan>) -> Result<Box<dyn PreparedQuery>, Declined>;
}

#[async_trait]
pub trait PreparedQuery: Send + Sync {
    /// The SQL that the engine is sent, if it is sent any.
    fn sql(&self) -> Option<&str>;

    async fn run(self: Box<Self>) -> Result<Batches>;
}
