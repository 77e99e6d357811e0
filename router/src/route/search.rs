//! The search for a statement's engine: it gathers the facts, and asks engines whether they can run it.

use tidegate_config::{Config, GroupSettings};
use tidegate_engines::{Declined, Prepared, Work};
use tidegate_model::{Error, ErrorKind, Result, StatementKind, TableName};
use tidegate_sql::{QueryPlan, WritePlan};

use super::facts::{Client, Facts, TableEstimate, reads_view, shape_of};
use super::rank::Offer;
use super::{Route, rules};
use crate::engines::Member;
use crate::pipeline::Request;
use crate::predict::Forecast;

/// What planning has told about a statement.
pub(crate) struct Outline<'a> {
    pub kind: StatementKind,
    /// Of what it reads.
    pub plan: Option<&'a QueryPlan>,
    pub targets: Vec<String>,
    pub is_internal: bool,
}

impl<'a> Outline<'a> {
    pub fn query(plan: &'a QueryPlan) -> Self {
        Self { kind: StatementKind::Select, plan: Some(plan), targets: Vec::new(), is_internal: reads_view(plan) }
    }

    pub fn write(write: &'a WritePlan) -> Self {
        Self { kind: write.kind(), targets: vec![write.table().to_string()], ..Self::query(write.plan()) }
    }

    /// `kind` is for native text, which has no plan to tell it.
    pub fn of(work: &'a Work, kind: StatementKind) -> Self {
        match work {
            Work::Query(plan) => Self::query(plan),
            Work::Write(write) => Self::write(write),
            Work::Native(_) => Self::without_plan(kind),
        }
    }

    pub fn ddl(tables: &[TableName]) -> Self {
        let targets = tables.iter().map(ToString::to_string).collect();
        Self { targets, is_internal: true, ..Self::without_plan(StatementKind::Ddl) }
    }

    pub fn without_plan(kind: StatementKind) -> Self {
        Self { kind, plan: None, targets: Vec::new(), is_internal: false }
    }
}

pub(crate) struct Search<'a> {
    pub request: &'a Request,
    pub route: Route,
    pub forecast: Forecast,
    /// Set if the session's own engine could not be reached.
    outage: Option<Error>,
}

/// Whether an engine declined only because it could not be asked.
pub(super) fn is_outage(declined: &Declined) -> bool {
    declined.0.starts_with("is not available")
}

pub(super) fn rules_need_health(config: &Config) -> bool {
    let of_guards = config.guards.values().flat_map(|guard| &guard.approvals);
    config.rules.iter().map(|rule| &rule.when).chain(of_guards).any(|when| when.health.is_some())
}

impl<'a> Search<'a> {
    /// Applies the rules and the guards. If they reject the statement, the route says so.
    pub async fn begin(request: &'a Request, outline: Outline<'_>) -> Result<Self> {
        let (config, plan) = (request.config(), outline.plan);
        let scans = plan.iter().flat_map(|plan| &plan.scans);
        // Only queries for tidegate itself are parsed in a session of another dialect.
        let is_parsed_aside = request.dialect.is_native() && !request.is_native();
        let mut facts = Facts {
            client: Client::of(&request.identity, &request.settings),
            statement: outline.kind,
            dialect: request.dialect,
            fingerprint: request.statement.fingerprint(),
            shape: plan.map(shape_of),
            estimate: plan.map(QueryPlan::scanned).unwrap_or_default(),
            tables: scans.map(|scan| TableEstimate::of(&scan.access)).collect(),
            targets: outline.targets,
            is_internal: outline.is_internal || is_parsed_aside,
        };
        if rules_need_health(config) {
            assess(request, plan, &mut facts).await?;
        }
        let mut route = rules::apply(config, facts);
        request.guard(&mut route, plan);
        if route.facts.is_internal {
            route.facts.dialect = Default::default();
            route.only_engine = Some(request.setup.engines.embedded_member.name.clone());
        }
        let pools = config.group_and_fallbacks(&route.group).flat_map(|(_, group)| &group.engines);
        let is_fussy = |name: &String| config.engines.get(name).is_some_and(|engine| engine.min_health.is_some());
        if !rules_need_health(config) && pools.chain(&route.only_engine).any(is_fussy) {
            assess(request, plan, &mut route.facts).await?;
        }
        Ok(Self { request, forecast: request.router.predictor.forecast(&route.facts), route, outage: None })
    }

    /// The best engine that is left and that can run the work.
    pub async fn next(&mut self, work: &Work) -> Result<(usize, Box<dyn Prepared>)> {
        while let Some(position) = self.best() {
            if let Some(prepared) = self.prepare(position, work).await {
                return Ok((position, prepared));
            }
        }
        Err(self.outage.take().unwrap_or_else(|| self.route.failure()))
    }

    /// Goes as far as a run would without running anything.
    pub async fn rehearse(mut self, work: &Work) -> Route {
        if let Ok((position, prepared)) = self.next(work).await {
            self.route.take(position, self.group(position).1, prepared.sql());
        }
        self.request.conceal_route(&mut self.route);
        self.route
    }

    /// Passes the engine over if it declines.
    pub async fn prepare(&mut self, position: usize, work: &Work) -> Option<Box<dyn Prepared>> {
        let member = self.member(position);
        let declined = match member.engine.prepare(work).await {
            Ok(prepared) => match self.request.objection(member, work, &*prepared) {
                Some(reason) => Declined(reason.to_owned()),
                None => return Some(prepared),
            },
            Err(declined) => declined,
        };
        let is_down = is_outage(&declined);
        if is_down {
            member.monitor.note_failure(declined.0.clone());
            if self.route.only_engine.is_some() && member.settings.kind.is_cluster() {
                self.outage = Some(ErrorKind::Unavailable.error(format!("engine {} {}", member.name, declined.0)));
            }
        }
        self.forecast.note_try(&member.name);
        self.route.pass_over(position, declined.0);
        self.route.engines[position].is_unable = !is_down;
        None
    }

    pub fn member(&self, position: usize) -> &'a Member {
        let engines = &self.request.setup.engines;
        let configured = engines.by_name.get(&self.route.engines[position].engine);
        configured.filter(|_| !self.route.facts.is_internal).unwrap_or(&engines.embedded_member)
    }

    /// The group that offered the engine, which may be a fallback.
    pub fn group(&self, position: usize) -> (&'a str, &'a GroupSettings) {
        let (config, name) = (self.request.config(), &self.route.engines[position].group);
        (config.groups.get_key_value(name).map_or("", |(name, _)| name), &config.groups[name])
    }

    fn best(&mut self) -> Option<usize> {
        let Request { router, setup, now, .. } = self.request;
        let (forecast, is_internal) = (&self.forecast, self.route.facts.is_internal);
        self.route.best(&setup.config, |engine, (group_name, group)| {
            let member =
                if is_internal { &setup.engines.embedded_member } else { setup.engines.by_name.get(engine)? };
            Some(Offer {
                engine: engine.to_owned(),
                settings: member.settings.clone(),
                outage: member.monitor.breaker().cause().map(str::to_owned),
                load: router.admission.load(engine),
                idle_time: forecast.time(engine, member.settings.kind, *now),
                is_due: forecast.is_due(engine, group.exploration) && router.predictor.may_explore(group_name),
            })
        })
    }
}

/// Reads all manifests of a snapshot that is new to us, so it is done only if a rule or an engine asks for health.
async fn assess(request: &Request, plan: Option<&QueryPlan>, facts: &mut Facts) -> Result<()> {
    let Some(plan) = plan else { return Ok(()) };
    for (scan, estimate) in plan.scans.iter().zip(&mut facts.tables) {
        estimate.assessment = Some(request.router.health.assess(&scan.table.version).await?);
    }
    Ok(())
}
