//! Statements, limits and refusals. Queries' answers are in `one_answer`.

use crate::harness::Site;

#[tokio::test]
async fn what_is_unsupported_is_refused_by_name() {
    let site = Site::new("");
    let server = site.serve().await;
    let client = server.connect().await;
    client.run("create table t (a int)").await;
    let cases = [
        ("select * from t tablesample system (1)", "TABLESAMPLE"),
        ("select a into u from t", "SELECT INTO"),
        ("select '{}'::jsonb", "jsonb"),
        ("select a from t where a = (select max(t.a) from t u)", "outer columns"),
        ("select (select 1 from t u full join t v on u.a = t.a) from t", "FULL JOIN"),
        ("select * from t x left join t y on exists (select 1 from t where a = x.a + y.a)", "both sides"),
        ("select lag(a, a) over () from t", "lag"),
        ("select 'a' ~ 'a(?=b)'", "lookahead"),
        ("select regexp_replace('ab', 'a|ab', '')", "alternative"),
        ("select array_remove(array[1], 1)", "array_remove"),
        ("select interval '1-2' year to month", "interval"),
        ("select 'NaN'::float8::numeric", "NaN"),
        ("select array_dims(array[1])", "array_dims"),
        ("insert into t values (1) returning a", "RETURNING"),
        ("create table u (a int primary key)", "PRIMARY KEY"),
        ("create table u (a jsonb)", "jsonb"),
        ("create temporary table u (a int)", "TEMPORARY"),
        ("create table u with (partitioning = 'k') as select '00000000000000000000000000000001'::uuid as k", "uuid"),
        ("begin isolation level serializable", "SERIALIZABLE"),
        ("set intervalstyle = 'iso_8601'", "IntervalStyle"),
    ];
    for (sql, name) in cases {
        let (code, message) = client.error(sql).await;
        assert!(code == "0A000" && message.contains(name), "{sql}: {code} {message}");
    }
}

#[tokio::test]
async fn parameters_may_stand_where_a_constant_must() {
    let site = Site::new("");
    let server = site.serve().await;
    let client = server.connect().await;
    client.run("create table t as select 2 as a, 'Ab' as s, 1.255 as n, timestamp '2024-05-06 07:08' as at").await;
    let sql = "select concat_ws(' ', date_trunc($1, at), at at time zone $2, round(n, $3), substr(s, $3), s ilike $4, \
        lag(a, $3, $3) over (), a = any ($5), at + $3 * interval '1 day') from t";
    let row = client.query_one(sql, &[&"month", &"Asia/Tokyo", &2i32, &"a%", &vec![1i32, 2]]).await.unwrap();
    assert_eq!(row.get::<_, &str>(0), "2024-05-01 00:00:00 2024-05-05 22:08:00+00 1.26 b t 2 t 2024-05-08 07:08:00");
}

#[tokio::test]
async fn long_chains_work_up_to_the_limit_and_are_refused_past_it() {
    let site = Site::new("");
    let server = site.serve().await;
    let client = server.connect().await;
    client.run("create table t as select 7 as a").await;
    let chain = |term: &str, joint: &str, count: usize| {
        (0..count).map(|n| term.replace('#', &n.to_string())).collect::<Vec<_>>().join(joint)
    };
    assert_eq!(client.rows(&format!("select a from t where {}", chain("a = #", " or ", 300))).await, ["7"]);
    assert_eq!(client.rows(&format!("select a from t where a in ({})", chain("#", ", ", 5000))).await, ["7"]);
    let branches = chain("when a = # then #", " ", 600);
    assert_eq!(client.rows(&format!("select case {branches} end from t")).await, ["7"]);
    for (term, joint, last, answer) in
        [("a = #", " or ", "null", "t"), ("a < #", " or ", "a = 0", "t"), ("a <> 1#", " and ", "a = 0", "f")]
    {
        let terms = chain(term, joint, 100);
        assert_eq!(client.rows(&format!("select {terms}{joint}{last} from t")).await, [answer]);
    }
    let guarded = format!("a <> 7 and {} and 1 / (a - 7) > 0", chain("a <> 1#", " and ", 100));
    assert_eq!(client.rows(&format!("select count(*) from t where {guarded}")).await, ["0"]);
    for unknown in ["money(2)", "money(2)[]", "pg_catalog.text(1, 2)"] {
        assert_eq!(client.error(&format!("select a::{unknown} from t")).await.0, "0A000");
    }
    let nested = format!("select {}a::text{} from t", "replace(".repeat(40), ", '7', '8')".repeat(40));
    assert_eq!(client.rows(&nested).await, ["8"]);
    for sql in [
        format!("select {}", chain("#", " + ", 50_000)),
        format!("select {}", chain("case when true then # end", " + ", 50_000)),
        format!("select {} from t", chain("t.when", " + ", 50_000)),
        format!("select {}", chain("select", " or ", 50_000)),
        format!("select 1::int{}", "[]".repeat(50_000)),
        chain("select #, 1", " union ", 50_000),
        format!("select {}a::float8{} from t", "nullif(".repeat(40), ", 1)".repeat(40)),
        format!("select {}1{}", "(".repeat(1000), ")".repeat(1000)),
    ] {
        assert_eq!(client.error(&sql).await.0, "54001");
    }
}

#[tokio::test]
async fn schemas_and_tables_are_created_and_dropped() {
    let site = Site::new("");
    let server = site.serve().await;
    let client = server.connect().await;
    let files = || {
        std::process::Command::new("find").arg(site.path()).args(["-name", "*.parquet"]).output().unwrap().stdout.len()
    };
    client.run(r#"create schema s; create table s."../Odd name" with (partitioning = '"A b"') as select 1 as "A b"; set search_path = s"#).await;
    assert_eq!(client.rows(r#"select "A b" from "../Odd name""#).await, ["1"]);
    client.run(r#"create table if not exists "../Odd name" as select 2"#).await;
    assert_eq!(client.error("drop schema s").await.0, "2BP01");
    assert_eq!(client.error("create table s.failed as select 1 / (\"A b\" - 1) from \"../Odd name\"").await.0, "22012");
    assert_eq!(client.error("select * from s.failed").await.0, "42P01");

    let with_one_table = files();
    client.run("create table purged as select 1 as a; drop table purged purge").await;
    client.run(r#"drop table lake.s."../Odd name"; drop table if exists gone; drop schema s"#).await;
    assert!(with_one_table > 0 && files() == with_one_table, "only PURGE deletes files");
}

#[tokio::test]
async fn default_values_inserts_one_row() {
    let site = Site::new("");
    let server = site.serve().await;
    let client = server.connect().await;
    client.run("create table t (a int, b text); create table required (a int, b text not null)").await;
    assert_eq!(client.execute("insert into t default values", &[]).await.unwrap(), 1);
    assert_eq!(client.rows("select count(*), count(a), count(b) from t").await, ["1|0|0"]);
    assert_eq!(client.error("insert into required default values").await.0, "23502");
}

#[tokio::test]
async fn a_block_refuses_ddl_and_its_rollback_undoes_settings() {
    let site = Site::new("");
    let server = site.serve().await;
    let client = server.connect().await;
    client.run("create table t (a int)").await;
    client.run("begin; set application_name = 'inside'").await;
    assert_eq!(client.error("drop table t").await.0, "0A000");
    assert_eq!(client.error("select 1").await.0, "25P02");
    client.run("commit").await;
    assert_eq!(client.rows("show application_name").await, [""]);
    client.run("begin; set application_name = 'kept'; set local search_path = x; commit").await;
    assert_eq!(client.rows("show application_name").await, ["kept"]);
    assert_eq!(client.rows("select count(*) from t").await, ["0"]);
}

#[tokio::test]
async fn telemetry_follows_columns_through_aliases_and_survives_a_restart() {
    let site = Site::new("");
    let server = site.serve().await;
    let client = server.connect_with("application_name=reports").await;
    client
        .run("create table o (id int, customer int, day date, note text); create table c (id int, region text)")
        .await;
    client.run("insert into o values (1, 1, '2024-03-01', ''); insert into o values (2, 1, '2020-01-01', ''); insert into c values (1, 'eu')").await;
    let sql = "with recent as (select customer as who, day as d from o) \
        select region, count(*) from recent join c on who = c.id where d >= $1 and region in ('eu', 'us', 'a', 'b') group by 1";
    client.query(sql, &[&chrono::NaiveDate::from_ymd_opt(2024, 1, 1).unwrap()]).await.unwrap();
    client.run("select id from o where id in (1, 2); SELECT  id FROM o WHERE id IN (-3); select day from o where id in (1)").await;
    server.stop().await;

    let records = site.state().await.recent_queries(4).await.unwrap();
    let [report, first, same_shape, other] = &records[..] else { panic!("{records:?}") };
    assert_eq!(
        (report.application.as_str(), report.group.as_str(), report.engine.as_str(), report.rows),
        ("reports", "default", "datafusion", 1)
    );
    let [orders, customers] = &report.tables[..] else { panic!("{report:?}") };
    let names =
        |columns: &[tidegate_model::Column]| columns.iter().map(|column| column.name.clone()).collect::<Vec<_>>();
    assert_eq!(
        serde_json::to_value(&orders.filters).unwrap(),
        serde_json::json!([{ "column": { "field_id": 3, "name": "day" }, "operator": ">=", "literals": ["2024-01-01"] }])
    );
    assert_eq!(
        (orders.scanned.files, names(&orders.join_keys), names(&orders.projected)),
        (1, vec!["customer".into()], vec!["customer".into(), "day".into()])
    );
    assert_eq!(
        (names(&customers.grouping_keys), &customers.filters[0].literals[1]),
        (vec!["region".into()], &"us".to_owned())
    );
    assert!(first.fingerprint == same_shape.fingerprint && first.fingerprint != other.fingerprint);

    let restarted = site.serve().await;
    assert_eq!(
        restarted.connect().await.rows("select count(*) from tidegate.queries where sql like 'with recent%'").await,
        ["1"]
    );
}

#[tokio::test]
async fn a_join_of_any_kind_can_be_stopped() {
    let site = Site::new("");
    let server = site.serve().await;
    let client = server.connect().await;
    client.run("create table t as select n, n % 2 as parity from generate_series(1, 300000) n").await;
    client.run("set statement_timeout = 300").await;
    for from in ["t a join t b on a.n + b.n < 0", "t a cross join t b", "t a join t b using (parity)"] {
        let sql = format!("select max(a.n - b.n) from {from}");
        let stopped = tokio::time::timeout(std::time::Duration::from_secs(60), client.error(&sql)).await;
        assert_eq!(stopped.expect(from).0, "57014", "{from}");
    }
    client.run("reset statement_timeout").await;
    assert_eq!(
        client.rows("select count(*) from t a join t b on a.n < b.n where a.n < 3 and b.n < 1001").await,
        ["1997"]
    );
}
