//! Native statements: where their names are looked up, what they may change, and that nothing they read is stale.

use super::deployment::{Deployment, Remote, assert_fails};
use super::proxy::Proxy;
use crate::harness::Client;

#[tokio::test]
#[ignore = "needs the rig"]
async fn trino_runs_native_statements_and_keeps_no_session() {
    let (proxy, deployment) = Proxy::deploy(Remote::Trino).await;
    let native = deployment.native().await;
    let path = native.rows("SELECT current_catalog, current_schema, current_user").await;
    assert_eq!(path, [format!("lake|{}|tidegate", deployment.namespace)]);
    assert_eq!(native.execute("INSERT INTO t SELECT * FROM UNNEST(sequence(4, 5))", &[]).await.unwrap(), 2);
    assert_eq!(deployment.owner.rows("SELECT count(*) FROM t").await, ["5"]);

    for (sql, name) in [
        ("/* first */ USE lake.other", "USE"),
        ("PREPARE p FROM SELECT 1", "PREPARE"),
        ("SET SESSION query_max_run_time = '1h'", "SET"),
        ("EXECUTE IMMEDIATE 'SET SESSION query_max_run_time = ''1h'''", "SET SESSION"),
    ] {
        assert_fails(&native, sql, "0A000", name).await;
    }

    let address = deployment.server().postgres;
    let odd = "user='é\r\nx-trino-user: admin' dbname=shared options='-c tidegate.group=native'";
    assert_eq!(Client::connect(address, odd).await.unwrap().rows("SELECT current_user, 'odd'").await, ["tidegate|odd"]);
    let sent = proxy.calls(|call| call.holds("'odd'"));
    assert_eq!(sent[0].header("x-trino-client-info"), "%C3%A9%0D%0Ax-trino-user%3A+admin");
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn spark_runs_native_statements_and_keeps_no_session() {
    let deployment = Deployment::direct(Remote::Spark).await.with_table().await;
    let native = deployment.native().await;
    let path = native.rows("SELECT current_catalog(), current_schema()").await;
    assert_eq!(path, [format!("cached|{}", deployment.namespace)]);
    assert_eq!(native.rows("SHOW TABLES").await, [format!("{}|t|f", deployment.namespace)]);
    native.run("INSERT INTO t VALUES (4)").await;
    native.run("EXECUTE IMMEDIATE 'INSERT INTO t VALUES (5)'").await;
    assert_eq!(deployment.owner.rows("SELECT count(*) FROM t").await, ["5"]);
    assert_eq!(native.rows("WITH s AS (SELECT 'insert') SELECT * FROM s").await, ["insert"]);

    for (sql, name) in [
        ("/* a /* nested */ comment */ USE lake", "USE"),
        ("CREATE OR REPLACE TEMP VIEW t AS SELECT 1", "CREATE OR REPLACE TEMP VIEW"),
        ("CACHE TABLE t", "CACHE"),
        ("DECLARE VARIABLE v = 1", "DECLARE"),
    ] {
        assert_fails(&native, sql, "0A000", name).await;
    }
    native.run("EXECUTE IMMEDIATE 'CREATE TEMP VIEW t AS SELECT 1'").await;
    assert_eq!(native.rows("SELECT count(*) FROM t").await, ["5"], "one statement's view hides the table from another");
}

#[tokio::test]
#[ignore = "needs the rig"]
async fn spark_sees_other_writers_though_its_catalog_caches() {
    let deployment = Deployment::direct(Remote::Spark).await.with_table().await;
    let sessions = [deployment.native().await, deployment.pinned().await];
    for expected in ["6", "10"] {
        for session in &sessions {
            assert_eq!(session.rows("SELECT sum(id) FROM t").await, [expected]);
        }
        deployment.owner.run("INSERT INTO t VALUES (4)").await;
    }
}
