//! After a cancel, a time-out and a disconnect, the engine itself says that the query has stopped.

use futures::future::{Either, select};
use serde_json::Value as Json;
use tokio_postgres::NoTls;

use super::deployment::{Deployment, Remote, eventually};
use crate::harness::{Client, Rig};

#[derive(Debug, Clone, Copy, PartialEq)]
enum State {
    Running,
    Stopped,
    Other,
}

/// Runs for hours. The engines show `mark` with it.
fn endless(remote: Remote, mark: &str) -> String {
    match remote {
        Remote::Trino => {
            let numbers = "UNNEST(sequence(1, 10000))";
            format!("/* {mark} */ SELECT max(a + b + c) FROM {numbers} x (a), {numbers} y (b), {numbers} z (c)")
        }
        Remote::Spark => {
            "SELECT id FROM range(0, 1000000, 1, 1) WHERE reflect('java.lang.Thread', 'sleep', 10L) = ''".into()
        }
    }
}

async fn trino_state(native: &Client, mark: &str) -> State {
    let sql = format!("SELECT state, error_code FROM system.runtime.queries WHERE query LIKE '/* {mark} */%'");
    match native.rows(&sql).await.concat().as_str() {
        "RUNNING|NULL" => State::Running,
        "FAILED|USER_CANCELED" => State::Stopped,
        _ => State::Other,
    }
}

async fn spark_state(user: &str) -> State {
    let http = reqwest::Client::builder().no_proxy().tls_built_in_root_certs(false).build().unwrap();
    let get = async |path: &str| -> Vec<Json> {
        let url = format!("{}/api/v1/applications{path}", Rig::get().spark_ui);
        http.get(url).send().await.unwrap().json().await.unwrap()
    };
    let jobs = get(&format!("/{}/jobs", get("").await[0]["id"].as_str().unwrap())).await;
    let Some(job) = jobs.iter().find(|job| job["jobTags"].to_string().contains(&format!("user={user}"))) else {
        return State::Other;
    };
    match (job["status"].as_str().unwrap(), job["numActiveTasks"].as_u64().unwrap()) {
        ("RUNNING", 1..) => State::Running,
        ("FAILED", 0) => State::Stopped,
        _ => State::Other,
    }
}

async fn the_engine_stops(remote: Remote) {
    let hurried = format!("[groups.hurried]\nengines = ['remote']\ndialect = '{}'\nrun_timeout = '5s'", remote.name());
    let deployment = Deployment::start(&remote.toml(remote.url(), &hurried)).await;
    let observer = deployment.native().await;
    // The first statement is slow, and must not use up the time-out.
    observer.run("SELECT 1").await;
    let wait_for = async |mark: &str, wanted: State| {
        let state =
            async || if remote == Remote::Trino { trino_state(&observer, mark).await } else { spark_state(mark).await };
        eventually(&format!("{mark} is {wanted:?}"), async || state().await == wanted).await;
    };
    let connect = async |mark: &str, group: &str| {
        let (address, path) = (deployment.server().postgres, &deployment.namespace);
        let options = format!("-c tidegate.group={group} -c search_path={path}");
        let settings = format!("host=127.0.0.1 port={} user={mark} dbname=shared options='{options}'", address.port());
        let (client, connection) = tokio_postgres::connect(&settings, NoTls).await.unwrap();
        (client, tokio::spawn(connection))
    };

    for way in ["cancel", "disconnect"] {
        let mark = format!("{}_{way}", deployment.namespace);
        let ((client, connection), sql) = (connect(&mark, "native").await, endless(remote, &mark));
        let query = match select(Box::pin(client.simple_query(&sql)), Box::pin(wait_for(&mark, State::Running))).await {
            Either::Left((ended, _)) => panic!("the query ended: {:?}", ended.err()),
            Either::Right(((), query)) => query,
        };
        if way == "cancel" {
            client.cancel_token().cancel_query(NoTls).await.unwrap();
            assert_eq!(query.await.err().unwrap().code().unwrap().code(), "57014");
        } else {
            connection.abort();
        }
        wait_for(&mark, State::Stopped).await;
    }

    let mark = format!("{}_timeout", deployment.namespace);
    let (client, _connection) = connect(&mark, "hurried").await;
    let error = client.simple_query(&endless(remote, &mark)).await.err().unwrap();
    assert_eq!(error.code().unwrap().code(), "57014");
    wait_for(&mark, State::Stopped).await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn trino_shows_the_query_as_stopped() {
    the_engine_stops(Remote::Trino).await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn spark_shows_the_query_as_stopped() {
    the_engine_stops(Remote::Spark).await;
}
