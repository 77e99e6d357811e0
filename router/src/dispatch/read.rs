//! Running a read. Until its first row is in hand, an engine's failure moves it to the next engine.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use futures::{StreamExt, TryStreamExt, future, stream};
use tidegate_engines::{Answer, Batches, Caller, Prepared, Work};
use tidegate_model::{ErrorKind, Result};
use tidegate_sql::QueryPlan;

use super::{Deadline, Dispatch};
use crate::cache::{CachedResult, ResultKey};
use crate::live::Phase;
use crate::native::client_schema;
use crate::pipeline::Request;
use crate::route::{Outline, Route, Search};
use crate::rows::{Flow, conform};
use crate::telemetry::Trace;

impl Dispatch<'_> {
    /// None unless the result is there, and the rules and the guards let the query go straight to it.
    pub async fn read_cached(
        request: &Request,
        plan: &QueryPlan,
        key: &ResultKey,
        trace: &mut Trace,
    ) -> Result<Option<Vec<Result<RecordBatch>>>> {
        let Some(hit) = request.setup.results.get(key) else { return Ok(None) };
        let mut route = Search::begin(request, Outline::query(plan)).await?.route;
        if route.refusal.is_some() || route.terms.approval.is_some() || route.group != key.group {
            return Ok(None);
        }
        let flow = serve(&hit, plan, &mut route);
        trace.note_plan(request, plan);
        trace.note_route(&route);
        trace.note_phase(Phase::Running);
        Ok(Some(flow.batches.collect().await))
    }

    /// For a small result. A failure after its first rows comes after them.
    pub async fn read_whole(
        request: &Request,
        plan: &Arc<QueryPlan>,
        trace: &mut Trace,
    ) -> Result<Vec<Result<RecordBatch>>> {
        let mut dispatch = Dispatch::begin(request, Outline::query(plan), trace).await?;
        let (flow, mut batches) = (dispatch.read(&Work::Query(plan.clone())).await?, Vec::new());
        let read = flow.batches.map_ok(|batch| batches.push(Ok(batch))).try_collect::<()>();
        let ended = flow.deadline.bound(read).await;
        batches.extend(ended.err().map(Err));
        Ok(batches)
    }

    /// From the result cache if it is there.
    pub async fn read(&mut self, work: &Work) -> Result<Flow> {
        let (request, route) = (self.request, &mut self.search.route);
        let results = &request.setup.results;
        let plan = if let Work::Query(plan) = work { Some(plan) } else { None };
        let key = plan.and_then(|plan| results.key(request, plan, &route.group));
        if let (Some(plan), Some(key)) = (plan, &key) {
            match results.get(key) {
                Some(hit) => return Ok(serve(&hit, plan, route)),
                None => count_lookup("miss"),
            }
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
                        ErrorKind::Unavailable
                            | ErrorKind::OutOfMemory
                            | ErrorKind::OutOfSpillSpace
                            | ErrorKind::Unsupported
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

fn serve(hit: &CachedResult, plan: &QueryPlan, route: &mut Route) -> Flow {
    count_lookup("hit");
    (route.engine, route.cached) = (Some(hit.engine.clone()), true);
    Flow { schema: plan.schema.clone(), batches: hit.batches(), deadline: Deadline::default() }
}

fn count_lookup(result: &'static str) {
    metrics::counter!("tidegate_result_cache_lookups_total", "result" => result).increment(1);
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
