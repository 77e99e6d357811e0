//! `COPY … TO STDOUT` and `COPY … FROM STDIN`.

mod encoding;
mod lines;
mod load;
mod records;

use std::pin::pin;
use std::sync::Arc;

use arrow::datatypes::Schema;
use bytes::{BufMut, Bytes};
use datafusion::scalar::ScalarValue;
use tidegate_model::{ErrorKind, Result};
use tidegate_sql::{CopyFormat, CopyHeader, CopyIn, CopyOptions, Statement};
use tokio::sync::mpsc;

use super::connection::Connection;
use super::request::{Format, Formats};
use super::{rows, types};
use crate::Outcome;
use crate::frontend::wire::{Failure, Flow, Wire};

const SIGNATURE: &[u8] = b"PGCOPY\n\xff\r\n\0";
/// Drivers may send a message for each row, and these go to the decoder this many bytes at a time.
const CHUNK_BYTES: usize = 64 << 10;

impl Connection<'_> {
    /// Gives the command tag.
    pub(super) async fn copy_out(
        &mut self,
        query: &Arc<Statement>,
        parameters: Vec<ScalarValue>,
        options: &CopyOptions,
    ) -> Flow<String> {
        let encoding = encoding::Encoding::named(options.encoding.as_deref())?;
        let Outcome::Rows(mut result) = self.run_statement(query, parameters).await? else {
            return Ok("COPY 0".to_owned());
        };
        let (schema, is_binary) = (result.schema(), options.format == CopyFormat::Binary);
        let quoted = chosen(&options.force_quote, &schema)?;
        begin(self.wire, b'H', &schema, is_binary)?;
        let (formats, zone) =
            (Formats::all(if is_binary { Format::Binary } else { Format::Text }), &self.session.style().zone);
        let count = if is_binary {
            // Drivers expect the header in one message with the first row, as PostgreSQL sends it.
            let header = parking_lot::Mutex::new([SIGNATURE, &[0; 8]].concat());
            let write = |columns: &rows::Columns, row, output: &mut Vec<u8>| {
                output.append(&mut header.lock());
                rows::data_row(columns, row, output)
            };
            let count = rows::send(self.wire, &mut result, (&formats, zone), b'd', write).await?;
            self.wire.send_with(b'd', |output| append(output, &[&header.lock()[..], &[0xff, 0xff]].concat()))?;
            count
        } else {
            if options.header == CopyHeader::Present {
                let name = |position: usize, output: &mut Vec<u8>| {
                    append(output, schema.field(position).name().as_bytes()).map(|()| true)
                };
                self.wire.send_with(b'd', |output| {
                    lines::write(&vec![false; quoted.len()], options, encoding, output, name)
                })?;
            }
            let write = |columns: &rows::Columns, row, output: &mut Vec<u8>| {
                lines::write(&quoted, options, encoding, output, |position, output| match &columns[position] {
                    (Some(nulls), _) if nulls.is_null(row) => Ok(false),
                    (_, encoder) => encoder(row, output).map(|()| true),
                })
            };
            rows::send(self.wire, &mut result, (&formats, zone), b'd', write).await?
        };
        self.wire.send_with(b'c', |_| Ok(()))?;
        Ok(format!("COPY {count}"))
    }

    pub(super) async fn copy_in(&mut self, copy: &CopyIn) -> Flow<String> {
        let canceller = self.session.canceller();
        let columns = self.wire.attend(canceller.clone(), self.session.target_columns(&copy.insert)).await?;
        let (sender, chunks) = mpsc::channel(1);
        let batches = load::batches(copy, &columns, self.session.style().clone(), self.wire.limits, chunks)?;
        begin(self.wire, b'G', &columns, copy.options.format == CopyFormat::Binary)?;
        self.wire.flush().await?;
        let mut write = pin!(self.session.execute_over(&copy.insert, &columns, batches));
        let outcome = tokio::select! {
            outcome = &mut write => outcome?,
            received = receive(self.wire, sender) => match received {
                Ok(()) => self.wire.attend(canceller, write).await?,
                // Its rows have ended without their mark, so it fails, and cleans up after itself.
                Err(failure) => {
                    canceller.cancel();
                    write.await.ok();
                    return Err(failure);
                }
            },
        };
        Ok(format!("COPY {}", if let Outcome::Done { rows: Some(count), .. } = outcome { count } else { 0 }))
    }
}

fn append(output: &mut Vec<u8>, bytes: &[u8]) -> Result<()> {
    output.extend_from_slice(bytes);
    Ok(())
}

fn begin(wire: &mut Wire, tag: u8, columns: &Schema, is_binary: bool) -> Result<()> {
    wire.send_with(tag, |output| {
        output.put_u8(is_binary.into());
        output.put_i16(types::check_width(columns)?);
        columns.fields().iter().for_each(|_| output.put_i16(is_binary.into()));
        Ok(())
    })
}

/// For each column, whether an option names it.
fn chosen(names: &[String], columns: &Schema) -> Result<Vec<bool>> {
    if let Some(unknown) = names.iter().find(|name| *name != "*" && columns.index_of(name).is_err()) {
        return Err(ErrorKind::UndefinedColumn.error(format!("column \"{unknown}\" is not one that COPY has")));
    }
    Ok(columns.fields().iter().map(|field| names.iter().any(|name| name == "*" || name == field.name())).collect())
}

/// Passes the data on, and then None as the mark of its end.
async fn receive(wire: &mut Wire, sender: mpsc::Sender<Option<Bytes>>) -> Flow {
    let mut gathered = Vec::new();
    loop {
        let (tag, body) = wire.read().await?;
        match tag {
            b'd' => gathered.extend_from_slice(&body),
            b'c' | b'H' | b'S' => {}
            b'f' => {
                let reason = String::from_utf8_lossy(&body);
                return Err(ErrorKind::Cancelled
                    .error(format!("COPY from stdin failed: {}", reason.trim_end_matches('\0')))
                    .into());
            }
            b'X' => return Err(Failure::Disconnected),
            _ => {
                return Err(Failure::Fatal(
                    ErrorKind::Protocol.error(format!("unexpected message type {tag} during COPY from stdin")),
                ));
            }
        }
        // If nobody listens any more, the write has failed and will say why.
        if tag == b'c' || gathered.len() >= CHUNK_BYTES {
            sender.send(Some(std::mem::take(&mut gathered).into())).await.ok();
        }
        if tag == b'c' {
            sender.send(None).await.ok();
            return Ok(());
        }
    }
}
