//! An endpoint is a function from typed input to typed output. Its route and its OpenAPI entry are both made from that.

use std::sync::Arc;

use axum::extract::rejection::RawPathParamsRejection;
use axum::extract::{ConnectInfo, RawPathParams, Request};
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{MethodFilter, any, get, on};
use futures::FutureExt;
use futures::future::BoxFuture;
use schemars::{JsonSchema, SchemaGenerator};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value as Json, json};
use tidegate_model::{Context, Error, ErrorKind, Result};
use url::form_urlencoded;

use super::call::{Call, Role};
use super::openapi::Document;
use super::{BASE, Failure};
use crate::listener::Peer;
use crate::{Console, body, login};

/// In a query string.
const LONGEST_FIELD: usize = 4096;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ById {
    pub id: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct OfTable {
    /// catalog.namespace.table, or namespace.table in the default catalog.
    pub table: String,
}

pub(super) trait Reply {
    /// By media type.
    fn content(schemas: &mut SchemaGenerator) -> Json;
    fn respond(self) -> Response;
}

impl<T: Serialize + JsonSchema> Reply for T {
    fn content(schemas: &mut SchemaGenerator) -> Json {
        json!({ "application/json": { "schema": schemas.subschema_for::<T>() } })
    }

    fn respond(self) -> Response {
        axum::Json(self).into_response()
    }
}

/// With the path's parameters among it.
enum Input {
    Query(String),
    Body(Map<String, Json>),
}

type Handler = Arc<dyn Fn(Call, Input) -> Result<BoxFuture<'static, Result<Response>>> + Send + Sync>;

pub(super) struct Api {
    console: Arc<Console>,
    routes: axum::Router,
    document: Document,
}

impl Api {
    pub fn new(console: Arc<Console>) -> Self {
        Self { console, routes: axum::Router::new(), document: Document::new() }
    }

    pub fn get<In, Out, Work>(&mut self, path: &str, role: Role, summary: &str, handler: fn(Call, In) -> Work)
    where
        In: DeserializeOwned + JsonSchema + 'static,
        Out: Reply + 'static,
        Work: Future<Output = Result<Out>> + Send + 'static,
    {
        self.document.add::<In, Out>("get", path, role, summary);
        self.route(MethodFilter::GET, path, role, erased(handler));
    }

    pub fn post<In, Out, Work>(&mut self, path: &str, role: Role, summary: &str, handler: fn(Call, In) -> Work)
    where
        In: DeserializeOwned + JsonSchema + 'static,
        Out: Reply + 'static,
        Work: Future<Output = Result<Out>> + Send + 'static,
    {
        self.document.add::<In, Out>("post", path, role, summary);
        self.route(MethodFilter::POST, path, role, erased(handler));
    }

    fn route(&mut self, method: MethodFilter, path: &str, role: Role, handler: Handler) {
        let console = self.console.clone();
        let receive = move |ConnectInfo(peer): ConnectInfo<Peer>,
                            path: Result<RawPathParams, RawPathParamsRejection>,
                            request: Request| async move {
            let mut response = answer(console, (role, handler), peer, path, request)
                .await
                .unwrap_or_else(|error| Failure::from(error).into_response());
            response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-store"));
            response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
            response
        };
        self.routes = std::mem::take(&mut self.routes).route(&format!("{BASE}{path}"), on(method, receive));
    }

    pub fn finish(self) -> axum::Router {
        let document = Arc::new(self.document.finish());
        let refusal = |status: StatusCode| {
            move |method: Method, uri: Uri| async move {
                let error = ErrorKind::UndefinedObject.error(format!("there is no endpoint {method} {}", uri.path()));
                Failure::from(error.with_hint(format!("{BASE}/openapi.json lists them."))).with_status(status)
            }
        };
        let routes =
            self.routes.route(&format!("{BASE}/openapi.json"), get(move || async move { axum::Json(document) }));
        let routes = routes.method_not_allowed_fallback(refusal(StatusCode::METHOD_NOT_ALLOWED));
        routes.route("/api/{*rest}", any(refusal(StatusCode::NOT_FOUND)))
    }
}

fn erased<In, Out, Work>(handler: fn(Call, In) -> Work) -> Handler
where
    In: DeserializeOwned + 'static,
    Out: Reply + 'static,
    Work: Future<Output = Result<Out>> + Send + 'static,
{
    Arc::new(move |call, input| Ok(handler(call, input.read()?).map(|outcome| outcome.map(Reply::respond)).boxed()))
}

async fn answer(
    console: Arc<Console>,
    (role, handler): (Role, Handler),
    Peer(peer, _): Peer,
    path: Result<RawPathParams, RawPathParamsRejection>,
    request: Request,
) -> Result<Response> {
    let (parts, body) = request.into_parts();
    login::check_console_host(&console.router, &parts.headers)?;
    // A browser says so even where it sends no Origin.
    if parts.headers.get("sec-fetch-site").is_some_and(|site| site != "same-origin" && site != "none") {
        return Err(ErrorKind::PermissionDenied.error("a request from another site's page is refused"));
    }
    let call = Call::begin(console, &parts.headers, peer).await;
    call.require(role)?;
    let (path, query) = (path.context(ErrorKind::InvalidParameter, "the path")?, parts.uri.query().unwrap_or_default());
    let input = if parts.method == Method::POST {
        if let Some((name, _)) = form_urlencoded::parse(query.as_bytes()).next() {
            return Err(ErrorKind::InvalidParameter.error(format!("{name}: a POST takes its fields in a JSON body")));
        }
        let mut fields: Map<String, Json> = match body::read(body, &call.router.limits).await?.trim_ascii() {
            [] => Map::new(),
            text => {
                serde_json::from_slice(text).context(ErrorKind::InvalidParameter, "the body is not a JSON object")?
            }
        };
        fields.extend(path.iter().map(|(name, value)| (name.to_owned(), value.into())));
        Input::Body(fields)
    } else {
        if let Some((name, _)) = form_urlencoded::parse(query.as_bytes()).find(|(_, value)| value.len() > LONGEST_FIELD)
        {
            return Err(ErrorKind::InvalidParameter.error(format!("{name}: is over {LONGEST_FIELD} bytes long")));
        }
        let mut pairs = form_urlencoded::Serializer::new(String::new());
        // A form sends its empty fields too.
        pairs.extend_pairs(form_urlencoded::parse(query.as_bytes()).filter(|(_, value)| !value.is_empty()));
        Input::Query(pairs.extend_pairs(path.iter()).finish())
    };
    let work = handler(call.clone(), input)?;
    // A client that leaves must not stop a change halfway.
    let outcome = match parts.method {
        Method::POST => tokio::spawn(work).await.context(ErrorKind::Internal, "the request failed").flatten(),
        _ => work.await,
    };
    outcome.map_err(|error| Error { message: call.shown(&error.message), ..error })
}

impl Input {
    fn read<T: DeserializeOwned>(self) -> Result<T> {
        let read = match self {
            Self::Query(text) => {
                let pairs = serde_urlencoded::Deserializer::new(form_urlencoded::parse(text.as_bytes()));
                serde_path_to_error::deserialize(pairs).map_err(|error| error.to_string())
            }
            Self::Body(fields) => {
                serde_path_to_error::deserialize(Json::Object(fields)).map_err(|error| error.to_string())
            }
        };
        read.map_err(|problem| ErrorKind::InvalidParameter.error(problem))
    }
}
