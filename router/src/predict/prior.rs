//! How long an engine is expected to take before it has been measured.

use tidegate_config::EngineKind;
use tidegate_model::{ScanSize, Shape};

/// A cluster gains nothing on the first seconds of work, which are too little to spread, and this much on the rest.
const UNSPREAD_SECONDS: f64 = 20.0;
const SPREAD: f64 = 20.0;

/// In seconds.
#[derive(Debug, Clone, Copy)]
pub(super) struct Prior {
    /// What any statement takes.
    pub startup: f64,
    pub total: f64,
}

impl Prior {
    pub fn of(kind: EngineKind, shape: Option<Shape>, size: ScanSize) -> Self {
        let (startup, per_file, bytes_per_second) = match kind {
            EngineKind::DataFusion => (0.002, 0.0005, 400e6),
            EngineKind::DuckDb => (0.006, 0.0005, 450e6),
            EngineKind::Trino => (0.3, 0.005, 100e6),
            EngineKind::Spark => (1.5, 0.01, 80e6),
        };
        let effort = match shape {
            Some(Shape::Lookup) => 0.25,
            Some(Shape::Aggregate) | None => 1.0,
            Some(Shape::FullScan) => 2.0,
            Some(Shape::Join) => 3.0,
        };
        let files = size.files as f64 + size.delete_files as f64;
        let mut work = files * per_file + size.bytes as f64 * effort / bytes_per_second;
        if kind.is_cluster() {
            work = work.min(UNSPREAD_SECONDS + (work - UNSPREAD_SECONDS) / SPREAD);
        }
        Self { startup, total: startup + work }
    }
}
