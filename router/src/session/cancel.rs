//! Stopping a session's statement from outside it.

use std::sync::Arc;

use parking_lot::Mutex;
use tidegate_model::{Error, ErrorKind};
use tokio_util::sync::CancellationToken;

/// Stops what its session is running now, and nothing that it starts later.
#[derive(Debug, Clone, Default)]
pub struct Canceller(Arc<Mutex<CancellationToken>>);

impl Canceller {
    pub fn cancel(&self) {
        std::mem::take(&mut *self.0.lock()).cancel();
    }

    /// For a statement that starts now.
    pub(super) fn token(&self) -> CancellationToken {
        self.0.lock().child_token()
    }
}

pub(crate) fn cancelled() -> Error {
    ErrorKind::Cancelled.error("canceling statement due to user request")
}
