//! Faults between tidegate and the real Trino.

use std::sync::atomic::{AtomicUsize, Ordering};

use axum::http::{Method, StatusCode};
use axum::response::IntoResponse;
use serde_json::json;
use tokio_postgres::NoTls;
use tokio_util::sync::CancellationToken;

use super::deployment::{Remote, assert_fails, eventually};
use super::proxy::{Call, Proxy};

fn is_page(call: &Call) -> bool {
    call.method == Method::GET && call.path.starts_with("/v1/statement/")
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn a_query_and_a_write_outlast_passing_faults() {
    let (proxy, deployment) = Proxy::deploy(Remote::Trino).await;
    let (pinned, seen) = (deployment.pinned().await, proxy.clone());
    pinned.run("SELECT id FROM t").await;
    proxy.handle(move |call| {
        let attempt = seen.count(|earlier| earlier.path == call.path && earlier.body == call.body);
        async move {
            match attempt {
                _ if !is_page(&call) && !call.body.starts_with(b"SELECT") => call.forward().await,
                1 => StatusCode::SERVICE_UNAVAILABLE.into_response(),
                2 if is_page(&call) => call.forward_and_cut(40).await,
                2 => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "1")]).into_response(),
                _ => call.forward().await,
            }
        }
    });
    assert_eq!(pinned.execute("INSERT INTO t VALUES (4)", &[]).await.unwrap(), 1);
    assert_eq!(proxy.count(|call| call.holds("INSERT")), 1);
    assert_eq!(pinned.rows("SELECT id FROM t ORDER BY id").await, ["1", "2", "3", "4"]);
    assert_eq!(proxy.count(|call| call.body.starts_with(b"SELECT")), 3);
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn a_write_whose_reply_is_lost_is_sent_once_and_its_outcome_is_unknown() {
    let (proxy, deployment) = Proxy::deploy(Remote::Trino).await;
    let routed = deployment.routed().await;
    deployment.pinned().await.run("SELECT id FROM t").await;

    proxy.handle(async |call| if call.holds("DELETE") { call.forward_and_lose().await } else { call.forward().await });
    assert_fails(&routed, "DELETE FROM t WHERE id = 1", "40003", "whether it was committed is unknown").await;
    assert_eq!(proxy.count(|call| call.holds("DELETE")), 1);

    // Trino finishes the write, and then seems to have restarted.
    proxy.handle(async |call| {
        let (head, body) = call.forward().await.into_parts();
        let page = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        let text = String::from_utf8_lossy(&page);
        let is_last = text.contains("updateCount") && !text.contains("nextUri");
        if is_last { StatusCode::NOT_FOUND.into_response() } else { (head, page).into_response() }
    });
    assert_fails(&deployment.pinned().await, "INSERT INTO t VALUES (4)", "40003", "404").await;
    assert_eq!(proxy.count(|call| call.holds("INSERT")), 1);
    assert_eq!(deployment.owner.rows("SELECT id FROM t ORDER BY id").await, ["1", "2", "3", "4"]);
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn a_statement_that_is_cancelled_during_its_post_never_runs() {
    let (proxy, deployment) = Proxy::deploy(Remote::Trino).await;
    let (native, release) = (deployment.native().await, CancellationToken::new());
    deployment.pinned().await.run("SELECT id FROM t").await;
    let held = release.clone();
    proxy.handle(move |call| {
        let held = held.clone();
        async move {
            let answer = call.forward().await;
            held.cancelled().await;
            answer
        }
    });
    let mark = format!("/* {} */", deployment.namespace);
    let cancel = async {
        eventually("the POST", async || proxy.count(|call| call.holds(&mark)) == 1).await;
        native.cancel_token().cancel_query(NoTls).await.unwrap();
    };
    let sql = format!("{mark} SELECT 1");
    assert_eq!(tokio::join!(native.error(&sql), cancel).0.0, "57014");
    release.cancel();
    let alive = format!("SELECT state FROM system.runtime.queries WHERE query LIKE '{mark}%' AND state <> 'FAILED'");
    assert!(native.rows(&alive).await.is_empty());
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn failures_of_the_cluster_move_a_query_and_never_a_write() {
    let (proxy, deployment) = Proxy::deploy(Remote::Trino).await;
    let (routed, pinned) = (deployment.routed().await, deployment.pinned().await);
    pinned.run("SELECT id FROM t").await;
    let fail_with = |name: &str, kind: &str, cause: &str| {
        let failure = json!({ "type": "io.trino.spi.TrinoException", "cause": { "type": cause } });
        let error = json!({ "message": "injected", "errorName": name, "errorType": kind, "failureInfo": failure });
        let (page, posts) = (json!({ "id": "q", "error": error }), AtomicUsize::new(0));
        proxy.handle(move |call| {
            let is_first = call.method == Method::POST && posts.fetch_add(1, Ordering::SeqCst) == 0;
            let page = page.clone();
            async move { if is_first { axum::Json(page).into_response() } else { call.forward().await } }
        });
    };
    for (name, kind) in
        [("CLUSTER_OUT_OF_MEMORY", "INSUFFICIENT_RESOURCES"), ("SERVER_SHUTTING_DOWN", "INTERNAL_ERROR")]
    {
        fail_with(name, kind, "");
        assert_eq!(routed.rows("SELECT sum(id) FROM t").await, ["6"]);
        assert_eq!(proxy.count(|call| call.method == Method::POST), 1);
    }
    for (name, kind, cause, sqlstate) in [
        ("ICEBERG_COMMIT_ERROR", "EXTERNAL", "org.apache.iceberg.exceptions.ValidationException", "40001"),
        ("EXCEEDED_LOCAL_MEMORY_LIMIT", "INSUFFICIENT_RESOURCES", "", "53200"),
        ("ICEBERG_COMMIT_ERROR", "EXTERNAL", "org.apache.iceberg.exceptions.CommitStateUnknownException", "40003"),
        ("ADMINISTRATIVELY_KILLED", "USER_ERROR", "", "40003"),
    ] {
        fail_with(name, kind, cause);
        assert_fails(&pinned, "INSERT INTO t VALUES (4)", sqlstate, "injected").await;
    }
    assert_eq!(deployment.owner.rows("SELECT sum(id) FROM t").await, ["6"]);
}
