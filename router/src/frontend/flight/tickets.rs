//! Tickets: issuing, redeeming and cancelling them.
//!
//! A server by itself keeps the statement, and its ticket only names that. Among replicas the ticket holds the whole
//! query, so that any can run it. It needs no signature: it runs under the login and the grants of whoever redeems it, and
//! asks for nothing that they could not have sent as a query.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{Schema, SchemaRef};
use arrow_flight::FlightData;
use bytes::Bytes;
use futures::{StreamExt, stream};
use parking_lot::Mutex;
use prost::Message as _;
use tidegate_engines::Batches;
use tidegate_model::{ErrorKind, Result};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;
use twox_hash::XxHash3_64;
use uuid::Uuid;

use super::login::{Call, Caller, Terms};
use super::parameters::Parameters;
use super::service::{Service, encode_schema};
use super::statement::{Bound, parse_one};
use crate::frontend::{result_type_changed, shutting_down, stalled};
use crate::replicas::Message;
use crate::session::Stop;
use crate::{Canceller, Router};

pub const LIFETIME: Duration = Duration::from_secs(300);

#[derive(Clone, PartialEq, prost::Message)]
struct Ticket {
    #[prost(bytes = "bytes", tag = "1")]
    id: Bytes,
    #[prost(message, optional, tag = "2")]
    query: Option<Query>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Query {
    #[prost(string, tag = "1")]
    user: String,
    /// In seconds since the epoch.
    #[prost(int64, tag = "2")]
    expires_at: i64,
    #[prost(message, required, tag = "3")]
    terms: Terms,
    #[prost(string, tag = "4")]
    sql: String,
    #[prost(message, repeated, tag = "5")]
    parameters: Vec<FlightData>,
    /// A hash of the columns that were announced.
    #[prost(fixed64, tag = "6")]
    columns: u64,
}

/// The tickets whose queries are running: whose each is, and what stops it.
#[derive(Debug, Default)]
pub(crate) struct Redeemed(Mutex<HashMap<Uuid, (String, CancellationToken)>>);

impl Redeemed {
    pub fn cancel(&self, id: Uuid, user: &str) -> bool {
        self.0.lock().get(&id).filter(|(owner, _)| owner == user).inspect(|(_, stop)| stop.cancel()).is_some()
    }
}

/// A query's entry among those.
struct Run {
    id: Uuid,
    router: Arc<Router>,
    stop: CancellationToken,
    shutdown: CancellationToken,
}

impl Run {
    /// Ending a stream quietly would pass off a part of the result as the whole.
    async fn bound<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let stopped = || if self.shutdown.is_cancelled() { shutting_down() } else { Stop::default().error() };
        self.stop.run_until_cancelled(work).await.ok_or_else(stopped)?
    }

    /// Stops the query unless it is dropped in time. A client that does not read holds up only its stream, not the socket.
    fn await_reader(&self, canceller: Canceller) -> AbortOnDropHandle<()> {
        let limits = self.router.limits;
        AbortOnDropHandle::new(tokio::spawn(async move {
            tokio::time::sleep(limits.stall_timeout).await;
            canceller.fail(stalled(&limits));
        }))
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        self.router.redeemed.0.lock().remove(&self.id);
    }
}

fn hash_of(columns: &Schema) -> Result<u64> {
    encode_schema(columns).map(|bytes| XxHash3_64::oneshot(&bytes))
}

impl Service {
    pub fn issue(&self, bound: Bound, columns: &Schema) -> Result<Bytes> {
        let (user, bytes, host) = (bound.user().to_owned(), bound.bytes, self.router.host());
        let ticket = if self.router.state.is_shared() {
            let query = Query {
                user,
                expires_at: (host.clock.now() + LIFETIME).timestamp(),
                sql: bound.statement.text().to_owned(),
                parameters: bound.parameters.messages.to_vec(),
                columns: hash_of(columns)?,
                terms: bound.terms,
            };
            Ticket { id: Bytes::copy_from_slice(host.entropy.uuid().as_bytes()), query: Some(query) }
        } else {
            Ticket { id: self.tickets.add(&user, Arc::new(Mutex::new(Some(bound))), bytes), query: None }
        };
        Ok(ticket.encode_to_vec().into())
    }

    fn read(&self, handle: Bytes) -> Result<(Uuid, Option<Query>)> {
        let ticket = Ticket::decode(handle).map_err(|_| self.tickets.unknown())?;
        let id = Uuid::from_slice(&ticket.id).map_err(|_| self.tickets.unknown())?;
        Ok((id, ticket.query.filter(|_| self.router.state.is_shared())))
    }

    pub async fn redeem(&self, call: &Call, handle: Bytes) -> Result<(SchemaRef, Batches)> {
        let (principal, shutdown) = (self.principal(call).await?, self.endpoint.shutdown.ended.clone());
        let (id, query) = self.read(handle)?;
        let (kept, run) = {
            // Under the lock, so that a cancel finds the query in one place or the other.
            let mut running = self.router.redeemed.0.lock();
            let kept = match &query {
                None => self.tickets.remove(id.as_bytes(), &principal.name)?.lock().take(),
                Some(query) if query.user != principal.name => return Err(self.tickets.not_yours()),
                Some(query) if query.expires_at >= self.router.host().clock.now().timestamp() => None,
                Some(_) => return Err(self.tickets.unknown()),
            };
            if running.contains_key(&id) {
                return Err(ErrorKind::WrongState.error("the ticket is being redeemed already"));
            }
            let stop = shutdown.child_token();
            running.insert(id, (principal.name.clone(), stop.clone()));
            (kept, Run { id, router: self.router.clone(), stop, shutdown })
        };
        let begin = async {
            let bound = match query {
                Some(query) => {
                    let session = self.open_session(principal, &query.terms)?;
                    self.bind_again(Caller { session, options: None, terms: query.terms.clone() }, query).await?
                }
                None => kept.ok_or_else(|| self.tickets.unknown())?,
            };
            bound.read().await
        };
        let (columns, rows, session) = run.bound(Box::pin(begin)).await?;
        let timer = run.await_reader(session.canceller());
        let batches = stream::try_unfold((rows, session, run, timer), async |(mut rows, session, run, timer)| {
            drop(timer);
            let batch = run.bound(async { rows.next().await.transpose() }).await?;
            let timer = run.await_reader(session.canceller());
            Ok(batch.map(|batch| (batch, (rows, session, run, timer))))
        });
        Ok((columns, batches.boxed()))
    }

    async fn bind_again(&self, caller: Caller, query: Query) -> Result<Bound> {
        let parameters = Parameters::receive(stream::iter(query.parameters).map(Ok), &self.router.limits).await?;
        let statement = parse_one(&caller.session, &query.sql)?;
        let bound = Bound::new(caller, statement, &parameters).await?;
        match bound.columns.as_deref().map(hash_of).transpose()? {
            Some(hash) if hash == query.columns => Ok(bound),
            _ => Err(result_type_changed()),
        }
    }

    /// False for a query that has ended. Among replicas, also for one that has not begun.
    pub async fn cancel_ticket(&self, handle: Bytes, user: &str) -> Result<bool> {
        let Ok((id, _)) = self.read(handle) else { return Ok(false) };
        let was_waiting = {
            let _running = self.router.redeemed.0.lock();
            self.tickets.remove(id.as_bytes(), user).is_ok()
        };
        Ok(was_waiting || self.router.deliver(Message::CancelTicket { id, user: user.to_owned() }).await?)
    }
}
