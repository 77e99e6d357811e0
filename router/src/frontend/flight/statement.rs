//! A statement on its way through a session of its own.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::scalar::ScalarValue;
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tidegate_model::{Error, ErrorKind, Result};
use tidegate_sql::{Command, Statement};
use tokio_util::sync::CancellationToken;

use super::parameters::Parameters;
use crate::frontend::{result_type_changed, several_statements, shutting_down};
use crate::{Outcome, Session};

/// As Flight SQL defines it.
const UNKNOWN_COUNT: i64 = -1;

pub fn parse_one(session: &Session, sql: &str) -> Result<Arc<Statement>> {
    match session.parse(sql)?.as_slice() {
        [] => Err(ErrorKind::Syntax.error("the statement is empty")),
        [statement] => refuse_session_command(statement.command()).map(|()| statement.clone()),
        _ => Err(several_statements()),
    }
}

/// These would change a session that ends with them, and so be acknowledged without any effect.
fn refuse_session_command(command: &Command) -> Result<()> {
    let name = match command {
        Command::Set { .. } => "SET",
        Command::Reset(_) => "RESET",
        Command::Begin => "BEGIN",
        Command::Commit => "COMMIT",
        Command::Rollback => "ROLLBACK",
        Command::Deallocate(_) => "DEALLOCATE",
        Command::DiscardAll => "DISCARD",
        _ => return Ok(()),
    };
    Err(Error::unsupported(format_args!("{name} over Flight SQL"))
        .with_hint("each statement has a session of its own; send settings as request headers"))
}

/// A statement that is described and has its parameters, but has not run.
pub struct Bound {
    session: Session,
    statement: Arc<Statement>,
    runs: Vec<Vec<ScalarValue>>,
    pub columns: Option<SchemaRef>,
}

impl Bound {
    /// Converts every row of parameters, so that a bad value is found before anything is written.
    pub async fn new(mut session: Session, statement: Arc<Statement>, parameters: &Parameters) -> Result<Self> {
        let declared = parameters.declared_types();
        let (given, needed) = (declared.len(), statement.parameter_count());
        if given != needed {
            let problem = format!("the statement takes {needed} parameters, not {given}");
            return Err(ErrorKind::UndefinedParameter.error(problem));
        }
        let description = session.describe(&statement, &declared).await?;
        let runs = parameters.rows(&description.parameters)?;
        if description.columns.is_some() && runs.len() != 1 {
            return Err(Error::unsupported(format_args!("a query with {} rows of parameters", runs.len())));
        }
        Ok(Self { session, statement, runs, columns: description.columns })
    }

    /// Runs the statement once for each row of parameters, and gives the number of rows affected.
    pub async fn update(mut self) -> Result<i64> {
        let mut affected = Some(0);
        for (done, values) in std::mem::take(&mut self.runs).into_iter().enumerate() {
            let rows = self.run_to_end(values).await.map_err(|error| match done {
                0 => error,
                _ => error
                    .about(format_args!("row {} of the parameters, after those before it were committed", done + 1)),
            })?;
            affected = affected.zip(rows).map(|(before, rows)| before + rows);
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

    pub async fn read(
        mut self,
        shutdown: CancellationToken,
    ) -> Result<(SchemaRef, impl Stream<Item = Result<RecordBatch>> + Send + 'static)> {
        let started = self.session.execute(&self.statement, self.runs.pop().unwrap_or_default());
        let outcome = shutdown.run_until_cancelled(started).await.ok_or_else(shutting_down)??;
        let (rows, columns) = match (outcome, self.columns) {
            (Outcome::Rows(rows), Some(columns)) if rows.schema().fields() == columns.fields() => (rows, columns),
            _ => return Err(result_type_changed()),
        };
        let batches = stream::try_unfold((rows, self.session, shutdown), async |(mut rows, session, shutdown)| {
            // Ending the stream quietly would pass off a part of the result as the whole.
            let batch = shutdown.run_until_cancelled(rows.next()).await.ok_or_else(shutting_down)?.transpose()?;
            Ok(batch.map(|batch| (batch, (rows, session, shutdown))))
        });
        Ok((columns, batches))
    }
}
