//! A small lake, and ways to see where its queries go.

use std::time::Duration;

use crate::harness::{Client, Server, Site};

pub const ALL_FILES: &str = "SELECT sum(n) FROM s.t";
pub const ONE_FILE: &str = "SELECT sum(n) FROM s.t WHERE n = 3";

/// `small`, with these limits, is preferred to `large`.
pub fn two_engines(limits: &str) -> String {
    format!(
        r#"
[engines.small]
type = "datafusion"
{limits}

[engines.large]
type = "datafusion"

[groups.default]
engines = ["small", "large"]
"#
    )
}

/// `s.t` has six tiny files, which is unhealthy. `s.other` has one.
pub async fn start(config: &str) -> (Site, Server, Client) {
    let site = Site::new("");
    let server = site.serve().await;
    let client = server.connect().await;
    client.run("CREATE SCHEMA s").await;
    client.run("CREATE TABLE s.other AS SELECT 1 AS n").await;
    client.run("CREATE TABLE s.t (n int)").await;
    for n in 1..=6 {
        client.run(&format!("INSERT INTO s.t VALUES ({n})")).await;
    }
    drop(client);
    server.stop().await;
    site.reconfigure(config);
    let server = site.serve().await;
    let client = server.connect().await;
    (site, server, client)
}

pub async fn explain(client: &Client, sql: &str) -> String {
    client.rows(&format!("EXPLAIN ROUTE {sql}")).await.join("\n")
}

/// Runs the query, and gives the `group|engine` that was recorded for it. EXPLAIN ROUTE must have foretold the engine.
pub async fn route(client: &Client, sql: &str) -> String {
    let explanation = explain(client, sql).await;
    client.run(sql).await;
    let latest = "SELECT group_name, engine FROM tidegate.queries WHERE sql LIKE 'SELECT%FROM s.%' \
                  AND sql NOT LIKE '%tidegate.queries%' ORDER BY started_at DESC, id DESC LIMIT 1";
    let recorded = client.rows(latest).await.remove(0);
    let engine = recorded.split_once('|').unwrap().1;
    assert!(explanation.lines().any(|line| line == format!("engine: {engine}")), "{recorded}: {explanation}");
    recorded
}

/// A server with no tables.
pub async fn start_empty(config: &str) -> (Site, Server, Client) {
    let site = Site::new(config);
    let server = site.serve().await;
    let client = server.connect().await;
    (site, server, client)
}

/// These columns of the latest statement that was recorded, other than those on tidegate's views.
pub async fn latest(client: &Client, columns: &str) -> String {
    let others = "FROM tidegate.queries WHERE sql NOT LIKE '%tidegate.%' ORDER BY started_at DESC LIMIT 1";
    client.rows(&format!("SELECT {columns} {others}")).await.remove(0)
}

/// The limit is only there to turn a hang into a failure.
pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(90), wait).await.unwrap_or_else(|_| panic!("never true: {what}"));
}

/// Waits until these columns of `tidegate.engines` have these values.
pub async fn await_engine(client: &Client, engine: &str, columns: &str, values: &str) {
    let sql = format!("SELECT {columns} FROM tidegate.engines WHERE name = '{engine}'");
    eventually(&format!("{sql} gives {values}"), async || client.rows(&sql).await == [values]).await;
}

/// Runs the statement in a session of its own. A failure gives its SQLSTATE and message.
pub async fn spawn(
    server: &Server,
    parameters: &str,
    sql: &str,
) -> tokio::task::JoinHandle<Result<(), (String, String)>> {
    let (client, sql) = (server.connect_with(parameters).await, sql.to_owned());
    tokio::spawn(async move {
        let failure = |error: tokio_postgres::Error| {
            let error = error.as_db_error().unwrap();
            (error.code().code().to_owned(), error.message().to_owned())
        };
        client.batch_execute(&sql).await.map_err(failure)
    })
}
