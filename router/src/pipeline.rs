//! The path of a statement, which is the same behind every frontend.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use chrono::{DateTime, Utc};
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use tidegate_config::{Config, Dialect, Permissions};
use tidegate_engines::{Embedded, Work};
use tidegate_model::{ErrorKind, Result, StatementKind, TableName};
use tidegate_sql::system::System;
use tidegate_sql::{Command, Environment, Query, QueryPlan, Statement, Target, WritePlan};

use crate::dispatch::{Dispatch, Effect};
use crate::route::{Outline, Search};
use crate::session::{Identity, Settings, Stop, Transaction};
use crate::setup::Setup;
use crate::telemetry::Trace;
use crate::{Route, Router, Rows};

/// One statement, with all that it takes from its session.
#[derive(Clone)]
pub(crate) struct Request {
    pub router: Arc<Router>,
    pub setup: Arc<Setup>,
    pub identity: Arc<Identity>,
    pub settings: Arc<Settings>,
    pub system: Arc<System>,
    pub transaction: Option<Transaction>,
    pub statement: Arc<Statement>,
    /// The one that the statement's group takes.
    pub dialect: Dialect,
    pub parameters: Vec<ScalarValue>,
    /// The rows that the client sends with it.
    pub incoming: Option<Arc<dyn TableProvider>>,
    pub now: DateTime<Utc>,
    pub stop: Stop,
}

impl Request {
    /// Plan and estimate, route and guard, admit, run. The trace is recorded when the rows end.
    pub async fn query(&self, query: &Query) -> Result<Rows> {
        let mut trace = Trace::start(self);
        let run = async {
            let plan = Arc::new(self.setup.templates.plan(self, query).await?);
            let mut dispatch = Dispatch::begin(self, Outline::query(&plan), &mut trace).await?;
            let flow = dispatch.read(&Work::Query(plan.clone())).await?;
            if dispatch.route().cached || (plan.constants().is_some() && plan.is_repeatable(self.statement.text())) {
                Box::pin(self.setup.repeats.keep(self, query, &dispatch.route().group)).await;
            }
            Ok(flow)
        };
        match self.unless_cancelled(run).await {
            Ok(flow) => Ok(Rows::stream(flow, trace, self.stop.clone())),
            Err(error) => Err(trace.fail(error)),
        }
    }

    /// The same for a query that was planned before and takes no work. None for any other, and nothing has then happened.
    pub async fn repeat(&self) -> Option<Result<Rows>> {
        let Command::Query(_) = self.statement.command() else { return None };
        let repeat = self.stop.token.run_until_cancelled(self.setup.repeats.recall(self)).await??;
        let (plan, mut trace) = (&repeat.plan, Trace::start(self));
        let batches = match &repeat.result {
            Some(key) => self.unless_cancelled(Dispatch::read_cached(self, plan, key, &mut trace)).await.transpose(),
            None => Some(self.unless_cancelled(Dispatch::read_whole(self, plan, &mut trace)).await),
        };
        match batches {
            Some(Ok(batches)) => Some(Ok(Rows::at_hand(plan.schema.clone(), batches, trace, self.stop.clone()))),
            Some(Err(error)) => Some(Err(trace.fail(error))),
            None => {
                trace.discard();
                None
            }
        }
    }

    /// The same path for a write, which runs once. Gives the number of rows written, if that is known.
    pub async fn run_write(&self, plan: impl Future<Output = Result<WritePlan>>) -> Result<Option<u64>> {
        let mut trace = Trace::start(self);
        let run = async {
            let write = Arc::new(self.unless_cancelled(plan).await?);
            let mut dispatch = self.unless_cancelled(Dispatch::begin(self, Outline::write(&write), &mut trace)).await?;
            self.unless_cancelled(self.prepare_schema(&write)).await?;
            let effect = dispatch.write(&Work::Write(write.clone())).await?;
            Ok(if let Effect::Written(rows) = effect { rows } else { None })
        };
        let written = run.await;
        trace.end(written)
    }

    /// For DDL that tidegate runs on the catalog: the rules and the group must allow it, but it needs no slot.
    pub async fn run_ddl<T>(&self, tables: &[TableName], work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut trace = Trace::start(self);
        let run = async {
            let was_held = Dispatch::begin(self, Outline::ddl(tables), &mut trace).await?.was_held();
            if was_held && self.ddl_tables(self.statement.command()).await? != tables {
                let problem = "the statement would now touch other tables than were approved; it has not run";
                return Err(ErrorKind::PermissionDenied.error(problem));
            }
            work.await
        };
        let done = run.await;
        trace.end(done)
    }

    pub async fn plan(&self, query: &Query, target: Target<'_>) -> Result<QueryPlan> {
        self.router.planner.plan(query, target, &self.parameters, &self.environment()).await
    }

    /// With `analyze` the query runs, so the rules and its group's limits apply.
    pub async fn explain(&self, query: &Query, analyze: bool) -> Result<String> {
        let plan = Arc::new(self.plan(query, Target::Client).await?);
        let explain = self.embedded().explain(&plan, analyze);
        if !analyze {
            plan.scans.iter().try_for_each(|scan| self.check_ungated(&scan.table.version.table.name))?;
            return explain.await;
        }
        let mut trace = Trace::start(self);
        let run = async {
            let outline = Outline { is_internal: true, ..Outline::query(&plan) };
            let mut dispatch = Dispatch::begin(self, outline, &mut trace).await?;
            dispatch.stand_in(&Work::Query(plan.clone()), explain).await
        };
        let explained = run.await;
        trace.end(explained)
    }

    pub async fn explain_route(&self, command: &Command) -> Result<Route> {
        if self.is_native() {
            return self.explain_native_route().await;
        }
        let Some(work) = self.work(command).await? else {
            return match command.kind() {
                StatementKind::Ddl => {
                    let outline = Outline::ddl(&self.ddl_tables(command).await?);
                    Ok(Search::begin(self, outline).await?.route)
                }
                _ => Err(ErrorKind::Unsupported.error("only queries, writes and DDL are routed")),
            };
        };
        let mut search = Search::begin(self, Outline::of(&work, command.kind())).await?;
        if let Work::Query(plan) = &work {
            let key = self.setup.results.key(self, plan, &search.route.group);
            search.route.cached = key.is_some_and(|key| self.setup.results.get(&key).is_some());
        }
        Ok(search.rehearse(&work).await)
    }

    /// Plans the command and changes nothing. None if it is not for an engine.
    pub async fn work(&self, command: &Command) -> Result<Option<Work>> {
        Ok(match command {
            Command::Query(query) => Some(Work::Query(Arc::new(self.setup.templates.plan(self, query).await?))),
            _ => self.plan_write(command).await?.map(|write| Work::Write(Arc::new(write))),
        })
    }

    /// The types of the parameters and, if the statement is a query, of its rows.
    pub async fn describe(&self, declared: &[Option<DataType>]) -> Result<(Vec<DataType>, Option<SchemaRef>)> {
        let command = match self.statement.command() {
            Command::ExplainRoute(explained) => explained,
            command => command,
        };
        match command {
            Command::Native => Ok((Vec::new(), self.describe_native(declared).await?)),
            Command::Query(query) | Command::Explain { query, .. } => {
                let described =
                    self.router.planner.describe(query, Target::Client, declared, &self.environment()).await;
                described.map(|(parameters, columns)| (parameters, Some(columns)))
            }
            _ => Ok((self.describe_write(command, declared).await?, None)),
        }
    }

    pub fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> impl Future<Output = Result<T>> {
        self.stop.bound(Box::pin(work))
    }

    pub fn config(&self) -> &Config {
        &self.setup.config
    }

    pub fn permissions(&self) -> Permissions<'_> {
        self.config().permissions(&self.identity.principal)
    }

    pub fn embedded(&self) -> &Embedded {
        &self.setup.engines.embedded
    }

    pub fn is_native(&self) -> bool {
        matches!(self.statement.command(), Command::Native)
    }

    pub fn environment(&self) -> Environment<'_> {
        Environment { tables: self, system: &self.system }
    }
}
