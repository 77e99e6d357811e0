//! What holds for every request: its catalog, its sender, its size, and the endpoints that are not served.

use reqwest::Method;
use serde_json::json;

use super::api::{Api, Reply, TABLE, TABLES, creation};
use crate::harness::Site;

const MORE_CATALOGS: &str = r#"
[catalogs.namespaces]
type = "sql"
uri = "sqlite://other.db"
warehouse = "s3://bucket/lake"
[catalogs.namespaces.storage.s3]
endpoint = "http://127.0.0.1:1"
region = "eu-west-1"
access_key_id = "hidden-id"
secret_access_key = "hidden-key"
session_token = "hidden-token"
path_style = true

[catalogs.far]
type = "rest"
uri = "http://127.0.0.1:1"
"#;

#[tokio::test]
async fn the_warehouse_picks_a_catalog_whose_settings_come_without_keys() {
    let site = Site::new(MORE_CATALOGS);
    let api = Api::start(&site).await;
    let default = api.get("config").await.ok();
    assert_eq!((&default["overrides"], &default["defaults"]), (&json!({ "prefix": "lake" }), &json!({})));

    let other = api.get("config?warehouse=namespaces").await.ok();
    assert_eq!(other["defaults"]["s3.endpoint"], "http://127.0.0.1:1");
    assert_eq!(other["defaults"]["client.region"], "eu-west-1");
    assert_eq!(other["defaults"]["s3.path-style-access"], "true");
    assert!(["hidden", "view", "transaction"].iter().all(|word| !other.to_string().contains(word)), "{other}");

    let elsewhere = format!("{}/namespaces", other["overrides"]["prefix"].as_str().unwrap());
    api.post(&elsewhere, json!({ "namespace": ["there"] })).await.ok();
    api.post("namespaces", json!({ "namespace": ["here"] })).await.ok();
    assert_eq!(api.get(&elsewhere).await.ok()["namespaces"], json!([["there"]]));
    assert_eq!(api.get("lake/namespaces").await.ok()["namespaces"], json!([["here"]]));
    for path in ["config?warehouse=absent", "config?warehouse=far", "far/namespaces"] {
        api.get(path).await.fails(404, "NoSuchWarehouseException");
    }
}

#[tokio::test]
async fn a_foreign_host_or_origin_is_refused() {
    let site = Site::new("");
    let api = Api::with_table(&site, 2).await;
    let foreign = [
        ("host", "pages.example"),
        ("host", "127.0.0.1.pages.example:8480"),
        ("origin", "http://pages.example"),
        ("origin", "http://127.0.0.1:1"),
        ("origin", "null"),
    ];
    for (name, value) in foreign {
        Reply::to(api.request(Method::DELETE, TABLE).header(name, value)).await.fails(403, "ForbiddenException");
    }
    let own = format!("http://{}", api.server.http);
    for (name, value) in [("host", "localhost:8480"), ("host", "[::1]:8480"), ("origin", &own)] {
        Reply::to(api.request(Method::GET, TABLE).header(name, value)).await.ok();
    }
}

#[tokio::test]
async fn a_bad_request_is_told_what_is_wrong() {
    let site = Site::new("");
    let api = Api::with_table(&site, 2).await;
    let with = |key: &str, value| {
        let mut body = creation("u");
        body[key] = value;
        body
    };
    let unknown_source = json!({ "fields": [{ "source-id": 7, "name": "p", "transform": "identity" }] });
    let bodies = [
        (TABLES, json!({ "name": "u" }), "missing field `schema`"),
        (TABLES, with("stage-create", json!("yes")), "stage-create"),
        (TABLES, with("properties", json!({ "format-version": "9" })), "format-version"),
        (TABLES, with("partition-spec", unknown_source), "id 7"),
        (TABLES, creation(""), "empty"),
        (TABLES, creation(&"n".repeat(256)), "255 characters"),
        (TABLE, json!({ "requirements": [{ "type": "assert-luck" }], "updates": [] }), "assert-luck"),
        (TABLE, json!({ "requirements": [], "updates": [{ "action": "dance" }] }), "updates[0]"),
        ("namespaces", json!({ "namespace": [] }), "empty"),
        ("namespaces", json!({ "namespace": ["a.b"] }), "dot"),
        ("lake/elsewhere", json!({}), "no endpoint"),
    ];
    for (path, body, words) in bodies {
        let message = api.post(path, body).await.fails(400, "BadRequestException");
        assert!(message.contains(words), "{message}");
    }
    for path in
        ["namespaces?pageSize=0", "namespaces?pageToken=x", "namespaces/%FF", "namespaces/s/tables/t?snapshots=1"]
    {
        api.get(path).await.fails(400, "BadRequestException");
    }
    let post = |body: Vec<u8>| Reply::to(api.request(Method::POST, TABLE).body(body));
    post(b"{".into()).await.fails(400, "BadRequestException");
    post(vec![b' '; (16 << 20) + 1]).await.fails(413, "BadRequestException");
    assert_eq!(api.get(TABLES).await.ok()["identifiers"], json!([{ "namespace": ["s"], "name": "t" }]));
}

#[tokio::test]
async fn there_are_no_views_and_no_transactions() {
    let site = Site::new("");
    let api = Api::with_table(&site, 2).await;
    assert_eq!(api.get("namespaces/s/views").await.ok(), json!({ "identifiers": [] }));
    api.get("namespaces/s/views/t").await.fails(404, "NoSuchViewException");
    for path in ["namespaces/s/views", "transactions/commit"] {
        api.post(path, json!({})).await.fails(406, "UnsupportedOperationException");
    }
}
