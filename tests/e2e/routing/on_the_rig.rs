//! Routing between real engines.

use super::fixture::{explain, latest};
use crate::flight;
use crate::harness::{Client, Rig, Server, Site};

const LOOKUP: &str = "SELECT name FROM t WHERE id = 3";

/// The rig's catalog is `ours` here and `lake` on the engines. The client is in a new schema of it.
async fn start(max_staleness: &str, config: &str) -> (Site, Server, Client, String) {
    let rig = Rig::get();
    let catalog = rig.catalog_toml("ours").replace("\"0s\"", &format!("'{max_staleness}'"));
    let site = Site::new(&format!(
        "{catalog}
        [policy]
        mode = 'off'
        [engines.trino]
        type = 'trino'
        url = '{}'
        catalogs = {{ ours = 'lake' }}
        {config}",
        rig.trino
    ));
    let server = site.serve().await;
    let schema = format!("n{}", uuid::Uuid::new_v4().simple());
    let client = server.connect_with(&format!("dbname=ours options='-c search_path={schema}'")).await;
    client.run(&format!("CREATE SCHEMA {schema}; CREATE TABLE t (id int, name text)")).await;
    (site, server, client, schema)
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn a_lookup_goes_to_trino_until_its_table_is_compacted() {
    let (site, _server, client, schema) =
        start("0s", "[engines.datafusion]\ntype = 'datafusion'\nmin_health = 'healthy'").await;
    for id in 1..=6 {
        client.run(&format!("INSERT INTO t VALUES ({id}, 'row {id}')")).await;
    }
    assert_eq!(client.rows(LOOKUP).await, ["row 3"]);
    assert_eq!(latest(&client, "engine, shape, passed_over LIKE '%datafusion%min_health%'").await, "trino|lookup|t");

    site.json(&["maintain", &format!("ours.{schema}.t")]);
    assert_eq!(client.rows(LOOKUP).await, ["row 3"]);
    assert_eq!(latest(&client, "engine").await, "datafusion");
}

/// `foreign` is a query that only that engine understands, and that gives `3.5|2`.
async fn check_native(dialect: &str, foreign: &str) {
    let config = format!(
        "[engines.spark]\ntype = 'spark'\nurl = '{}'\ncatalogs = {{ ours = 'lake' }}\n[engines.datafusion]\ntype = 'datafusion'
        [groups.native]\nengines = ['{dialect}']\ndialect = '{dialect}'",
        Rig::get().spark
    );
    // So long that only tidegate's own knowledge of a write can make it visible.
    let (_site, server, client, schema) = start("1h", &config).await;
    let job =
        server.connect_with(&format!("dbname=ours options='-c search_path={schema} -c tidegate.group=native'")).await;
    assert!(explain(&job, foreign).await.starts_with(&format!("engine: {dialect}")));
    assert_eq!(job.rows(foreign).await, ["3.5|2"]);
    let row = job.query_one(foreign, &[]).await.unwrap();
    assert_eq!((row.get::<_, f64>(0), row.get::<_, i16>("tiny")), (3.5, 2));
    let flight = &mut flight::connect(&server).await;
    flight.set_header("catalog", "ours");
    flight.set_header("tidegate.group", "native");
    assert_eq!(flight::query(flight, foreign).await.unwrap(), ["3.5|2"]);

    assert_eq!(client.rows("SELECT count(*) FROM t").await, ["0"]);
    job.execute("INSERT INTO t VALUES (3, 'three')", &[]).await.unwrap();
    assert_eq!(client.rows("SELECT name FROM t").await, ["three"]);
    assert_eq!(job.rows(&format!("SELECT name FROM lake.{schema}.t WHERE id = 3")).await, ["three"]);
    assert_eq!(latest(&job, &format!("engine, tables LIKE '%ours.{schema}.t%\"id\"%'")).await, format!("{dialect}|t"));
    assert_eq!(job.query("SHOW TABLES", &[]).await.unwrap().len(), 1);
    assert_eq!(job.prepare("SELECT missing FROM t").await.unwrap_err().code().unwrap().code(), "42703");
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn trino_runs_its_own_dialect() {
    check_native("trino", "SELECT reduce(ARRAY[1, 6], 0, (s, x) -> s + x, s -> s / 2e0), TINYINT '2' AS tiny;").await;
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn spark_runs_its_own_dialect() {
    check_native("spark", "SELECT aggregate(array(1, 6), 0, (s, x) -> s + x) / 2, 2Y AS `tiny` -- it's \\';").await;
}
