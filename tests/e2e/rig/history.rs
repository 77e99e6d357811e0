//! Time travel and the metadata tables, against Spark's.

use super::engines::Engine::Spark;
use super::engines::Engines;
use super::sample::MERGE_ON_READ;

/// Has a tag, a branch that went its own way, a snapshot that was rolled back, three schemas and two specs.
async fn table_with_a_past() -> Engines {
    let mut engines = Engines::on_the_rig().await;
    let statements = format!(
        "CREATE TABLE @.t PARTITIONED BY (kind) TBLPROPERTIES ({MERGE_ON_READ})
            AS SELECT id, nullif('k' || id % 3, 'k0') AS kind, id / 2 AS old FROM range(30);
        ALTER TABLE @.t CREATE TAG first RETAIN 30 DAYS;
        DELETE FROM @.t WHERE id % 4 = 0;
        ALTER TABLE @.t CREATE BRANCH side WITH SNAPSHOT RETENTION 3 SNAPSHOTS 2 DAYS;
        INSERT INTO @.t.branch_side VALUES (100, 'side', 1);
        INSERT INTO @.t VALUES (200, 'undone', 2);
        CALL system.set_current_snapshot(table => '@.t', ref => 'first');
        ALTER TABLE @.t RENAME COLUMN old TO renamed;
        ALTER TABLE @.t ADD COLUMN born date;
        ALTER TABLE @.t ADD PARTITION FIELD months(born);
        INSERT INTO @.t VALUES (300, 'k1', 3, DATE '2024-02-29'), (301, 'k1', 4, DATE '2024-02-01');
        DELETE FROM @.t WHERE id IN (1, 301);"
    );
    engines.run(Spark, &statements).await;
    engines
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn time_travel_finds_what_spark_finds() {
    let mut engines = table_with_a_past().await;
    let mut versions = vec!["VERSION AS OF 'first'".to_owned(), "VERSION AS OF 'side'".to_owned()];
    let ids = engines.column(Spark, "SELECT snapshot_id FROM @.t.snapshots").await;
    versions.extend(ids.iter().map(|id| format!("VERSION AS OF {id}")));
    let times = engines.column(Spark, "SELECT made_current_at FROM @.t.history ORDER BY 1").await;
    versions.extend(times.iter().map(|time| format!("TIMESTAMP AS OF TIMESTAMP '{time}'")));
    versions.push(format!("SYSTEM_TIME AS OF TIMESTAMP '{}' - INTERVAL '0.001' SECOND", times[3]));
    assert_eq!((ids.len(), times.len()), (6, 6));
    for version in versions {
        engines.assert_same(Spark, &format!("SELECT * FROM @.t FOR {version}")).await;
    }
    engines.assert_same(Spark, "SELECT old FROM @.t FOR VERSION AS OF 'first' WHERE old > 10").await;
    engines.assert_reads_like_spark("@.t FOR VERSION AS OF 'side'", &["renamed > 10", "born IS NULL"]).await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn metadata_tables_say_what_sparks_say() {
    let mut engines = table_with_a_past().await;
    let tables = [
        ("snapshots", "*"),
        ("history", "*"),
        ("refs", "*"),
        (
            "manifests",
            "content, path, length, partition_spec_id, added_snapshot_id, added_data_files_count,
            existing_data_files_count, deleted_data_files_count, added_delete_files_count, existing_delete_files_count,
            deleted_delete_files_count",
        ),
        (
            "files",
            "content, file_path, file_format, spec_id, partition, record_count, file_size_in_bytes, split_offsets,
            equality_ids, sort_order_id, first_row_id, referenced_data_file",
        ),
        (
            "partitions",
            "partition, spec_id, record_count, file_count, total_data_file_size_in_bytes, position_delete_record_count,
            position_delete_file_count, equality_delete_record_count, equality_delete_file_count",
        ),
    ];
    let mut queries = tables.map(|(name, columns)| (name, columns, "true")).to_vec();
    queries.push((
        "files",
        "file_path, column_sizes, value_counts, null_value_counts, nan_value_counts",
        "content = 0",
    ));
    for (name, columns, filter) in queries {
        let select = |table: String| format!("SELECT {columns} FROM @.{table} WHERE {filter}");
        engines.assert_equivalent(Spark, &select(format!("t.{name}")), &select(format!("\"t${name}\""))).await;
    }
}
