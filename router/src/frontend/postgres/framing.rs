//! Whole messages in and out.

use bytes::{Bytes, BytesMut};
use pgwire::messages::Message;
use pgwire::messages::response::{ErrorResponse, NoticeResponse};
use tidegate_model::{Context, Error, ErrorKind, Result};

use crate::frontend::result_type_changed;
use crate::frontend::wire::{Failure, Flow, Wire};

impl Wire {
    /// The body of a message that has no type, as the first have none.
    pub(super) async fn read_startup(&mut self) -> Flow<Bytes> {
        self.read_frame(0).await.map(|frame| frame.slice(4..))
    }

    /// Safe to drop and call again.
    pub(super) async fn read(&mut self) -> Flow<(u8, Bytes)> {
        self.read_frame(1).await.map(|frame| (frame[0], frame.slice(5..)))
    }

    /// `start` is where its length is.
    async fn read_frame(&mut self, start: usize) -> Flow<Bytes> {
        let length = self.peek(start + 4).await?[start..].iter().fold(0, |sum, byte| sum << 8 | usize::from(*byte));
        let too_short = || Failure::Fatal(ErrorKind::Protocol.error(format!("a message's length cannot be {length}")));
        self.check_length(length.checked_sub(4).ok_or_else(too_short)?)?;
        self.take(start + length).await
    }

    pub(super) fn send(&mut self, message: impl Message) -> Result<()> {
        let mut encoded = BytesMut::with_capacity(1 + message.message_length());
        message.encode(&mut encoded).context(ErrorKind::TooLarge, "cannot send a reply")?;
        self.output.extend_from_slice(&encoded);
        Ok(())
    }

    /// Has the body written in place. If that fails nothing is left of it, as half a message would derail the client.
    pub(super) fn send_with(&mut self, tag: u8, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        let (start, output) = (self.output.len(), &mut self.output);
        output.extend_from_slice(&[tag, 0, 0, 0, 0]);
        let length = write(output).and_then(|()| {
            i32::try_from(output.len() - start - 1).context(ErrorKind::TooLarge, "a row is larger than 2 GiB")
        });
        let length = length.inspect_err(|_| output.truncate(start))?;
        output[start + 1..start + 5].copy_from_slice(&length.to_be_bytes());
        Ok(())
    }

    pub(super) fn send_error(&mut self, severity: &str, error: &Error) -> Result<()> {
        let position = error.position.map(|position| position.to_string());
        let fields = [
            (b'S', Some(severity)),
            (b'V', Some(severity)),
            (b'C', Some(error.kind.sqlstate())),
            (b'M', Some(&error.message)),
            (b'H', error.hint.as_deref()),
            (b'P', position.as_deref()),
            (b'W', error.place.as_deref()),
            // Drivers that cache statements know by this routine's name that they must prepare again.
            (b'R', (*error == result_type_changed()).then_some("RevalidateCachedQuery")),
        ];
        // A message may quote a value, and a zero byte would end its field early.
        let fields = fields.into_iter().filter_map(|(code, text)| Some((code, text?.replace('\0', "\\0")))).collect();
        if severity == "WARNING" {
            self.send(NoticeResponse::new(fields))
        } else {
            self.send(ErrorResponse::new(fields))
        }
    }
}
