//! Sends a result's rows no faster than the client reads them.

use std::ops::Range;

use arrow::array::{Array, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::datatypes::SchemaRef;
use futures::StreamExt;
use pgwire::messages::extendedquery::PortalSuspended;
use pgwire::messages::response::CommandComplete;
use tidegate_model::{Context, ErrorKind, Result};

use super::binary::{self, Encoder};
use super::request::{Format, Formats};
use super::wire::{BUFFER_BYTES, Flow, Wire};
use crate::Rows;

pub struct Cursor {
    rows: Rows,
    /// What is left of the last batch.
    unsent: Option<RecordBatch>,
    ended: bool,
}

impl Cursor {
    pub fn new(rows: Rows) -> Self {
        Self { rows, unsent: None, ended: false }
    }

    pub fn schema(&self) -> SchemaRef {
        self.rows.schema()
    }

    /// Sends rows until the result ends or the limit is reached, and then says which of the two it was.
    pub async fn send(&mut self, wire: &mut Wire, formats: &Formats, limit: Option<u64>) -> Flow {
        let limit = limit.unwrap_or(u64::MAX);
        let mut sent = 0;
        while sent < limit {
            let Some(batch) = self.next_batch(wire).await? else {
                return Ok(wire.send(CommandComplete::new(self.rows.tag(sent)))?);
            };
            let wanted = (limit - sent).min(batch.num_rows() as u64) as usize;
            let mut done = 0;
            while done < wanted {
                done = encode_rows(&batch, done..wanted, formats, wire.output())?;
                wire.flush_if_full().await?;
            }
            sent += done as u64;
            self.unsent = (done < batch.num_rows()).then(|| batch.slice(done, batch.num_rows() - done));
        }
        Ok(wire.send(PortalSuspended::new())?)
    }

    pub async fn discard(mut self, wire: &mut Wire) -> Flow {
        while self.next_batch(wire).await?.is_some() {}
        Ok(wire.send(CommandComplete::new(self.rows.tag(0)))?)
    }

    async fn next_batch(&mut self, wire: &mut Wire) -> Flow<Option<RecordBatch>> {
        if self.unsent.is_some() || self.ended {
            return Ok(self.unsent.take());
        }
        // The interruption comes first: it may be the reason why the rows have been cancelled.
        let batch = tokio::select! {
            biased;
            failure = wire.interruption() => return Err(failure),
            batch = self.rows.next() => batch.transpose()?,
        };
        self.ended = batch.is_none();
        Ok(batch)
    }
}

/// Appends rows until the buffer is full, and gives the first row that it left out.
fn encode_rows(batch: &RecordBatch, rows: Range<usize>, formats: &Formats, output: &mut Vec<u8>) -> Result<usize> {
    let columns = batch.columns().iter().enumerate().map(|(position, array)| {
        let encoder = match formats.of(position) {
            Format::Text => binary::text_encoder(array)?,
            Format::Binary => binary::encoder(array)?,
        };
        Ok((array.logical_nulls(), encoder))
    });
    let columns = columns.collect::<Result<Vec<_>>>()?;
    for row in rows.clone() {
        let start = output.len();
        // Half a message would derail the client.
        encode_row(&columns, row, output).inspect_err(|_| output.truncate(start))?;
        if output.len() >= BUFFER_BYTES {
            return Ok(row + 1);
        }
    }
    Ok(rows.end)
}

fn encode_row(columns: &[(Option<NullBuffer>, Encoder)], row: usize, output: &mut Vec<u8>) -> Result<()> {
    output.push(b'D');
    let start = output.len();
    output.extend_from_slice(&[0; 4]);
    output.extend_from_slice(&(columns.len() as i16).to_be_bytes());
    for (nulls, encoder) in columns {
        binary::put_value(nulls.as_ref(), encoder, row, output)?;
    }
    let length = i32::try_from(output.len() - start).context(ErrorKind::TooLarge, "a row is larger than 2 GiB")?;
    output[start..start + 4].copy_from_slice(&length.to_be_bytes());
    Ok(())
}
