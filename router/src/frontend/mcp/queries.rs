//! The tools that explain and run SQL.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tidegate_model::{ByteSize, Error, ErrorKind, Result};
use tidegate_sql::{ColumnType, Command, Control};

use super::jobs::{End, Job, Product};
use super::pages::Limits;
use super::tools::{Fetch, OfQuery, Sql, Submission, Watch};
use super::{Agent, describe_error, without_nulls};

/// Clients commonly give up on a call after a minute.
const PATIENCE: Duration = Duration::from_secs(30);
const GLANCE: Duration = Duration::from_millis(100);
const MAX_PAGES: usize = 100_000;

impl Agent<'_> {
    pub async fn explain(&self, Sql { sql }: Sql) -> Result<Json> {
        let route = self.session(None)?.explain_route(&sql).await?;
        let (taken, needs_engine) = (route.taken(), !route.engines.is_empty() || route.refusal.is_some());
        Ok(without_nulls(json!({
            "engine": route.engine,
            "group": route.group,
            "files": route.facts.estimate.files,
            "bytes": route.facts.estimate.bytes.max(route.terms.bytes),
            "predicted_ms": taken.map(|verdict| verdict.predicted_ms),
            "predicted_cost": taken.map(|verdict| verdict.predicted_cost),
            "needs_approval": route.terms.approval.is_some(),
            "refusal": (taken.is_none() && needs_engine).then(|| describe_error(&route.failure())),
            "explanation": route.to_string(),
        })))
    }

    pub async fn query(&self, submission: Submission) -> Result<Json> {
        let job = self.start(submission, 1)?;
        let stop_if_the_agent_leaves = job.stop.clone().drop_guard();
        let end = until_it_ends_or_is_held(&job).await;
        stop_if_the_agent_leaves.disarm();
        let Some(end) = end else { return Ok(status(&job)) };
        self.jobs.forget(&job);
        page(&end, 1)
    }

    pub async fn submit_query(&self, submission: Submission) -> Result<Json> {
        let job = self.start(submission, MAX_PAGES)?;
        // Most mistakes show at once.
        if let Some(End { product: Err(error), .. }) = job.wait(GLANCE).await.as_deref() {
            self.jobs.forget(&job);
            return Err(error.clone());
        }
        Ok(status(&job))
    }

    pub async fn query_status(&self, Watch { query_id, wait_seconds }: Watch) -> Result<Json> {
        let job = self.job(&query_id)?;
        job.wait(Duration::from_secs(wait_seconds.unwrap_or(0)).min(PATIENCE)).await;
        Ok(status(&job))
    }

    pub async fn fetch_results(&self, Fetch { query_id, page: number }: Fetch) -> Result<Json> {
        let job = self.job(&query_id)?;
        match until_it_ends_or_is_held(&job).await {
            Some(end) => page(&end, number.map_or(1, NonZeroUsize::get)),
            None => Ok(status(&job)),
        }
    }

    pub async fn cancel_query(&self, OfQuery { query_id }: OfQuery) -> Result<Json> {
        let job = self.job(&query_id)?;
        job.stop.cancel();
        job.wait(PATIENCE).await;
        Ok(status(&job))
    }

    fn job(&self, id: &str) -> Result<Arc<Job>> {
        self.jobs.find(self.session(None)?.user(), id)
    }

    fn start(&self, Submission { sql, max_rows, max_bytes }: Submission, pages: usize) -> Result<Arc<Job>> {
        let (session, settings) = (self.session(max_bytes)?, &self.router.config().mcp);
        let Ok([statement]) = <[_; 1]>::try_from(session.parse(&sql)?) else {
            return Err(ErrorKind::Syntax
                .error("give exactly one statement")
                .with_hint("Send each in a call of its own."));
        };
        match statement.command() {
            Command::Control(Control::Refused(error)) => return Err(error.clone()),
            Command::Control(control) if !matches!(control, Control::Show(_)) => {
                let verb = statement.text().split_whitespace().next().unwrap_or_default().to_uppercase();
                let error = Error::unsupported(format_args!("{verb} over MCP"));
                return Err(error.with_hint("Each call is a session and a transaction of its own."));
            }
            _ => {}
        }
        let limits = Limits {
            page_rows: max_rows.unwrap_or(settings.page_rows).min(settings.page_rows).get(),
            page_bytes: settings.page_size.as_usize(),
            pages,
            bytes: settings.max_result_size.0,
        };
        self.jobs.start(self.router.host().entropy.uuid().to_string(), session, statement, limits)
    }
}

/// A person may take long, and the agent can tell them meanwhile.
async fn until_it_ends_or_is_held(job: &Job) -> Option<Arc<End>> {
    for _ in 0..PATIENCE.as_millis() / GLANCE.as_millis() {
        match job.wait(GLANCE).await {
            None if job.account.awaited.lock().is_none() => {}
            end => return end,
        }
    }
    None
}

fn status(job: &Job) -> Json {
    let (end, approval) = (job.ended(), job.account.awaited.lock().clone());
    let seconds = end.as_ref().map_or(job.started.elapsed(), |end| end.took).as_millis() as f64 / 1e3;
    let mut status = match (end.as_ref().map(|end| &end.product), approval) {
        (None, Some(id)) => {
            let note = format!("Another user must approve it, as with: tidegate approve {id}");
            json!({ "status": "awaiting_approval", "approval_id": id, "note": note })
        }
        (None, None) => json!({ "status": "running", "rows_so_far": job.rows_so_far.load(Ordering::Relaxed) }),
        (Some(Err(error)), _) if error.kind == ErrorKind::Cancelled => json!({ "status": "cancelled" }),
        (Some(Err(error)), _) => json!({ "status": "failed", "error": describe_error(error) }),
        (Some(Ok(Product::Done(tag, rows))), _) => done(tag, *rows),
        (Some(Ok(Product::Rows(_, pages))), _) => {
            let pages = pages.lock();
            json!({ "status": "done", "total_rows": pages.rows(), "pages": pages.all.len(), "truncated": pages.is_truncated })
        }
    };
    (status["query_id"], status["seconds"]) = (job.id.clone().into(), seconds.into());
    status
}

fn done(tag: &str, rows: Option<u64>) -> Json {
    without_nulls(json!({ "status": "done", "command": tag, "rows_written": rows }))
}

fn page(end: &End, number: usize) -> Result<Json> {
    let (schema, mut pages) = match &end.product {
        Ok(Product::Rows(schema, pages)) => (schema, pages.lock()),
        Ok(Product::Done(tag, rows)) => return Ok(done(tag, *rows)),
        Err(error) => return Err(error.clone()),
    };
    let (count, beyond) = (pages.all.len(), ErrorKind::InvalidParameter);
    let page = pages.all.get(number - 1).cloned().ok_or_else(|| beyond.error(format!("the last page is {count}")))?;
    let columns = schema
        .fields()
        .iter()
        .map(|field| json!({ "name": field.name(), "type": ColumnType::of_field(field).sql_name() }));
    let notes = [
        (pages.is_truncated && pages.limits.pages == 1).then(|| {
            "There are more rows. Aggregate or filter them, or use submit_query to page through them.".to_owned()
        }),
        (pages.is_truncated && pages.limits.pages > 1).then(|| {
            format!(
                "The result was cut after {} rows: at most {} and {MAX_PAGES} pages are kept.",
                pages.rows(),
                ByteSize(pages.limits.bytes)
            )
        }),
        page.has_cut_values
            .then(|| "Values that end in … were cut to fit. Use substr to read them in parts.".to_owned()),
    ];
    Ok(without_nulls(json!({
        "status": "done",
        "columns": columns.collect::<Vec<_>>(),
        "rows": pages.read(&page)?,
        "page": number,
        "next_page": (number < count).then_some(number + 1),
        "total_rows": (!pages.is_truncated).then(|| pages.rows()),
        "truncated": pages.is_truncated || page.has_cut_values,
        "note": notes.into_iter().flatten().reduce(|first, second| format!("{first} {second}")),
    })))
}
