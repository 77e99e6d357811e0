//! The engines' errors, as SQLSTATEs.

use super::deployment::{Deployment, Remote};

/// The same text in both dialects.
const SHARED: &[(&str, &str)] = &[
    ("SELECT FROM WHERE (", "42601"),
    ("SELECT * FROM absent", "42P01"),
    ("SELECT absent FROM t", "42703"),
    ("SELECT id, count(*) FROM t", "42803"),
    ("SELECT 1 / (id - id) FROM t", "22012"),
    ("SELECT 2147483647 + id FROM t", "22003"),
    ("SELECT sum(CAST('99999999999999999999999999999999999999' AS decimal(38, 0))) FROM t", "22003"),
    ("SELECT CAST(12345678901.0 AS int)", "22003"),
    ("SELECT CAST('x' AS int)", "22P02"),
    ("SELECT CAST('x' AS date)", "22007"),
    ("SELECT (SELECT id FROM t)", "21000"),
    ("CREATE TABLE t (id int)", "42P07"),
    ("INSERT INTO strict SELECT nullif(id, 2) FROM t", "23502"),
    ("MERGE INTO t USING (SELECT 1 AS k FROM t) s ON id = k WHEN MATCHED THEN UPDATE SET id = 9", "21000"),
];

async fn errors_have_their_sqlstates(remote: Remote) {
    let deployment = Deployment::direct(remote).await.with_table().await;
    deployment.owner.run("CREATE TABLE strict (id int NOT NULL)").await;
    let native = deployment.native().await;
    let mut wrong = Vec::new();
    for (sql, expected) in SHARED {
        let (found, message) = native.error(sql).await;
        if found != *expected || !message.to_lowercase().contains(&remote.name()) {
            wrong.push(format!("{sql}: {found} {message}"));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert_eq!(deployment.owner.rows("SELECT sum(id), (SELECT count(*) FROM strict) FROM t").await, ["6|0"]);

    // The catalog `lake` is a local one here, so to the engine, which has another of that name, this table is missing.
    let table = format!("lake.{}.local", deployment.namespace);
    deployment
        .owner
        .run(&format!("CREATE SCHEMA lake.{}; CREATE TABLE {table} AS SELECT 7", deployment.namespace))
        .await;
    assert_eq!(deployment.pinned().await.error(&format!("SELECT * FROM {table}")).await.0, "0A000");
    assert_eq!(deployment.routed().await.rows(&format!("SELECT * FROM {table}")).await, ["7"]);
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn trino_errors_have_their_sqlstates() {
    errors_have_their_sqlstates(Remote::Trino).await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn spark_errors_have_their_sqlstates() {
    errors_have_their_sqlstates(Remote::Spark).await;
}
