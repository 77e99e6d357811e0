//! A client's connection, with or without TLS.

use std::io;
use std::net::{IpAddr, Ipv4Addr};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt};
use tidegate_model::Result;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{Instant, Sleep};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::server::TlsStream;
use tokio_util::either::Either;

use super::{Capacity, Place, Tls};

/// Accepting fails when file descriptors run out, and retrying at once would only spin.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// For a connection that has found no place.
const SURPLUS_SILENCE: Duration = Duration::from_secs(5);

pub struct Socket {
    stream: Either<TcpStream, Box<TlsStream<TcpStream>>>,
    pub place: Arc<Place>,
    reading: Patience,
    writing: Patience,
    max_silence: Option<Duration>,
}

/// How long one direction may wait for the client.
struct Patience {
    limit: Option<Duration>,
    waiting: Option<Pin<Box<Sleep>>>,
}

impl Patience {
    fn new(limit: Option<Duration>) -> Self {
        Self { limit, waiting: None }
    }

    fn watch<T>(&mut self, context: &mut Context<'_>, poll: Poll<io::Result<T>>) -> Poll<io::Result<T>> {
        let Some(limit) = self.limit.filter(|_| poll.is_pending()) else {
            self.waiting = None;
            return poll;
        };
        ready!(self.waiting.get_or_insert_with(|| Box::pin(tokio::time::sleep(limit))).as_mut().poll(context));
        Poll::Ready(Err(io::ErrorKind::TimedOut.into()))
    }

    fn begin_anew(&mut self) {
        if let Some((waiting, limit)) = self.waiting.as_mut().zip(self.limit) {
            waiting.as_mut().reset(Instant::now() + limit);
        }
    }
}

impl Socket {
    /// Those that come to a listener, as they are. One that carries no byte for `max_silence` is closed.
    pub(super) fn plain(
        listener: TcpListener,
        capacity: &Capacity,
        max_silence: Option<Duration>,
    ) -> impl Stream<Item = Self> + Send + use<> {
        stream::unfold((listener, capacity.clone()), move |(listener, capacity)| async move {
            loop {
                match listener.accept().await {
                    Ok((socket, _)) => {
                        let Some(place) = capacity.arrive() else { continue };
                        // This fails only on a socket that is already dead, which the first read finds out.
                        socket.set_nodelay(true).ok();
                        let reading = Patience::new(place.claim().map_or(Some(SURPLUS_SILENCE), |()| max_silence));
                        let writing = Patience::new(Some(capacity.limits.stall_timeout));
                        let socket = Self { stream: Either::Left(socket), place, reading, writing, max_silence };
                        return Some((socket, (listener, capacity)));
                    }
                    Err(error) => {
                        tracing::warn!(%error, "cannot accept a connection");
                        tokio::time::sleep(ACCEPT_PAUSE).await;
                    }
                }
            }
        })
    }

    /// For the protocols whose TLS starts at once. A client that stalls in its handshake holds up no other.
    pub fn accepted(
        listener: TcpListener,
        tls: Option<&Tls>,
        protocol: &str,
        capacity: &Capacity,
    ) -> Result<BoxStream<'static, Self>> {
        let sockets = Self::plain(listener, capacity, Some(capacity.limits.idle_timeout));
        let Some(acceptor) = tls.map(|tls| tls.acceptor(Some(protocol))).transpose()? else {
            return Ok(sockets.boxed());
        };
        let handshakes = sockets.map(move |socket| socket.encrypted(acceptor.clone()));
        Ok(handshakes.buffer_unordered(usize::MAX).filter_map(std::future::ready).boxed())
    }

    pub(super) async fn encrypted(self, acceptor: TlsAcceptor) -> Option<Self> {
        let Either::Left(socket) = self.stream else { return None };
        let stream = tokio::time::timeout(HANDSHAKE_TIMEOUT, acceptor.accept(socket)).await.ok()?.ok()?;
        Some(Self { stream: Either::Right(Box::new(stream)), ..self })
    }

    pub(super) fn is_encrypted(&self) -> bool {
        matches!(self.stream, Either::Right(_))
    }

    pub(super) fn tcp(&self) -> &TcpStream {
        match &self.stream {
            Either::Left(socket) => socket,
            Either::Right(stream) => stream.get_ref().0,
        }
    }

    pub fn peer(&self) -> IpAddr {
        self.tcp().peer_addr().map_or(Ipv4Addr::UNSPECIFIED.into(), |address| address.ip())
    }
}

impl tonic::transport::server::Connected for Socket {
    type ConnectInfo = (IpAddr, Arc<Place>);

    fn connect_info(&self) -> Self::ConnectInfo {
        (self.peer(), self.place.clone())
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.place.is_taken() && self.reading.limit != self.max_silence {
            self.reading = Patience::new(self.max_silence);
        }
        let poll = Pin::new(&mut self.stream).poll_read(context, buffer);
        self.reading.watch(context, poll)
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let poll = Pin::new(&mut self.stream).poll_write(context, bytes);
        self.reading.begin_anew();
        self.writing.watch(context, poll)
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        // A flush that has nothing to do is no sign that the client reads.
        match Pin::new(&mut self.stream).poll_flush(context) {
            Poll::Pending => self.writing.watch(context, Poll::Pending),
            done => done,
        }
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}
