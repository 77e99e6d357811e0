//! The router's sockets, with or without TLS, as axum takes them.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::connect_info::Connected;
use axum::serve::IncomingStream;
use futures::StreamExt;
use futures::stream::BoxStream;
use tidegate_router::frontend::{Place, Socket};

pub(crate) struct Listener(pub BoxStream<'static, Socket>);

#[derive(Debug, Clone)]
pub(crate) struct Peer(pub IpAddr, pub Arc<Place>);

impl axum::serve::Listener for Listener {
    type Io = Socket;
    type Addr = Peer;

    async fn accept(&mut self) -> (Socket, Peer) {
        let Some(socket) = self.0.next().await else { return std::future::pending().await };
        let peer = Peer(socket.peer(), socket.place.clone());
        (socket, peer)
    }

    fn local_addr(&self) -> std::io::Result<Peer> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

impl Connected<IncomingStream<'_, Listener>> for Peer {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        stream.remote_addr().clone()
    }
}
