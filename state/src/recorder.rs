//! The bounded queue between queries and the store, so that a slow store never slows a query.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use tokio::sync::{mpsc, oneshot};

use crate::{Event, Intake, Observation, QueryRecord, Source, State};

const QUEUE_LENGTH: usize = 8192;
/// A pause between writes, during which the next batch gathers.
const LINGER: Duration = Duration::from_millis(20);
const RETRY_INTERVAL: Duration = Duration::from_secs(1);
const TRIM_INTERVAL: Duration = Duration::from_secs(30);

enum Message {
    Record(Box<QueryRecord>),
    /// With the scans of its query, or what is wrong with it.
    Outside(Source, Result<Vec<Observation>, String>),
    Event(Box<Event>),
    Flush(oneshot::Sender<()>),
}

#[derive(Debug, Clone)]
pub struct Recorder {
    queue: mpsc::Sender<Message>,
    dropped: Arc<AtomicU64>,
}

impl Recorder {
    pub fn start(state: State) -> Self {
        let (queue, messages) = mpsc::channel(QUEUE_LENGTH);
        let dropped = Arc::new(AtomicU64::new(0));
        tokio::spawn(write_batches(state, messages, dropped.clone()));
        Self { queue, dropped }
    }

    /// Never waits. When the queue is full the record is dropped, and the log says how many were.
    pub fn record(&self, record: QueryRecord) {
        self.offer(Message::Record(Box::new(record)));
    }

    /// The same for a query that did not pass through us.
    pub fn observe(&self, source: Source, scans: Result<Vec<Observation>, String>) {
        self.offer(Message::Outside(source, scans));
    }

    /// Waits for room, since an event must not be dropped.
    pub async fn record_event(&self, event: Event) {
        self.queue.send(Message::Event(Box::new(event))).await.ok();
    }

    fn offer(&self, message: Message) {
        if self.queue.try_send(message).is_err() {
            self.dropped.fetch_add(1, Ordering::Relaxed);
        }
    }

    /// Waits until everything recorded so far has been written.
    pub async fn flush(&self) {
        let (done, written) = oneshot::channel();
        if self.queue.send(Message::Flush(done)).await.is_ok() {
            written.await.ok();
        }
    }
}

async fn write_batches(state: State, mut messages: mpsc::Receiver<Message>, dropped: Arc<AtomicU64>) {
    let mut batch = Vec::new();
    let mut trimmed_at: Option<Instant> = None;
    let mut untrimmed = 0;
    let mut events = VecDeque::new();
    loop {
        tokio::select! {
            count = messages.recv_many(&mut batch, QUEUE_LENGTH) => if count == 0 { return },
            () = tokio::time::sleep(RETRY_INTERVAL), if !events.is_empty() => {}
        }
        let (mut records, mut outside, mut waiting) = (Vec::new(), Vec::new(), Vec::new());
        for message in batch.drain(..) {
            match message {
                Message::Record(record) => records.push(*record),
                Message::Outside(source, scans) => outside.push((source, scans)),
                Message::Event(event) if events.len() < QUEUE_LENGTH => events.push_back(*event),
                Message::Event(event) => tracing::error!("lost the event `{}` of {}", event.operation, event.actor),
                Message::Flush(done) => waiting.push(done),
            }
        }
        write_events(&state, &mut events).await;
        if let Err(error) = state.record_queries(&records).await {
            tracing::warn!("lost the telemetry of {} queries: {error}", records.len());
        }
        untrimmed += records.len() + outside.len();
        if let Err(error) = write_outside(&state, outside).await {
            tracing::warn!("lost the telemetry of other engines' queries: {error}");
        }
        let overdue = trimmed_at.is_none_or(|at| at.elapsed() > TRIM_INTERVAL);
        if overdue || untrimmed > state.settings.max_queries as usize / 10 {
            (trimmed_at, untrimmed) = (Some(Instant::now()), 0);
            if let Err(error) = state.trim_queries().await {
                tracing::warn!("cannot trim telemetry: {error}");
            }
            if let count @ 1.. = dropped.swap(0, Ordering::Relaxed) {
                tracing::warn!("dropped the telemetry of {count} queries, as the state store did not keep up");
            }
        }
        for done in waiting {
            done.send(()).ok();
        }
        tokio::time::sleep(LINGER).await;
    }
}

/// What cannot be written waits for the store to come back.
async fn write_events(state: &State, events: &mut VecDeque<Event>) {
    while let Some(event) = events.pop_front() {
        if let Err(error) = state.record_event(&event).await {
            tracing::warn!("cannot record the event `{}` of {} yet: {error}", event.operation, event.actor);
            return events.push_back(event);
        }
    }
}

async fn write_outside(
    state: &State,
    queries: Vec<(Source, Result<Vec<Observation>, String>)>,
) -> tidegate_model::Result<()> {
    let mut counts = BTreeMap::<Source, Intake>::new();
    for (source, scans) in queries {
        state.take_in(scans, counts.entry(source).or_default()).await?;
    }
    for (source, count) in &counts {
        if let Some(problem) = &count.last_problem {
            tracing::warn!("{} of the {source} are malformed: {problem}", count.malformed);
        }
        state.count_intake(*source, count).await?;
    }
    Ok(())
}
