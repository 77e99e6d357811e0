//! What the server and a DuckDB process say to each other: a tag byte, a length, and that many bytes.
//!
//! ```text
//! server:  Setup                   Query                               Query …
//! process:       Ready | Failed          Accepted Rows* (End | Failed)
//! ```

use std::io::{self, Read};
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Tag {
    /// A [`Setup`] as JSON.
    Setup,
    /// DuckDB's version.
    Ready,
    Query,
    /// Tells a process that died of this query from one that was dead before.
    Accepted,
    /// A whole Arrow IPC stream of one batch.
    Rows,
    End,
    /// The error's text.
    Failed,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Setup {
    pub libraries: Vec<PathBuf>,
    pub memory_limit: Option<u64>,
    pub spill_limit: u64,
    pub spill_folder: PathBuf,
}

const HEADER_BYTES: usize = 9;

pub(super) struct Frame {
    pub tag: Tag,
    pub body: Vec<u8>,
}

impl Frame {
    pub fn encode(tag: Tag, body: &[u8]) -> Vec<u8> {
        [&[tag as u8], &(body.len() as u64).to_le_bytes()[..], body].concat()
    }

    pub fn read_blocking(input: &mut impl Read) -> io::Result<Self> {
        let (mut header, mut body) = ([0; HEADER_BYTES], Vec::new());
        input.read_exact(&mut header)?;
        let (tag, length) = parse_header(header)?;
        input.take(length).read_to_end(&mut body)?;
        Self::whole(tag, body, length)
    }

    pub async fn read(input: &mut (impl AsyncRead + Unpin)) -> io::Result<Self> {
        let mut header = [0; HEADER_BYTES];
        input.read_exact(&mut header).await?;
        let (tag, length) = parse_header(header)?;
        let mut body = Vec::with_capacity(length.min(1 << 20) as usize);
        input.take(length).read_to_end(&mut body).await?;
        Self::whole(tag, body, length)
    }

    fn whole(tag: Tag, body: Vec<u8>, length: u64) -> io::Result<Self> {
        if body.len() as u64 == length { Ok(Self { tag, body }) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }
}

fn parse_header([tag, length @ ..]: [u8; HEADER_BYTES]) -> io::Result<(Tag, u64)> {
    let tags = [Tag::Setup, Tag::Ready, Tag::Query, Tag::Accepted, Tag::Rows, Tag::End, Tag::Failed];
    let tag = tags.into_iter().find(|known| *known as u8 == tag).ok_or(io::ErrorKind::InvalidData)?;
    Ok((tag, u64::from_le_bytes(length)))
}
