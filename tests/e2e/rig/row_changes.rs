//! Tables changed by DELETE, UPDATE and MERGE, in each way that the format can record them.

use super::engines::Engine::{Spark, Tidegate, Trino};
use super::engines::Engines;
use super::sample::{FILTERS, MERGE_ON_READ, SMALL_ROW_GROUPS, spark_rows, trino_rows};

/// `delete_formats` are those of the delete files that Spark must have left.
async fn changed_by_spark(properties: &str, delete_formats: &[&str]) -> Engines {
    let mut engines = Engines::on_the_rig().await;
    let (first, second, merged) = (spark_rows("0, 600, 1"), spark_rows("600, 1200, 1"), spark_rows("1100, 1300, 3"));
    let statements = format!(
        "CREATE TABLE @.t TBLPROPERTIES ({properties}, {SMALL_ROW_GROUPS}) AS {first};
        INSERT INTO @.t {second};
        DELETE FROM @.t WHERE id % 10 = 7 OR id BETWEEN 400 AND 560;
        UPDATE @.t SET n = -n, label = 'updated', spot.name = 'moved' WHERE id % 9 = 4;
        MERGE INTO @.t AS t USING ({merged}) AS s ON t.id = s.id
            WHEN MATCHED AND s.id % 2 = 0 THEN DELETE
            WHEN MATCHED THEN UPDATE SET price = 0, tags = array('merged')
            WHEN NOT MATCHED THEN INSERT *;
        DELETE FROM @.t WHERE id % 100 = 4;"
    );
    engines.run(Spark, &statements).await;
    assert_eq!(engines.column(Spark, "SELECT DISTINCT file_format FROM @.t.delete_files").await, delete_formats);
    // Iceberg gives the offsets only to a query that also reads the size.
    let many_row_groups = "SELECT any(size(split_offsets) > 3 AND file_size_in_bytes > 0) FROM @.t.data_files";
    assert_eq!(engines.column(Spark, many_row_groups).await, ["True"]);
    engines.assert_reads_like_spark("@.t", &FILTERS).await;
    engines.assert_same(Spark, "SELECT min(id), max(id), min(n), max(n), count(n), count(*) FROM @.t").await;
    engines
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn spark_v1() {
    changed_by_spark("'format-version' = '1'", &[]).await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn spark_v2_copy_on_write() {
    changed_by_spark("'format-version' = '2', 'write.metadata.compression-codec' = 'gzip'", &[]).await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn spark_v2_position_deletes() {
    changed_by_spark(&format!("'format-version' = '2', {MERGE_ON_READ}"), &["\"PARQUET\""]).await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn spark_v3_deletion_vectors_and_row_lineage() {
    let mut engines = changed_by_spark(&format!("'format-version' = '3', {MERGE_ON_READ}"), &["\"PUFFIN\""]).await;
    let lineage = "SELECT id, _row_id, _last_updated_sequence_number FROM @.t";
    engines.assert_same(Spark, lineage).await;
    engines.assert_same(Spark, &format!("{lineage} WHERE id BETWEEN 850 AND 950")).await;
    engines.assert_same(Spark, &format!("{lineage} WHERE _last_updated_sequence_number > 2 AND _row_id > 300")).await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn position_deletes_outlive_an_upgrade_to_v3() {
    let mut engines = Engines::on_the_rig().await;
    let statements = format!(
        "CREATE TABLE @.t TBLPROPERTIES ('format-version' = '2', {MERGE_ON_READ}) AS SELECT id FROM range(0, 200, 1, 2);
        DELETE FROM @.t WHERE id % 5 = 0;
        ALTER TABLE @.t SET TBLPROPERTIES ('format-version' = '3');"
    );
    engines.run(Spark, &statements).await;
    engines.assert_same(Spark, "SELECT id, _row_id, _last_updated_sequence_number FROM @.t").await;
    engines.run(Spark, "DELETE FROM @.t WHERE id IN (101, 102)").await;
    let formats = engines.column(Spark, "SELECT DISTINCT file_format FROM @.t.delete_files ORDER BY 1").await;
    assert_eq!(formats, ["\"PARQUET\"", "\"PUFFIN\""]);
    engines.assert_same(Spark, "SELECT id, _row_id, _last_updated_sequence_number FROM @.t").await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn trino_position_deletes() {
    let mut engines = Engines::on_the_rig().await;
    let (first, second) = (trino_rows("0, 599"), trino_rows("600, 1199"));
    let statements = format!(
        "CREATE TABLE @.t AS {first};
        INSERT INTO @.t {second};
        DELETE FROM @.t WHERE id % 10 = 7 OR id BETWEEN 400 AND 560;
        UPDATE @.t SET n = -n, label = 'updated' WHERE id % 9 = 4;
        MERGE INTO @.t AS t USING UNNEST(sequence(1100, 1300, 3)) AS s (id) ON t.id = s.id
            WHEN MATCHED AND s.id % 2 = 0 THEN DELETE
            WHEN MATCHED THEN UPDATE SET price = 0, tags = ARRAY['merged']
            WHEN NOT MATCHED THEN INSERT (id, label) VALUES (s.id, 'new');"
    );
    engines.run(Trino, &statements).await;
    assert_eq!(engines.column(Spark, "SELECT DISTINCT content FROM @.t.delete_files").await, ["1"]);
    let by_token = "token = '90000000-0000-4000-8000-000000000001'";
    engines.assert_reads_like_spark("@.t", &[&FILTERS[..], &[by_token]].concat()).await;
}

/// Spark has no such type, so here Trino gives the expected rows.
#[tokio::test]
#[ignore = "needs the rig"]
async fn trino_times_of_day() {
    let mut engines = Engines::on_the_rig().await;
    let statements = "
        CREATE TABLE @.t (id int, clock time(6)) WITH (partitioning = ARRAY['bucket(clock, 4)']);
        INSERT INTO @.t VALUES (1, TIME '00:00:00'), (2, TIME '23:59:59.999999'), (3, NULL), (4, TIME '12:00:00.5');
        UPDATE @.t SET clock = TIME '06:30:00' WHERE id = 4;";
    engines.run(Trino, statements).await;
    engines.assert_same(Trino, "SELECT * FROM @.t").await;
    assert_eq!(engines.column(Tidegate, "SELECT id FROM @.t WHERE clock = TIME '23:59:59.999999'").await, ["2"]);
}
