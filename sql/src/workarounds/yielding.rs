//! Makes joins give way, so that a cancel or a time-out stops them and other queries get their turn.
//!
//! DataFusion yields only after reading some batches from a table, and a join can make hours of work of one batch. A join that
//! emits what it finds yields by its output. A nested loop may find nothing, so it is fed slices that take it a moment each.

use std::fmt;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{TryStreamExt, stream};

const MOMENT: Duration = Duration::from_millis(20);
/// Below this a nested loop gets much slower for each pair of rows.
const LEAST_ROWS: usize = 128;

#[derive(Debug)]
pub(crate) struct YieldingJoins;

impl PhysicalOptimizerRule for YieldingJoins {
    fn optimize(&self, plan: Arc<dyn ExecutionPlan>, _: &ConfigOptions) -> Result<Arc<dyn ExecutionPlan>> {
        plan.transform_up(|mut node| {
            if let Some(join) = node.downcast_ref::<NestedLoopJoinExec>() {
                let children = vec![join.left().clone(), Arc::new(SliceExec(join.right().clone()))];
                node = node.with_new_children(children)?;
            } else if !node.is::<CrossJoinExec>() && !node.is::<HashJoinExec>() {
                return Ok(Transformed::no(node));
            }
            Ok(Transformed::yes(Arc::new(CooperativeExec::new(node))))
        })
        .data()
    }

    fn name(&self) -> &str {
        "yielding_joins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

#[derive(Debug)]
struct SliceExec(Arc<dyn ExecutionPlan>);

impl DisplayAs for SliceExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for SliceExec {
    fn name(&self) -> &str {
        "SliceExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.0.properties()
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.0]
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        vec![true]
    }

    fn with_new_children(self: Arc<Self>, mut children: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self(children.pop().unwrap_or_else(|| self.0.clone()))))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let input = self.0.execute(partition, context)?;
        let (schema, now) = (input.schema(), Instant::now());
        let slicer =
            Slicer { rest: RecordBatch::new_empty(schema.clone()), input, rows: LEAST_ROWS, given: now, yielded: now };
        Ok(Box::pin(RecordBatchStreamAdapter::new(schema, stream::try_unfold(slicer, Slicer::next))))
    }
}

struct Slicer {
    input: SendableRecordBatchStream,
    rest: RecordBatch,
    rows: usize,
    given: Instant,
    yielded: Instant,
}

impl Slicer {
    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        let rows = if self.given.elapsed() < MOMENT { self.rows * 2 } else { self.rows / 2 };
        self.rows = rows.clamp(LEAST_ROWS, 1 << 16);
        if self.yielded.elapsed() > MOMENT {
            tokio::task::yield_now().await;
            self.yielded = Instant::now();
        }
        while self.rest.num_rows() == 0 {
            let Some(batch) = self.input.try_next().await? else { return Ok(None) };
            self.rest = batch;
        }
        let length = self.rows.min(self.rest.num_rows());
        let slice = self.rest.slice(0, length);
        (self.rest, self.given) = (self.rest.slice(length, self.rest.num_rows() - length), Instant::now());
        Ok(Some((slice, self)))
    }
}
