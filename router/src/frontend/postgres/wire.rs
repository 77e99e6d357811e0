//! A client's socket: whole frames in, buffered replies out.

use std::pin::pin;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use futures::FutureExt;
use pgwire::messages::Message;
use pgwire::messages::response::ErrorResponse;
use tidegate_model::{Context, Error, ErrorKind, Result};
use tokio::io::{AsyncReadExt, AsyncWriteExt, Interest, Ready};
use tokio::net::TcpStream;
use tokio_util::sync::CancellationToken;

use crate::Canceller;
use crate::frontend::{MAX_MESSAGE_BYTES, result_type_changed, shutting_down};

/// Replies are sent once this much has gathered, and this much is read ahead while a statement runs.
pub const BUFFER_BYTES: usize = 64 << 10;
const READ_BYTES: usize = 4 << 10;
const MAX_STARTUP_BYTES: usize = 10_000;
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
    socket: TcpStream,
    shutdown: CancellationToken,
    input: BytesMut,
    /// Whole messages, of which `written` bytes have gone out.
    output: Vec<u8>,
    written: usize,
}

impl Wire {
    pub fn new(socket: TcpStream, shutdown: CancellationToken) -> Self {
        // This fails only on a socket that is already dead, which the first read finds out.
        socket.set_nodelay(true).ok();
        Self { socket, shutdown, input: BytesMut::new(), output: Vec::new(), written: 0 }
    }

    /// The body of a message that has no type, as those before the login have none.
    pub async fn read_startup(&mut self) -> Flow<Bytes> {
        self.read_body(MAX_STARTUP_BYTES).await
    }

    pub async fn read(&mut self) -> Flow<(u8, Bytes)> {
        self.fill(1).await?;
        let tag = self.input.get_u8();
        Ok((tag, self.read_body(MAX_MESSAGE_BYTES).await?))
    }

    async fn read_body(&mut self, limit: usize) -> Flow<Bytes> {
        self.fill(4).await?;
        let length = self.input.get_u32() as usize;
        if !(4..=limit).contains(&length) {
            let problem = format!("a message's length must be from 4 to {limit} bytes, not {length}");
            return Err(Failure::Fatal(ErrorKind::Protocol.error(problem)));
        }
        self.fill(length - 4).await?;
        let body = self.input.split_to(length - 4).freeze();
        if length > BUFFER_BYTES {
            // Or the connection would hold on to the memory of its largest message.
            self.input = BytesMut::from(&self.input[..]);
        }
        Ok(body)
    }

    async fn fill(&mut self, length: usize) -> Flow {
        while self.input.len() < length {
            // The client may be waiting for what has gathered before it says more.
            self.flush().await?;
            self.receive().await?;
        }
        Ok(())
    }

    async fn receive(&mut self) -> Flow {
        self.input.reserve(READ_BYTES);
        tokio::select! {
            biased;
            () = self.shutdown.cancelled() => Err(Failure::Fatal(shutting_down())),
            read = self.socket.read_buf(&mut self.input) => match read {
                Ok(1..) => Ok(()),
                _ => Err(Failure::Disconnected),
            },
        }
    }

    /// Waits until the client has gone or the server is stopping.
    pub async fn interruption(&mut self) -> Failure {
        while self.input.len() < BUFFER_BYTES {
            if let Err(failure) = self.receive().await {
                return failure;
            }
        }
        // No more is read ahead, and unread input keeps the socket ready, so there is no event to wait for.
        let is_gone = |ready: std::io::Result<Ready>| ready.ok().is_none_or(Ready::is_read_closed);
        while !self.socket.ready(Interest::READABLE).now_or_never().is_some_and(is_gone) {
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

    pub fn send(&mut self, message: impl Message) -> Result<()> {
        let mut encoded = BytesMut::with_capacity(1 + message.message_length());
        message.encode(&mut encoded).context(ErrorKind::TooLarge, "cannot send a reply")?;
        self.output.extend_from_slice(&encoded);
        Ok(())
    }

    pub fn send_error(&mut self, severity: &str, error: &Error) -> Result<()> {
        let fields = [
            (b'S', Some(severity)),
            (b'V', Some(severity)),
            (b'C', Some(error.kind.sqlstate())),
            (b'M', Some(&error.message)),
            (b'H', error.hint.as_deref()),
            // Drivers that cache statements know by this routine's name that they must prepare again.
            (b'R', (*error == result_type_changed()).then_some("RevalidateCachedQuery")),
        ];
        // A message may quote a value, and a zero byte would end its field early.
        let fields = fields.into_iter().filter_map(|(code, text)| Some((code, text?.replace('\0', "\\0"))));
        self.send(ErrorResponse::new(fields.collect()))
    }

    /// For rows, which are encoded in place.
    pub fn output(&mut self) -> &mut Vec<u8> {
        &mut self.output
    }

    pub async fn flush_if_full(&mut self) -> Flow {
        if self.output.len() < BUFFER_BYTES { Ok(()) } else { self.flush().await }
    }

    pub async fn flush(&mut self) -> Flow {
        while self.written < self.output.len() {
            tokio::select! {
                biased;
                () = self.shutdown.cancelled() => return Err(Failure::Fatal(shutting_down())),
                wrote = self.socket.write(&self.output[self.written..]) => match wrote {
                    Ok(count @ 1..) => self.written += count,
                    _ => return Err(Failure::Disconnected),
                },
            }
        }
        self.written = 0;
        self.output.clear();
        self.output.shrink_to(2 * BUFFER_BYTES);
        Ok(())
    }

    /// Tells the client why the connection ends, if it is still listening.
    pub async fn close_with(mut self, error: &Error) {
        if self.send_error("FATAL", error).is_ok() {
            tokio::time::timeout(FAREWELL_TIMEOUT, self.socket.write_all(&self.output[self.written..])).await.ok();
        }
    }
}
