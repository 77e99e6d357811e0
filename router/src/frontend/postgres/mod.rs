//! PostgreSQL's wire protocol, version 3.0.
//!
//! The loop is our own because pgwire's handlers buffer whole results and cannot cancel rows. Requests are decoded here
//! too, because its decoders panic on a malformed frame and let invalid UTF-8 through.

mod authentication;
mod binary;
mod connection;
mod copy;
mod extended;
mod framing;
mod numeric;
mod parameter;
mod request;
mod rows;
mod startup;
mod types;

use std::sync::Arc;

use tidegate_model::Result;
use tokio::net::TcpListener;
use tokio_rustls::TlsAcceptor;

use self::connection::Connection;
use super::Endpoint;
use super::wire::{self, Failure, Flow, LOGIN_TIMEOUT, Wire};
use crate::Router;

pub(super) async fn serve(listener: TcpListener, router: Arc<Router>, endpoint: Endpoint) -> Result<()> {
    let tls = endpoint.tls.as_ref().map(|tls| tls.acceptor(Some("postgresql"))).transpose()?;
    wire::serve(listener, &router, &endpoint, |wire| serve_client(wire, router.clone(), endpoint.clone(), tls.clone()))
        .await;
    Ok(())
}

async fn serve_client(mut wire: Wire, router: Arc<Router>, endpoint: Endpoint, tls: Option<TlsAcceptor>) {
    match converse(&mut wire, &router, &endpoint, tls).await {
        Ok(()) => {}
        Err(Failure::Disconnected) => return,
        Err(Failure::Fatal(error) | Failure::Request(error)) => drop(wire.send_error("FATAL", &error)),
    }
    wire.close().await;
}

async fn converse(wire: &mut Wire, router: &Arc<Router>, endpoint: &Endpoint, tls: Option<TlsAcceptor>) -> Flow {
    let negotiated = tokio::time::timeout(LOGIN_TIMEOUT, startup::negotiate(wire, router, tls)).await;
    let Some(login) = negotiated.unwrap_or(Err(Failure::Disconnected))? else { return Ok(()) };
    let session = router.open_session(endpoint.direct(login))?;
    startup::welcome(wire, &session)?;
    Connection::new(wire, session).run().await
}
