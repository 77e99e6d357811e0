//! Packets, their fields, and the replies that are no results.

use bytes::{BufMut, Bytes};
use tidegate_model::{Context, Error, ErrorKind, Result};

use crate::frontend::wire::{Flow, Wire};

/// A packet of this length goes on in the next.
const FULL: usize = 0xff_ffff;

pub const IN_TRANSACTION: u16 = 1;
pub const AUTOCOMMIT: u16 = 2;
pub const MORE_RESULTS: u16 = 8;
pub const CURSOR_EXISTS: u16 = 0x40;
pub const LAST_ROW_SENT: u16 = 0x80;

pub struct Packets {
    pub wire: Wire,
    sequence: u8,
}

impl Packets {
    pub fn new(wire: Wire) -> Self {
        Self { wire, sequence: 0 }
    }

    pub async fn read(&mut self) -> Flow<Bytes> {
        let mut whole = Vec::new();
        loop {
            let header = self.wire.take(4).await?;
            let length = u32::from_le_bytes([header[0], header[1], header[2], 0]) as usize;
            self.sequence = header[3].wrapping_add(1);
            self.wire.check_length(whole.len() + length)?;
            whole.extend_from_slice(&self.wire.take(length).await?);
            if length < FULL {
                return Ok(whole.into());
            }
        }
    }

    /// Has the body written in place. If that fails, nothing is left of it.
    pub fn try_send(&mut self, write: impl FnOnce(&mut Vec<u8>) -> Result<()>) -> Result<()> {
        let output = &mut self.wire.output;
        let mut start = output.len();
        output.put_u32(0);
        write(output).inspect_err(|_| output.truncate(start))?;
        loop {
            let length = FULL.min(output.len() - start - 4);
            output[start..start + 4].copy_from_slice(&(length as u32 | u32::from(self.sequence) << 24).to_le_bytes());
            self.sequence = self.sequence.wrapping_add(1);
            if length < FULL {
                return Ok(());
            }
            start += 4 + FULL;
            output.splice(start..start, [0; 4]);
        }
    }

    pub fn send(&mut self, write: impl FnOnce(&mut Vec<u8>)) {
        let infallible = |output: &mut Vec<u8>| {
            write(output);
            Ok(())
        };
        self.try_send(infallible).ok();
    }

    pub fn send_ok(&mut self, rows: u64, status: u16) {
        self.send(|output| {
            output.push(0);
            put_count(output, rows);
            output.push(0);
            output.put_u32_le(status.into());
        });
    }

    pub fn send_eof(&mut self, status: u16) {
        self.send(|output| output.extend([0xfe, 0, 0].into_iter().chain(status.to_le_bytes())));
    }

    /// Drivers choose their exception by MySQL's number. Where it has none that fits, the SQLSTATE is PostgreSQL's.
    pub fn send_error(&mut self, error: &Error) {
        use ErrorKind::*;
        let (number, state) = match error.kind {
            LoginRefused | InvalidAuthorization => (1045, "28000"),
            TooManyLogins => (1226, "42000"),
            TooManyConnections => (1040, "08004"),
            SilentClient => (4031, "HY000"),
            PermissionDenied => (1142, "42000"),
            UndefinedCatalog | UndefinedNamespace => (1049, "42000"),
            UndefinedTable => (1146, "42S02"),
            UndefinedColumn => (1054, "42S22"),
            UndefinedFunction => (1305, "42000"),
            UndefinedStatement => (1243, "HY000"),
            DuplicateNamespace => (1007, "HY000"),
            DuplicateTable => (1050, "42S01"),
            Syntax => (1064, "42000"),
            Unsupported => (1235, "42000"),
            NotNull => (1048, "23000"),
            DivisionByZero => (1365, "22012"),
            OutOfRange => (1264, "22003"),
            ReadOnly => (1792, "25006"),
            Conflict => (1213, "40001"),
            Cancelled => (1317, "70100"),
            TimedOut => (3024, "HY000"),
            ShuttingDown => (1053, "08S01"),
            other => (1105, other.sqlstate()),
        };
        self.send(|output| {
            output.push(0xff);
            output.put_u16_le(number);
            output.put_slice(format!("#{state}{error}").as_bytes());
        });
    }
}

pub fn put_count(output: &mut Vec<u8>, count: u64) {
    let (mark, width) = match count {
        ..251 => return output.push(count as u8),
        251..0x1_0000 => (0xfc, 2),
        0x1_0000..0x100_0000 => (0xfd, 3),
        _ => (0xfe, 8),
    };
    output.push(mark);
    output.put_uint_le(count, width);
}

/// Puts what `write` appends behind its length.
pub fn put_counted<T>(output: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
    let start = output.len();
    output.push(0);
    let outcome = write(output);
    match output.len() - start - 1 {
        short @ ..251 => output[start] = short as u8,
        long => {
            let mut count = Vec::new();
            put_count(&mut count, long as u64);
            output.splice(start..=start, count);
        }
    }
    outcome
}

pub fn utf8(bytes: &[u8]) -> Result<&str> {
    str::from_utf8(bytes).context(ErrorKind::InvalidEncoding, "text must be UTF-8")
}

/// Reads a packet's fields, and never past its end.
pub struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, length: usize) -> Result<&'a [u8]> {
        self.0.split_off(..length).ok_or_else(|| ErrorKind::Protocol.error("malformed packet: it ends too soon"))
    }

    pub fn integer(&mut self, width: usize) -> Result<u64> {
        Ok(self.take(width)?.iter().rfold(0, |sum, byte| sum << 8 | u64::from(*byte)))
    }

    pub fn counted(&mut self) -> Result<&'a [u8]> {
        let length = match self.integer(1)? {
            0xfc => self.integer(2)?,
            0xfd => self.integer(3)?,
            0xfe => self.integer(8)?,
            short => short,
        };
        self.take(length as usize)
    }

    /// Up to a zero byte, or to the end.
    pub fn terminated(&mut self) -> Result<&'a str> {
        let text = self.take(self.0.iter().position(|byte| *byte == 0).unwrap_or(self.0.len()))?;
        self.0.split_off_first();
        utf8(text)
    }
}
