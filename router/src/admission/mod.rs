//! Admission: statements wait here for a slot, and are woken by the one that frees it.

mod queue;

use std::cmp::Reverse;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::Mutex;
use tidegate_config::{Config, GroupSettings};
use tidegate_model::{ErrorKind, Result};
use tokio::sync::oneshot;

pub(crate) use queue::Load;
use queue::{Claim, Queue, Ticket};

#[derive(Debug, Default)]
pub(crate) struct Admission {
    queue: Mutex<Queue<oneshot::Sender<usize>>>,
    arrivals: AtomicU64,
}

/// A slot in a group and on an engine, or a place in the queue for one. Dropping it gives it up.
pub(crate) struct Slot {
    admission: Arc<Admission>,
    ticket: Ticket,
}

impl Admission {
    pub fn set_limits(&self, config: &Config) {
        self.change(|queue| {
            for (name, group) in &config.groups {
                queue.groups.entry(name.clone()).or_default().capacity = group.max_running.unwrap_or(usize::MAX);
            }
            for (name, engine) in &config.engines {
                queue.engines.entry(name.clone()).or_default().capacity = engine.capacity();
            }
        });
    }

    pub fn load(&self, engine: &str) -> Load {
        self.queue.lock().engines.get(engine).copied().unwrap_or_default()
    }

    pub fn group_load(&self, group: &str) -> Load {
        self.queue.lock().groups.get(group).copied().unwrap_or_default()
    }

    /// A statement keeps its number if it has to queue again for another engine.
    pub fn arrive(&self) -> u64 {
        self.arrivals.fetch_add(1, Ordering::Relaxed)
    }

    /// Waits for a slot on any of the engines, and gives that one's position. None if the group's queue is full.
    pub async fn admit(
        self: &Arc<Self>,
        arrival: u64,
        (name, group): (&str, &GroupSettings),
        engines: Vec<String>,
    ) -> Result<Option<(Slot, usize)>> {
        let ticket = Ticket { priority: Reverse(group.priority), arrival };
        let slot = || Slot { admission: self.clone(), ticket };
        let (owner, woken) = oneshot::channel();
        let claim = Claim { group: name.to_owned(), engines, owner };
        {
            let mut queue = self.queue.lock();
            // Nobody who waits could use room that is free, so this overtakes no one.
            if let Some(position) = queue.room_for(&claim) {
                queue.start(ticket, claim, position);
                return Ok(Some((slot(), position)));
            }
            if queue.groups.get(name).map_or(0, |load| load.queued) >= group.max_queued {
                return Ok(None);
            }
            queue.wait(ticket, claim);
        }
        let slot = slot();
        match tokio::time::timeout(group.queue_timeout, woken).await {
            Ok(Ok(position)) => Ok(Some((slot, position))),
            _ => Err(ErrorKind::TimedOut.error(format!(
                "canceling statement: no slot came free in the queue_timeout of the group \"{name}\" ({:?})",
                group.queue_timeout
            ))),
        }
    }

    fn change(&self, change: impl FnOnce(&mut Queue<oneshot::Sender<usize>>)) {
        let mut queue = self.queue.lock();
        change(&mut queue);
        while let Some((owner, position)) = queue.start_next() {
            // An owner that has just given up is about to drop its slot.
            owner.send(position).ok();
        }
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.admission.change(|queue| queue.leave(self.ticket));
    }
}
