//! The extended protocol: prepared statements, and the portals that bind them to parameters.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::scalar::ScalarValue;
use pgwire::api::Type;
use pgwire::messages::data::{NoData, ParameterDescription};
use pgwire::messages::extendedquery::{BindComplete, CloseComplete, ParseComplete};
use pgwire::messages::response::EmptyQueryResponse;
use tidegate_model::{Error, ErrorKind, Result};
use tidegate_sql::Statement;

use super::connection::Connection;
use super::cursor::Cursor;
use super::request::{Bind, Formats, Target};
use super::wire::{Flow, Wire};
use super::{parameter, types};
use crate::TransactionStatus;
use crate::frontend::{result_type_changed, several_statements};

const MAX_STATEMENTS: usize = 10_000;
/// A suspended portal holds a running query.
const MAX_PORTALS: usize = 1_000;

#[derive(Default)]
pub struct Prepared {
    /// None for an empty query.
    statement: Option<Arc<Statement>>,
    /// The type in which the client sends each parameter, and the one in which the session takes it.
    parameters: Vec<(Type, DataType)>,
    columns: Option<SchemaRef>,
}

pub struct Portal {
    prepared: Arc<Prepared>,
    formats: Formats,
    progress: Progress,
}

enum Progress {
    Bound(Vec<ScalarValue>),
    Reading(Cursor),
    Done,
}

impl Connection<'_> {
    pub(super) async fn parse(&mut self, name: &str, sql: &str, declared: &[u32]) -> Flow {
        if name.is_empty() {
            self.statements.remove(name);
        } else if self.statements.contains_key(name) {
            let problem = format!("prepared statement \"{name}\" already exists");
            return Err(ErrorKind::DuplicateStatement.error(problem).into());
        } else if self.statements.len() >= MAX_STATEMENTS {
            return Err(too_many(MAX_STATEMENTS, "prepared statements").into());
        }
        let prepared = match self.session.parse(sql)?.as_slice() {
            [] => Prepared::default(),
            [statement] => self.prepare(statement, declared).await?,
            _ => return Err(several_statements().into()),
        };
        self.statements.insert(name.to_owned(), Arc::new(prepared));
        Ok(self.wire.send(ParseComplete::new())?)
    }

    async fn prepare(&mut self, statement: &Arc<Statement>, oids: &[u32]) -> Flow<Prepared> {
        let declared = oids.iter().map(|oid| types::declared(*oid)).collect::<Result<Vec<_>>>()?;
        let data_types: Vec<_> = declared.iter().map(|declared| Some(declared.as_ref()?.1.clone())).collect();
        let canceller = self.session.canceller();
        let description = self.wire.attend(canceller, self.session.describe(statement, &data_types)).await?;

        let count = description.parameters.len().max(declared.len());
        let parameters = (0..count).map(|position| {
            match (declared.get(position).cloned().flatten(), description.parameters.get(position)) {
                (Some((sent_as, _)), Some(taken_as)) => (sent_as, taken_as.clone()),
                (None, Some(inferred)) => (types::postgres_type(inferred), inferred.clone()),
                // A client may declare parameters that the statement never uses.
                (unused, None) => unused.unwrap_or((Type::TEXT, DataType::Utf8)),
            }
        });
        let parameters = parameters.collect();
        Ok(Prepared { statement: Some(statement.clone()), parameters, columns: description.columns })
    }

    pub(super) fn bind(&mut self, bind: Bind) -> Result<()> {
        let prepared = self.statements.get(bind.statement).ok_or_else(|| no_such_statement(bind.statement))?.clone();
        if bind.portal.is_empty() {
            self.portals.remove(bind.portal);
        } else if self.portals.contains_key(bind.portal) {
            return Err(ErrorKind::DuplicatePortal.error(format!("portal \"{}\" already exists", bind.portal)));
        } else if self.portals.len() >= MAX_PORTALS {
            return Err(too_many(MAX_PORTALS, "portals"));
        }
        let (given, needed) = (bind.parameters.len(), prepared.parameters.len());
        if given != needed {
            return Err(ErrorKind::Protocol.error(format!("the statement takes {needed} parameters, not {given}")));
        }
        bind.parameter_formats.check(needed, "parameters")?;
        if let Some(columns) = &prepared.columns {
            bind.result_formats.check(columns.fields().len(), "columns")?;
        }
        let values = prepared.parameters.iter().enumerate().map(|(position, (sent_as, taken_as))| {
            parameter::decode(bind.parameters[position], bind.parameter_formats.of(position), sent_as, taken_as)
                .map_err(|error| error.about(format_args!("parameter ${}", position + 1)))
        });
        let progress = Progress::Bound(values.collect::<Result<_>>()?);
        self.portals.insert(bind.portal.to_owned(), Portal { prepared, formats: bind.result_formats, progress });
        self.wire.send(BindComplete::new())
    }

    pub(super) fn describe(&mut self, target: Target) -> Result<()> {
        match target {
            Target::Statement(name) => {
                let prepared = self.statements.get(name).ok_or_else(|| no_such_statement(name))?;
                let oids = prepared.parameters.iter().map(|(sent_as, _)| sent_as.oid());
                self.wire.send(ParameterDescription::new(oids.collect()))?;
                describe_rows(self.wire, prepared, &Formats::default())
            }
            Target::Portal(name) => {
                let portal = self.portals.get(name).ok_or_else(|| no_such_portal(name))?;
                describe_rows(self.wire, &portal.prepared, &portal.formats)
            }
        }
    }

    /// A portal that fails is not put back, which stops its query.
    pub(super) async fn execute(&mut self, name: &str, limit: Option<u64>) -> Flow {
        let (name, mut portal) = self.portals.remove_entry(name).ok_or_else(|| no_such_portal(name))?;
        let cursor = match (&portal.prepared.statement, portal.progress) {
            (None, _) => self.wire.send(EmptyQueryResponse::new()).map(|()| None)?,
            (Some(statement), Progress::Bound(values)) => {
                match (self.start(statement, values).await?, &portal.prepared.columns) {
                    (Some(cursor), Some(described)) if !types::same_columns(&cursor.schema(), described) => {
                        return Err(result_type_changed().into());
                    }
                    // A native procedure cannot be described without being run, so its client expects no rows.
                    (Some(cursor), None) => cursor.discard(self.wire).await.map(|()| None)?,
                    (cursor, _) => cursor,
                }
            }
            _ if matches!(self.session.transaction_status(), TransactionStatus::Failed) => {
                let problem = "the transaction has failed, and its portals cannot be read";
                return Err(ErrorKind::FailedTransaction.error(problem).into());
            }
            (_, Progress::Reading(cursor)) => Some(cursor),
            (_, Progress::Done) => {
                return Err(ErrorKind::UndefinedPortal.error(format!("portal \"{name}\" has already run")).into());
            }
        };
        portal.progress = match cursor {
            Some(mut cursor) => {
                cursor.send(self.wire, &portal.formats, limit).await?;
                Progress::Reading(cursor)
            }
            None => Progress::Done,
        };
        self.portals.insert(name, portal);
        Ok(())
    }

    pub(super) fn close(&mut self, target: Target) -> Result<()> {
        match target {
            Target::Statement(name) => drop(self.statements.remove(name)),
            Target::Portal(name) => drop(self.portals.remove(name)),
        }
        self.wire.send(CloseComplete::new())
    }
}

fn describe_rows(wire: &mut Wire, prepared: &Prepared, formats: &Formats) -> Result<()> {
    match &prepared.columns {
        Some(columns) => wire.send(types::row_description(columns, formats)?),
        None => wire.send(NoData::new()),
    }
}

pub fn no_such_statement(name: &str) -> Error {
    ErrorKind::UndefinedStatement.error(format!("prepared statement \"{name}\" does not exist"))
}

fn no_such_portal(name: &str) -> Error {
    ErrorKind::UndefinedPortal.error(format!("portal \"{name}\" does not exist"))
}

fn too_many(limit: usize, what: &str) -> Error {
    ErrorKind::TooLarge.error(format!("a connection can hold at most {limit} {what}")).with_hint("close unused ones")
}
