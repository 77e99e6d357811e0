//! Prepared statements, and the cursors that they may open.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema};
use bytes::BufMut;
use datafusion::scalar::ScalarValue;
use tidegate_model::{Error, ErrorKind, Result};
use tidegate_sql::{CursorOptions, Direction, Statement};

use super::columns::NULL;
use super::commands::is_own_statement;
use super::connection::Connection;
use super::lexer::{Token, split, tokens};
use super::packet::{CURSOR_EXISTS, LAST_ROW_SENT, Reader};
use super::parameter;
use crate::frontend::several_statements;
use crate::frontend::wire::Flow;
use crate::{Description, Outcome};

const WANTS_CURSOR: u64 = 1;

pub struct Prepared {
    tokens: Vec<Token>,
    /// None for one of MySQL's own statements.
    statement: Option<Arc<Statement>>,
    /// None where only the value can tell.
    parameters: Vec<Option<DataType>>,
    /// A client names them only when they change.
    sent_as: Vec<u16>,
    /// Values that were sent ahead, in pieces. An error once they are too large.
    long_data: Result<HashMap<usize, Vec<u8>>>,
}

fn cursor_name(id: u32) -> String {
    format!("statement {id}")
}

fn unknown(id: u32) -> Error {
    ErrorKind::UndefinedStatement.error(format!("unknown prepared statement handler ({id})"))
}

impl Connection<'_> {
    pub(super) async fn prepare(&mut self, text: &[u8]) -> Flow {
        self.session.check_room_to_prepare(self.prepared.len())?;
        self.router.limits.check_statement(text.len())?;
        let all = tokens(text)?;
        let [only] = split(&all, ";").collect::<Vec<_>>()[..] else { return Err(several_statements().into()) };
        let statement = (!is_own_statement(only)).then(|| self.parse(only)).transpose()?;
        let (mut parameters, mut columns) = (Vec::new(), Arc::new(Schema::empty()));
        if let Some(statement) = &statement {
            parameters = vec![None; statement.parameter_count()];
            match self
                .packets
                .wire
                .attend(self.session.canceller(), async { Ok(self.session.describe(statement, &[]).await) })
                .await?
            {
                Ok(Description { parameters: types, columns: own }) => {
                    (parameters, columns) = (types.into_iter().map(Some).collect(), own.unwrap_or(columns));
                }
                // Nothing tells the types in `? + ?` before their values do.
                Err(error) if error.kind == ErrorKind::UndefinedFunction && !parameters.is_empty() => {}
                Err(error) => return Err(error.into()),
            }
        }
        self.last_statement = self.last_statement.wrapping_add(1);
        let (id, status) = (self.last_statement, self.status());
        let column_count = u16::try_from(columns.fields().len())
            .map_err(|_| ErrorKind::TooLarge.error("the result has too many columns"))?;
        self.packets.send(|output| {
            output.push(0);
            output.put_u32_le(id);
            output.put_u16_le(column_count);
            output.put_u16_le(parameters.len() as u16);
            output.put_bytes(0, 3);
        });
        let placeholders = parameters.iter().map(|_| Field::new("?", DataType::Utf8, true));
        self.packets.send_columns(&Schema::new(placeholders.collect::<Vec<_>>()), status);
        self.packets.send_columns(&columns, status);
        self.prepared.insert(
            id,
            Prepared {
                tokens: only.to_vec(),
                statement,
                parameters,
                sent_as: Vec::new(),
                long_data: Ok(HashMap::new()),
            },
        );
        Ok(())
    }

    pub(super) async fn execute_prepared(&mut self, id: u32, mut reader: Reader<'_>) -> Flow {
        self.session.close_cursor(&cursor_name(id));
        let wants_cursor = reader.integer(5)? & WANTS_CURSOR != 0;
        let prepared = self.prepared.get_mut(&id).ok_or_else(|| unknown(id))?;
        let values = prepared.values(reader, self.session.style())?;
        let outcome = match (prepared.statement.clone(), prepared.tokens.clone()) {
            (Some(statement), _) => self.execute(&statement, values).await?,
            (None, tokens) => self.run_tokens(&tokens).await?,
        };
        match outcome {
            Outcome::Rows(rows) if wants_cursor && self.select_limit == u64::MAX => {
                let columns = rows.schema();
                self.session.open_cursor(
                    &cursor_name(id),
                    rows,
                    CursorOptions { is_held: true, ..CursorOptions::default() },
                    "",
                )?;
                self.send_header(&columns, CURSOR_EXISTS);
                Ok(())
            }
            outcome => self.send_outcome(outcome, true, 0).await,
        }
    }

    pub(super) async fn fetch(&mut self, id: u32, count: u64) -> Flow {
        let mut rows = self.session.fetch(&cursor_name(id), Direction::Through(count.max(1) as i64), false)?;
        let has_ended =
            self.packets.send_rows(&mut rows, true, &self.session.style().zone, u64::MAX).await? < count.max(1);
        if has_ended {
            self.session.close_cursor(&cursor_name(id));
        }
        self.packets.send_eof(self.status() | if has_ended { LAST_ROW_SENT } else { CURSOR_EXISTS });
        Ok(())
    }

    /// This has no reply, so a fault waits for the execution.
    pub(super) fn add_long_data(&mut self, id: u32, mut reader: Reader) {
        if let (Some(prepared), Ok(position)) = (self.prepared.get_mut(&id), reader.integer(2))
            && let Ok(all) = &mut prepared.long_data
        {
            all.entry(position as usize).or_default().extend_from_slice(reader.0);
            if let Err(error) =
                self.router.limits.check_message("the parameters' size", all.values().map(Vec::len).sum())
            {
                prepared.long_data = Err(error);
            }
        }
    }

    pub(super) fn reset_prepared(&mut self, id: u32) -> Result<()> {
        self.session.close_cursor(&cursor_name(id));
        self.prepared.get_mut(&id).map(|prepared| prepared.long_data = Ok(HashMap::new())).ok_or_else(|| unknown(id))
    }
}

impl Prepared {
    fn values(&mut self, mut reader: Reader, style: &tidegate_sql::text::Style) -> Result<Vec<ScalarValue>> {
        let (long_data, count) = (std::mem::replace(&mut self.long_data, Ok(HashMap::new()))?, self.parameters.len());
        let nulls = reader.take(count.div_ceil(8))?;
        if count > 0 && reader.integer(1)? != 0 {
            self.sent_as = (0..count).map(|_| reader.integer(2).map(|code| code as u16)).collect::<Result<_>>()?;
        }
        if self.sent_as.len() != count {
            return Err(ErrorKind::Protocol.error("the parameters come without types"));
        }
        let value = |(position, taken_as): (usize, &Option<DataType>)| {
            let is_null = nulls[position / 8] & 1 << (position % 8) != 0;
            let value = match long_data.get(&position) {
                Some(bytes) => parameter::bytes(bytes, taken_as.as_ref(), style),
                None => parameter::read(
                    &mut reader,
                    if is_null { NULL.into() } else { self.sent_as[position] },
                    taken_as.as_ref(),
                    style,
                ),
            };
            value.map_err(|error| error.about(format_args!("parameter {}", position + 1)))
        };
        self.parameters.iter().enumerate().map(value).collect()
    }
}
