//! A connection of a protocol that takes turns: bytes in, buffered replies out.

use std::net::IpAddr;
use std::pin::pin;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use futures::{FutureExt, StreamExt};
use tidegate_config::Limits;
use tidegate_model::{Error, ErrorKind, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest, Ready};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::{Endpoint, Socket, shutting_down, stalled};
use crate::{Canceller, Router};

/// Replies are sent once this much has gathered, and this much is read ahead while a statement runs.
pub const BUFFER_BYTES: usize = 64 << 10;
pub const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);
/// Of a message before the login. A JWT with many claims fits.
const MAX_LOGIN_BYTES: usize = 64 << 10;
const READ_BYTES: usize = 4 << 10;
const DISCONNECT_CHECK: Duration = Duration::from_millis(500);
const FAREWELL_TIMEOUT: Duration = Duration::from_secs(1);

pub enum Failure {
    /// Reported, and the connection goes on.
    Request(Error),
    /// Reported, and the connection ends.
    Fatal(Error),
    Disconnected,
}

pub type Flow<T = ()> = Result<T, Failure>;

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Request(error)
    }
}

pub struct Wire {
    /// None after a failed TLS handshake.
    socket: Option<Socket>,
    pub limits: Limits,
    draining: CancellationToken,
    shutdown: CancellationToken,
    input: BytesMut,
    /// Not before the login: bytes that came in the clear must never pass for encrypted ones.
    pub reads_ahead: bool,
    /// Whole messages, of which `written` bytes have gone out.
    pub output: Vec<u8>,
    written: usize,
    /// The client may still be sending a message that was refused.
    has_cut_short: bool,
}

/// Gives each connection a task, until the endpoint is closed and its connections have ended.
pub async fn serve<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    router: &Router,
    endpoint: &Endpoint,
    converse: impl Fn(Wire) -> F,
) {
    let _listening = endpoint.shutdown.work.token();
    let (mut sockets, mut connections) = (Socket::plain(listener, &router.connections, None).boxed(), JoinSet::new());
    loop {
        tokio::select! {
            () = endpoint.closed.cancelled() => break,
            Some(_) = connections.join_next() => {}
            socket = sockets.next() => drop(connections.spawn(converse(Wire::new(socket, router.limits, endpoint)))),
        }
    }
    drop(sockets);
    tokio::select! {
        () = async { while connections.join_next().await.is_some() {} } => {}
        () = endpoint.end_of_grace() => {}
    }
    connections.shutdown().await;
}

impl Wire {
    fn new(socket: Option<Socket>, limits: Limits, endpoint: &Endpoint) -> Self {
        let (draining, shutdown) = (endpoint.shutdown.draining.child_token(), endpoint.shutdown.ended.child_token());
        let (input, reads_ahead, output, written, has_cut_short) = Default::default();
        Self { socket, limits, draining, shutdown, input, reads_ahead, output, written, has_cut_short }
    }

    pub fn claim_place(&self) -> Flow {
        Ok(self.socket.as_ref().ok_or(Failure::Disconnected)?.place.claim()?)
    }

    /// For a message whose body is still to come.
    pub fn check_length(&mut self, length: usize) -> Flow {
        let checked = match self.reads_ahead {
            true => self.limits.check_message("a message", length),
            false if length <= MAX_LOGIN_BYTES => Ok(()),
            false => {
                Err(ErrorKind::Protocol.error(format!("a message before the login is over {MAX_LOGIN_BYTES} bytes")))
            }
        };
        self.has_cut_short = checked.is_err();
        checked.map_err(Failure::Fatal)
    }

    /// Waits for the first byte of a request. A connection that `is_at_rest` ends once the server drains.
    pub async fn await_request(&mut self, is_at_rest: bool) -> Flow {
        if !self.input.is_empty() {
            return Ok(());
        }
        self.flush().await?;
        let (draining, limit) = (self.draining.clone(), self.limits.idle_timeout);
        let idle = || ErrorKind::SilentClient.error(format!("the connection has been idle for {limit:?}"));
        tokio::select! {
            biased;
            () = draining.cancelled(), if is_at_rest => Err(Failure::Fatal(shutting_down())),
            received = tokio::time::timeout(limit, self.receive(usize::MAX)) => {
                received.map_err(|_| Failure::Fatal(idle().under("limits.idle_timeout")))?
            }
        }
    }

    pub fn peer(&self) -> Flow<IpAddr> {
        self.socket.as_ref().map(Socket::peer).ok_or(Failure::Disconnected)
    }

    pub fn is_encrypted(&self) -> bool {
        self.socket.as_ref().is_some_and(Socket::is_encrypted)
    }

    /// Whether the client opens with a TLS handshake.
    pub async fn starts_with_tls(&self) -> bool {
        const HANDSHAKE_RECORD: u8 = 0x16;
        let (Some(socket), mut first) = (&self.socket, [0]) else { return false };
        self.shutdown.run_until_cancelled(socket.tcp().peek(&mut first)).await;
        first == [HANDSHAKE_RECORD]
    }

    pub async fn encrypt(&mut self, acceptor: &TlsAcceptor) -> Flow {
        self.flush().await?;
        self.socket = self.socket.take().ok_or(Failure::Disconnected)?.encrypted(acceptor.clone()).await;
        Ok(())
    }

    /// What has arrived and is not yet taken.
    pub fn unread(&self) -> &[u8] {
        &self.input
    }

    /// The next bytes, which stay unread. Safe to drop and call again.
    pub async fn peek(&mut self, length: usize) -> Flow<&[u8]> {
        while self.input.len() < length {
            // The client may be waiting for what has gathered before it says more.
            self.flush().await?;
            let most = if self.reads_ahead { usize::MAX } else { length - self.input.len() };
            let received = tokio::time::timeout(self.limits.stall_timeout, self.receive(most)).await;
            received.map_err(|_| Failure::Fatal(stalled(&self.limits)))??;
        }
        Ok(&self.input[..length])
    }

    pub async fn take(&mut self, length: usize) -> Flow<Bytes> {
        self.peek(length).await?;
        let taken = self.input.split_to(length).freeze();
        if length > 4 * BUFFER_BYTES {
            // Or the connection would hold on to the memory of its largest message.
            self.input = BytesMut::from(&self.input[..]);
        }
        Ok(taken)
    }

    async fn receive(&mut self, most: usize) -> Flow {
        self.input.reserve(READ_BYTES);
        let mut socket = self.socket.as_mut().ok_or(Failure::Disconnected)?.take(most as u64);
        tokio::select! {
            biased;
            () = self.shutdown.cancelled() => Err(Failure::Fatal(shutting_down())),
            read = socket.read_buf(&mut self.input) => match read {
                Ok(1..) => Ok(()),
                _ => Err(Failure::Disconnected),
            },
        }
    }

    /// Waits until the client has gone or the server is stopping.
    pub async fn interruption(&mut self) -> Failure {
        while self.input.len() < BUFFER_BYTES {
            if let Err(failure) = self.receive(usize::MAX).await {
                return failure;
            }
        }
        // No more is read ahead, and unread input keeps the socket ready, so there is no event to wait for.
        let is_gone = |ready: std::io::Result<Ready>| ready.ok().is_none_or(Ready::is_read_closed);
        while let Some(socket) = &self.socket
            && !socket.tcp().ready(Interest::READABLE).now_or_never().is_some_and(is_gone)
        {
            if self.shutdown.run_until_cancelled(tokio::time::sleep(DISCONNECT_CHECK)).await.is_none() {
                return Failure::Fatal(shutting_down());
            }
        }
        Failure::Disconnected
    }

    /// Waits for a session's work. An interruption cancels the work instead of dropping it, so that a write either
    /// cleans up after itself or, if it has committed, is reported as done.
    pub async fn attend<T>(&mut self, canceller: Canceller, work: impl Future<Output = Result<T>>) -> Flow<T> {
        let mut work = pin!(work);
        tokio::select! {
            biased;
            result = &mut work => Ok(result?),
            failure = self.interruption() => {
                canceller.cancel();
                work.await.map_err(|_| failure)
            }
        }
    }

    pub async fn next_batch(&mut self, rows: &mut crate::Rows) -> Flow<Option<arrow::array::RecordBatch>> {
        // The interruption comes first: it may be the reason why the rows have been cancelled.
        tokio::select! {
            biased;
            failure = self.interruption() => Err(failure),
            batch = rows.next() => Ok(batch.transpose()?),
        }
    }

    pub fn is_full(&self) -> bool {
        self.output.len() >= BUFFER_BYTES
    }

    pub async fn flush_if_full(&mut self) -> Flow {
        if self.is_full() { self.flush().await } else { Ok(()) }
    }

    pub async fn flush(&mut self) -> Flow {
        let shutdown = self.shutdown.clone();
        if !self.output.is_empty() {
            shutdown.run_until_cancelled(self.write_out()).await.ok_or_else(|| Failure::Fatal(shutting_down()))??;
        }
        Ok(())
    }

    async fn write_out(&mut self) -> Flow {
        let socket = self.socket.as_mut().ok_or(Failure::Disconnected)?;
        while self.written < self.output.len() {
            let written = socket.write(&self.output[self.written..]).await;
            if written.as_ref().is_err_and(|error| error.kind() == std::io::ErrorKind::TimedOut) {
                tracing::warn!(peer = %socket.peer(), "closed a connection: {}", stalled(&self.limits));
            }
            self.written += written.ok().filter(|count| *count > 0).ok_or(Failure::Disconnected)?;
        }
        socket.flush().await.map_err(|_| Failure::Disconnected)?;
        self.written = 0;
        self.output.clear();
        self.output.shrink_to(2 * BUFFER_BYTES);
        Ok(())
    }

    /// Sends what is left, such as why the connection ends, if the client is still listening.
    pub async fn close(mut self) {
        let farewell = async {
            self.write_out().await.ok()?;
            let socket = self.socket.as_mut()?;
            if self.has_cut_short {
                // A client whose connection ends while it is sending never reads why.
                tokio::io::copy(socket, &mut tokio::io::sink()).await.ok()?;
            }
            socket.shutdown().await.ok()
        };
        tokio::time::timeout(FAREWELL_TIMEOUT, farewell).await.ok();
    }
}
