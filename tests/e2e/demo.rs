//! `tidegate demo`, from an empty folder to a lake that is being served.

use std::process::{Command, Stdio};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::commands::assert_fails;
use crate::harness::{Client, Site};

#[tokio::test]
async fn the_demo_mends_its_lake_and_keeps_serving() {
    let site = Site::new("");
    let mut command = tokio::process::Command::from(site.command(&["demo", "--json", "--dir", "my demo"]));
    let mut demo = command.stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut stdout = BufReader::new(demo.stdout.take().unwrap());
    let mut text = String::new();
    while !text.ends_with("\n}\n") {
        assert_ne!(stdout.read_line(&mut text).await.unwrap(), 0, "the demo ended without a report");
    }
    let report: Value = serde_json::from_str(&text).unwrap();

    let has_duckdb = report["engines"].as_array().unwrap().contains(&"duckdb".into());
    assert!(has_duckdb || std::env::var_os("TIDEGATE_LIBDUCKDB").is_none());
    assert_eq!(report["tables"].as_array().unwrap().len(), 3);
    for table in report["tables"].as_array().unwrap() {
        let (before, after) = (&table["before"], &table["after"]);
        assert!(before["health"] == "critical" && after["health"] == "healthy", "{table}");
        assert!(after["bytes_scanned"].as_u64().unwrap() * 5 < before["bytes_scanned"].as_u64().unwrap(), "{table}");
        assert_eq!(before["engines"], serde_json::json!(["datafusion"]));
        assert_eq!(after["engines"], serde_json::json!([if has_duckdb { "duckdb" } else { "datafusion" }]));
    }

    let client = Client::connect(report["listen"]["postgres"].as_str().unwrap().parse().unwrap(), "").await.unwrap();
    assert_eq!(client.rows("SELECT count(*) FROM tpch.nation").await, ["25"]);
    kill_process(Pid::from_raw(demo.id().unwrap() as i32).unwrap(), Signal::INT).unwrap();
    assert!(demo.wait().await.unwrap().success());

    let mut tables = Command::new(crate::harness::binary());
    let tables = tables.args(["tables", "--config", report["config"].as_str().unwrap()]).output().unwrap();
    assert_eq!(String::from_utf8(tables.stdout).unwrap().matches("Healthy").count(), 9);
}

#[test]
fn the_demo_overwrites_nothing() {
    let site = Site::new("");
    let config = std::fs::read(site.config_path()).unwrap();
    assert_fails(&site.run(&["demo", "--dir", "."]), 2, "already holds tidegate.toml");
    assert_eq!(std::fs::read(site.config_path()).unwrap(), config);
    assert_eq!(std::fs::read_dir(site.path()).unwrap().count(), 1);
}
