//! Prices, and predictions that are learned.

use std::time::Duration;

use super::faulty_trino::{Fault, FaultyTrino};
use super::fixture::{ALL_FILES, ONE_FILE, explain, latest, route, start, start_empty};

#[tokio::test]
async fn cost_goes_by_price_and_stays_under_the_ceiling() {
    // A thousand bytes cost about 1 on `by_bytes`.
    let config = "
        [engines.dear]
        type = 'datafusion'
        price_per_tib = 1e10
        [engines.by_bytes]
        type = 'datafusion'
        price_per_tib = 1e9
        [groups.default]
        engines = ['dear', 'by_bytes']
        max_cost = 1";
    let (_site, _server, client) = start(config).await;
    assert_eq!(route(&client, ONE_FILE).await, "default|by_bytes");
    let priced = "abs(cost - bytes * 1e9::float8 / 1099511627776) < 1e-6, predicted_ms > 0, actual_ms > 0, shape";
    assert_eq!(latest(&client, priced).await, "t|t|t|aggregate");
    let (code, message) = client.error(ALL_FILES).await;
    assert!(code == "53000" && message.contains("max_cost"), "{code} {message}");
    client.run("SET tidegate.engine = 'dear'").await;
    assert!(client.error(ONE_FILE).await.1.contains("max_cost"));
}

#[tokio::test]
async fn without_prices_an_embedded_engine_is_cheapest() {
    let trino = FaultyTrino::start(Fault::None).await;
    let config = trino.toml("t", "") + "[engines.here]\ntype = 'datafusion'\n[groups.default]\nengines = ['t', 'here']";
    let (_site, _server, client) = start_empty(&config).await;
    for _ in 0..50 {
        assert_eq!(client.rows("SELECT 1").await, ["1"]);
    }
}

// The engines must answer while a command blocks the test.
#[tokio::test(flavor = "multi_thread")]
async fn an_engine_that_proves_too_slow_is_left_and_a_restart_remembers() {
    let (slow, fast) =
        (FaultyTrino::start(Fault::Delay(Duration::from_secs(4))).await, FaultyTrino::start(Fault::None).await);
    let groups = "
        [groups.default]
        engines = ['slow', 'fast']
        latency_target = '2s'
        [groups.quickest]
        engines = ['slow', 'fast']
        strategy = 'latency'";
    let config = slow.toml("slow", "price_per_hour = 1") + &fast.toml("fast", "price_per_hour = 1000") + groups;
    let (site, server, client) = start_empty(&config).await;
    assert!(explain(&client, "SELECT 1").await.starts_with("engine: slow"));
    for literal in 0..10 {
        client.run(&format!("SELECT {literal}")).await;
    }
    assert_eq!(slow.log().statements.len(), 1);
    let recorded = latest(&client, "engine, passed_over, sent_sql").await;
    assert!(recorded.starts_with("fast|") && recorded.contains("miss the latency target"), "{recorded}");
    assert!(recorded.ends_with(fast.log().statements.last().unwrap()), "{recorded}");

    server.stop().await;
    // The second is new, and goes by its shape.
    for sql in ["SELECT 1", "SELECT 1 AS other"] {
        assert_eq!(site.json(&["route", sql])["engine"], "fast");
        assert_eq!(site.json(&["route", sql, "--group", "quickest"])["engine"], "fast");
    }
}

#[tokio::test]
async fn a_close_runner_up_gets_a_small_share() {
    // The prices decide, whatever the times are: they are by bytes, and differ by a tenth.
    let config = "
        [engines.best]
        type = 'datafusion'
        price_per_tib = 10
        [engines.close]
        type = 'datafusion'
        price_per_tib = 11
        [engines.far]
        type = 'datafusion'
        price_per_tib = 100
        [groups.default]
        engines = ['far', 'close', 'best']
        [groups.settled]
        engines = ['far', 'close', 'best']
        exploration = 0";
    let (_site, _server, client) = start(config).await;
    let mut engines = Vec::new();
    for group in ["settled", "default"] {
        client.run(&format!("SET tidegate.group = '{group}'")).await;
        for _ in 0..20 {
            client.run("SELECT n FROM s.other").await;
        }
        let counts =
            "SELECT engine, count(*) FROM tidegate.queries WHERE sql = 'SELECT n FROM s.other' GROUP BY 1 ORDER BY 1";
        engines.push(client.rows(counts).await);
    }
    assert_eq!(engines, [&["best|20"][..], &["best|39", "close|1"]]);
}
