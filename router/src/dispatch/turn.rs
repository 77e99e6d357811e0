//! A statement's turn on an engine. It holds the slot, keeps the time, and passes on what the run has shown.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use tidegate_engines::Batches;
use tidegate_model::{Error, ErrorKind, Host, Result};

use super::grace::Grace;
use crate::admission::Slot;
use crate::engines::Member;
use crate::guard::Allowance;
use crate::predict::Forecast;

/// The time spent waiting for an engine. A client that reads slowly adds nothing to it.
#[derive(Debug, Clone, Default)]
pub(crate) struct Meter(Arc<Mutex<(Duration, Option<Instant>)>>);

impl Meter {
    /// With the wait that is under way.
    pub fn read(&self) -> Duration {
        let (ended, since) = *self.0.lock();
        ended + since.map_or(Duration::ZERO, |since| since.elapsed())
    }

    /// Also counts work that is dropped halfway.
    pub async fn time<T>(&self, work: impl Future<Output = T>) -> T {
        struct Running<'a>(&'a Meter);
        impl Drop for Running<'_> {
            fn drop(&mut self) {
                let total = self.0.read();
                *self.0.0.lock() = (total, None);
            }
        }
        self.0.lock().1 = Some(Instant::now());
        let _running = Running(self);
        work.await
    }
}

/// The end of a group's `run_timeout`, and of the grace of the snapshots that are read.
#[derive(Debug, Clone, Default)]
pub(crate) struct Deadline {
    timeout: Option<(tokio::time::Instant, Error)>,
    grace: Option<Arc<Grace>>,
}

impl Deadline {
    pub fn after(timeout: Option<Duration>, group: &str) -> Self {
        let timeout = timeout.map(|timeout| {
            let problem =
                format!("canceling statement: it passed the run_timeout of the group \"{group}\" ({timeout:?})");
            (tokio::time::Instant::now() + timeout, ErrorKind::TimedOut.error(problem))
        });
        Self { timeout, ..Self::default() }
    }

    pub(super) fn within(self, grace: Option<Arc<Grace>>) -> Self {
        Self { grace, ..self }
    }

    pub async fn bound<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let timed = async {
            match &self.timeout {
                Some((at, error)) => tokio::time::timeout_at(*at, work).await.unwrap_or_else(|_| Err(error.clone())),
                None => work.await,
            }
        };
        // Work that is always ready leaves its task no budget, without which a timer never fires.
        let grace = tokio::task::unconstrained(async { Some(self.grace.as_ref()?.end().await) });
        tokio::select! {
            biased;
            outcome = timed => outcome,
            Some(error) = grace => Err(error),
        }
    }

    fn has_passed(&self) -> bool {
        self.timeout.as_ref().is_some_and(|(at, _)| *at <= tokio::time::Instant::now())
    }
}

pub(super) struct Turn {
    pub member: Member,
    pub meter: Meter,
    pub deadline: Deadline,
    pub allowance: Option<Arc<Allowance>>,
    /// None for a run that says nothing about how long its statement takes.
    pub forecast: Option<Forecast>,
    /// Due to the statements that were running beside it.
    pub slowdown: f64,
    pub host: Host,
    pub last_abandoned: Arc<Mutex<Option<Instant>>>,
    pub is_complete: bool,
    pub _slot: Option<Slot>,
}

impl Turn {
    /// Passes on what the engine said, and tells its breaker whether it was there.
    pub fn hear<T>(&self, answer: Result<T>) -> Result<T> {
        match &answer {
            Err(error) if error.kind == ErrorKind::Unavailable => {
                self.member.monitor.note_failure(error.message.clone())
            }
            Err(error) if error.kind == ErrorKind::CommitUnknown => {}
            _ => self.member.monitor.note_answer(),
        }
        answer.map_err(|error| self.member.blame(error))
    }

    pub fn complete(mut self) {
        self.is_complete = true;
    }

    /// The turn lasts until these batches end or are dropped.
    pub fn attach(self, batches: Batches) -> Batches {
        let attached = stream::try_unfold((batches, self), |(mut batches, turn)| async move {
            let next = turn.meter.time(batches.try_next()).await;
            turn.allowance.iter().try_for_each(|allowance| allowance.check())?;
            match next {
                Ok(Some(batch)) => Ok(Some((batch, (batches, turn)))),
                Ok(None) => {
                    turn.complete();
                    Ok(None)
                }
                Err(error) => turn.hear(Err(error)),
            }
        });
        attached.boxed()
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let Member { name, settings, .. } = &self.member;
        if let Some(forecast) = &self.forecast {
            let (took, now) = (self.meter.read().div_f64(self.slowdown), self.host.clock.now());
            // One that timed out would have taken at least this long.
            if self.is_complete || (self.deadline.has_passed() && took > forecast.time(name, settings.kind, now)) {
                forecast.learn(name, settings.kind, took, now);
            }
        }
        if !self.is_complete && settings.kind.is_cluster() {
            *self.last_abandoned.lock() = Some(Instant::now());
        }
    }
}
