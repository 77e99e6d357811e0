//! Running a statement as MySQL would: its own statements, and its rules for when a transaction starts and ends.

use std::sync::Arc;

use datafusion::scalar::ScalarValue;
use tidegate_model::{ErrorKind, Result, StatementKind};
use tidegate_sql::text::quote_identifier;
use tidegate_sql::{Command, Control, Statement};

use super::connection::Connection;
use super::lexer::{Token, Words};
use crate::frontend::several_statements;
use crate::frontend::wire::Flow;
use crate::replicas::Message;
use crate::{Outcome, TransactionStatus};

/// Whether it is run here, and not by the session.
pub fn is_own_statement(tokens: &[Token]) -> bool {
    Words(tokens).take_any(&["set", "show", "use", "describe", "desc", "kill"])
}

impl Connection<'_> {
    pub(super) fn parse(&self, tokens: &[Token]) -> Result<Arc<Statement>> {
        let mut statements = self.session.parse(&self.translate(tokens)?)?;
        statements.pop().filter(|_| statements.is_empty()).ok_or_else(several_statements)
    }

    pub(super) async fn run_tokens(&mut self, tokens: &[Token]) -> Flow<Outcome> {
        let mut words = Words(tokens);
        match () {
            () if words.take("set") => self.set(words).await?,
            () if words.take("use") => self.use_database(&words.name()?.join(".")).await?,
            () if words.take_any(&["describe", "desc"]) => return Ok(self.describe_table(words).await?),
            () if words.take("kill") => self.kill(words).await?,
            () if words.take("show")
                && let Some(outcome) = self.show(words).await? =>
            {
                return Ok(outcome);
            }
            () => return self.execute(&self.parse(tokens)?, Vec::new()).await,
        }
        Ok(Outcome::done(""))
    }

    /// An error fails only its own statement, and leaves the transaction open.
    pub(super) async fn execute(&mut self, statement: &Arc<Statement>, parameters: Vec<ScalarValue>) -> Flow<Outcome> {
        let command = statement.command();
        let begins = matches!(command, Command::Control(Control::Begin { .. }));
        let is_transactional =
            !matches!(command, Command::Control(_)) || matches!(command, Command::Control(Control::Savepoint(_)));
        if begins || command.kind() == StatementKind::Ddl {
            self.end_transaction("COMMIT").await?;
        } else if is_transactional && self.session.transaction_status() == TransactionStatus::Idle {
            match self.autocommits {
                false => drop(self.session.execute(&Statement::written("BEGIN")?, Vec::new()).await?),
                true if !self.next_modes.is_empty() => self.session.begin_implicit(),
                true => {}
            }
            self.apply_next_modes().await?;
        }
        let outcome =
            self.packets.wire.attend(self.session.canceller(), self.session.execute(statement, parameters)).await;
        if begins {
            self.apply_next_modes().await?;
        }
        // The rows may outlive it, but a write must be committed before it is reported as done.
        if !matches!(outcome, Ok(Outcome::Rows(_))) {
            self.session.finish().await?;
        }
        self.warnings = self.session.take_warnings();
        self.warnings.retain(|warning| warning.kind != ErrorKind::NoTransaction);
        outcome
    }

    async fn apply_next_modes(&mut self) -> Result<()> {
        for statement in std::mem::take(&mut self.next_modes) {
            self.session.execute(&statement, Vec::new()).await?;
        }
        Ok(())
    }

    pub(super) async fn end_transaction(&mut self, how: &str) -> Result<()> {
        if self.session.transaction_status() != TransactionStatus::Idle {
            self.session.execute(&Statement::written(how)?, Vec::new()).await?;
        }
        Ok(())
    }

    pub(super) async fn use_database(&mut self, name: &str) -> Result<()> {
        let (system, schema) = self.find_database(Some(name)).await?;
        self.session.use_catalog(&system.session.catalog)?;
        self.session.set("search_path", Some(&quote_identifier(&schema.name)))?;
        self.database = Some(name.to_owned());
        Ok(())
    }

    /// Only a statement can be stopped, and only by its own user.
    async fn kill(&mut self, mut words: Words<'_>) -> Result<()> {
        if !words.take("query") {
            return Err(
                tidegate_model::Error::unsupported("KILL of a connection").with_hint("KILL QUERY stops its statement.")
            );
        }
        let id = words.name()?.concat();
        let message = id.parse().map(|process| Message::CancelAs { process, user: self.session.user().to_owned() });
        let is_stopped = if let Ok(message) = message { self.router.deliver(message).await? } else { false };
        is_stopped
            .then_some(())
            .ok_or_else(|| ErrorKind::UndefinedObject.error(format!("you have no connection with the id {id}")))
    }
}
