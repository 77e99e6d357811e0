//! Plans that are kept from one query for the next.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};
use tokio_postgres::types::Type;

use super::fixture::{latest, start, start_empty};
use crate::harness::{Client, Server};

const TABLE: &str = "CREATE TABLE t AS SELECT n, n::bigint AS b, (n % 7)::smallint AS s, (n / 4.0)::numeric(15, 2) AS d, \
    (n - 3) / 2.0::float8 AS f, nullif('v' || n % 5, 'v4') AS v, DATE '2020-01-01' + n AS day, \
    TIMESTAMPTZ '2020-01-01 00:00Z' + n * INTERVAL '7 hours' AS at FROM generate_series(0, 40) n";

async fn hits(server: &Server) -> u64 {
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let text = client.get(format!("http://{}/metrics", server.http)).send().await.unwrap().text().await.unwrap();
    let count = text.lines().find_map(|line| line.strip_prefix("tidegate_plan_cache_lookups_total{result=\"hit\"} "));
    count.map_or(0, |count| count.parse().unwrap())
}

/// The rows or the error, and the files that were left to scan.
async fn outcome(client: &Client, sql: &str) -> Vec<String> {
    match client.simple_query(sql).await {
        Ok(_) => [vec![latest(client, "files, bytes").await], client.rows(sql).await].concat(),
        Err(_) => vec![format!("{:?}", client.error(sql).await)],
    }
}

/// Fills each `#` with a number, each `@` with a date and each `~` with a text.
fn fill(shape: &str, random: &mut StdRng) -> String {
    let piece = |c: char| match (c, random.random_range(0..12), random.random_range(0..12)) {
        ('#', 0, _) => "5000000000".to_owned(),
        ('#', 1, n) => format!("{n}.255"),
        ('#', 2, n) => format!("'{n}'"),
        ('#', _, n) => n.to_string(),
        ('@', _, n) => format!("'2020-01-{n:02}'"),
        ('~', 0, _) => "'it''s $1'".to_owned(),
        ('~', _, n) => format!("'v{}'", n % 6),
        _ => c.to_string(),
    };
    shape.chars().map(piece).collect()
}

#[tokio::test]
async fn a_template_answers_as_a_fresh_plan_does() {
    let (_site, server, client) = start_empty("").await;
    let (_plain_site, plain_server, plain) = start_empty("[cache]\nresults = '0B'\nplans = '0B'").await;
    for client in [&client, &plain] {
        client.run(TABLE).await;
        client.run("INSERT INTO t SELECT * FROM t WHERE n < 4; SET TIME ZONE 'Asia/Tokyo'").await;
    }
    let mut random = StdRng::seed_from_u64(10);
    for (shape, is_kept) in [
        ("SELECT n, v FROM t WHERE b = # ORDER BY 1", true),
        ("SELECT count(*) FROM t WHERE d BETWEEN # AND 9 AND v <> ~", true),
        ("SELECT v, sum(d) FROM t WHERE day >= DATE @ AND at < @ GROUP BY v ORDER BY v", true),
        ("SELECT count(*) FROM t WHERE v IN ('v1', 'a', 'b', 'c') OR b > #", true),
        ("SELECT count(*) FROM t WHERE (n = # OR n = 1) AND (n = # OR n = 2) AND v IN (~, ~, 'v1', 'v2')", false),
        ("SELECT count(*) FROM t x JOIN t y USING (n) WHERE x.n > # AND y.v = ~", true),
        (
            "WITH w AS (SELECT * FROM t WHERE n < #) SELECT count(*) FROM w WHERE b IN (SELECT b FROM w WHERE v = ~)",
            true,
        ),
        ("SELECT count(*) FROM t WHERE n = # AND n = #", false),
        ("SELECT count(*) FROM t WHERE f = # OR s >= #", false),
        ("SELECT n = #, (SELECT max(n) FROM t WHERE n < #) FROM t WHERE # = # ORDER BY n LIMIT 3", false),
    ] {
        let before = hits(&server).await;
        for sql in (0..16).map(|_| fill(shape, &mut random)) {
            assert_eq!(outcome(&client, &sql).await, outcome(&plain, &sql).await, "{sql}");
        }
        // The harness's own queries read a view, and so have no template.
        assert!(!is_kept || hits(&server).await > before + 8, "{shape}");
    }
    assert_eq!(hits(&plain_server).await, 0);
}

#[tokio::test]
async fn parameters_fill_slots_and_others_are_part_of_the_template() {
    let (_site, server, client) = start("").await;
    let statement = client.prepare("SELECT n + $1 FROM s.t WHERE n >= $2 ORDER BY n LIMIT $3").await.unwrap();
    for (added, least, limit) in
        [(0, Some(1), 2), (0, Some(2), 2), (0, Some(3), 2), (10, Some(3), 2), (0, Some(3), 1), (0, None, 2)]
    {
        let rows = client.query(&statement, &[&added, &least, &(limit as i64)]).await.unwrap();
        let expected: Vec<i32> = (least.unwrap_or(7)..7).take(limit).map(|n| n + added).collect();
        assert_eq!(rows.iter().map(|row| row.get(0)).collect::<Vec<i32>>(), expected);
    }
    assert_eq!(hits(&server).await, 1);
}

#[tokio::test]
async fn a_query_that_keeps_coming_follows_its_table() {
    for results in ["0B", "1MiB"] {
        let (_site, _server, client) = start(&format!("[cache]\nresults = '{results}'")).await;
        client.run("SET search_path = public, s").await;
        for (change, expected) in [
            ("SELECT 1", "20"),
            ("INSERT INTO s.t VALUES (100)", "120"),
            ("BEGIN; INSERT INTO s.t VALUES (1000)", "1120"),
            ("ROLLBACK", "120"),
            ("ALTER TABLE s.t RENAME COLUMN n TO m; ALTER TABLE s.t ADD COLUMN n int", "NULL"),
            ("DROP TABLE s.t; CREATE TABLE s.t AS SELECT 1.5 AS n", "1.5"),
            ("CREATE TABLE public.t AS SELECT 2.5 AS n", "2.5"),
        ] {
            client.run(change).await;
            for _ in 0..5 {
                assert_eq!(client.rows("SELECT sum(n) FROM t WHERE n > 1").await, [expected], "after {change}");
            }
        }
        client.run("DROP TABLE public.t, s.t").await;
        assert_eq!(client.error("SELECT sum(n) FROM t WHERE n > 1").await.0, "42P01");
    }
}

#[tokio::test]
async fn constants_are_kept_only_for_the_same_session_values() {
    let (_site, server, client) = start_empty("").await;
    let (ada, mut varying) = (server.connect_with("user=ada").await, std::collections::BTreeSet::new());
    for (zone, hour) in [("UTC", "00"), ("Asia/Tokyo", "09")] {
        client.run(&format!("SET TIME ZONE '{zone}'")).await;
        for _ in 0..5 {
            let shown = client.rows("SELECT to_char(TIMESTAMPTZ '2020-01-01 00:00Z', 'HH24')").await;
            assert_eq!(shown, [hour]);
            assert_ne!(client.rows("SELECT current_user").await, ada.rows("SELECT current_user").await);
            varying.extend([client.rows("SELECT now()").await, client.rows("SELECT random()").await]);
        }
    }
    assert_eq!(varying.len(), 20);
    let midnight = std::time::SystemTime::UNIX_EPOCH;
    for (sent_as, shown) in [(Type::TIMESTAMP, "1970-01-01 00:00:00"), (Type::TIMESTAMPTZ, "1970-01-01 09:00:00+09")] {
        let statement = client.prepare_typed("SELECT $1::text", &[sent_as]).await.unwrap();
        for _ in 0..5 {
            assert_eq!(client.query_one(&statement, &[&midnight]).await.unwrap().get::<_, &str>(0), shown);
        }
    }
    assert_eq!(client.rows("SELECT count(*) FROM tidegate.queries WHERE sql = 'SELECT current_user'").await, ["20"]);
}
