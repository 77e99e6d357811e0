//! A logged-in connection: the loop over its requests, and the simple protocol.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::scalar::ScalarValue;
use pgwire::messages::response::{self, CommandComplete, EmptyQueryResponse, ReadyForQuery};
use pgwire::messages::startup::ParameterStatus;
use tidegate_model::{Error, ErrorKind, Result};
use tidegate_sql::{Command, Control, Statement};

use super::extended::Portal;
use super::request::{Formats, Request};
use super::rows;
use super::types::row_description;
use crate::frontend::wire::{Failure, Flow, Wire};
use crate::session::Settings;
use crate::{Outcome, Rows, Session, TransactionStatus};

pub struct Connection<'a> {
    pub(super) wire: &'a mut Wire,
    pub(super) session: Session,
    /// The unnamed one goes by the empty name. One that has begun to give rows is also a cursor of the session.
    pub(super) portals: HashMap<String, Portal>,
    /// The settings as the client last heard them.
    reported: Option<Arc<Settings>>,
}

impl<'a> Connection<'a> {
    pub fn new(wire: &'a mut Wire, session: Session) -> Self {
        Self { wire, session, portals: HashMap::new(), reported: None }
    }

    pub async fn run(mut self) -> Flow {
        self.ready().await?;
        let (mut skipping, mut is_ready) = (false, true);
        loop {
            self.wire.await_request(is_ready && self.portals.is_empty() && self.session.is_at_rest()).await?;
            let (tag, body) = self.wire.read().await?;
            let ends_exchange = match tag {
                b'X' => return Ok(()),
                b'S' => true,
                b'Q' | b'F' | b'P' | b'B' | b'D' | b'E' | b'C' | b'H' if skipping => continue,
                b'Q' | b'F' => true,
                b'P' | b'B' | b'D' | b'E' | b'C' | b'H' => false,
                // A client may have sent COPY's data before it learnt that the COPY failed.
                b'd' | b'c' | b'f' => continue,
                _ => return Err(Failure::Fatal(ErrorKind::Protocol.error(format!("unknown message type {tag}")))),
            };
            match self.answer(tag, &body).await {
                Err(Failure::Request(error)) => {
                    self.fail(&error)?;
                    skipping = true;
                }
                other => other?,
            }
            is_ready = ends_exchange;
            if ends_exchange {
                skipping = false;
                self.ready().await?;
            }
            self.wire.flush_if_full().await?;
        }
    }

    fn fail(&mut self, error: &Error) -> Result<()> {
        self.session.note_error();
        self.send_warnings()?;
        self.wire.send_error("ERROR", error)
    }

    async fn answer(&mut self, tag: u8, body: &[u8]) -> Flow {
        match Request::decode(tag, body)? {
            Request::Query(sql) => self.query(sql).await,
            Request::Parse { name, sql, declared } => Box::pin(self.parse(name, sql, &declared)).await,
            Request::Bind(bind) => Ok(self.bind(bind)?),
            Request::Describe(target) => Ok(self.describe(target)?),
            Request::Execute { portal, limit } => Box::pin(self.execute(portal, limit)).await,
            Request::Close(target) => Ok(self.close(target)?),
            Request::Flush => self.wire.flush().await,
            Request::Sync => Ok(()),
        }
    }

    async fn query(&mut self, sql: &str) -> Flow {
        self.session.forget_prepared("");
        self.close_portal("");
        let statements = self.session.parse(sql)?;
        if statements.is_empty() {
            self.wire.send(EmptyQueryResponse::new())?;
        }
        for statement in &statements {
            if statements.len() > 1 {
                self.session.begin_implicit();
            }
            let formats = match statement.command() {
                Command::Control(Control::Fetch { name, .. }) => self.cursor_formats(name),
                _ => Formats::default(),
            };
            if let Some(mut rows) = self.start(statement, Vec::new()).await? {
                self.wire.send(row_description(&rows.schema(), &formats)?)?;
                let count = self.send_rows(&mut rows, &formats).await?;
                self.complete(rows.tag(count))?;
            }
            self.wire.flush_if_full().await?;
        }
        Ok(())
    }

    /// Runs a statement, and either gives its rows or tells the client that it is done.
    pub(super) async fn start(
        &mut self,
        statement: &Arc<Statement>,
        parameters: Vec<ScalarValue>,
    ) -> Flow<Option<Rows>> {
        let tag = match statement.command() {
            Command::Control(Control::CopyOut { query, options }) => {
                Box::pin(self.copy_out(query, parameters, options)).await?
            }
            Command::Control(Control::CopyIn(copy)) => Box::pin(self.copy_in(copy)).await?,
            command => {
                if let Command::Control(Control::Fetch { name, .. } | Control::Close(Some(name))) = command {
                    Box::pin(self.open_portal(name)).await?;
                }
                match self.run_statement(statement, parameters).await? {
                    Outcome::Rows(rows) => return Ok(Some(rows)),
                    Outcome::Done { tag, .. } => tag,
                }
            }
        };
        Ok(self.complete(tag).map(|()| None)?)
    }

    pub(super) async fn run_statement(
        &mut self,
        statement: &Arc<Statement>,
        parameters: Vec<ScalarValue>,
    ) -> Flow<Outcome> {
        let (canceller, ended) = (self.session.canceller(), self.session.transactions_ended);
        let outcome = self.wire.attend(canceller, self.session.execute(statement, parameters)).await;
        if ended != self.session.transactions_ended {
            self.portals.clear();
        }
        outcome
    }

    pub(super) async fn send_rows(&mut self, rows: &mut Rows, formats: &Formats) -> Flow<u64> {
        rows::send(self.wire, rows, (formats, &self.session.style().zone), b'D', rows::data_row).await
    }

    pub(super) fn complete(&mut self, tag: String) -> Result<()> {
        self.send_warnings()?;
        self.wire.send(CommandComplete::new(tag))
    }

    fn send_warnings(&mut self) -> Result<()> {
        self.session.take_warnings().iter().try_for_each(|warning| self.wire.send_error("WARNING", warning))
    }

    async fn ready(&mut self) -> Flow {
        if let Err(error) = self.session.finish().await {
            self.fail(&error)?;
        }
        let status = match self.session.transaction_status() {
            TransactionStatus::Idle => response::TransactionStatus::Idle,
            TransactionStatus::Open => response::TransactionStatus::Transaction,
            TransactionStatus::Failed => response::TransactionStatus::Error,
        };
        // Portals last as long as their transaction, and outside a block that ends here.
        if !self.session.is_in_any_block() {
            self.portals.clear();
        }
        let settings = self.session.settings();
        if !self.reported.as_ref().is_some_and(|reported| Arc::ptr_eq(reported, settings)) {
            let known: Vec<_> = self.reported.replace(settings.clone()).iter().flat_map(|old| old.reported()).collect();
            for (name, value) in settings.reported().filter(|setting| !known.contains(setting)) {
                self.wire.send(ParameterStatus::new(name.to_owned(), value.replace('\0', "")))?;
            }
        }
        self.wire.send(ReadyForQuery::new(status))?;
        self.wire.flush().await
    }
}
