//! Slots, queues and time-outs, and that an engine's query ends with its client's interest.

use std::time::Duration;

use futures::StreamExt;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_postgres::NoTls;

use super::faulty_trino::{Fault, FaultyTrino};
use super::fixture::{await_engine, eventually, latest, spawn, start_empty};
use crate::flight;
use crate::postgres::{ENDLESS_ROWS, ENDLESS_WAIT};

fn group(name: &str) -> String {
    format!("options='-c tidegate.group={name}'")
}

#[tokio::test]
async fn a_freed_slot_goes_by_priority_and_then_by_arrival() {
    let trino = FaultyTrino::start(Fault::Hold).await;
    let groups = "[groups.urgent]\nengines = ['t']\npriority = 1";
    let (_site, server, client) = start_empty(&(trino.toml("t", "max_running = 1") + groups)).await;
    let mut queries = Vec::new();
    for (queued, name) in ["default", "default", "urgent", "default", "urgent"].into_iter().enumerate() {
        queries.push(spawn(&server, &group(name), &format!("SELECT 900{queued}")).await);
        await_engine(&client, "t", "running, queued", &format!("1|{queued}")).await;
    }
    trino.log().fault = Fault::None;
    for query in queries {
        query.await.unwrap().unwrap();
    }
    let number = |sql: &String| sql.split_once("900").unwrap().1[..1].to_owned();
    assert_eq!(trino.log().statements.iter().map(number).collect::<Vec<_>>(), ["0", "2", "4", "1", "3"]);
    assert_eq!(latest(&client, "queued_ms > 0").await, "t");
    await_engine(&client, "t", "running, queued", "0|0").await;
}

#[tokio::test]
async fn a_waiting_query_takes_whichever_instance_comes_free() {
    let (first, second) = (FaultyTrino::start(Fault::Hold).await, FaultyTrino::start(Fault::Hold).await);
    let engines = first.toml("a", "max_running = 1") + &second.toml("b", "max_running = 1");
    let (_site, server, client) =
        start_empty(&(engines + "[groups.default]\nengines = ['a', 'b']\nstrategy = 'throughput'")).await;
    let stuck = spawn(&server, "", "SELECT 1").await;
    await_engine(&client, "a", "running", "1").await;
    let _on_b = spawn(&server, "", "SELECT 2").await;
    await_engine(&client, "b", "running", "1").await;
    let waiting = spawn(&server, "", "SELECT 3").await;
    await_engine(&client, "a", "queued", "1").await;

    second.log().fault = Fault::None;
    waiting.await.unwrap().unwrap();
    assert!(!stuck.is_finished());
    assert_eq!(second.log().statements.len(), 2);
}

#[tokio::test]
async fn a_group_bounds_what_runs_what_waits_and_for_how_long() {
    let config = "
        [groups.one]
        engines = ['datafusion']
        max_running = 1
        max_queued = 1
        [groups.impatient]
        engines = ['datafusion']
        max_running = 1
        queue_timeout = '100ms'
        [groups.spilling]
        engines = ['datafusion']
        max_running = 1
        max_queued = 0
        fallback = 'default'";
    let (_site, server, client) = start_empty(config).await;
    // Each holds its slot by a result that is never read to its end.
    let mut holders = Vec::new();
    for name in ["one", "impatient", "spilling"] {
        let holder = server.connect_with(&group(name)).await;
        let mut rows = Box::pin(holder.simple_query_raw(ENDLESS_ROWS).await.unwrap());
        rows.next().await.unwrap().unwrap();
        holders.push((holder, rows));
    }
    let waiting = spawn(&server, &group("one"), "SELECT 1").await;
    await_engine(&client, "datafusion", "running, queued", "3|1").await;
    let (code, message) = server.connect_with(&group("one")).await.error("SELECT 2").await;
    assert!(code == "53000" && message.contains("max_queued"), "{code} {message}");
    let (code, message) = server.connect_with(&group("impatient")).await.error("SELECT 3").await;
    assert!(code == "57014" && message.contains("queue_timeout"), "{code} {message}");
    assert_eq!(server.connect_with(&group("spilling")).await.rows("SELECT 4").await, ["4"]);

    // A cancel frees the slot even though the client has stopped reading.
    holders[0].0.cancel_token().cancel_query(NoTls).await.unwrap();
    waiting.await.unwrap().unwrap();
    await_engine(&client, "datafusion", "running, queued", "2|0").await;
}

#[tokio::test]
async fn a_run_timeout_stops_a_query_before_or_after_its_first_row() {
    let trino = FaultyTrino::start(Fault::Hold).await;
    let config = "[engines.here]\ntype = 'datafusion'\n[groups.default]\nengines = ['here', 't']\nrun_timeout = '1s'";
    let (_site, server, client) = start_empty(&(trino.toml("t", "") + config)).await;
    let (code, message) = client.error(ENDLESS_WAIT).await;
    assert!(code == "57014" && message.contains("run_timeout"), "{code} {message}");

    let stalled = server.connect().await;
    let _unread = stalled.simple_query_raw(ENDLESS_ROWS).await.unwrap();
    await_engine(&client, "here", "running", "0").await;

    let pinned = server.connect_with("options='-c tidegate.engine=t'").await;
    await_engine(&client, "t", "state", "up").await;
    assert_eq!(pinned.error("SELECT 1").await.0, "57014");
    eventually("Trino is told to stop", async || trino.log().cancelled == [0]).await;
}

/// Logs in and sends a query, and then `more`.
async fn send_raw(address: std::net::SocketAddr, more: &[u8]) -> TcpStream {
    let mut socket = TcpStream::connect(address).await.unwrap();
    socket.write_all(b"\0\0\0\x10\0\x03\0\0user\0u\0\0").await.unwrap();
    let mut welcome = Vec::new();
    while !welcome.ends_with(b"Z\0\0\0\x05I") {
        welcome.push(socket.read_u8().await.unwrap());
    }
    socket.write_all(&[b"Q\0\0\0\x0dSELECT 1\0", more].concat()).await.unwrap();
    socket
}

#[tokio::test]
async fn a_client_that_cancels_or_leaves_before_any_row_stops_its_query() {
    let trino = FaultyTrino::start(Fault::Hold).await;
    let (_site, server, client) =
        start_empty(&(trino.toml("t", "max_running = 1") + "\n[limits]\ndrain_timeout = '0s'")).await;
    let started = async |count| {
        eventually("Trino has the query", async || trino.log().statements.len() == count).await;
        // Until its first reply has arrived, there is no address to send a cancel to.
        tokio::time::sleep(Duration::from_millis(500)).await;
    };
    let stopped =
        async |count| eventually("Trino is told to stop", async || trino.log().cancelled.len() == count).await;

    let (running, waiting) = (server.connect().await, server.connect().await);
    let cancel_both = async {
        started(1).await;
        let cancel_waiting = async {
            await_engine(&client, "t", "queued", "1").await;
            waiting.cancel_token().cancel_query(NoTls).await.unwrap();
        };
        assert_eq!(tokio::join!(waiting.error("SELECT 2"), cancel_waiting).0.0, "57014");
        running.cancel_token().cancel_query(NoTls).await.unwrap();
    };
    assert_eq!(tokio::join!(running.error("SELECT 1"), cancel_both).0.0, "57014");
    stopped(1).await;

    // The second has sent more than the server reads ahead.
    for (count, pipelined) in [(2, Vec::new()), (3, b"S\0\0\0\x04".repeat(16_000))] {
        let socket = send_raw(server.postgres, &pipelined).await;
        started(count).await;
        drop(socket);
        stopped(count).await;
    }

    let mut flight = flight::connect(&server).await;
    tokio::select! {
        _ = flight::query(&mut flight, "SELECT 1") => panic!("the query ended"),
        () = started(4) => {}
    }
    stopped(4).await;
    await_engine(&client, "t", "running, queued", "0|0").await;

    let _last = send_raw(server.postgres, &[]).await;
    started(5).await;
    server.stop().await;
    assert_eq!(trino.log().cancelled.len(), 5);
}
