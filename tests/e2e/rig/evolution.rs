//! Tables whose files were written under earlier schemas and partition specs.

use super::engines::Engine::{Spark, Trino};
use super::engines::Engines;
use super::sample::{FILTERS, MERGE_ON_READ, spark_rows, trino_rows};

/// After the changes below, each of these would pick other rows if a column were found by its name or its position.
const EVOLVED_FILTERS: [&str; 12] = [
    "a < 0",
    "b BETWEEN 10 AND 120",
    "again IS NULL",
    "again = 'new'",
    "title = 'n7'",
    "small > 3000000000",
    "small = 21",
    "ratio < 2.25",
    "price > 50.5",
    "(s).x < 0",
    "(s).y = 7",
    "(s).z IS NULL",
];

#[tokio::test]
#[ignore = "needs the rig"]
async fn spark_changes_a_schema_at_every_depth() {
    let mut engines = Engines::on_the_rig().await;
    let point = "struct<x: int, y: int, z: string>";
    let mut statements = format!(
        "CREATE TABLE @.t (id bigint, a int, b int, again string, name string, small int, ratio float,
            price decimal(9, 2), s {point}, l array<{point}>, m map<string, {point}>, numbers array<int>,
            weights map<int, float>)
        PARTITIONED BY (bucket(2, small)) TBLPROPERTIES ({MERGE_ON_READ});
        INSERT INTO @.t SELECT id, id, -id, 'old', 'n' || id, id * 3, id / 10, id, p, array(p, NULL), map('k', p),
            array(id), map(id, id / 10)
        FROM (SELECT id, if(id % 9 = 0, NULL, named_struct('x', id, 'y', -id, 'z', 'old')) AS p FROM range(100));
        DELETE FROM @.t WHERE id % 10 = 3;
        ALTER TABLE @.t RENAME COLUMN name TO title;
        ALTER TABLE @.t ALTER COLUMN small TYPE bigint, ratio TYPE double, price TYPE decimal(20, 2),
            numbers.element TYPE bigint, weights.value TYPE double, s.x TYPE bigint, l.element.x TYPE bigint,
            m.value.x TYPE bigint;
        ALTER TABLE @.t DROP COLUMNS again, s.z, l.element.z, m.value.z;
        ALTER TABLE @.t ADD COLUMNS again string, s.z string FIRST, l.element.z string FIRST, m.value.z string FIRST;
        ALTER TABLE @.t ALTER COLUMN price AFTER id;\n"
    );
    for (parent, one, other) in [("", "a", "b"), ("s.", "x", "y"), ("l.element.", "x", "y"), ("m.value.", "x", "y")] {
        for (from, to) in [(one, "spare"), (other, one), ("spare", other)] {
            statements += &format!("ALTER TABLE @.t RENAME COLUMN {parent}{from} TO {to};\n");
        }
    }
    statements += "
        INSERT INTO @.t SELECT id, id * 1e12, id, -id, 'n' || id, id * 30000000, id / 10, p, array(p), map('k', p),
            array(id * 30000000), map(id, id / 10), 'new'
        FROM (SELECT id, named_struct('z', 'new', 'y', id * 30000000, 'x', id) AS p FROM range(100, 150));
        UPDATE @.t SET title = 'updated' WHERE id % 10 = 5;";
    engines.run(Spark, &statements).await;
    engines.assert_reads_like_spark("@.t", &EVOLVED_FILTERS).await;
    let fields = |first| format!("SELECT id, (s).y, l[{first}].x, t.l[{first}].z, m['k'].y FROM @.t AS t");
    engines.assert_equivalent(Spark, &fields(0), &fields(1)).await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn trino_changes_a_schema() {
    let mut engines = Engines::on_the_rig().await;
    let statements = "
        CREATE TABLE @.t (id bigint, a int, b int, again varchar, name varchar, small int, ratio real,
            price decimal(9, 2), s row(x int, y int, z varchar));
        INSERT INTO @.t SELECT id, id, -id, 'old', format('n%s', id), id * 3, id / 1e1, id, ROW(id, -id, 'old')
        FROM UNNEST(sequence(0, 99)) AS ids (id);
        DELETE FROM @.t WHERE id % 10 = 3;
        ALTER TABLE @.t RENAME COLUMN name TO title;
        ALTER TABLE @.t ALTER COLUMN small SET DATA TYPE bigint;
        ALTER TABLE @.t ALTER COLUMN ratio SET DATA TYPE double;
        ALTER TABLE @.t ALTER COLUMN price SET DATA TYPE decimal(20, 2);
        ALTER TABLE @.t DROP COLUMN again;
        ALTER TABLE @.t ADD COLUMN again varchar;
        ALTER TABLE @.t DROP COLUMN s.z;
        ALTER TABLE @.t ADD COLUMN s.z varchar;
        ALTER TABLE @.t RENAME COLUMN a TO spare;
        ALTER TABLE @.t RENAME COLUMN b TO a;
        ALTER TABLE @.t RENAME COLUMN spare TO b;
        ALTER TABLE @.t RENAME COLUMN s.x TO spare;
        ALTER TABLE @.t RENAME COLUMN s.y TO x;
        ALTER TABLE @.t RENAME COLUMN s.spare TO y;
        INSERT INTO @.t SELECT id, id, -id, format('n%s', id), id * 30000000, id / 1e1, id * 1000000000000,
            ROW(id, id, 'new'), 'new'
        FROM UNNEST(sequence(100, 149)) AS ids (id);
        UPDATE @.t SET title = 'updated' WHERE id % 10 = 5;";
    engines.run(Trino, statements).await;
    engines.assert_reads_like_spark("@.t", &EVOLVED_FILTERS).await;
}

/// Each spec gets rows from the whole range of ids, so that every filter has files to keep and to skip under each.
async fn repartitioned_by_spark(properties: &str, fields: &[&str]) {
    let mut engines = Engines::on_the_rig().await;
    let rows = |stage: usize| spark_rows(&format!("{stage}, 1200, {}", fields.len() + 1));
    let mut statements = format!("CREATE TABLE @.t TBLPROPERTIES ({properties}) AS {};\n", rows(0));
    for (at, field) in fields.iter().enumerate() {
        statements += &match at {
            0 => format!("ALTER TABLE @.t ADD PARTITION FIELD {field};\n"),
            _ => format!("ALTER TABLE @.t REPLACE PARTITION FIELD {} WITH {field};\n", fields[at - 1]),
        };
        statements += &format!("INSERT INTO @.t {};\n", rows(at + 1));
    }
    statements += "DELETE FROM @.t WHERE id % 50 = 7;\nUPDATE @.t SET n = -n, label = 'updated' WHERE id % 90 = 4;";
    engines.run(Spark, &statements).await;
    engines.assert_reads_like_spark("@.t", &FILTERS).await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn spark_repartitions_through_every_transform() {
    let fields = [
        "label",
        "bucket(4, id)",
        "truncate(3, label)",
        "truncate(300, n)",
        "truncate(2000, price)",
        "years(born)",
        "months(born)",
        "days(seen)",
        "hours(sent)",
        "bucket(3, label)",
        "bucket(3, born)",
    ];
    repartitioned_by_spark(&format!("'format-version' = '2', {MERGE_ON_READ}"), &fields).await;
}

/// Version 1 cannot drop a partition field, and gives it the void transform instead.
#[tokio::test]
#[ignore = "needs the rig"]
async fn spark_repartitions_a_v1_table() {
    repartitioned_by_spark("'format-version' = '1'", &["flag", "years(seen)", "bucket(3, price)"]).await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn trino_repartitions_through_every_transform() {
    let mut engines = Engines::on_the_rig().await;
    let specs = [
        "'flag', 'bucket(token, 3)'",
        "'truncate(label, 3)', 'year(born)'",
        "'month(seen)', 'truncate(n, 500)'",
        "'day(seen)', 'void(price)'",
        "'hour(sent)'",
        "'label'",
    ];
    let rows = |stage: usize| trino_rows(&format!("{stage}, 1199, {}", specs.len() + 1));
    let mut statements = format!("CREATE TABLE @.t AS {};\n", rows(0));
    for (at, spec) in specs.iter().enumerate() {
        statements += &format!("ALTER TABLE @.t SET PROPERTIES partitioning = ARRAY[{spec}];\n");
        statements += &format!("INSERT INTO @.t {};\n", rows(at + 1));
    }
    statements += "DELETE FROM @.t WHERE id % 50 = 7;\nUPDATE @.t SET n = -n, label = 'updated' WHERE id % 90 = 4;";
    engines.run(Trino, &statements).await;
    let by_token = "token = '90000000-0000-4000-8000-000000000001'";
    engines.assert_reads_like_spark("@.t", &[&FILTERS[..], &[by_token]].concat()).await;
}
