//! Notices that the config file has changed, or that SIGHUP asks for it to be read again.
//!
//! The file is polled by name and compared by content. That sees a rename over it, a swapped symlink and a network
//! file system alike.

use std::path::PathBuf;
use std::time::Duration;

use tidegate_config::Config;
use tidegate_model::{Context, ErrorKind, Result};
use tokio::signal::unix::{Signal, SignalKind, signal};

/// A change counts once two looks in a row have found it, so that a save in progress is not taken for the file.
const INTERVAL: Duration = Duration::from_millis(500);

pub struct ConfigWatch {
    file: PathBuf,
    hangup: Option<Signal>,
    /// What was last applied or rejected.
    judged: Vec<u8>,
    last_seen: Vec<u8>,
}

pub struct Change {
    /// `file` or `signal`.
    pub trigger: &'static str,
    pub config: Result<Config>,
}

impl ConfigWatch {
    pub fn new(config: &Config) -> Self {
        let text = config.text.expose().as_bytes();
        Self { file: config.file.clone(), hangup: None, judged: text.to_vec(), last_seen: text.to_vec() }
    }

    pub fn with_hangup(self) -> Result<Self> {
        let hangup = signal(SignalKind::hangup()).context(ErrorKind::Io, "cannot listen for SIGHUP")?;
        Ok(Self { hangup: Some(hangup), ..self })
    }

    /// Safe to drop and call again.
    pub async fn next(&mut self) -> Change {
        loop {
            let is_asked = tokio::select! {
                Some(()) = async { self.hangup.as_mut()?.recv().await } => true,
                () = tokio::time::sleep(INTERVAL) => false,
            };
            let read = std::fs::read(&self.file);
            let bytes = match read.context(ErrorKind::Config, format_args!("cannot read {}", self.file.display())) {
                Ok(bytes) => bytes,
                Err(error) if is_asked => return Change { trigger: "signal", config: Err(error) },
                // Editors remove a file, or empty it, on their way to saving it.
                Err(_) => Vec::new(),
            };
            let is_settled = bytes == self.last_seen && !bytes.is_empty();
            self.last_seen = bytes;
            if is_asked || (is_settled && self.last_seen != self.judged) {
                self.judged.clone_from(&self.last_seen);
                let config = Config::decode(&self.judged, &self.file);
                return Change { trigger: if is_asked { "signal" } else { "file" }, config };
            }
        }
    }
}
