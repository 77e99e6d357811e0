//! A client's session: its settings, its transaction block, and the dispatch of its statements.

mod cancel;
mod parse;
mod run;
mod settings;

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use tidegate_config::{Dialect, Protocol};
use tidegate_engines::Work;
use tidegate_model::{Error, ErrorKind, Result, StatementKind};
use tidegate_sql::{Command, Statement};

pub use cancel::Canceller;
pub(crate) use cancel::cancelled;
use run::{PLAN_COLUMN, ROUTE_COLUMN, read, write};
pub(crate) use settings::Settings;

use crate::pipeline::Request;
use crate::{Route, Router, Rows};

#[derive(Debug, Clone)]
pub struct Login {
    pub user: String,
    pub catalog: Option<String>,
    pub application: String,
    pub protocol: Protocol,
    /// Applied as if by `SET`, and restored by `RESET`.
    pub settings: Vec<(String, String)>,
}

#[derive(Debug)]
pub(crate) struct Identity {
    pub user: String,
    pub catalog: String,
    pub protocol: Protocol,
}

#[derive(Debug, Clone)]
pub struct Description {
    pub parameters: Vec<DataType>,
    pub columns: Option<SchemaRef>,
}

pub enum Outcome {
    Rows(Rows),
    /// `tag` is PostgreSQL's command tag, and `rows` those written.
    Done {
        tag: String,
        rows: Option<u64>,
    },
}

impl Outcome {
    pub(crate) fn done(tag: &str) -> Self {
        Self::Done { tag: tag.to_owned(), rows: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum TransactionStatus {
    Idle,
    Open,
    Failed,
}

pub struct Session {
    router: Arc<Router>,
    identity: Arc<Identity>,
    settings: Arc<Settings>,
    initial_settings: Arc<Settings>,
    block: Option<Block>,
    canceller: Canceller,
}

/// A transaction block. It may only read, so the settings are all that a rollback has to undo.
struct Block {
    has_failed: bool,
    after_commit: Arc<Settings>,
    after_rollback: Arc<Settings>,
}

impl Session {
    pub(crate) fn open(router: Arc<Router>, login: Login) -> Result<Self> {
        let setup = router.setup();
        let catalog = login.catalog.unwrap_or_else(|| setup.config.default_catalog.clone());
        router.lake.catalog(&catalog)?;
        let mut settings = Settings::default();
        for (name, value) in [("application_name".to_owned(), login.application)].into_iter().chain(login.settings) {
            settings.set(&name, &value, &setup.config)?;
        }
        let (settings, identity) =
            (Arc::new(settings), Arc::new(Identity { user: login.user, catalog, protocol: login.protocol }));
        Ok(Self {
            router,
            identity,
            initial_settings: settings.clone(),
            settings,
            block: None,
            canceller: Canceller::default(),
        })
    }

    /// Infers the types that `declared` leaves out.
    pub async fn describe(&mut self, statement: &Arc<Statement>, declared: &[Option<DataType>]) -> Result<Description> {
        let request = self.request(statement, Vec::new())?;
        let mut declared = declared.to_vec();
        declared.resize(declared.len().max(statement.parameter_count()), None);
        let explains_native = request.is_native() && request.native_text().explains_route;
        let describe = async move { request.unless_cancelled(request.describe(&declared)).await };
        let (parameters, columns) = self.router.compute.run(describe).await?;
        let columns = match statement.command() {
            Command::Native if explains_native => Some(Rows::text_schema(ROUTE_COLUMN)),
            Command::Query(_) | Command::Native => columns,
            Command::Explain { .. } => Some(Rows::text_schema(PLAN_COLUMN)),
            Command::ExplainRoute(_) => Some(Rows::text_schema(ROUTE_COLUMN)),
            Command::Show(name) => Some(Rows::text_schema(self.settings.get(name)?.0)),
            _ => None,
        };
        Ok(Description { parameters, columns })
    }

    pub async fn execute(&mut self, statement: &Arc<Statement>, parameters: Vec<ScalarValue>) -> Result<Outcome> {
        let request = self.request(statement, parameters)?;
        match statement.command() {
            Command::Query(_) | Command::Explain { .. } | Command::ExplainRoute(_) => {
                self.router.compute.run(read(request)).await.map(Outcome::Rows)
            }
            Command::Native
                if request.native_text().explains_route || request.native_text().kind() == StatementKind::Select =>
            {
                self.router.compute.run(read(request)).await.map(Outcome::Rows)
            }
            Command::Show(name) => {
                self.settings.get(name).map(|(name, value)| Outcome::Rows(Rows::lines("SHOW", name, [value])))
            }
            Command::Set { name, values, local } if !values.is_empty() => {
                let value = Settings::join(name, values);
                self.change_settings(*local, |settings, _| settings.set(name, &value, request.config()))?;
                Ok(Outcome::done("SET"))
            }
            Command::Set { name, local, .. } => self.reset(Some(name), *local).map(|()| Outcome::done("SET")),
            Command::Reset(name) => self.reset(name.as_deref(), false).map(|()| Outcome::done("RESET")),
            Command::Begin => {
                let (after_commit, after_rollback) = (self.settings.clone(), self.settings.clone());
                self.block.get_or_insert(Block { has_failed: false, after_commit, after_rollback });
                Ok(Outcome::done("BEGIN"))
            }
            Command::Commit => Ok(self.end_block(true)),
            Command::Rollback => Ok(self.end_block(false)),
            Command::Deallocate(name) => {
                Ok(Outcome::done(if name.is_some() { "DEALLOCATE" } else { "DEALLOCATE ALL" }))
            }
            _ if self.block.is_some() => Err(Error::unsupported("a write inside a transaction block")
                .with_hint("Turn autocommit on: each write is then one atomic commit.")),
            Command::DiscardAll => self.reset(None, false).map(|()| Outcome::done("DISCARD ALL")),
            _ => {
                let _stop_if_the_client_leaves = request.cancel.clone().drop_guard();
                self.router.compute.run_to_end(write(request)).await
            }
        }
    }

    pub async fn explain_route(&mut self, sql: &str) -> Result<Route> {
        let request = self.only_request(sql)?;
        self.router.compute.run(async move { request.explain_route(request.statement.command()).await }).await
    }

    /// What an engine would be given for the statement.
    pub(crate) async fn plan(&mut self, sql: &str) -> Result<Option<Work>> {
        let request = self.only_request(sql)?;
        self.router.compute.run(async move { request.work(request.statement.command()).await }).await
    }

    pub fn transaction_status(&self) -> TransactionStatus {
        match &self.block {
            None => TransactionStatus::Idle,
            Some(block) if block.has_failed => TransactionStatus::Failed,
            Some(_) => TransactionStatus::Open,
        }
    }

    /// A frontend calls this for each error that it reports, its own included.
    pub fn note_error(&mut self) {
        self.block.iter_mut().for_each(|block| block.has_failed = true);
    }

    /// The settings that PostgreSQL's clients are told about whenever they change.
    pub fn reported_settings(&self) -> Vec<(&'static str, String)> {
        self.settings.reported().chain([("session_authorization", self.identity.user.clone())]).collect()
    }

    pub fn canceller(&self) -> Canceller {
        self.canceller.clone()
    }

    fn only_request(&self, sql: &str) -> Result<Request> {
        let [statement] = &self.parse(sql)?[..] else { return Err(ErrorKind::Syntax.error("give exactly one query")) };
        self.request(statement, Vec::new())
    }

    fn request(&self, statement: &Arc<Statement>, parameters: Vec<ScalarValue>) -> Result<Request> {
        if self.transaction_status() == TransactionStatus::Failed
            && !matches!(statement.command(), Command::Commit | Command::Rollback)
        {
            let message = "current transaction is aborted, commands ignored until end of transaction block";
            return Err(ErrorKind::FailedTransaction.error(message));
        }
        let setup = self.router.setup();
        let dialect = match setup.has_native_group {
            true => self.dialect(statement.text(), &self.settings, &setup.config),
            false => Dialect::Postgres,
        };
        parse::check_dialect(statement, dialect)?;
        Ok(Request {
            router: self.router.clone(),
            setup,
            dialect,
            identity: self.identity.clone(),
            settings: self.settings.clone(),
            statement: statement.clone(),
            parameters,
            now: self.router.host().clock.now(),
            cancel: self.canceller.token(),
        })
    }

    fn reset(&mut self, name: Option<&str>, local: bool) -> Result<()> {
        self.change_settings(local, |settings, session| settings.restore(name, &session.initial_settings))
    }

    /// A local change lasts to the end of the block, and so has no effect outside one.
    fn change_settings(&mut self, local: bool, change: impl Fn(&mut Settings, &Self) -> Result<()>) -> Result<()> {
        let changed = |settings: &Settings| {
            let mut settings = settings.clone();
            change(&mut settings, self).map(|()| Arc::new(settings))
        };
        let now = changed(&self.settings)?;
        let after_commit =
            self.block.as_ref().filter(|_| !local).map(|block| changed(&block.after_commit)).transpose()?;
        if let (Some(block), Some(after_commit)) = (&mut self.block, after_commit) {
            block.after_commit = after_commit;
        }
        if !local || self.block.is_some() {
            self.settings = now;
        }
        Ok(())
    }

    fn end_block(&mut self, wants_commit: bool) -> Outcome {
        let block = self.block.take();
        let commits = wants_commit && block.as_ref().is_none_or(|block| !block.has_failed);
        if let Some(block) = block {
            self.settings = if commits { block.after_commit } else { block.after_rollback };
        }
        Outcome::done(if commits { "COMMIT" } else { "ROLLBACK" })
    }
}
