//! The statements that steer the session.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::ScalarValue;
use futures::TryStreamExt;
use tidegate_model::{Error, ErrorKind, Result};
use tidegate_sql::{ColumnType, Control, Statement};

use super::cursor::no_such_cursor;
use super::prepared::{Prepared, as_parameter};
use super::run::read;
use super::transaction::outside_block;
use super::{Outcome, Session, Settings, TransactionStatus};
use crate::Rows;
use crate::rows::Tag;

const SETTING_COLUMNS: [&str; 3] = ["name", "setting", "description"];

impl Session {
    pub(super) async fn control(
        &mut self,
        control: &Control,
        text: &str,
        parameters: Vec<ScalarValue>,
    ) -> Result<Outcome> {
        let tag = match control {
            Control::Refused(error) => return Err(error.clone()),
            Control::Set { name, values, local } => {
                self.warn_outside_block(*local, "SET LOCAL");
                self.change(Some(name), (!values.is_empty()).then(|| Settings::join(name, values)).as_deref(), *local)?;
                "SET"
            }
            Control::SetModes { modes, as_default } => {
                self.warn_outside_block(!as_default, "SET TRANSACTION");
                let prefix = if *as_default { "default_" } else { "" };
                modes
                    .iter()
                    .try_for_each(|(name, value)| self.change(Some(&format!("{prefix}{name}")), Some(value), false))?;
                "SET"
            }
            Control::Reset(name) => self.change(name.as_deref(), None, false).map(|()| "RESET")?,
            Control::Show(name) => return self.show(name.as_deref()).map(Outcome::Rows),
            Control::Begin { modes, tag } => return self.begin(modes, tag),
            Control::End { commits, chains } => return self.end(*commits, *chains).await,
            Control::Savepoint(name) => return self.savepoint(name),
            Control::Release(name) => return self.release(name),
            Control::RollbackTo(name) => return self.roll_back(name),
            Control::Declare { options, .. } if self.block.is_none() && !options.is_held => {
                return Err(outside_block("DECLARE CURSOR"));
            }
            Control::Declare { name, .. } if self.cursors.contains_key(name) => {
                return Err(ErrorKind::DuplicatePortal.error(format!("cursor \"{name}\" already exists")));
            }
            Control::Declare { name, options, query } => {
                let request = self.request(query, parameters)?;
                let rows = self.router.compute.run(read(request)).await.map_err(|error| query.locate(error))?;
                self.rest();
                self.open_cursor(name, rows, *options, text).map(|()| "DECLARE CURSOR")?
            }
            Control::Fetch { name, direction, only_moves } => {
                let rows = self.fetch(name, *direction, false)?;
                if !only_moves {
                    return Ok(Outcome::Rows(rows.tagged(Tag::Counted("FETCH"))));
                }
                let count = rows.try_fold(0, async |count, batch| Ok(count + batch.num_rows())).await?;
                return Ok(Outcome::done(&format!("MOVE {count}")));
            }
            Control::Close(Some(name)) => {
                self.cursors.remove(name).map(|_| "CLOSE CURSOR").ok_or_else(|| no_such_cursor(name))?
            }
            Control::Close(None) => {
                self.cursors.clear();
                "CLOSE CURSOR ALL"
            }
            Control::Prepare { name, types, statement } => {
                let described = self.description(statement, types).await?;
                let parameters = described.parameters.into_iter().map(|own| (ColumnType::of(&own), own)).collect();
                let (statement, columns) = (Some(statement.clone()), described.columns);
                self.keep_prepared(name, Prepared { statement, parameters, columns, is_from_sql: true })
                    .map(|()| "PREPARE")?
            }
            Control::Execute { name, arguments } => {
                return self.execute_prepared(name, arguments.as_ref(), parameters).await;
            }
            Control::Deallocate(Some(name)) => {
                self.prepared(name).map(|_| self.forget_prepared(name)).map(|()| "DEALLOCATE")?
            }
            Control::Deallocate(None) => {
                self.shared.prepared.lock().retain(|name, _| name.is_empty());
                "DEALLOCATE ALL"
            }
            Control::DiscardAll if self.transaction_status() != TransactionStatus::Idle => {
                return Err(ErrorKind::ActiveTransaction.error("DISCARD ALL cannot run inside a transaction block"));
            }
            Control::DiscardAll => {
                self.cursors.clear();
                self.shared.prepared.lock().retain(|name, _| name.is_empty());
                self.change(None, None, false).map(|()| "DISCARD ALL")?
            }
            Control::ClearNothing(tag) => tag,
            Control::CopyOut { .. } | Control::CopyIn(_) => {
                return Err(Error::unsupported("COPY outside the Postgres protocol"));
            }
        };
        Ok(Outcome::done(tag))
    }

    /// The columns of its result, if it has one.
    pub(super) fn control_columns(&self, control: &Control) -> Result<Option<SchemaRef>> {
        Ok(match control {
            Control::Show(name) => Some(self.show(name.as_deref())?.schema()),
            Control::Fetch { name, only_moves: false, .. } => self.cursor(name).map(|(columns, _)| columns),
            Control::Execute { name, .. } => self.prepared(name).ok().and_then(|prepared| prepared.columns.clone()),
            _ => None,
        })
    }

    fn warn_outside_block(&self, needs_one: bool, command: &str) {
        if needs_one && self.block.is_none() {
            self.shared.warn(outside_block(command));
        }
    }

    fn show(&self, name: Option<&str>) -> Result<Rows> {
        let Some(name) = name else {
            let all = self
                .settings
                .all(&self.initial_settings)
                .into_iter()
                .map(|own| vec![Some(own.name), Some(own.value), None]);
            return Ok(Rows::of_text("SHOW", &SETTING_COLUMNS, all.collect()));
        };
        self.settings.get(name).map(|(name, value)| Rows::lines("SHOW", &name, [value]))
    }

    async fn execute_prepared(
        &mut self,
        name: &str,
        arguments: Option<&Arc<Statement>>,
        parameters: Vec<ScalarValue>,
    ) -> Result<Outcome> {
        let (prepared, mut values) = (self.prepared(name)?, Vec::new());
        if let Some(arguments) = arguments {
            let request = self.request(arguments, parameters)?;
            values =
                self.router.compute.run(async move { request.unless_cancelled(request.arguments()).await }).await?;
        }
        let Some(statement) = prepared.statement.as_ref().filter(|_| values.len() == prepared.parameters.len()) else {
            return Err(
                ErrorKind::Syntax.error(format!("wrong number of parameters for prepared statement \"{name}\""))
            );
        };
        if matches!(statement.command(), tidegate_sql::Command::Control(_)) {
            return Err(Error::unsupported("EXECUTE of anything but a query or a write"));
        }
        let values =
            values.iter().zip(&prepared.parameters).map(|(value, (_, own))| as_parameter(value, own, self.style()));
        let values = values.collect::<Result<_>>()?;
        self.run(self.request(statement, values)?).await
    }
}
