//! A result that is read a part at a time: an SQL cursor, or a protocol's.

use std::fs::File;
use std::io::{Seek, SeekFrom};
use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use futures::{StreamExt, TryStreamExt, stream};
use tidegate_config::Limits;
use tidegate_model::{Context, Error, ErrorKind, Result};
use tidegate_sql::{CursorOptions, Direction};
use tokio::sync::Mutex;

use super::{Session, too_many};
use crate::Rows;

const SPOOLING: &str = "cannot keep a scrolling cursor's rows on disk";

pub(super) struct Cursor {
    pub schema: SchemaRef,
    pub options: CursorOptions,
    pub text: String,
    /// Among those that the session has opened.
    pub number: u64,
    tag: crate::rows::Tag,
    reading: Arc<Mutex<Reading>>,
}

struct Reading {
    /// None once they have ended.
    rows: Option<Rows>,
    has_failed: bool,
    /// The row that the cursor is on. 0 is before the first, and one more than their number is after the last.
    position: u64,
    read: u64,
    latest: RecordBatch,
    /// If it scrolls: a file of the batches, and for each the number of rows before it and its offset.
    spool: Option<(File, Vec<(u64, u64)>)>,
    limits: Limits,
}

pub(crate) fn no_such_cursor(name: &str) -> Error {
    ErrorKind::UndefinedPortal.error(format!("cursor \"{name}\" does not exist"))
}

impl Session {
    pub fn open_cursor(&mut self, name: &str, rows: Rows, options: CursorOptions, text: &str) -> Result<()> {
        let limits = self.router.limits;
        if !name.is_empty() && self.cursors.len() - usize::from(self.cursors.contains_key("")) >= limits.portals {
            return Err(too_many(limits.portals, "cursors").under("limits.portals"));
        }
        let spool = options.scrolls.then(tempfile::tempfile).transpose().context(ErrorKind::Io, SPOOLING)?;
        let (schema, tag, spool) = (rows.schema(), rows.tag.clone(), spool.map(|file| (file, Vec::new())));
        let rows = Some(rows);
        let reading = Reading {
            rows,
            has_failed: false,
            position: 0,
            read: 0,
            latest: RecordBatch::new_empty(schema.clone()),
            spool,
            limits,
        };
        self.cursors_opened += 1;
        let (text, number, reading) = (text.to_owned(), self.cursors_opened, Arc::new(Mutex::new(reading)));
        self.cursors.insert(name.to_owned(), Cursor { schema, options, text, number, tag, reading });
        Ok(())
    }

    /// Its columns and options, if it is open.
    pub fn cursor(&self, name: &str) -> Option<(SchemaRef, CursorOptions)> {
        self.cursors.get(name).map(|cursor| (cursor.schema.clone(), cursor.options))
    }

    /// False if there was none.
    pub fn close_cursor(&mut self, name: &str) -> bool {
        self.cursors.remove(name).is_some()
    }

    /// These rows count as a statement of their own for a cancel and for the time-out, unless the cursor's own
    /// statement is still `under_way`.
    pub fn fetch(&self, name: &str, direction: Direction, under_way: bool) -> Result<Rows> {
        self.check_usable(false)?;
        let cursor = self.cursors.get(name).ok_or_else(|| no_such_cursor(name))?;
        let stop = if under_way { Default::default() } else { self.seat.canceller.watch(self.settings.timeout()) };
        let steps =
            stream::try_unfold((cursor.reading.clone(), Some(direction), stop), async |(shared, left, stop)| {
                let Some(direction) = left else { return Ok(None) };
                let mut reading = shared.lock().await;
                let step = stop.bound(reading.step(direction)).await;
                if step.as_ref().is_err_and(|error| error.kind != ErrorKind::WrongState) {
                    (reading.rows, reading.has_failed) = (None, true);
                }
                drop(reading);
                Ok(step?.map(|(batch, left)| (batch, (shared, left, stop))))
            });
        Ok(Rows::new(cursor.schema.clone(), cursor.tag.clone(), steps.boxed()))
    }
}

impl Reading {
    /// Some rows, and what is left to do after them.
    async fn step(&mut self, direction: Direction) -> Result<Option<(RecordBatch, Option<Direction>)>> {
        if self.has_failed {
            return Err(ErrorKind::WrongState.error("the cursor's query has failed"));
        }
        let target = match direction {
            Direction::Through(count @ 1..) => return self.forward(count).await,
            Direction::Through(count @ ..=-1) => return self.backward(-count).await,
            Direction::Through(_) => self.position as i64,
            Direction::Relative(offset) => self.position as i64 + offset,
            Direction::Absolute(number @ 0..) => number,
            Direction::Absolute(from_end) => {
                self.check_scrolls()?;
                self.batch_with(u64::MAX).await?;
                self.read as i64 + 1 + from_end
            }
        };
        if target <= self.position as i64 && (target, self.position) != (0, 0) {
            self.check_scrolls()?;
        }
        self.position = (target - 1).max(0) as u64;
        if target > 0 { self.forward(1).await } else { Ok(None) }
    }

    async fn forward(&mut self, count: i64) -> Result<Option<(RecordBatch, Option<Direction>)>> {
        let Some((batch, offset)) = self.batch_with(self.position).await? else {
            self.position = self.read + 1;
            return Ok(None);
        };
        let length = count.min((batch.num_rows() - offset) as i64);
        self.position += length as u64;
        Ok(Some((batch.slice(offset, length as usize), (length < count).then(|| Direction::Through(count - length)))))
    }

    async fn backward(&mut self, count: i64) -> Result<Option<(RecordBatch, Option<Direction>)>> {
        self.check_scrolls()?;
        let found = match self.position.checked_sub(2) {
            Some(index) => self.batch_with(index).await?,
            None => None,
        };
        let Some((batch, offset)) = found else {
            self.position = 0;
            return Ok(None);
        };
        let length = count.min(offset as i64 + 1);
        self.position -= length as u64;
        let order: UInt32Array = (0..=offset as u32).rev().take(length as usize).collect();
        let reversed =
            take_record_batch(&batch, &order).context(ErrorKind::Internal, "cannot read a cursor backwards")?;
        Ok(Some((reversed, (length < count).then(|| Direction::Through(length - count)))))
    }

    fn check_scrolls(&self) -> Result<()> {
        let refusal =
            || ErrorKind::WrongState.error("cursor can only scan forward").with_hint("Declare it with SCROLL.");
        self.spool.as_ref().map(drop).ok_or_else(refusal)
    }

    /// The batch that has the row of that index, and its place there.
    async fn batch_with(&mut self, index: u64) -> Result<Option<(RecordBatch, usize)>> {
        while index >= self.read {
            let next = if let Some(rows) = &mut self.rows { rows.try_next().await? } else { None };
            let Some(batch) = next else {
                self.rows = None;
                return Ok(None);
            };
            if let Some((file, starts)) = &mut self.spool {
                starts.push((self.read, file.seek(SeekFrom::End(0)).context(ErrorKind::Io, SPOOLING)?));
                let written =
                    StreamWriter::try_new(&mut *file, batch.schema_ref()).and_then(|mut writer| writer.write(&batch));
                written.context(ErrorKind::Io, SPOOLING)?;
                self.limits.check_scroll(file.stream_position().context(ErrorKind::Io, SPOOLING)? as usize)?;
            }
            (self.read, self.latest) = (self.read + batch.num_rows() as u64, batch);
        }
        let before_latest = self.read - self.latest.num_rows() as u64;
        let Some((file, starts)) = self.spool.as_mut().filter(|_| index < before_latest) else {
            return Ok(index.checked_sub(before_latest).map(|offset| (self.latest.clone(), offset as usize)));
        };
        let (before, offset) = starts[starts.partition_point(|(before, _)| *before <= index) - 1];
        file.seek(SeekFrom::Start(offset)).context(ErrorKind::Io, SPOOLING)?;
        let batch = StreamReader::try_new(file, None).and_then(|mut reader| reader.next().transpose());
        Ok(batch.context(ErrorKind::Io, SPOOLING)?.map(|batch| (batch, (index - before) as usize)))
    }
}
