//! Running a read. Until its first row is in hand, an engine's failure moves it to the next engine.

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt, future, stream};
use tidegate_engines::{Answer, Batches, Caller, Prepared, Work};
use tidegate_model::{ErrorKind, Result};

use super::{Deadline, Dispatch};
use crate::native::client_schema;
use crate::rows::{Flow, conform};

impl Dispatch<'_> {
    /// From the result cache if it is there.
    pub async fn read(&mut self, work: &Work) -> Result<Flow> {
        let (request, route) = (self.request, &mut self.search.route);
        let results = &request.setup.results;
        let plan = if let Work::Query(plan) = work { Some(plan) } else { None };
        let key = plan.and_then(|plan| results.key(request, plan, &route.group));
        let hit = key.as_ref().and_then(|key| results.get(key));
        if key.is_some() {
            let result = if hit.is_some() { "hit" } else { "miss" };
            metrics::counter!("tidegate_result_cache_lookups_total", "result" => result).increment(1);
        }
        if let (Some(plan), Some(hit)) = (plan, hit) {
            (route.engine, route.cached) = (Some(hit.engine.clone()), true);
            return Ok(Flow { schema: plan.schema.clone(), batches: hit.batches(), deadline: Deadline::default() });
        }

        let mut last_failure = None;
        loop {
            let (position, turn, prepared) = match (self.admit(work).await, last_failure) {
                (Ok(admitted), _) => admitted,
                // What went wrong on an engine says more than that no other is left.
                (Err(error), Some(failure)) if !matches!(error.kind, ErrorKind::TimedOut | ErrorKind::OverLimit) => {
                    return Err(failure);
                }
                (Err(error), _) => return Err(error),
            };
            let key = key.as_ref().filter(|_| prepared.reads_planned_snapshots());
            let caller = self.trace.caller();
            let opened = async { turn.hear(turn.meter.time(first_rows(prepared, &caller)).await) };
            let (schema, batches) = match turn.deadline.bound(opened).await {
                Ok(opened) => opened,
                Err(error)
                    if matches!(
                        error.kind,
                        ErrorKind::Unavailable | ErrorKind::OutOfMemory | ErrorKind::Unsupported
                    ) =>
                {
                    self.search.route.pass_over(position, format!("failed: {}", error.message));
                    last_failure = Some(error);
                    continue;
                }
                Err(error) => return Err(error),
            };
            let schema = plan.map_or_else(|| client_schema(&schema), |plan| plan.schema.clone());
            let (target, deadline, engine) = (schema.clone(), turn.deadline.clone(), turn.member.name.clone());
            let mut batches =
                turn.attach(batches).and_then(move |batch| future::ready(conform(&batch, &target))).boxed();
            if let Some(key) = key {
                batches = results.fill(key.clone(), &engine, batches);
            }
            return Ok(Flow { schema, batches, deadline });
        }
    }
}

/// Returns once the result is known to begin well. The batches are the whole of it.
async fn first_rows(prepared: Box<dyn Prepared>, caller: &Caller) -> Result<(SchemaRef, Batches)> {
    let Answer::Rows { schema, batches } = prepared.run(caller).await? else {
        return Ok((Schema::empty().into(), stream::empty().boxed()));
    };
    let mut batches = batches.try_filter(|batch: &RecordBatch| future::ready(batch.num_rows() > 0));
    Ok(match batches.try_next().await? {
        Some(first) => (schema, stream::iter([Ok(first)]).chain(batches).boxed()),
        None => (schema, stream::empty().boxed()),
    })
}
