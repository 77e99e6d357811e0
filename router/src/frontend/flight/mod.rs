//! Arrow Flight SQL.
//!
//! No session outlives its statement: each one is opened from the headers of a call. A read is planned by
//! `GetFlightInfo` and runs when its ticket is redeemed. A write runs in the call that asks for it and gets no ticket,
//! so it runs once, whether or not the client goes on to fetch a result.

mod handles;
mod login;
mod parameters;
mod service;
mod sql_info;
mod statement;
mod status;

use std::sync::Arc;

use arrow_flight::flight_service_server::FlightServiceServer;
use tidegate_model::{Context, ErrorKind, Result};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use self::service::Service;
use super::{MAX_MESSAGE_BYTES, SHUTDOWN_GRACE};
use crate::Router;

pub async fn serve(listener: TcpListener, router: Arc<Router>, shutdown: CancellationToken) -> Result<()> {
    let service = FlightServiceServer::new(Service::new(router, shutdown.clone())?);
    let serving = Server::builder().serve_with_incoming_shutdown(
        service.max_decoding_message_size(MAX_MESSAGE_BYTES),
        TcpIncoming::from(listener).with_nodelay(Some(true)),
        shutdown.cancelled(),
    );
    let grace = async {
        shutdown.cancelled().await;
        tokio::time::sleep(SHUTDOWN_GRACE).await;
    };
    tokio::select! {
        served = serving => served.context(ErrorKind::Io, "the Flight SQL listener failed"),
        () = grace => Ok(()),
    }
}
