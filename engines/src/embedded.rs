//! DataFusion, in this process. It runs every query and append, and defines the answer that other engines must give.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::physical_plan::display::DisplayableExecutionPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{StreamExt, TryStreamExt};
use tidegate_config::EngineSettings;
use tidegate_model::{ByteSize, Error, ErrorKind, Result};
use tidegate_sql::{Action, QueryPlan, to_error};

use crate::{Answer, Batches, Caller, Declined, Engine, Prepared, Work};

const DEFAULT_MEMORY_LIMIT: ByteSize = ByteSize::mib(4096);

/// Clones share one memory limit.
#[derive(Debug, Clone)]
pub struct Embedded {
    state: Arc<SessionState>,
    /// For a query without a lake table. A series, a client's rows and the system catalogs then keep their order.
    serial_state: Arc<SessionState>,
    context: Arc<TaskContext>,
}

impl Embedded {
    pub fn new(settings: &EngineSettings) -> Result<Self> {
        let limit = settings.memory_limit.unwrap_or(DEFAULT_MEMORY_LIMIT).as_usize();
        let state = crate::memory::limited_state(limit, settings.spill_space()).map_err(to_error)?;
        let mut serial_state = state.clone();
        serial_state.config_mut().options_mut().execution.target_partitions = 1;
        Ok(Self { context: state.task_ctx(), state: Arc::new(state), serial_state: Arc::new(serial_state) })
    }

    pub async fn run(&self, plan: &QueryPlan) -> Result<Batches> {
        if let Some(row) = plan.constants() {
            let columns = row.into_iter().map(|value| value.to_array()).collect::<Result<_, _>>().map_err(to_error)?;
            let batch = RecordBatch::try_new(plan.optimized.schema().inner().clone(), columns);
            return Ok(futures::stream::iter([batch.map_err(|error| to_error(error.into()))]).boxed());
        }
        let tables: BTreeSet<&str> = plan.scans.iter().map(|scan| scan.access.table.as_str()).collect();
        let tables = format!("table {}", Vec::from_iter(tables).join(" or "));
        // DataFusion does not say whose page it could not decode.
        let name_tables = move |error: Error| match error.kind {
            ErrorKind::Corrupt if !error.message.starts_with("table ") => error.about(&tables),
            _ => error,
        };
        Ok(self.execute(self.physical_plan(plan).await?)?.map_err(name_tables).boxed())
    }

    /// The physical plan. With `analyze` it is run first, and shown with its metrics.
    pub async fn explain(&self, plan: &QueryPlan, analyze: bool) -> Result<String> {
        let physical = self.physical_plan(plan).await?;
        if !analyze {
            return Ok(DisplayableExecutionPlan::new(physical.as_ref()).indent(false).to_string());
        }
        self.execute(physical.clone())?.try_for_each(|_| async { Ok(()) }).await?;
        Ok(DisplayableExecutionPlan::with_metrics(physical.as_ref()).indent(false).to_string())
    }

    async fn physical_plan(&self, plan: &QueryPlan) -> Result<Arc<dyn ExecutionPlan>> {
        let mut state = Cow::Borrowed(if plan.scans.is_empty() { &*self.serial_state } else { &*self.state });
        // A filter that one round of a recursion has tightened would hide rows from the next.
        if plan.is_recursive() {
            let options = &mut state.to_mut().config_mut().options_mut().optimizer;
            options.enable_dynamic_filter_pushdown = false;
            options.enable_aggregate_dynamic_filter_pushdown = false;
            options.enable_join_dynamic_filter_pushdown = false;
            options.enable_topk_dynamic_filter_pushdown = false;
        }
        state.query_planner().create_physical_plan(&plan.optimized, &state).await.map_err(to_error)
    }

    fn execute(&self, physical: Arc<dyn ExecutionPlan>) -> Result<Batches> {
        Ok(execute_stream(physical, self.context.clone()).map_err(to_error)?.map_err(to_error).boxed())
    }
}

#[async_trait]
impl Engine for Embedded {
    async fn probe(&self) -> Result<String> {
        Ok(format!("DataFusion {}", datafusion::DATAFUSION_VERSION))
    }

    async fn prepare(&self, work: &Work) -> Result<Box<dyn Prepared>, Declined> {
        match work {
            Work::Native(_) => Err(Declined("cannot run another engine's dialect".into())),
            Work::Write(write) if matches!(write.action, Action::Change(_)) => {
                Err(Declined("cannot change or delete rows, which takes an engine of the type trino or spark".into()))
            }
            Work::Query(_) | Work::Write(_) => Ok(Box::new(Job { engine: self.clone(), work: work.clone() })),
        }
    }
}

struct Job {
    engine: Embedded,
    work: Work,
}

#[async_trait]
impl Prepared for Job {
    fn sql(&self) -> Option<&str> {
        None
    }

    async fn run(self: Box<Self>, _: &Caller) -> Result<Answer> {
        match &self.work {
            Work::Query(plan) => {
                Ok(Answer::Rows { schema: plan.schema.clone(), batches: self.engine.run(plan).await? })
            }
            Work::Write(write) if let Action::Append(append) = &write.action => {
                Ok(Answer::Written { rows: Some(append.run(self.engine.run(write.plan()).await?).await?) })
            }
            _ => Err(ErrorKind::Internal.error("the embedded engine was given work that it declines")),
        }
    }
}
