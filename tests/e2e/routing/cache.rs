//! The result cache.

use futures::StreamExt;
use tokio_postgres::NoTls;

use super::faulty_trino::{Fault, FaultyTrino};
use super::fixture::{ALL_FILES, explain, latest, start, two_engines};
use crate::harness::Client;

fn config(capacity: &str) -> String {
    format!("{}[cache]\nresults = '{capacity}'\n", two_engines(""))
}

async fn is_hit(client: &Client, sql: &str) -> bool {
    client.run(sql).await;
    latest(client, "cached").await == "t"
}

#[tokio::test]
async fn a_hit_needs_the_same_table_version() {
    let (site, _server, client) = start(&config("1MiB")).await;
    assert!(!is_hit(&client, ALL_FILES).await);
    assert!(explain(&client, ALL_FILES).await.contains("result cache"));
    assert_eq!(client.rows(ALL_FILES).await, ["21"]);
    assert_eq!(latest(&client, "cached, engine, rows, cost, actual_ms, files").await, "t|small|1|0|NULL|6");

    client.run("INSERT INTO s.t VALUES (100)").await;
    assert_eq!(client.rows(ALL_FILES).await, ["121"]);
    site.json(&["maintain", "s.t"]);
    assert!(!is_hit(&client, ALL_FILES).await);
    assert!(is_hit(&client, ALL_FILES).await);

    // The same name and the same snapshot, for another column.
    client.run("ALTER TABLE s.t RENAME COLUMN n TO m; ALTER TABLE s.t ADD COLUMN n int").await;
    assert_eq!(client.rows(ALL_FILES).await, ["NULL"]);
    client.run("DROP TABLE s.t; CREATE TABLE s.t AS SELECT 5 AS n").await;
    assert_eq!(client.rows(ALL_FILES).await, ["5"]);
}

#[tokio::test]
async fn a_hit_needs_the_same_parameters_settings_and_user() {
    let (_site, server, client) = start(&(config("1MiB") + "[groups.second]\nengines = ['small']")).await;
    let statement = client.prepare("SELECT count(*) FROM s.t WHERE n <= $1").await.unwrap();
    for (limit, cached) in [(2, "f"), (3, "f"), (2, "t")] {
        assert_eq!(client.query_one(&statement, &[&limit]).await.unwrap().get::<_, i64>(0), i64::from(limit));
        assert_eq!(latest(&client, "cached").await, cached);
    }
    client.run(ALL_FILES).await;
    assert!(is_hit(&server.connect().await, ALL_FILES).await);
    for other in [
        "user=ada",
        "options='-c tidegate.engine=large'",
        "options='-c tidegate.group=second'",
        "options='-c search_path=s'",
    ] {
        assert!(!is_hit(&server.connect_with(other).await, ALL_FILES).await, "{other}");
    }
}

#[tokio::test]
async fn what_may_differ_next_time_is_never_kept() {
    let (_site, _server, client) = start(&config("1MiB")).await;
    let queries = [
        "SELECT n, random() FROM s.other",
        "SELECT n FROM s.other WHERE n IN (SELECT n FROM s.t WHERE random() < 2)",
        "SELECT n, now() FROM s.other",
        "SELECT n, CURRENT_DATE FROM s.other",
        "SELECT count(*) FROM s.other, s.\"t$snapshots\"",
        // Larger than a quarter of the cache.
        "SELECT repeat('x', 100000) || n FROM s.t",
    ];
    for sql in queries {
        client.run(sql).await;
        assert!(!is_hit(&client, sql).await, "{sql}");
    }
}

#[tokio::test]
async fn a_partial_result_is_never_kept() {
    let (_site, _server, client) = start(&config("1GiB")).await;
    let failing = "SELECT 1 / (6 - n) FROM s.t";
    assert_eq!((client.error(failing).await.0, client.error(failing).await.0), ("22012".into(), "22012".into()));

    let endless = format!("SELECT t.n FROM s.t{}", (0..15).map(|n| format!(", s.t t{n}")).collect::<String>());
    let mut rows = Box::pin(client.simple_query_raw(&endless).await.unwrap());
    rows.next().await.unwrap().unwrap();
    client.cancel_token().cancel_query(NoTls).await.unwrap();
    while rows.next().await.unwrap().is_ok() {}
    drop(rows);
    assert!(!explain(&client, &endless).await.contains("result cache"));
}

#[tokio::test]
async fn a_run_that_named_no_snapshot_is_never_kept() {
    let trino = FaultyTrino::start(Fault::None).await;
    let (_site, _server, client) = start(&(trino.toml("t", "") + "[cache]\nresults = '1MiB'")).await;
    client.run("SELECT n FROM s.other").await;
    assert!(is_hit(&client, "SELECT n FROM s.other").await);
    // The snapshot has the old name, so Trino must be asked for the table as it is now.
    client.run("ALTER TABLE s.other RENAME COLUMN n TO m; SELECT m FROM s.other").await;
    assert!(!is_hit(&client, "SELECT m FROM s.other").await);
    assert_eq!(trino.log().statements.len(), 3);
}

#[tokio::test]
async fn the_cache_is_bounded_and_can_be_off() {
    let (site, server, client) = start(&config("100KiB")).await;
    let query = |n: usize| format!("SELECT repeat('x', 10000 * n) AS c{n} FROM s.other");
    for n in 0..12 {
        client.run(&query(n)).await;
    }
    assert!(is_hit(&client, &query(11)).await && !is_hit(&client, &query(0)).await);

    super::reload::apply(&site, &server, &config("0B")).await.unwrap();
    assert!(!is_hit(&client, &query(11)).await && !is_hit(&client, &query(11)).await);
}

#[tokio::test]
async fn a_rule_rejects_a_query_that_was_cached() {
    let (site, server, client) = start(&config("1MiB")).await;
    client.run(ALL_FILES).await;
    assert!(is_hit(&client, ALL_FILES).await);
    let rule = "[[rules]]\nwhen = { table = 'lake.s.t' }\nreject = 'Closed.'";
    super::reload::apply(&site, &server, &(config("1MiB") + rule)).await.unwrap();
    assert_eq!(client.error(ALL_FILES).await.1, "Closed.");
}
