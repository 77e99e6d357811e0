//! A shop's click stream: ordered by time, and so scattered by customer.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, RecordBatch, StringArray, TimestampMicrosecondArray};
use rand::rngs::SmallRng;
use rand::{Rng, SeedableRng};
use tidegate_lake::types::UTC;
use tidegate_model::{Context, ErrorKind, Result};

use super::sample_lake::{CUSTOMERS, SIZE};

const KINDS: [&str; 8] = ["view", "view", "view", "view", "search", "search", "add_to_cart", "purchase"];
/// 2025-01-01, in microseconds.
const START: i64 = 1_735_689_600_000_000;
const MICROS_APART: i64 = 250_000;

/// The rows of one commit, counting from 1. They are the same on every run.
pub fn batches(commit: i32) -> Result<Vec<RecordBatch>> {
    let mut random = SmallRng::seed_from_u64(commit as u64);
    let ids = || i64::from(commit - 1) * SIZE.events_per_commit..i64::from(commit) * SIZE.events_per_commit;
    let times = TimestampMicrosecondArray::from_iter_values(ids().map(|id| START + id * MICROS_APART));
    let customers = Int64Array::from_iter_values(ids().map(|_| random.random_range(1..=CUSTOMERS)));
    let kinds: Vec<&str> = ids().map(|_| KINDS[random.random_range(0..KINDS.len())]).collect();
    let pages: Vec<String> = ids().map(|_| format!("/parts/{}", random.random_range(1..=2000))).collect();
    let durations = Int32Array::from_iter_values(ids().map(|_| random.random_range(20..5000)));
    let columns: [(&str, ArrayRef); 6] = [
        ("event_id", Arc::new(Int64Array::from_iter_values(ids()))),
        ("happened_at", Arc::new(times.with_timezone(UTC))),
        ("customer_id", Arc::new(customers)),
        ("kind", Arc::new(StringArray::from(kinds))),
        ("page", Arc::new(StringArray::from(pages))),
        ("duration_ms", Arc::new(durations)),
    ];
    let batch = RecordBatch::try_from_iter_with_nullable(columns.map(|(name, values)| (name, values, true)));
    Ok(vec![batch.context(ErrorKind::Internal, "the event stream")?])
}
