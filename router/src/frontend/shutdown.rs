//! The stages in which a server stops.

use std::time::Duration;

use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

use crate::Router;

const CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// Clones stand for the same.
#[derive(Debug, Clone)]
pub struct Shutdown {
    /// `/readyz` fails, and maintenance stops. Clients notice nothing yet.
    pub announced: CancellationToken,
    /// The SQL listeners close, and so does each connection that has nothing under way.
    pub draining: CancellationToken,
    /// Whatever is still running is stopped.
    pub ended: CancellationToken,
    /// What the drain waits for, besides statements.
    pub work: TaskTracker,
}

impl Shutdown {
    pub fn new(stop: &CancellationToken) -> Self {
        let (draining, ended, work) = Default::default();
        Self { announced: stop.child_token(), draining, ended, work }
    }

    /// Goes through the stages.
    pub async fn drain(&self, router: Option<&Router>) {
        self.announced.cancel();
        if let Some(router) = router {
            tokio::time::sleep(router.limits.drain_delay).await;
            self.draining.cancel();
            self.work.close();
            let finished = async {
                while !(self.work.is_empty() && router.live_queries(1).is_empty()) {
                    tokio::time::sleep(CHECK_INTERVAL).await;
                }
            };
            if tokio::time::timeout(router.limits.drain_timeout, finished).await.is_err() {
                tracing::warn!("limits.drain_timeout has passed, and what is still running is stopped");
            }
        }
        self.ended.cancel();
    }
}
