//! The protocols that clients speak. A frontend only translates its protocol to calls on a [`crate::Session`].

mod decimal;
mod endpoint;
pub mod flight;
pub mod mcp;
pub mod mysql;
pub mod postgres;
mod socket;
mod tls;
mod wire;

use std::time::Duration;

use tidegate_model::{Error, ErrorKind};

pub use endpoint::Endpoint;
pub use socket::Socket;
pub use tls::Tls;

/// How long connections get to end by themselves once the server is told to stop.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(3);
const MAX_MESSAGE_BYTES: usize = 64 << 20;

fn shutting_down() -> Error {
    ErrorKind::ShuttingDown.error("the server is shutting down")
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
