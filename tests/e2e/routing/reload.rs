//! Editing the config while the server runs.

use std::time::Duration;

use super::faulty_trino::{Fault, FaultyTrino};
use super::fixture::{await_engine, eventually, latest, spawn, start, start_empty};
use crate::flight;
use crate::harness::{Client, Server, Site};

const RELOADS: &str = "SELECT trigger, outcome FROM tidegate.events WHERE operation = 'reload' ORDER BY at";

/// Makes the change, and gives the `trigger|outcome` of the reload that follows.
async fn reload(server: &Server, change: impl FnOnce()) -> String {
    let client = server.connect().await;
    let before = client.rows(RELOADS).await.len();
    change();
    eventually("the config is reloaded", async || client.rows(RELOADS).await.len() > before).await;
    client.rows(RELOADS).await.remove(before)
}

/// Gives the error if the config is rejected.
pub async fn apply(site: &Site, server: &Server, config: &str) -> Result<(), String> {
    let outcome = reload(server, || site.reconfigure(config)).await;
    if outcome == "file|applied" { Ok(()) } else { Err(outcome) }
}

fn only(engine: &str) -> String {
    format!("[engines.{engine}]\ntype = 'datafusion'\n")
}

async fn engine(client: &Client) -> String {
    client.run("SELECT 1").await;
    latest(client, "engine").await
}

#[tokio::test]
async fn a_changed_file_or_a_signal_applies_and_a_bad_file_does_not() {
    let (site, server, client) = start_empty(&only("a")).await;
    let (path, original) = (site.config_path(), std::fs::read_to_string(site.config_path()).unwrap());
    let naming = |engine: &str| original.replace("engines.a", &format!("engines.{engine}"));
    let pinned = server.connect_with("options='-c tidegate.engine=a'").await;
    apply(&site, &server, &only("b")).await.unwrap();
    assert_eq!(engine(&client).await, "b");
    let (code, message) = pinned.error("SELECT 1").await;
    assert!(code == "42704" && message.contains("\"a\" is not in the config"), "{code} {message}");

    let rename_over = || {
        std::fs::write(path.with_extension("new"), naming("c")).unwrap();
        std::fs::rename(path.with_extension("new"), &path).unwrap();
    };
    assert_eq!(reload(&server, rename_over).await, "file|applied");
    assert_eq!(engine(&client).await, "c");
    assert_eq!(reload(&server, || server.hang_up()).await, "signal|applied");

    let error = apply(&site, &server, "[engines.d]\ntype = 'datafusoin'").await.unwrap_err();
    assert!(error.contains("tidegate.toml:16: engines.d.type") && error.contains("`datafusion`?"), "{error}");
    let error = reload(&server, || std::fs::write(&path, naming("e").replace("state.db", "other.db")).unwrap()).await;
    assert!(error.contains("[state] needs a restart"), "{error}");
    assert_eq!(engine(&client).await, "c");

    // An editor's slow save: the file is gone, then empty, then whole.
    let before = client.rows(RELOADS).await.len();
    std::fs::remove_file(&path).unwrap();
    tokio::time::sleep(Duration::from_millis(1200)).await;
    std::fs::write(&path, "").unwrap();
    tokio::time::sleep(Duration::from_millis(1200)).await;
    assert_eq!((client.rows(RELOADS).await.len(), engine(&client).await), (before, "c".into()));
    assert_eq!(reload(&server, || std::fs::write(&path, naming("f")).unwrap()).await, "file|applied");
    assert_eq!(engine(&client).await, "f");
    assert!(String::from_utf8(site.run(&["events"]).stdout).unwrap().contains("config  reload by signal"));
}

#[tokio::test]
async fn running_and_waiting_queries_carry_over_with_their_slots() {
    let trino = FaultyTrino::start(Fault::Hold).await;
    let (site, server, client) = start_empty(&trino.toml("t", "max_running = 1")).await;
    let mut queries = Vec::new();
    for _ in 0..3 {
        queries.push(spawn(&server, "", "SELECT 1").await);
    }
    await_engine(&client, "t", "running, queued", "1|2").await;
    apply(&site, &server, &trino.toml("t", "max_running = 2")).await.unwrap();
    await_engine(&client, "t", "running, queued, max_running", "2|1|2").await;

    apply(&site, &server, &only("a")).await.unwrap();
    assert_eq!(engine(&client).await, "a");
    trino.log().fault = Fault::None;
    for query in queries {
        query.await.unwrap().unwrap();
    }
}

#[tokio::test]
async fn group_endpoints_come_and_go_without_dropping_a_connection() {
    let (site, server, client) = start_empty("").await;
    let group = |listen: &str| format!("[groups.reports]\nengines = ['datafusion']\nlisten = {{ {listen} }}");
    apply(&site, &server, &group("postgres = '127.0.0.1:0', flight = '127.0.0.1:0'")).await.unwrap();
    let address = server.group_address("reports", "postgres").await;
    let own = Client::connect(address, "").await.unwrap();
    flight::query(&mut flight::connect_to(server.group_address("reports", "flight").await).await, "SELECT 1")
        .await
        .unwrap();
    assert_eq!(latest(&client, "group_name").await, "reports");

    let taken = group(&format!("postgres = '{}'", server.http)) + "\n[[rules]]\nreject = 'Never in force.'";
    assert!(apply(&site, &server, &taken).await.unwrap_err().contains("cannot bind"));
    Client::connect(address, "").await.unwrap().run("SELECT 1").await;

    apply(&site, &server, &group("")).await.unwrap();
    let listening = format!("0100007F:{:04X} 00000000:0000 0A", address.port());
    let sockets = || std::fs::read_to_string("/proc/net/tcp").unwrap_or_default();
    eventually("the listener is closed", async || !sockets().contains(&listening)).await;
    own.run("SELECT 1").await;
    assert_eq!(latest(&client, "group_name").await, "reports");
    server.stop().await;
}

#[tokio::test]
async fn the_worker_follows_a_changed_policy() {
    let (site, server, client) = start("").await;
    apply(&site, &server, "[policy]\nmode = 'auto'\n[maintenance]\ninterval = '100ms'").await.unwrap();
    let files = "SELECT files FROM tidegate.tables WHERE name = 'lake.s.t'";
    eventually("the table is compacted", async || client.rows(files).await == ["1"]).await;
}
