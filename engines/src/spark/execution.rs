//! The reader's side of an operation: its responses as Arrow batches. Dropping it interrupts the operation.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow::ipc::reader::StreamReader;
use futures::{StreamExt, TryStreamExt, stream};
use tidegate_model::{Context, Error, ErrorKind, Host, Result};
use tokio::sync::mpsc;
use url::form_urlencoded::byte_serialize;

use super::connection::encode;
use super::errors::Fault;
use super::operation::Operation;
use super::protocol::*;
use super::session::Session;
use crate::remote::{CLIENT_NAME, Failure, Purpose};
use crate::{Batches, Caller};

const UNREADABLE: &str = "cannot read Spark's result";

pub(super) struct Execution {
    responses: mpsc::Receiver<Result<ExecutePlanResponse, Fault>>,
    purpose: Purpose,
    rows_read: u64,
    is_complete: bool,
}

pub(super) struct Table {
    pub schema: SchemaRef,
    pub batches: Vec<RecordBatch>,
}

impl Execution {
    pub fn start(session: Arc<Session>, plan: Plan, purpose: Purpose, host: &Host, caller: Option<&Caller>) -> Self {
        let id = host.entropy.uuid().to_string();
        // Spark shows tags with its jobs, and refuses one with a comma.
        let tag = |name: &str, text: &str| format!("{name}={}", String::from_iter(byte_serialize(text.as_bytes())));
        let tags = caller.map(|caller| vec![tag("user", &caller.user), tag("query", &caller.query_id)]);
        let request = ExecutePlanRequest {
            plan: Some(plan),
            client_type: CLIENT_NAME.into(),
            request_options: vec![RequestOption { reattach_options: Some(ReattachOptions { reattachable: true }) }],
            operation_id: id.clone(),
            tags: tags.unwrap_or_default(),
            observed_session_id: session.server_side_id.clone(),
        };
        let request = encode(&session.handle, &request);
        let (reader, responses) = mpsc::channel(1);
        tokio::spawn(Operation { session, id, purpose, reader }.run(request));
        Self { responses, purpose, rows_read: 0, is_complete: false }
    }

    /// Waits for a query's first batch, which even an empty result has.
    pub async fn rows(mut self) -> Result<(SchemaRef, Batches), Fault> {
        let first = self.next_table().await?.ok_or_else(|| unreadable("it has no schema"))?;
        let rest = stream::try_unfold(self, |mut execution| async move {
            let table = execution.next_table().await.map_err(|fault| execution.purpose.error(fault.into_failure()))?;
            Ok::<_, Error>(table.map(|table| (table.into_stream(), execution)))
        });
        Ok((first.schema.clone(), first.into_stream().chain(rest.try_flatten()).boxed()))
    }

    /// Waits for a command's end, and gives its output. None if the SQL was a query, which Spark has then not run.
    pub async fn finish_command(mut self) -> Result<Option<Table>, Fault> {
        let mut relation = None;
        while let Some(response) = self.next_response().await? {
            relation = response.sql_command_result.and_then(|result| result.relation).or(relation);
        }
        let output = relation.ok_or_else(|| unreadable("a command has no result"))?.local_relation;
        output.map(|output| Table::decode(&output.data).map_err(unsettled)).transpose()
    }

    async fn next_table(&mut self) -> Result<Option<Table>, Fault> {
        while let Some(response) = self.next_response().await? {
            let Some(ArrowBatch { row_count, data, start_offset }) = response.arrow_batch else { continue };
            let table = Table::decode(&data).map_err(unsettled)?;
            let rows: u64 = table.batches.iter().map(|batch| batch.num_rows() as u64).sum();
            if rows != row_count || start_offset.is_some_and(|offset| offset != self.rows_read) {
                return Err(unreadable(&format!("rows are missing or repeated after row {}", self.rows_read)));
            }
            self.rows_read += rows;
            return Ok(Some(table));
        }
        Ok(None)
    }

    /// Only `ResultComplete` ends a result: the channel closes too when the operation's task is stopped.
    async fn next_response(&mut self) -> Result<Option<ExecutePlanResponse>, Fault> {
        if self.is_complete {
            return Ok(None);
        }
        let stopped = || unsettled(ErrorKind::ShuttingDown.error("the fetching of Spark's result stopped"));
        let response = self.responses.recv().await.unwrap_or_else(|| Err(stopped()))?;
        self.is_complete = response.result_complete.is_some();
        Ok(Some(response))
    }
}

impl Table {
    /// Each of Spark's batches is a whole IPC stream.
    fn decode(data: &[u8]) -> Result<Self> {
        let reader = StreamReader::try_new(data, None).context(ErrorKind::Internal, UNREADABLE)?;
        let schema = reader.schema();
        Ok(Self { schema, batches: reader.collect::<Result<_, _>>().context(ErrorKind::Internal, UNREADABLE)? })
    }

    pub fn into_stream(self) -> Batches {
        stream::iter(self.batches).map(Ok).boxed()
    }
}

fn unreadable(why: &str) -> Fault {
    unsettled(ErrorKind::Internal.error(format!("{UNREADABLE}: {why}")))
}

fn unsettled(error: Error) -> Fault {
    Fault::Failed(Failure::Unsettled(error))
}
