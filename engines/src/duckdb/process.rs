//! The server's end of one DuckDB process. Dropping it kills the process.

use std::io;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::ipc::reader::StreamReader;
use tempfile::TempDir;
use tidegate_config::EngineSettings;
use tidegate_model::{Context, Error, ErrorKind, Result};
use tokio::io::{AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::time::timeout;

use super::frame::{Frame, Setup, Tag};
use super::{HOST_COMMAND, errors, library};

const START_TIMEOUT: Duration = Duration::from_secs(30);
/// A process closes its pipes a moment before its status can be had.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Process {
    child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    spill_folder: TempDir,
}

impl Process {
    /// Also returns DuckDB's version.
    pub async fn start(settings: &EngineSettings) -> Result<(Self, String)> {
        let mut process = Self::spawn().context(ErrorKind::Unavailable, "cannot start a DuckDB process")?;
        let setup = Setup {
            libraries: library::candidates(settings.library.as_deref()),
            memory_limit: settings.memory_limit.map(|limit| limit.0),
            spill_limit: settings.spill_space().0,
            spill_folder: process.spill_folder.path().to_owned(),
        };
        let setup = serde_json::to_vec(&setup).context(ErrorKind::Config, "DuckDB's settings")?;
        let reply = timeout(START_TIMEOUT, process.ask(Tag::Setup, &setup)).await;
        let reply = reply.context(ErrorKind::Unavailable, "DuckDB did not start")??;
        match reply.tag {
            Tag::Ready => Ok((process, reply.text())),
            Tag::Failed => Err(ErrorKind::Unavailable.error(reply.text()).with_hint(library::HOW_TO_INSTALL)),
            other => Err(out_of_turn(other)),
        }
    }

    fn spawn() -> io::Result<Self> {
        let spill_folder = tempfile::Builder::new().prefix("tidegate-duckdb-").tempdir()?;
        // On Linux this stays the running program even after an upgrade has replaced its file.
        let (running, binary) = (Path::new("/proc/self/exe"), std::env::current_exe()?);
        let mut command = Command::new(if running.exists() { running } else { &binary });
        command.arg(HOST_COMMAND).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        // Ctrl-C is for the server, which lets running queries finish.
        #[cfg(unix)]
        command.arg0(&binary).process_group(0);
        let mut child = command.spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Self { child, input, output: BufReader::with_capacity(64 << 10, output), spill_folder })
    }

    /// If this fails, the query has not begun.
    pub async fn submit(&mut self, sql: &str) -> Result<()> {
        match self.ask(Tag::Query, sql.as_bytes()).await?.tag {
            Tag::Accepted => Ok(()),
            other => Err(out_of_turn(other)),
        }
    }

    /// None only when the process has said that the result is whole.
    pub async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        let frame = self.receive().await?;
        match frame.tag {
            Tag::Rows => {
                let batch = StreamReader::try_new(&frame.body[..], None).and_then(|mut rows| rows.next().transpose());
                let batch = batch.context(ErrorKind::Internal, "cannot decode DuckDB's rows")?;
                batch.map(Some).ok_or_else(|| out_of_turn(Tag::Rows))
            }
            Tag::End => Ok(None),
            Tag::Failed => Err(errors::classify(&frame.text())),
            other => Err(out_of_turn(other)),
        }
    }

    async fn ask(&mut self, tag: Tag, body: &[u8]) -> Result<Frame> {
        match self.input.write_all(&Frame::encode(tag, body)).await {
            Ok(()) => self.receive().await,
            Err(error) => Err(self.lost(error).await),
        }
    }

    async fn receive(&mut self) -> Result<Frame> {
        match Frame::read(&mut self.output).await {
            Ok(frame) => Ok(frame),
            Err(error) => Err(self.lost(error).await),
        }
    }

    async fn lost(&mut self, error: io::Error) -> Error {
        let cause = match timeout(EXIT_TIMEOUT, self.child.wait()).await {
            Ok(Ok(status)) => status.to_string(),
            _ => error.to_string(),
        };
        tracing::warn!("lost a DuckDB process ({cause})");
        ErrorKind::Unavailable
            .error(format!("the DuckDB process ended unexpectedly ({cause})"))
            .with_hint("the next query gets a new process; if the system ran out of memory, lower `memory_limit`")
    }
}

fn out_of_turn(tag: Tag) -> Error {
    ErrorKind::Internal.error(format!("the DuckDB process sent an unexpected {tag:?} frame"))
}
