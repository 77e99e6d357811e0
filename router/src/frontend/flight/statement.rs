//! A statement on its way through a session of its own.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::scalar::ScalarValue;
use futures::TryStreamExt;
use parking_lot::Mutex;
use tidegate_model::{Error, ErrorKind, Result};
use tidegate_sql::{Command, Control, Statement, number_placeholders};

use super::login::{Caller, Options, Terms};
use super::parameters::Parameters;
use crate::frontend::{result_type_changed, several_statements};
use crate::{Outcome, Rows, Session};

/// As Flight SQL defines it.
const UNKNOWN_COUNT: i64 = -1;

/// JDBC's `?` stands for the next of `$1`, `$2` and so on.
pub fn parse_one(session: &Session, sql: &str) -> Result<Arc<Statement>> {
    session.router.limits.check_statement(sql.len())?;
    match session.parse(&number_placeholders(sql))?.as_slice() {
        [] => Err(ErrorKind::Syntax.error("the statement is empty")),
        [statement] => Ok(statement.clone()),
        _ => Err(several_statements()),
    }
}

/// Only settings last from one call to the next. Any other change would be acknowledged without effect.
fn check_lasts(statement: &Statement, has_flight_session: bool) -> Result<()> {
    let Command::Control(control) = statement.command() else { return Ok(()) };
    let hint = match control {
        Control::Show(_) => return Ok(()),
        Control::Set { local: false, .. } | Control::Reset(_) | Control::DiscardAll if has_flight_session => {
            return Ok(());
        }
        Control::Set { .. } | Control::Reset(_) => {
            "Log in with a user name or set a session option first, or send settings as headers."
        }
        _ => "Each statement is a transaction of its own.",
    };
    let verb = statement.text().split_whitespace().next().unwrap_or_default().to_uppercase();
    Err(Error::unsupported(format_args!("{verb} over Flight SQL")).with_hint(hint))
}

/// A statement that is described and has its parameters, but has not run.
pub struct Bound {
    session: Session,
    options: Option<Arc<Mutex<Options>>>,
    pub terms: Terms,
    pub statement: Arc<Statement>,
    pub parameters: Parameters,
    runs: Vec<Vec<ScalarValue>>,
    /// Of its text and its parameters.
    pub bytes: usize,
    pub columns: Option<SchemaRef>,
}

impl Bound {
    /// Converts every row of parameters, so that a bad value is found before anything is written.
    pub async fn new(
        Caller { mut session, options, terms }: Caller,
        statement: Arc<Statement>,
        parameters: &Parameters,
    ) -> Result<Self> {
        check_lasts(&statement, options.is_some())?;
        let declared = parameters.declared_types();
        let (given, needed) = (declared.len(), statement.parameter_count());
        if given != needed {
            let problem = format!("the statement takes {needed} parameters, not {given}");
            return Err(ErrorKind::UndefinedParameter.error(problem));
        }
        let description = session.describe(&statement, &declared).await?;
        let runs = parameters.rows(&description.parameters, session.style())?;
        if description.columns.is_some() && runs.len() != 1 {
            return Err(Error::unsupported(format_args!("a query with {} rows of parameters", runs.len())));
        }
        session.rest();
        let (options, bytes) = (options.map(|(_, options)| options), statement.text().len() + parameters.bytes);
        Ok(Self {
            session,
            options,
            terms,
            statement,
            parameters: parameters.clone(),
            runs,
            bytes,
            columns: description.columns,
        })
    }

    pub fn user(&self) -> &str {
        self.session.user()
    }

    /// Runs the statement once for each row of parameters, and gives the number of rows affected.
    pub async fn update(mut self) -> Result<i64> {
        let mut affected = Some(0);
        if self.runs.len() > 1 {
            self.session.begin_implicit();
        }
        for (done, values) in std::mem::take(&mut self.runs).into_iter().enumerate() {
            let rows = self.run_to_end(values).await.map_err(|error| match done {
                0 => error,
                _ if self.session.has_staged_rows() => error.about(format_args!("row {} of the parameters", done + 1)),
                _ => error
                    .about(format_args!("row {} of the parameters, after those before it were committed", done + 1)),
            })?;
            affected = affected.zip(rows).map(|(before, rows)| before + rows);
        }
        self.session.finish().await?;
        if let (Command::Control(_), Some(options)) = (self.statement.command(), &self.options) {
            options.lock().settings = self.session.changed_settings();
        }
        Ok(affected.map_or(UNKNOWN_COUNT, |rows| rows as i64))
    }

    /// None if it may have written rows, and the engine did not say how many.
    async fn run_to_end(&mut self, values: Vec<ScalarValue>) -> Result<Option<u64>> {
        let writes_rows = match self.statement.command() {
            Command::Insert(_) | Command::Change(_) => true,
            Command::CreateTable(new) => new.query.is_some(),
            Command::Native => self.columns.is_none(),
            _ => false,
        };
        match self.session.execute(&self.statement, values).await? {
            Outcome::Rows(rows) => {
                let count = rows.try_fold(0, async |count, batch| Ok(count + batch.num_rows() as u64)).await?;
                Ok(Some(count).filter(|_| !writes_rows))
            }
            Outcome::Done { rows, .. } => Ok(rows.or((!writes_rows).then_some(0))),
        }
    }

    /// The session must outlive the rows, as it keeps their time-out.
    pub async fn read(mut self) -> Result<(SchemaRef, Rows, Session)> {
        match (self.session.execute(&self.statement, self.runs.pop().unwrap_or_default()).await?, self.columns) {
            (Outcome::Rows(rows), Some(columns)) if rows.schema().fields() == columns.fields() => {
                Ok((columns, rows, self.session))
            }
            _ => Err(result_type_changed()),
        }
    }
}
