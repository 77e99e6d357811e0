//! Rules, and the groups that they pick.

use super::fixture::{ALL_FILES, ONE_FILE, explain, latest, route, start};
use crate::flight;
use crate::harness::Client;

const GROUPS: &str = r#"
[engines.small]
type = "datafusion"
max_files = 1

[engines.large]
type = "datafusion"

[groups.default]
engines = ["large"]

[groups.dashboards]
engines = ["small"]
fallback = "default"

[groups.strict]
engines = ["small"]

[[rules]]
when = { application = "superset*", protocol = "postgres" }
group = "dashboards"

[[rules]]
when = { table = "lake.s.other", user = "tester" }
group = "strict"

[[rules]]
when = { user = "somebody_else" }
group = "strict"
"#;

#[tokio::test]
async fn the_first_rule_that_matches_picks_the_group() {
    let (_site, server, client) = start(GROUPS).await;
    assert_eq!(route(&client, ONE_FILE).await, "default|large");
    assert_eq!(route(&client, "SELECT n FROM s.other").await, "strict|small");
    let dashboard = server.connect_with("application_name=Superset-4").await;
    assert_eq!(route(&dashboard, "SELECT n FROM s.other").await, "dashboards|small");
}

#[tokio::test]
async fn a_group_without_an_eligible_engine_falls_back_or_fails() {
    let (_site, server, client) = start(GROUPS).await;
    let dashboard = server.connect_with("application_name=superset").await;
    assert!(route(&dashboard, ALL_FILES).await.ends_with("|large"));

    client.run("SET tidegate.group = 'strict'").await;
    assert_eq!(route(&client, ONE_FILE).await, "strict|small");
    let (code, message) = client.error(ALL_FILES).await;
    assert!(code == "53000" && message.contains("max_files"), "{code} {message}");
}

/// A group for each kind of condition, named after it.
fn one_group_each(conditions: &[(&str, &str)]) -> String {
    let rule = |(group, when): &(&str, &str)| {
        format!("[groups.{group}]\nengines = ['datafusion']\n[[rules]]\nwhen = {{ {when} }}\ngroup = '{group}'\n")
    };
    conditions.iter().map(rule).collect()
}

#[tokio::test]
async fn rules_match_on_role_protocol_statement_health_size_and_shape() {
    let rules = one_group_each(&[
        ("by_role", "role = 'analysts'"),
        ("by_protocol", "protocol = 'flight'"),
        ("by_target", "statement = ['insert', 'ddl'], table = 'lake.s.n*'"),
        ("join", "shape = 'join'"),
        ("big", "min_bytes = '1KiB', shape = 'full_scan'"),
        ("ailing", "health = ['warning', 'critical'], max_bytes = '1KiB'"),
        ("aggregate", "shape = 'aggregate'"),
        ("lookup", "shape = 'lookup'"),
        ("full_scan", "shape = 'full_scan'"),
    ]);
    let (_site, server, client) = start(&format!("[roles.analysts]\nmembers = ['ada', 'bi_*']\n{rules}")).await;
    let cases = [
        ("SELECT 1 FROM s.t JOIN s.other USING (n)", "join"),
        ("SELECT n FROM s.t", "big"),
        (ONE_FILE, "ailing"),
        (ALL_FILES, "aggregate"),
        ("SELECT n FROM s.other WHERE n = 1", "lookup"),
        ("SELECT n FROM s.other LIMIT 1", "lookup"),
        ("SELECT n FROM s.other", "full_scan"),
        ("CREATE TABLE s.new (n int)", "by_target"),
        ("INSERT INTO s.new VALUES (1)", "by_target"),
        ("CREATE TABLE s.third (n int)", "default"),
    ];
    for (sql, group) in cases {
        assert!(explain(&client, sql).await.contains(&format!("group: {group}\n")), "{sql}");
        client.run(sql).await;
        assert_eq!(latest(&client, "group_name").await, group, "{sql}");
    }
    assert_eq!(client.rows("SELECT count(*) FROM s.new").await, ["1"], "explaining must write nothing");

    server.connect_with("user=bi_tool").await.run(ONE_FILE).await;
    assert_eq!(latest(&client, "group_name, rule").await, "by_role|1 (role = \"analysts\")");
    flight::query(&mut flight::connect(&server).await, ONE_FILE).await.unwrap();
    assert_eq!(latest(&client, "group_name").await, "by_protocol");
}

#[tokio::test]
async fn a_rule_rejects_with_its_message_whatever_the_session_chooses() {
    let config = "
        [[rules]]
        when = { user = 'admin' }
        group = 'default'
        [[rules]]
        when = { table = 'lake.s.t', shape = 'full_scan' }
        reject = 'Add a filter.'
        [[rules]]
        when = { table = 'lake.s.other', statement = ['insert', 'ddl'] }
        reject = 'It is frozen.'";
    let (_site, server, client) = start(config).await;
    let rejected = |message: &str| ("42501".to_owned(), message.to_owned());
    assert!(explain(&client, "SELECT n FROM s.t").await.ends_with("rejected: Add a filter."));
    client.run("SET tidegate.group = 'default'; SET tidegate.engine = 'datafusion'").await;
    for sql in ["SELECT n FROM s.t", "EXPLAIN ANALYZE SELECT n FROM s.t", "CREATE TABLE s.copy AS SELECT n FROM s.t"] {
        assert_eq!(client.error(sql).await, rejected("Add a filter."), "{sql}");
    }
    for sql in ["INSERT INTO s.other VALUES (2)", "DROP TABLE s.other", "DROP SCHEMA s CASCADE"] {
        assert_eq!(client.error(sql).await, rejected("It is frozen."), "{sql}");
    }
    assert_eq!(latest(&client, "substr(rule, 1, 1), engine, error").await, "3|NULL|42501: It is frozen.");
    assert_eq!(client.rows("SELECT n FROM s.other").await, ["1"]);
    assert_eq!(server.connect_with("user=admin").await.rows("SELECT n FROM s.t").await.len(), 6);
}

#[tokio::test]
async fn a_group_takes_only_its_kinds_of_statement() {
    let config = "[groups.readers]\nengines = ['datafusion']\nstatements = ['select']\nfallback = 'default'";
    let (_site, server, _client) = start(config).await;
    let reader = server.connect_with("options='-c tidegate.group=readers'").await;
    for sql in ["INSERT INTO s.t VALUES (7)", "DROP TABLE s.t", "CREATE TABLE s.copy AS SELECT 1 AS n"] {
        let (code, message) = reader.error(sql).await;
        assert!(code == "42501" && message.contains("\"readers\" does not accept"), "{sql}: {code} {message}");
    }
    assert_eq!(reader.rows(ALL_FILES).await, ["21"]);
}

#[tokio::test]
async fn a_group_has_endpoints_of_its_own_and_a_header_pins_an_engine() {
    let listen = "[groups.reports]\nengines = ['small']\nlisten = { postgres = '127.0.0.1:0', flight = '127.0.0.1:0' }";
    let (_site, server, client) = start(&format!("{GROUPS}{listen}")).await;
    let own = Client::connect(server.group_address("reports", "postgres").await, "").await.unwrap();
    assert_eq!(route(&own, "SELECT n FROM s.other").await, "reports|small");
    own.run("SET tidegate.group = 'default'; DISCARD ALL").await;
    assert_eq!(own.rows("SHOW tidegate.group").await, ["reports"]);

    let own = &mut flight::connect_to(server.group_address("reports", "flight").await).await;
    flight::query(own, ONE_FILE).await.unwrap();
    assert_eq!(latest(&client, "protocol, group_name, engine").await, "flight|reports|small");
    own.set_header("tidegate.engine", "large");
    flight::query(own, ONE_FILE).await.unwrap();
    assert_eq!(latest(&client, "group_name, engine").await, "reports|large");
}
