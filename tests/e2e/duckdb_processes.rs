//! The life of DuckDB's processes, as `/proc` shows it.
#![cfg(target_os = "linux")]

use std::time::Duration;

use futures::StreamExt;
use rustix::process::{Pid, Signal, kill_process};
use tokio_postgres::SimpleQueryStream;

use crate::duckdb::ENGINES;
use crate::harness::{Client, Server, Site};

/// A hundred billion rows.
const ENDLESS: &str =
    "SELECT a.n + k.n FROM s.t a, s.t b, s.t c, s.t d, s.t e, s.t f, s.t g, s.t h, s.t i, s.t j, s.t k";
const SUM: &str = "SELECT sum(n) FROM s.t";

async fn start() -> (Site, Server, Client) {
    let site = Site::new(ENGINES);
    let server = site.serve().await;
    let client = server.connect().await;
    client.run("CREATE SCHEMA s").await;
    client.run("CREATE TABLE s.t AS SELECT * FROM generate_series(1, 10) AS g(n)").await;
    let client = pinned(&server).await;
    (site, server, client)
}

async fn pinned(server: &Server) -> Client {
    let client = server.connect().await;
    client.run("SET tidegate.engine = 'duckdb'").await;
    client
}

/// Returns once rows are arriving.
async fn start_endless(client: &Client) -> std::pin::Pin<Box<SimpleQueryStream>> {
    let mut rows = Box::pin(client.simple_query_raw(ENDLESS).await.unwrap());
    for _ in 0..10 {
        rows.next().await.unwrap().unwrap();
    }
    rows
}

fn children(server: &Server) -> Vec<i32> {
    let threads = std::fs::read_dir(format!("/proc/{}/task", server.pid())).unwrap();
    let lists = threads.filter_map(|thread| std::fs::read_to_string(thread.ok()?.path().join("children")).ok());
    lists
        .collect::<String>()
        .split_whitespace()
        .map(|pid| pid.parse().unwrap())
        .filter(|pid| is_running(*pid))
        .collect()
}

fn only_child(server: &Server) -> i32 {
    let [child] = children(server)[..] else { panic!("expected one process: {:?}", children(server)) };
    child
}

fn is_running(pid: i32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat")).is_ok_and(|status| !status.contains(") Z "))
}

fn kill(pid: i32) {
    kill_process(Pid::from_raw(pid).unwrap(), Signal::KILL).unwrap();
}

async fn wait_for_exit(pid: i32) {
    let poll = async {
        while is_running(pid) {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), poll).await.expect("the process kept running");
}

#[tokio::test]
#[ignore = "needs libduckdb"]
async fn a_process_is_reused_and_replaced_if_it_dies_idle() {
    let (_site, server, client) = start().await;
    assert_eq!(client.rows(SUM).await, ["55"]);
    let first = only_child(&server);
    assert_eq!(client.error("SELECT 1 / (n - 1) FROM s.t").await.0, "22012");
    assert_eq!(client.rows(SUM).await, ["55"]);
    assert_eq!(only_child(&server), first);

    kill(first);
    wait_for_exit(first).await;
    assert_eq!(client.rows(SUM).await, ["55"]);
}

#[tokio::test]
#[ignore = "needs libduckdb"]
async fn a_killed_process_fails_only_its_own_query() {
    let (_site, server, client) = start().await;
    let mut doomed = start_endless(&client).await;
    let victim = only_child(&server);
    let other = pinned(&server).await;
    assert_eq!(other.rows(SUM).await, ["55"]);

    kill(victim);
    let error = loop {
        if let Err(error) = doomed.next().await.expect("a partial result passed for a whole one") {
            break error;
        }
    };
    assert!(error.as_db_error().unwrap().message().contains("DuckDB process ended unexpectedly"), "{error:?}");
    drop(doomed);
    assert_eq!(client.rows(SUM).await, ["55"]);
    assert_eq!(other.rows(SUM).await, ["55"]);
}

#[tokio::test]
#[ignore = "needs libduckdb"]
async fn an_abandoned_result_stops_its_process() {
    let (_site, server, mut client) = start().await;
    let transaction = client.transaction().await.unwrap();
    let portal = transaction.bind(ENDLESS, &[]).await.unwrap();
    assert_eq!(transaction.query_portal(&portal, 5).await.unwrap().len(), 5);
    let child = only_child(&server);

    drop(portal);
    transaction.rollback().await.unwrap();
    wait_for_exit(child).await;
    assert_eq!(client.rows(SUM).await, ["55"]);
}

#[tokio::test]
#[ignore = "needs libduckdb"]
async fn processes_end_when_the_server_is_killed() {
    let (_site, server, client) = start().await;
    let _rows = start_endless(&client).await;
    pinned(&server).await.run(SUM).await;
    let busy_and_idle = children(&server);
    assert_eq!(busy_and_idle.len(), 2);

    kill(server.pid() as i32);
    for child in busy_and_idle {
        wait_for_exit(child).await;
    }
}

#[tokio::test]
#[ignore = "needs libduckdb"]
async fn queries_beyond_the_pool_wait_their_turn() {
    let (_site, server, _client) = start().await;
    let query = || async { pinned(&server).await.rows(SUM).await };
    assert_eq!(futures::future::join_all((0..40).map(|_| query())).await, vec![["55"]; 40]);
    assert!(children(&server).len() <= 16);
}
