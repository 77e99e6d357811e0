//! A statement's result, streamed with backpressure from the client to the engine.

use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context as TaskContext, Poll};

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tidegate_engines::Batches;
use tidegate_model::{Context, ErrorKind, Result};
use tokio::sync::mpsc;
use tokio_util::task::AbortOnDropHandle;

use crate::dispatch::Deadline;
use crate::session::Stop;
use crate::telemetry::Trace;

/// A result that has begun. The batches have its schema.
pub(crate) struct Flow {
    pub schema: SchemaRef,
    pub batches: Batches,
    pub deadline: Deadline,
}

/// Dropping it stops the query.
pub struct Rows {
    schema: SchemaRef,
    pub(crate) tag: Tag,
    batches: Batches,
}

/// PostgreSQL's command tag.
#[derive(Debug, Clone)]
pub(crate) enum Tag {
    /// Followed by the number of rows.
    Counted(&'static str),
    Fixed(String),
}

impl Rows {
    pub(crate) fn new(schema: SchemaRef, tag: Tag, batches: Batches) -> Self {
        Self { schema, tag, batches: batches.fuse().boxed() }
    }

    /// Polls the flow on the current runtime, one batch ahead of the reader. A cancel or a time-out therefore stops
    /// the query even if the reader has stalled.
    pub(crate) fn stream(flow: Flow, trace: Trace, cancel: Stop) -> Self {
        let Flow { schema, mut batches, deadline } = flow;
        let (sender, receiver) = mpsc::channel(1);
        let stop = cancel.clone();
        let pump = async move {
            while let Some(batch) = batches.try_next().await? {
                if batch.num_rows() > 0 && sender.send(batch).await.is_err() {
                    break;
                }
            }
            Ok(())
        };
        let pump = tokio::spawn(async move { stop.bound(deadline.bound(pump)).await });
        let reader = (receiver, AbortOnDropHandle::new(pump), trace, cancel);
        let batches = stream::try_unfold(reader, |(mut receiver, pump, mut trace, cancel)| async move {
            match receiver.recv().await {
                Some(_) if cancel.token.is_cancelled() => Err(trace.fail(cancel.error())),
                Some(batch) => {
                    trace.note_rows(batch.num_rows());
                    Ok(Some((batch, (receiver, pump, trace, cancel))))
                }
                // Only the pump's own word makes a result complete: a panic closes the channel too.
                None => match pump.await.context(ErrorKind::Internal, "the query failed").flatten() {
                    Ok(()) => {
                        trace.succeed();
                        Ok(None)
                    }
                    Err(error) => Err(trace.fail(error)),
                },
            }
        });
        Self::new(schema, Tag::Counted("SELECT"), batches.boxed())
    }

    /// For a result that is whole already, and holds nothing that a stalled reader could block.
    pub(crate) fn at_hand(
        schema: SchemaRef,
        mut batches: Vec<Result<RecordBatch>>,
        trace: Trace,
        cancel: Stop,
    ) -> Self {
        batches.retain(|batch| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0));
        let (mut batches, mut trace) = (batches.into_iter(), Some(trace));
        let next = move || match batches.next() {
            Some(_) if cancel.token.is_cancelled() => Some(Err(trace.take()?.fail(cancel.error()))),
            Some(Err(error)) => Some(Err(trace.take()?.fail(error))),
            Some(Ok(batch)) => {
                trace.as_mut()?.note_rows(batch.num_rows());
                Some(Ok(batch))
            }
            None => {
                trace.take()?.succeed();
                None
            }
        };
        Self::new(schema, Tag::Counted("SELECT"), stream::iter(std::iter::from_fn(next)).boxed())
    }

    pub(crate) fn tagged(self, tag: Tag) -> Self {
        Self { tag, ..self }
    }

    pub(crate) fn text_schema(columns: &[&str]) -> SchemaRef {
        Arc::new(Schema::new(columns.iter().map(|name| Field::new(*name, DataType::Utf8, true)).collect::<Vec<_>>()))
    }

    /// A row may be shorter than the others, and is then filled with NULLs.
    pub(crate) fn of_text(tag: &str, columns: &[&str], rows: Vec<Vec<Option<String>>>) -> Self {
        let column = |position| {
            Arc::new(rows.iter().map(|row| row.get(position).and_then(Option::as_deref)).collect::<StringArray>())
                as ArrayRef
        };
        let schema = Self::text_schema(columns);
        let batch = RecordBatch::try_new(schema.clone(), (0..columns.len()).map(column).collect())
            .context(ErrorKind::Internal, tag);
        Self::new(schema, Tag::Fixed(tag.to_owned()), stream::iter([batch]).boxed())
    }

    /// One column of text.
    pub(crate) fn lines<'a>(tag: &str, column: &str, lines: impl IntoIterator<Item = &'a str>) -> Self {
        Self::of_text(tag, &[column], lines.into_iter().map(|line| vec![Some(line.to_owned())]).collect())
    }

    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// PostgreSQL's command tag, after that many rows.
    pub fn tag(&self, rows: u64) -> String {
        match &self.tag {
            Tag::Counted(verb) => format!("{verb} {rows}"),
            Tag::Fixed(tag) => tag.clone(),
        }
    }
}

impl Stream for Rows {
    type Item = Result<RecordBatch>;

    fn poll_next(mut self: Pin<&mut Self>, context: &mut TaskContext<'_>) -> Poll<Option<Self::Item>> {
        self.batches.poll_next_unpin(context)
    }
}

/// By position. A value that does not fit is an error, never a NULL.
pub(crate) fn conform(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let strict = CastOptions { safe: false, ..Default::default() };
    let columns = batch
        .columns()
        .iter()
        .zip(schema.fields())
        .map(|(column, field)| cast_with_options(column, field.data_type(), &strict));
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    let batch = columns
        .collect::<Result<_, _>>()
        .and_then(|columns| RecordBatch::try_new_with_options(schema.clone(), columns, &options));
    batch.map_err(|error| tidegate_sql::to_error(error.into()))
}
