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
mod tickets;

use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use arrow_flight::flight_service_server::FlightServiceServer;
use futures::StreamExt;
use tidegate_model::{Context, ErrorKind, Result};
use tokio::net::TcpListener;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Server;
use tonic::{Request, Status};

use self::service::Service;
pub(crate) use self::tickets::Redeemed;
use super::{Endpoint, Place, Socket};
use crate::Router;

/// Pings find the clients that have vanished without closing their connections.
const PING_INTERVAL: Duration = Duration::from_secs(60);

pub(super) async fn serve(listener: TcpListener, router: Arc<Router>, endpoint: Endpoint) -> Result<()> {
    let (_listening, limits) = (endpoint.shutdown.work.token(), router.limits);
    let sockets = Socket::accepted(listener, endpoint.tls.as_ref(), "h2", &router.connections)?;
    let service = FlightServiceServer::new(Service::new(router, endpoint.clone()));
    let service = service.max_decoding_message_size(limits.message_size.as_usize());
    let server = Server::builder().http2_keepalive_interval(Some(PING_INTERVAL.min(limits.idle_timeout / 3)));
    let serving = server.serve_with_incoming_shutdown(
        InterceptedService::new(service, claim_place),
        sockets.map(Ok::<_, std::io::Error>),
        endpoint.closed.cancelled(),
    );
    tokio::select! {
        served = serving => served.context(ErrorKind::Io, "the Flight SQL listener failed"),
        () = endpoint.end_of_grace() => Ok(()),
    }
}

fn claim_place(request: Request<()>) -> Result<Request<()>, Status> {
    let connection = request.extensions().get::<(IpAddr, Arc<Place>)>();
    connection.map_or(Ok(()), |(_, place)| place.claim()).map_err(status::status).map(|()| request)
}
