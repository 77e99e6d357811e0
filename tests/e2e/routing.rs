//! Which engine runs a query, and why.

use crate::harness::{Client, Server, Site};

const ALL_FILES: &str = "SELECT sum(n) FROM s.t";
const ONE_FILE: &str = "SELECT sum(n) FROM s.t WHERE n = 3";

/// `small`, with these limits, is preferred to `large`.
fn two_engines(limits: &str) -> String {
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
async fn start(config: &str) -> (Site, Server, Client) {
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

async fn explain(client: &Client, sql: &str) -> String {
    client.rows(&format!("EXPLAIN ROUTE {sql}")).await.join("\n")
}

/// Runs the query, and gives the `group|engine` that was recorded for it. EXPLAIN ROUTE must have foretold the engine.
async fn route(client: &Client, sql: &str) -> String {
    let explanation = explain(client, sql).await;
    client.run(sql).await;
    let latest = "SELECT group_name, engine FROM tidegate.queries WHERE sql LIKE 'SELECT%FROM s.%' \
                  AND sql NOT LIKE '%tidegate.queries%' ORDER BY started_at DESC, id DESC LIMIT 1";
    let recorded = client.rows(latest).await.remove(0);
    let engine = recorded.split_once('|').unwrap().1;
    assert!(explanation.lines().any(|line| line == format!("engine: {engine}")), "{recorded}: {explanation}");
    recorded
}

#[tokio::test]
async fn max_files_counts_what_pruning_leaves() {
    let (_site, _server, client) = start(&two_engines("max_files = 2")).await;
    assert_eq!(route(&client, ONE_FILE).await, "default|small");
    assert_eq!(route(&client, "SELECT n FROM s.t WHERE n <= 2").await, "default|small");
    assert_eq!(route(&client, "SELECT n FROM s.t WHERE n <= 3").await, "default|large");
    assert_eq!(route(&client, "SELECT 1 FROM s.t a, s.t b WHERE a.n <= 2 AND b.n = 6").await, "default|large");
    assert!(explain(&client, ALL_FILES).await.contains("max_files"));
}

#[tokio::test]
async fn max_bytes_counts_what_pruning_leaves() {
    let (_site, _server, client) = start(&two_engines(r#"max_bytes = "1KiB""#)).await;
    assert_eq!(route(&client, ONE_FILE).await, "default|small");
    assert_eq!(route(&client, ALL_FILES).await, "default|large");
    assert!(explain(&client, ALL_FILES).await.contains("max_bytes"));
}

#[tokio::test]
async fn maintenance_makes_a_table_healthy_enough_for_the_preferred_engine() {
    let (site, _server, client) = start(&two_engines(r#"min_health = "healthy""#)).await;
    assert_eq!(route(&client, "SELECT n FROM s.other").await, "default|small");
    assert_eq!(route(&client, ALL_FILES).await, "default|large");
    assert!(explain(&client, ALL_FILES).await.contains("min_health"));

    site.json(&["maintain", "s.t"]);
    assert_eq!(route(&client, ALL_FILES).await, "default|small");
}

const GROUPS: &str = r#"
[engines.small]
type = "datafusion"
max_files = 1

[engines.large]
type = "datafusion"

[groups.default]
engines = ["large"]

[groups.dashboards]
engines = ["small"]
fallback = "default"

[groups.strict]
engines = ["small"]

[[rules]]
when = { application = "superset*", protocol = "postgres" }
group = "dashboards"

[[rules]]
when = { table = "lake.s.other", user = "tester" }
group = "strict"

[[rules]]
when = { user = "somebody_else" }
group = "strict"
"#;

#[tokio::test]
async fn the_first_rule_that_matches_picks_the_group() {
    let (_site, server, client) = start(GROUPS).await;
    assert_eq!(route(&client, ONE_FILE).await, "default|large");
    assert_eq!(route(&client, "SELECT n FROM s.other").await, "strict|small");
    let dashboard = server.connect_with("application_name=Superset-4").await;
    assert_eq!(route(&dashboard, "SELECT n FROM s.other").await, "dashboards|small");
}

#[tokio::test]
async fn a_group_without_an_eligible_engine_falls_back_or_fails() {
    let (_site, server, client) = start(GROUPS).await;
    let dashboard = server.connect_with("application_name=superset").await;
    assert!(route(&dashboard, ALL_FILES).await.ends_with("|large"));

    client.run("SET tidegate.group = 'strict'").await;
    assert_eq!(route(&client, ONE_FILE).await, "strict|small");
    let (code, message) = client.error(ALL_FILES).await;
    assert!(code == "53000" && message.contains("max_files"), "{code} {message}");
}

#[tokio::test]
async fn a_session_can_pin_an_engine() {
    let (_site, _server, client) = start(&two_engines("")).await;
    client.run("SET tidegate.engine = 'large'").await;
    assert!(route(&client, ONE_FILE).await.ends_with("|large"));
    client.run("RESET tidegate.engine").await;
    assert_eq!(route(&client, ONE_FILE).await, "default|small");
    assert!(client.error("SET tidegate.engine = 'huge'").await.1.contains("huge"));
}

#[tokio::test]
async fn the_route_command_needs_no_server() {
    let (site, server, client) = start(&two_engines("max_files = 2")).await;
    drop(client);
    server.stop().await;
    assert_eq!(site.json(&["route", ONE_FILE])["engine"], "small");
    let route = site.json(&["route", ALL_FILES]);
    assert_eq!((&route["group"], &route["engine"]), (&"default".into(), &"large".into()));
    let text = String::from_utf8(site.run(&["route", ALL_FILES]).stdout).unwrap();
    assert!(text.contains("engine: large") && text.contains("max_files"), "{text}");
}

#[tokio::test]
async fn without_its_library_duckdb_is_passed_over_with_advice() {
    let config = r#"
[engines.duckdb]
type = "duckdb"
library = "missing/libduckdb.so"

[engines.datafusion]
type = "datafusion"

[groups.default]
engines = ["duckdb", "datafusion"]
"#;
    let (_site, _server, client) = start(config).await;
    assert_eq!(route(&client, ALL_FILES).await, "default|datafusion");
    let explanation = explain(&client, ALL_FILES).await;
    assert!(explanation.contains("missing/libduckdb.so") && explanation.contains("install libduckdb"), "{explanation}");

    client.run("SET tidegate.engine = 'duckdb'").await;
    let (code, message) = client.error(ALL_FILES).await;
    assert!(code == "0A000" && message.contains("install libduckdb"), "{code} {message}");
}
