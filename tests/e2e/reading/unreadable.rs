//! A table that cannot be read is listed with its reason, fails naming itself and the cause, and harms no other.

use std::io::Write;

use iceberg::spec::{DataContentType, DataFileFormat};
use serde_json::{Value, json};

use super::author::{Author, batch, longs};

const SETUP: &str = "create table t (id bigint); insert into t values (1), (3); create table other as select 2 as id";

fn local(location: &str) -> &str {
    location.trim_start_matches("file://")
}

/// Asks a new server, which has nothing cached.
async fn assert_unreadable(t: &Author, cause: &str, is_in_listing: bool) {
    let server = t.site.serve().await;
    let client = server.connect().await;
    let (_, message) = client.error("select * from t").await;
    assert!(message.contains("lake.public.t") && message.contains(cause), "{cause}: {message}");
    assert_eq!(client.rows("select * from other").await, ["2"]);
    let listed = client.rows("select name, error from tidegate.tables order by name").await;
    assert!(listed[0] == "lake.public.other|NULL" && listed[1].contains(cause) == is_in_listing, "{listed:?}");
    let listed = t.site.json(&["tables"]).to_string();
    assert!(listed.contains("lake.public.t") && listed.contains(cause) == is_in_listing, "{listed}");
}

#[tokio::test]
async fn other_file_formats_and_encrypted_files_are_refused() {
    for (format, key, cause) in [
        (DataFileFormat::Orc, None, "ORC"),
        (DataFileFormat::Avro, None, "Avro"),
        (DataFileFormat::Parquet, Some(vec![1]), "encryption"),
    ] {
        let t = Author::start(SETUP).await;
        let mut file = t.file(DataContentType::Data, &batch(vec![(1, longs([2]))]));
        t.commit(vec![file.file_format(format).key_metadata(key).build().unwrap()]).await;
        assert_unreadable(&t, cause, true).await;
    }
}

#[tokio::test]
async fn unknown_versions_and_types_are_named_and_gzip_is_read() {
    let t = Author::start(SETUP).await;
    let path = local(t.table().await.loaded.metadata_location.as_ref().unwrap()).to_owned();
    let original: Value = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    for (pointer, value, cause) in [
        ("/format-version", json!(4), "format version 4"),
        ("/schemas/0/fields/0/type", json!("geometry"), "the type geometry"),
        ("/schemas/0/fields/0/type", json!("variant"), "variant"),
        ("/current-schema-id", json!("x"), "not valid Iceberg table metadata"),
    ] {
        let mut changed = original.clone();
        *changed.pointer_mut(pointer).unwrap() = value;
        std::fs::write(&path, changed.to_string()).unwrap();
        assert_unreadable(&t, cause, true).await;
    }
    let mut zipped = flate2::write::GzEncoder::new(std::fs::File::create(&path).unwrap(), Default::default());
    zipped.write_all(original.to_string().as_bytes()).unwrap();
    zipped.finish().unwrap();
    assert_eq!(t.site.serve().await.connect().await.rows("select * from t").await, ["1", "3"]);
}

#[tokio::test]
async fn missing_and_damaged_files_are_named() {
    let t = Author::start(SETUP).await;
    let (version, data) = (t.table().await.current(), t.data_files().await.remove(0));
    let manifest = version.manifest_list().await.unwrap()[0].manifest_path.clone();
    // A listing reads metadata only, so it cannot see the state of a data file.
    for (location, is_metadata) in
        [(version.snapshot.as_ref().unwrap().manifest_list(), true), (&manifest, true), (&data.path, false)]
    {
        let (path, whole) = (local(location), std::fs::read(local(location)).unwrap());
        let name = path.rsplit('/').next().unwrap();
        let header_zeroed = [&[0; 40], &whole[40..]].concat();
        for damaged in [&whole[..whole.len() - 20], &header_zeroed, &[]] {
            std::fs::write(path, damaged).unwrap();
            let has_footer = !is_metadata && damaged.len() == whole.len();
            assert_unreadable(&t, if has_footer { "a data file is damaged" } else { name }, is_metadata).await;
        }
        std::fs::remove_file(path).unwrap();
        assert_unreadable(&t, &format!("{name} is missing"), is_metadata).await;
        std::fs::write(path, whole).unwrap();
    }
}

#[tokio::test]
async fn a_manifest_list_that_lost_its_last_block_is_not_an_empty_table() {
    let t = Author::start(SETUP).await;
    let path = local(t.table().await.current().snapshot.unwrap().manifest_list()).to_owned();
    let whole = std::fs::read(&path).unwrap();
    let marker = &whole[whole.len() - 16..];
    let header_end = whole.windows(16).position(|window| window == marker).unwrap() + 16;
    std::fs::write(&path, &whole[..header_end]).unwrap();
    assert_unreadable(&t, "is damaged", true).await;
}
