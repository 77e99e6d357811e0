//! A client's session: its settings, its transaction block, and the dispatch of its statements.

mod cancel;
mod control;
mod cursor;
mod definitions;
mod directory;
mod guarded;
mod incoming;
mod parse;
mod prepared;
mod run;
mod settings;
mod transaction;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use futures::future::BoxFuture;
use tidegate_config::{Dialect, Principal, Protocol};
use tidegate_engines::Work;
use tidegate_model::{Error, ErrorKind, Result, StatementKind};
use tidegate_sql::text::Style;
use tidegate_sql::{Command, Control, Statement};

pub use cancel::Canceller;
pub(crate) use cancel::{Seat, Seats, Stop};
pub(crate) use prepared::{Prepared, as_parameter};
use run::{PLAN_COLUMN, ROUTE_COLUMN, read, write};
pub(crate) use settings::Settings;
pub(crate) use transaction::{Transaction, write_in_block};

use crate::guard::Account;
use crate::pipeline::Request;
use crate::setup::Setup;
use crate::{Route, Router, Rows};

#[derive(Debug, Clone)]
pub struct Login {
    pub principal: Principal,
    pub catalog: Option<String>,
    pub application: String,
    pub protocol: Protocol,
    /// Applied as if by `SET`, and restored by `RESET`.
    pub settings: Vec<(String, String)>,
}

#[derive(Debug, Clone)]
pub(crate) struct Identity {
    pub principal: Principal,
    pub catalog: String,
    pub protocol: Protocol,
    pub account: Arc<Account>,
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
    pub(crate) router: Arc<Router>,
    identity: Arc<Identity>,
    pub(crate) seat: Seat,
    settings: Arc<Settings>,
    initial_settings: Arc<Settings>,
    block: Option<transaction::Block>,
    shared: Arc<directory::Shared>,
    cursors: HashMap<String, cursor::Cursor>,
    cursors_opened: u64,
    /// What lasts as long as a transaction is over once this has changed.
    pub(crate) transactions_ended: u64,
}

pub(crate) fn too_many(limit: usize, what: &str) -> Error {
    ErrorKind::TooLarge.error(format!("a connection can hold at most {limit} {what}")).with_hint("Close unused ones.")
}

impl Session {
    pub(crate) fn open(router: Arc<Router>, seat: Seat, login: Login) -> Result<Self> {
        let (setup, Login { principal, catalog, application, protocol, settings: chosen }) = (router.setup(), login);
        let mut settings = Settings::new(&principal.name, protocol);
        for (name, value) in [("application_name".to_owned(), application)].into_iter().chain(chosen) {
            settings.set(&name, &value, &setup.config, &principal)?;
        }
        seat.assign(&principal.name);
        let identity = Arc::new(Identity {
            account: router.ledgers.open_account(&principal.name, protocol, settings.application()),
            catalog: setup.config.default_catalog.clone(),
            principal,
            protocol,
        });
        let (settings, (shared, cursors, cursors_opened, transactions_ended)) =
            (Arc::new(settings), Default::default());
        let initial_settings = settings.clone();
        let mut session = Self {
            router,
            identity,
            seat,
            settings,
            initial_settings,
            block: None,
            shared,
            cursors,
            cursors_opened,
            transactions_ended,
        };
        session.check_admitted(&setup)?;
        catalog.iter().try_for_each(|catalog| session.use_catalog(catalog))?;
        Ok(session)
    }

    pub fn use_catalog(&mut self, catalog: &str) -> Result<()> {
        let setup = self.router.setup();
        if !setup.config.permissions(&self.identity.principal).sees_catalog(catalog) {
            return Err(ErrorKind::PermissionDenied.error(format!("permission denied for database \"{catalog}\"")));
        }
        self.router.lake.catalog(catalog)?;
        Arc::make_mut(&mut self.identity).catalog = catalog.to_owned();
        Ok(())
    }

    /// Infers the types that `declared` leaves out.
    pub async fn describe(&mut self, statement: &Arc<Statement>, declared: &[Option<DataType>]) -> Result<Description> {
        let described = self.description(statement, declared).await;
        self.witness(statement).of(self.concealed(described)).await
    }

    async fn description(&mut self, statement: &Arc<Statement>, declared: &[Option<DataType>]) -> Result<Description> {
        self.apply_pending();
        self.router.limits.check_parameters(declared.len())?;
        let mut declared = declared.to_vec();
        declared.resize(declared.len().max(statement.parameter_count()), None);
        let inner = match statement.command() {
            Command::Control(Control::Declare { query, .. } | Control::CopyOut { query, .. }) => query,
            _ => statement,
        };
        let request = self.request(inner, Vec::new())?;
        let explains_native = request.is_native() && request.native_text().explains_route;
        let describe = async move { request.unless_cancelled(request.describe(&declared)).await };
        let (parameters, columns) = self.router.compute.run(describe).await.map_err(|error| statement.locate(error))?;
        let columns = match statement.command() {
            Command::Native if explains_native => Some(Rows::text_schema(&[ROUTE_COLUMN])),
            Command::Query(_) | Command::Native => columns,
            Command::Explain { .. } => Some(Rows::text_schema(&[PLAN_COLUMN])),
            Command::ExplainRoute(_) => Some(Rows::text_schema(&[ROUTE_COLUMN])),
            Command::Control(control) => self.control_columns(control)?,
            _ => None,
        };
        Ok(Description { parameters, columns })
    }

    pub async fn execute(&mut self, statement: &Arc<Statement>, parameters: Vec<ScalarValue>) -> Result<Outcome> {
        let outcome = self.perform(statement, parameters).await;
        self.conclude(statement, outcome).await
    }

    async fn perform(&mut self, statement: &Arc<Statement>, parameters: Vec<ScalarValue>) -> Result<Outcome> {
        self.apply_pending();
        if let Command::Control(control) = statement.command() {
            self.check_usable(ends_failure(statement))?;
            return Box::pin(self.control(control, statement.text(), parameters)).await;
        }
        self.run(self.request(statement, parameters)?).await.map_err(|error| statement.locate(error))
    }

    async fn run(&mut self, request: Request) -> Result<Outcome> {
        self.block.iter_mut().for_each(|block| block.has_queried = true);
        let only_reads = match request.statement.command() {
            Command::Native => {
                request.native_text().explains_route || request.native_text().kind() == StatementKind::Select
            }
            command => command.kind() == StatementKind::Select,
        };
        if only_reads {
            return match request.repeat().await {
                Some(rows) => rows.map(Outcome::Rows),
                None => self.router.compute.run(read(request)).await.map(Outcome::Rows),
            };
        }
        request.check_writable()?;
        let _stop_if_the_client_leaves = request.stop.token.clone().drop_guard();
        self.router.compute.run_to_end(write(request)).await
    }

    pub fn explain_route<'a>(&'a mut self, sql: &'a str) -> BoxFuture<'a, Result<Route>> {
        Box::pin(async move {
            let request = self.only_request(sql)?;
            let witness = self.witness(&request.statement);
            let route =
                self.router.compute.run(async move { request.explain_route(request.statement.command()).await }).await;
            witness.of(self.concealed(route)).await
        })
    }

    /// What an engine would be given for the statement.
    pub(crate) async fn plan(&mut self, sql: &str) -> Result<Option<Work>> {
        let request = self.only_request(sql)?;
        self.router.compute.run(async move { request.work(request.statement.command()).await }).await
    }

    pub fn user(&self) -> &str {
        &self.identity.principal.name
    }

    pub fn catalog(&self) -> &str {
        &self.identity.catalog
    }

    pub fn style(&self) -> &Style {
        self.settings.style()
    }

    pub(crate) fn settings(&self) -> &Arc<Settings> {
        &self.settings
    }

    /// Those that differ from what the session began with.
    pub(crate) fn changed_settings(&self) -> Vec<(String, String)> {
        let all =
            self.settings.all(&self.initial_settings).into_iter().filter(|own| !own.name.starts_with("transaction_"));
        all.filter(|own| own.value != own.initial).map(|own| (own.name, own.value)).collect()
    }

    /// Those that have gathered since the last call.
    pub fn take_warnings(&mut self) -> Vec<Error> {
        let mut warnings = std::mem::take(&mut *self.shared.warnings.lock());
        warnings.retain(|_| self.settings.value("client_min_messages") != "error");
        warnings
    }

    /// Whether it would lose nothing by ending now.
    pub fn is_at_rest(&self) -> bool {
        self.cursors.is_empty() && !self.has_staged_rows()
    }

    pub fn canceller(&self) -> Canceller {
        self.seat.canceller.clone()
    }

    /// From now on neither a cancel nor the time-out reaches the last statement, whose rows may wait in a cursor.
    pub fn rest(&self) {
        self.seat.canceller.rest();
    }

    pub(crate) fn only_request(&self, sql: &str) -> Result<Request> {
        let [statement] = &self.parse(sql)?[..] else { return Err(ErrorKind::Syntax.error("give exactly one query")) };
        self.request(statement, Vec::new())
    }

    fn check_usable(&self, ends_failure: bool) -> Result<()> {
        if self.transaction_status() == TransactionStatus::Failed && !ends_failure {
            let message = "current transaction is aborted, commands ignored until end of transaction block";
            return Err(ErrorKind::FailedTransaction.error(message));
        }
        self.check_admitted(&self.router.setup())
    }

    fn check_admitted(&self, setup: &Setup) -> Result<()> {
        if setup.config.admits(&self.identity.principal) {
            return Ok(());
        }
        Err(ErrorKind::InvalidAuthorization.error("the session's login is no longer valid; log in again"))
    }

    fn request(&self, statement: &Arc<Statement>, parameters: Vec<ScalarValue>) -> Result<Request> {
        self.check_usable(ends_failure(statement))?;
        let setup = self.router.setup();
        let dialect = match setup.has_native_group {
            true => self.dialect(statement.text(), &self.settings, &setup.config),
            false => Dialect::Postgres,
        };
        parse::check_dialect(statement, dialect)?;
        let stop = self.seat.canceller.watch(self.settings.timeout());
        Ok(Request {
            router: self.router.clone(),
            system: self.system(&setup, &self.identity.catalog, stop.clone()),
            setup,
            dialect,
            identity: self.identity.clone(),
            settings: self.settings.clone(),
            transaction: self.block.as_ref().map(|block| block.transaction.clone()),
            statement: statement.clone(),
            parameters,
            incoming: None,
            now: self.router.host().clock.now(),
            stop,
        })
    }
}

fn ends_failure(statement: &Statement) -> bool {
    matches!(statement.command(), Command::Control(Control::End { .. } | Control::RollbackTo(_)))
}
