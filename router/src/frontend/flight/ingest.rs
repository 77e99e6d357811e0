//! Bulk ingest: a stream of batches becomes one commit.

use std::future::ready;

use arrow::datatypes::{DataType, Field, Schema};
use arrow_flight::FlightData;
use arrow_flight::decode::{DecodedPayload, FlightDataDecoder};
use arrow_flight::error::FlightError;
use arrow_flight::sql::server::PeekableFlightDataStream;
use arrow_flight::sql::{CommandStatementIngest, TableExistsOption, TableNotExistOption};
use futures::{Stream, StreamExt, TryStreamExt, stream};
use tidegate_config::Limits;
use tidegate_model::{Context, Error, ErrorKind, Result, TableName};
use tidegate_sql::text::quoted_name;
use tidegate_sql::{client_type, loading};
use tonic::Status;

use super::service::Service;
use crate::frontend::stalled;
use crate::{Outcome, Session};

impl Service {
    pub async fn ingest(
        &self,
        mut session: Session,
        command: CommandStatementIngest,
        messages: PeekableFlightDataStream,
    ) -> Result<i64> {
        let options = command.table_definition_options.unwrap_or_default();
        if command.temporary || command.transaction_id.is_some_and(|id| !id.is_empty()) || !command.options.is_empty() {
            return Err(Error::unsupported("ingesting into a temporary table, in a transaction or with options"));
        }
        command.catalog.iter().filter(|name| !name.is_empty()).try_for_each(|name| session.use_catalog(name))?;
        let schema = command
            .schema
            .filter(|name| !name.is_empty())
            .or_else(|| session.settings().search_path().first().cloned());
        let schema =
            schema.ok_or_else(|| ErrorKind::UndefinedNamespace.error("no schema has been selected to ingest into"))?;
        let name = TableName::new(session.catalog(), &schema, &command.table);
        let exists = session.browse(None)?.directory()?.table(&name).await?.is_some();

        let messages = upload(messages, self.router.limits).map_err(|error| FlightError::ExternalError(error.into()));
        let unreadable = |error| match &error {
            FlightError::ExternalError(cause) if let Some(own) = cause.downcast_ref::<Error>() => own.clone(),
            _ => ErrorKind::Protocol.error(format!("cannot read the rows: {error}")),
        };
        let mut payloads = FlightDataDecoder::new(messages).map_ok(|message| message.payload).map_err(unreadable);
        let Some(DecodedPayload::Schema(sent)) = payloads.try_next().await? else {
            return Err(ErrorKind::Protocol.error("the rows to ingest come without a schema"));
        };
        let columns = Schema::new(
            sent.fields()
                .iter()
                .map(|field| Field::new(field.name(), storable(field.data_type()), true))
                .collect::<Vec<_>>(),
        );
        let batches = payloads.try_filter_map(|payload| {
            ready(match payload {
                DecodedPayload::RecordBatch(batch) => Ok(Some(batch)),
                DecodedPayload::None => Ok(None),
                DecodedPayload::Schema(_) => Err(ErrorKind::Protocol.error("the rows to ingest change their schema")),
            })
        });

        let table = quoted_name(&[schema, command.table], ".");
        let names: Vec<String> = columns.fields().iter().map(|field| field.name().clone()).collect();
        let start = match (exists, options.if_exists(), options.if_not_exist()) {
            (true, TableExistsOption::Replace, _) => {
                let error = Error::unsupported("replacing a table by ingest, which could not be atomic,");
                return Err(error.with_hint("Drop the table, and ingest it anew."));
            }
            (true, TableExistsOption::Fail, _) | (false, _, TableNotExistOption::Create) => {
                format!("CREATE TABLE {table} AS")
            }
            _ => format!("INSERT INTO {table} ({})", quoted_name(&names, ", ")),
        };
        let statement = loading(&start, &format!("{start} -- the rows of a bulk ingest"))?;
        let outcome = session.execute_over(&statement, &columns, batches.boxed()).await?;
        Ok(if let Outcome::Done { rows: Some(count), .. } = outcome { count as i64 } else { 0 })
    }
}

/// The messages that carry Arrow, which the one that names the statement need not.
pub fn upload(
    messages: impl Stream<Item = Result<FlightData, Status>> + Send + 'static,
    limits: Limits,
) -> impl Stream<Item = Result<FlightData>> + Send {
    let timely = stream::try_unfold(messages.boxed(), move |mut messages| async move {
        let next =
            tokio::time::timeout(limits.stall_timeout, messages.try_next()).await.map_err(|_| stalled(&limits))?;
        Ok(next.context(ErrorKind::Protocol, "cannot read the upload")?.map(|message| (message, messages)))
    });
    timely.try_filter(|message| ready(!message.data_header.is_empty()))
}

/// The nearest SQL type that loses nothing.
fn storable(sent_as: &DataType) -> DataType {
    match sent_as {
        DataType::LargeUtf8 => DataType::Utf8,
        DataType::UInt32 => DataType::Int64,
        DataType::UInt64 => DataType::Decimal128(20, 0),
        DataType::Dictionary(_, values) => storable(values),
        other => client_type(other, true),
    }
}
