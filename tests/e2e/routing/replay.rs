//! `tidegate route --replay`

use serde_json::json;

use super::fixture::{ALL_FILES, ONE_FILE, start};
use crate::commands::assert_fails;

const ENGINES: &str = "
    [engines.dear]
    type = 'datafusion'
    price_per_tib = 1099511627776
    [engines.free]
    type = 'datafusion'
    max_files = 1
";

#[tokio::test]
async fn it_shows_what_would_move_and_the_change_in_cost() {
    let (site, server, client) = start(&format!("{ENGINES}[groups.default]\nengines = ['dear']")).await;
    for sql in [ONE_FILE, ONE_FILE, ALL_FILES, "SELECT 1 FROM s.t JOIN s.other USING (n)"] {
        client.run(sql).await;
    }
    let saved = "SELECT sum(bytes) FROM tidegate.queries WHERE engine = 'dear' AND (files = 1 OR shape = 'join')";
    let saved: f64 = client.rows(saved).await[0].parse().unwrap();
    server.stop().await;

    let current = std::fs::read_to_string(site.config_path()).unwrap();
    let rules = "\n[[rules]]\nwhen = { shape = 'join' }\nreject = 'No joins.'\n[[rules]]\nwhen = { statement = 'select' }\ngroup = 'reads'\n";
    let proposal = format!("{current}[groups.reads]\nengines = ['dear', 'free']{rules}");
    std::fs::write(site.path().join("proposal.toml"), &proposal).unwrap();
    let arguments = ["route", "--replay", "proposal.toml", "--limit", "5"];
    let replay = site.json(&arguments);
    assert_eq!(
        (&replay["queries"], &replay["moved"], &replay["skipped"]),
        (&json!(4), &json!(4), &json!(1)),
        "{replay}"
    );
    assert!((replay["cost_change"].as_f64().unwrap() + saved).abs() < 1e-6, "{replay}");
    let moves: Vec<_> = replay["moves"].as_array().unwrap().iter().map(|it| json!([it["queries"], it["to"]])).collect();
    assert_eq!(
        json!(moves),
        json!([
            [2, { "group": "reads", "engine": "free" }],
            [1, { "group": null, "engine": null }],
            [1, { "group": "reads", "engine": "dear" }],
        ])
    );
    let text = String::from_utf8(site.run(&arguments).stdout).unwrap();
    assert!(text.contains("reads/free") && text.contains("rejected") && text.contains("4 of 4 statements"), "{text}");

    assert_eq!(site.json(&["route", "--replay", "--limit", "5"])["moved"], 0);
    std::fs::write(site.config_path(), proposal).unwrap();
    assert_eq!(site.json(&["route", "--replay", "--limit", "5"]), replay);
    std::fs::write(site.config_path(), current.replace("['dear']", "['free', 'dear']\nstrategy = 'throughput'"))
        .unwrap();
    assert_eq!(site.json(&["route", "--replay", "--limit", "5"])["moved"], 0);
    assert_fails(&site.run(&["route", "--replay", "missing.toml"]), 2, "missing.toml");
}

#[tokio::test]
#[ignore = "needs libduckdb"]
async fn it_moves_nothing_to_an_engine_that_would_decline() {
    let (site, server, client) = start("").await;
    client.run(ALL_FILES).await;
    server.stop().await;
    let engines = "[engines.duckdb]\ntype = 'duckdb'\n[engines.datafusion]\ntype = 'datafusion'";
    site.reconfigure(&format!("{engines}\n[groups.default]\nengines = ['duckdb', 'datafusion']"));
    // The others are the writes that made the tables.
    let replay = site.json(&["route", "--replay"]);
    assert_eq!((&replay["queries"], &replay["moved"]), (&json!(8), &json!(1)), "{replay}");
    assert_eq!(replay["moves"][0]["example"], ALL_FILES);
}
