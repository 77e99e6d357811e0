//! An engine's capacity and prices, with their defaults by kind.

use std::time::Duration;

use tidegate_model::ByteSize;

use crate::{EngineKind, EngineSettings};

/// What an hour on a cluster costs when the config names no price. Embedded engines are then free, and so cheapest.
const CLUSTER_PRICE_PER_HOUR: f64 = 10.0;
const TIB: f64 = (1u64 << 40) as f64;

impl EngineKind {
    /// Whether it is a server elsewhere, and not a part of this one.
    pub fn is_cluster(self) -> bool {
        matches!(self, Self::Trino | Self::Spark)
    }
}

impl EngineSettings {
    /// How many statements it may run at once.
    pub fn capacity(&self) -> usize {
        self.max_running.unwrap_or_else(|| match self.kind {
            EngineKind::DataFusion => 128,
            // Each takes a process.
            EngineKind::DuckDb => std::thread::available_parallelism().map_or(1, usize::from).clamp(4, 16),
            EngineKind::Trino => 100,
            EngineKind::Spark => 32,
        })
    }

    pub fn spill_space(&self) -> ByteSize {
        self.spill_limit.unwrap_or(ByteSize::mib(100 << 10))
    }

    pub fn cost(&self, time: Duration, bytes: u64) -> f64 {
        let (per_hour, per_tib) = match (self.price_per_hour, self.price_per_tib) {
            (None, None) if self.kind.is_cluster() => (CLUSTER_PRICE_PER_HOUR, 0.0),
            (per_hour, per_tib) => (per_hour.unwrap_or(0.0), per_tib.unwrap_or(0.0)),
        };
        per_hour * (time.as_secs_f64() / 3600.0) + per_tib * (bytes as f64 / TIB)
    }

    /// Whether the two differ only in what routing makes of the engine, so that one that is open can stay so.
    pub fn opens_like(&self, other: &Self) -> bool {
        let Self { max_bytes, max_files, min_health, price_per_hour, price_per_tib, .. } = *other;
        // DuckDB's pool of processes is as large as its capacity.
        let max_running = if self.kind == EngineKind::DuckDb { self.max_running } else { other.max_running };
        *other == Self { max_bytes, max_files, min_health, max_running, price_per_hour, price_per_tib, ..self.clone() }
    }
}
