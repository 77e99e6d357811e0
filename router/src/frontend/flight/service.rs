//! The Flight SQL calls. Those that are not here answer `UNIMPLEMENTED` with their name.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Fields, Schema, SchemaRef};
use arrow::ipc::writer::IpcWriteOptions;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::sql::metadata::SqlInfoData;
use arrow_flight::sql::server::{FlightSqlService, PeekableFlightDataStream};
use arrow_flight::sql::{
    ActionClosePreparedStatementRequest, ActionCreatePreparedStatementRequest, ActionCreatePreparedStatementResult,
    CommandGetSqlInfo, CommandPreparedStatementQuery, CommandPreparedStatementUpdate, CommandStatementQuery,
    CommandStatementUpdate, DoPutPreparedStatementResult, ProstMessageExt, SqlInfo, TicketStatementQuery,
};
use arrow_flight::{Action, FlightData, FlightDescriptor, FlightEndpoint, FlightInfo, IpcMessage, SchemaAsIpc, Ticket};
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use parking_lot::Mutex;
use prost::Message;
use tidegate_model::{Context, Error, ErrorKind, Result};
use tidegate_sql::Statement;
use tonic::metadata::MetadataMap;
use tonic::{Request, Response, Status};

use super::handles::Handles;
use super::login::login;
use super::parameters::Parameters;
use super::sql_info::sql_info;
use super::statement::{Bound, parse_one};
use super::status::status;
use crate::frontend::Endpoint;
use crate::{Router, Session};

const PREPARED_MAX_IDLE: Duration = Duration::from_secs(3600);
const TICKET_MAX_IDLE: Duration = Duration::from_secs(300);

type Reply<T> = Result<Response<T>, Status>;
type Messages = BoxStream<'static, Result<FlightData, Status>>;

pub struct Service {
    router: Arc<Router>,
    endpoint: Endpoint,
    sql_info: SqlInfoData,
    prepared: Handles<(Arc<Statement>, Parameters)>,
    tickets: Handles<Arc<Mutex<Option<Bound>>>>,
}

impl Service {
    pub fn new(router: Arc<Router>, endpoint: Endpoint) -> Result<Self> {
        let prepared = Handles::new("prepared statement", PREPARED_MAX_IDLE, router.host().clone());
        let tickets = Handles::new("ticket", TICKET_MAX_IDLE, router.host().clone());
        Ok(Self { router, endpoint, sql_info: sql_info()?, prepared, tickets })
    }

    fn session(&self, headers: &MetadataMap) -> Result<Session> {
        self.router.open_session(self.endpoint.direct(login(headers)?))
    }

    fn parse(&self, headers: &MetadataMap, sql: &str, transaction: Option<Bytes>) -> Result<(Session, Arc<Statement>)> {
        if transaction.is_some_and(|id| !id.is_empty()) {
            return Err(Error::unsupported("a transaction over Flight SQL"));
        }
        let session = self.session(headers)?;
        let statement = parse_one(&session, sql)?;
        Ok((session, statement))
    }

    async fn prepare(
        &self,
        headers: &MetadataMap,
        request: ActionCreatePreparedStatementRequest,
    ) -> Result<ActionCreatePreparedStatementResult> {
        let (mut session, statement) = self.parse(headers, &request.query, request.transaction_id)?;
        let description = session.describe(&statement, &[]).await?;
        let parameters = description.parameters.into_iter().enumerate();
        let parameters =
            parameters.map(|(position, taken_as)| Field::new(format!("${}", position + 1), taken_as, true));
        let bytes = statement.text().len();
        Ok(ActionCreatePreparedStatementResult {
            dataset_schema: encode_schema(description.columns.as_deref().unwrap_or(&Schema::empty()))?,
            parameter_schema: encode_schema(&Schema::new(parameters.collect::<Fields>()))?,
            prepared_statement_handle: self.prepared.add((statement, Parameters::default()), bytes),
        })
    }

    /// Gives a ticket for a read. Anything else is done here and now.
    async fn submit(&self, session: Session, statement: Arc<Statement>, parameters: &Parameters) -> Result<FlightInfo> {
        let bytes = statement.text().len() + parameters.bytes;
        let bound = Bound::new(session, statement, parameters).await?;
        let Some(columns) = bound.columns.clone() else {
            let affected = bound.update().await?;
            return Ok(flight_info(&Schema::empty())?.with_total_records(affected));
        };
        let statement_handle = self.tickets.add(Arc::new(Mutex::new(Some(bound))), bytes);
        Ok(flight_info(&columns)?.with_endpoint(endpoint(TicketStatementQuery { statement_handle })))
    }
}

#[tonic::async_trait]
impl FlightSqlService for Service {
    type FlightService = Self;

    async fn get_flight_info_statement(
        &self,
        command: CommandStatementQuery,
        request: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        let (session, statement) =
            self.parse(request.metadata(), &command.query, command.transaction_id).map_err(status)?;
        let info = self.submit(session, statement, &Parameters::default()).await.map_err(status)?;
        Ok(Response::new(info.with_descriptor(request.into_inner())))
    }

    async fn get_flight_info_prepared_statement(
        &self,
        command: CommandPreparedStatementQuery,
        request: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        let session = self.session(request.metadata()).map_err(status)?;
        let (statement, parameters) = self.prepared.get(&command.prepared_statement_handle).map_err(status)?;
        let info = self.submit(session, statement, &parameters).await.map_err(status)?;
        Ok(Response::new(info.with_descriptor(request.into_inner())))
    }

    async fn do_get_statement(&self, ticket: TicketStatementQuery, _: Request<Ticket>) -> Reply<Messages> {
        let bound = self.tickets.remove(&ticket.statement_handle).and_then(|bound| bound.lock().take());
        let bound = bound.ok_or_else(|| status(self.tickets.unknown()))?;
        let (columns, batches) = bound.read(self.endpoint.shutdown.child_token()).await.map_err(status)?;
        Ok(Response::new(encode(columns, batches)))
    }

    async fn do_put_statement_update(
        &self,
        command: CommandStatementUpdate,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<i64, Status> {
        let (session, statement) =
            self.parse(request.metadata(), &command.query, command.transaction_id).map_err(status)?;
        Bound::new(session, statement, &Parameters::default()).await.map_err(status)?.update().await.map_err(status)
    }

    async fn do_action_create_prepared_statement(
        &self,
        command: ActionCreatePreparedStatementRequest,
        request: Request<Action>,
    ) -> Result<ActionCreatePreparedStatementResult, Status> {
        self.prepare(request.metadata(), command).await.map_err(status)
    }

    async fn do_put_prepared_statement_query(
        &self,
        command: CommandPreparedStatementQuery,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<DoPutPreparedStatementResult, Status> {
        let handle = command.prepared_statement_handle;
        let (statement, _) = self.prepared.get(&handle).map_err(status)?;
        let parameters = Parameters::receive(request.into_inner()).await.map_err(status)?;
        let bytes = statement.text().len() + parameters.bytes;
        self.prepared.replace(&handle, (statement, parameters), bytes);
        Ok(DoPutPreparedStatementResult { prepared_statement_handle: Some(handle) })
    }

    async fn do_put_prepared_statement_update(
        &self,
        command: CommandPreparedStatementUpdate,
        request: Request<PeekableFlightDataStream>,
    ) -> Result<i64, Status> {
        let session = self.session(request.metadata()).map_err(status)?;
        let (statement, earlier) = self.prepared.get(&command.prepared_statement_handle).map_err(status)?;
        // Some clients send the parameters with the update, others bind them beforehand as for a query.
        let sent = Parameters::receive(request.into_inner()).await.map_err(status)?;
        let parameters = if sent.is_bound() { sent } else { earlier };
        Bound::new(session, statement, &parameters).await.map_err(status)?.update().await.map_err(status)
    }

    async fn do_action_close_prepared_statement(
        &self,
        command: ActionClosePreparedStatementRequest,
        _: Request<Action>,
    ) -> Result<(), Status> {
        self.prepared.remove(&command.prepared_statement_handle);
        Ok(())
    }

    async fn get_flight_info_sql_info(
        &self,
        command: CommandGetSqlInfo,
        request: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        let info = flight_info(&self.sql_info.schema()).map_err(status)?;
        Ok(Response::new(info.with_endpoint(endpoint(command)).with_descriptor(request.into_inner())))
    }

    async fn do_get_sql_info(&self, command: CommandGetSqlInfo, _: Request<Ticket>) -> Reply<Messages> {
        let batch = command.into_builder(&self.sql_info).build().context(ErrorKind::Internal, "GetSqlInfo");
        Ok(Response::new(encode(self.sql_info.schema(), stream::iter([batch]))))
    }

    /// The trait demands this, but no call leads to it.
    async fn register_sql_info(&self, _: i32, _: &SqlInfo) {}
}

fn encode_schema(schema: &Schema) -> Result<Bytes> {
    let encoded = IpcMessage::try_from(SchemaAsIpc::new(schema, &IpcWriteOptions::default()));
    Ok(encoded.context(ErrorKind::Internal, "cannot encode a schema")?.0)
}

fn flight_info(columns: &Schema) -> Result<FlightInfo> {
    Ok(FlightInfo { schema: encode_schema(columns)?, ..FlightInfo::new() })
}

fn endpoint(ticket: impl ProstMessageExt) -> FlightEndpoint {
    FlightEndpoint::new().with_ticket(Ticket::new(ticket.as_any().encode_to_vec()))
}

fn encode(columns: SchemaRef, batches: impl Stream<Item = Result<RecordBatch>> + Send + 'static) -> Messages {
    let batches = batches.map_err(|error| FlightError::from(status(error)));
    FlightDataEncoderBuilder::new().with_schema(columns).build(batches).map_err(Status::from).boxed()
}
