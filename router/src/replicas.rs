//! Reaching what may be on another replica, since a balancer sends a client's second connection anywhere.

use std::sync::{Arc, Weak};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tidegate_model::{Context, ErrorKind, Result};
use tokio::sync::Semaphore;
use uuid::Uuid;

use crate::Router;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
const PATIENCE: Duration = Duration::from_secs(2);
/// A cancel request needs no login, so strangers must not be able to keep the state store busy.
static TURNS: Semaphore = Semaphore::const_new(32);

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Message {
    CancelBySecret {
        process: i32,
        secret: i32,
    },
    CancelAs {
        process: i32,
        user: String,
    },
    CancelQuery {
        id: Uuid,
    },
    CancelTicket {
        id: Uuid,
        user: String,
    },
    /// For all replicas, so none takes it.
    ForgetToken {
        hash: [u8; 32],
    },
}

impl Router {
    /// False if it concerns neither this replica nor any other.
    pub(crate) async fn deliver(&self, message: Message) -> Result<bool> {
        const SUBJECT: &str = "cannot reach the other replicas";
        let is_taken = self.take(&message);
        if is_taken || !self.state.is_shared() {
            return Ok(is_taken);
        }
        let sent = tokio::time::timeout(3 * PATIENCE, async {
            let _turn = TURNS.acquire().await;
            self.state.send_message(&message, PATIENCE).await
        });
        let sent = sent.await.context(ErrorKind::Unavailable, "state store").flatten();
        sent.map_err(|error| error.about(SUBJECT)).inspect_err(|error| tracing::warn!("{error}"))
    }

    fn take(&self, message: &Message) -> bool {
        match message {
            Message::CancelBySecret { process, secret } => self.seats.cancel_by_secret(*process, *secret),
            Message::CancelAs { process, user } => self.seats.cancel_as(*process, user),
            Message::CancelQuery { id } => self.live.cancel(*id),
            Message::CancelTicket { id, user } => self.redeemed.cancel(*id, user),
            Message::ForgetToken { hash } => {
                self.gate.issued.forget(hash);
                false
            }
        }
    }

    pub(crate) fn listen_to_replicas(self: &Arc<Self>) {
        if self.state.is_shared() {
            tokio::spawn(listen(Arc::downgrade(self)));
        }
    }
}

async fn listen(router: Weak<Router>) {
    while let Some(router) = router.upgrade() {
        if let Err(error) = router.state.receive_messages(|message| router.take(&message)).await {
            tracing::debug!("cannot hear from the other replicas: {error}");
        }
        drop(router);
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
