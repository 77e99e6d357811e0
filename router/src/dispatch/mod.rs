//! Getting a planned statement onto an engine: route it, wait for a slot, and run it.

mod grace;
mod read;
mod turn;
mod write;

use tidegate_engines::{Prepared, Work};
use tidegate_model::Result;

use grace::Grace;
use turn::Turn;
pub(crate) use turn::{Deadline, Meter};
pub(crate) use write::Effect;

use crate::admission::Load;
use crate::guard::Allowance;
use crate::live::Phase;
use crate::pipeline::Request;
use crate::route::{Outline, Route, Search};
use crate::telemetry::Trace;

/// However it ends, the trace gets the route as far as it went.
pub(crate) struct Dispatch<'a> {
    request: &'a Request,
    search: Search<'a>,
    trace: &'a mut Trace,
    arrival: u64,
}

impl<'a> Dispatch<'a> {
    /// Fails if a rule, the group or a guard rejects the statement. Waits for an approval, if it takes one.
    pub async fn begin(request: &'a Request, outline: Outline<'_>, trace: &'a mut Trace) -> Result<Self> {
        let plan = outline.plan.inspect(|plan| trace.note_plan(request, plan));
        let search = Search::begin(request, outline).await?;
        trace.note_route(&search.route);
        let dispatch = Self { request, search, trace, arrival: request.router.admission.arrive() };
        dispatch.search.route.refusal.clone().map_or(Ok(()), Err)?;
        if dispatch.search.route.terms.approval.is_some() {
            dispatch.trace.note_phase(Phase::AwaitingApproval);
            request.unless_cancelled(request.await_approval(&dispatch.search.route, plan)).await?;
        }
        dispatch.trace.note_phase(Phase::Running);
        Ok(dispatch)
    }

    /// Waits for a slot on the best engine that is left. Gives that engine's position in the route too.
    async fn admit(&mut self, work: &Work) -> Result<(usize, Turn, Box<dyn Prepared>)> {
        let router = &self.request.router;
        loop {
            let (best, mut prepared) = self.search.next(work).await?;
            let (name, group) = self.search.group(best);
            let (mut position, mut slot) = (best, None);
            if !self.search.route.facts.is_introspection() {
                let route = &self.search.route;
                let choices = route.with_stand_ins(best, group);
                let engines = choices.iter().map(|choice| route.engines[*choice].engine.clone()).collect();
                self.trace.note_phase(Phase::Queued);
                let admitted = router.admission.admit(self.arrival, (name, group), engines);
                let Some((granted, choice)) = self.trace.queued.time(admitted).await? else {
                    let reason =
                        format!("has no free slot, and the group's max_queued of {} is reached", group.max_queued);
                    self.search.route.pass_over_group(&reason);
                    continue;
                };
                (position, slot) = (choices[choice], Some(granted));
            }
            let member = self.search.member(position);
            // It may have gone down during the wait.
            if let Some(cause) = member.monitor.breaker().cause().filter(|_| self.search.route.only_engine.is_none()) {
                self.search.route.pass_over(position, format!("is down: {cause}"));
                continue;
            }
            if position != best {
                let Some(stand_in) = self.search.prepare(position, work).await else { continue };
                prepared = stand_in;
            }

            self.search.route.take(position, group, prepared.sql());
            self.trace.note_route(&self.search.route);
            self.trace.note_phase(Phase::Running);
            let explores = self.search.route.engines[position].explores;
            router.predictor.note_run(name, group.exploration, explores);
            if explores {
                self.search.forecast.note_try(&member.name);
            }
            let load = router.admission.load(&member.name);
            let grace = if let Work::Query(plan) = work { Grace::of(self.request, plan) } else { None };
            let (meter, account) = (self.trace.note_start(member), &self.request.identity.account);
            let allowance =
                Allowance::grant(&self.search.route.terms, work.plan(), account, (&member.settings, &meter))?;
            allowance.iter().for_each(|allowance| allowance.enforce(&self.request.stop));
            let turn = Turn {
                member: member.clone(),
                meter,
                deadline: Deadline::after(group.run_timeout, name).within(grace),
                allowance,
                forecast: Some(self.search.forecast.clone()).filter(|_| !self.search.route.facts.is_internal),
                slowdown: Load { running: load.running.saturating_sub(1), ..load }.slowdown(),
                host: router.host().clone(),
                last_abandoned: router.last_abandoned.clone(),
                is_complete: false,
                _slot: slot,
            };
            return Ok((position, turn, prepared));
        }
    }

    pub fn route(&self) -> &Route {
        &self.search.route
    }

    pub fn was_held(&self) -> bool {
        self.search.route.terms.approval.is_some()
    }

    /// Gives `instead` the turn that `work` would have had.
    pub async fn stand_in<T>(&mut self, work: &Work, instead: impl Future<Output = Result<T>>) -> Result<T> {
        let (_, turn, _) = self.admit(work).await?;
        turn.deadline.bound(turn.meter.time(instead)).await
    }
}

impl Drop for Dispatch<'_> {
    fn drop(&mut self) {
        self.trace.note_route(&self.search.route);
    }
}
