//! A logged-in connection: the loop over its commands, and text queries.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::Schema;
use tidegate_model::{Error, ErrorKind};
use tidegate_sql::Statement;

use super::lexer::{split, tokens};
use super::packet::{AUTOCOMMIT, IN_TRANSACTION, MORE_RESULTS, Packets, Reader, put_count, utf8};
use super::prepared::Prepared;
use crate::frontend::wire::{Failure, Flow};
use crate::{Outcome, Router, Session, TransactionStatus};

const QUIT: u64 = 1;
const INIT_DB: u64 = 2;
const QUERY: u64 = 3;
const PING: u64 = 14;
const PREPARE: u64 = 22;
const EXECUTE: u64 = 23;
const LONG_DATA: u64 = 24;
const CLOSE: u64 = 25;
const RESET: u64 = 26;
const SET_OPTION: u64 = 27;
const FETCH: u64 = 28;
const RESET_CONNECTION: u64 = 31;

pub struct Connection<'a> {
    pub(super) packets: &'a mut Packets,
    pub(super) router: Arc<Router>,
    pub(super) session: Session,
    /// As the client named it.
    pub(super) database: Option<String>,
    pub(super) autocommits: bool,
    pub(super) select_limit: u64,
    /// Each `SET TRANSACTION` that waits for the next transaction.
    pub(super) next_modes: Vec<Arc<Statement>>,
    /// Of the last statement.
    pub(super) warnings: Vec<Error>,
    pub(super) prepared: HashMap<u32, Prepared>,
    pub(super) last_statement: u32,
    takes_several: bool,
}

impl<'a> Connection<'a> {
    pub fn new(packets: &'a mut Packets, router: Arc<Router>, session: Session, takes_several: bool) -> Self {
        let (database, next_modes, warnings, prepared, last_statement) = Default::default();
        let (autocommits, select_limit) = (true, u64::MAX);
        Self {
            packets,
            router,
            session,
            database,
            autocommits,
            select_limit,
            next_modes,
            warnings,
            prepared,
            last_statement,
            takes_several,
        }
    }

    pub async fn run(mut self, database: Option<String>) -> Flow {
        if let Some(name) = database {
            self.use_database(&name).await?;
        }
        self.packets.send_ok(0, self.status());
        loop {
            self.packets.wire.await_request(self.session.is_at_rest()).await?;
            let packet = self.packets.read().await?;
            let mut reader = Reader(&packet);
            let answered = match reader.integer(1)? {
                QUIT => return Ok(()),
                command => self.answer(command, reader).await,
            };
            match answered {
                Err(Failure::Request(error)) => self.packets.send_error(&error),
                other => other?,
            }
            self.session.finish().await.map_err(Failure::Fatal)?;
            self.packets.wire.flush().await?;
        }
    }

    async fn answer(&mut self, command: u64, mut reader: Reader<'_>) -> Flow {
        match command {
            QUERY => return self.query(reader.0).await,
            PREPARE => return self.prepare(reader.0).await,
            EXECUTE => return self.execute_prepared(reader.integer(4)? as u32, reader).await,
            FETCH => return self.fetch(reader.integer(4)? as u32, reader.integer(4)?).await,
            LONG_DATA | CLOSE => {
                let id = reader.integer(4).unwrap_or_default() as u32;
                if command == LONG_DATA {
                    self.add_long_data(id, reader);
                } else if self.reset_prepared(id).is_ok() {
                    self.prepared.remove(&id);
                }
                return Ok(());
            }
            SET_OPTION => {
                self.takes_several = reader.integer(2)? == 0;
                self.packets.send_eof(self.status());
                return Ok(());
            }
            RESET => self.reset_prepared(reader.integer(4)? as u32)?,
            INIT_DB => self.use_database(utf8(reader.0)?).await?,
            RESET_CONNECTION => self.reset().await?,
            PING => {}
            other => return Err(Error::unsupported(format_args!("the command {other}")).into()),
        }
        self.packets.send_ok(0, self.status());
        Ok(())
    }

    /// The database stays the one in use.
    async fn reset(&mut self) -> Flow {
        self.end_transaction("ROLLBACK").await?;
        let path = self.session.settings().value("search_path").to_owned();
        self.session.execute(&Statement::written("DISCARD ALL")?, Vec::new()).await?;
        (self.autocommits, self.select_limit, self.next_modes, self.prepared) =
            (true, u64::MAX, Vec::new(), HashMap::new());
        Ok(self.session.set("search_path", self.database.as_ref().map(|_| path.as_str()))?)
    }

    async fn query(&mut self, text: &[u8]) -> Flow {
        self.router.limits.check_statement(text.len())?;
        let tokens = tokens(text)?;
        let statements: Vec<_> = split(&tokens, ";").collect();
        if statements.len() > 1 && !self.takes_several {
            return Err(ErrorKind::Syntax.error("this connection takes one statement at a time").into());
        }
        if statements.is_empty() {
            self.packets.send_ok(0, self.status());
        }
        for (position, statement) in statements.iter().enumerate() {
            let outcome = self.run_tokens(statement).await?;
            self.send_outcome(outcome, false, if position + 1 < statements.len() { MORE_RESULTS } else { 0 }).await?;
            self.session.finish().await?;
        }
        Ok(())
    }

    pub(super) async fn send_outcome(&mut self, outcome: Outcome, is_binary: bool, flags: u16) -> Flow {
        match outcome {
            Outcome::Done { rows, .. } => self.packets.send_ok(rows.unwrap_or(0), self.status() | flags),
            Outcome::Rows(rows) if rows.schema().fields().is_empty() => {
                return Err(Error::unsupported("a result without columns").into());
            }
            Outcome::Rows(mut rows) => {
                self.send_header(&rows.schema(), flags);
                self.packets.send_rows(&mut rows, is_binary, &self.session.style().zone, self.select_limit).await?;
                self.packets.send_eof(self.status() | flags);
            }
        }
        Ok(())
    }

    pub(super) fn send_header(&mut self, columns: &Schema, flags: u16) {
        self.packets.send(|output| put_count(output, columns.fields().len() as u64));
        self.packets.send_columns(columns, self.status() | flags);
    }

    pub(super) fn status(&self) -> u16 {
        let is_idle = self.session.transaction_status() == TransactionStatus::Idle;
        (if is_idle { 0 } else { IN_TRANSACTION }) | if self.autocommits { AUTOCOMMIT } else { 0 }
    }
}
