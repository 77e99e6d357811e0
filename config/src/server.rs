//! Settings of the process itself: listeners, the state store, caches and the worker's resources.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use tidegate_model::ByteSize;

use crate::location::absolute_path;
use crate::{DatabaseUrl, Invalid, duration};

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Listen {
    #[serde(deserialize_with = "address")]
    pub postgres: SocketAddr,
    #[serde(deserialize_with = "address")]
    pub flight: SocketAddr,
    #[serde(deserialize_with = "address")]
    pub http: SocketAddr,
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

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct StateSettings {
    pub url: DatabaseUrl,
    #[serde(deserialize_with = "duration::required")]
    pub query_max_age: Duration,
    pub max_queries: u32,
}

impl Default for StateSettings {
    fn default() -> Self {
        Self {
            url: DatabaseUrl::Sqlite(PathBuf::new()),
            query_max_age: Duration::from_secs(30 * 86_400),
            max_queries: 1_000_000,
        }
    }
}

impl StateSettings {
    pub(crate) fn complete(&mut self, folder: &Path, data: &Path) -> Result<(), Invalid> {
        if self.url == Self::default().url {
            self.url = DatabaseUrl::Sqlite(data.join("state.db"));
        }
        self.url.make_absolute(folder);
        match self.url {
            DatabaseUrl::Sqlite(_) => Ok(()),
            DatabaseUrl::Postgres(_) => {
                Err(Invalid::at(&["state", "url"], "a state store on Postgres is not supported yet"))
            }
        }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct CacheSettings {
    /// Zero turns the result cache off.
    pub results: ByteSize,
    /// Zero has every query planned afresh.
    pub plans: ByteSize,
    pub metadata: ByteSize,
    pub footers: ByteSize,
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

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct MaintenanceSettings {
    pub memory_limit: ByteSize,
    pub threads: NonZeroUsize,
    /// Tables that the worker maintains at once. They share `memory_limit`.
    pub concurrency: NonZeroUsize,
    pub spill_dir: PathBuf,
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
