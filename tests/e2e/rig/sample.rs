//! A table with every type that Spark can write, and filters on each of its columns.
//!
//! Values straddle zero and 1970, where truncation and the time transforms are easiest to get wrong. `n` rises with
//! `id`, so filters on either skip row groups.

/// Row groups of about a hundred rows, with several pages each.
pub const SMALL_ROW_GROUPS: &str =
    "'write.parquet.row-group-size-bytes' = '8192', 'write.parquet.page-row-limit' = '25',
    'write.parquet.row-group-check-min-record-count' = '25', 'write.parquet.row-group-check-max-record-count' = '25'";

pub const MERGE_ON_READ: &str = "'write.delete.mode' = 'merge-on-read', 'write.update.mode' = 'merge-on-read', 'write.merge.mode' = 'merge-on-read'";

/// `range` is the start, end and step of the ids.
pub fn spark_rows(range: &str) -> String {
    format!(
        "SELECT id,
            if(id % 17 = 0, NULL, id % 3 = 0) AS flag,
            if(id % 19 = 0, NULL, int(id - 600)) AS n,
            CASE id % 23 WHEN 0 THEN NULL WHEN 1 THEN float('NaN') ELSE float(id / 4 - 100) END AS ratio,
            CASE id % 7 WHEN 0 THEN NULL WHEN 1 THEN double('NaN') WHEN 2 THEN double('-0.0') WHEN 3 THEN double('-inf')
                ELSE id / 3 END AS wide,
            CAST((id - 600) * 0.07 AS decimal(9, 2)) AS price,
            CAST((id - 600) * 123456789012345678901.0000000001 AS decimal(38, 10)) AS huge,
            CASE id % 11 WHEN 0 THEN NULL WHEN 1 THEN '' WHEN 2 THEN 'a/b=c d%+' WHEN 3 THEN 'żółć😀' WHEN 4 THEN 'apple'
                WHEN 5 THEN repeat('long', 20) || id % 2 ELSE 'apricot' END AS label,
            if(id % 13 = 0, NULL, unhex(hex(id % 5 * 60))) AS blob,
            if(id % 29 = 0, NULL, date_add(DATE '1970-01-01', int(id % 13 - 6) * 73)) AS born,
            CAST(timestamp_micros((id % 11 - 5) * 43200000000 - id % 2) AS timestamp_ntz) AS seen,
            if(id % 31 = 0, NULL, timestamp_micros((id % 13 - 6) * 1800000000 - id % 2)) AS sent,
            if(id % 37 = 0, NULL, named_struct('x', int(id), 'name', nullif('p' || id % 4, 'p0'))) AS spot,
            CASE id % 5 WHEN 0 THEN NULL WHEN 1 THEN array() ELSE array('t' || id, NULL) END AS tags,
            CASE id % 7 WHEN 0 THEN NULL WHEN 1 THEN map() ELSE map('a', array(int(id)), 'b', NULL) END AS attrs
        FROM range({range}, 1)"
    )
}

/// The same columns, with like values, and then a UUID.
pub fn trino_rows(range: &str) -> String {
    format!(
        "SELECT id,
            if(id % 17 = 0, NULL, id % 3 = 0) AS flag,
            if(id % 19 = 0, NULL, CAST(id - 600 AS int)) AS n,
            CAST(CASE id % 23 WHEN 0 THEN NULL WHEN 1 THEN nan() ELSE id / 4e0 - 100 END AS real) AS ratio,
            CASE id % 7 WHEN 0 THEN NULL WHEN 1 THEN nan() WHEN 2 THEN -0e0 WHEN 3 THEN -infinity()
                ELSE id / 3e0 END AS wide,
            CAST((id - 600) * 0.07 AS decimal(9, 2)) AS price,
            CAST((id - 600) * 123456789012345678901.0000000001 AS decimal(38, 10)) AS huge,
            CASE id % 11 WHEN 0 THEN NULL WHEN 1 THEN '' WHEN 2 THEN 'a/b=c d%+' WHEN 3 THEN 'żółć😀' WHEN 4 THEN 'apple'
                WHEN 5 THEN rpad('', 80, 'long') || CAST(id % 2 AS varchar) ELSE 'apricot' END AS label,
            if(id % 13 = 0, NULL, substr(to_big_endian_64(id % 5 * 60), 8)) AS blob,
            if(id % 29 = 0, NULL, date_add('day', (id % 13 - 6) * 73, DATE '1970-01-01')) AS born,
            date_add('millisecond', (id % 11 - 5) * 43200000 - id % 2, TIMESTAMP '1970-01-01 00:00:00.000000') AS seen,
            if(id % 31 = 0, NULL, date_add('millisecond', (id % 13 - 6) * 1800000 - id % 2,
                TIMESTAMP '1970-01-01 00:00:00.000000 UTC')) AS sent,
            CAST(if(id % 37 = 0, NULL, ROW(id, nullif(format('p%s', id % 4), 'p0'))) AS row(x int, name varchar)) AS spot,
            CASE id % 5 WHEN 0 THEN NULL WHEN 1 THEN ARRAY[] ELSE ARRAY[format('t%s', id), NULL] END AS tags,
            CASE id % 7 WHEN 0 THEN NULL WHEN 1 THEN map() ELSE map(ARRAY['a', 'b'], ARRAY[ARRAY[id], NULL]) END AS attrs,
            CAST(format('%s0000000-0000-4000-8000-000000000001', id % 10) AS uuid) AS token
        FROM UNNEST(sequence({range})) AS ids (id)"
    )
}

/// Spark and PostgreSQL read each of these alike.
pub const FILTERS: [&str; 23] = [
    "id BETWEEN 250 AND 449",
    "id IN (1, 2, 3, 305, 306, 307, 901, 902, 903, 1199)",
    "flag",
    "n IS NULL",
    "n >= -101 AND n < -1",
    "NOT (n < 400) OR label = ''",
    "ratio > 150",
    "wide = 0",
    "NOT (wide <= 390)",
    "price < -0.07 AND price >= -10.01",
    "huge > 61728394506172839450500",
    "label = 'a/b=c d%+'",
    "label LIKE 'żół%'",
    "label > 'longlonglonglonglong' AND label < 'm'",
    "label NOT IN ('apple', 'apricot')",
    "blob IS NULL",
    "born = DATE '1969-10-20'",
    "born >= DATE '1969-12-31' AND born < DATE '1971-01-01'",
    "seen < TIMESTAMP '1970-01-01 00:00:00' AND seen > TIMESTAMP '1969-12-30 23:59:59'",
    "CAST(seen AS date) = DATE '1970-01-02'",
    "sent >= TIMESTAMP '1969-12-31 23:00:00' AND sent <= TIMESTAMP '1970-01-01 00:00:00'",
    "(spot).x > 1000 AND (spot).name IS NULL",
    "(spot).x IS NULL",
];
