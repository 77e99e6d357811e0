//! Statements that run apart from the call that submitted them. A result is given only once it is known to be whole.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use arrow::datatypes::SchemaRef;
use futures::TryStreamExt;
use parking_lot::Mutex;
use tidegate_model::{Context, ErrorKind, Result};
use tidegate_sql::Statement;
use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;

use super::pages::{Limits, Pages};
use crate::guard::Account;
use crate::{Outcome, Session};

/// For each user. The oldest that has ended makes way.
const MAX_JOBS: usize = 16;
/// After its end, or the last call about it.
const KEPT_FOR: Duration = Duration::from_secs(30 * 60);
const CANCEL_INTERVAL: Duration = Duration::from_millis(20);

#[derive(Default)]
pub struct Jobs(Mutex<HashMap<String, Vec<Arc<Job>>>>);

pub struct Job {
    pub id: String,
    user: String,
    pub account: Arc<Account>,
    pub stop: CancellationToken,
    pub started: Instant,
    pub rows_so_far: AtomicUsize,
    end: watch::Sender<Option<Arc<End>>>,
    asked_about: Notify,
}

pub struct End {
    pub took: Duration,
    pub product: Result<Product>,
}

pub enum Product {
    Rows(SchemaRef, Mutex<Pages>),
    /// The command tag, and the rows written.
    Done(String, Option<u64>),
}

impl Jobs {
    pub fn start(
        self: &Arc<Self>,
        id: String,
        session: Session,
        statement: Arc<Statement>,
        limits: Limits,
    ) -> Result<Arc<Job>> {
        let job = Arc::new(Job {
            id,
            user: session.user().to_owned(),
            account: session.account(),
            stop: CancellationToken::new(),
            started: Instant::now(),
            rows_so_far: AtomicUsize::new(0),
            end: watch::Sender::new(None),
            asked_about: Notify::new(),
        });
        let mut all = self.0.lock();
        let own = all.entry(job.user.clone()).or_default();
        if own.len() >= MAX_JOBS {
            let busy = || ErrorKind::TooLarge.error(format!("a user can have at most {MAX_JOBS} queries under way"));
            let oldest = own.iter().position(|job| job.ended().is_some());
            own.remove(oldest.ok_or_else(|| busy().with_hint("Wait for one to end, or cancel one."))?)
                .asked_about
                .notify_one();
        }
        own.push(job.clone());
        let (jobs, running) = (self.clone(), job.clone());
        tokio::spawn(async move {
            let product = tokio::spawn(running.clone().run(session, statement, limits)).await;
            let product = product.context(ErrorKind::Internal, "the statement failed").flatten();
            running.end.send_replace(Some(Arc::new(End { took: running.started.elapsed(), product })));
            while jobs.holds(&running) && timeout(KEPT_FOR, running.asked_about.notified()).await.is_ok() {}
            jobs.forget(&running);
        });
        Ok(job)
    }

    fn holds(&self, job: &Job) -> bool {
        self.0.lock().get(&job.user).is_some_and(|own| own.iter().any(|kept| kept.id == job.id))
    }

    pub fn find(&self, user: &str, id: &str) -> Result<Arc<Job>> {
        let found = self.0.lock().get(user).and_then(|own| own.iter().find(|job| job.id == id).cloned());
        found.inspect(|job| job.asked_about.notify_one()).ok_or_else(|| {
            let hint = format!("A user's last {MAX_JOBS} results are kept for 30 minutes. Submit the query again.");
            ErrorKind::UndefinedObject.error(format!("you have no query with the id \"{id}\"")).with_hint(hint)
        })
    }

    pub fn forget(&self, job: &Job) {
        self.0.lock().retain(|_, own| {
            own.retain(|kept| kept.id != job.id);
            !own.is_empty()
        });
        job.asked_about.notify_one();
    }

    pub async fn cancel_all(&self) {
        let all: Vec<_> = self.0.lock().values().flatten().cloned().collect();
        all.iter().for_each(|job| job.stop.cancel());
        futures::future::join_all(all.iter().map(|job| job.wait(crate::frontend::SHUTDOWN_GRACE))).await;
    }
}

impl Job {
    pub fn ended(&self) -> Option<Arc<End>> {
        self.end.borrow().clone()
    }

    /// None if it is still under way after that long.
    pub async fn wait(&self, patience: Duration) -> Option<Arc<End>> {
        let mut end = self.end.subscribe();
        timeout(patience, end.wait_for(Option::is_some)).await.ok()?.ok()?.clone()
    }

    async fn run(self: Arc<Self>, session: Session, statement: Arc<Statement>, limits: Limits) -> Result<Product> {
        let (canceller, mut work) = (session.canceller(), pin!(self.produce(session, &statement, limits)));
        if let Some(product) = self.stop.run_until_cancelled(&mut work).await {
            return product;
        }
        // Only the statement can tell whether a write was stopped in time. A cancel misses one that has not begun.
        loop {
            canceller.cancel();
            if let Ok(product) = timeout(CANCEL_INTERVAL, &mut work).await {
                return product;
            }
        }
    }

    async fn produce(&self, mut session: Session, statement: &Arc<Statement>, limits: Limits) -> Result<Product> {
        let mut rows = match session.execute(statement, Vec::new()).await? {
            Outcome::Rows(rows) => rows,
            Outcome::Done { tag, rows } => return Ok(Product::Done(tag, rows)),
        };
        let mut pages = Pages::new(limits);
        while !pages.is_truncated
            && let Some(batch) = rows.try_next().await?
        {
            self.rows_so_far.fetch_add(batch.num_rows(), Ordering::Relaxed);
            let zone = session.style().zone.clone();
            let added = tokio::task::spawn_blocking(move || pages.add(&batch, &zone).map(|()| pages));
            pages = added.await.context(ErrorKind::Internal, "cannot keep the result")??;
        }
        Ok(Product::Rows(rows.schema(), Mutex::new(pages)))
    }
}
