//! The statements that are under way in this process, for people to watch and to cancel.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use schemars::JsonSchema;
use serde::Serialize;
use tidegate_model::Result;
use tidegate_state::QueryRecord;
use uuid::Uuid;

use crate::Router;
use crate::guard::without_values;
use crate::replicas::Message;
use crate::session::Stop;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Planning,
    AwaitingApproval,
    Queued,
    Running,
    /// It has been told to stop, and has not ended yet, or its client has not read that.
    Cancelling,
}

#[derive(Debug, Default)]
pub(crate) struct Live(Mutex<HashMap<Uuid, Arc<Entry>>>);

#[derive(Debug)]
struct Entry {
    started: Instant,
    stop: Stop,
    so_far: Mutex<SoFar>,
}

#[derive(Debug, Clone)]
pub(crate) struct SoFar {
    pub record: QueryRecord,
    pub phase: Phase,
    pub hides_literals: bool,
}

/// A statement's place in the list, until this is dropped.
pub(crate) struct Listed {
    id: Uuid,
    entry: Arc<Entry>,
    list: Arc<Live>,
}

impl Live {
    pub fn list(self: &Arc<Self>, record: QueryRecord, hides_literals: bool, stop: Stop) -> Listed {
        let (id, so_far) = (record.id, Mutex::new(SoFar { record, phase: Phase::Planning, hides_literals }));
        let entry = Arc::new(Entry { started: Instant::now(), stop, so_far });
        self.0.lock().insert(id, entry.clone());
        Listed { id, entry, list: self.clone() }
    }

    pub fn cancel(&self, id: Uuid) -> bool {
        let entry = self.0.lock().get(&id).cloned();
        entry.inspect(|entry| entry.stop.token.cancel()).is_some()
    }
}

impl Entry {
    fn read(&self) -> (QueryRecord, Phase) {
        let SoFar { mut record, phase, hides_literals } = self.so_far.lock().clone();
        record.duration = self.started.elapsed();
        if hides_literals {
            without_values(&mut record);
        }
        (record, if self.stop.token.is_cancelled() { Phase::Cancelling } else { phase })
    }
}

impl Listed {
    pub fn lock(&self) -> MutexGuard<'_, SoFar> {
        self.entry.so_far.lock()
    }

    pub fn age(&self) -> Duration {
        self.entry.started.elapsed()
    }

    /// As it may be shown or stored now.
    pub fn record(&self) -> QueryRecord {
        self.entry.read().0
    }
}

impl Drop for Listed {
    fn drop(&mut self) {
        self.list.0.lock().remove(&self.id);
    }
}

impl Router {
    /// The oldest first.
    pub fn live_queries(&self, limit: usize) -> Vec<(QueryRecord, Phase)> {
        let mut entries: Vec<_> = self.live.0.lock().values().cloned().collect();
        entries.sort_by_key(|entry| entry.started);
        entries.iter().take(limit).map(|entry| entry.read()).collect()
    }

    pub fn live_query(&self, id: Uuid) -> Option<(QueryRecord, Phase)> {
        self.live.0.lock().get(&id).map(|entry| entry.read())
    }

    /// False if it is not under way on any replica.
    pub async fn cancel_query(&self, id: Uuid) -> Result<bool> {
        self.deliver(Message::CancelQuery { id }).await
    }
}
