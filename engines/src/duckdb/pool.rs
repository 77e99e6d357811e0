//! A bounded set of DuckDB processes, kept warm between queries.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use tidegate_model::{ByteSize, Error, ErrorKind, Result};
use tokio::sync::Semaphore;
use tokio::time::{Instant, timeout};

use super::errors;
use super::process::Process;
use crate::Batches;

/// How long a failure to start is believed, so that a missing library costs queries nothing.
const FAILURE_MEMORY: Duration = Duration::from_secs(10);
/// An open cursor holds its process, so a client could otherwise wait for itself for ever.
const QUEUE_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Debug)]
pub(super) struct Pool {
    libraries: Vec<PathBuf>,
    /// For each process.
    memory_limit: Option<ByteSize>,
    size: usize,
    turns: Arc<Semaphore>,
    idle: Mutex<Vec<Process>>,
    last_start: Mutex<Option<Start>>,
    /// Lets one caller find out for all.
    probing: tokio::sync::Mutex<()>,
}

#[derive(Debug)]
enum Start {
    Succeeded { version: String },
    Failed { error: Error, at: Instant },
}

impl Pool {
    pub fn new(libraries: Vec<PathBuf>, memory_limit: Option<ByteSize>) -> Self {
        let size = std::thread::available_parallelism().map_or(1, usize::from).clamp(4, 16);
        Self {
            libraries,
            memory_limit,
            size,
            turns: Arc::new(Semaphore::new(size)),
            idle: Mutex::default(),
            last_start: Mutex::default(),
            probing: tokio::sync::Mutex::default(),
        }
    }

    pub async fn version(&self) -> Result<String> {
        let _probing = self.probing.lock().await;
        match &*self.last_start.lock() {
            Some(Start::Succeeded { version }) => return Ok(version.clone()),
            Some(Start::Failed { error, at }) if at.elapsed() < FAILURE_MEMORY => return Err(error.clone()),
            _ => {}
        }
        let (process, version) = self.start().await?;
        self.keep(process);
        Ok(version)
    }

    /// The stream owns the process until the result ends, so dropping it earlier kills the process.
    pub async fn run(self: Arc<Self>, sql: &str) -> Result<Batches> {
        let Ok(Ok(turn)) = timeout(QUEUE_TIMEOUT, self.turns.clone().acquire_owned()).await else {
            return Err(ErrorKind::NoEngine.error(format!("all {} DuckDB processes are busy", self.size)));
        };
        let process = self.submit(sql).await?;
        let batches = futures::stream::try_unfold((self, process, turn), |(pool, mut process, turn)| async move {
            match process.next_batch().await {
                Ok(Some(batch)) => Ok(Some((batch, (pool, process, turn)))),
                Err(error) if !errors::leaves_process_sound(&error) => Err(error),
                ended => {
                    pool.keep(process);
                    ended.map(|_| None)
                }
            }
        });
        Ok(batches.boxed())
    }

    async fn submit(&self, sql: &str) -> Result<Process> {
        let take_idle = || self.idle.lock().pop();
        while let Some(mut process) = take_idle() {
            if process.submit(sql).await.is_ok() {
                return Ok(process);
            }
        }
        let (mut process, _) = self.start().await?;
        process.submit(sql).await?;
        Ok(process)
    }

    async fn start(&self) -> Result<(Process, String)> {
        let started = Process::start(&self.libraries, self.memory_limit).await;
        *self.last_start.lock() = Some(match &started {
            Ok((_, version)) => Start::Succeeded { version: version.clone() },
            Err(error) => Start::Failed { error: error.clone(), at: Instant::now() },
        });
        started
    }

    fn keep(&self, process: Process) {
        let mut idle = self.idle.lock();
        if idle.len() < self.size {
            idle.push(process);
        }
    }
}
