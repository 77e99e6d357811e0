//! The record of one statement, filled in as it goes and queued for the state store however it ends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tidegate_model::Error;
use tidegate_sql::QueryPlan;
use tidegate_state::{QueryRecord, Recorder};

use crate::engines::Member;
use crate::pipeline::Request;

const MAX_TEXT_BYTES: usize = 8192;

pub(crate) struct Trace {
    recorder: Recorder,
    record: QueryRecord,
    fingerprint: u64,
    started: Instant,
    engine: Option<Arc<Member>>,
    is_complete: bool,
}

/// Postgres cannot store a NUL in text.
fn storable(text: &str) -> String {
    text[..text.floor_char_boundary(MAX_TEXT_BYTES)].replace('\0', "\u{fffd}")
}

impl Trace {
    pub fn start(request: &Request) -> Self {
        let fingerprint = request.statement.fingerprint();
        let record = QueryRecord {
            id: request.router.host().entropy.uuid(),
            started_at: request.now,
            duration: Duration::ZERO,
            fingerprint: format!("{fingerprint:016x}"),
            sql: storable(request.statement.text()),
            user: storable(&request.identity.user),
            application: storable(request.settings.application()),
            protocol: request.identity.protocol.to_string(),
            group: String::new(),
            engine: String::new(),
            rows: 0,
            error: None,
            tables: Vec::new(),
        };
        Self {
            recorder: request.router.recorder.clone(),
            record,
            fingerprint,
            started: Instant::now(),
            engine: None,
            is_complete: false,
        }
    }

    pub fn note_plan(&mut self, plan: &QueryPlan) {
        self.record.tables = plan.scans.iter().map(|scan| scan.access.clone()).collect();
    }

    pub fn note_route(&mut self, group: &str, engine: Arc<Member>) {
        engine.note_start();
        (self.record.group, self.record.engine) = (group.to_owned(), engine.name.clone());
        self.engine = Some(engine);
    }

    pub fn note_rows(&mut self, count: usize) {
        self.record.rows += count as u64;
    }

    pub fn succeed(mut self) {
        self.is_complete = true;
    }

    /// Passes the error on.
    pub fn fail(mut self, error: Error) -> Error {
        self.record.error = Some(storable(&format!("{}: {}", error.kind.sqlstate(), error.message)));
        error
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        self.record.duration = self.started.elapsed();
        if let Some(engine) = &self.engine {
            engine.note_end(self.fingerprint, self.is_complete.then_some(self.record.duration));
        }
        if !self.is_complete {
            self.record.error.get_or_insert_with(|| "the client did not read to the end".into());
        }
        self.recorder.record(self.record.clone());
    }
}
