//! A proxy in front of a real REST catalog, for the faults and logins that the catalog itself lacks.

use std::sync::{Arc, Mutex};

use axum::body::Body;
use axum::http::{HeaderMap, Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use bytes::Bytes;
use serde_json::{Value as Json, json};

#[derive(Clone)]
pub struct Request {
    pub method: Method,
    pub uri: Uri,
    pub body: Bytes,
    headers: HeaderMap,
    upstream: String,
}

pub struct Proxy {
    pub url: String,
    seen: Arc<Mutex<Vec<Request>>>,
}

impl Proxy {
    pub async fn start<Answer>(upstream: &str, handle: impl Fn(Request) -> Answer + Send + Sync + 'static) -> Self
    where
        Answer: Future<Output = Response> + Send + 'static,
    {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self { url: format!("http://{}", listener.local_addr().unwrap()), seen: Arc::default() };
        let (upstream, seen, handle) = (upstream.to_owned(), proxy.seen.clone(), Arc::new(handle));
        let routes = axum::Router::new().fallback(move |method: Method, uri: Uri, headers: HeaderMap, body: Bytes| {
            let request = Request { method, uri, body, headers, upstream };
            seen.lock().unwrap().push(request.clone());
            handle(request)
        });
        tokio::spawn(async { axum::serve(listener, routes).await });
        proxy
    }

    pub fn count(&self, counts: impl Fn(&Request) -> bool) -> usize {
        self.seen.lock().unwrap().iter().filter(|request| counts(request)).count()
    }

    /// The proxy as the catalog `far`, with `keys` in its table.
    pub fn toml(&self, keys: &str) -> String {
        format!("[catalogs.far]\ntype = 'rest'\nuri = '{}'\nmax_staleness = '0s'\n{keys}", self.url)
    }
}

impl Request {
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn is_commit(&self) -> bool {
        self.method == Method::POST && self.uri.path().contains("/tables/")
    }

    pub fn is_load(&self) -> bool {
        self.method == Method::GET && self.uri.path().contains("/tables/")
    }

    pub async fn forward(self) -> Response {
        self.forward_and(|_| {}).await
    }

    /// Passes on the catalog's status and body, but no header. `edit` may change a successful answer.
    pub async fn forward_and(self, edit: impl FnOnce(&mut Json)) -> Response {
        let client = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).build().unwrap();
        let request = client.request(self.method, format!("{}{}", self.upstream, self.uri));
        let answer = request.header("content-type", "application/json").body(self.body).send().await.unwrap();
        let status = answer.status();
        let Ok(mut body) = answer.json::<Json>().await else { return status.into_response() };
        if status.is_success() {
            edit(&mut body);
        }
        (status, axum::Json(body)).into_response()
    }
}

pub fn refusal(status: u16, message: &str) -> Response {
    let body = json!({ "error": { "message": message, "type": "Injected", "code": status } });
    (StatusCode::from_u16(status).unwrap(), axum::Json(body)).into_response()
}

pub fn broken_connection() -> Response {
    Body::from_stream(futures::stream::iter([Err::<Bytes, _>(std::io::Error::other("dropped"))])).into_response()
}
