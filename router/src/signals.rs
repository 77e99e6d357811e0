//! What a statement leaves in the metrics and the log. Labels are names from the config, and no field holds a literal.

use std::time::Duration;

use metrics::{counter, histogram};
use tidegate_model::ErrorKind;
use tidegate_state::QueryRecord;

/// One that takes longer is logged even if it succeeds.
const SLOW: Duration = Duration::from_secs(10);

pub(crate) fn emit(record: &QueryRecord, failure: Option<ErrorKind>) {
    let outcome = match failure {
        None if record.error.is_none() => "ok",
        None | Some(ErrorKind::Cancelled) => "cancelled",
        Some(ErrorKind::PermissionDenied | ErrorKind::ReadOnly | ErrorKind::OverLimit) => "refused",
        Some(kind) if matches!(kind.sqlstate().get(..2), Some("40" | "53" | "57" | "58" | "72" | "XX")) => "failed",
        Some(_) => "invalid",
    };
    let name = |name: &str| if name.is_empty() { "none" } else { name }.to_owned();
    let (group, engine, protocol) = (name(&record.group), name(&record.engine), record.protocol.clone());
    histogram!("tidegate_query_duration_seconds", "engine" => engine.clone()).record(record.duration);
    if record.routing.engine_time.is_some() {
        histogram!("tidegate_query_queued_seconds", "group" => group.clone()).record(record.routing.queued);
        counter!("tidegate_query_scanned_bytes_total", "engine" => engine.clone()).increment(record.scanned().bytes);
    }
    for passed in &record.routing.passed_over {
        counter!("tidegate_routing_passed_over_total", "engine" => passed.engine.clone()).increment(1);
    }
    counter!("tidegate_queries_total", "protocol" => protocol, "group" => group, "engine" => engine, "outcome" => outcome)
        .increment(1);

    macro_rules! log {
        ($level:ident) => {
            tracing::$level!(
                target: "tidegate_query",
                query_id = %record.id,
                outcome,
                sqlstate = failure.map(ErrorKind::sqlstate),
                user = record.user.as_str(),
                protocol = record.protocol.as_str(),
                group = record.group.as_str(),
                engine = record.engine.as_str(),
                fingerprint = record.fingerprint.as_str(),
                rows = record.rows,
                duration_ms = record.duration.as_millis() as u64,
                "a query ended"
            )
        };
    }
    if failure.is_some() || record.duration > SLOW { log!(info) } else { log!(debug) }
}
