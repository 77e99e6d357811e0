//! Tells what comes again from what comes once, which is not worth keeping.

use std::hash::{BuildHasher, Hash, RandomState};
use std::sync::atomic::{AtomicU64, Ordering};

const PLACES: usize = 4096;

#[derive(Debug)]
pub(super) struct Sightings {
    hasher: RandomState,
    latest: Box<[AtomicU64]>,
}

impl Default for Sightings {
    fn default() -> Self {
        Self { hasher: RandomState::new(), latest: (0..PLACES).map(|_| AtomicU64::new(0)).collect() }
    }
}

impl Sightings {
    /// Notes it, and says whether it has been seen lately.
    pub fn is_back(&self, key: &impl Hash) -> bool {
        let hash = self.hasher.hash_one(key);
        self.latest[hash as usize % PLACES].swap(hash, Ordering::Relaxed) == hash
    }
}
