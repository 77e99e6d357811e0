//! A stand-in for Trino that is as slow or as broken as a test wants. It answers every query with the one row `7`.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use axum::extract::{Path, State};
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::net::TcpListener;

#[derive(Clone, Copy, Default)]
pub enum Fault {
    #[default]
    None,
    /// Statements run until the fault is changed.
    Hold,
    Delay(Duration),
    /// With this error of Trino's, once the columns are known.
    BeforeRows(&'static str),
    AfterRows(&'static str),
}

#[derive(Default)]
pub struct Log {
    pub fault: Fault,
    /// Whether probes fail.
    pub is_starting: bool,
    pub statements: Vec<String>,
    pub cancelled: Vec<usize>,
    url: String,
}

#[derive(Clone)]
pub struct FaultyTrino(Arc<Mutex<Log>>);

impl FaultyTrino {
    pub async fn start(fault: Fault) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let trino = Self(Arc::new(Mutex::new(Log { fault, url, ..Log::default() })));
        let routes = Router::new()
            .route("/v1/info", get(info))
            .route("/v1/statement", post(submit))
            .route("/v1/statement/{id}/{page}", get(page).delete(cancel));
        tokio::spawn(axum::serve(listener, routes.with_state(trino.clone())).into_future());
        trino
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.0.lock().unwrap()
    }

    pub fn toml(&self, name: &str, settings: &str) -> String {
        format!("[engines.{name}]\ntype = 'trino'\nurl = '{}'\n{settings}\n", self.log().url)
    }
}

fn column(name: &str) -> Value {
    json!([{ "name": "n", "type": name, "typeSignature": { "rawType": name, "arguments": [] } }])
}

async fn info(State(trino): State<FaultyTrino>) -> Json<Value> {
    Json(json!({ "nodeVersion": { "version": "434" }, "coordinator": true, "starting": trino.log().is_starting }))
}

async fn submit(State(trino): State<FaultyTrino>, headers: axum::http::HeaderMap, sql: String) -> Json<Value> {
    // A probe's query is nobody's, so it has no trace token.
    if !headers.contains_key("x-trino-trace-token") {
        return Json(json!({ "id": "probe", "columns": column("boolean"), "data": [[true]] }));
    }
    let mut log = trino.log();
    log.statements.push(sql);
    Json(json!({ "id": "q", "nextUri": format!("{}/v1/statement/{}/0", log.url, log.statements.len() - 1) }))
}

async fn page(State(trino): State<FaultyTrino>, Path((id, page)): Path<(usize, usize)>) -> Json<Value> {
    let (fault, is_write, next) = {
        let log = trino.log();
        let next = format!("{}/v1/statement/{id}/{}", log.url, page + 1);
        (log.fault, log.statements[id].starts_with("INSERT"), next)
    };
    let failure =
        |name| json!({ "id": "q", "error": { "message": name, "errorName": name, "errorType": "INTERNAL_ERROR" } });
    if let Fault::Delay(delay) = fault {
        tokio::time::sleep(delay).await;
    }
    Json(match (fault, page) {
        (Fault::Hold, _) => {
            tokio::time::sleep(Duration::from_millis(50)).await;
            json!({ "id": "q", "nextUri": next })
        }
        (Fault::BeforeRows(_), 0) if !is_write => json!({ "id": "q", "columns": column("integer"), "nextUri": next }),
        (Fault::AfterRows(_), 0) => json!({ "id": "q", "columns": column("integer"), "data": [[7]], "nextUri": next }),
        (Fault::BeforeRows(name) | Fault::AfterRows(name), _) => failure(name),
        _ if is_write => json!({ "id": "q", "updateType": "INSERT", "updateCount": 1 }),
        _ => json!({ "id": "q", "columns": column("integer"), "data": [[7]] }),
    })
}

async fn cancel(State(trino): State<FaultyTrino>, Path((id, _)): Path<(usize, usize)>) {
    trino.log().cancelled.push(id);
}
