//! Engines that are down or that fail: probes, the breaker, and which statements move on.

use tokio_postgres::NoTls;

use super::faulty_trino::{Fault, FaultyTrino};
use super::fixture::{await_engine, eventually, explain, latest, start, start_empty};

/// Trino is the cheaper.
fn trino_then_datafusion(trino: &FaultyTrino) -> String {
    trino.toml("t", "price_per_hour = 0")
        + "[engines.here]\ntype = 'datafusion'\n[groups.default]\nengines = ['t', 'here']"
}

#[tokio::test]
async fn a_read_moves_on_only_before_its_first_row() {
    let trino = FaultyTrino::start(Fault::None).await;
    let (_site, _server, client) = start_empty(&trino_then_datafusion(&trino)).await;
    assert_eq!(client.rows("SELECT 1").await, ["7"]);
    for error in ["SERVER_SHUTTING_DOWN", "EXCEEDED_LOCAL_MEMORY_LIMIT", "NOT_SUPPORTED"] {
        trino.log().fault = Fault::BeforeRows(error);
        assert_eq!(client.rows("SELECT 1").await, ["1"], "{error}");
        let recorded = latest(&client, "engine, passed_over").await;
        assert!(
            recorded.starts_with(r#"here|[{"engine":"t","reason":"failed"#) && recorded.contains(error),
            "{recorded}"
        );
    }
    trino.log().fault = Fault::BeforeRows("DIVISION_BY_ZERO");
    assert_eq!(client.error("SELECT 1").await.0, "22012");
    trino.log().fault = Fault::AfterRows("EXCEEDED_LOCAL_MEMORY_LIMIT");
    assert_eq!(client.error("SELECT 1").await.0, "53200");
    assert_eq!(latest(&client, "engine, rows").await, "t|1");

    client.run("SET tidegate.engine = 't'").await;
    for (error, code) in
        [("NOT_SUPPORTED", "0A000"), ("EXCEEDED_LOCAL_MEMORY_LIMIT", "53200"), ("SERVER_SHUTTING_DOWN", "58000")]
    {
        trino.log().fault = Fault::BeforeRows(error);
        let (given, message) = client.error("SELECT 1").await;
        assert!(given == code && message.starts_with("engine t: "), "{error}: {given} {message}");
    }
}

#[tokio::test]
async fn a_read_that_runs_out_of_memory_moves_to_the_fallback() {
    let config = "
        [engines.tiny]
        type = 'datafusion'
        memory_limit = '100KiB'
        [engines.roomy]
        type = 'datafusion'
        [groups.default]
        engines = ['tiny']
        fallback = 'spare'
        [groups.spare]
        engines = ['roomy']";
    let (_site, _server, client) = start_empty(config).await;
    let sql = "SELECT cardinality(array_agg(n)) FROM generate_series(1, 200000) AS s(n)";
    assert_eq!(client.rows(sql).await, ["200000"]);
    assert_eq!(latest(&client, "engine, passed_over LIKE '%tiny%failed%'").await, "roomy|t");
}

#[tokio::test]
async fn the_breaker_keeps_statements_from_a_failing_engine_until_it_is_back() {
    let trino = FaultyTrino::start(Fault::BeforeRows("SERVER_SHUTTING_DOWN")).await;
    let (_site, _server, client) = start_empty(&trino_then_datafusion(&trino)).await;
    await_engine(&client, "t", "state, breaker, version", "up|closed|Trino 434").await;
    trino.log().is_starting = true;
    for _ in 0..10 {
        assert_eq!(client.rows("SELECT 1").await, ["1"]);
    }
    assert!(trino.log().statements.len() <= 3);
    await_engine(&client, "t", "state, breaker", "down|open").await;
    assert!(explain(&client, "SELECT 1").await.contains("passed over t: is down"));

    trino.log().fault = Fault::None;
    trino.log().is_starting = false;
    await_engine(&client, "t", "breaker", "half-open").await;
    assert_eq!(client.rows("SELECT 1").await, ["7"]);
    await_engine(&client, "t", "state, breaker, error", "up|closed|NULL").await;

    // No statement is needed to notice.
    trino.log().is_starting = true;
    await_engine(&client, "t", "breaker, error LIKE '%starting%'", "open|t").await;
}

#[tokio::test]
async fn an_engine_that_never_answered_is_passed_over() {
    // Bound, so that nobody else gets the port, but not listening.
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let config = format!(
        "[engines.dead]\ntype = 'trino'\nurl = 'http://{}'\nprice_per_hour = 0\n[engines.here]\ntype = 'datafusion'
        [groups.default]\nengines = ['dead', 'here']\n[groups.alone]\nengines = ['dead']",
        socket.local_addr().unwrap()
    );
    let (_site, _server, client) = start(&config).await;
    assert_eq!(client.rows("SELECT n FROM s.other").await, ["1"]);
    // It never reached an engine, so this is no retry.
    client.run("INSERT INTO s.other VALUES (2)").await;
    client.run("SET tidegate.group = 'alone'").await;
    let (code, message) = client.error("SELECT 1").await;
    assert!(code == "53000" && message.contains("dead: is "), "{code} {message}");
    client.run("SET tidegate.engine = 'dead'").await;
    assert_eq!(client.error("SELECT 1").await.0, "58000");
}

#[tokio::test]
async fn a_write_is_sent_once_and_says_when_its_outcome_is_unknown() {
    let trino = FaultyTrino::start(Fault::None).await;
    let (_site, _server, client) = start(&trino_then_datafusion(&trino)).await;
    let insert = "INSERT INTO s.other VALUES (2)";
    for (error, code) in
        [("SERVER_SHUTTING_DOWN", "40003"), ("SERVER_STARTING_UP", "58000"), ("EXCEEDED_LOCAL_MEMORY_LIMIT", "53200")]
    {
        trino.log().fault = Fault::BeforeRows(error);
        assert_eq!(client.error(insert).await.0, code, "{error}");
    }
    trino.log().fault = Fault::Hold;
    let cancel = async {
        eventually("Trino has the write", async || trino.log().statements.len() == 4).await;
        client.cancel_token().cancel_query(NoTls).await.unwrap();
    };
    let ((code, message), ()) = tokio::join!(client.error(insert), cancel);
    assert!(code == "40003" && message.contains("unknown"), "{code} {message}");

    client.run("SET tidegate.engine = 'here'").await;
    assert_eq!(client.rows("SELECT n FROM s.other").await, ["1"]);
    assert_eq!(trino.log().statements.len(), 4);
}
