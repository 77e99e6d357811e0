//! What the server remembers between calls, under names that cannot be guessed.

use std::time::Duration;

use bytes::Bytes;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tidegate_model::{Error, ErrorKind, Host, Result};

const CAPACITY_BYTES: u64 = 256 << 20;
/// A generous guess at what an entry costs besides its SQL and parameters. It also limits the number of entries.
const ENTRY_BYTES: usize = 16 << 10;

/// Clients need not close what they open, so entries expire, and the least recently used make way for new ones.
pub struct Handles<T> {
    entries: Cache<Bytes, (T, usize)>,
    host: Host,
    what: &'static str,
}

impl<T: Clone + Send + Sync + 'static> Handles<T> {
    pub fn new(what: &'static str, max_idle: Duration, host: Host) -> Self {
        let entries = Cache::builder()
            .max_capacity(CAPACITY_BYTES)
            .weigher(|_, (_, bytes): &(T, usize)| u32::try_from(ENTRY_BYTES + bytes).unwrap_or(u32::MAX))
            .eviction_policy(EvictionPolicy::lru())
            .time_to_idle(max_idle);
        Self { entries: entries.build(), host, what }
    }

    pub fn add(&self, value: T, bytes: usize) -> Bytes {
        let handle = Bytes::copy_from_slice(self.host.entropy.uuid().as_bytes());
        self.entries.insert(handle.clone(), (value, bytes));
        handle
    }

    pub fn replace(&self, handle: &[u8], value: T, bytes: usize) {
        self.entries.insert(Bytes::copy_from_slice(handle), (value, bytes));
    }

    pub fn get(&self, handle: &[u8]) -> Result<T> {
        self.entries.get(handle).map(|(value, _)| value).ok_or_else(|| self.unknown())
    }

    pub fn remove(&self, handle: &[u8]) -> Option<T> {
        self.entries.remove(handle).map(|(value, _)| value)
    }

    pub fn unknown(&self) -> Error {
        ErrorKind::UndefinedStatement.error(format!("the {} is unknown, or no longer valid", self.what))
    }
}
