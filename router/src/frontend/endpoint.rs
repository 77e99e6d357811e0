//! A listener's part in routing, and its life.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{SHUTDOWN_GRACE, Shutdown, Tls};
use crate::Login;

/// Clones stand for the same listener.
#[derive(Debug, Clone)]
pub struct Endpoint {
    /// The group whose own endpoint this is.
    group: Arc<Mutex<Option<String>>>,
    /// If it is set, no client gets by without.
    pub(super) tls: Option<Tls>,
    pub(super) shutdown: Shutdown,
    /// Ends only the listening.
    pub(super) closed: CancellationToken,
}

impl Endpoint {
    pub fn new(shutdown: &Shutdown, tls: Option<Tls>) -> Self {
        Self { group: Arc::default(), tls, shutdown: shutdown.clone(), closed: shutdown.draining.child_token() }
    }

    /// For the sessions that open from now on.
    pub fn assign(&self, group: &str) {
        *self.group.lock() = Some(group.to_owned());
    }

    /// Stops accepting. The clients that are connected carry on.
    pub fn close(&self) {
        self.closed.cancel();
    }

    pub(super) async fn end_of_grace(&self) {
        self.shutdown.ended.cancelled().await;
        tokio::time::sleep(SHUTDOWN_GRACE).await;
    }

    /// Puts the session in the endpoint's group, unless the client names another.
    pub(super) fn direct(&self, mut login: Login) -> Login {
        if let Some(group) = self.group.lock().clone() {
            login.settings.insert(0, ("tidegate.group".to_owned(), group));
        }
        login
    }
}
