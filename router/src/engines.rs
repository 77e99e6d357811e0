//! The configured engines, with their load and their recent speed.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use tidegate_config::{Config, EngineKind, EngineSettings};
use tidegate_engines::{Embedded, Engine};
use tidegate_model::Result;

const REMEMBERED_SHAPES: u64 = 10_000;
/// After this, an engine gets another try at a shape: the tables may have changed.
const LATENCY_MEMORY: Duration = Duration::from_secs(600);

#[derive(Debug)]
pub struct EngineStatus {
    pub name: String,
    pub kind: EngineKind,
    pub version: Result<String>,
}

#[derive(Debug)]
pub(crate) struct Engines {
    pub by_name: BTreeMap<String, Arc<Member>>,
    /// Runs writes and tidegate's own views, whatever the group.
    pub embedded: Embedded,
    pub embedded_member: Arc<Member>,
}

#[derive(Debug)]
pub(crate) struct Member {
    pub name: String,
    pub settings: EngineSettings,
    pub engine: Arc<dyn Engine>,
    running: AtomicUsize,
    latencies: moka::sync::Cache<u64, Duration>,
}

impl Engines {
    pub fn open(config: &Config) -> Result<Self> {
        let fallback = ("datafusion".to_owned(), EngineSettings::unlimited(EngineKind::DataFusion));
        let configured = config.engines.iter().find(|(_, settings)| settings.kind == EngineKind::DataFusion);
        let (embedded_name, settings) = configured.unwrap_or((&fallback.0, &fallback.1));
        let embedded = Embedded::new(settings)?;
        let embedded_member = Member::new(embedded_name, settings, Arc::new(embedded.clone()));
        let mut by_name = BTreeMap::new();
        for (name, settings) in &config.engines {
            let member = match configured {
                Some((embedded_name, _)) if embedded_name == name => embedded_member.clone(),
                _ => Member::new(name, settings, tidegate_engines::open(settings)?),
            };
            by_name.insert(name.clone(), member);
        }
        Ok(Self { by_name, embedded, embedded_member })
    }

    pub async fn statuses(&self) -> Vec<EngineStatus> {
        let mut statuses = Vec::new();
        for member in self.by_name.values() {
            statuses.push(EngineStatus {
                name: member.name.clone(),
                kind: member.settings.kind,
                version: member.engine.probe().await,
            });
        }
        statuses
    }
}

impl Member {
    fn new(name: &str, settings: &EngineSettings, engine: Arc<dyn Engine>) -> Arc<Self> {
        let latencies =
            moka::sync::Cache::builder().max_capacity(REMEMBERED_SHAPES).time_to_live(LATENCY_MEMORY).build();
        Arc::new(Self {
            name: name.to_owned(),
            settings: settings.clone(),
            engine,
            running: AtomicUsize::new(0),
            latencies,
        })
    }

    pub fn running(&self) -> usize {
        self.running.load(Ordering::Relaxed)
    }

    pub fn latency(&self, fingerprint: u64) -> Option<Duration> {
        self.latencies.get(&fingerprint)
    }

    pub fn note_start(&self) {
        self.running.fetch_add(1, Ordering::Relaxed);
    }

    /// `took` is None for a query that failed or was abandoned.
    pub fn note_end(&self, fingerprint: u64, took: Option<Duration>) {
        self.running.fetch_sub(1, Ordering::Relaxed);
        if let Some(took) = took {
            self.latencies.insert(fingerprint, self.latency(fingerprint).map_or(took, |usual| (usual + took) / 2));
        }
    }
}
