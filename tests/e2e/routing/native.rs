//! Groups that pass SQL through as written, seen from the engine's side. `on_the_rig` has real engines run it.

use super::faulty_trino::{Fault, FaultyTrino};
use super::fixture::{explain, latest, start, start_empty};
use crate::flight;

const JOB: &str = "application_name=legacy";

fn config(first: &FaultyTrino, second: &FaultyTrino) -> String {
    let rest = "
        [engines.here]
        type = 'datafusion'
        [groups.default]
        engines = ['here']
        [groups.native]
        engines = ['first', 'second']
        dialect = 'trino'
        [[rules]]
        when = { table = 'lake.s.other' }
        reject = 'Not that one.'
        [[rules]]
        when = { application = 'legacy' }
        group = 'native'";
    first.toml("first", "price_per_hour = 0") + &second.toml("second", "") + rest
}

#[tokio::test]
async fn text_goes_as_written_and_the_session_stays_ours() {
    let (trino, spare) = (FaultyTrino::start(Fault::None).await, FaultyTrino::start(Fault::None).await);
    let (_site, server, client) = start(&config(&trino, &spare)).await;
    let job = server.connect_with(JOB).await;
    let foreign = "/* job 1 */ SELECT  reduce(a, 0, (s, x) -> s + x, s -> s), ';' FROM \"T\" MATCH_RECOGNIZE (?)";
    job.run(
        "SET extra_float_digits = 3; BEGIN; SHOW transaction isolation level; COMMIT; SELECT * FROM tidegate.engines",
    )
    .await;
    assert!(explain(&job, foreign).await.starts_with("engine: first\ngroup: native"));
    assert_eq!(job.rows(&format!("{foreign};\nSHOW TABLES; -- done")).await, ["7", "7"]);
    assert_eq!(trino.log().statements, [foreign, "SHOW TABLES"]);

    job.run("SELECT n FROM s.t WHERE n = 3").await;
    let recorded = "group_name, engine, files, tables LIKE '%lake.s.t%\"literals\":[\"3\"]%', sent_sql = sql";
    assert_eq!(latest(&job, recorded).await, "native|first|1|t|t");
    assert_eq!(job.error("SELECT n FROM s.other").await.1, "Not that one.");
    for sql in ["SET SESSION query_max_run_time = '1h'", "USE s", "BEGIN; DELETE FROM t"] {
        assert_eq!(job.error(sql).await.0, "0A000", "{sql}");
    }

    let switching = "SET tidegate.group = 'native'; SELECT 1 ?; RESET tidegate.group; SELECT 1";
    assert_eq!(client.rows(switching).await, ["7", "1"]);
    let prepared = client.prepare("SELECT 7 / 2").await.unwrap();
    client.run("SET tidegate.group = 'native'").await;
    assert_eq!(client.query(&prepared, &[]).await.unwrap_err().code().unwrap().code(), "0A000");
    client.run("SET tidegate.engine = 'here'").await;
    assert!(client.error("SELECT 1").await.1.contains("cannot run the trino dialect"));
}

#[tokio::test]
async fn what_might_write_is_sent_once_by_any_protocol() {
    let (trino, spare) = (FaultyTrino::start(Fault::None).await, FaultyTrino::start(Fault::None).await);
    let (_site, server, _client) = start_empty(&config(&trino, &spare)).await;
    let job = server.connect_with(JOB).await;
    let flight = &mut flight::connect(&server).await;
    flight.set_header("tidegate.group", "native");
    let (insert, call) = ("INSERT INTO t VALUES 1", "CALL tidy()");
    assert_eq!(job.execute(insert, &[]).await.unwrap(), 1);
    assert_eq!(flight.execute_update(insert.to_owned(), None).await.unwrap(), 1);
    assert_eq!(job.rows(call).await, ["7"]);
    assert!(job.query(call, &[]).await.unwrap().is_empty());
    assert_eq!(flight.execute_update(call.to_owned(), None).await.unwrap(), -1);
    assert_eq!(trino.log().statements, [insert, insert, call, call, call]);

    assert_eq!(job.query_one("SELECT x", &[]).await.unwrap().get::<_, i32>("n"), 7);
    assert_eq!(flight::query(flight, "SELECT x").await.unwrap(), ["7"]);
    assert_eq!(job.rows("SELECT count(*) FROM tidegate.queries WHERE sql = 'SELECT x'").await, ["2"]);

    trino.log().fault = Fault::BeforeRows("EXCEEDED_LOCAL_MEMORY_LIMIT");
    for sql in [insert, call, "EXPLAIN ANALYZE DELETE FROM t"] {
        assert_eq!(job.error(sql).await.0, "53200", "{sql}");
    }
    assert_eq!(job.rows("SELECT x").await, ["7"]);
    assert_eq!(spare.log().statements, ["SELECT x"]);
}
