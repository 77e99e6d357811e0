//! Commits that race other writers, lose their answers, or are cut short.

use iceberg::TableUpdate;
use iceberg::spec::FormatVersion::{V1, V2, V3};
use tidegate_model::ErrorKind;
use tidegate_model::Operation::{Compact, Manifests, Orphans};

use super::faults::{Call, Fate};
use super::world::{EAGER, World, effect, is_commit, is_new_data_file, only};

fn parquet_files(world: &World) -> usize {
    world.stored().iter().filter(|path| path.ends_with(".parquet")).count()
}

#[tokio::test]
async fn scenario_02_a_key_deleted_by_equality_during_a_compaction_stays_gone() {
    let world = World::new(V2, "").await;
    world.append_tens(0..30).await;
    let process = world.process_at(is_new_data_file, async |world| {
        world.delete_keys(&[5]).await;
        world.append(30..32).await;
        Fate::Proceed
    });
    assert_eq!(process.maintainer.maintain(&world.name, only(&[Compact])).await.unwrap().events.len(), 1);
    assert_eq!(world.file_counts().await, (2, 1));
    assert!(world.ids().await.into_iter().eq((0..32).filter(|id| *id != 5)));
}

#[tokio::test]
async fn scenario_03_a_position_delete_or_a_vector_refuses_the_commit_which_is_planned_again() {
    for (version, moment) in
        [(V2, is_new_data_file as fn(&Call) -> bool), (V2, is_commit), (V3, is_new_data_file), (V3, is_commit)]
    {
        let world = World::new(version, "").await;
        world.append_tens(0..30).await;
        world.delete_positions(&[4]).await;
        let process = world.process_at(moment, async |world| {
            world.delete_positions(&[5]).await;
            Fate::Proceed
        });
        let events = process.maintainer.maintain(&world.name, only(&[Compact])).await.unwrap().events;
        assert!(events[0].outcome.to_string().contains("another writer deleted rows of"), "{events:?}");
        assert_eq!((effect(&events[1]).rows, world.file_counts().await), (28, (1, 0)));
        assert!(world.ids().await.into_iter().eq((0..4).chain(6..30)));
    }
}

#[tokio::test]
async fn scenario_04_a_delete_of_whole_files_wins_over_their_compaction() {
    let world = World::new(V2, "").await;
    for id in 0..5 {
        world.append(id..id + 1).await;
    }
    let process = world.process_at(is_commit, async |world| {
        world.drop_file_of(2).await;
        Fate::Proceed
    });
    process.maintainer.maintain(&world.name, only(&[Compact])).await.unwrap();
    assert_eq!((world.ids().await, world.file_counts().await), (vec![0, 1, 3, 4], (1, 0)));
    assert_eq!(parquet_files(&world), 6, "the refused output is deleted");
}

#[tokio::test]
async fn scenario_11_a_commit_that_lands_counts_once_whatever_its_answer() {
    for fate in [Fate::LoseAnswer, Fate::Resend] {
        let world = World::new(V2, "").await;
        world.append_tens(0..30).await;
        let process = world.process_at(is_commit, move |_| async move { fate });
        let events = process.maintainer.maintain(&world.name, only(&[Compact])).await.unwrap().events;
        assert_eq!((events.len(), effect(&events[0]).snapshot_id), (1, Some(world.head().await)));
        assert_eq!((world.snapshots().await.len(), world.ids().await.len()), (4, 30));
    }
}

#[tokio::test]
async fn a_commit_that_lands_after_its_time_out_has_its_files_and_gets_its_event() {
    let world = World::new(V2, "").await;
    world.append_tens(0..30).await;
    let (sender, mut stalled) = tokio::sync::mpsc::unbounded_channel();
    let process = world.process(move |call| {
        std::future::ready(if let Call::Commit(commit) = call {
            sender.send(commit).map(|()| Fate::Stall).unwrap()
        } else {
            Fate::Proceed
        })
    });
    let error = process.maintainer.maintain(&world.name, only(&[Compact])).await.unwrap_err();
    assert_eq!(error.kind, ErrorKind::CommitUnknown);
    world.maintain(&[Orphans]).await;

    world.land(stalled.recv().await.unwrap()).await.unwrap();
    let events = world.maintain(&[Compact]).await;
    assert_eq!((events.len(), effect(&events[0]).snapshot_id), (1, Some(world.head().await)));
    assert_eq!((world.ids().await.len(), world.file_counts().await), (30, (1, 0)));
}

#[tokio::test]
async fn scenario_12_a_process_that_dies_around_its_commit_loses_no_row_and_leaves_no_file() {
    let cases = [
        (is_new_data_file as fn(&Call) -> bool, Fate::DieAfter, "failed: it was interrupted; deleted its 1 file"),
        (is_commit, Fate::DieBefore, "failed: it was interrupted while committing"),
        (is_commit, Fate::DieAfter, "rewrote 3 files"),
    ];
    for (moment, fate, outcome) in cases {
        let world = World::new(V2, EAGER).await;
        world.append_tens(0..30).await;
        let process = world.process_at(moment, move |_| async move { fate });
        assert!(process.run(process.maintainer.maintain(&world.name, only(&[Compact]))).await.is_none());
        assert_eq!((world.ids().await.len(), world.events().await.len()), (30, 0));

        let events = world.maintain(&[Compact]).await;
        assert!(events[0].outcome.to_string().starts_with(outcome), "{events:?}");
        world.pass(3000);
        world.maintain(&[]).await;
        assert_eq!(parquet_files(&world), 1);
        assert_eq!(world.state.open_jobs::<serde_json::Value>(world.table().await.uuid()).await.unwrap().len(), 0);
    }
}

#[tokio::test]
async fn a_paused_process_whose_table_was_taken_over_does_not_commit() {
    let world = World::new(V2, "").await;
    world.append_tens(0..30).await;
    let process = world.process_at(is_new_data_file, async |world| {
        world.maintain(&[Orphans]).await;
        Fate::Proceed
    });
    let error = process.maintainer.maintain(&world.name, only(&[Compact])).await.unwrap_err();
    assert!(error.message.contains("took the table over"), "{error}");
    assert_eq!((world.file_counts().await, parquet_files(&world)), ((3, 0), 3));
}

#[tokio::test]
async fn a_manifest_added_during_a_merge_survives() {
    let world = World::new(V3, "").await;
    world.append_tens(0..30).await;
    let process = world.process_at(is_commit, async |world| {
        world.append(30..40).await;
        Fate::Proceed
    });
    assert_eq!(process.maintainer.maintain(&world.name, only(&[Manifests])).await.unwrap().events.len(), 1);
    assert_eq!((world.ids().await.len(), world.table().await.current().manifest_list().await.unwrap().len()), (40, 2));
}

#[tokio::test]
async fn manifests_merged_before_an_upgrade_are_written_again() {
    for (from, format_version) in [(V1, V2), (V2, V3)] {
        let world = World::new(from, "").await;
        world.append_tens(0..30).await;
        let process = world.process_at(is_commit, move |world| async move {
            world.update(vec![TableUpdate::UpgradeFormatVersion { format_version }]).await;
            world.append(30..40).await;
            Fate::Proceed
        });
        let events = process.maintainer.maintain(&world.name, only(&[Manifests])).await.unwrap().events;
        assert!(events[0].outcome.to_string().contains("its format was upgraded"), "{events:?}");
        assert!(world.ids().await.into_iter().eq(0..40));
    }
}
