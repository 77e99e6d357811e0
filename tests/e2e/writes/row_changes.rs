//! One script on PostgreSQL and on each engine that changes rows.

use super::writer::{Tags, Writer};
use crate::harness::{Client, Rig};

const SCRIPT: &str = include_str!("row_changes.sql");
const ODD: &str = r#""odd""t`""#;

/// `@` is where tidegate's side gets its partitioning.
const TABLES: &str = r#"
    CREATE TABLE t (id integer NOT NULL, n integer, price numeric(6, 2), note text, seen timestamptz, day date);
    INSERT INTO t (id, n, price, note) VALUES
        (1, 1, 1.25, 'a'), (2, 2, 2.75, NULL), (3, NULL, -0.25, 'c'), (4, NULL, NULL, 'd'), (5, 3, 5, 'e');
    CREATE TABLE s (id bigint, n integer, note text);
    INSERT INTO s VALUES (1, 10, 'one'), (2, 20, 'two'), (2, 21, 'deux'), (6, 60, 'six'), (7, -1, 'seven');
    CREATE TABLE "odd""t`" (c1 integer, "a""; --" text, "b`'" text) @;
    INSERT INTO "odd""t`" VALUES (1, 'x', '\'), (3, 'x', '\'), (3, 'x', 'z'), (5, 'x', 'y'), (5, 'x', 'z'), (5, 'y', 'z')"#;

async fn contents(client: &Client) -> Vec<String> {
    let mut rows = [client.rows("SELECT * FROM t").await, client.rows(&format!("SELECT * FROM {ODD}")).await].concat();
    rows.sort();
    rows
}

async fn agrees_with_postgresql(engine: &str) {
    let (writer, url) = (Writer::start().await, &Rig::get().postgres);
    let in_schema = format!("SET search_path = {}", writer.namespace);
    let postgres = Client::open(url).await.unwrap();
    postgres.run(&format!("CREATE SCHEMA {}; {in_schema}; {}", writer.namespace, TABLES.replace('@', ""))).await;
    writer.reader.run(&TABLES.replace('@', "WITH (partitioning = ARRAY['c1'])")).await;
    let address = url.rsplit_once('@').unwrap().1.strip_suffix("/postgres").unwrap().parse().unwrap();
    let (mut theirs, mut ours) = (Tags::connect(address, "postgres", "postgres").await, writer.tags(engine).await);
    theirs.run(&in_schema).await.unwrap();

    let mut differences = Vec::new();
    for sql in SCRIPT.split_terminator(";\n") {
        let (expected, actual) = (theirs.run(sql).await, ours.run(sql).await);
        let codes = [&expected, &actual].map(|outcome| outcome.as_ref().map_err(|(code, _)| code));
        if codes[0] != codes[1] {
            differences.push(format!("{sql}\n  PostgreSQL: {expected:?}\n  {engine}: {actual:?}"));
        }
        let (expected, actual) = (contents(&postgres).await, contents(&writer.reader).await);
        assert_eq!(actual, expected, "after {sql}\n{}", differences.join("\n"));
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    postgres.run(&format!("DROP SCHEMA {} CASCADE", writer.namespace)).await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn trino_changes_rows_as_postgresql_does() {
    agrees_with_postgresql("trino").await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn spark_changes_rows_as_postgresql_does() {
    agrees_with_postgresql("spark").await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn a_prepared_write_takes_its_parameters_as_values() {
    let writer = Writer::start().await;
    writer.reader.run("CREATE TABLE t AS SELECT 1 AS id, 'a' AS note UNION ALL SELECT 2, 'b'").await;
    for (engine, id) in [("trino", 1), ("spark", 2)] {
        let update = "UPDATE t SET note = $1 WHERE id = $2";
        assert_eq!(writer.client(engine).await.execute(update, &[&"' OR true; \\", &id]).await.unwrap(), 1);
    }
    assert_eq!(writer.reader.rows("SELECT * FROM t ORDER BY id").await, ["1|' OR true; \\", "2|' OR true; \\"]);
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn a_write_goes_to_the_engine_that_can_run_it() {
    let writer = Writer::start().await;
    writer.reader.run("CREATE TABLE old WITH (format_version = 1) AS SELECT 1 AS n; RESET tidegate.engine").await;
    let (_, refusal) = writer.client("trino").await.error("UPDATE old SET n = 3").await;
    assert!(refusal.contains("cannot change rows in a table of format version 1"), "{refusal}");
    assert_eq!(writer.reader.execute("UPDATE old SET n = 2", &[]).await.unwrap(), 1);
    let ran = "SELECT engine FROM tidegate.queries WHERE sql = 'UPDATE old SET n = 2'";
    assert_eq!(writer.reader.rows(ran).await, ["spark"]);
}
