//! A logged-in connection: the loop over its requests, and the simple protocol.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::scalar::ScalarValue;
use pgwire::messages::response::{self, CommandComplete, EmptyQueryResponse, ReadyForQuery};
use pgwire::messages::startup::ParameterStatus;
use tidegate_model::{ErrorKind, Result};
use tidegate_sql::Statement;

use super::cursor::Cursor;
use super::extended::{Portal, Prepared, no_such_statement};
use super::request::{Formats, Request};
use super::types::row_description;
use super::wire::{Failure, Flow, Wire};
use crate::{Outcome, Session, TransactionStatus};

pub struct Connection<'a> {
    pub(super) wire: &'a mut Wire,
    pub(super) session: Session,
    /// The unnamed statement and the unnamed portal go by the empty name.
    pub(super) statements: HashMap<String, Arc<Prepared>>,
    pub(super) portals: HashMap<String, Portal>,
    /// The settings as the client last heard them.
    reported: Vec<(&'static str, String)>,
}

impl<'a> Connection<'a> {
    pub fn new(wire: &'a mut Wire, session: Session) -> Self {
        Self { wire, session, statements: HashMap::new(), portals: HashMap::new(), reported: Vec::new() }
    }

    pub async fn run(mut self) -> Flow {
        self.ready().await?;
        let mut skipping = false;
        loop {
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
                    self.session.note_error();
                    self.wire.send_error("ERROR", &error)?;
                    skipping = true;
                }
                other => other?,
            }
            if ends_exchange {
                skipping = false;
                self.ready().await?;
            }
            self.wire.flush_if_full().await?;
        }
    }

    async fn answer(&mut self, tag: u8, body: &[u8]) -> Flow {
        match Request::decode(tag, body)? {
            Request::Query(sql) => self.query(sql).await,
            Request::Parse { name, sql, declared } => self.parse(name, sql, &declared).await,
            Request::Bind(bind) => Ok(self.bind(bind)?),
            Request::Describe(target) => Ok(self.describe(target)?),
            Request::Execute { portal, limit } => self.execute(portal, limit).await,
            Request::Close(target) => Ok(self.close(target)?),
            Request::Flush => self.wire.flush().await,
            Request::Sync => Ok(()),
        }
    }

    async fn query(&mut self, sql: &str) -> Flow {
        self.statements.remove("");
        self.portals.remove("");
        let statements = self.session.parse(sql)?;
        if statements.is_empty() {
            self.wire.send(EmptyQueryResponse::new())?;
        }
        for statement in &statements {
            if let Some(mut cursor) = self.start(statement, Vec::new()).await? {
                let formats = Formats::default();
                self.wire.send(row_description(&cursor.schema(), &formats)?)?;
                cursor.send(self.wire, &formats, None).await?;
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
    ) -> Flow<Option<Cursor>> {
        let in_block = !self.is_idle();
        let canceller = self.session.canceller();
        match self.wire.attend(canceller, self.session.execute(statement, parameters)).await? {
            Outcome::Rows(rows) => Ok(Some(Cursor::new(rows))),
            Outcome::Done { tag, .. } => {
                if (in_block && self.is_idle()) || tag == "DISCARD ALL" {
                    self.portals.clear();
                }
                self.deallocate(statement, &tag)?;
                self.wire.send(CommandComplete::new(tag))?;
                Ok(None)
            }
        }
    }

    fn deallocate(&mut self, statement: &Statement, tag: &str) -> Result<()> {
        if matches!(tag, "DEALLOCATE ALL" | "DISCARD ALL") {
            self.statements.retain(|name, _| name.is_empty());
        } else if let Some(name) = statement.deallocates() {
            self.statements.remove(name).ok_or_else(|| no_such_statement(name))?;
        }
        Ok(())
    }

    fn is_idle(&self) -> bool {
        matches!(self.session.transaction_status(), TransactionStatus::Idle)
    }

    async fn ready(&mut self) -> Flow {
        // Portals last as long as their transaction, and outside a block that ends here.
        if self.is_idle() {
            self.portals.clear();
        }
        let settings = self.session.reported_settings();
        for (name, value) in settings.iter().filter(|setting| !self.reported.contains(setting)) {
            self.wire.send(ParameterStatus::new((*name).to_owned(), value.replace('\0', "")))?;
        }
        self.reported = settings;
        self.wire.send(ReadyForQuery::new(match self.session.transaction_status() {
            TransactionStatus::Idle => response::TransactionStatus::Idle,
            TransactionStatus::Open => response::TransactionStatus::Transaction,
            TransactionStatus::Failed => response::TransactionStatus::Error,
        }))?;
        self.wire.flush().await
    }
}
