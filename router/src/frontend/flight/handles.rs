//! What the server remembers between calls, under names that cannot be guessed and that work only for their owner.

use std::time::Duration;

use bytes::Bytes;
use moka::policy::EvictionPolicy;
use moka::sync::Cache;
use tidegate_model::{Error, ErrorKind, Host, Result};

const CAPACITY_BYTES: u64 = 256 << 20;
/// A generous guess at what an entry costs besides its SQL and parameters. It also limits the number of entries.
const ENTRY_BYTES: usize = 16 << 10;

#[derive(Clone)]
struct Entry<T> {
    owner: String,
    value: T,
    bytes: usize,
}

/// Clients need not close what they open, so entries expire, and the least recently used make way for new ones.
pub struct Handles<T> {
    entries: Cache<Bytes, Entry<T>>,
    host: Host,
    what: &'static str,
}

impl<T: Clone + Send + Sync + 'static> Handles<T> {
    pub fn new(what: &'static str, max_idle: Duration, host: Host) -> Self {
        let entries = Cache::builder()
            .max_capacity(CAPACITY_BYTES)
            .weigher(|_, entry: &Entry<T>| u32::try_from(ENTRY_BYTES + entry.bytes).unwrap_or(u32::MAX))
            .eviction_policy(EvictionPolicy::lru())
            .time_to_idle(max_idle);
        Self { entries: entries.build(), host, what }
    }

    pub fn add(&self, owner: &str, value: T, bytes: usize) -> Bytes {
        let handle = Bytes::copy_from_slice(self.host.entropy.uuid().as_bytes());
        self.replace(&handle, owner, value, bytes);
        handle
    }

    pub fn replace(&self, handle: &[u8], owner: &str, value: T, bytes: usize) {
        self.entries.insert(Bytes::copy_from_slice(handle), Entry { owner: owner.to_owned(), value, bytes });
    }

    pub fn get(&self, handle: &[u8], user: &str) -> Result<T> {
        match self.entries.get(handle) {
            Some(entry) if entry.owner == user => Ok(entry.value),
            Some(_) => Err(self.not_yours()),
            None => Err(self.unknown()),
        }
    }

    pub fn remove(&self, handle: &[u8], user: &str) -> Result<T> {
        self.get(handle, user).inspect(|_| self.entries.invalidate(handle))
    }

    pub fn not_yours(&self) -> Error {
        ErrorKind::PermissionDenied.error(format!("the {} is another user's", self.what))
    }

    pub fn unknown(&self) -> Error {
        ErrorKind::UndefinedStatement.error(format!("the {} is unknown, or no longer valid", self.what))
    }
}
