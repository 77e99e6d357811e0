//! DuckDB's processes, kept warm between queries. The router's admission bounds how many run.

use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use parking_lot::Mutex;
use tidegate_config::EngineSettings;
use tidegate_model::{Error, Result};
use tokio::time::Instant;

use super::errors;
use super::process::Process;
use crate::Batches;

/// How long a failure to start is believed, so that a missing library costs queries nothing.
const FAILURE_MEMORY: Duration = Duration::from_secs(10);
const MAX_IDLE: usize = 16;

#[derive(Debug)]
pub(super) struct Pool {
    settings: EngineSettings,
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
    pub fn new(settings: EngineSettings) -> Self {
        Self { settings, idle: Mutex::default(), last_start: Mutex::default(), probing: tokio::sync::Mutex::default() }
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
        let process = self.submit(sql).await?;
        let batches = futures::stream::try_unfold((self, process), |(pool, mut process)| async move {
            match process.next_batch().await {
                Ok(Some(batch)) => Ok(Some((batch, (pool, process)))),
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
        let started = Process::start(&self.settings).await;
        *self.last_start.lock() = Some(match &started {
            Ok((_, version)) => Start::Succeeded { version: version.clone() },
            Err(error) => Start::Failed { error: error.clone(), at: Instant::now() },
        });
        started
    }

    fn keep(&self, process: Process) {
        let mut idle = self.idle.lock();
        if idle.len() < MAX_IDLE {
            idle.push(process);
        }
    }
}
