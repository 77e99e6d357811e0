//! From a client's text to statements, in the dialect of the group that each will go to.

use std::sync::Arc;

use tidegate_config::{Config, Dialect, Limits};
use tidegate_model::{Error, ErrorKind, Result};
use tidegate_sql::{Command, Control, INCOMING, Statement};

use super::{Session, Settings};
use crate::native::{Text, split_first};
use crate::route::{self, Client};

const SESSION_WORDS: [&str; 12] = [
    "set",
    "reset",
    "show",
    "begin",
    "start",
    "commit",
    "end",
    "rollback",
    "deallocate",
    "discard",
    "savepoint",
    "release",
];

impl Session {
    pub fn parse(&self, sql: &str) -> Result<Vec<Arc<Statement>>> {
        let (setup, limits) = (self.router.setup(), &self.router.limits);
        limits.check_statement(sql.len())?;
        let (mut statements, mut rest) = (Vec::new(), sql);
        if setup.has_native_group {
            let mut settings = Settings::clone(&self.settings);
            while let Some((statement, after)) = self.parse_first(rest, &settings, &setup.config)? {
                // A SET may change the dialect of what follows it. One that is wrong fails when it runs.
                match statement.command() {
                    Command::Control(Control::Set { name, values, .. }) if !values.is_empty() => {
                        settings.set(name, &Settings::join(name, values), &setup.config, &self.identity.principal).ok()
                    }
                    Command::Control(Control::Set { name, .. }) => {
                        settings.restore(Some(name), &self.initial_settings).ok()
                    }
                    Command::Control(Control::Reset(name)) => {
                        settings.restore(name.as_deref(), &self.initial_settings).ok()
                    }
                    _ => None,
                };
                statements.push(statement);
                rest = after;
            }
        }
        Ok(statements.into_iter().map(Arc::new).chain(setup.statements.parse(rest, limits)?).collect())
    }

    /// None if all the text is left to PostgreSQL's parser.
    fn parse_first<'a>(
        &self,
        sql: &'a str,
        settings: &Settings,
        config: &Config,
    ) -> Result<Option<(Statement, &'a str)>> {
        let dialect = self.dialect(sql, settings, config);
        let Some((first, after)) = split_first(sql, dialect) else { return Ok(None) };
        let (text, limits) = (Text::of(first, dialect), &self.router.limits);
        let statement = match dialect {
            Dialect::Postgres if text.starts_with(&["set", "reset"]) => parse_one(first, limits).ok(),
            Dialect::Postgres => None,
            _ if text.is_for_tidegate() => Some(parse_one(first, limits)?),
            _ if text.explains_route => Some(Statement::native(first)),
            _ => Some(session_statement(first, text, limits)?.unwrap_or_else(|| Statement::native(first))),
        };
        Ok(statement.map(|statement| (statement, after)))
    }

    pub(super) fn dialect(&self, sql: &str, settings: &Settings, config: &Config) -> Dialect {
        route::dialect(config, &Client::of(&self.identity, settings), Text::of(sql, Dialect::Trino).kind())
    }
}

fn parse_one(sql: &str, limits: &Limits) -> Result<Statement> {
    tidegate_sql::parse_within(sql, limits)?.pop().ok_or_else(|| ErrorKind::Syntax.error("the statement is empty"))
}

/// The session is ours in any dialect: its statements are run here, or refused. None for any other statement.
fn session_statement(sql: &str, text: Text, limits: &Limits) -> Result<Option<Statement>> {
    let engine_state = || {
        Error::unsupported(format_args!("{}, which would change the engine's own session,", text.tag()))
            .with_hint("Each native statement runs by itself. SET search_path chooses its schema.")
    };
    if text.starts_with(&["use", "prepare"]) {
        return Err(engine_state());
    }
    if !text.starts_with(&SESSION_WORDS) {
        return Ok(None);
    }
    let is_ours = |statement: &Statement| match statement.command() {
        Command::Control(Control::Set { name, .. } | Control::Reset(Some(name)) | Control::Show(Some(name))) => {
            Settings::is_ours(name)
        }
        _ => true,
    };
    match parse_one(sql, limits) {
        Ok(statement) if is_ours(&statement) => Ok(Some(statement)),
        _ if text.starts_with(&["show"]) => Ok(None),
        Err(error) if error.kind == ErrorKind::Syntax && text.starts_with(&["begin"]) => Ok(None),
        Err(error) if !text.starts_with(&["set", "reset"]) => Err(error),
        _ => Err(engine_state()),
    }
}

/// Fails if the statement was parsed for another dialect than its group now takes.
pub(super) fn check_dialect(statement: &Statement, dialect: Dialect) -> Result<()> {
    let text = Text::of(statement.text(), dialect);
    let fits = match statement.command() {
        Command::Native => dialect.is_native(),
        _ => {
            !dialect.is_native()
                || text.starts_with(&SESSION_WORDS)
                || text.is_for_tidegate()
                || text.body.contains(INCOMING)
        }
    };
    if fits {
        return Ok(());
    }
    let problem = format!("the statement's group takes the {dialect} dialect, which it was not parsed in");
    Err(ErrorKind::Unsupported.error(problem).with_hint("Send it by itself, or prepare it again."))
}
