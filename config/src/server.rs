//! Settings of the process itself: listeners, the state store, caches and the worker's resources.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};
use tidegate_model::ByteSize;

use crate::location::absolute_path;
use crate::{DatabaseUrl, Invalid, duration};

/// Without [logins](access.md), addresses must be on loopback. Port 0 takes a free port.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Listen {
    /// The address for the Postgres wire protocol.
    #[serde(deserialize_with = "address")]
    pub postgres: SocketAddr,
    /// The address for Arrow Flight SQL.
    #[serde(deserialize_with = "address")]
    pub flight: SocketAddr,
    /// For the [console](console.md), [metrics](monitoring.md), `/healthz`, `/readyz`, [MCP](agents.md), [Trino's
    /// events](workload.md#trinos-events) and the [served catalog](served-catalog.md).
    #[serde(deserialize_with = "address")]
    pub http: SocketAddr,
    /// For MySQL's protocol, which is off without one.
    #[serde(deserialize_with = "some_address")]
    pub mysql: Option<SocketAddr>,
}

impl Default for Listen {
    fn default() -> Self {
        let loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        Self { postgres: loopback(5433), flight: loopback(50051), http: loopback(8480), mysql: None }
    }
}

fn address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SocketAddr, D::Error> {
    let text = String::deserialize(deserializer)?;
    let address = text.trim().replace("localhost:", "127.0.0.1:").parse();
    address.map_err(|_| de::Error::custom(format!("\"{text}\" is not an address and port, such as \"127.0.0.1:5433\"")))
}

pub(crate) fn some_address<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<SocketAddr>, D::Error> {
    address(deserializer).map(Some)
}

impl Listen {
    pub fn addresses(&self) -> impl Iterator<Item = (&'static str, SocketAddr)> + use<> {
        let always = [("postgres", self.postgres), ("flight", self.flight), ("http", self.http)];
        always.into_iter().chain(self.mysql.map(|address| ("mysql", address)))
    }

    pub(crate) fn validate(&self, has_logins: bool) -> Result<(), Invalid> {
        self.addresses().try_for_each(|(key, address)| check_reach(&["listen", key], address, has_logins))
    }
}

pub(crate) fn check_reach(path: &[&str], address: SocketAddr, has_logins: bool) -> Result<(), Invalid> {
    if has_logins || address.ip().is_loopback() {
        return Ok(());
    }
    let problem =
        format!("{address} is beyond loopback, and without [users] or [oidc] listeners bind to loopback only");
    Err(Invalid::at(path, problem))
}

/// The state store holds query telemetry, table health, policy edits, approvals, leases, work in progress and events.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct StateSettings {
    /// A SQLite file, created if missing, or `postgres://user:password@host/database`, which
    /// [replicas](operations.md#replicas) share. By default `"sqlite://.tidegate/state.db"`.
    pub url: DatabaseUrl,
    /// How long telemetry is kept.
    #[serde(deserialize_with = "duration::required")]
    pub query_max_age: Duration,
    /// How many queries are kept, and how many scans of tables in the [workload](workload.md).
    pub max_queries: u32,
    /// How long after a worker's last sign of life another takes its tables over.
    #[serde(deserialize_with = "duration::required")]
    pub lease_term: Duration,
}

impl Default for StateSettings {
    fn default() -> Self {
        Self {
            url: DatabaseUrl::Sqlite(PathBuf::new()),
            query_max_age: Duration::from_secs(30 * 86_400),
            max_queries: 1_000_000,
            lease_term: Duration::from_secs(60),
        }
    }
}

impl StateSettings {
    pub(crate) fn complete(&mut self, folder: &Path, data: &Path) -> Result<(), Invalid> {
        if self.url == Self::default().url {
            self.url = DatabaseUrl::Sqlite(data.join("state.db"));
        }
        self.url.make_absolute(folder);
        if self.lease_term < Duration::from_secs(1) {
            return Err(Invalid::at(&["state", "lease_term"], "must be at least 1s"));
        }
        Ok(())
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CacheSettings {
    /// Memory for the [result cache](routing.md#the-result-cache); `"0B"` turns it off.
    pub results: ByteSize,
    /// Memory for [plans that are kept](routing.md#plans-that-are-kept), by an estimate; `"0B"` has every query planned
    /// afresh.
    pub plans: ByteSize,
    /// Memory for table metadata and manifests.
    pub metadata: ByteSize,
    /// Memory for Parquet footers and page indexes.
    pub footers: ByteSize,
    /// Memory for decoded position deletes and deletion vectors.
    pub deletes: ByteSize,
}

impl Default for CacheSettings {
    fn default() -> Self {
        Self {
            results: ByteSize::mib(256),
            plans: ByteSize::mib(64),
            metadata: ByteSize::mib(256),
            footers: ByteSize::mib(128),
            deletes: ByteSize::mib(128),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct MaintenanceSettings {
    /// Memory for compaction, beyond which it spills to disk; at least 16 MiB.
    pub memory_limit: ByteSize,
    /// Threads for a compaction. By default all cores.
    #[schemars(extend("default" = null))]
    pub threads: NonZeroUsize,
    /// Tables that the worker maintains at once, each with an equal share of the memory.
    pub concurrency: NonZeroUsize,
    /// Where a compaction spills. By default the system's temporary folder.
    #[schemars(extend("default" = null))]
    pub spill_dir: PathBuf,
    /// How much one part of a compaction may spill.
    pub spill_limit: ByteSize,
    /// How often the worker looks at the lake.
    #[serde(deserialize_with = "duration::required")]
    pub interval: Duration,
}

impl Default for MaintenanceSettings {
    fn default() -> Self {
        Self {
            memory_limit: ByteSize::mib(2048),
            threads: std::thread::available_parallelism().unwrap_or(NonZeroUsize::MIN),
            concurrency: NonZeroUsize::MIN.saturating_add(1),
            spill_dir: std::env::temp_dir(),
            spill_limit: ByteSize::mib(256 << 10),
            interval: Duration::from_secs(10),
        }
    }
}

impl MaintenanceSettings {
    pub(crate) fn complete(&mut self, folder: &Path) -> Result<(), Invalid> {
        self.spill_dir = absolute_path(&self.spill_dir, folder);
        if self.memory_limit < ByteSize::mib(16) {
            return Err(Invalid::at(&["maintenance", "memory_limit"], "must be at least 16MiB"));
        }
        if self.interval.is_zero() {
            return Err(Invalid::at(&["maintenance", "interval"], "must be longer than zero"));
        }
        Ok(())
    }
}
