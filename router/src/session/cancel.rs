//! Stopping a session's statement from outside it: by a cancel, by `statement_timeout`, or by a guard.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use parking_lot::Mutex;
use tidegate_model::{Error, ErrorKind, Host, Result};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// One statement's signal to stop. Clones stand for the same.
#[derive(Debug, Clone, Default)]
pub(crate) struct Stop {
    pub token: CancellationToken,
    cause: Arc<OnceLock<Error>>,
}

impl Stop {
    pub fn error(&self) -> Error {
        self.cause
            .get()
            .cloned()
            .unwrap_or_else(|| ErrorKind::Cancelled.error("canceling statement due to user request"))
    }

    pub fn fail(&self, cause: Error) {
        self.cause.get_or_init(|| cause);
        self.token.cancel();
    }

    pub async fn bound<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.token.run_until_cancelled(work).await.unwrap_or_else(|| Err(self.error()))
    }
}

/// Stops what its session is running now: nothing that it starts later, and no cursor that is at rest.
#[derive(Debug, Clone, Default)]
pub struct Canceller(Arc<Mutex<Option<Watched>>>);

#[derive(Debug)]
struct Watched {
    stop: Stop,
    _timer: Option<AbortOnDropHandle<()>>,
}

impl Canceller {
    pub fn cancel(&self) {
        self.0.lock().iter().for_each(|watched| watched.stop.token.cancel());
    }

    pub(crate) fn fail(&self, cause: Error) {
        self.0.lock().iter().for_each(|watched| watched.stop.fail(cause.clone()));
    }

    /// For a statement that starts now.
    pub(super) fn watch(&self, timeout: Option<Duration>) -> Stop {
        let stop = Stop::default();
        let timer = timeout.map(|timeout| {
            let stop = stop.clone();
            AbortOnDropHandle::new(tokio::spawn(async move {
                if stop.token.run_until_cancelled(tokio::time::sleep(timeout)).await.is_some() {
                    stop.fail(ErrorKind::TimedOut.error("canceling statement due to statement timeout"));
                }
            }))
        });
        *self.0.lock() = Some(Watched { stop: stop.clone(), _timer: timer });
        stop
    }

    pub(super) fn rest(&self) {
        *self.0.lock() = None;
    }
}

/// The numbers by which one connection cancels the statement of another.
#[derive(Debug, Default)]
pub(crate) struct Seats(Mutex<HashMap<i32, Occupant>>);

#[derive(Debug)]
struct Occupant {
    secret: i32,
    user: Option<String>,
    canceller: Canceller,
}

/// A session's number, which is its own until this is dropped.
#[derive(Debug)]
pub(crate) struct Seat {
    pub process: i32,
    pub secret: i32,
    pub canceller: Canceller,
    seats: Arc<Seats>,
}

impl Seats {
    pub fn take(self: &Arc<Self>, host: &Host) -> Seat {
        loop {
            let (bits, canceller) = (host.entropy.bits(), Canceller::default());
            let (process, secret) = ((bits >> 33) as i32, bits as i32);
            if let Entry::Vacant(entry) = self.0.lock().entry(process) {
                entry.insert(Occupant { secret, user: None, canceller: canceller.clone() });
                return Seat { process, secret, canceller, seats: self.clone() };
            }
        }
    }

    pub fn cancel_by_secret(&self, process: i32, secret: i32) -> bool {
        self.0.lock().get(&process).filter(|own| own.secret == secret).inspect(|own| own.canceller.cancel()).is_some()
    }

    /// False unless that is a session of the same user.
    pub fn cancel_as(&self, process: i32, user: &str) -> bool {
        let seats = self.0.lock();
        seats
            .get(&process)
            .filter(|own| own.user.as_deref() == Some(user))
            .inspect(|own| own.canceller.cancel())
            .is_some()
    }
}

impl Seat {
    pub(super) fn assign(&self, user: &str) {
        self.seats.0.lock().entry(self.process).and_modify(|own| own.user = Some(user.to_owned()));
    }
}

impl Drop for Seat {
    fn drop(&mut self) {
        self.seats.0.lock().remove(&self.process);
    }
}
