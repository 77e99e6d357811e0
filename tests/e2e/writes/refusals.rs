//! What is decided before any engine is asked.

use crate::harness::Site;

const TABLES: &str =
    "CREATE TABLE t (id integer, note text, at timestamp); CREATE TABLE s (id bigint, price numeric(6, 2))";

#[tokio::test]
async fn a_faulty_or_unsupported_write_is_refused_with_its_cause() {
    let site = Site::new("");
    let server = site.serve().await;
    let client = server.connect().await;
    client.run(TABLES).await;
    let merge = |rest: &str| format!("MERGE INTO t USING s ON t.id = s.id {rest}");
    for (sql, code, words) in [
        ("UPDATE t SET id = 1", "0A000", "trino or spark"),
        ("DELETE FROM ONLY t", "0A000", "trino or spark"),
        ("TRUNCATE t", "0A000", "trino or spark"),
        (&merge("WHEN MATCHED THEN DELETE WHEN NOT MATCHED THEN INSERT DEFAULT VALUES"), "0A000", "trino or spark"),
        ("UPDATE t SET id = 1 RETURNING id", "0A000", "RETURNING"),
        ("DELETE FROM t RETURNING *", "0A000", "RETURNING"),
        ("INSERT INTO t VALUES (1) ON CONFLICT DO NOTHING", "0A000", "ON CONFLICT"),
        ("DELETE FROM t LIMIT 1", "0A000", "LIMIT"),
        ("TRUNCATE t, s", "0A000", "several tables"),
        ("WITH gone AS (DELETE FROM s) DELETE FROM t", "0A000", "write inside"),
        (&merge("WHEN NOT MATCHED BY SOURCE THEN DELETE"), "0A000", "BY SOURCE"),
        ("UPDATE missing SET id = 1", "42P01", "missing"),
        ("UPDATE t SET nope = 1", "42703", "nope"),
        ("UPDATE t SET id = 1, id = 2", "42601", "multiple assignments"),
        ("UPDATE t SET (id, note) = (1, 'a', 2)", "42601", "number of columns"),
        ("UPDATE t SET id = note", "42804", "is of type integer"),
        ("UPDATE t SET id = true", "42804", "boolean"),
        ("UPDATE t SET id = 'x'", "22P02", "x"),
        ("UPDATE t SET id = max(id)", "42803", "aggregate"),
        ("DELETE FROM t USING s WHERE id = 1", "42702", "ambiguous"),
        ("DELETE FROM t FOR VERSION AS OF 1", "42601", "current version"),
        (&merge("WHEN MATCHED THEN DELETE WHEN MATCHED THEN DO NOTHING"), "42601", "unreachable"),
        (&merge("WHEN MATCHED AND s.id THEN DELETE"), "42804", "WHEN"),
        (&merge("WHEN NOT MATCHED THEN INSERT (note) VALUES (note)"), "42703", "note"),
        (&merge("WHEN NOT MATCHED THEN INSERT (id, id) VALUES (1, 2)"), "42701", "more than once"),
        (&merge("WHEN NOT MATCHED THEN INSERT VALUES (1, 'a', NULL, 2)"), "42601", "more expressions"),
    ] {
        let (found, message) = client.error(sql).await;
        assert!(found == code && message.contains(words), "{sql}: {found} {message}");
    }
}

#[tokio::test]
async fn parameters_take_the_types_of_their_places() {
    let site = Site::new("");
    let server = site.serve().await;
    let client = server.connect().await;
    client.run(TABLES).await;
    for (sql, expected) in [
        ("UPDATE t SET at = $1, id = id + $2 WHERE note = $3", "timestamp int4 text"),
        ("DELETE FROM t USING s WHERE s.id = $1 AND t.id = $2", "int8 int4"),
        (
            "MERGE INTO t USING s ON s.price > $1 WHEN MATCHED AND $2 THEN UPDATE SET id = $3
             WHEN NOT MATCHED AND id = $4 THEN INSERT (at) VALUES ($5)",
            "numeric bool int4 int8 timestamp",
        ),
    ] {
        let statement = client.prepare(sql).await.unwrap();
        assert_eq!(statement.params().iter().map(|found| found.name()).collect::<Vec<_>>().join(" "), expected);
    }
}

#[tokio::test]
async fn explaining_a_write_changes_nothing() {
    let site = Site::new("");
    let server = site.serve().await;
    let client = server.connect().await;
    client.run(TABLES).await;
    for sql in ["INSERT INTO t VALUES (1)", "CREATE TABLE u AS SELECT 1 AS n"] {
        assert!(client.rows(&format!("EXPLAIN ROUTE {sql}")).await.concat().contains("datafusion"));
    }
    assert_eq!(client.error("SELECT * FROM u").await.0, "42P01");
    client.run("WITH one AS (SELECT 1 AS id) INSERT INTO t SELECT * FROM one").await;
    assert_eq!(client.rows("SELECT id FROM t").await, ["1"]);
}
