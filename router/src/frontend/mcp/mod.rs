//! The Model Context Protocol, over Streamable HTTP and over stdio. Each call of a tool is a session of its own.

mod browse;
mod jobs;
mod pages;
mod queries;
mod tools;

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::{Value as Json, json};
use tidegate_config::{Principal, Protocol};
use tidegate_model::{Context, Error, ErrorKind, Result};
use tokio_util::sync::CancellationToken;

use crate::{Login, Router, Session};
use jobs::Jobs;

const INSTRUCTIONS: &str = "SQL over Apache Iceberg tables, in PostgreSQL's dialect. Find tables with search_tables or \
    list_tables, and call describe_table before you query one: it says which filters are cheap. Name tables in full. Use \
    query for short results, and submit_query for long work or many rows. Guards may limit what a query scans, mask \
    columns, or hold a statement for a person's approval; an error's hint says what to change.";

/// Takes requests whose extensions hold the [`Principal`] that sent them.
pub type HttpService = StreamableHttpService<Server, NeverSessionManager>;

/// In a request's extensions, for a client that gave its name only in its handshake.
#[derive(Clone)]
pub struct ClientName(pub String);

#[derive(Clone)]
pub struct Server {
    router: Arc<Router>,
    jobs: Arc<Jobs>,
    /// Over stdio: who logged in, and the guards that they added.
    local: Option<(Principal, String)>,
}

/// Who is calling a tool.
struct Agent<'a> {
    router: &'a Arc<Router>,
    jobs: &'a Arc<Jobs>,
    login: Login,
}

/// Keeps no sessions, so any replica can answer any call but those about a submitted query. The caller checks the `Host`.
pub fn http_service(router: Arc<Router>, shutdown: CancellationToken) -> HttpService {
    let server = Server { router, jobs: Arc::default(), local: None };
    let config = StreamableHttpServerConfig::default().with_legacy_session_mode(false).with_json_response(true);
    let config = config.disable_allowed_hosts().with_cancellation_token(shutdown);
    StreamableHttpService::new(move || Ok(server.clone()), Arc::default(), config)
}

/// Until the input ends. What is still running then is cancelled.
pub async fn serve_stdio(
    router: Arc<Router>,
    principal: Principal,
    guards: &[String],
    stop: CancellationToken,
) -> Result<()> {
    let server = Server { router, jobs: Arc::default(), local: Some((principal, guards.join(","))) };
    server.agent(None)?.session(None)?;
    let (jobs, subject) = (server.jobs.clone(), "the MCP client");
    let running = match server.serve_with_ct(rmcp::transport::stdio(), stop.clone()).await {
        Err(_) if stop.is_cancelled() => return Ok(()),
        running => running.context(ErrorKind::Protocol, subject)?,
    };
    let ended = running.waiting().await.map(drop).context(ErrorKind::Internal, subject);
    jobs.cancel_all().await;
    ended
}

impl Server {
    fn agent(&self, context: Option<&RequestContext<RoleServer>>) -> Result<Agent<'_>> {
        let of_request = || context?.extensions.get::<http::request::Parts>()?.extensions.get::<Principal>().cloned();
        let (principal, guards) = self.local.clone().or_else(|| Some((of_request()?, String::new()))).unzip();
        let name = |context: &RequestContext<RoleServer>| match context.extensions.get::<http::request::Parts>() {
            Some(parts) => context
                .meta
                .client_info()
                .map(|own| own.name)
                .or_else(|| Some(parts.extensions.get::<ClientName>()?.0.clone())),
            None => context.client_info().map(|own| own.name),
        };
        let login = Login {
            principal: principal.ok_or_else(|| ErrorKind::InvalidAuthorization.error("a login is required"))?,
            catalog: None,
            application: context.and_then(name).unwrap_or_default(),
            protocol: Protocol::Mcp,
            settings: guards
                .filter(|all| !all.is_empty())
                .map(|all| ("tidegate.guards".into(), all))
                .into_iter()
                .collect(),
        };
        Ok(Agent { router: &self.router, jobs: &self.jobs, login })
    }
}

impl Agent<'_> {
    fn session(&self, max_bytes: Option<String>) -> Result<Session> {
        let mut login = self.login.clone();
        login.settings.extend(max_bytes.map(|size| ("tidegate.max_bytes".into(), size)));
        self.router.open_session(login)
    }
}

fn describe_error(Error { kind, message, hint, position, .. }: &Error) -> Json {
    without_nulls(json!({ "code": kind.sqlstate(), "message": message, "hint": hint, "position": position }))
}

/// Every field costs an agent tokens.
fn without_nulls(mut object: Json) -> Json {
    object.as_object_mut().into_iter().for_each(|fields| fields.retain(|_, value| !value.is_null()));
    object
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("tidegate", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(tools::all(self.router.config().mcp.read_only)))
    }

    /// A failure is a result, which clients show to the model.
    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(call) = tools::Call::parse(&request.name, request.arguments.unwrap_or_default()) else {
            return Err(ErrorData::invalid_params(format!("there is no tool named \"{}\"", request.name), None));
        };
        let answer = Box::pin(async { self.agent(Some(&context))?.answer(call?).await });
        let result = match context.ct.run_until_cancelled(answer).await {
            Some(Ok(answer)) => CallToolResult::structured(answer),
            Some(Err(error)) => CallToolResult::structured_error(json!({ "error": describe_error(&error) })),
            None => return Err(ErrorData::internal_error("the call was cancelled", None)),
        };
        Ok(result.into())
    }
}
