//! The threads that read and write rows. They run below the priority of queries, and the first failure stops them all.

use std::any::Any;
use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use parking_lot::{Condvar, Mutex};
use tidegate_model::{Context, Error, ErrorKind, Result};
use tokio::runtime::{Builder, Runtime};
use tokio_util::sync::CancellationToken;

const CANNOT_START: &str = "cannot start a maintenance thread";

/// Drives storage requests. On the caller's runtime, its blocking threads would inherit the crew's low priority.
static STORAGE_RUNTIME: LazyLock<std::io::Result<Runtime>> =
    LazyLock::new(|| Builder::new_multi_thread().worker_threads(1).thread_name("maintenance-io").enable_all().build());

#[derive(Clone)]
pub(crate) struct Crew {
    threads: usize,
    runtime: &'static Runtime,
    cancel: CancellationToken,
    failure: Arc<OnceLock<Error>>,
}

/// Runs `work` on a thread of its own, with a crew of one. Dropping the future cancels it.
pub(crate) async fn off_runtime<T: Send + 'static>(
    cancel: &CancellationToken,
    work: impl FnOnce(&Crew) -> Result<T> + Send + 'static,
) -> Result<T> {
    let cancel = cancel.child_token();
    let _guard = cancel.clone().drop_guard();
    let (sender, result) = tokio::sync::oneshot::channel();
    let thread = std::thread::Builder::new().name("maintenance".into()).spawn(move || {
        // Only Linux has priorities for single threads. Those that this one starts inherit it.
        #[cfg(target_os = "linux")]
        rustix::process::nice(5).ok();
        let runtime = STORAGE_RUNTIME.as_ref().context(ErrorKind::Io, CANNOT_START);
        let crew = runtime.map(|runtime| Crew { threads: 1, runtime, cancel, failure: Arc::default() });
        sender.send(crew.and_then(|crew| work(&crew))).ok();
    });
    thread.context(ErrorKind::Io, CANNOT_START)?;
    result.await.context(ErrorKind::Internal, "a maintenance thread ended early")?
}

pub(crate) fn panicked(panic: &dyn Any) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    ErrorKind::Internal.error(format!("a maintenance thread panicked: {}", text.unwrap_or("no message")))
}

pub(crate) fn cancelled() -> Error {
    ErrorKind::Cancelled.error("the maintenance was cancelled")
}

/// For work that leaves nothing behind if it is dropped.
pub(crate) async fn unless_cancelled<T>(
    cancel: &CancellationToken,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(cancelled()))
}

impl Crew {
    pub fn of(&self, threads: usize) -> Self {
        Self { threads: threads.max(1), ..self.clone() }
    }

    pub fn wait<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    /// For a long wait that leaves nothing behind if it is dropped.
    pub fn wait_unless_cancelled<T>(&self, future: impl Future<Output = Result<T>>) -> Result<T> {
        self.wait(unless_cancelled(&self.cancel, future))
    }

    /// Fails once the work is cancelled or has failed elsewhere.
    pub fn check(&self) -> Result<()> {
        match self.failure.get() {
            Some(error) => Err(error.clone()),
            None if self.cancel.is_cancelled() => Err(cancelled()),
            None => Ok(()),
        }
    }

    /// Runs `work` here. Its error or panic becomes the whole crew's failure.
    pub fn attempt(&self, work: impl FnOnce() -> Result<()>) {
        let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(panicked(&*panic)));
        if let Err(error) = result {
            self.failure.get_or_init(|| error);
        }
    }

    /// Runs `work` once on each thread, with an iterator over the items that no other thread has taken.
    pub fn share<I: Send>(
        &self,
        items: Vec<I>,
        work: impl Fn(&mut dyn Iterator<Item = I>) -> Result<()> + Sync,
    ) -> Result<()> {
        let threads = self.threads.min(items.len());
        let queue = Mutex::new(VecDeque::from(items));
        let next = || self.check().ok().and_then(|()| queue.lock().pop_front());
        let member = || self.attempt(|| work(&mut std::iter::from_fn(next)));
        std::thread::scope(|scope| {
            for _ in 1..threads {
                let thread = std::thread::Builder::new().name("maintenance".into()).spawn_scoped(scope, member);
                self.attempt(|| thread.map(drop).context(ErrorKind::Io, CANNOT_START));
            }
            member();
        });
        self.check()
    }

    pub fn for_each<I: Send>(&self, items: Vec<I>, work: impl Fn(I) -> Result<()> + Sync) -> Result<()> {
        self.share(items, |mut items| Iterator::try_for_each(&mut items, &work))
    }

    /// Produces in parallel and consumes in the items' order. A thread holds one product at most.
    pub fn in_order<I: Send, T>(
        &self,
        items: Vec<I>,
        produce: impl Fn(I) -> Result<T> + Sync,
        consume: impl FnMut(T) -> Result<()> + Send,
    ) -> Result<()> {
        let (consumer, turn_passed) = (Mutex::new((0, consume)), Condvar::new());
        self.for_each(items.into_iter().enumerate().collect(), |(turn, item)| {
            let product = produce(item)?;
            let mut consumer = consumer.lock();
            while consumer.0 != turn {
                // A thread that fails never passes its turn on.
                self.check()?;
                turn_passed.wait_for(&mut consumer, Duration::from_millis(50));
            }
            (consumer.1)(product)?;
            consumer.0 += 1;
            turn_passed.notify_all();
            Ok(())
        })
    }
}
