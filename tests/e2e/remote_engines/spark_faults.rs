//! Faults between tidegate and the real Spark.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use futures::FutureExt;
use tonic::Status;

use super::deployment::{Deployment, Remote, assert_fails, eventually};
use super::proxy::{Call, Proxy, broken};

/// In any request: after gRPC's five bytes, and the field's tag and length.
const SESSION_ID: Range<usize> = 7..43;

/// Names a session that Spark has never heard of, as all are after a restart.
fn after_a_restart(call: Call) -> Call {
    let mut body = call.body.to_vec();
    body[SESSION_ID][..8].copy_from_slice(b"00000000");
    call.with(None, body)
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn a_result_is_taken_up_where_it_broke_off() {
    let (proxy, deployment) = Proxy::deploy(Remote::Spark).await;
    let native = deployment.native().await;
    proxy.handle(async |call| match () {
        // An end that is orderly, but comes before `ResultComplete`.
        () if call.is("ExecutePlan") => {
            call.forward().await;
            Status::ok("").into_http()
        }
        () if call.is("ReattachExecute") => call.forward_and_cut(200_000).await,
        () => call.forward().await,
    });
    let expected: Vec<String> = (0..100_000).map(|id| id.to_string()).collect();
    assert!(native.rows("SELECT id FROM range(100000)").await == expected);
    assert_eq!(proxy.count(|call| call.is("ExecutePlan")), 1);
    assert!(proxy.count(|call| call.is("ReattachExecute")) > 3);

    let is_first = AtomicBool::new(true);
    proxy.handle(move |call| {
        let is_lost = call.is("ExecutePlan") && is_first.swap(false, Ordering::SeqCst);
        async move { if is_lost { broken() } else { call.forward().await } }
    });
    assert_eq!(native.rows("SELECT 1").await, ["1"]);
    assert_eq!(proxy.count(|call| call.is("ExecutePlan")), 2);

    let relay = proxy.relay.clone();
    proxy.handle(move |call| {
        let relay = call.is("ExecutePlan").then(|| relay.clone());
        call.forward().inspect(|_| relay.into_iter().for_each(|relay| relay.cut_connections()))
    });
    assert_eq!(native.rows("SELECT 2").await, ["2"]);
    assert_eq!(proxy.count(|call| call.is("ExecutePlan")), 1);
    assert_ne!(proxy.count(|call| call.is("ReattachExecute")), 0);
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn a_write_is_sent_once_whatever_is_lost() {
    let (proxy, deployment) = Proxy::deploy(Remote::Spark).await;
    let pinned = deployment.pinned().await;
    let assert_sent_once = || assert_eq!(proxy.count(|call| call.holds("INSERT")), 1);

    proxy.handle(async |call| if call.holds("INSERT") { call.forward_and_lose().await } else { call.forward().await });
    pinned.run("INSERT INTO t VALUES (4)").await;
    assert_sent_once();

    proxy.handle(async |call| match () {
        () if call.holds("INSERT") => call.forward_and_lose().await,
        () if call.is("ReattachExecute") => after_a_restart(call).forward().await,
        () => call.forward().await,
    });
    assert_fails(&pinned, "INSERT INTO t VALUES (5)", "40003", "whether it was committed is unknown").await;
    assert_sent_once();

    proxy.handle(async |call| if call.holds("INSERT") { broken() } else { call.forward().await });
    assert_fails(&pinned, "INSERT INTO t VALUES (6)", "40003", "whether it was committed is unknown").await;
    assert_sent_once();
    assert_eq!(deployment.owner.rows("SELECT id FROM t ORDER BY id").await, ["1", "2", "3", "4", "5"]);
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn generated_sql_never_runs_without_its_settings() {
    let (proxy, deployment) = Proxy::deploy(Remote::Spark).await;
    let pinned = deployment.pinned().await;
    // With Spark's own settings, the text would be replaced.
    let assert_has_settings = async || {
        assert_eq!(pinned.rows("SELECT '${spark.master}' FROM t WHERE id = 1").await, ["${spark.master}"]);
        let session = proxy.calls(|call| call.is("ExecutePlan")).pop().unwrap().body.slice(SESSION_ID);
        let settings = proxy.calls(|call| call.holds("spark.sql.variable.substitute"));
        assert!(settings.iter().any(|call| call.body[SESSION_ID] == session));
        session
    };
    let first = assert_has_settings().await;
    assert_eq!(deployment.native().await.rows("SELECT '${spark.master}'").await, ["local[2]"]);

    // As when it expires. The request for a version has the fields of that for a release.
    let probe = proxy.calls(|call| call.is("AnalyzePlan") && call.body[SESSION_ID] == first).pop().unwrap();
    let body = probe.body.to_vec();
    probe.with(Some("ReleaseSession"), body).forward_and_lose().await;
    let second = assert_has_settings().await;

    proxy.handle(|call| after_a_restart(call).forward());
    pinned.run("INSERT INTO t VALUES (4)").await;
    assert_eq!(proxy.count(|call| call.holds("INSERT")), 1);
    let third = assert_has_settings().await;
    assert!(first != second && second != third);
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn a_server_that_goes_silent_is_noticed() {
    let proxy = Proxy::start(Remote::Spark);
    let (url, relay) = (proxy.url(), proxy.relay.clone());
    let deployment = Deployment::start(&Remote::Spark.toml(&url, "response_timeout = '5s'")).await;
    let native = deployment.native().await;
    eventually("a session", async || native.simple_query("SELECT 1").await.is_ok()).await;
    proxy.handle(move |call| {
        let is_last = call.is("ExecutePlan");
        if is_last {
            relay.death.cancel();
        }
        async move { if is_last { std::future::pending().await } else { call.forward().await } }
    });
    assert_fails(&native, "SELECT 2", "58000", "did not answer within 5s").await;
}
