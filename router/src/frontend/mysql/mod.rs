//! MySQL's client/server protocol. The SQL is still PostgreSQL's, but for MySQL's quoting and its own statements.

mod columns;
mod commands;
mod connection;
mod handshake;
mod lexer;
mod packet;
mod parameter;
mod prepared;
mod rows;
mod show;
mod translate;
mod variables;

use std::sync::Arc;

use tidegate_model::Result;
use tokio::net::TcpListener;

use self::connection::Connection;
use self::handshake::Doorway;
use self::packet::Packets;
use super::Endpoint;
use super::wire::{self, Failure, Flow, LOGIN_TIMEOUT, Wire};
use crate::Router;

/// Drivers choose what to send by its number.
const VERSION: &str = concat!("8.0.36-tidegate-", env!("CARGO_PKG_VERSION"));

pub(super) async fn serve(listener: TcpListener, router: Arc<Router>, endpoint: Endpoint) -> Result<()> {
    let doorway = Arc::new(Doorway::new(router.clone(), endpoint.clone())?);
    wire::serve(listener, &router, &endpoint, |wire| serve_client(Packets::new(wire), doorway.clone())).await;
    Ok(())
}

async fn serve_client(mut packets: Packets, doorway: Arc<Doorway>) {
    match converse(&mut packets, &doorway).await {
        Ok(()) => {}
        Err(Failure::Disconnected) => return,
        Err(Failure::Fatal(error) | Failure::Request(error)) => packets.send_error(&error),
    }
    Wire::close(packets.wire).await;
}

async fn converse(packets: &mut Packets, doorway: &Doorway) -> Flow {
    packets.wire.claim_place()?;
    let greeted = tokio::time::timeout(LOGIN_TIMEOUT, doorway.greet(packets)).await;
    let (session, client) = greeted.unwrap_or(Err(Failure::Disconnected))?;
    Connection::new(packets, doorway.router.clone(), session, client.takes_several).run(client.database).await
}
