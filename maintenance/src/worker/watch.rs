//! What the worker remembers of one table between rounds, and when it looks again.
//!
//! A table that has been idle for some time is asked about again after a tenth of that time, with one catalog call. It
//! is read only if it, its queries or its policy have changed, or if time alone has made something due.

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use futures::FutureExt;
use tidegate_config::{Policies, Policy};
use tidegate_model::{Error, ErrorKind, Result, TableName};
use uuid::Uuid;

use super::Sensed;
use crate::Maintainer;
use crate::activity::after;
use crate::crew::panicked;
use crate::survey::Asker;

/// The longest wait between two looks, in intervals.
const LONGEST_REST: u32 = 30;
/// A failing table waits for twice as many intervals each time, up to two to this power.
const MAX_DOUBLINGS: u32 = 8;

#[derive(Default)]
pub(super) struct Watch {
    sensed: Option<Sensed>,
    /// Of the table that it last saw.
    pub uuid: Option<Uuid>,
    next_look: DateTime<Utc>,
    /// The schedule has fired, and the table has not had its turn yet.
    is_called: bool,
    pub is_open: bool,
    pub is_running: bool,
    sensing: Backoff,
    acting: Backoff,
}

#[derive(Default)]
struct Backoff {
    failures: u32,
    until: DateTime<Utc>,
}

impl Backoff {
    fn note(&mut self, error: &Error, maintainer: &Maintainer) {
        self.failures = (self.failures + 1).min(MAX_DOUBLINGS);
        let pause = maintainer.config.maintenance.interval.saturating_mul(1 << self.failures);
        self.until = after(maintainer.now(), pause);
        tracing::warn!("{}; trying again in {pause:?}", error.message);
    }
}

impl Watch {
    pub fn forget(&mut self) {
        (self.sensed, self.acting) = (None, Backoff::default());
    }

    pub fn follow_clock(&mut self, policy: &Policy, last_round: DateTime<Utc>, now: DateTime<Utc>) {
        self.is_called |= policy.next_run(last_round).is_some_and(|firing| firing <= now);
        let is_open = policy.is_in_window(now) && (self.is_called || policy.schedule.is_none());
        if std::mem::replace(&mut self.is_open, is_open) != is_open {
            self.sensed = None;
        }
    }

    pub async fn look(
        &mut self,
        maintainer: &Maintainer,
        name: &TableName,
        policies: &Arc<Policies>,
        queried: &HashMap<Uuid, u64>,
    ) {
        if self.is_running || maintainer.now() < self.sensing.until {
            return;
        }
        // Nothing that a panic leaves behind is kept.
        let looked = AssertUnwindSafe(self.try_look(maintainer, name, policies, queried)).catch_unwind().await;
        match looked.unwrap_or_else(|panic| Err(panicked(&*panic).about(name))) {
            Ok(()) => self.sensing = Backoff::default(),
            Err(error) => {
                self.sensed = None;
                self.sensing.note(&error, maintainer);
            }
        }
    }

    async fn try_look(
        &mut self,
        maintainer: &Maintainer,
        name: &TableName,
        policies: &Arc<Policies>,
        queried: &HashMap<Uuid, u64>,
    ) -> Result<()> {
        let now = maintainer.now();
        if let Some(sensed) = &mut self.sensed {
            sensed.queries_awaited =
                sensed.queries_awaited.saturating_sub(queried.get(&sensed.uuid).copied().unwrap_or(0));
        }
        let is_current = match &self.sensed {
            Some(sensed) if now >= sensed.wake_at => false,
            Some(sensed) if sensed.queries_awaited == 0 => false,
            Some(sensed) if now < self.next_look && !queried.contains_key(&sensed.uuid) => return Ok(()),
            Some(sensed) => !maintainer.lake.has_changed(name, &sensed.metadata_location).await?,
            None => false,
        };
        if !is_current {
            let table = maintainer.lake.fresh_table(name).await?;
            self.uuid = Some(table.uuid());
            let mut survey = maintainer.survey(&table, policies, Asker::default()).await?;
            if maintainer.learn(&survey).await? {
                survey = maintainer.survey(&table, policies, Asker::default()).await?;
            }
            self.sensed = Some(maintainer.judge(&survey, self.is_open).await?);
        }
        if let Some(sensed) = &self.sensed {
            self.is_called &= sensed.priority.is_some() || !self.is_open;
            let idle = (now - sensed.changed_at).to_std().unwrap_or_default();
            self.next_look =
                after(now, (idle / 10).min(maintainer.config.maintenance.interval.saturating_mul(LONGEST_REST)));
        }
        Ok(())
    }

    /// None unless the table is to be attended to now.
    pub fn priority(&self, now: DateTime<Utc>) -> Option<f64> {
        self.sensed.as_ref().filter(|_| !self.is_running && now >= self.acting.until)?.priority
    }

    pub fn attended(&mut self, outcome: Result<Sensed>, maintainer: &Maintainer) {
        let before = self.sensed.take();
        self.is_running = false;
        match outcome {
            Ok(mut sensed) => {
                // What a visit left undone without changing the table, such as for a budget, is not tried again at once.
                if before.is_some_and(|before| before.metadata_location == sensed.metadata_location)
                    && sensed.priority.take().is_some()
                {
                    let rest = maintainer.config.maintenance.interval.saturating_mul(LONGEST_REST);
                    sensed.wake_at = sensed.wake_at.min(after(maintainer.now(), rest));
                }
                self.is_called &= !self.is_open;
                (self.sensed, self.next_look, self.acting) = (Some(sensed), DateTime::default(), Backoff::default());
            }
            Err(error) if matches!(error.kind, ErrorKind::Busy | ErrorKind::Cancelled) => {}
            Err(error) => self.acting.note(&error, maintainer),
        }
    }
}
