//! DuckDB reads a table's files as the embedded engine does, or declines.

use std::sync::Arc;

use iceberg::spec::{Literal, NestedField, PrimitiveType, Schema};
use iceberg::{TableCreation, TableUpdate};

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
        let server = site.serve().await;
        let (embedded, duckdb) = (server.connect().await, server.connect_with("application_name=pinned").await);
        embedded
            .run("CREATE SCHEMA s; CREATE TABLE s.u (id int, g text, n int); CREATE TABLE s.empty (id int, word text)")
            .await;
        embedded
            .run("INSERT INTO s.u VALUES (1, 'a', 7), (1, 'a', 7), (2, 'c', NULL), (9, NULL, 2), (NULL, 'b', 0)")
            .await;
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
