//! The limit on connections. One that is over it is kept for a moment, to be told so or to cancel a query.

use std::sync::{Arc, OnceLock};

use tidegate_config::Limits;
use tidegate_model::{ErrorKind, Result};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// Further ones are closed without a word.
const MOST_SURPLUS: usize = 256;

/// Clones share their places.
#[derive(Debug, Clone)]
pub struct Capacity {
    pub(super) limits: Limits,
    places: Arc<Semaphore>,
    sockets: Arc<Semaphore>,
}

/// One connection's claim, until it is dropped.
#[derive(Debug)]
pub struct Place {
    capacity: Capacity,
    taken: OnceLock<OwnedSemaphorePermit>,
    _socket: OwnedSemaphorePermit,
}

impl Capacity {
    pub fn new(limits: Limits) -> Self {
        let [places, sockets] = [0, MOST_SURPLUS].map(|more| Arc::new(Semaphore::new(limits.connections + more)));
        Self { limits, places, sockets }
    }

    pub(super) fn arrive(&self) -> Option<Arc<Place>> {
        let socket = self.sockets.clone().try_acquire_owned().ok()?;
        Some(Arc::new(Place { capacity: self.clone(), taken: OnceLock::new(), _socket: socket }))
    }
}

impl Place {
    pub(super) fn is_taken(&self) -> bool {
        self.taken.get().is_some()
    }

    /// Succeeds from the first time on that there is room.
    pub fn claim(&self) -> Result<()> {
        if !self.is_taken() {
            let Capacity { limits, places, .. } = &self.capacity;
            let permit = places.clone().try_acquire_owned().map_err(|_| {
                let problem = format!("too many connections: the server takes {}", limits.connections);
                ErrorKind::TooManyConnections.error(problem).under("limits.connections")
            });
            self.taken.set(permit?).ok();
        }
        Ok(())
    }
}
