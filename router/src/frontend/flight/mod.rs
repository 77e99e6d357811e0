//! Arrow Flight SQL.
//!
//! Each call opens a session of its own, from its headers and from what the client's Flight session has kept. A read is
//! planned by `GetFlightInfo` and runs when its ticket is redeemed. A write runs in the call that asks for it and gets no
//! ticket, so it runs once, whether or not the client goes on to fetch a result.

mod actions;
mod calls;
mod handles;
mod ingest;
mod login;
mod metadata;
mod parameters;
mod service;
mod sql_info;
mod statement;
mod status;

use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use futures::StreamExt;
use futures::future::BoxFuture;
use tidegate_model::{Context, ErrorKind, Result};
use tokio::net::TcpListener;
use tonic::transport::Server;

use self::service::Service;
use super::{Endpoint, MAX_MESSAGE_BYTES, Socket};
use crate::Router;

/// Pings find the clients that have vanished without closing their connections.
const PING_INTERVAL: Duration = Duration::from_secs(60);

/// Boxed for the same reason as [`super::postgres::serve`].
pub fn serve(listener: TcpListener, router: Arc<Router>, endpoint: Endpoint) -> BoxFuture<'static, Result<()>> {
    Box::pin(listen(listener, router, endpoint))
}

async fn listen(listener: TcpListener, router: Arc<Router>, endpoint: Endpoint) -> Result<()> {
    let service = FlightServiceServer::new(Service::new(router, endpoint.clone()));
    let server = Server::builder().http2_keepalive_interval(Some(PING_INTERVAL));
    let serving = server.serve_with_incoming_shutdown(
        service.max_decoding_message_size(MAX_MESSAGE_BYTES),
        Socket::accepted(listener, endpoint.tls.as_ref(), "h2")?.map(Ok::<_, std::io::Error>),
        endpoint.closed.cancelled(),
    );
    tokio::select! {
        served = serving => served.context(ErrorKind::Io, "the Flight SQL listener failed"),
        () = endpoint.end_of_grace() => Ok(()),
    }
}
