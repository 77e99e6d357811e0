//! Events, as pages and as files.

use axum::body::Body;
use axum::http::header;
use axum::response::{IntoResponse, Response};
use chrono::{DateTime, NaiveDate, NaiveTime, SecondsFormat};
use futures::{StreamExt, stream};
use schemars::{JsonSchema, SchemaGenerator};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tidegate_model::{Context, ErrorKind, Result};
use tidegate_router::conceal_event;
use tidegate_state::{Cursor, Event, EventSearch, Found, Outcome};

use super::call::Call;
use super::endpoint::Reply;
use super::paging::{Limit, cursor};

const EXPORTED_AT_ONCE: u32 = 1000;
const HEADINGS: &str = "id,at,table,operation,trigger,actor,outcome,reason,result,duration_ms,\
    files_before,files_after,bytes_before,bytes_after,bytes_reclaimed\n";

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Filter {
    /// A table, a namespace or a catalog.
    table: Option<String>,
    operation: String,
    outcome: Option<OutcomeName>,
    trigger: String,
    /// Such as 2025-03-01 or 2025-03-01T12:00:00Z.
    since: Option<String>,
    /// The `next` of the page before.
    after: Option<String>,
    /// Of a page. An export has all.
    limit: Limit,
    /// Of an export.
    format: Format,
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum OutcomeName {
    Committed,
    Applied,
    Noted,
    Failed,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Csv,
    Jsonl,
}

impl Filter {
    fn search(&self, call: &Call) -> Result<(EventSearch, Cursor)> {
        let since = self.since.as_deref().map_or(Ok(DateTime::UNIX_EPOCH), |text| {
            text.parse().or_else(|_| text.parse().map(|day: NaiveDate| day.and_time(NaiveTime::MIN).and_utc()))
        });
        let search = EventSearch {
            scope: self
                .table
                .clone()
                .map(|table| call.maintainer().full_scope(Some(table)).replace('*', ""))
                .unwrap_or_default(),
            operation: self.operation.clone(),
            outcome: json!(self.outcome).as_str().unwrap_or_default().to_owned(),
            trigger: self.trigger.clone(),
            since: since.context(ErrorKind::InvalidParameter, "since: write 2025-03-01 or 2025-03-01T12:00:00Z")?,
        };
        Ok((search, cursor(self.after.as_deref())?))
    }
}

async fn find(call: &Call, search: &EventSearch, from: Cursor, limit: u32) -> Result<Found<Event>> {
    let mut found = call.state.search_events(search, from, limit).await?;
    found.items.iter_mut().filter(|_| !call.sees_values).for_each(conceal_event);
    Ok(found)
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Events {
    events: Vec<Event>,
    /// None at the end. A short page may have more after it.
    next: Option<String>,
}

pub(super) async fn list(call: Call, filter: Filter) -> Result<Events> {
    let (search, from) = filter.search(&call)?;
    let Found { items, next } = find(&call, &search, from, filter.limit.0).await?;
    Ok(Events { events: items, next: next.map(|next| next.to_string()) })
}

pub(super) struct Export(Format, Body);

impl Reply for Export {
    fn content(_: &mut SchemaGenerator) -> serde_json::Value {
        json!({ "text/csv": {}, "application/jsonl": {} })
    }

    fn respond(self) -> Response {
        let (kind, name) = match self.0 {
            Format::Csv => ("text/csv; charset=utf-8", "attachment; filename=events.csv"),
            Format::Jsonl => ("application/jsonl", "attachment; filename=events.jsonl"),
        };
        ([(header::CONTENT_TYPE, kind), (header::CONTENT_DISPOSITION, name)], self.1).into_response()
    }
}

/// A failure halfway breaks the connection, so that no file looks whole that is not.
pub(super) async fn export(call: Call, filter: Filter) -> Result<Export> {
    let ((search, from), format) = (filter.search(&call)?, filter.format);
    let pages = stream::try_unfold((call, search, Some(from)), move |(call, search, from)| async move {
        let Some(from) = from else { return Result::<_>::Ok(None) };
        let Found { items, next } = find(&call, &search, from, EXPORTED_AT_ONCE).await?;
        Ok(Some((format.write(&items)?, (call, search, next))))
    });
    let first = matches!(format, Format::Csv).then(|| Ok(HEADINGS.as_bytes().to_vec()));
    Ok(Export(format, Body::from_stream(stream::iter(first).chain(pages))))
}

impl Format {
    fn write(self, events: &[Event]) -> Result<Vec<u8>> {
        if matches!(self, Self::Jsonl) {
            return Ok(events.iter().flat_map(|event| format!("{}\n", json!(event)).into_bytes()).collect());
        }
        // Quoted throughout, or a spreadsheet that splits at semicolons would find cells of its own in a text.
        let mut writer = csv::WriterBuilder::new().quote_style(csv::QuoteStyle::Always).from_writer(Vec::new());
        let written = events.iter().try_for_each(|event| writer.write_record(cells(event).map(|cell| inert(&cell))));
        written.context(ErrorKind::Internal, "cannot write CSV")?;
        writer.into_inner().context(ErrorKind::Internal, "cannot write CSV")
    }
}

fn cells(event: &Event) -> impl Iterator<Item = String> {
    let Event { id, at, table, operation, trigger, actor, reason, duration_ms, outcome } = event;
    let (at, result) = (at.to_rfc3339_opts(SecondsFormat::Millis, true), outcome.to_string());
    let texts = [id, &at, table, operation, trigger, actor, outcome.name(), reason, &result].map(str::to_owned);
    let counts = match outcome {
        Outcome::Committed(own) => {
            [own.files_before, own.files_after, own.bytes_before, own.bytes_after, own.bytes_reclaimed].map(Some)
        }
        _ => [None; 5],
    };
    let counts = [Some(*duration_ms)].into_iter().chain(counts);
    texts.into_iter().chain(counts.map(|count| count.map(|count| count.to_string()).unwrap_or_default()))
}

/// Puts an apostrophe before any sign that starts a formula: at the start, and after whatever a spreadsheet may split at.
fn inert(cell: &str) -> String {
    let (mut text, mut is_at_start) = (String::new(), true);
    for c in cell.chars() {
        text.extend((is_at_start && "=+-@＝＋－＠".contains(c)).then_some('\''));
        text.push(c);
        is_at_start = ";\t\r\n".contains(c) || (is_at_start && (c.is_whitespace() || c.is_control() || c == '"'));
    }
    text
}
