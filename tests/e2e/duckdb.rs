//! DuckDB gives the embedded engine's answers, or declines.

use std::sync::Arc;

use iceberg::spec::{Literal, NestedField, PrimitiveType, Schema};
use iceberg::{TableCreation, TableUpdate};
use tidegate_lake::types::table_schema;
use tidegate_lake::write::TableWriter;

use crate::harness::{Client, Server, Site};

pub const ENGINES: &str = r#"
[engines.datafusion]
type = "datafusion"

[engines.duckdb]
type = "duckdb"
memory_limit = "512MiB"
"#;

struct Engines {
    site: Site,
    server: Server,
    embedded: Client,
    duckdb: Client,
}

impl Engines {
    async fn start() -> Self {
        let site = Site::new(ENGINES);
        let mut serve = site.command(&["serve"]);
        // DuckDB would take its time zone from here.
        serve.env("TZ", "Pacific/Auckland");
        let server = Server::start(serve).await;
        let (embedded, duckdb) = (server.connect().await, server.connect_with("application_name=pinned").await);
        for statement in include_str!("duckdb_corpus/tables.sql").split("\n\n") {
            embedded.run(statement).await;
        }
        embedded.run("SET tidegate.engine = 'datafusion'").await;
        duckdb.run("SET tidegate.engine = 'duckdb'").await;
        Self { site, server, embedded, duckdb }
    }

    async fn assert_same(&self, queries: &[&str]) {
        let mut differences = Vec::new();
        for sql in queries {
            let (expected, actual) = (answer(&self.embedded, sql).await, answer(&self.duckdb, sql).await);
            if expected.is_err() || actual != expected {
                differences.push(format!("{sql}\n  embedded: {expected:?}\n  DuckDB:   {actual:?}"));
            }
        }
        assert!(differences.is_empty(), "{}", differences.join("\n"));
        let ran =
            "SELECT engine, count(*) FROM tidegate.queries WHERE application = 'pinned' AND engine <> '' GROUP BY 1";
        assert_eq!(self.embedded.rows(ran).await, [format!("duckdb|{}", queries.len())]);
    }

    /// Pinned, it fails with the reason. Unpinned, another engine answers.
    async fn assert_declined(&self, sql: &str, reason: &str) {
        let (code, message) = self.duckdb.error(sql).await;
        assert!(code == "0A000" && message.contains(reason), "{sql}: {code} {message}");
        self.server.connect().await.run(sql).await;
    }

    async fn change_columns(&self, table: &str, change: impl FnOnce(&mut Vec<NestedField>)) {
        let lake = self.site.lake();
        let table = lake.fresh_table(&lake.parse_table_name(table).unwrap()).await.unwrap();
        let fields = table.metadata().current_schema().as_struct().fields();
        let mut fields = fields.iter().map(|field| NestedField::clone(field)).collect();
        change(&mut fields);
        let schema = Schema::builder().with_fields(fields.into_iter().map(Arc::new)).build().unwrap();
        let updates = vec![
            TableUpdate::UpgradeFormatVersion { format_version: iceberg::spec::FormatVersion::V3 },
            TableUpdate::AddSchema { schema },
            TableUpdate::SetCurrentSchema { schema_id: -1 },
        ];
        lake.commit(&table.name, Vec::new(), updates).await.unwrap();
    }
}

/// The types, and then the rows.
async fn answer(client: &Client, sql: &str) -> Result<Vec<String>, String> {
    let describe = |error: tokio_postgres::Error| error.as_db_error().map_or(error.to_string(), ToString::to_string);
    let statement = client.prepare(sql).await.map_err(describe)?;
    let mut lines = vec![statement.columns().iter().map(|column| column.type_().name()).collect::<Vec<_>>().join("|")];
    for message in client.simple_query(sql).await.map_err(describe)? {
        if let tokio_postgres::SimpleQueryMessage::Row(row) = message {
            lines.push((0..row.len()).map(|column| row.get(column).unwrap_or("NULL")).collect::<Vec<_>>().join("|"));
        }
    }
    Ok(lines)
}

#[tokio::test]
#[ignore = "needs libduckdb"]
async fn the_corpus_has_the_same_answers() {
    let queries: Vec<_> =
        include_str!("duckdb_corpus/same.sql").lines().filter(|line| !line.starts_with("--")).collect();
    Engines::start().await.assert_same(&queries).await;
}

#[tokio::test]
#[ignore = "needs libduckdb"]
async fn errors_have_the_same_codes() {
    let engines = Engines::start().await;
    let failures = [
        ("SELECT 1 / n FROM s.t", "22012"),
        ("SELECT 1 % n FROM s.t", "22012"),
        ("SELECT price / n FROM s.t", "22012"),
        ("SELECT 1 / x FROM s.t", "22012"),
        ("SELECT big + 1 FROM s.t", "22003"),
        ("SELECT n * 2147483647 FROM s.t", "22003"),
        ("SELECT big::int FROM s.t", "22003"),
        ("SELECT x::int FROM s.t", "22003"),
        ("SELECT (x + 2147483647.6)::int FROM s.t WHERE id = 5", "22003"),
        ("SELECT price::numeric(4, 2) FROM s.t", "22003"),
        ("SELECT (SELECT id FROM s.u) FROM s.t", "21000"),
    ];
    for (sql, code) in failures {
        let (embedded, duckdb) = (engines.embedded.error(sql).await, engines.duckdb.error(sql).await);
        assert_eq!((&*embedded.0, &*duckdb.0), (code, code), "{sql}: {embedded:?}, {duckdb:?}");
    }
}

#[tokio::test]
#[ignore = "needs libduckdb"]
async fn what_might_differ_is_declined_by_name() {
    let engines = Engines::start().await;
    let refusals = [
        ("SELECT upper(word) FROM s.t", "the function upper"),
        ("SELECT log(id) FROM s.t", "the function log"),
        ("SELECT id ^ 3 FROM s.t", "the function power"),
        ("SELECT word ~ 'l' FROM s.t", "~"),
        ("SELECT word LIKE g FROM s.t", "LIKE"),
        ("SELECT x::text FROM s.t", "a cast"),
        ("SELECT n::text::int FROM s.t", "a cast"),
        ("SELECT ts - ts FROM s.t", "Timestamp"),
        ("SELECT tags[1] FROM s.rare", "column tags"),
        ("SELECT lag(n) IGNORE NULLS OVER (ORDER BY id) FROM s.t", "IGNORE NULLS"),
        ("SELECT array_agg(n ORDER BY id) FROM s.t", "array_agg"),
        ("SELECT first_value(n ORDER BY id) FROM s.t", "first_value"),
        ("SELECT g, count(*) FROM s.t GROUP BY ROLLUP (g)", "grouping sets"),
        ("SELECT id FROM s.t, generate_series(1, 2)", "not an Iceberg table"),
    ];
    for (sql, reason) in refusals {
        engines.assert_declined(sql, reason).await;
    }
}

#[tokio::test]
#[ignore = "needs libduckdb"]
async fn columns_are_found_by_field_id() {
    let engines = Engines::start().await;
    let change = |fields: &mut Vec<NestedField>| {
        // The first two swap names, and the third is dropped and added again.
        (fields[0].name, fields[1].name) = ("g".into(), "id".into());
        *fields[0].field_type = PrimitiveType::Long.into();
        fields[2] = NestedField::optional(50, "n", PrimitiveType::Int.into());
    };
    engines.change_columns("s.u", change).await;
    engines.embedded.run("INSERT INTO s.u VALUES (5000000000, 'new', 4)").await;
    let queries = ["SELECT * FROM s.u ORDER BY g, id", "SELECT g FROM s.u WHERE n IS NULL AND id = 'c'"];
    engines.assert_same(&queries).await;
    assert_eq!(
        engines.duckdb.rows("SELECT * FROM s.u WHERE g > 2 ORDER BY g").await,
        ["9|NULL|NULL", "5000000000|new|4"]
    );

    let with_default =
        NestedField::optional(51, "added", PrimitiveType::Int.into()).with_initial_default(Literal::int(3));
    engines.change_columns("s.u", |fields| fields.push(with_default)).await;
    engines.assert_declined("SELECT added FROM s.u", "column added").await;
    assert_eq!(engines.duckdb.rows("SELECT max(g) FROM (SELECT * FROM s.u) q").await, ["5000000000"]);
}

#[tokio::test]
#[ignore = "needs libduckdb"]
async fn paths_are_taken_literally() {
    let engines = Engines::start().await;
    let lake = engines.site.lake();
    let columns = lake.fresh_table(&lake.parse_table_name("s.empty").unwrap()).await.unwrap().current().schema;
    for (table, folder) in [("quoted", "it's/id=7"), ("starred", "a*")] {
        let location = format!("file://{}/{folder}", engines.site.path().display());
        let creation = TableCreation::builder().name(table.into()).location(location).schema(Schema::clone(&columns));
        let staged = lake.stage_table(&lake.parse_table_name(&format!("s.{table}")).unwrap(), creation.build()).await;
        lake.append(&staged.unwrap(), &[]).await.unwrap();
        engines.embedded.run(&format!("INSERT INTO s.{table} VALUES (1, 'a')")).await;
    }
    assert_eq!(engines.duckdb.rows("SELECT * FROM s.quoted").await, ["1|a"]);
    engines.assert_declined("SELECT * FROM s.starred", "pattern").await;
}

#[tokio::test]
#[ignore = "needs libduckdb"]
async fn all_of_tpch_has_the_same_answers() {
    let engines = Engines::start().await;
    let lake = engines.site.lake();
    for table in tidegate_cli::tpch::TABLES {
        let batches = tidegate_cli::tpch::batches(table, 0.01, 1, 1).unwrap();
        let creation = TableCreation::builder().name(table.into()).schema(table_schema(&batches[0].schema()).unwrap());
        let name = lake.parse_table_name(&format!("s.{table}")).unwrap();
        let staged = lake.stage_table(&name, creation.build()).await.unwrap();
        let mut writer = TableWriter::new(&staged.current(), 1 << 20, lake.host()).unwrap();
        for batch in &batches {
            writer.write(batch).await.unwrap();
        }
        lake.append(&staged, &writer.finish().await.unwrap()).await.unwrap();
    }
    for client in [&engines.embedded, &engines.duckdb] {
        client.run("SET search_path = s").await;
    }
    let queries = tidegate_cli::tpch::queries(0.01);
    engines.assert_same(&queries.iter().map(String::as_str).collect::<Vec<_>>()).await;
    for sql in &queries {
        let lines = answer(&engines.embedded, sql).await;
        assert!(!lines.is_ok_and(|lines| lines.len() == 1 || lines[1] == "NULL"), "nothing to compare: {sql}");
    }
}
