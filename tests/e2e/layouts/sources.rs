//! One access profile from our own queries, Trino's events, scan reports and logs.

use chrono::DateTime;
use serde_json::{Value as Json, json};
use tidegate_model::Clause;
use tidegate_state::Source;

use super::*;
use crate::harness::Server;

impl Fixture {
    async fn observed(&self) -> Vec<Observation> {
        self.state.observations(self.table().await.uuid(), DateTime::UNIX_EPOCH..Utc::now(), 100).await.unwrap().0
    }

    fn import(&self, name: &str, content: impl AsRef<[u8]>, options: &[&str]) -> Json {
        std::fs::write(self.site.path().join(name), content).unwrap();
        self.site.json(&[&["workload", "import", name], options].concat())
    }
}

async fn small(toml: &str) -> Fixture {
    Fixture::new(toml, commits(1, 10, rows)).await
}

/// As `key = 7` or `key > ?`, in order.
fn filters(query: &Observation) -> String {
    let describe = |Filter { column, operator, literals, hidden }: &Filter| {
        format!("{} {} {}{}", column.name, json!(operator).as_str().unwrap(), literals.join(","), "?".repeat(*hidden))
    };
    let mut filters: Vec<_> = query.access.filters.iter().map(describe).collect();
    filters.sort();
    filters.join("; ")
}

async fn post(server: &Server, path: &str, body: String) -> u16 {
    reqwest::Client::new()
        .post(format!("http://{}/{path}", server.http))
        .body(body)
        .send()
        .await
        .unwrap()
        .status()
        .as_u16()
}

fn event(id: &str, sql: &str, source: &str) -> String {
    let metadata = json!({ "queryId": id, "query": sql, "queryState": "FINISHED" });
    let context = json!({ "catalog": "iceberg", "schema": "s", "source": source });
    json!({ "metadata": metadata, "context": context, "createTime": Utc::now() - TimeDelta::seconds(5), "endTime": Utc::now() }).to_string()
}

fn report(filter: Json) -> String {
    json!({ "report-type": "scan-report", "snapshot-id": 1, "filter": filter, "projected-field-ids": [1], "metrics": {} }).to_string()
}

const EVENTS: &str = "events/trino?iceberg=lake";
const REPORTS: &str = "iceberg/v1/namespaces/s/tables/t/metrics";

#[tokio::test]
async fn our_own_queries_keep_their_structure_and_the_keys_that_filters_arrive_by() {
    let fixture = small("").await;
    let server = fixture.site.serve().await;
    let client = server.connect().await;
    client.rows("SELECT id FROM s.t WHERE (key = 1 OR text = 'a') AND kind > 2 AND (id = 3 OR md5(text) = '')").await;
    client.rows("SELECT a.id FROM s.t a LEFT JOIN s.t b ON a.key = b.id WHERE a.kind = 1").await;
    server.stop().await;
    let observed = fixture.observed().await;
    assert_eq!(filters(&observed[0]), "key = 1; kind > 2; text = a");
    let either = Clause::Any(vec![Clause::Filter(0), Clause::Filter(1)]);
    assert_eq!(observed[0].access.structure, Some(Clause::All(vec![either, Clause::Filter(2)])));
    let reached: Vec<_> = observed[1..].iter().flat_map(|own| &own.access.reached_keys).map(|key| &*key.name).collect();
    assert_eq!(reached, ["id"]);
}

#[tokio::test]
async fn a_policy_keeps_literals_out_of_the_state_store() {
    let fixture = small("[policy]\nkeep_literals = false").await;
    let server = fixture.site.serve().await;
    let client = server.connect().await;
    client.rows("SELECT id FROM s.t WHERE text = 'secret' /* secret */").await;
    client.error("SELECT (text || 'secret')::int FROM s.t").await;
    assert_eq!(post(&server, EVENTS, event("q", "SELECT * FROM t WHERE text > 'secret'", "cli")).await, 204);
    server.stop().await;
    let (observed, queries) = (fixture.observed().await, fixture.state.recent_queries(10).await.unwrap());
    assert_eq!(observed.iter().map(filters).collect::<Vec<_>>(), ["text > ?", "text = ?", ""]);
    assert_eq!(
        (queries[0].sql.as_str(), queries[1].error.as_deref()),
        ("SELECT id FROM s.t WHERE text = ?", Some("22P02"))
    );
    assert!(!format!("{observed:?} {queries:?}").contains("secret"));
}

#[tokio::test]
async fn each_query_counts_once_and_a_malformed_one_is_counted_apart() {
    let fixture = small("").await;
    let server = fixture.site.serve().await;
    let on = |column: &str| json!({ "type": "eq", "term": column, "value": "(2-digit-int)" });
    let lookup = event("q1", "SELECT approx_distinct(id) FROM t WHERE key = 42", "cli");
    let posts = [
        (REPORTS, report(on("key")), 204),
        (EVENTS, lookup.clone(), 204),
        (EVENTS, lookup, 204),
        (REPORTS, report(on("key")), 204),
        (EVENTS, event("q2", "SELECT id FROM t WHERE id = 1", "tidegate"), 204),
        (EVENTS, event("q3", "SHOW CATALOGS", "cli"), 204),
        (EVENTS, "{".into(), 400),
        (EVENTS, json!({ "metadata": {} }).to_string(), 400),
        (REPORTS, json!({ "report-type": "scan-report" }).to_string(), 400),
        (
            REPORTS,
            report(
                json!({ "type": "not", "child": { "type": "or", "left": { "type": "lt", "term": "kind" }, "right": { "type": "not-in", "term": "text", "values": [1, 2] } } }),
            ),
            204,
        ),
    ];
    for (path, body, status) in posts {
        assert_eq!(post(&server, path, body.clone()).await, status, "{body}");
    }
    server.stop().await;
    let observed: Vec<_> = fixture.observed().await.iter().map(|own| (own.source, filters(own))).collect();
    assert_eq!(
        observed,
        [(Source::TrinoEvents, "key = 42".into()), (Source::ScanReports, "kind >= ?; text in ??".into())]
    );
    let sources = fixture.site.json(&["workload", "sources"]);
    let counts =
        |source: &str| json!([sources[source]["taken"], sources[source]["ignored"], sources[source]["malformed"]]);
    assert_eq!([counts("trino_events"), counts("scan_reports")], [json!([1, 3, 2]), json!([2, 1, 1])]);
}

#[tokio::test]
async fn events_need_a_login_and_count_only_for_tables_that_it_may_read() {
    let fixture = small("").await;
    let [reader, stranger] = [(); 2].map(|()| fixture.site.json(&["new-token"]));
    fixture.site.reconfigure(&format!(
        "[users.a]\ntokens = [{}]\nread = ['lake.s']\n[users.b]\ntokens = [{}]",
        reader["hash"], stranger["hash"]
    ));
    let server = fixture.site.serve().await;
    assert_eq!(post(&server, EVENTS, event("q0", "SELECT * FROM t", "cli")).await, 401);
    for (id, user) in [(1, reader), (2, stranger)] {
        let request = reqwest::Client::new()
            .post(format!("http://{}/{EVENTS}", server.http))
            .bearer_auth(user["token"].as_str().unwrap());
        request.body(event(&id.to_string(), &format!("SELECT * FROM t WHERE id = {id}"), "cli")).send().await.unwrap();
    }
    server.stop().await;
    assert_eq!(fixture.observed().await.iter().map(filters).collect::<Vec<_>>(), ["id = 1"]);
}

#[tokio::test]
async fn what_can_be_understood_of_another_dialect_counts() {
    let fixture = small("").await;
    let script = "
        -- Trino's and Spark's own functions, parameters, and writes.
        SELECT approx_percentile(id, 0.5) FROM iceberg.s.t AS e WHERE e.key BETWEEN 1 AND 5 AND regexp_position(text, 'a') > 1;
        SELECT `id` FROM s.t WHERE key > day_of_year(now()) AND text IN (?, ?) GROUP BY kind, id;
        INSERT INTO other.place SELECT transform(x, n -> n + 1) FROM t JOIN elsewhere.x.y y ON t.key = y.k WHERE y.name = 'a';
        WITH t AS (SELECT 1 AS id) SELECT arbitrary(id) FROM t;";
    let import = fixture.import("log.sql", script, &["--catalog", "iceberg=lake", "--schema", "s"]);
    assert_eq!(json!([import["taken"], import["ignored"], import["malformed"]]), json!([3, 1, 0]), "{import}");
    let observed = fixture.observed().await;
    assert_eq!(observed.iter().map(filters).collect::<Vec<_>>(), ["key <= 5; key >= 1", "key > ?; text in ??", ""]);
    assert_eq!((observed[1].access.grouping_keys.len(), observed[2].access.reached_keys[0].name.as_str()), (2, "key"));
}

#[tokio::test]
async fn a_log_is_read_however_it_was_saved_and_a_bad_line_spoils_only_itself() {
    let [first, second] = [1, 2].map(|id| format!("SELECT * FROM s.t WHERE text = 'é;{id}'"));
    let (json_lines, today) =
        (format!("{}\n{{oops\n\n{}\n", json!({ "sql": first }), json!({ "Query": second })), Utc::now().format("%F"));
    let csv = format!("Query Text;Start Time\r\n\"{first}\";{today} 00:00\r\nx;yesterday\r\n\"{second}\";\r\n");
    let utf16: Vec<u8> = format!("\u{feff}{json_lines}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let logs: [(&str, Vec<u8>, u64); 9] = [
        ("a.jsonl", json_lines.clone().into(), 2),
        ("b.log", utf16, 2),
        ("c.json", format!("[{},7,{}]", json!({ "sql": first }), json!({ "sql": second })).into(), 2),
        ("cut.json", format!("[{},\n{},{{\"sql\": \"S", json!({ "sql": first }), json!({ "sql": second })).into(), 3),
        ("noisy.jsonl", format!("[INFO] start\n{}", json_lines.replace("{oops", "")).into(), 1),
        ("d.csv", format!("\u{feff}Last week;\r\n{}", csv.replace("yesterday", "46384.5")).into(), 4),
        ("e.txt", csv.chars().map(|c| c as u8).collect(), 3),
        ("f.sql", format!("{first};\r\nSELECT 'open FROM;\r\n{}", second.replace(" WHERE", "\r\nWHERE")).into(), 2),
        ("g.txt", format!("{first}\nSELECT FROM WHERE 1 +\n{second}\n").into(), 2),
    ];
    for (name, content, bad_line) in logs {
        let fixture = small("").await;
        let import = fixture.import(name, &content, &[]);
        assert_eq!(json!([import["taken"], import["malformed"]]), json!([2, 1]), "{import}");
        assert!(import["problems"][0].as_str().unwrap().starts_with(&format!("{name}:{bad_line}: ")), "{import}");
        assert_eq!(fixture.observed().await.iter().map(filters).collect::<Vec<_>>(), ["text = é;1", "text = é;2"]);
        assert_eq!(fixture.import(name, &content, &[])["taken"], 0);
    }
}

#[tokio::test]
async fn exports_that_overlap_count_each_record_once() {
    let (fixture, at) = (small("").await, Utc::now());
    let log = |ids: &[i32]| -> String {
        ids.iter()
            .map(|id| format!("{}\n", json!({ "at": at, "sql": format!("SELECT * FROM s.t WHERE id = {id}") })))
            .collect()
    };
    assert_eq!(fixture.import("monday.jsonl", log(&[1, 2, 2]), &[])["taken"], 3);
    assert_eq!(fixture.import("tuesday.jsonl", log(&[2, 2, 3]), &[])["taken"], 1);
    let import = fixture.import("bad.sql", "SELECT 1 FROM s.t;\nSELECT id FROM s.t WHERE 1 = 1 'secret';", &[]);
    assert_eq!(import["problems"], json!(["bad.sql:2: cannot read the SQL at its line 1, column 32"]));
}
