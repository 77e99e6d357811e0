//! Pruning never changes a result: a filter selects exactly the rows for which it is true as a column.

use iceberg::spec::Transform;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

use super::author::Author;

const FILTERS_PER_SEED: usize = 150;

struct Column {
    name: &'static str,
    sql_type: &'static str,
    values: &'static [&'static str],
    /// Other types that it is compared as, with values of those.
    casts: &'static [(&'static str, &'static [&'static str])],
    transforms: &'static [Transform],
}

const DAYS: &[&str] = &["1969-12-30", "1969-12-31", "1970-01-01", "2023-12-31", "2024-01-01", "2024-02-29"];
const INSTANTS: &[&str] = &[
    "1969-12-31 00:00:00",
    "1969-12-31 23:59:59.999999",
    "1970-01-01 00:00:00",
    "2023-12-31 23:59:59.999999",
    "2024-01-01 00:00:00",
    "2024-01-01 00:59:59",
    "2024-02-29 12:00:00",
];
const FLOATS: &[&str] = &["-Infinity", "-1.5", "-0", "0", "0.1", "2", "Infinity", "NaN", "-NaN"];
const INTEGERS: &[&str] = &["-2147483648", "-2147483641", "-11", "-10", "-1", "0", "2", "9", "10", "2147483647"];
const DECIMALS: &[&str] = &["-10.01", "-1.50", "-0.50", "0", "0.49", "2.50", "9.99"];
const TEXTS: &[&str] = &[
    "",
    "a",
    "a%",
    "ab",
    "sixteen letters.",
    "sixteen letters. and a",
    "sixteen letters. and b, which goes on for more than the sixty-four bytes that Parquet keeps: 1",
    "sixteen letters. and b, which goes on for more than the sixty-four bytes that Parquet keeps: 2",
    "ééééééééééééééééé",
    "\u{10ffff}\u{10ffff}\u{10ffff}\u{10ffff}\u{10ffff}\u{10ffff}\u{10ffff}\u{10ffff}\u{10ffff}\u{10ffff}\u{10ffff}\u{10ffff}\u{10ffff}\u{10ffff}\u{10ffff}\u{10ffff}!",
];
const UUIDS: &[&str] = &[
    "00000000-0000-0000-0000-000000000001",
    "7fffffff-0000-0000-8000-000000000000",
    "f0000000-0000-0000-0000-000000000000",
];

const COLUMNS: &[Column] = {
    use Transform::*;
    const fn column(
        name: &'static str,
        sql_type: &'static str,
        values: &'static [&'static str],
        casts: &'static [(&'static str, &'static [&'static str])],
        transforms: &'static [Transform],
    ) -> Column {
        Column { name, sql_type, values, casts, transforms }
    }
    &[
        column(
            "i",
            "int",
            INTEGERS,
            &[("bigint", INTEGERS), ("numeric(14, 2)", DECIMALS), ("float8", FLOATS), ("text", INTEGERS)],
            &[Identity, Bucket(3), Truncate(10)],
        ),
        column(
            "n",
            "numeric(4, 2)",
            DECIMALS,
            &[("int", INTEGERS), ("numeric(3, 1)", DECIMALS), ("numeric(9, 4)", DECIMALS)],
            &[Identity, Bucket(3), Truncate(50)],
        ),
        column("f", "float8", FLOATS, &[("real", FLOATS)], &[Identity]),
        column("r", "real", FLOATS, &[("float8", FLOATS)], &[Identity]),
        column("s", "text", TEXTS, &[], &[Identity, Bucket(3), Truncate(1)]),
        column("d", "date", DAYS, &[("timestamp", INSTANTS)], &[Identity, Year, Month, Day, Bucket(3)]),
        column(
            "ts",
            "timestamp",
            INSTANTS,
            &[("date", DAYS), ("timestamptz", INSTANTS)],
            &[Identity, Year, Month, Day, Hour, Void],
        ),
        column("b", "boolean", &["false", "true"], &[], &[Identity]),
        column("u", "uuid", UUIDS, &[], &[Bucket(3)]),
    ]
};

fn literal(random: &mut StdRng, values: &[&str], sql_type: &str) -> String {
    if random.random_ratio(1, 8) { "null".into() } else { format!("'{}'::{sql_type}", values.choose(random).unwrap()) }
}

fn filter(random: &mut StdRng, depth: u32) -> String {
    if depth > 0 && random.random_ratio(3, 5) {
        let (left, right) = (filter(random, depth - 1), filter(random, depth - 1));
        return match random.random_range(0..7) {
            0 | 1 => format!("({left} and {right})"),
            2 | 3 => format!("({left} or {right})"),
            4 => format!("(({left}) is {})", ["not true", "false", "null"].choose(random).unwrap()),
            _ => format!("not ({left})"),
        };
    }
    let column = COLUMNS.choose(random).unwrap();
    let (operand, sql_type, values) = match column.casts.choose(random).filter(|_| random.random_ratio(2, 5)) {
        Some((sql_type, values)) => (format!("{}::{sql_type}", column.name), *sql_type, *values),
        None => (column.name.to_owned(), column.sql_type, column.values),
    };
    let [a, b, c, d] = [(); 4].map(|()| literal(random, values, sql_type));
    let not = if random.random_ratio(1, 3) { "not" } else { "" };
    let operator = ["=", "<>", "<", "<=", ">", ">="].choose(random).unwrap();
    match random.random_range(0..10) {
        0 => format!("{operand} is {not} null"),
        1 => format!("{operand} {not} in ({a}, {b}, {c}, {d})"),
        2 => format!("{operand} {not} between {a} and {b}"),
        3 => format!("{a} {operator} {operand}"),
        4..=6 if column.name == "s" => {
            let start: String = TEXTS.choose(random).unwrap().chars().take(random.random_range(0..24)).collect();
            format!("s {not} like '{start}%'")
        }
        _ => format!("{operand} {operator} {a}"),
    }
}

/// Returns how many filters pruned a file.
async fn check(seed: u64) -> usize {
    let random = &mut StdRng::seed_from_u64(seed);
    let columns: Vec<_> = COLUMNS.iter().map(|column| format!("{} {}", column.name, column.sql_type)).collect();
    let t = Author::start(&format!("create table t (id int, {})", columns.join(", "))).await;
    let mut id = 0;
    for commit in 0..16 {
        // Over two seeds, every transform of every column gets its turn.
        let transforms = (2..)
            .zip(COLUMNS)
            .flat_map(|(id, column)| column.transforms.iter().map(move |transform| (id, column.name, *transform)));
        if let Some((source, name, transform)) =
            transforms.into_iter().nth((seed as usize % 2) * 14 + commit - commit / 8).filter(|_| commit % 8 > 0)
        {
            let name = if transform == Transform::Identity { name.to_owned() } else { format!("p{commit}") };
            t.set_spec(&[(source, &name, transform)]).await;
        }
        // Few neighbouring values in each file make its bounds narrow.
        let ranges: Vec<_> = COLUMNS
            .iter()
            .map(|column| *column.values.windows(2).collect::<Vec<_>>().choose(random).unwrap())
            .collect();
        let rows = (0..random.random_range(1..6)).map(|_| {
            let values: Vec<_> =
                COLUMNS.iter().zip(&ranges).map(|(column, range)| literal(random, range, column.sql_type)).collect();
            id += 1;
            format!("({id}, {})", values.join(", "))
        });
        t.client.run(&format!("insert into t values {}", rows.collect::<Vec<_>>().join(", "))).await;
    }
    let filters: Vec<_> = (0..FILTERS_PER_SEED).map(|_| filter(random, 2)).collect();
    let as_columns = t.client.rows(&format!("select id, {} from t", filters.join(", "))).await;
    assert_eq!(as_columns.len(), id);
    for (index, filter) in filters.iter().enumerate() {
        let rows = as_columns.iter().map(|row| row.split('|').collect::<Vec<_>>());
        let mut expected: Vec<_> = rows.filter(|row| row[index + 1] == "t").map(|row| row[0].to_owned()).collect();
        expected.sort();
        assert_eq!(t.sorted(&format!("select id from t where {filter}")).await, expected, "seed {seed}: {filter}");
    }
    let all_files = t.data_files().await.len();
    let pruned = format!(
        "select count(*) from tidegate.queries where sql like 'select id from t where%' and files between 1 and {all_files} - 1"
    );
    t.client.rows(&pruned).await[0].parse().unwrap()
}

#[tokio::test]
async fn pruning_never_changes_a_result() {
    let seeds: u64 = std::env::var("TIDEGATE_TEST_SEEDS").map_or(4, |count| count.parse().unwrap());
    for seed in 0..seeds {
        let pruned = check(seed).await;
        assert!(pruned > FILTERS_PER_SEED / 3, "seed {seed} pruned for only {pruned} filters");
    }
}

#[tokio::test]
async fn row_groups_and_pages_are_pruned_inside_a_file() {
    let options = r#""write.parquet.row-group-size-bytes" = 200000, "write.parquet.page-row-limit" = 1024"#;
    let t = Author::start(&format!("create table t with ({options}) as select id from generate_series(1, 200000) id"))
        .await;
    assert_eq!(t.client.rows("select id from t where id = 77777").await, ["77777"]);
    let plan = t.client.rows("explain analyze select id from t where id = 77777").await;
    let scan = plan.iter().find(|line| line.contains("DataSourceExec")).unwrap();
    assert!(scan.contains("output_rows=1.02 K"), "one page of one row group is read: {scan}");
}
