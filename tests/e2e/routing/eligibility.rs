//! An engine's limits, and a session that pins one.

use super::fixture::{ALL_FILES, ONE_FILE, explain, route, start, two_engines};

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
