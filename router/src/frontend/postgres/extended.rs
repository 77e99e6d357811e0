//! The extended protocol: prepared statements, and the portals that bind them to parameters.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::scalar::ScalarValue;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{BindComplete, CloseComplete, ParseComplete, PortalSuspended};
use pgwire::messages::response::EmptyQueryResponse;
use tidegate_model::{Error, ErrorKind, Result};
use tidegate_sql::{ColumnType, Command, Control, CursorOptions, Direction, Statement};

use super::connection::Connection;
use super::request::{Bind, Format, Formats, Target};
use super::{parameter, types};
use crate::Outcome;
use crate::frontend::wire::Flow;
use crate::frontend::{result_type_changed, several_statements};
use crate::session::{Prepared, too_many};

pub struct Portal {
    statement: Option<Arc<Statement>>,
    columns: Option<SchemaRef>,
    formats: Formats,
    /// None once it has begun to run.
    parameters: Option<Vec<ScalarValue>>,
}

impl Connection<'_> {
    pub(super) async fn parse(&mut self, name: &str, sql: &str, declared: &[u32]) -> Flow {
        if name.is_empty() {
            self.session.forget_prepared(name);
        }
        let prepared = match self.session.parse(sql)?.as_slice() {
            [] => Prepared::default(),
            [statement] => self.prepare(statement, declared).await?,
            _ => return Err(several_statements().into()),
        };
        self.session.keep_prepared(name, prepared)?;
        Ok(self.wire.send(ParseComplete::new())?)
    }

    async fn prepare(&mut self, statement: &Arc<Statement>, oids: &[u32]) -> Flow<Prepared> {
        let declared = oids.iter().map(|oid| types::declared(*oid)).collect::<Result<Vec<_>>>()?;
        let data_types: Vec<_> = declared.iter().map(|declared| Some(declared.as_ref()?.1.clone())).collect();
        let canceller = self.session.canceller();
        let description = self.wire.attend(canceller, self.session.describe(statement, &data_types)).await?;
        self.session.rest();
        let parameter = |(position, taken_as): (usize, DataType)| {
            (
                declared.get(position).and_then(Option::as_ref).map_or_else(|| ColumnType::of(&taken_as), |own| own.0),
                taken_as,
            )
        };
        let parameters = description.parameters.into_iter().enumerate().map(parameter).collect();
        Ok(Prepared {
            statement: Some(statement.clone()),
            parameters,
            columns: description.columns,
            is_from_sql: false,
        })
    }

    pub(super) fn bind(&mut self, bind: Bind) -> Result<()> {
        let prepared = self.session.prepared(bind.statement)?;
        if bind.portal.is_empty() {
            self.close_portal(bind.portal);
        } else if self.portals.contains_key(bind.portal) || self.session.cursor(bind.portal).is_some() {
            return Err(ErrorKind::DuplicatePortal.error(format!("portal \"{}\" already exists", bind.portal)));
        } else if self.portals.len() - usize::from(self.portals.contains_key("")) >= self.wire.limits.portals {
            return Err(too_many(self.wire.limits.portals, "portals").under("limits.portals"));
        }
        let (given, needed) = (bind.parameters.len(), prepared.parameters.len());
        if given != needed {
            return Err(ErrorKind::Protocol.error(format!("the statement takes {needed} parameters, not {given}")));
        }
        bind.parameter_formats.check(needed, "parameters")?;
        let columns = self.columns_of(&prepared);
        if let Some(columns) = &columns {
            bind.result_formats.check(columns.fields().len(), "columns")?;
        }
        let values = prepared.parameters.iter().enumerate().map(|(position, (sent_as, taken_as))| {
            let format = bind.parameter_formats.of(position);
            parameter::decode(bind.parameters[position], format, *sent_as, taken_as, self.session.style())
                .map_err(|error| error.about(format_args!("parameter ${}", position + 1)))
        });
        let (statement, parameters) = (prepared.statement.clone(), Some(values.collect::<Result<_>>()?));
        self.portals
            .insert(bind.portal.to_owned(), Portal { statement, columns, formats: bind.result_formats, parameters });
        self.wire.send(BindComplete::new())
    }

    /// Those of a FETCH are those of whichever cursor has the name now.
    fn columns_of(&self, prepared: &Prepared) -> Option<SchemaRef> {
        match prepared.statement.as_ref()?.command() {
            Command::Control(Control::Fetch { name, only_moves: false, .. }) => self.portal(name).ok()?.0,
            _ => prepared.columns.clone(),
        }
    }

    /// Its columns and their formats. A cursor that SQL declared is a portal too.
    fn portal(&self, name: &str) -> Result<(Option<SchemaRef>, Formats)> {
        match (self.portals.get(name), self.session.cursor(name)) {
            (Some(portal), _) => Ok((portal.columns.clone(), portal.formats.clone())),
            (None, Some((columns, _))) => Ok((Some(columns), self.cursor_formats(name))),
            (None, None) => Err(no_such_portal(name)),
        }
    }

    pub(super) fn cursor_formats(&self, name: &str) -> Formats {
        let is_binary = self.session.cursor(name).is_some_and(|(_, options)| options.is_binary);
        Formats::all(if is_binary { Format::Binary } else { Format::Text })
    }

    pub(super) fn describe(&mut self, target: Target) -> Result<()> {
        let (columns, formats) = match target {
            Target::Statement(name) => {
                let prepared = self.session.prepared(name)?;
                let oids = prepared.parameters.iter().map(|(sent_as, _)| sent_as.oid());
                self.wire.send(ParameterDescription::new(oids.collect()))?;
                (self.columns_of(&prepared), Formats::default())
            }
            Target::Portal(name) => self.portal(name)?,
        };
        match columns {
            Some(columns) => self.wire.send(types::row_description(&columns, &formats)?),
            None => self.wire.send(NoData::new()),
        }
    }

    /// Starts a query that is only bound, so that SQL can use it as a cursor.
    pub(super) async fn open_portal(&mut self, name: &str) -> Flow {
        let bound = self.portals.get_mut(name).filter(|portal| portal.columns.is_some());
        if let Some((statement, parameters)) =
            bound.and_then(|portal| portal.statement.clone().zip(portal.parameters.take()))
            && let Outcome::Rows(rows) = self.run_statement(&statement, parameters).await?
        {
            self.session.rest();
            self.session.open_cursor(name, rows, CursorOptions::default(), statement.text())?;
        }
        Ok(())
    }

    /// A portal that fails is closed, which stops its query.
    pub(super) async fn execute(&mut self, name: &str, limit: Option<i64>) -> Flow {
        let outcome = self.run_portal(name, limit).await;
        self.session.rest();
        if outcome.is_err() {
            self.close_portal(name);
        }
        outcome
    }

    async fn run_portal(&mut self, name: &str, limit: Option<i64>) -> Flow {
        let (columns, formats) = self.portal(name)?;
        let bound = self.portals.get_mut(name).map(|portal| (portal.statement.clone(), portal.parameters.take()));
        let is_new = matches!(bound, Some((_, Some(_))));
        match bound {
            Some((None, _)) => return Ok(self.wire.send(EmptyQueryResponse::new())?),
            Some((Some(statement), Some(parameters))) => {
                // One that the Sync follows at once has nothing to stand or fall with.
                if self.wire.unread().first() != Some(&b'S') {
                    self.session.begin_implicit();
                }
                let Some(mut rows) = self.start(&statement, parameters).await? else { return Ok(()) };
                let Some(columns) = columns else {
                    // A native procedure cannot be described without being run, so its client expects no rows.
                    while self.wire.next_batch(&mut rows).await?.is_some() {}
                    return Ok(self.complete(rows.tag(0))?);
                };
                if !types::same_columns(&rows.schema(), &columns) {
                    return Err(result_type_changed().into());
                }
                self.session.open_cursor(name, rows, CursorOptions::default(), statement.text())?;
            }
            _ if self.session.cursor(name).is_none() => {
                return Err(ErrorKind::WrongState.error(format!("portal \"{name}\" cannot be run")).into());
            }
            _ => {}
        }
        let mut rows = self.session.fetch(name, Direction::Through(limit.unwrap_or(i64::MAX)), is_new)?;
        match self.send_rows(&mut rows, &formats).await? {
            count if Some(count as i64) == limit => Ok(self.wire.send(PortalSuspended::new())?),
            count => Ok(self.complete(rows.tag(count))?),
        }
    }

    pub(super) fn close_portal(&mut self, name: &str) {
        self.portals.remove(name);
        self.session.close_cursor(name);
    }

    pub(super) fn close(&mut self, target: Target) -> Result<()> {
        match target {
            Target::Statement(name) => self.session.forget_prepared(name),
            Target::Portal(name) => self.close_portal(name),
        }
        self.wire.send(CloseComplete::new())
    }
}

fn no_such_portal(name: &str) -> Error {
    ErrorKind::UndefinedPortal.error(format!("portal \"{name}\" does not exist"))
}
