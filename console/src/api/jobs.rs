//! Starting maintenance, following it, and the simulations that it has left.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::FutureExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tidegate_maintenance::{Maintainer, Request, Simulation};
use tidegate_model::{ErrorKind, Operation, Result, TableName};

use super::call::Call;
use super::endpoint::{ById, OfTable};
use crate::jobs::{Action, JobView, Product};

impl Call {
    pub(super) async fn start<Work: Future<Output = Result<Product>> + Send + 'static>(
        &self,
        action: Action,
        name: TableName,
        work: impl FnOnce(Maintainer, TableName, Request) -> Work,
    ) -> Result<JobView> {
        // An approval finds out for itself, and then ends its plan.
        if action != Action::Approve {
            self.lake.fresh_table(&name).await?;
        }
        let work = |request| work(self.maintainer(), name.clone(), request).boxed();
        Ok(self.jobs.start((action, name.clone(), &self.actor()), self.lake.host(), work)?.view(self.sees_values))
    }
}

pub(super) async fn dry_run(call: Call, OfTable { table }: OfTable) -> Result<JobView> {
    let work = |maintainer: Maintainer, name: TableName, request: Request| async move {
        maintainer.draft(&name, &request).await.map(Arc::new).map(Product::Draft)
    };
    call.start(Action::DryRun, call.table_named(&table)?, work).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Maintain {
    table: String,
    /// Only these, even if the policy has switched them off.
    #[serde(default)]
    only: Vec<Operation>,
}

pub(super) async fn maintain(call: Call, Maintain { table, only }: Maintain) -> Result<JobView> {
    let work = |maintainer: Maintainer, name: TableName, request: Request| async move {
        maintainer.maintain(&name, Request { only, ..request }).await.map(Product::Report)
    };
    call.start(Action::Maintain, call.table_named(&table)?, work).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Simulate {
    table: String,
    /// Also try the chosen layout on a temporary branch.
    #[serde(default)]
    branch: bool,
}

pub(super) async fn simulate(call: Call, Simulate { table, branch }: Simulate) -> Result<JobView> {
    let work = move |maintainer: Maintainer, name: TableName, request: Request| async move {
        maintainer.simulate(&name, branch.then_some(None), request).await.map(Box::new).map(Product::Simulation)
    };
    call.start(if branch { Action::Trial } else { Action::Simulate }, call.table_named(&table)?, work).await
}

pub(super) async fn approve(call: Call, ById { id }: ById) -> Result<JobView> {
    let job = call.jobs.get(&id)?;
    let draft = job.draft()?;
    let work = |maintainer: Maintainer, name: TableName, request: Request| async move {
        maintainer.carry_out(&id, &name, draft, request).await.map(Product::Report)
    };
    call.start(Action::Approve, job.table.clone(), work).await
}

pub(super) async fn undo(call: Call, ById { id }: ById) -> Result<JobView> {
    let missing = || ErrorKind::UndefinedObject.error(format!("id: there is no event {id} of a table"));
    let event = call.state.event(&id).await?.filter(|event| !event.table.is_empty()).ok_or_else(missing)?;
    let work = |maintainer: Maintainer, _: TableName, request: Request| async move {
        maintainer.undo(&id, request).await.map(Product::Report)
    };
    call.start(Action::Undo, call.table_named(&event.table)?, work).await
}

pub(super) async fn show(call: Call, ById { id }: ById) -> Result<JobView> {
    Ok(call.jobs.get(&id)?.view(call.sees_values))
}

pub(super) async fn cancel(call: Call, ById { id }: ById) -> Result<JobView> {
    let job = call.jobs.get(&id)?;
    job.cancel.cancel();
    Ok(job.view(call.sees_values))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfAnyTable {
    /// Only this table's.
    table: Option<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct JobList {
    jobs: Vec<JobView>,
}

pub(super) async fn list(call: Call, OfAnyTable { table }: OfAnyTable) -> Result<JobList> {
    let (name, mut jobs) = (table.map(|table| call.table_named(&table)).transpose()?, call.jobs.all());
    jobs.retain(|job| name.as_ref().is_none_or(|name| *name == job.table));
    Ok(JobList { jobs: jobs.iter().map(|job| job.view(call.sees_values)).collect() })
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Simulations {
    simulations: Vec<SavedSimulation>,
}

#[derive(Serialize, JsonSchema)]
struct SavedSimulation {
    id: String,
    at: DateTime<Utc>,
    #[serde(flatten)]
    simulation: Simulation,
}

pub(super) async fn simulations(call: Call, OfAnyTable { table }: OfAnyTable) -> Result<Simulations> {
    let name = table.map(|table| call.table_named(&table)).transpose()?.map(|name| name.to_string());
    let saved = call.state.simulations(&name.unwrap_or_default()).await?.into_iter();
    Ok(Simulations { simulations: saved.map(|(id, at, simulation)| SavedSimulation { id, at, simulation }).collect() })
}
