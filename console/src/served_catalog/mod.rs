//! The `sql` catalogs, served by the Iceberg REST catalog's OpenAPI specification.

mod access;
mod call;
mod config;
mod failure;
mod namespaces;
mod page;
mod tables;

use std::sync::Arc;

use axum::extract::{self, ConnectInfo, Request};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::any;
use serde_json::json;
use tidegate_config::{Level, Permissions, Principal};
use tidegate_lake::Lake;
use tidegate_lake::catalog::SqlCatalog;
use tidegate_model::{Context, Error, ErrorKind, Namespace, TableName};
use tidegate_router::Router;
use tidegate_state::State;
use tokio::sync::Semaphore;
use tokio_util::task::TaskTracker;

use self::call::Call;
pub(crate) use self::failure::Failure;
use crate::listener::Peer;
use crate::login;

/// With the limit on a body, this bounds the memory that requests take. Further ones wait.
const CONCURRENT_CALLS: usize = 32;
/// What may follow `/v1/`. Anything else there is a prefix.
const ROOTS: [&str; 6] = ["config", "namespaces", "oauth", "tables", "transactions", "views"];

type Answer = Result<Response, Failure>;

struct Service {
    router: Arc<Router>,
    lake: Arc<Lake>,
    state: State,
    running: TaskTracker,
    turns: Arc<Semaphore>,
    /// Apart, so that strangers cannot take the turns of those who have logged in.
    login_turns: Arc<Semaphore>,
}

/// A call, and the catalog that it is for.
struct Scope<'a> {
    call: &'a Call,
    permissions: Permissions<'a>,
    catalog_name: &'a str,
    catalog: &'a SqlCatalog,
    router: &'a Router,
    lake: &'a Lake,
    state: &'a State,
}

pub(crate) fn routes(router: Arc<Router>, lake: Arc<Lake>, state: State, running: TaskTracker) -> axum::Router {
    let [turns, login_turns] = [(); 2].map(|()| Arc::new(Semaphore::new(CONCURRENT_CALLS)));
    let service = Service { router, lake, state, running, turns, login_turns };
    axum::Router::new().route("/iceberg/{*path}", any(receive)).with_state(Arc::new(service))
}

async fn receive(
    extract::State(service): extract::State<Arc<Service>>,
    ConnectInfo(Peer(peer, _)): ConnectInfo<Peer>,
    request: Request,
) -> Answer {
    login::check_site(&service.router, request.headers())?;
    if request.method() == "POST"
        && request.uri().path().rsplit_once("/v1/").is_some_and(|(_, rest)| rest == "oauth/tokens")
    {
        let _turn = service.login_turns.acquire().await.context(ErrorKind::ShuttingDown, "the catalog")?;
        return service.issue_token(&Call::read(request, &service.router.limits).await?, peer).await;
    }
    let principal = service.router.log_in(login::credentials(request.headers())?, peer).await?;
    let turn = service.turns.clone().acquire_owned().await.context(ErrorKind::ShuttingDown, "the catalog")?;
    let call = Call::read(request, &service.router.limits).await?;
    // In a task of its own, a commit runs to its end even if its client hangs up.
    let answer = service.running.clone().spawn(async move {
        let _turn = turn;
        service.answer(&call, &principal).await
    });
    answer.await.context(ErrorKind::Internal, "the request failed")?
}

impl Service {
    async fn answer(&self, call: &Call, principal: &Principal) -> Answer {
        let (config, path) = (self.router.config(), call.path.iter().map(String::as_str).collect::<Vec<_>>());
        let permissions = config.permissions(principal);
        let (catalog_name, path) = match path[..] {
            ["v1", "config"] if call.method == "GET" => return self.client_config(call, &config, &permissions),
            ["v1", root, ..] if ROOTS.contains(&root) => (self.lake.default_catalog(), &path[1..]),
            ["v1", prefix, ..] => (config::catalog_of(prefix), &path[2..]),
            _ => return Err(Failure::no_endpoint(call)),
        };
        let catalog = self.sql_catalog(catalog_name, &permissions)?;
        self.check_guards(call, principal, catalog_name, path).await?;
        Scope { call, permissions, catalog_name, catalog, router: &self.router, lake: &self.lake, state: &self.state }
            .answer(path)
            .await
    }

    fn sql_catalog(&self, name: &str, permissions: &Permissions) -> Result<&SqlCatalog, Error> {
        if !permissions.sees_catalog(name) {
            return Err(ErrorKind::PermissionDenied.error(format!("permission denied for catalog {name}")));
        }
        let elsewhere = || format!("{name} is a REST catalog itself, so clients connect to it directly");
        self.lake.catalog(name)?.as_sql().ok_or_else(|| ErrorKind::UndefinedCatalog.error(elsewhere()))
    }
}

impl Scope<'_> {
    async fn answer(&self, path: &[&str]) -> Answer {
        match (self.call.method.as_str(), path) {
            ("GET", ["namespaces"]) => self.list_namespaces().await,
            ("POST", ["namespaces"]) => self.create_namespace().await,
            (method, ["namespaces", namespace, rest @ ..]) => {
                self.answer_in(&call::namespace([namespace]), method, rest).await
            }
            ("POST", ["tables", "rename"]) => self.rename_table().await,
            ("POST", ["views", "rename"]) => Err(Failure::no_view()),
            ("POST", ["transactions", "commit"]) => Err(Error::unsupported("a transaction over several tables").into()),
            _ => Err(Failure::no_endpoint(self.call)),
        }
    }

    async fn answer_in(&self, namespace: &Namespace, method: &str, path: &[&str]) -> Answer {
        let table = |table: &str| self.table_name(namespace.clone(), table);
        match (method, path) {
            ("DELETE", []) | ("POST", ["properties"]) => self.require_in(Level::Admin, namespace)?,
            ("POST", ["register"]) => access::require_administrator(&self.permissions)?,
            ("DELETE", ["tables", name]) => self.permissions.require_on_table(Level::Admin, &table(name))?,
            (_, ["tables", name, ..]) => self.permissions.require_on_table(Level::Read, &table(name))?,
            _ => self.require_sight_of(namespace)?,
        }
        match (method, path) {
            ("GET", []) => self.load_namespace(namespace).await,
            ("HEAD", []) => self.properties(namespace).await.map(|_| no_content()),
            ("DELETE", []) => self.drop_namespace(namespace).await,
            ("POST", ["properties"]) => self.update_properties(namespace).await,
            ("POST", ["register"]) => self.register_table(namespace).await,
            ("GET", ["tables"]) => self.list_tables(namespace).await,
            ("POST", ["tables"]) => self.create_table(namespace).await,
            ("GET", ["tables", name]) => self.load_table(&table(name)).await,
            ("HEAD", ["tables", name]) => self.metadata_location(&table(name)).await.map(|_| no_content()),
            ("POST", ["tables", name]) => self.commit(&table(name)).await,
            ("DELETE", ["tables", name]) => self.drop_table(&table(name)).await,
            ("POST", ["tables", name, "metrics"]) => self.accept_metrics(&table(name)).await,
            // Clients older than the list of endpoints look for views whether they are advertised or not.
            ("GET", ["views"]) => self.properties(namespace).await.map(|_| reply(json!({ "identifiers": [] }))),
            ("POST", ["views"] | ["register-view"]) => Err(Error::unsupported("creating a view").into()),
            (_, ["views", _]) => Err(Failure::no_view()),
            _ => Err(Failure::no_endpoint(self.call)),
        }
    }

    fn table_name(&self, namespace: Namespace, table: &str) -> TableName {
        TableName { catalog: self.catalog_name.to_owned(), namespace, table: table.to_owned() }
    }
}

fn reply(body: serde_json::Value) -> Response {
    axum::Json(body).into_response()
}

fn no_content() -> Response {
    StatusCode::NO_CONTENT.into_response()
}
