//! CREATE TABLE AS gives the same table whichever engine runs it, or none.

use tidegate_model::TableName;

use super::writer::Writer;

const ROWS: &str = r"SELECT id, id::smallint AS small, id::bigint AS big, id * 1.50 AS exact, id::real AS single,
    id::float8 / 4 AS double, id > 1 AS flag, 'n' || id AS name, NULL AS nothing, '\x00ff'::bytea AS bytes,
    date '2024-02-29' AS day, timestamp '2024-02-29 01:02:03.456789' AS local,
    timestamptz '2024-02-29 01:02:03.456789+05' AS instant FROM source";
const LAYOUT: &str = "WITH (partitioning = ARRAY['day(instant)', 'bucket(id, 2)', 'truncate(name, 1)', 'flag'])";

#[tokio::test]
#[ignore = "needs the rig"]
async fn every_engine_creates_the_same_table_or_none() {
    let writer = Writer::start().await;
    writer.reader.run("CREATE TABLE source AS SELECT 1 AS id UNION ALL SELECT 2").await;
    let (lake, mut made) = (writer.site.lake(), Vec::new());
    for engine in ["datafusion", "trino", "spark"] {
        let mut session = writer.tags(engine).await;
        let create = format!("CREATE TABLE by_{engine} {LAYOUT} AS {ROWS}");
        assert_eq!(session.run(&create).await, Ok("SELECT 2".into()), "{engine}");
        assert_eq!(session.run(&create).await.unwrap_err().0, "42P07", "{engine}");

        let failing = "CREATE TABLE half AS SELECT 1 / (id - 2) AS n FROM source";
        assert_eq!(session.run(failing).await.unwrap_err().0, "22012", "{engine}");
        assert_eq!(writer.reader.error("SELECT * FROM half").await.0, "42P01", "{engine}");

        let table = lake.fresh_table(&TableName::new("shared", &writer.namespace, &format!("by_{engine}"))).await;
        let metadata = table.unwrap().metadata().clone();
        let spec = metadata.default_partition_spec().fields().iter().map(|field| (field.source_id, field.transform));
        let rows = writer.reader.rows(&format!("SELECT * FROM by_{engine} ORDER BY id")).await;
        let columns = metadata.current_schema().as_struct().fields().to_vec();
        made.push((columns, spec.collect::<Vec<_>>(), metadata.format_version(), rows));
    }
    assert_eq!(made[1], made[0], "trino");
    assert_eq!(made[2], made[0], "spark");

    for (engine, sql, reason) in [
        ("trino", r#"CREATE TABLE other AS SELECT 1 AS "Capital""#, "Capital"),
        ("trino", r#"CREATE TABLE other WITH ("a.b" = 'c') AS SELECT 1 AS n"#, "properties"),
        ("spark", "CREATE TABLE other AS SELECT '00000000-0000-0000-0000-000000000001'::uuid AS u", "uuid"),
        ("spark", "CREATE TABLE other WITH (sorted_by = 'n') AS SELECT 1 AS n", "sort order"),
    ] {
        let (code, message) = writer.client(engine).await.error(sql).await;
        assert!(code == "0A000" && message.contains(reason), "{sql}: {code} {message}");
    }
}
