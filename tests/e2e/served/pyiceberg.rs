//! PyIceberg as a client of the served catalog.

use futures::future::join_all;
use serde_json::json;

use super::api::Api;
use crate::harness::Site;
use crate::interop::python;

const APPENDS: usize = 5;

#[tokio::test]
#[ignore = "needs Python"]
async fn pyiceberg_tours_the_endpoints() {
    let site = Site::new("");
    let api = Api::start(&site).await;
    python(&site, "served_catalog.py", &["tour", &api.url()]).await;
    assert_eq!(api.server.connect().await.rows("SELECT id, note FROM shop.staged").await, ["1|staged"]);
}

#[tokio::test]
#[ignore = "needs Python"]
async fn eight_pyiceberg_writers_lose_no_acknowledged_commit() {
    let site = Site::new("");
    let api = Api::with_table(&site, 2).await;
    append_at_once(&site, &api, &vec![api.url(); 8]).await;
}

/// Runs a writer process for each catalog URI, all on the empty table `s.t`.
pub async fn append_at_once(site: &Site, api: &Api, uris: &[String]) {
    // PyIceberg's own retries would hide the conflicts.
    api.update(json!([{ "action": "set-properties", "updates": { "commit.retry.num-retries": "0" } }])).await.ok();
    let write = async |(writer, uri): (usize, &String)| {
        let numbers = [writer, uris.len(), APPENDS].map(|number| number.to_string());
        python(site, "served_catalog.py", &["append", uri, &numbers[0], &numbers[1], &numbers[2]]).await
    };
    let reports = join_all(uris.iter().enumerate().map(write)).await.concat();
    let mut acknowledged: Vec<_> = reports.lines().filter_map(|line| line.strip_prefix("committed ")).collect();
    acknowledged.sort_by_key(|id| id.parse::<u32>().unwrap());
    assert_eq!(acknowledged.len(), uris.len() * APPENDS);
    assert!(reports.contains("conflict"), "the writers never met");
    assert_eq!(api.server.connect().await.rows("SELECT id FROM s.t ORDER BY id").await, acknowledged);
    let seen = python(site, "served_catalog.py", &["read", &uris[0]]).await;
    assert_eq!(seen.lines().collect::<Vec<_>>(), acknowledged);
}
