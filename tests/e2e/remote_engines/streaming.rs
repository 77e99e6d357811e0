//! A large result and a reader that pauses.

use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use tokio_postgres::SimpleQueryMessage;

use super::deployment::{Remote, eventually};
use super::proxy::Proxy;
use crate::harness::Client;

const ROWS: usize = 400_000;
const WIDTH: usize = 150;

/// Reads one row, waits for `pause`, and then checks that each number came once.
async fn read_slowly(client: &Client, sql: &str, pause: impl Future<Output = ()>) {
    let (mut messages, mut pause) = (pin!(client.simple_query_raw(sql).await.unwrap()), Some(pause));
    let mut seen = vec![false; ROWS];
    while let Some(message) = messages.try_next().await.unwrap() {
        let SimpleQueryMessage::Row(row) = message else { continue };
        let number: usize = row.get(0).unwrap().parse().unwrap();
        assert!(row.get(0).unwrap().len() == WIDTH && !std::mem::replace(&mut seen[number], true), "row {number}");
        if let Some(pause) = pause.take() {
            pause.await;
        }
    }
    assert!(seen.iter().all(|seen| *seen));
}

fn assert_most_is_unfetched(proxy: &Proxy) {
    let fetched = proxy.relay.answered_bytes();
    assert!(fetched < ROWS * WIDTH / 2, "{fetched} bytes were fetched");
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn trino_waits_for_a_slow_reader_and_is_told_that_it_is_still_there() {
    let (proxy, deployment) = Proxy::deploy(Remote::Trino).await;
    let sql = format!(
        "SELECT lpad(CAST(a * 1000 + b AS varchar), {WIDTH}, '0')
        FROM UNNEST(sequence(0, {})) AS x (a), UNNEST(sequence(0, 999)) AS y (b)",
        ROWS / 1000 - 1
    );
    let pause = async {
        let has_repeated_a_page = async || {
            let pages = proxy.calls(|call| call.path.contains("/executing/"));
            pages.windows(2).any(|pair| pair[0].path == pair[1].path)
        };
        eventually("a heartbeat", has_repeated_a_page).await;
        assert_most_is_unfetched(&proxy);
    };
    read_slowly(&deployment.native().await, &sql, pause).await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn spark_waits_for_a_slow_reader_and_is_told_what_it_may_forget() {
    let (proxy, deployment) = Proxy::deploy(Remote::Spark).await;
    let (slow, other) = (deployment.native().await, deployment.native().await);
    let pause = async {
        tokio::time::sleep(Duration::from_secs(3)).await;
        assert_most_is_unfetched(&proxy);
        // On the same connection, and larger than gRPC's usual limit for a message.
        assert_eq!(other.rows("SELECT repeat('x', 6000000)").await[0].len(), 6_000_000);
    };
    read_slowly(&slow, &format!("SELECT lpad(string(id), {WIDTH}, '0') FROM range({ROWS})"), pause).await;
    eventually("releases", async || proxy.count(|call| call.is("ReleaseExecute")) > 10).await;
}
