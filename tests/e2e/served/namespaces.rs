//! The endpoints for namespaces.

use serde_json::json;

use super::api::{Api, creation};
use crate::harness::Site;

#[tokio::test]
async fn namespaces_nest_page_and_keep_properties() {
    let site = Site::new("");
    tour(&Api::start(&site).await).await;
}

/// Needs an empty catalog.
pub async fn tour(api: &Api) {
    for levels in [json!(["a", "x y+/é"]), json!(["a", "Z"]), json!(["a", "b", "c"]), json!(["d"])] {
        api.post("namespaces", json!({ "namespace": levels, "properties": { "k": "1", "old": "1" } })).await.ok();
    }
    api.post("namespaces", json!({ "namespace": ["d"] })).await.fails(409, "AlreadyExistsException");
    assert_eq!(api.get("namespaces?pageSize=1").await.ok()["namespaces"], json!([["a"], ["d"]]));
    assert_eq!(api.get("namespaces?parent=a%1Fb").await.ok()["namespaces"], json!([["a", "b", "c"]]));
    api.get("namespaces?parent=absent").await.fails(404, "NoSuchNamespaceException");

    let first = api.get("namespaces?parent=a&pageSize=2&pageToken=").await.ok();
    assert_eq!(first["namespaces"], json!([["a", "Z"], ["a", "b"]]));
    api.delete("namespaces/a%1FZ").await.ok();
    let token = first["next-page-token"].as_str().unwrap();
    let last = api.get(&format!("namespaces?parent=a&pageSize=2&pageToken={token}")).await.ok();
    assert_eq!(last, json!({ "namespaces": [["a", "x y+/é"]], "next-page-token": null }));
    for (path, status) in [("a%1Fx%20y%2B%2F%C3%A9", 204), ("a%1Fx+y%2B%2F%C3%A9", 204), ("a", 204), ("a%1FZ", 404)] {
        assert_eq!(api.head(&format!("namespaces/{path}")).await, status, "{path}");
    }

    let change = async |body| api.post("namespaces/d/properties", body).await;
    let changed = change(json!({ "removals": ["old", "never"], "updates": { "k": "2" } })).await.ok();
    assert_eq!(changed, json!({ "updated": ["k"], "removed": ["old"], "missing": ["never"] }));
    change(json!({ "removals": ["k"], "updates": { "k": "3" } })).await.fails(422, "UnprocessableEntityException");
    let loaded = api.get("namespaces/d").await.ok();
    let location = loaded["properties"]["location"].as_str().unwrap();
    assert!(location.ends_with("/warehouse/d"), "{location}");
    assert_eq!(loaded, json!({ "namespace": ["d"], "properties": { "k": "2", "location": location } }));
    change(json!({ "removals": ["k", "exists"] })).await.ok();

    api.post("namespaces/d/tables", creation("t")).await.ok();
    api.post("namespaces/d/tables", creation("u")).await.ok();
    let rename = |to| json!({ "source": { "namespace": ["d"], "name": "t" }, "destination": to });
    let onto_sibling = rename(json!({ "namespace": ["d"], "name": "u" }));
    api.post("tables/rename", onto_sibling).await.fails(409, "AlreadyExistsException");
    let into_nothing = rename(json!({ "namespace": ["absent"], "name": "t" }));
    api.post("tables/rename", into_nothing).await.fails(404, "NoSuchNamespaceException");
    for path in ["namespaces/a", "namespaces/d"] {
        api.delete(path).await.fails(409, "NamespaceNotEmptyException");
    }
    api.post("tables/rename", rename(json!({ "namespace": ["a", "b"], "name": "v" }))).await.ok();
    assert_eq!(api.head("namespaces/a%1Fb/tables/v").await, 204);
    api.delete("namespaces/d/tables/u").await.ok();
    api.delete("namespaces/d").await.ok();
    api.delete("namespaces/d").await.fails(404, "NoSuchNamespaceException");
}
