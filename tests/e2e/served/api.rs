//! A plain HTTP client of the served catalog, and the bodies that tests send with it.

use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::harness::{Server, Site};

pub const TABLES: &str = "namespaces/s/tables";
pub const TABLE: &str = "namespaces/s/tables/t";

pub struct Api {
    pub server: Server,
    client: reqwest::Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub tag: Option<String>,
    pub body: Value,
}

impl Api {
    pub async fn start(site: &Site) -> Self {
        Self { server: site.serve().await, client: reqwest::Client::builder().no_proxy().build().unwrap() }
    }

    /// Serves the namespace `s`, which holds the empty table `t`.
    pub async fn with_table(site: &Site, format_version: u8) -> Self {
        let api = Self::start(site).await;
        api.post("namespaces", json!({ "namespace": ["s"] })).await.ok();
        let mut creation = creation("t");
        creation["properties"] = json!({ "format-version": format_version.to_string() });
        api.post(TABLES, creation).await.ok();
        api
    }

    pub fn url(&self) -> String {
        format!("http://{}/iceberg", self.server.http)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}/v1/{path}", self.url()))
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    pub async fn head(&self, path: &str) -> u16 {
        Reply::to(self.request(Method::HEAD, path)).await.status
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::POST, path).json(&body)).await
    }

    /// Commits to `s.t` without requirements.
    pub async fn update(&self, updates: Value) -> Reply {
        self.post(TABLE, json!({ "requirements": [], "updates": updates })).await
    }
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let tag = response.headers().get("etag").map(|tag| tag.to_str().unwrap().to_owned());
        let (status, bytes) = (response.status().as_u16(), response.bytes().await.unwrap());
        Self { status, tag, body: if bytes.is_empty() { Value::Null } else { serde_json::from_slice(&bytes).unwrap() } }
    }

    #[track_caller]
    pub fn ok(self) -> Value {
        assert_eq!(self.status, if self.body.is_null() { 204 } else { 200 }, "{}", self.body);
        self.body
    }

    /// Gives the message.
    #[track_caller]
    pub fn fails(self, status: u16, exception: &str) -> String {
        let error = &self.body["error"];
        assert_eq!(
            (self.status, &error["code"], &error["type"]),
            (status, &json!(status), &json!(exception)),
            "{self:?}"
        );
        error["message"].as_str().unwrap().to_owned()
    }
}

pub fn creation(name: &str) -> Value {
    let fields = json!([{ "id": 1, "name": "id", "type": "long", "required": false }]);
    json!({ "name": name, "schema": { "type": "struct", "fields": fields } })
}

/// Its manifest list does not exist, as a catalog never reads one.
pub fn snapshot(id: i64, parent: Option<i64>, sequence_number: i64) -> Value {
    json!({
        "snapshot-id": id,
        "parent-snapshot-id": parent,
        "sequence-number": sequence_number,
        "timestamp-ms": chrono::Utc::now().timestamp_millis(),
        "manifest-list": format!("file:///nowhere/{id}.avro"),
        "summary": { "operation": "append" },
    })
}

/// The updates that add a snapshot and move a branch to it.
pub fn advance(branch: &str, snapshot: Value) -> Value {
    json!([
        { "action": "add-snapshot", "snapshot": snapshot },
        { "action": "set-snapshot-ref", "ref-name": branch, "type": "branch", "snapshot-id": snapshot["snapshot-id"] },
    ])
}

pub fn snapshot_ids(table: &Value) -> Vec<i64> {
    let snapshots = table["metadata"]["snapshots"].as_array().into_iter().flatten();
    snapshots.map(|snapshot| snapshot["snapshot-id"].as_i64().unwrap()).collect()
}
