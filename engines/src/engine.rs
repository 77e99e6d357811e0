//! What every engine offers the router.

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use futures::stream::BoxStream;
use tidegate_model::Result;
use tidegate_sql::{QueryPlan, WritePlan};

/// Dropping the stream stops the query on its engine.
pub type Batches = BoxStream<'static, Result<RecordBatch>>;

/// Why an engine cannot run a plan, in words that follow its name: "cannot express the function md5".
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Declined(pub String);

#[derive(Debug, Clone)]
pub enum Work {
    Query(Arc<QueryPlan>),
    Write(Arc<WritePlan>),
    Native(Arc<NativeStatement>),
}

impl Work {
    /// Of what it reads.
    pub fn plan(&self) -> Option<&QueryPlan> {
        match self {
            Self::Query(plan) => Some(plan),
            Self::Write(write) => Some(write.plan()),
            Self::Native(_) => None,
        }
    }
}

/// Text in the engine's own dialect, sent as it is. Catalog and schema are the session's, by our names.
#[derive(Debug)]
pub struct NativeStatement {
    pub sql: String,
    pub catalog: String,
    pub schema: Option<String>,
    /// False only for what is surely a query, which may be sent twice.
    pub may_write: bool,
}

/// Whose statement it is, for the engine's own records.
#[derive(Debug, Clone)]
pub struct Caller {
    pub user: String,
    pub query_id: String,
}

pub enum Answer {
    /// For a [`Work::Query`] the columns are the plan's, in its order, and the router casts them to its schema.
    Rows { schema: SchemaRef, batches: Batches },
    /// A write is committed. It has no count if the engine gives none.
    Written { rows: Option<u64> },
}

#[async_trait]
pub trait Engine: Debug + Send + Sync {
    /// The engine's version, or why it is not available and how to mend that.
    async fn probe(&self) -> Result<String>;

    /// Succeeds only if the engine would give exactly the plan's answer. It runs nothing.
    async fn prepare(&self, work: &Work) -> Result<Box<dyn Prepared>, Declined>;
}

#[async_trait]
pub trait Prepared: Send + Sync {
    /// The SQL that the engine is sent, if it is sent any.
    fn sql(&self) -> Option<&str>;

    /// Whether it reads exactly the planned snapshots, without which its result must not be cached.
    fn reads_planned_snapshots(&self) -> bool {
        true
    }

    /// The kind of an error, from here or from the stream, tells the router what to do:
    ///
    /// - `Unavailable`: the engine is down or was lost. A write that fails so never reached it.
    /// - `OutOfMemory`, `Unsupported`: the engine is sound, and another one may succeed.
    /// - `CommitUnknown`: a write reached the engine, and its outcome is not known.
    ///
    /// Dropping the future stops the statement.
    async fn run(self: Box<Self>, caller: &Caller) -> Result<Answer>;
}
