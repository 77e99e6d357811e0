//! The protocols that clients speak. A frontend only translates its protocol to calls on a [`crate::Session`].

mod capacity;
mod decimal;
mod endpoint;
pub(crate) mod flight;
pub mod mcp;
mod mysql;
mod postgres;
mod shutdown;
mod socket;
mod tls;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use futures::future::BoxFuture;
use tidegate_config::{Limits, Protocol};
use tidegate_model::{Error, ErrorKind, Result};
use tokio::net::TcpListener;

use crate::Router;

pub use capacity::{Capacity, Place};
pub use endpoint::Endpoint;
pub use shutdown::Shutdown;
pub use socket::Socket;
pub use tls::Tls;

/// How long connections get to end by themselves once the drain has ended.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(3);

/// Boxed, because a future is compiled in the crate that polls it, and the command line's is optimised less.
pub fn serve(
    protocol: Protocol,
    listener: TcpListener,
    router: Arc<Router>,
    endpoint: Endpoint,
) -> BoxFuture<'static, Result<()>> {
    match protocol {
        Protocol::Postgres => Box::pin(postgres::serve(listener, router, endpoint)),
        Protocol::Flight => Box::pin(flight::serve(listener, router, endpoint)),
        Protocol::MySql => Box::pin(mysql::serve(listener, router, endpoint)),
        Protocol::Mcp => Box::pin(async { Err(Error::unsupported("a listener for MCP alone")) }),
    }
}

fn shutting_down() -> Error {
    ErrorKind::ShuttingDown.error("the server is shutting down")
}

fn stalled(limits: &Limits) -> Error {
    ErrorKind::SilentClient
        .error(format!("the client has stalled for {:?}", limits.stall_timeout))
        .under("limits.stall_timeout")
}

fn tls_required() -> Error {
    ErrorKind::InvalidAuthorization.error("the server takes only connections with TLS")
}

fn result_type_changed() -> Error {
    ErrorKind::Unsupported
        .error("the statement's result columns have changed since it was prepared")
        .with_hint("prepare it again")
}

fn several_statements() -> Error {
    ErrorKind::Syntax.error("only one statement can be prepared at a time")
}
