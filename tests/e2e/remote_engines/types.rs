//! Every type of each engine, as a Postgres client gets it.

use super::deployment::{Deployment, Remote, assert_fails};
use crate::harness::Client;

/// An expression, and its value as PostgreSQL writes it.
type Case = (&'static str, &'static str);

const TRINO: &[Case] = &[
    ("NULL", "NULL"),
    ("true", "t"),
    ("TINYINT '-128'", "-128"),
    ("SMALLINT '32767'", "32767"),
    ("-2147483648", "-2147483648"),
    ("9007199254740993", "9007199254740993"),
    ("-9223372036854775808", "-9223372036854775808"),
    ("REAL '7.038531e-26'", "7.038531e-26"),
    ("CAST(nan() AS real)", "NaN"),
    ("0.1e0 + 0.2e0", "0.30000000000000004"),
    ("ARRAY[nan(), infinity(), -infinity(), -0e0, 4.9e-324]", "{NaN,Infinity,-Infinity,-0,5e-324}"),
    ("DECIMAL '-9999999999999999999999999999.9999999999'", "-9999999999999999999999999999.9999999999"),
    ("0.000000000010", "0.000000000010"),
    ("'a\"\\]é😀' || chr(10) || 'null'", "a\"\\]é😀\nnull"),
    ("'null'", "null"),
    ("CAST('a' AS char(3))", "a  "),
    ("X'00ff'", "\\x00ff"),
    ("JSON '{\"a\": [1]}'", "{\"a\":[1]}"),
    ("UUID '12151fd2-7586-11e9-8f9e-2a86e4085a59'", "12151fd2-7586-11e9-8f9e-2a86e4085a59"),
    ("IPADDRESS '2001:db8::1'", "2001:db8::1"),
    ("approx_set(1)", "\\x020c010080034400"),
    ("DATE '2024-02-29'", "2024-02-29"),
    ("DATE '-0043-03-15'", "0044-03-15 BC"),
    ("DATE '0000-02-29'", "0001-02-29 BC"),
    ("DATE '12345-01-01'", "12345-01-01"),
    ("TIME '23:59:59'", "23:59:59"),
    ("TIME '01:02:03.000004'", "01:02:03.000004"),
    ("TIME '01:02:03.123456789012'", "01:02:03.123456789012"),
    ("TIME '01:02:03.1 +01:00'", "01:02:03.1+01:00"),
    ("TIMESTAMP '2020-01-02 03:04'", "2020-01-02 03:04:00"),
    ("TIMESTAMP '1969-12-31 23:59:59.9'", "1969-12-31 23:59:59.9"),
    ("TIMESTAMP '-0043-03-15 01:02:03.456789'", "0044-03-15 01:02:03.456789 BC"),
    ("TIMESTAMP '12345-01-01 00:00:00.001'", "12345-01-01 00:00:00.001"),
    ("TIMESTAMP '2020-01-02 03:04:05.123456789'", "2020-01-02 03:04:05.123456789"),
    ("TIMESTAMP '2020-01-01 00:00:00.123456 UTC'", "2020-01-01 00:00:00.123456+00"),
    ("TIMESTAMP '2020-01-01 00:00 +05:30'", "2019-12-31 18:30:00+00"),
    ("TIMESTAMP '2020-07-01 12:00 America/New_York'", "2020-07-01 16:00:00+00"),
    ("TIMESTAMP '1800-01-01 00:00 Europe/Paris'", "1799-12-31 23:50:39+00"),
    ("TIMESTAMP '12345-07-01 12:00 Europe/Paris'", "12345-07-01 10:00:00+00"),
    ("TIMESTAMP '-0043-03-15 12:00 -01:00'", "0044-03-15 13:00:00+00 BC"),
    ("TIMESTAMP '2020-01-01 00:00:00.123456789012 +01:00'", "2020-01-01 00:00:00.123456789012 +01:00"),
    ("INTERVAL '-14' MONTH", "-1 years -2 mons"),
    ("INTERVAL '-1 02:03:04.567' DAY TO SECOND", "-1 days -02:03:04.567"),
    ("ARRAY[]", "{}"),
    ("ARRAY[1, NULL]", "{1,NULL}"),
    ("MAP()", "{}"),
    ("MAP(ARRAY[9007199254740993], ARRAY[ARRAY['a', NULL]])", r#"{"9007199254740993":["a",null]}"#),
    ("MAP(ARRAY[DATE '2020-01-01'], ARRAY[NULL])", r#"{"2020-01-01":null}"#),
    ("MAP(ARRAY['null'], ARRAY[1.50])", r#"{"null":1.50}"#),
    ("ROW(1, NULL)", r#"{"f1":1,"f2":null}"#),
    ("CAST(ROW(ARRAY[ROW(1), NULL]) AS row(a array(row(b int))))", r#"{"a":[{"b":1},null]}"#),
];

const SPARK: &[Case] = &[
    ("NULL", "NULL"),
    ("true", "t"),
    ("-128Y", "-128"),
    ("32767S", "32767"),
    ("-2147483648", "-2147483648"),
    ("9007199254740993", "9007199254740993"),
    ("float('NaN')", "NaN"),
    ("array(0.1D + 0.2D, double('-inf'))", "{0.30000000000000004,-Infinity}"),
    ("-9999999999999999999999999999.9999999999", "-9999999999999999999999999999.9999999999"),
    ("'aé😀'", "aé😀"),
    ("X'00ff'", "\\x00ff"),
    ("DATE '-0043-03-15'", "0044-03-15 BC"),
    ("DATE '+12345-01-01'", "12345-01-01"),
    ("TIMESTAMP_NTZ '1969-12-31 23:59:59.999999'", "1969-12-31 23:59:59.999999"),
    ("TIMESTAMP '2020-07-01 12:00:00 America/New_York'", "2020-07-01 16:00:00+00"),
    ("INTERVAL '-14' MONTH", "-1 years -2 mons"),
    ("INTERVAL '1 02:03:04.567' DAY TO SECOND", "26:03:04.567"),
    ("make_interval(1, 2, 0, 3, 4)", "1 year 2 mons 3 days 04:00:00"),
    ("array()", "{}"),
    ("array(1, NULL)", "{1,NULL}"),
    ("map(9007199254740993, array('a', NULL))", r#"{"9007199254740993":["a",null]}"#),
    ("named_struct('a', array(named_struct('b', 1), NULL))", r#"{"a":[{"b":1},null]}"#),
];

/// One row of the values, and one of NULLs.
async fn assert_values(client: &Client, cases: &[Case]) {
    let values = cases.iter().map(|(expression, _)| *expression).collect::<Vec<_>>().join(", ");
    let nulls = vec!["NULL"; cases.len()];
    let sql = format!("SELECT 0, {values} UNION ALL SELECT 1, {} ORDER BY 1", nulls.join(", "));
    let rows = client.rows(&sql).await;
    let pairs = cases.iter().zip(rows[0].split('|').skip(1));
    let wrong: Vec<_> = pairs.filter(|((_, expected), found)| expected != found).collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
    assert_eq!(rows[0].split('|').count(), cases.len() + 1);
    assert_eq!(rows[1..], [format!("1|{}", nulls.join("|"))]);
}

async fn assert_reads_every_stored_type(deployment: &Deployment) {
    let columns = "id int, b boolean, l bigint, r real, d float8, n numeric(38, 10), s text, y bytea, u uuid, day date,
        at timestamp, instant timestamptz, list int[]";
    let rows = "(1, true, 9007199254740993, '1.1', 'NaN', -9999999999999999999999999999.9999999999, 'é😀\"\\', '\\x00ff',
        '12151fd2-7586-11e9-8f9e-2a86e4085a59', '1500-02-28', '1969-12-31 23:59:59.999999', '2020-10-25 00:30:00.000001Z',
        ARRAY[1, NULL]), (2, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL, NULL)";
    deployment.owner.run(&format!("CREATE TABLE every ({columns}); INSERT INTO every VALUES {rows}")).await;
    let (sql, pinned) = ("SELECT * FROM every ORDER BY id", deployment.pinned().await);
    assert_eq!(pinned.rows(sql).await, deployment.owner.rows(sql).await);
    assert!(pinned.rows("SELECT * FROM every WHERE id + 1 = 0").await.is_empty());
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn trino_gives_every_type() {
    let deployment = Deployment::direct(Remote::Trino).await;
    let native = deployment.native().await;
    assert_values(&native, TRINO).await;
    assert!(native.rows("SELECT 1 WHERE false;").await.is_empty());
    let twice = "SELECT TIMESTAMP '2020-10-25 01:30 UTC' AT TIME ZONE 'Europe/Paris'";
    assert_fails(&native, twice, "22000", "2020-10-25 02:30:00 Europe/Paris").await;
    assert_fails(&native, "SELECT MAP(ARRAY[ARRAY[1]], ARRAY[1])", "0A000", "map(array(integer), integer)").await;
    assert_reads_every_stored_type(&deployment).await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn spark_gives_every_type() {
    let deployment = Deployment::direct(Remote::Spark).await;
    let native = deployment.native().await;
    assert_values(&native, SPARK).await;
    assert!(native.rows("SELECT 1 WHERE false;").await.is_empty());
    assert_reads_every_stored_type(&deployment).await;
}
