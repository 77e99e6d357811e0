//! The record of one statement, filled in as it goes and queued for the state store however it ends.

use std::sync::Arc;
use std::time::Duration;

use tidegate_config::{Dialect, EngineSettings};
use tidegate_engines::Caller;
use tidegate_model::{Error, ErrorKind, Result, TableAccess};
use tidegate_sql::{Command, QueryPlan, Statement};
use tidegate_state::{PassedOver, QueryRecord, Recorder, RoutingRecord};
use uuid::Uuid;

use crate::dispatch::Meter;
use crate::engines::Member;
use crate::live::{Listed, Phase};
use crate::native::Text;
use crate::pipeline::Request;
use crate::route::{GroupChoice, Route, TableEstimate};
use crate::signals;

const MAX_TEXT_BYTES: usize = 8192;
/// Generated SQL is several times as long as what it stands for.
const MAX_SENT_BYTES: usize = 32 << 10;

pub(crate) struct Trace {
    /// None if it is not to be recorded.
    recorder: Option<Recorder>,
    live: Listed,
    pub queued: Meter,
    /// Of the last engine that ran the statement.
    run: Option<(Meter, Arc<EngineSettings>)>,
    is_complete: bool,
    failure: Option<ErrorKind>,
}

/// Postgres cannot store a NUL in text.
fn cut(text: &str, max_bytes: usize) -> String {
    text[..text.floor_char_boundary(max_bytes)].replace('\0', "\u{fffd}")
}

pub(crate) fn storable(text: &str) -> String {
    cut(text, MAX_TEXT_BYTES)
}

/// Ids that grow with time go to the end of the store's index, where random ones would touch all of it.
fn ordered_id(request: &Request) -> Uuid {
    let [_, _, _, _, _, _, random @ ..] = request.router.host().entropy.uuid().into_bytes();
    uuid::Builder::from_unix_timestamp_millis(request.now.timestamp_millis() as u64, &random).into_uuid()
}

impl Trace {
    pub fn start(request: &Request) -> Self {
        let routing = RoutingRecord {
            catalog: request.identity.catalog.clone(),
            is_native: request.is_native(),
            search_path: storable(request.settings.value("search_path")),
            ..RoutingRecord::default()
        };
        let mut record = QueryRecord {
            id: ordered_id(request),
            started_at: request.now,
            duration: Duration::ZERO,
            fingerprint: format!("{:016x}", request.statement.fingerprint()),
            sql: storable(request.statement.text()),
            user: storable(&request.identity.principal.name),
            application: storable(request.settings.application()),
            protocol: request.identity.protocol.to_string(),
            group: String::new(),
            engine: String::new(),
            rows: 0,
            error: None,
            tables: Vec::new(),
            routing,
        };
        let (recorder, queued) = (Some(request.router.recorder.clone()), Meter::default());
        // Native text may be about any table.
        let hides_literals = request.is_native() && !request.router.policies.in_force().keeps_all_literals();
        if hides_literals {
            record.sql = storable(&text_without_literals(&request.statement));
        }
        let live = request.router.live.list(record, hides_literals, request.stop.clone());
        Self { recorder, live, queued, run: None, is_complete: false, failure: None }
    }

    pub fn discard(mut self) {
        self.recorder = None;
    }

    pub fn caller(&self) -> Caller {
        let record = &self.live.lock().record;
        Caller { user: record.user.clone(), query_id: record.id.to_string() }
    }

    pub fn note_plan(&mut self, request: &Request, plan: &QueryPlan) {
        self.live.lock().record.routing.planning = Some(self.live.age());
        self.note_accesses(request, plan.scans.iter().map(|scan| scan.access.clone()).collect());
    }

    pub fn note_accesses(&mut self, request: &Request, mut accesses: Vec<TableAccess>) {
        let mut live = self.live.lock();
        if request.router.hide_literals(&mut accesses) {
            live.hides_literals = true;
            live.record.sql = storable(&text_without_literals(&request.statement));
        }
        live.record.tables = accesses;
    }

    pub fn note_phase(&self, phase: Phase) {
        self.live.lock().phase = phase;
    }

    /// Gives the meter for this run.
    pub fn note_start(&mut self, member: &Member) -> Meter {
        self.run.insert((Meter::default(), member.settings.clone())).0.clone()
    }

    pub fn note_route(&mut self, route: &Route) {
        let (facts, taken) = (&route.facts, route.taken());
        let record = &mut self.live.lock().record;
        (record.group, record.engine) = (route.group.clone(), route.engine.clone().unwrap_or_default());
        let passed_over = route.engines.iter().filter(|verdict| !verdict.taken);
        record.routing = RoutingRecord {
            statement: Some(facts.statement),
            shape: facts.shape,
            targets: facts.targets.clone(),
            health: facts.tables.iter().map(TableEstimate::health).collect(),
            session_group: facts.client.group.clone(),
            session_engine: facts.client.engine.clone(),
            is_internal: facts.is_internal,
            rule: match &route.rule {
                GroupChoice::Rule { number, when } => Some(format!("{number} ({when})")),
                GroupChoice::Session | GroupChoice::NoRule => None,
            },
            passed_over: passed_over
                .map(|it| PassedOver {
                    engine: it.engine.clone(),
                    reason: storable(&it.reason),
                    is_unable: it.is_unable,
                })
                .collect(),
            reason: taken.map(|verdict| verdict.reason.clone()),
            sent_sql: route.sql.as_deref().map(|sql| cut(sql, MAX_SENT_BYTES)),
            predicted: taken.map(|verdict| verdict.offer.time()),
            cost: route.cached.then_some(0.0),
            is_cached: route.cached,
            ..std::mem::take(&mut record.routing)
        };
    }

    pub fn note_rows(&mut self, count: usize) {
        self.live.lock().record.rows += count as u64;
    }

    pub fn succeed(mut self) {
        self.is_complete = true;
    }

    /// Passes the error on.
    pub fn fail(mut self, error: Error) -> Error {
        self.failure = Some(error.kind);
        self.live.lock().record.error = Some(storable(&format!("{}: {}", error.kind.sqlstate(), error.message)));
        error
    }

    pub fn end<T>(self, result: Result<T>) -> Result<T> {
        match result {
            Ok(value) => {
                self.succeed();
                Ok(value)
            }
            Err(error) => Err(self.fail(error)),
        }
    }
}

/// Of native text only the first words, since each dialect has its own ways to write a literal.
pub(crate) fn text_without_literals(statement: &Statement) -> String {
    match statement.command() {
        Command::Native => format!("{} …", Text::of(statement.text(), Dialect::Trino).tag()),
        _ => tidegate_sql::without_literals(statement.text()),
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        let Some(recorder) = &self.recorder else { return };
        let mut record = self.live.record();
        record.routing.queued = self.queued.read();
        if let Some((meter, engine)) = &self.run {
            record.routing.is_on_cluster = engine.kind.is_cluster();
            record.routing.engine_time = Some(meter.read());
            record.routing.cost = Some(engine.cost(meter.read(), record.scanned().bytes));
        }
        if !self.is_complete {
            record.error.get_or_insert_with(|| "the client did not read to the end".into());
        }
        signals::emit(&record, self.failure);
        recorder.record(record);
    }
}
