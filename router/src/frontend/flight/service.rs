//! Statements, plain and prepared.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::{Field, Fields, Schema};
use arrow::ipc::writer::IpcWriteOptions;
use arrow_flight::sql::server::PeekableFlightDataStream;
use arrow_flight::sql::{
    ActionCreatePreparedStatementRequest, ActionCreatePreparedStatementResult, Any, ProstMessageExt,
    TicketStatementQuery,
};
use arrow_flight::{FlightEndpoint, FlightInfo, IpcMessage, SchemaAsIpc, Ticket};
use bytes::Bytes;
use parking_lot::Mutex;
use prost::Message;
use tidegate_model::{Context, Error, ErrorKind, Result};
use tidegate_sql::Statement;

use super::handles::Handles;
use super::login::{Call, Caller, Options};
use super::parameters::Parameters;
use super::statement::{Bound, parse_one};
use super::tickets;
use crate::frontend::Endpoint;
use crate::{Router, SESSION_LIFETIME};

const PREPARED_MAX_IDLE: Duration = Duration::from_secs(3600);

pub struct Service {
    pub router: Arc<Router>,
    pub endpoint: Endpoint,
    pub sessions: Handles<Arc<Mutex<Options>>>,
    pub prepared: Handles<(Arc<Statement>, Parameters)>,
    pub tickets: Handles<Arc<Mutex<Option<Bound>>>>,
}

impl Service {
    pub fn new(router: Arc<Router>, endpoint: Endpoint) -> Self {
        let sessions = Handles::new("session", SESSION_LIFETIME, router.host().clone());
        let prepared = Handles::new("prepared statement", PREPARED_MAX_IDLE, router.host().clone());
        let tickets = Handles::new("ticket", tickets::LIFETIME, router.host().clone());
        Self { router, endpoint, sessions, prepared, tickets }
    }

    async fn parse(&self, call: &Call, sql: &str, transaction: Option<Bytes>) -> Result<(Caller, Arc<Statement>)> {
        let caller = self.caller(call).await?;
        if transaction.is_some_and(|id| !id.is_empty()) {
            return Err(Error::unsupported("a transaction over Flight SQL"));
        }
        let statement = parse_one(&caller.session, sql)?;
        Ok((caller, statement))
    }

    pub async fn bind_text(&self, call: &Call, sql: &str, transaction: Option<Bytes>) -> Result<Bound> {
        let (caller, statement) = self.parse(call, sql, transaction).await?;
        Bound::new(caller, statement, &Parameters::default()).await
    }

    /// Some clients send the parameters with an update, and others bind them beforehand as for a query.
    pub async fn bind_prepared(&self, call: &Call, handle: &[u8], sent: Parameters) -> Result<Bound> {
        let caller = self.caller(call).await?;
        let (statement, earlier) = self.prepared.get(handle, caller.session.user())?;
        Bound::new(caller, statement, if sent.is_bound() { &sent } else { &earlier }).await
    }

    pub async fn prepare(
        &self,
        call: &Call,
        request: ActionCreatePreparedStatementRequest,
    ) -> Result<ActionCreatePreparedStatementResult> {
        let (Caller { mut session, .. }, statement) = self.parse(call, &request.query, request.transaction_id).await?;
        let description = session.describe(&statement, &[]).await?;
        let parameters = description.parameters.into_iter().enumerate();
        let parameters =
            parameters.map(|(position, taken_as)| Field::new(format!("${}", position + 1), taken_as, true));
        let bytes = statement.text().len();
        Ok(ActionCreatePreparedStatementResult {
            dataset_schema: encode_schema(description.columns.as_deref().unwrap_or(&Schema::empty()))?,
            parameter_schema: encode_schema(&Schema::new(parameters.collect::<Fields>()))?,
            prepared_statement_handle: self.prepared.add(session.user(), (statement, Parameters::default()), bytes),
        })
    }

    pub async fn keep_parameters(&self, call: &Call, handle: &[u8], messages: PeekableFlightDataStream) -> Result<()> {
        let user = self.principal(call).await?.name;
        let (statement, _) = self.prepared.get(handle, &user)?;
        let parameters = Parameters::receive(messages, &self.router.limits).await?;
        let bytes = statement.text().len() + parameters.bytes;
        self.prepared.replace(handle, &user, (statement, parameters), bytes);
        Ok(())
    }

    /// Gives a ticket for a read. Anything else is done here and now.
    pub async fn submit(&self, bound: Bound) -> Result<FlightInfo> {
        let Some(columns) = bound.columns.clone() else {
            let affected = bound.update().await?;
            return Ok(flight_info(&Schema::empty())?.with_total_records(affected));
        };
        let statement_handle = self.issue(bound, &columns)?;
        Ok(flight_info(&columns)?.with_endpoint(endpoint(TicketStatementQuery { statement_handle }.as_any())))
    }
}

pub fn encode_schema(schema: &Schema) -> Result<Bytes> {
    let encoded = IpcMessage::try_from(SchemaAsIpc::new(schema, &IpcWriteOptions::default()));
    Ok(encoded.context(ErrorKind::Internal, "cannot encode a schema")?.0)
}

pub fn flight_info(columns: &Schema) -> Result<FlightInfo> {
    Ok(FlightInfo { schema: encode_schema(columns)?, ..FlightInfo::new() })
}

pub fn endpoint(ticket: Any) -> FlightEndpoint {
    FlightEndpoint::new().with_ticket(Ticket::new(ticket.encode_to_vec()))
}
