//! Races, faults and refusals: no row is lost, and a compaction that fails leaves the table as it was.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use iceberg::TableUpdate;
use iceberg::io::FileIO;
use iceberg::spec::*;
use tidegate_lake::Rewrite;
use tidegate_lake::write::TableWriter;
use tidegate_maintenance::{Maintainer, Report, Request};
use tidegate_model::{Error, ErrorKind, Predicate, Result};
use tidegate_state::Outcome;
use tokio_util::sync::CancellationToken;

use super::fixture::*;

async fn fragmented(toml: &str) -> Fixture {
    let fixture =
        Fixture::new(&format!("[policy]\ntarget_file_size = '16KiB'\n{toml}"), commits(8, 500, scattered)).await;
    fixture.filter_on(&["key"], 10).await;
    fixture
}

/// The compaction must fail, leave no trace in the table, and be on record.
async fn failure(fixture: &Fixture, maintainer: Maintainer, request: Request) -> Error {
    let (metadata, stored) = (fixture.table().await.loaded.metadata_location.clone(), fixture.stored_files().await);
    let error = maintainer.maintain(&fixture.name, request).await.unwrap_err();
    assert_eq!(fixture.table().await.loaded.metadata_location, metadata);
    assert_eq!(fixture.stored_files().await, stored);
    let events = fixture.state.recent_events(None, 10).await.unwrap();
    assert!(matches!(&events[..], [event] if matches!(event.outcome, Outcome::Failed { .. })), "{events:?}");
    error
}

/// Runs `rival` while the compaction is held at its first output.
async fn race(fixture: &Fixture, rival: impl Future<Output = ()>) -> Result<Report> {
    let (writing, resume) = (CancellationToken::new(), CancellationToken::new());
    let signals = (writing.clone(), resume.clone());
    let maintainer = fixture.maintainer_with(move |bytes| {
        let (writing, resume) = signals.clone();
        async move {
            writing.cancel();
            resume.cancelled().await;
            Ok(bytes)
        }
    });
    let rival = async {
        eventually(async || writing.is_cancelled()).await;
        rival.await;
        resume.cancel();
    };
    tokio::join!(maintainer.maintain(&fixture.name, Request::default()), rival).0
}

/// Commits the entry of a delete file that applies to every data file. The file itself is never opened.
async fn commit_delete_file(fixture: &Fixture, content: DataContentType) {
    let (table, scratch) = (fixture.table().await, FileIO::new_with_memory());
    let (metadata, id) = (table.metadata(), 1);
    let (parent, sequence_number) = (metadata.current_snapshot_id(), metadata.next_sequence_number());
    let store = async |name: &str| {
        let location = format!("{}/metadata/{name}.avro", metadata.location());
        let bytes = scratch.new_input(format!("memory://{name}")).unwrap().read().await.unwrap();
        table.storage().write(&location, bytes).await.unwrap();
        location
    };
    let mut file = DataFileBuilder::default();
    file.content(content).file_path(format!("{}/deletes.parquet", metadata.location()));
    file.file_format(DataFileFormat::Parquet).partition_spec_id(0).record_count(1).file_size_in_bytes(1);
    file.equality_ids((content == DataContentType::EqualityDeletes).then(|| vec![1]));
    let (output, schema) = (scratch.new_output("memory://deletes").unwrap(), metadata.current_schema().clone());
    let mut manifest =
        ManifestWriterBuilder::new(output, Some(id), schema, PartitionSpec::unpartition_spec()).build_v2_deletes();
    manifest.add_file(file.build().unwrap(), sequence_number).unwrap();
    let mut manifest = manifest.write_manifest_file().await.unwrap();
    manifest.manifest_path = store("deletes").await;

    let output = scratch.new_output("memory://list").unwrap().writer().await.unwrap();
    let mut list = ManifestListWriter::v2(output, id, parent, sequence_number);
    list.add_manifests(table.current().manifest_list().await.unwrap().iter().cloned().chain([manifest])).unwrap();
    list.close().await.unwrap();
    let snapshot = Snapshot::builder()
        .with_snapshot_id(id)
        .with_parent_snapshot_id(parent)
        .with_sequence_number(sequence_number)
        .with_timestamp_ms(metadata.last_updated_ms())
        .with_manifest_list(store("list").await)
        .with_summary(Summary { operation: Operation::Delete, additional_properties: Default::default() })
        .build();
    let reference = SnapshotReference::new(id, SnapshotRetention::branch(None, None, None));
    let updates = vec![
        TableUpdate::AddSnapshot { snapshot },
        TableUpdate::SetSnapshotRef { ref_name: MAIN_BRANCH.into(), reference },
    ];
    fixture.lake.commit(&fixture.name, vec![], updates).await.unwrap();
}

#[tokio::test]
async fn delete_files_are_refused_by_name() {
    for content in [DataContentType::PositionDeletes, DataContentType::EqualityDeletes] {
        let fixture = fragmented("").await;
        commit_delete_file(&fixture, content).await;
        let error = failure(&fixture, fixture.maintainer(), Request::default()).await;
        assert!(error.kind == ErrorKind::Unsupported && error.message.contains("delete files"), "{error}");
    }
}

#[tokio::test]
async fn a_position_delete_during_compaction_wins() {
    let fixture = fragmented("").await;
    let inputs = fixture.files().await;
    let error = race(&fixture, commit_delete_file(&fixture, DataContentType::PositionDeletes)).await.unwrap_err();
    assert_eq!((error.kind, fixture.files().await), (ErrorKind::Conflict, inputs));
}

#[tokio::test]
async fn an_equality_delete_during_compaction_applies_to_the_new_files() {
    let fixture = fragmented("").await;
    race(&fixture, commit_delete_file(&fixture, DataContentType::EqualityDeletes)).await.unwrap();
    let tasks = fixture.table().await.current().plan_files(&Predicate::Unknown).await.unwrap().tasks;
    assert!(tasks.len() > 1 && tasks.iter().all(|task| task.equality_deletes.len() == 1));
}

#[tokio::test]
async fn an_append_during_compaction_is_kept_and_compacted_later() {
    let fixture = fragmented("").await;
    race(&fixture, fixture.append(scattered(4000..5000))).await.unwrap();
    assert!(fixture.rows().await == Fixture::new("", commits(1, 5000, scattered)).await.rows().await);
    fixture.compact().await;
}

#[tokio::test]
async fn a_rival_rewrite_of_an_input_wins() {
    let fixture = fragmented("").await;
    let rows = fixture.rows().await;
    let rival = async {
        let (start, input) = (fixture.table().await.current(), fixture.files().await.remove(0));
        let mut writer = TableWriter::new(&start, u64::MAX, fixture.lake.host()).unwrap();
        for batch in read(&input) {
            writer.write(&batch).await.unwrap();
        }
        let (outputs, deadline) = (writer.finish().await.unwrap(), chrono::DateTime::<chrono::Utc>::MAX_UTC);
        let rewrite = Rewrite { start, inputs: vec![input], outputs, deadline, summary: Default::default() };
        fixture.lake.replace(&rewrite).await.unwrap();
    };
    assert_eq!(race(&fixture, rival).await.unwrap_err().kind, ErrorKind::Conflict);
    assert!(fixture.rows().await == rows);
    assert_eq!(fixture.stored_files().await.len(), 9);
}

#[tokio::test]
async fn the_lease_keeps_a_second_compaction_out() {
    let fixture = fragmented("").await;
    race(&fixture, async { assert_eq!(fixture.maintain().await.unwrap_err().kind, ErrorKind::Busy) }).await.unwrap();
}

#[tokio::test]
async fn verification_catches_one_changed_byte() {
    let rows = commits(4, 100, |ids| plain(ids, Some, |id| format!("row {id} of many")));
    let codec = ("write.parquet.compression-codec".to_owned(), "uncompressed".to_owned());
    let fixture = Fixture::with("", rows, |table| table.properties.extend([codec])).await;
    let maintainer = fixture.maintainer_with(async |bytes| {
        let mut bytes = bytes.to_vec();
        let at = bytes.windows(7).position(|text| text == b"row 123").unwrap();
        bytes[at] = b'c';
        Ok(bytes.into())
    });
    let error = failure(&fixture, maintainer, Request::default()).await;
    assert!(error.message.contains("failed verification: their rows differ"), "{error}");
}

#[tokio::test]
async fn a_store_that_fails_midway_leaves_nothing_behind() {
    let (fixture, writes) = (fragmented("").await, AtomicUsize::new(0));
    let maintainer = fixture.maintainer_with(move |bytes| {
        std::future::ready(match writes.fetch_add(1, Ordering::SeqCst) {
            ..2 => Ok(bytes),
            _ => Err(object_store::Error::Generic { store: "test", source: "the disk is full".into() }),
        })
    });
    let error = failure(&fixture, maintainer, Request::default()).await;
    assert!(error.message.contains("the disk is full"), "{error}");
    fixture.compact().await;
}

#[tokio::test]
async fn a_cancelled_compaction_leaves_nothing_behind() {
    let (fixture, request) = (fragmented("").await, Request::default());
    let cancel = Arc::new(request.cancel.clone());
    let maintainer = fixture.maintainer_with(move |bytes| {
        cancel.cancel();
        std::future::ready(Ok(bytes))
    });
    assert_eq!(failure(&fixture, maintainer, request).await.kind, ErrorKind::Cancelled);
}

#[tokio::test]
async fn a_job_past_its_deadline_does_not_commit() {
    let fixture = fragmented("orphan_min_age = '0s'").await;
    let error = failure(&fixture, fixture.maintainer(), Request::default()).await;
    assert!(error.message.contains("orphan_min_age"), "{error}");
}

#[tokio::test]
async fn format_version_3_is_refused_by_name() {
    let fixture = Fixture::with("", commits(5, 10, scattered), |table| table.format_version = FormatVersion::V3).await;
    let error = failure(&fixture, fixture.maintainer(), Request::default()).await;
    assert!(error.kind == ErrorKind::Unsupported && error.message.contains("format version 3"), "{error}");
}

#[tokio::test]
async fn a_killed_compaction_changes_nothing_and_the_next_takes_over() {
    let fixture = Fixture::new("[policy]\ntarget_file_size = '8KiB'", commits(10, 10_000, scattered)).await;
    fixture.filter_on(&["key"], 10).await;
    let inputs = fixture.files().await;
    let mut child = fixture.site.command(&["maintain", "s.t"]).stdout(Stdio::null()).spawn().unwrap();
    eventually(async || fixture.stored_files().await.len() > inputs.len()).await;
    child.kill().unwrap();
    assert!(!child.wait().unwrap().success());
    assert_eq!(fixture.files().await, inputs);
    fixture.compact().await;
}
