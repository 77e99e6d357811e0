//! Trying a layout on a branch.

use iceberg::spec::FormatVersion::{V1, V2, V3};
use tidegate_maintenance::Maintainer;

use super::*;
use crate::maintenance::faults::{Call, Fate};
use crate::maintenance::world::{World, is_commit, is_new_data_file, only};

#[tokio::test]
async fn the_command_compares_a_branch_with_main_and_leaves_nothing() {
    let fixture = table("", 20).await;
    fixture.look_up("key", 60, 0..0).await;
    let (stored, table) = (fixture.stored_files().await, fixture.table().await);
    let trial = &fixture.site.json(&["simulate", "s.t", "--branch"])["trial"];
    let [main, candidate] = [&trial["main"], &trial["candidate"]];
    assert!(candidate["bytes"].as_u64().unwrap() * 20 < main["bytes"].as_u64().unwrap(), "{trial}");
    assert!(main["rows"] == candidate["rows"] && main["rows"].as_u64() >= trial["queries"].as_u64());

    let after = fixture.table().await;
    assert_eq!((after.refs().unwrap(), after.metadata().snapshots().len()), (table.refs().unwrap(), 20));
    assert_eq!(fixture.stored_files().await, stored);
    let refusal = fixture.site.run(&["simulate", "s.t", "--branch", "--layout", "zorder"]);
    assert!(String::from_utf8_lossy(&refusal.stderr).contains("there is no zorder among its candidates"));
}

#[tokio::test]
async fn a_policy_can_require_a_trial_and_a_layout_that_cannot_have_one_is_not_used() {
    for allows_gc in [true, false] {
        let fixture = table("mode = 'auto'\nrequire_trial = true", 10).await;
        let updates = [("gc.enabled".to_owned(), allows_gc.to_string())].into();
        fixture
            .lake
            .commit(&fixture.name, vec![], vec![iceberg::TableUpdate::SetProperties { updates }])
            .await
            .unwrap();
        fixture.look_up("key", 60, 0..0).await;
        assert_eq!(fixture.work().await, allows_gc);
        let events = fixture.state.recent_events(None, 10).await.unwrap();
        let operations: Vec<_> = events.iter().map(|event| &*event.operation).collect();
        assert_eq!(operations, if allows_gc { &["simulate", "expire", "compact"][..] } else { &[] });
    }
}

async fn queried(version: iceberg::spec::FormatVersion) -> std::sync::Arc<World> {
    let world = World::new(version, "orphan_min_age = '2s'").await;
    world.append_tens(0..40).await;
    if version > V1 {
        world.delete_positions(&[1]).await;
        world.delete_keys(&[12]).await;
    }
    let version = world.table().await.current();
    let filters = vec![Filter::hiding(version.column(2).unwrap(), FilterOperator::Eq, 1)];
    let query = Observation {
        at: Utc::now(),
        access: TableAccess { filters, ..version.access(Utc::now()) },
        ..Default::default()
    };
    world.state.observe(&vec![query; 12]).await.unwrap();
    world
}

async fn try_sort(maintainer: &Maintainer, world: &World) -> tidegate_model::Result<Simulation> {
    maintainer.simulate(&world.name, Some(Some("sort")), only(&[])).await
}

#[tokio::test]
async fn the_worker_removes_what_a_crash_at_any_step_left() {
    let is_removal = |call: &Call| matches!(call, Call::Commit(commit) if format!("{:?}", commit.updates).contains("RemoveSnapshots"));
    let moments: [fn(&Call) -> bool; 3] = [is_new_data_file, is_commit, is_removal];
    for (version, step) in [V1, V2, V3].into_iter().flat_map(|version| [0, 1, 2].map(|step| (version, step))) {
        for fate in [Fate::DieBefore, Fate::DieAfter] {
            let world = queried(version).await;
            let data =
                || world.stored().into_iter().filter(|path| !path.ends_with(".metadata.json")).collect::<Vec<_>>();
            let (stored, snapshots, rows) = (data(), world.snapshots().await, world.rows().await);
            let process = world.process_at(moments[step], move |_| async move { fate });
            assert!(process.run(try_sort(&process.maintainer, &world)).await.is_none());

            Worker::new(&world.maintainer()).round().await;
            assert_eq!((world.snapshots().await, world.rows().await), (snapshots, rows));
            assert_eq!(world.table().await.refs().unwrap().len(), 1);
            // A commit that was under way may yet land, so its files wait for the sweep.
            if data() != stored {
                assert!(step == 1 && matches!(fate, Fate::DieBefore));
                world.pass(3000);
                world.maintain(&[tidegate_model::Operation::Orphans]).await;
            }
            assert_eq!(data(), stored);
        }
    }
}

#[tokio::test]
async fn a_snapshot_of_a_trial_that_somebody_has_tagged_keeps_its_files() {
    let world = queried(V2).await;
    let process = world.process_at(is_commit, |_| async { Fate::DieAfter });
    process.run(try_sort(&process.maintainer, &world)).await;
    let (_, trial) = world.table().await.refs().unwrap().pop_last().unwrap();
    world.tag("kept", trial.snapshot_id).await;
    Worker::new(&world.maintainer()).round().await;
    assert_eq!(world.table().await.refs().unwrap().into_keys().collect::<Vec<_>>(), ["kept", "main"]);
    world.assert_every_snapshot_is_whole().await;
}

#[tokio::test]
async fn a_branch_that_only_has_the_name_of_a_trial_is_left_alone() {
    let world = queried(V2).await;
    world.tag("tidegate-trial-mine", world.table().await.current().snapshot_id().unwrap()).await;
    Worker::new(&world.maintainer()).round().await;
    try_sort(&world.maintainer(), &world).await.unwrap();
    assert_eq!(world.table().await.refs().unwrap().into_keys().collect::<Vec<_>>(), ["main", "tidegate-trial-mine"]);
}

#[tokio::test]
async fn a_trial_that_fails_with_an_error_holds_up_no_compaction_and_bars_only_while_it_is_required() {
    let fixture = table("require_trial = true", 20).await;
    fixture.look_up("key", 60, 0..0).await;
    fixture.maintainer().inspect(&fixture.name).await.unwrap();
    let file = fixture.files().await[0].path.trim_start_matches("file://").to_owned();
    std::fs::rename(&file, format!("{file}.away")).unwrap();
    let compaction = || Request { only: vec![tidegate_model::Operation::Compact], ..Request::default() };
    fixture.maintainer().maintain(&fixture.name, compaction()).await.unwrap_err();
    std::fs::rename(format!("{file}.away"), &file).unwrap();

    let report = fixture.maintainer().maintain(&fixture.name, compaction()).await.unwrap();
    assert!(report.events[0].reason.contains("bin-pack (the best layout failed its trial on a branch: "), "{report:?}");
    fixture.site.reconfigure(SMALL_BLOCKS);
    assert!(fixture.simulate().await.choice.starts_with("sort by key"));
}
