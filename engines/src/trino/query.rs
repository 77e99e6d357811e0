//! A statement's life: submit it, follow its pages, and cancel it when its reader goes away.
//!
//! A task of its own fetches the pages, one ahead of the reader, who decodes them. That task outlives the reader, and
//! sends the cancel.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::{StreamExt, stream};
use reqwest::header::HeaderMap;
use tidegate_model::{Error, ErrorKind, Result};
use tokio::sync::mpsc;
use tokio::time::sleep;

use super::client::{Client, Reply};
use super::decoder::Decoder;
use super::page::Page;
use crate::Answer;
use crate::remote::{Failure, Purpose};

/// Well under `query.client.timeout`, which is five minutes by default.
const HEARTBEAT: Duration = Duration::from_secs(10);
/// How Trino asks its client to keep some state.
const SESSION_HEADERS: [&str; 6] = [
    "x-trino-set-",
    "x-trino-clear-session",
    "x-trino-reset-",
    "x-trino-added-prepare",
    "x-trino-deallocated-prepare",
    "x-trino-started-transaction",
];

pub(super) struct Query {
    pages: mpsc::Receiver<Result<Page, Failure>>,
    purpose: Purpose,
    is_finished: bool,
}

impl Query {
    pub fn start(client: Arc<Client>, sql: &str, headers: HeaderMap, purpose: Purpose) -> Self {
        let (sender, pages) = mpsc::channel(1);
        let sql = Bytes::copy_from_slice(sql.as_bytes());
        tokio::spawn(Fetcher { client, sender, purpose, next_uri: None }.run(sql, headers));
        Self { pages, purpose, is_finished: false }
    }

    /// Waits for a query's columns, and for the end of any other statement.
    pub async fn answer(mut self) -> Result<Answer> {
        let (mut is_update, mut rows) = (false, None);
        while let Some(page) = self.next_page().await? {
            is_update |= page.update_type.is_some();
            rows = page.update_count.or(rows);
            if let Some(columns) = page.columns.as_ref().filter(|columns| !is_update && !columns.is_empty()) {
                return Ok(self.rows(Decoder::new(columns)?, page.data));
            }
        }
        Ok(Answer::Written { rows })
    }

    fn rows(self, decoder: Decoder, first: Option<Bytes>) -> Answer {
        let schema = decoder.schema();
        let batches = stream::try_unfold((self, decoder, first), |(mut query, decoder, mut data)| async move {
            loop {
                if let Some(data) = data {
                    return Ok::<_, Error>(Some((decoder.decode(&data)?, (query, decoder, None))));
                }
                let Some(page) = query.next_page().await? else { return Ok(None) };
                data = page.data;
            }
        });
        Answer::Rows { schema, batches: batches.boxed() }
    }

    /// Only a page without a `nextUri` ends a result: the channel closes too when the fetcher is stopped.
    async fn next_page(&mut self) -> Result<Option<Page>> {
        if self.is_finished {
            return Ok(None);
        }
        let stopped = || Failure::Unsettled(ErrorKind::ShuttingDown.error("the fetching of Trino's result stopped"));
        let page = self.pages.recv().await.unwrap_or_else(|| Err(stopped()));
        let page = page.map_err(|failure| self.purpose.error(failure))?;
        self.is_finished = page.next_uri.is_none();
        Ok(Some(page))
    }
}

struct Fetcher {
    client: Arc<Client>,
    sender: mpsc::Sender<Result<Page, Failure>>,
    purpose: Purpose,
    /// Set while the statement may be running.
    next_uri: Option<String>,
}

impl Fetcher {
    async fn run(mut self, sql: Bytes, headers: HeaderMap) {
        let reader = self.sender.clone();
        // Trino starts a statement when its first `nextUri` is fetched, so one that is left during its POST never runs.
        let followed = tokio::select! {
            biased;
            () = reader.closed() => Ok(()),
            followed = self.follow(sql, headers) => followed,
        };
        let cancel = async {
            if let Some(uri) = &self.next_uri {
                self.client.cancel(uri).await;
            }
        };
        let report = async {
            if let Err(failure) = followed {
                reader.send(Err(failure)).await.ok();
            }
        };
        tokio::join!(report, cancel);
    }

    async fn follow(&mut self, sql: Bytes, headers: HeaderMap) -> Result<(), Failure> {
        let mut reply = self.client.submit(sql, headers, self.purpose.may_write).await?;
        let mut fetched = None;
        loop {
            let page = self.read(&reply)?;
            if page.data.is_some() || page.columns.is_some() || page.next_uri.is_none() {
                self.deliver(page, fetched.as_deref()).await;
            }
            let Some(uri) = self.next_uri.clone() else { return Ok(()) };
            reply = self.client.fetch(&uri).await.map_err(Failure::Unsettled)?;
            fetched = Some(uri);
        }
    }

    fn read(&mut self, reply: &Reply) -> Result<Page, Failure> {
        let page = Page::parse(&reply.body).map_err(|why| Failure::Unsettled(self.client.foreign(why)))?;
        self.next_uri.clone_from(&page.next_uri);
        if let Some(error) = &page.error {
            return Err(error.classify(self.purpose));
        }
        // EXECUTE IMMEDIATE can hide such a statement from the check of its first words.
        if reply.headers.keys().any(|name| SESSION_HEADERS.iter().any(|prefix| name.as_str().starts_with(prefix))) {
            let statement = page.update_type.as_deref().unwrap_or("this statement");
            let message = format!("{statement} is not supported: native statements share no session on the engine");
            return Err(Failure::Settled(ErrorKind::Unsupported.error(message)));
        }
        Ok(page)
    }

    async fn deliver(&self, page: Page, fetched: Option<&str>) {
        let running = fetched.filter(|_| page.next_uri.is_some());
        let keep_alive = async {
            let Some(uri) = running else { return std::future::pending().await };
            loop {
                sleep(HEARTBEAT).await;
                self.client.show_interest(uri).await;
            }
        };
        tokio::select! {
            biased;
            sent = self.sender.send(Ok(page)) => if sent.is_err() {
                // The reader is gone, which `run` sees. Fetching on could start or finish a cancelled write.
                std::future::pending::<()>().await;
            },
            () = keep_alive => {}
        }
    }
}
