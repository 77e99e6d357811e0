//! The task that follows one operation on the server: it submits, reattaches, releases, and interrupts.
//!
//! Each call gives a stretch of the responses, and may end or break at any point. The next call takes up after the last
//! response that was read, until one says `ResultComplete`.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use tokio::sync::mpsc;
use tokio::time::{sleep, timeout};

use super::connection::encode;
use super::errors::Fault;
use super::protocol::*;
use super::session::Session;
use crate::remote::{Failure, Patience, Purpose};

/// After this much silence the server is asked whether it is still there.
const SILENCE: Duration = Duration::from_secs(10);
/// Spark ends a call after two minutes, and abandons an operation that has had none for five.
const REATTACH_WHILE_UNREAD: Duration = Duration::from_secs(60);
const RELEASE_EVERY_BYTES: usize = 4 << 20;

pub(super) struct Operation {
    pub session: Arc<Session>,
    pub id: String,
    pub purpose: Purpose,
    pub reader: mpsc::Sender<Result<ExecutePlanResponse, Fault>>,
}

#[derive(Default)]
struct Progress {
    last_response_id: Option<String>,
    unreleased_bytes: usize,
    patience: Patience,
    /// Whether the operation may be running on the server.
    is_live: bool,
}

impl Operation {
    pub async fn run(self, request: Bytes) {
        let mut progress = Progress::default();
        let followed = tokio::select! {
            biased;
            () = self.reader.closed() => Ok(()),
            followed = self.follow(request, &mut progress) => followed,
        };
        let is_answered = progress.last_response_id.is_some() || matches!(followed, Err(Fault::Failed(_)));
        let report = async {
            if let Err(fault) = followed {
                self.reader.send(Err(fault)).await.ok();
            }
        };
        let clean_up = async {
            if progress.is_live {
                self.interrupt(is_answered).await;
            }
            release(self.session.clone(), self.id.clone(), None).await;
        };
        tokio::join!(report, clean_up);
    }

    async fn follow(&self, request: Bytes, progress: &mut Progress) -> Result<(), Fault> {
        progress.is_live = true;
        let mut attached = self.attach("ExecutePlan", request.clone(), progress).await;
        if let Err(Fault::Unconnected(error)) = attached {
            progress.is_live = false;
            return Err(Fault::Failed(Failure::Settled(error)));
        }
        let limit = self.session.connection.access.response_timeout;
        while progress.is_live {
            let (fault, limit) = match attached {
                Ok(()) => {
                    progress.patience = Patience::default();
                    (None, Duration::MAX)
                }
                Err(fault @ Fault::Unconnected(_)) => (Some(fault), Patience::WITHOUT_A_LISTENER),
                Err(fault @ Fault::Broken(_)) => (Some(fault), limit),
                // The request was lost. That of a write could yet arrive.
                Err(fault @ Fault::OperationUnknown(_))
                    if !self.purpose.may_write && progress.last_response_id.is_none() =>
                {
                    (Some(fault), limit)
                }
                Err(fault) => {
                    progress.is_live = !matches!(fault, Fault::SessionGone(_) | Fault::Failed(Failure::Settled(_)));
                    return Err(fault);
                }
            };
            attached = match (progress.patience.wait(limit, None).await, fault) {
                (false, Some(fault)) => return Err(fault),
                (_, Some(Fault::OperationUnknown(_))) => self.attach("ExecutePlan", request.clone(), progress).await,
                _ => self.attach("ReattachExecute", self.reattachment(progress), progress).await,
            };
        }
        Ok(())
    }

    fn reattachment(&self, progress: &Progress) -> Bytes {
        let request = ReattachExecuteRequest {
            operation_id: self.id.clone(),
            last_response_id: progress.last_response_id.clone(),
            observed_session_id: self.session.server_side_id.clone(),
        };
        encode(&self.session.handle, &request)
    }

    /// Passes on the responses of one call.
    async fn attach(&self, method: &str, request: Bytes, progress: &mut Progress) -> Result<(), Fault> {
        let connection = &self.session.connection;
        let call = connection.stream::<ExecutePlanResponse>(method, request, self.purpose);
        let mut responses = self.watched(call, progress).await??;
        while progress.is_live {
            let Ok(Ok(room)) = timeout(REATTACH_WHILE_UNREAD, self.reader.reserve()).await else { break };
            let response = self.watched(responses.message(), progress).await?;
            let response = response.map_err(|status| Fault::of(&status, &connection.access, self.purpose))?;
            let Some(response) = response else { break };
            self.note(&response, progress);
            room.send(Ok(response));
        }
        Ok(())
    }

    fn note(&self, response: &ExecutePlanResponse, progress: &mut Progress) {
        progress.patience = Patience::default();
        progress.is_live = response.result_complete.is_none();
        progress.last_response_id = Some(response.response_id.clone());
        progress.unreleased_bytes += response.arrow_batch.as_ref().map_or(0, |batch| batch.data.len());
        if progress.unreleased_bytes >= RELEASE_EVERY_BYTES {
            progress.unreleased_bytes = 0;
            tokio::spawn(release(self.session.clone(), self.id.clone(), Text::some(&response.response_id)));
        }
    }

    /// A running statement can be silent for hours, and so can a server that has vanished.
    async fn watched<T>(&self, work: impl Future<Output = T>, progress: &mut Progress) -> Result<T, Fault> {
        tokio::select! {
            biased;
            done = work => Ok(done),
            Err(fault) = self.watch(progress) => Err(fault),
        }
    }

    async fn watch(&self, progress: &mut Progress) -> Result<Infallible, Fault> {
        loop {
            sleep(SILENCE.min(self.session.connection.access.response_timeout)).await;
            match self.session.version().await {
                Ok(_) => progress.patience = Patience::default(),
                // Whatever this call met says nothing of whether the statement was sent, or has ended.
                Err(Fault::Unconnected(error)) => return Err(Fault::Broken(error)),
                Err(Fault::Failed(failure)) => return Err(Fault::Failed(Failure::Unsettled(failure.into_error()))),
                Err(fault) => return Err(fault),
            }
        }
    }

    /// An interrupt can overtake the request that it is meant for, unless that has been answered.
    async fn interrupt(&self, is_answered: bool) {
        let request = InterruptRequest { interrupt_type: INTERRUPT_BY_OPERATION_ID, operation_id: self.id.clone() };
        let mut patience = Patience::default();
        loop {
            let is_done = match self.session.call::<InterruptResponse>("Interrupt", &request).await {
                Ok(reply) => is_answered || !reply.interrupted_ids.is_empty(),
                Err(fault) => matches!(fault, Fault::SessionGone(_)),
            };
            if is_done || !patience.wait(self.session.connection.access.response_timeout, None).await {
                return;
            }
        }
    }
}

/// Lets the server forget responses: those up to `until`, or the whole operation. It would in time anyway.
async fn release(session: Arc<Session>, operation_id: String, until: Option<Text>) {
    let request =
        ReleaseExecuteRequest { operation_id, release_all: until.is_none().then_some(Empty {}), release_until: until };
    session.call::<Empty>("ReleaseExecute", &request).await.ok();
}
