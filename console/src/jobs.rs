//! Maintenance that a person started from the console. It outlives their request, and is remembered in this process only.

use std::collections::VecDeque;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::future::BoxFuture;
use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::Serialize;
use tidegate_maintenance::{Plan, Progress, Proposal, Report, Request, Simulation};
use tidegate_model::{Context, ErrorKind, Host, Result, TableName};
use tidegate_state::Event;
use tokio::sync::Semaphore;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

const KEPT: usize = 100;
const PATHS_SHOWN: usize = 100;

pub(crate) struct Jobs {
    /// Oldest first.
    all: Mutex<VecDeque<Arc<Job>>>,
    /// A rewrite takes all of `maintenance.memory_limit`, so they run one at a time. The others take turns apart from them.
    turns: [Arc<Semaphore>; 2],
    running: TaskTracker,
    shutdown: CancellationToken,
}

pub(crate) struct Job {
    pub id: String,
    pub table: TableName,
    action: Action,
    actor: String,
    started_at: DateTime<Utc>,
    progress: Arc<Progress>,
    pub cancel: CancellationToken,
    stage: Mutex<Stage>,
}

#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Action {
    DryRun,
    Simulate,
    Trial,
    Maintain,
    Approve,
    Undo,
}

pub(crate) enum Product {
    Draft(Arc<Proposal>),
    Report(Report),
    Simulation(Box<Simulation>),
}

enum Stage {
    Queued,
    Running,
    Ended(Result<Product>),
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum JobStatus {
    Queued,
    Running,
    Done,
    Failed,
    Cancelled,
}

#[derive(Serialize, JsonSchema)]
pub(crate) struct JobView {
    id: String,
    table: String,
    action: Action,
    actor: String,
    started_at: DateTime<Utc>,
    status: JobStatus,
    phase: String,
    /// Of the present operation, from 0 to 1. None while it is not known.
    progress: Option<f64>,
    /// With the first 100 paths of each step.
    plan: Option<Plan>,
    events: Vec<Event>,
    simulation: Option<Simulation>,
    error: Option<String>,
}

impl Jobs {
    pub fn new(running: TaskTracker, shutdown: CancellationToken) -> Self {
        Self { all: Mutex::default(), turns: [1, 1].map(|turns| Arc::new(Semaphore::new(turns))), running, shutdown }
    }

    pub fn start(
        &self,
        (action, table, actor): (Action, TableName, &str),
        host: &Host,
        work: impl FnOnce(Request) -> BoxFuture<'static, Result<Product>>,
    ) -> Result<Arc<Job>> {
        let request = Request { actor: actor.to_owned(), cancel: self.shutdown.child_token(), ..Request::default() };
        let job = Arc::new(Job {
            id: host.entropy.short_id(),
            table,
            action,
            actor: actor.to_owned(),
            started_at: host.clock.now(),
            progress: request.progress.clone(),
            cancel: request.cancel.clone(),
            stage: Mutex::new(Stage::Queued),
        });
        let mut all = self.all.lock();
        if all.len() >= KEPT {
            let ended = all.iter().position(|job| matches!(*job.stage.lock(), Stage::Ended(_)));
            all.remove(ended.ok_or_else(|| ErrorKind::Busy.error(format!("{KEPT} jobs are waiting already")))?);
        }
        all.push_back(job.clone());
        let turn = self.turns[usize::from(matches!(action, Action::DryRun | Action::Simulate))].clone();
        let (own, work) = (job.clone(), work(request));
        self.running.spawn(async move {
            let outcome = match own.cancel.run_until_cancelled(turn.acquire()).await {
                Some(_turn) => {
                    *own.stage.lock() = Stage::Running;
                    // A task of its own keeps a panic to the job.
                    tokio::spawn(work).await.context(ErrorKind::Internal, "the job").flatten()
                }
                None => Err(ErrorKind::Cancelled.error("it was cancelled before it began")),
            };
            *own.stage.lock() = Stage::Ended(outcome);
        });
        Ok(job)
    }

    pub fn get(&self, id: &str) -> Result<Arc<Job>> {
        let found = self.all.lock().iter().find(|job| job.id == id).cloned();
        found.ok_or_else(|| ErrorKind::UndefinedObject.error(format!("id: this server has no job {id}")))
    }

    /// The latest first.
    pub fn all(&self) -> Vec<Arc<Job>> {
        self.all.lock().iter().rev().cloned().collect()
    }
}

impl Job {
    pub fn draft(&self) -> Result<Arc<Proposal>> {
        match &*self.stage.lock() {
            Stage::Ended(Ok(Product::Draft(proposal))) => Ok(proposal.clone()),
            _ => Err(ErrorKind::WrongState.error(format!("job {} is not a finished dry run", self.id))),
        }
    }

    /// Paths and errors may hold a table's values.
    pub fn view(&self, shows_values: bool) -> JobView {
        let (phase, done, total) = self.progress.read();
        let (mut plan, mut events, mut simulation, mut error) = (None, Vec::new(), None, None);
        let status = match &*self.stage.lock() {
            Stage::Queued => JobStatus::Queued,
            Stage::Running => JobStatus::Running,
            Stage::Ended(Ok(product)) => {
                match product {
                    Product::Draft(proposal) => plan = Some(proposal.plan.clone()),
                    Product::Report(report) => (plan, events) = (Some(report.plan.clone()), report.events.clone()),
                    Product::Simulation(own) => simulation = Some(Simulation::clone(own)),
                }
                JobStatus::Done
            }
            Stage::Ended(Err(cause)) => {
                error =
                    Some(if shows_values { cause.to_string() } else { format!("SQLSTATE {}", cause.kind.sqlstate()) });
                if cause.kind == ErrorKind::Cancelled { JobStatus::Cancelled } else { JobStatus::Failed }
            }
        };
        let steps = plan.iter_mut().flat_map(|plan| &mut plan.steps);
        steps.for_each(|step| step.paths.truncate(if shows_values { PATHS_SHOWN } else { 0 }));
        events.iter_mut().filter(|_| !shows_values).for_each(tidegate_router::conceal_event);
        JobView {
            id: self.id.clone(),
            table: self.table.to_string(),
            action: self.action,
            actor: self.actor.clone(),
            started_at: self.started_at,
            status,
            phase: phase.to_owned(),
            progress: (total > 0).then(|| done as f64 / total as f64),
            plan,
            events,
            simulation,
            error,
        }
    }
}
