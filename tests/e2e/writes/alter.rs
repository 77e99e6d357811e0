//! ALTER TABLE and COMMENT ON, which need no engine.

use serde_json::{Value as Json, json};
use tidegate_model::{Namespace, TableName};

use super::writer::Writer;
use crate::harness::Site;

const TABLE: &str = r#"CREATE TABLE t (id integer NOT NULL, a text, b text, price numeric(4, 2), ratio real, day date)
    WITH (partitioning = 'bucket(id, 2)', sorted_by = 'day', "write.metadata.metrics.column.a" = 'full');
    INSERT INTO t VALUES (1, 'a', 'b', 1.25, 0.5, '2024-01-01')"#;
const CHANGES: &str = "ALTER TABLE t RENAME COLUMN a TO swap; ALTER TABLE t RENAME b TO a;
    ALTER TABLE t DROP COLUMN a, ADD COLUMN a text, ADD IF NOT EXISTS swap integer, DROP COLUMN IF EXISTS nope;
    ALTER TABLE t ALTER id TYPE bigint, ALTER id DROP NOT NULL, ALTER price TYPE numeric(9, 2), ALTER ratio TYPE float8;
    COMMENT ON COLUMN t.price IS 'it''s net'; COMMENT ON TABLE t IS 'sales';
    ALTER TABLE t RENAME TO u;
    INSERT INTO u VALUES (5000000000, 's', 1234567.89, 0.1, '2024-01-02', 'new'), (NULL, 'n', 0, 0, NULL, NULL)";
const QUERY: &str = "SELECT * FROM u ORDER BY id";
const ROWS: [&str; 3] =
    ["1|a|1.25|0.5|2024-01-01|NULL", "5000000000|s|1234567.89|0.1|2024-01-02|new", "NULL|n|0.00|0|NULL|NULL"];

#[tokio::test]
async fn columns_and_properties_change_by_icebergs_rules() {
    let site = Site::new("");
    let server = site.serve().await;
    let client = server.connect().await;
    client.run(&format!("{TABLE}; {CHANGES}")).await;
    assert_eq!(client.rows(QUERY).await, ROWS);
    assert_eq!(client.error("SELECT * FROM t").await.0, "42P01");

    client
        .run(r#"ALTER TABLE u SET ("x.y" = 1, "z" = 'kept', format_version = 3); ALTER TABLE u RESET ("x.y", "no")"#)
        .await;
    client.run("ALTER TABLE IF EXISTS t ADD c text; COMMENT ON SCHEMA public IS 'shared'").await;
    let (lake, name) = (site.lake(), TableName::new("lake", "public", "u"));
    let table = lake.fresh_table(&name).await.unwrap();
    let properties = json!({ "comment": "sales", "z": "kept", "write.metadata.metrics.column.swap": "full" });
    assert_eq!(json!(table.metadata().properties()), properties);
    assert_eq!(table.metadata().format_version() as u8, 3);
    assert_eq!(table.current().schema.field_by_name("price").unwrap().doc.as_deref(), Some("it's net"));
    let schema = lake.catalog("lake").unwrap().namespace_properties(&Namespace::from_dotted("public")).await;
    assert_eq!(schema.unwrap().unwrap()["comment"], "shared");

    client.run("CREATE TABLE single (n integer)").await;
    for (change, code, words) in [
        ("u ADD c text, ADD a text", "42701", "already exists"),
        ("u RENAME a TO swap", "42701", "already exists"),
        ("u DROP nope", "42703", "nope"),
        ("u DROP id", "2BP01", "partitioning"),
        ("u DROP day", "2BP01", "sort order"),
        ("single DROP n", "0A000", "without columns"),
        ("u ALTER id TYPE integer", "0A000", "from long to int"),
        ("u ALTER price TYPE numeric(12, 3)", "0A000", "price"),
        ("u ALTER id TYPE bigint USING id + 1", "0A000", "USING"),
        ("u ALTER id SET NOT NULL", "0A000", "SET NOT NULL"),
        ("u ADD c integer NOT NULL", "0A000", "NOT NULL"),
        ("u ADD c integer DEFAULT 1", "0A000", "DEFAULT"),
        ("u ADD PRIMARY KEY (id)", "0A000", "PRIMARY KEY"),
        ("u SET (partitioning = 'day')", "0A000", "partitioning"),
        ("u SET (format_version = 2)", "22023", "lowered"),
        ("u SET (fillfactor = 2)", "22023", "fillfactor"),
        ("u RENAME TO single", "42P07", "single"),
        ("t ADD c text", "42P01", "does not exist"),
    ] {
        let (found, message) = client.error(&format!("ALTER TABLE {change}")).await;
        assert!(found == code && message.contains(words), "{change}: {found} {message}");
    }
    assert_eq!(lake.fresh_table(&name).await.unwrap().loaded.metadata_location, table.loaded.metadata_location);
}

#[tokio::test]
async fn a_name_in_the_name_mapping_keeps_its_field() {
    let site = Site::new("");
    let server = site.serve().await;
    let mapping = json!([{ "field-id": 1, "names": ["a"] }, { "field-id": 2, "names": ["b"] }]);
    let script = format!(
        r#"CREATE TABLE t (a text, b text) WITH ("schema.name-mapping.default" = '{mapping}');
        ALTER TABLE t RENAME a TO c; ALTER TABLE t DROP b, ADD b text, ADD d text"#
    );
    server.connect().await.run(&script).await;
    let table = site.lake().fresh_table(&TableName::new("lake", "public", "t")).await.unwrap();
    let found: Json = serde_json::from_str(&table.metadata().properties()["schema.name-mapping.default"]).unwrap();
    let entry = |id, names: &[&str]| json!({ "field-id": id, "names": names });
    assert_eq!(found, json!([entry(1, &["a", "c"]), entry(2, &["b"]), entry(4, &["d"])]));
}

#[tokio::test]
async fn a_change_of_columns_that_another_has_overtaken_is_refused() {
    let site = Site::new("");
    let server = site.serve().await;
    let client = server.connect().await;
    client.run("CREATE TABLE t (a text, b text)").await;
    let lake = site.lake();
    let outdated = lake.fresh_table(&TableName::new("lake", "public", "t")).await.unwrap();
    client.run("ALTER TABLE t ADD c text").await;
    let rename = tidegate_lake::Alteration::RenameColumn { name: "a".into(), to: "z".into() };
    assert_eq!(lake.alter(&outdated, &[rename]).await.unwrap_err().kind.sqlstate(), "40001");
    client.run("SELECT a, b, c FROM t").await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn trino_and_spark_read_an_altered_table() {
    let writer = Writer::start().await;
    writer.reader.run(&format!("{TABLE}; {CHANGES}")).await;
    for engine in ["datafusion", "trino", "spark"] {
        assert_eq!(writer.client(engine).await.rows(QUERY).await, ROWS, "{engine}");
    }
}
