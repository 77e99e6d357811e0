//! Whether an engine is up, from probes in the background and from the statements that it runs.

use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use tidegate_config::EngineKind;
use tidegate_engines::Engine;
use tidegate_model::{Error, ErrorKind, Host, Result};
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::breaker::Breaker;

const INTERVAL: Duration = Duration::from_secs(5);
const INTERVAL_WHILE_DOWN: Duration = Duration::from_secs(1);
const PROBE_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug)]
pub(crate) struct Monitor {
    name: String,
    kind: EngineKind,
    breaker: Mutex<Breaker>,
    last_probe: watch::Sender<Option<Result<String>>>,
    host: Host,
}

impl Monitor {
    /// Probes for as long as the monitor lives.
    pub fn start(name: &str, kind: EngineKind, engine: Arc<dyn Engine>, host: Host, runtime: &Handle) -> Arc<Self> {
        let last_probe = watch::Sender::new(None);
        let monitor = Arc::new(Self { name: name.to_owned(), kind, breaker: Mutex::default(), last_probe, host });
        runtime.spawn(keep_probing(Arc::downgrade(&monitor), engine));
        monitor
    }

    pub fn breaker(&self) -> Breaker {
        self.breaker.lock().clone()
    }

    /// What the latest probe found. Just after the start, this waits for the first.
    pub async fn version(&self) -> Result<String> {
        let probed = self.last_probe.subscribe().wait_for(Option::is_some).await.ok().and_then(|probe| probe.clone());
        probed.unwrap_or_else(|| Err(ErrorKind::Internal.error("the engine was never probed")))
    }

    pub fn note_answer(&self) {
        self.change(Breaker::note_answer);
    }

    pub fn note_failure(&self, cause: String) {
        // DataFusion is in this process, so what it could not reach was a catalog or a store.
        if self.kind != EngineKind::DataFusion {
            self.change(|breaker| breaker.note_failure(cause, self.host.clock.now()));
        }
    }

    /// None for a probe that got no answer in time, which a busy engine is allowed now and then.
    fn note_probe(&self, probed: Option<Result<String>>) {
        let now = self.host.clock.now();
        let silence = || ErrorKind::Unavailable.error(format!("no answer to a probe in {PROBE_TIMEOUT:?}"));
        self.change(|breaker| match &probed {
            Some(Ok(_)) => breaker.note_good_probe(now),
            Some(Err(error)) => breaker.open(on_one_line(error), now),
            None => breaker.note_failure(silence().message, now),
        });
        self.last_probe.send_replace(Some(probed.unwrap_or_else(|| Err(silence()))));
    }

    fn change(&self, change: impl FnOnce(&mut Breaker)) {
        let mut breaker = self.breaker.lock();
        let was_open = breaker.cause().is_some();
        change(&mut breaker);
        match (was_open, breaker.cause()) {
            (false, Some(cause)) => tracing::info!("engine {} is down: {cause}", self.name),
            (true, None) => tracing::info!("engine {} is back", self.name),
            _ => {}
        }
    }
}

fn on_one_line(error: &Error) -> String {
    error.to_string().replace("\nhint:", ";")
}

async fn keep_probing(monitor: Weak<Monitor>, engine: Arc<dyn Engine>) {
    while let Some(monitor) = monitor.upgrade() {
        monitor.note_probe(tokio::time::timeout(PROBE_TIMEOUT, engine.probe()).await.ok());
        let pause = if monitor.breaker().cause().is_some() { INTERVAL_WHILE_DOWN } else { INTERVAL };
        drop(monitor);
        tokio::time::sleep(pause).await;
    }
}
