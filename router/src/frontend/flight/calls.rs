//! The calls of Flight SQL, as gRPC has them. Those that are not here answer `UNIMPLEMENTED` with their name.

use std::pin::Pin;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use arrow_flight::encode::FlightDataEncoderBuilder;
use arrow_flight::error::FlightError;
use arrow_flight::sql::server::{FlightSqlService, PeekableFlightDataStream};
use arrow_flight::sql::*;
use arrow_flight::{
    Action, ActionType, FlightData, FlightDescriptor, FlightInfo, HandshakeRequest, HandshakeResponse, Ticket,
};
use futures::stream::{self, BoxStream};
use futures::{Stream, StreamExt, TryStreamExt};
use prost::Message;
use tidegate_model::{Context, ErrorKind, Result};
use tonic::{Request, Response, Status, Streaming};

use super::login::Call;
use super::parameters::Parameters;
use super::service::{Service, endpoint, flight_info};
use super::status::status;
use super::{actions, metadata};

type Reply<T> = Result<Response<T>, Status>;
type Messages<T = FlightData> = Pin<Box<dyn Stream<Item = Result<T, Status>> + Send>>;
type Upload = Request<PeekableFlightDataStream>;

impl Service {
    /// The ticket for a listing is its command. Whoever redeems it gets what they themselves may see.
    async fn announce(&self, command: Command, request: Request<FlightDescriptor>) -> Reply<FlightInfo> {
        self.principal(&Call::of(&request)).await.map_err(status)?;
        let columns = metadata::list(command.clone(), None).await.map_err(status)?.schema();
        let info = flight_info(&columns).map_err(status)?.with_endpoint(endpoint(command.into_any()));
        Ok(Response::new(info.with_descriptor(request.into_inner())))
    }

    async fn list(&self, command: Command, request: Request<Ticket>) -> Reply<Messages> {
        let caller = self.caller(&Call::of(&request)).await.map_err(status)?;
        let batch = metadata::list(command, Some(&caller.session)).await.map_err(status)?;
        Ok(Response::new(encode(batch.schema(), stream::iter([Ok(batch)]).boxed())))
    }
}

/// Takes the listings, each as its two methods and its command, and then the other methods.
macro_rules! flight_sql_service {
    ([$($announce:ident $list:ident $command:ident)+] $($others:tt)+) => {
        #[tonic::async_trait]
        impl FlightSqlService for Service {
            type FlightService = Self;

            $(
                async fn $announce(&self, command: $command, request: Request<FlightDescriptor>) -> Reply<FlightInfo> {
                    self.announce(Command::$command(command), request).await
                }

                async fn $list(&self, command: $command, request: Request<Ticket>) -> Reply<Messages> {
                    self.list(Command::$command(command), request).await
                }
            )+
            $($others)+
        }
    };
}

flight_sql_service! {
    [
        get_flight_info_sql_info do_get_sql_info CommandGetSqlInfo
        get_flight_info_catalogs do_get_catalogs CommandGetCatalogs
        get_flight_info_schemas do_get_schemas CommandGetDbSchemas
        get_flight_info_tables do_get_tables CommandGetTables
        get_flight_info_table_types do_get_table_types CommandGetTableTypes
        get_flight_info_xdbc_type_info do_get_xdbc_type_info CommandGetXdbcTypeInfo
        get_flight_info_primary_keys do_get_primary_keys CommandGetPrimaryKeys
        get_flight_info_exported_keys do_get_exported_keys CommandGetExportedKeys
        get_flight_info_imported_keys do_get_imported_keys CommandGetImportedKeys
        get_flight_info_cross_reference do_get_cross_reference CommandGetCrossReference
    ]

    async fn do_handshake(&self, request: Request<Streaming<HandshakeRequest>>) -> Reply<Messages<HandshakeResponse>> {
        let token = self.shake_hands(&Call::of(&request)).await.map_err(status)?;
        let header = format!("Bearer {token}").parse().context(ErrorKind::InvalidAuthorization, "the token");
        let answer = HandshakeResponse { protocol_version: 0, payload: token.into() };
        let mut response = Response::new(stream::iter([Ok(answer)]).boxed());
        response.metadata_mut().insert("authorization", header.map_err(status)?);
        Ok(response)
    }

    async fn get_flight_info_statement(
        &self,
        command: CommandStatementQuery,
        request: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        let bound = self.bind_text(&Call::of(&request), &command.query, command.transaction_id).await;
        let info = self.submit(bound.map_err(status)?).await.map_err(status)?;
        Ok(Response::new(info.with_descriptor(request.into_inner())))
    }

    async fn get_flight_info_prepared_statement(
        &self,
        command: CommandPreparedStatementQuery,
        request: Request<FlightDescriptor>,
    ) -> Reply<FlightInfo> {
        let (call, handle) = (Call::of(&request), command.prepared_statement_handle);
        let bound = self.bind_prepared(&call, &handle, Parameters::default()).await;
        let info = self.submit(bound.map_err(status)?).await.map_err(status)?;
        Ok(Response::new(info.with_descriptor(request.into_inner())))
    }

    async fn do_get_statement(&self, ticket: TicketStatementQuery, request: Request<Ticket>) -> Reply<Messages> {
        let (columns, batches) = self.redeem(&Call::of(&request), ticket.statement_handle).await.map_err(status)?;
        Ok(Response::new(encode(columns, batches)))
    }

    async fn do_put_statement_update(&self, command: CommandStatementUpdate, request: Upload) -> Result<i64, Status> {
        let call = Call::of(&request);
        let bound = self.bind_text(&call, &command.query, command.transaction_id).await;
        bound.map_err(status)?.update().await.map_err(status)
    }

    async fn do_put_statement_ingest(&self, command: CommandStatementIngest, request: Upload) -> Result<i64, Status> {
        let call = Call::of(&request);
        let caller = self.caller(&call).await.map_err(status)?;
        self.ingest(caller.session, command, request.into_inner()).await.map_err(status)
    }

    async fn do_action_create_prepared_statement(
        &self,
        command: ActionCreatePreparedStatementRequest,
        request: Request<Action>,
    ) -> Result<ActionCreatePreparedStatementResult, Status> {
        self.prepare(&Call::of(&request), command).await.map_err(status)
    }

    async fn do_put_prepared_statement_query(
        &self,
        command: CommandPreparedStatementQuery,
        request: Upload,
    ) -> Result<DoPutPreparedStatementResult, Status> {
        let (call, handle) = (Call::of(&request), command.prepared_statement_handle);
        self.keep_parameters(&call, &handle, request.into_inner()).await.map_err(status)?;
        Ok(DoPutPreparedStatementResult { prepared_statement_handle: Some(handle) })
    }

    async fn do_put_prepared_statement_update(
        &self,
        command: CommandPreparedStatementUpdate,
        request: Upload,
    ) -> Result<i64, Status> {
        let call = Call::of(&request);
        self.principal(&call).await.map_err(status)?;
        let sent = Parameters::receive(request.into_inner(), &self.router.limits).await.map_err(status)?;
        let bound = self.bind_prepared(&call, &command.prepared_statement_handle, sent).await;
        bound.map_err(status)?.update().await.map_err(status)
    }

    async fn do_action_close_prepared_statement(
        &self,
        command: ActionClosePreparedStatementRequest,
        request: Request<Action>,
    ) -> Result<(), Status> {
        let user = self.principal(&Call::of(&request)).await.map_err(status)?.name;
        self.prepared.remove(&command.prepared_statement_handle, &user).ok();
        Ok(())
    }

    async fn do_action_cancel_query(
        &self,
        command: ActionCancelQueryRequest,
        request: Request<Action>,
    ) -> Result<ActionCancelQueryResult, Status> {
        let user = self.principal(&Call::of(&request)).await.map_err(status)?.name;
        let info = FlightInfo::decode(command.info).context(ErrorKind::Protocol, "cannot read the action");
        Ok(ActionCancelQueryResult { result: self.cancel(&info.map_err(status)?, &user).await.map_err(status)?.into() })
    }

    async fn do_action_fallback(&self, request: Request<Action>) -> Reply<Messages<arrow_flight::Result>> {
        let answer = self.act(&Call::of(&request), request.get_ref()).await.map_err(status)?;
        Ok(answer.map(|body| stream::iter([Ok(arrow_flight::Result { body: body.into() })]).boxed()))
    }

    async fn list_custom_actions(&self) -> Option<Vec<Result<ActionType, Status>>> {
        Some(actions::NAMES.map(|name| Ok(ActionType { r#type: name.to_owned(), description: String::new() })).into())
    }

    /// The trait demands this, but no call leads to it.
    async fn register_sql_info(&self, _: i32, _: &SqlInfo) {}
}

fn encode(columns: SchemaRef, batches: BoxStream<'static, Result<RecordBatch>>) -> Messages {
    let batches = batches.map_err(|error| FlightError::from(status(error)));
    FlightDataEncoderBuilder::new().with_schema(columns).build(batches).map_err(Status::from).boxed()
}
