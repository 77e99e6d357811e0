//! The REST client against a catalog that pages, stalls, fails or lacks a feature.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::json;
use tidegate_model::{ErrorKind, Namespace, TableName};

use super::proxy::{Proxy, Request, broken_connection, refusal};
use super::{Origin, closed_port, failed_check, far_table};
use crate::harness::Site;

#[tokio::test]
async fn a_commit_whose_answer_is_lost_is_sent_once_and_keeps_its_rows() {
    let origin = Origin::start().await;
    let commits = Arc::new(AtomicUsize::new(0));
    let proxy = Proxy::start(&origin.url, move |request| {
        let commit = request.is_commit().then(|| commits.fetch_add(1, SeqCst));
        async move {
            let answer = request.forward().await;
            match commit {
                Some(0) => refusal(503, "busy"),
                Some(1) => broken_connection(),
                Some(2) => "<html>".into_response(),
                Some(3) => refusal(409, "a proxy sent it twice"),
                _ => answer,
            }
        }
    })
    .await;
    let site = Site::new(&proxy.toml(""));
    let server = site.serve().await;
    let client = server.connect().await;
    for n in 1..=4 {
        client.run(&format!("INSERT INTO far.s.t VALUES ({n})")).await;
    }
    assert_eq!(proxy.count(Request::is_commit), 4);
    assert_eq!(origin.server.connect().await.rows("SELECT n FROM s.t ORDER BY n").await, ["0", "1", "2", "3", "4"]);
}

#[tokio::test]
async fn a_commit_that_lands_after_its_failure_still_has_its_files() {
    let origin = Origin::start().await;
    let (hold, mut held) = tokio::sync::mpsc::unbounded_channel();
    let proxy = Proxy::start(&origin.url, move |request| {
        let hold = hold.clone();
        async move {
            if !request.is_commit() {
                return request.forward().await;
            }
            hold.send(request).unwrap();
            refusal(504, "the gateway gave up")
        }
    })
    .await;
    let site = Site::new(&proxy.toml(""));
    let server = site.serve().await;
    let client = server.connect().await;
    let (state, message) = client.error("INSERT INTO far.s.t VALUES (1)").await;
    assert!(state == "40003" && message.contains("catalog far"), "{state} {message}");
    assert_eq!(proxy.count(Request::is_commit), 1);
    assert!(held.recv().await.unwrap().forward().await.status().is_success());
    assert_eq!(client.rows("SELECT n FROM far.s.t ORDER BY n").await, ["0", "1"]);
}

#[tokio::test]
async fn a_commit_without_an_answer_is_unknown() {
    let proxy = Proxy::start("", async |request| match request.is_commit() {
        true => std::future::pending().await,
        false => "{}".into_response(),
    })
    .await;
    let lake = Site::new(&proxy.toml("timeout = '3s'")).lake();
    assert_eq!(lake.commit(&far_table(), vec![], vec![]).await.unwrap_err().kind, ErrorKind::CommitUnknown);
    assert_eq!(proxy.count(Request::is_commit), 1);
}

#[tokio::test]
async fn reads_are_tried_again_unless_the_wait_would_pass_the_timeout() {
    let origin = Origin::start().await;
    let loads = Arc::new(AtomicUsize::new(0));
    let proxy = Proxy::start(&origin.url, move |request| {
        let load = request.is_load().then(|| loads.fetch_add(1, SeqCst));
        async move {
            match load {
                Some(0) => ([("retry-after", "0")], refusal(429, "slow down")).into_response(),
                Some(1) => refusal(503, "busy"),
                Some(2) => broken_connection(),
                Some(4) => ([("retry-after", "3600")], refusal(429, "come back in an hour")).into_response(),
                _ => request.forward().await,
            }
        }
    })
    .await;
    let lake = Site::new(&proxy.toml("")).lake();
    lake.fresh_table(&far_table()).await.unwrap();
    let error = lake.fresh_table(&far_table()).await.unwrap_err();
    assert!(error.kind == ErrorKind::Unavailable && error.message.contains("in an hour"), "{error}");
    assert_eq!(proxy.count(Request::is_load), 5);
}

#[tokio::test]
async fn an_unchanged_table_is_not_sent_again() {
    let origin = Origin::start().await;
    let version = Arc::new(AtomicUsize::new(0));
    let current = version.clone();
    let proxy = Proxy::start(&origin.url, move |request| {
        let etag = format!("\"{}\"", current.load(SeqCst));
        async move {
            match request.header("if-none-match") == etag {
                true => StatusCode::NOT_MODIFIED.into_response(),
                false => ([("etag", etag)], request.forward().await).into_response(),
            }
        }
    })
    .await;
    let lake = Site::new(&proxy.toml("")).lake();
    let snapshot = async || lake.fresh_table(&far_table()).await.unwrap().current().snapshot_id();
    let first = snapshot().await;
    assert_eq!(snapshot().await, first);
    assert_eq!(proxy.count(|request| request.header("if-none-match") == "\"0\""), 1);
    origin.server.connect().await.run("INSERT INTO s.t VALUES (1)").await;
    version.store(1, SeqCst);
    assert_ne!(snapshot().await, first);
}

#[tokio::test]
async fn lists_follow_the_prefix_and_pages_whatever_a_server_does_with_parent() {
    let proxy = Proxy::start("", async |request| {
        let body = match request.uri.to_string().as_str() {
            "/v1/config?warehouse=a%20b" => {
                json!({ "defaults": { "prefix": "x" }, "overrides": { "prefix": "p/q%7Cr" } })
            }
            "/v1/p/q%7Cr/namespaces" | "/v1/p/q%7Cr/namespaces?parent=ignores" => {
                json!({ "namespaces": [["ignores"], ["refuses"]], "next-page-token": "a+b=" })
            }
            path if path.ends_with("pageToken=a%2Bb%3D") => json!({ "namespaces": [["n"]], "next-page-token": null }),
            "/v1/p/q%7Cr/namespaces?parent=n" => json!({ "namespaces": [["n", "a/b"]] }),
            "/v1/p/q%7Cr/namespaces?parent=n%1Fa%2Fb" => json!({ "namespaces": [["n", "a/b", "c"]] }),
            "/v1/p/q%7Cr/namespaces/n%1Fa%2Fb/tables" => {
                json!({ "identifiers": [{ "name": "t" }], "next-page-token": "2" })
            }
            "/v1/p/q%7Cr/namespaces/n%1Fa%2Fb/tables?pageToken=2" => json!({ "identifiers": [{ "name": "u" }] }),
            path if path.ends_with("/tables") => json!({ "identifiers": [] }),
            _ => return refusal(400, "not here"),
        };
        axum::Json(body).into_response()
    })
    .await;
    let lake = Site::new(&proxy.toml("warehouse = 'a b'")).lake();
    let namespaces = lake.catalog("far").unwrap().namespaces().await.unwrap();
    assert_eq!(namespaces, ["ignores", "n", "n.a/b", "n.a/b.c", "refuses"].map(Namespace::from_dotted));
    assert_eq!(lake.list_tables("far").await.unwrap(), ["t", "u"].map(|table| TableName::new("far", "n.a/b", table)));
}

#[tokio::test]
async fn what_a_server_lacks_or_tidegate_cannot_read_is_refused_by_name() {
    let origin = Origin::start().await;
    let proxy = Proxy::start(&origin.url, async |request| {
        if String::from_utf8_lossy(&request.body).contains("\"stage-create\":true") {
            return refusal(400, "Stage-create is currently not supported");
        }
        let path = request.uri.path().to_owned();
        let edit = |body: &mut serde_json::Value| {
            if path.ends_with("/config") {
                body["endpoints"].as_array_mut().unwrap().retain(|it| !it.as_str().unwrap().starts_with("DELETE"));
            } else if path.ends_with("/tables/t") {
                body["metadata"]["format-version"] = 4.into();
            }
        };
        request.forward_and(edit).await
    })
    .await;
    let site = Site::new(&proxy.toml(""));
    let server = site.serve().await;
    let client = server.connect().await;
    let (state, message) = client.error("SELECT * FROM far.s.t").await;
    assert!(state == "0A000" && message.contains("format version 4"), "{message}");
    let create = "CREATE TABLE far.s.u AS SELECT 7 AS n";
    let (state, message) = client.error(create).await;
    assert!(state == "0A000" && message.contains("Stage-create"), "{message}");
    let error = site.lake().drop_table(&far_table()).await.unwrap_err();
    assert!(error.kind == ErrorKind::Unsupported && error.message.contains("does not offer DELETE"), "{error}");

    site.reconfigure(&proxy.toml("staged_create = false"));
    site.serve().await.connect().await.run(create).await;
    assert_eq!(client.rows("SELECT n FROM far.s.u").await, ["7"]);
}

#[tokio::test]
async fn a_catalog_that_is_down_affects_no_other() {
    let (_socket, url) = closed_port();
    let site = Site::new(&format!("[catalogs.far]\ntype = 'rest'\nuri = '{url}'"));
    let server = site.serve().await;
    let client = server.connect().await;
    client.run("CREATE SCHEMA s; CREATE TABLE s.t AS SELECT 1 AS n").await;
    let listed = client.rows("SELECT name, rows, error LIKE '%unreachable%' FROM tidegate.tables ORDER BY 1").await;
    assert_eq!(listed, ["far|NULL|t", "lake.s.t|1|NULL"]);
    let output = site.run(&["tables"]);
    assert!(!output.status.success() && String::from_utf8_lossy(&output.stdout).contains("lake.s.t"), "{output:?}");
    let detail = failed_check(&site, "catalog far").await;
    assert!(detail.contains(&url) && detail.contains("unreachable"), "{detail}");
}

#[tokio::test]
async fn check_names_a_store_that_is_down() {
    let (_socket, url) = closed_port();
    let site = Site::new(&format!(
        "[catalogs.far]\ntype = 'sql'\nuri = 'sqlite://far.db'\nwarehouse = 's3://bucket/w'\n\
         storage.s3 = {{ endpoint = '{url}', access_key_id = 'a', secret_access_key = 'b' }}"
    ));
    let detail = failed_check(&site, "warehouse far").await;
    assert!(detail.contains(&format!("the store at {url} is unreachable")), "{detail}");
}
