//! PostgreSQL's wire protocol, version 3.0.
//!
//! The loop is our own because pgwire's handlers buffer whole results and cannot cancel rows. Requests are decoded here
//! too, because its decoders panic on a malformed frame and let invalid UTF-8 through.

mod binary;
mod cancel;
mod connection;
mod cursor;
mod extended;
mod numeric;
mod parameter;
mod request;
mod startup;
mod types;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use tidegate_model::Result;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;

use self::cancel::CancelKeys;
use self::connection::Connection;
use self::wire::{Failure, Flow, Wire};
use super::Endpoint;
use crate::Router;

/// Accepting fails when file descriptors run out, and retrying at once would only spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

pub async fn serve(listener: TcpListener, router: Arc<Router>, endpoint: Endpoint) -> Result<()> {
    let keys = Arc::new(CancelKeys::default());
    let mut connections = JoinSet::new();
    loop {
        tokio::select! {
            () = endpoint.closed.cancelled() => break,
            Some(_) = connections.join_next() => {}
            accepted = listener.accept() => match accepted {
                Ok((socket, _)) => {
                    connections.spawn(serve_client(socket, router.clone(), keys.clone(), endpoint.clone()));
                }
                Err(error) => {
                    tracing::warn!(%error, "cannot accept a Postgres connection");
                    tokio::time::sleep(ACCEPT_PAUSE).await;
                }
            },
        }
    }
    drop(listener);
    tokio::select! {
        () = async { while connections.join_next().await.is_some() {} } => {}
        () = endpoint.end_of_grace() => {}
    }
    connections.shutdown().await;
    Ok(())
}

async fn serve_client(socket: TcpStream, router: Arc<Router>, keys: Arc<CancelKeys>, endpoint: Endpoint) {
    let mut wire = Wire::new(socket, endpoint.shutdown.child_token());
    match converse(&mut wire, &router, &keys, &endpoint).await {
        Ok(()) | Err(Failure::Disconnected) => {}
        Err(Failure::Fatal(error) | Failure::Request(error)) => wire.close_with(&error).await,
    }
}

async fn converse(wire: &mut Wire, router: &Arc<Router>, keys: &CancelKeys, endpoint: &Endpoint) -> Flow {
    let Some(login) = startup::negotiate(wire, keys).await? else { return Ok(()) };
    let session = router.open_session(endpoint.direct(login))?;
    let key = keys.register(session.canceller(), router.host());
    startup::welcome(wire, &key)?;
    Connection::new(wire, session).run().await
}
