//! From `COPY`'s data to batches of the table's types. Every error names its line, and its column if it has one.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{Schema, SchemaRef};
use bytes::Bytes;
use datafusion::scalar::ScalarValue;
use futures::{StreamExt, stream};
use tidegate_config::Limits;
use tidegate_engines::Batches;
use tidegate_model::{Context, Error, ErrorKind, Result};
use tidegate_sql::text::{Style, read_column};
use tidegate_sql::{ColumnType, CopyFormat, CopyHeader, CopyIn, CopyOptions, to_error};
use tokio::sync::mpsc;

use super::chosen;
use super::encoding::Encoding;
use super::records::{Field, Found, Records, bad_format, preamble};
use crate::frontend::postgres::parameter;

const BATCH_ROWS: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;

struct Loader {
    table: String,
    columns: SchemaRef,
    options: CopyOptions,
    encoding: Encoding,
    style: Style,
    limits: Limits,
    never_null: Vec<bool>,
    null_if_quoted: Vec<bool>,
    chunks: mpsc::Receiver<Option<Bytes>>,
    input: Vec<u8>,
    /// How much of it has been read.
    consumed: usize,
    stage: Stage,
    has_all_input: bool,
    /// Of the next record, as an editor counts them.
    line: u64,
    records: Records,
    /// The line of each of those.
    lines: Vec<u64>,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Preamble,
    Header,
    Rows,
    Ended,
}

/// They end well only after the client has said that the data is whole.
pub fn batches(
    copy: &CopyIn,
    columns: &Schema,
    style: Style,
    limits: Limits,
    chunks: mpsc::Receiver<Option<Bytes>>,
) -> Result<Batches> {
    let loader = Loader {
        table: copy.table.last().cloned().unwrap_or_default(),
        columns: Arc::new(columns.clone()),
        options: copy.options.clone(),
        encoding: Encoding::named(copy.options.encoding.as_deref())?,
        style,
        limits,
        never_null: chosen(&copy.options.force_not_null, columns)?,
        null_if_quoted: chosen(&copy.options.force_null, columns)?,
        chunks,
        input: Vec::new(),
        consumed: 0,
        stage: Stage::Preamble,
        has_all_input: false,
        line: 1,
        records: Records::default(),
        lines: Vec::new(),
    };
    Ok(stream::try_unfold(loader, async |mut loader| Ok(loader.next_batch().await?.map(|batch| (batch, loader))))
        .boxed())
}

impl Loader {
    async fn next_batch(&mut self) -> Result<Option<RecordBatch>> {
        while self.lines.len() < BATCH_ROWS && self.records.bytes.len() < BATCH_BYTES {
            let before = (self.records.bytes.len(), self.records.fields.len());
            let progress = self.step();
            if progress == Ok(true) {
                continue;
            }
            let column = self.records.fields.len() - before.1;
            self.records.bytes.truncate(before.0);
            self.records.fields.truncate(before.1);
            if let Err(error) = progress {
                // A fault in an earlier line comes first.
                self.convert()?;
                return Err(self.locate(error, self.line, column));
            }
            if self.has_all_input {
                break;
            }
            self.receive().await?;
        }
        if self.lines.is_empty() { Ok(None) } else { self.convert().map(Some) }
    }

    /// At least doubles what is waiting, so that a long record is not read over and over.
    async fn receive(&mut self) -> Result<()> {
        self.input.drain(..if self.stage == Stage::Ended { self.input.len() } else { self.consumed });
        let waiting = self.input.len();
        self.consumed = 0;
        while !self.has_all_input && self.input.len() <= 2 * waiting {
            match self.chunks.recv().await.ok_or_else(|| ErrorKind::Cancelled.error("COPY's data was broken off"))? {
                Some(chunk) => self.input.extend_from_slice(&chunk),
                None => self.has_all_input = true,
            }
        }
        Ok(())
    }

    /// False if it needs more input, or has ended.
    fn step(&mut self) -> Result<bool> {
        let (input, before) = (&self.input[self.consumed..], self.records.fields.len());
        let found = match self.stage {
            Stage::Ended => return Ok(false),
            Stage::Preamble if let Some(length) = preamble(input, &self.options, self.has_all_input)? => {
                self.consumed += length;
                self.stage = if self.options.header == CopyHeader::Absent { Stage::Rows } else { Stage::Header };
                return Ok(true);
            }
            Stage::Preamble => Found::Incomplete,
            _ => self.records.read(input, &self.options, self.has_all_input)?,
        };
        let (length, lines) = match found {
            Found::Record(length, lines) => self.limits.check_message("a row", length).map(|()| (length, lines))?,
            Found::End => {
                self.stage = Stage::Ended;
                return Ok(false);
            }
            Found::Incomplete if self.has_all_input => return Err(bad_format("unexpected end of data")),
            Found::Incomplete => {
                // The reader looks a few bytes ahead, which may be the next row's.
                let checked = self.limits.check_message("a row", input.len().saturating_sub(4));
                return checked.map(|()| false).map_err(|error| error.with_hint("A quote may not have been closed."));
            }
        };
        if self.stage == Stage::Rows || self.options.header == CopyHeader::Match {
            match self.columns.fields().get(self.records.fields.len() - before) {
                Some(column) => return Err(bad_format(format!("missing data for column \"{}\"", column.name()))),
                None if self.records.fields.len() - before > self.columns.fields().len() => {
                    return Err(bad_format(format!(
                        "extra data after last expected column, \"{}\"",
                        self.name(self.columns.fields().len() - 1)
                    )));
                }
                None => {}
            }
        }
        if self.stage == Stage::Header {
            self.check_header()?;
            (self.stage, self.records) = (Stage::Rows, Records::default());
        } else {
            self.lines.push(self.line);
        }
        (self.consumed, self.line) = (self.consumed + length, self.line + lines);
        Ok(true)
    }

    fn check_header(&self) -> Result<()> {
        for (position, field) in
            self.records.fields.iter().enumerate().filter(|_| self.options.header == CopyHeader::Match)
        {
            let (found, expected) = (self.encoding.decode(self.bytes(field))?, self.name(position));
            if found != expected {
                let problem = format!(
                    "column name mismatch in header line field {}: got \"{found}\", expected \"{expected}\"",
                    position + 1
                );
                return Err(bad_format(problem));
            }
        }
        Ok(())
    }

    fn name(&self, position: usize) -> &str {
        self.columns.field(position).name()
    }

    fn bytes(&self, field: &Field) -> &[u8] {
        &self.records.bytes[field.range.clone()]
    }

    fn locate(&self, error: Error, line: u64, column: usize) -> Error {
        let column = self.columns.fields().get(column).map(|field| format!(", column {}", field.name()));
        Error { place: Some(format!("COPY {}, line {line}{}", self.table, column.unwrap_or_default()).into()), ..error }
    }

    fn convert(&mut self) -> Result<RecordBatch> {
        let (mut arrays, mut faults) = (Vec::new(), Vec::new());
        for position in 0..self.columns.fields().len() {
            match self.column(position) {
                Ok(array) => arrays.push(array),
                Err((row, error)) => faults.push((self.lines.get(row).copied().unwrap_or(self.line), position, error)),
            }
        }
        if let Some((line, position, error)) = faults.into_iter().min_by_key(|(line, ..)| *line) {
            return Err(self.locate(error, line, position));
        }
        (self.records, self.lines) = Default::default();
        RecordBatch::try_from_iter(arrays.into_iter().map(|array| ("", array))).context(ErrorKind::Internal, "COPY")
    }

    /// An error comes with its row.
    fn column(&self, position: usize) -> Result<ArrayRef, (usize, Error)> {
        let column = self.columns.field(position);
        let is_null = |field: &Field| {
            field.is_like_null
                && if field.is_quoted { self.null_if_quoted[position] } else { !self.never_null[position] }
        };
        let fields = self.records.fields.iter().skip(position).step_by(self.columns.fields().len());
        let cells = fields.enumerate().map(|(row, field)| match is_null(field) {
            true if !column.is_nullable() => Err((
                row,
                ErrorKind::NotNull
                    .error(format!("null value in column \"{}\" violates not-null constraint", column.name())),
            )),
            is_null => Ok((row, (!is_null).then(|| self.bytes(field)))),
        });
        if self.options.format == CopyFormat::Binary && !self.lines.is_empty() {
            let sent_as = ColumnType::of(column.data_type());
            let value = |(row, bytes)| {
                parameter::binary_or_null(bytes, sent_as, column.data_type(), &self.style).map_err(|error| (row, error))
            };
            let values = cells.map(|cell| cell.and_then(value)).collect::<Result<Vec<_>, _>>()?;
            return ScalarValue::iter_to_array(values).map_err(|error| (0, to_error(error)));
        }
        let text = |(row, bytes): (usize, Option<_>)| {
            bytes.map(|bytes| self.encoding.decode(bytes)).transpose().map_err(|error| (row, error))
        };
        let texts = cells.map(|cell| cell.and_then(text)).collect::<Result<Vec<_>, _>>()?;
        read_column(&texts.iter().map(Option::as_deref).collect::<Vec<_>>(), column.data_type(), &self.style)
    }
}
