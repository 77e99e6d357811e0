//! The server's sockets, all bound before anything is served.

use std::net::SocketAddr;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use serde::Serialize;
use tidegate_config::Listen;
use tidegate_model::{Context, ErrorKind, Result};
use tokio::net::TcpListener;

pub struct Listeners {
    pub postgres: TcpListener,
    pub flight: TcpListener,
    pub http: TcpListener,
    pub mysql: Option<TcpListener>,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct Addresses {
    pub postgres: SocketAddr,
    pub flight: SocketAddr,
    pub http: SocketAddr,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mysql: Option<SocketAddr>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IfTaken {
    Fail,
    UseFreePort,
}

impl Listeners {
    pub async fn bind(listen: &Listen, if_taken: IfTaken) -> Result<Self> {
        Ok(Self {
            postgres: bind("postgres", listen.postgres, if_taken).await?,
            flight: bind("flight", listen.flight, if_taken).await?,
            http: bind("http", listen.http, if_taken).await?,
            mysql: match listen.mysql {
                Some(address) => Some(bind("mysql", address, if_taken).await?),
                None => None,
            },
        })
    }

    /// With the ports that the system chose, where the config says 0.
    pub fn addresses(&self) -> Result<Addresses> {
        let address = |listener: &TcpListener| listener.local_addr().context(ErrorKind::Io, "a listener's address");
        Ok(Addresses {
            postgres: address(&self.postgres)?,
            flight: address(&self.flight)?,
            http: address(&self.http)?,
            mysql: self.mysql.as_ref().map(address).transpose()?,
        })
    }
}

async fn bind(name: &str, address: SocketAddr, if_taken: IfTaken) -> Result<TcpListener> {
    let mut bound = TcpListener::bind(address).await;
    if bound.is_err() && if_taken == IfTaken::UseFreePort {
        bound = TcpListener::bind((address.ip(), 0)).await;
    }
    bound.map_err(|error| {
        let error = ErrorKind::Io.error(format!("the {name} listener cannot bind to {address}: {error}"));
        error.with_hint(format!("Set `{name}` under [listen] to another address."))
    })
}

/// The usual soft limit is 1,024, which is fewer than the connections that are allowed.
pub fn allow_open_files(connections: usize) {
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
    if let Some(files) = getrlimit(Resource::Nofile).current.filter(|files| *files < 2 * connections as u64) {
        tracing::warn!("the process may open only {files} files, which is few for limits.connections = {connections}");
    }
}
