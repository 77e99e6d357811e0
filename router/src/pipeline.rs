//! The path of a statement, which is the same behind every frontend.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use chrono::{DateTime, Utc};
use datafusion::common::ScalarValue;
use tidegate_model::{ErrorKind, Result};
use tidegate_sql::{Command, Environment, Query, QueryPlan, Statement, Target};
use tokio_util::sync::CancellationToken;

use crate::session::{Identity, Settings};
use crate::telemetry::Trace;
use crate::{Route, Router, Rows};

/// One statement, with all that it takes from its session.
#[derive(Clone)]
pub(crate) struct Request {
    pub router: Arc<Router>,
    pub identity: Arc<Identity>,
    pub settings: Arc<Settings>,
    pub statement: Arc<Statement>,
    pub parameters: Vec<ScalarValue>,
    pub now: DateTime<Utc>,
    pub cancel: CancellationToken,
}

impl Request {
    /// Plan and estimate, route, run. The trace is recorded when the rows end.
    pub async fn query(&self, query: &Query) -> Result<Rows> {
        let mut trace = Trace::start(self);
        let run = async {
            let plan = Arc::new(self.plan(query, Target::Client).await?);
            trace.note_plan(&plan);
            let (route, chosen) = self.route(&plan).await?;
            let (engine, prepared) = chosen.ok_or_else(|| route.refusal())?;
            trace.note_route(&route.group, engine);
            Ok((plan.schema.clone(), prepared.run().await?))
        };
        match self.unless_cancelled(run).await {
            Ok((schema, batches)) => Ok(Rows::stream(schema, batches, trace, self.cancel.clone())),
            Err(error) => Err(trace.fail(error)),
        }
    }

    pub async fn plan(&self, query: &Query, target: Target<'_>) -> Result<QueryPlan> {
        self.router.planner.plan(query, target, &self.parameters, &self.environment()).await
    }

    pub async fn explain(&self, query: &Query, analyze: bool) -> Result<String> {
        let plan = self.plan(query, Target::Client).await?;
        self.router.engines.embedded.explain(&plan, analyze).await
    }

    pub async fn explain_route(&self, command: &Command) -> Result<Route> {
        match command {
            Command::Query(query) => Ok(self.route(&Arc::new(self.plan(query, Target::Client).await?)).await?.0),
            _ => {
                Err(ErrorKind::Unsupported
                    .error("only queries are routed; other statements run on the embedded engine"))
            }
        }
    }

    /// The types of the parameters and, if the statement holds a query, of its rows.
    pub async fn describe(
        &self,
        command: &Command,
        declared: &[Option<DataType>],
    ) -> Result<(Vec<DataType>, Option<SchemaRef>)> {
        let table;
        let (query, target) = match command {
            Command::Query(query) | Command::Explain { query, .. } => (query, Target::Client),
            Command::ExplainRoute(inner) if let Command::Query(query) = &**inner => (query, Target::Client),
            Command::CreateTable(new) if let Some(query) = &new.query => (query, Target::Client),
            Command::Insert(insert) => {
                table = self.insert_target(insert).await?;
                (&insert.source, Target::Table(&table, &insert.columns))
            }
            _ => return Ok((declared.iter().map(|known| known.clone().unwrap_or(DataType::Utf8)).collect(), None)),
        };
        let (parameters, columns) = self.router.planner.describe(query, target, declared, &self.environment()).await?;
        Ok((parameters, Some(columns)))
    }

    pub async fn unless_cancelled<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(crate::session::cancelled()))
    }

    fn environment(&self) -> Environment<'_> {
        let schema = self.settings.search_path().first().map(String::as_str);
        Environment { tables: self, user: &self.identity.user, catalog: &self.identity.catalog, schema, now: self.now }
    }
}
