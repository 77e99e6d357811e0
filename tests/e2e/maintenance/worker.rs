//! When the worker acts, and what waits for a person.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use chrono::{TimeDelta, Timelike};
use iceberg::spec::FormatVersion::V2;
use tidegate_config::{LAKE, PolicyDocument};
use tidegate_maintenance::{Proposal, Worker};
use tidegate_model::Operation::{self, Compact};
use tidegate_model::{FindingKind, Severity, TableAccess, TableName};
use tidegate_state::{Approval, Observation};

use super::faults::{Call, Fate};
use super::world::{EAGER, World, is_new_data_file, only};
use super::writer::{partition, rows};
use crate::compaction::fixture::{Fixture, commits, scattered};

const AUTO: &str = "mode = 'auto'\nquiet_period = '0s'\n";

async fn fragmented(policy: &str) -> (Arc<World>, Worker) {
    let world = World::new(V2, policy).await;
    world.append_tens(0..60).await;
    let worker = Worker::new(&world.maintainer());
    (world, worker)
}

/// The number of data files after it.
async fn round(world: &World, worker: &mut Worker, after_ms: i64) -> usize {
    world.pass(after_ms);
    worker.round().await;
    world.file_counts().await.0
}

async fn pending(world: &World) -> Vec<Approval<Proposal>> {
    world.state.approvals(true).await.unwrap()
}

async fn edit(world: &World, key: &str, value: &str) {
    let set = |edits: &mut PolicyDocument| {
        edits.set(LAKE, key, PolicyDocument::parse_value(value));
        Ok(())
    };
    world.state.revise_policies(&PolicyDocument::default(), "tester", "set", set).await.unwrap();
}

#[tokio::test]
async fn in_auto_mode_it_runs_the_pipeline_in_order_and_then_an_idle_table_costs_one_call() {
    let world = World::new(
        V2,
        &format!(
            "{AUTO}{EAGER}max_manifests = 2\nmax_delete_ratio = 0.9\nmax_delete_files = 1\nstatistics_min_rows = 1"
        ),
    )
    .await;
    world.append_tens(0..60).await;
    for part in 1..4 {
        world
            .commit(vec![world.data_file(&rows(part * 100..part * 100 + 10, part), partition(Some(part))).await])
            .await;
    }
    world.delete_positions(&[100]).await;
    world.delete_positions(&[101]).await;
    world.data_file(&rows(0..1, 0), partition(None)).await;
    let (before, calls) = (world.rows().await, Arc::new([AtomicUsize::new(0), AtomicUsize::new(0)]));
    let counted = calls.clone();
    let process = world.process(move |call| {
        counted[usize::from(!matches!(call, Call::Load))].fetch_add(1, SeqCst);
        std::future::ready(Fate::Proceed)
    });
    let mut worker = Worker::new(&process.maintainer);
    round(&world, &mut worker, 3000).await;
    let events = world.state.recent_events(None, 100).await.unwrap();
    assert_eq!(events.iter().map(|event| &event.operation).collect::<Vec<_>>(), Operation::ALL.map(Operation::name));
    assert_eq!(world.rows().await, before);

    for _ in 0..2 {
        round(&world, &mut worker, 10_000).await;
    }
    calls.iter().for_each(|count| count.store(0, SeqCst));
    round(&world, &mut worker, 10_000).await;
    assert_eq!(calls.each_ref().map(|count| count.load(SeqCst)), [1, 0]);
    round(&world, &mut worker, 100).await;
    assert_eq!(calls[0].load(SeqCst), 1, "the longer it is idle, the less often it is asked about");
}

#[tokio::test]
async fn by_default_a_plan_waits_for_approval_and_covers_only_what_it_showed() {
    let (world, mut worker) = fragmented("").await;
    assert_eq!((round(&world, &mut worker, 0).await, world.events().await.len()), (6, 0));
    let id = pending(&world).await.remove(0).id;
    world.append(60..70).await;
    round(&world, &mut worker, 5000).await;
    assert_eq!(pending(&world).await[0].id, id);

    let events = world.maintainer().approve(&id, only(&[])).await.unwrap().events;
    let facts: Vec<_> = events.iter().map(|event| (&*event.operation, &*event.trigger, &*event.actor)).collect();
    assert_eq!(facts, [("approve", "approval", "tester"), ("compact", "approval", "tester")]);
    assert_eq!((world.file_counts().await.0, world.ids().await.len()), (2, 70));
    assert!(world.maintainer().approve(&id, only(&[])).await.unwrap_err().message.contains("approved already"));
}

#[tokio::test]
async fn a_stale_plan_is_refused_and_a_rejected_one_is_not_proposed_again() {
    let (world, mut worker) = fragmented("").await;
    let mut propose = async || {
        round(&world, &mut worker, 5000).await;
        pending(&world).await.pop().map(|plan| plan.id)
    };
    let refusal = async |id: &str| world.maintainer().approve(id, only(&[])).await.unwrap_err().message;
    let first = propose().await.unwrap();
    world.drop_file_of(0).await;
    assert!(refusal(&first).await.contains("stale: files that it would rewrite are gone"));
    let second = propose().await.unwrap();
    edit(&world, "min_snapshots", "3").await;
    assert!(refusal(&second).await.contains("stale: the table's policy has changed"));

    world.maintainer().reject(&propose().await.unwrap(), "tester").await.unwrap();
    world.append(60..70).await;
    assert_eq!(propose().await, None);
    world.append_tens(70..130).await;
    assert!(propose().await.is_some());
    assert_eq!(world.file_counts().await.0, 12);
}

#[tokio::test]
async fn one_switch_pauses_the_worker_and_people() {
    let (world, mut worker) = fragmented(AUTO).await;
    edit(&world, "paused", "true").await;
    assert_eq!(round(&world, &mut worker, 0).await, 6);
    assert!(world.try_maintain(&[]).await.unwrap_err().message.contains("paused"));
    edit(&world, "paused", "false").await;
    assert_eq!(round(&world, &mut worker, 0).await, 1);
}

#[tokio::test]
async fn it_keeps_to_windows_and_schedules() {
    let (world, mut worker) = fragmented(AUTO).await;
    let now = world.lake.host().clock.now();
    let window = |from| {
        format!(
            "{}-{}",
            (now + TimeDelta::hours(from)).format("%H:%M"),
            (now + TimeDelta::hours(from + 2)).format("%H:%M")
        )
    };
    edit(&world, "windows", &window(1)).await;
    assert_eq!(round(&world, &mut worker, 0).await, 6);
    edit(&world, "windows", &window(-1)).await;
    edit(&world, "schedule", &format!("{} * * * * *", (now.second() + 10) % 60)).await;
    assert_eq!(round(&world, &mut worker, 5000).await, 6);
    assert_eq!(round(&world, &mut worker, 6000).await, 1);
    world.append_tens(60..120).await;
    assert_eq!(round(&world, &mut worker, 6000).await, 7, "one firing is one turn");
}

#[tokio::test]
async fn it_stops_at_the_budget_which_a_person_may_pass() {
    let (world, mut worker) = fragmented(&format!("{AUTO}for.'lake.s'.daily_budget = '4KiB'")).await;
    let left = round(&world, &mut worker, 0).await;
    assert!((2..6).contains(&left));
    assert_eq!(round(&world, &mut worker, 5000).await, left);
    assert!(world.state.bytes_rewritten(None, Default::default()).await.unwrap() <= 4 << 10);
    world.maintain(&[Compact]).await;
    assert_eq!(world.file_counts().await.0, 1);
}

#[tokio::test]
async fn a_partition_with_an_active_writer_waits_but_not_for_ever() {
    let (world, mut worker) = fragmented("mode = 'auto'\nquiet_period = '3s'\nmax_wait = '9s'").await;
    let mut counts = Vec::new();
    for id in 100..106 {
        world.commit(vec![world.data_file(&rows(id..id + 1, 1), partition(Some(1))).await]).await;
        counts.push(round(&world, &mut worker, 2000).await);
    }
    assert_eq!(counts, [6 + 1, 1 + 2, 1 + 3, 1 + 4, 1 + 1, 1 + 2]);
}

#[tokio::test]
async fn after_an_undo_it_asks_before_it_rewrites_again() {
    let (world, mut worker) = fragmented(AUTO).await;
    round(&world, &mut worker, 0).await;
    let event = world.state.recent_events(None, 1).await.unwrap().remove(0);
    world.maintainer().undo(&event.id, only(&[])).await.unwrap();
    assert_eq!(round(&world, &mut worker, 5000).await, 6);
    world.maintainer().approve(&pending(&world).await[0].id, only(&[])).await.unwrap();
    world.append_tens(60..120).await;
    assert_eq!(round(&world, &mut worker, 5000).await, 1);
}

#[tokio::test]
async fn an_alert_is_raised_once_and_cleared_once() {
    let (world, mut worker) = fragmented("alert_at = 'medium'\nalert_on = 'small_files'").await;
    round(&world, &mut worker, 0).await;
    world.append(60..70).await;
    round(&world, &mut worker, 5000).await;
    world.maintain(&[Compact]).await;
    round(&world, &mut worker, 5000).await;
    let events = world.events().await;
    assert!(
        events.len() == 3 && events[0].starts_with("alert: Medium: 6 files") && events[2] == "alert: cleared",
        "{events:?}"
    );
}

#[tokio::test]
async fn findings_have_their_severities_and_orphans_are_measured_without_being_removed() {
    let world =
        World::new(V2, &format!("{EAGER}max_manifests = 5\ntarget_file_size = '32KiB'\nsort_by = 'typo'")).await;
    let mut files = vec![world.data_file(&rows(1000..12_000, 0), partition(Some(0))).await];
    for part in 1..100 {
        files.push(world.data_file(&rows(part..part + 1, part), partition(Some(part))).await);
    }
    world.commit(files).await;
    world.append_tens(100..200).await;
    for id in 0..30 {
        world.delete_keys(&[id]).await;
    }
    let orphan = world.data_file(&rows(0..1, 0), partition(None)).await;
    round(&world, &mut Worker::new(&world.maintainer()), 3000).await;
    let assessment = world.state.health_since(Default::default()).await.unwrap().remove(0).assessment;
    let found: Vec<_> = assessment.findings.iter().map(|finding| (finding.kind, finding.severity)).collect();
    use {FindingKind::*, Severity::*};
    let expected = [
        (DeleteDebt, High),
        (Manifests, Medium),
        (Skew, Medium),
        (Disorder, Low),
        (SnapshotBacklog, Low),
        (PartitionExplosion, Low),
        (Orphans, Low),
    ];
    assert_eq!(found, expected);
    assert!(assessment.score < 40 && world.stored().contains(&orphan.path));
}

#[tokio::test]
async fn of_two_like_tables_the_more_queried_goes_first() {
    let fixture = Fixture::new(&format!("[policy]\n{AUTO}"), commits(6, 10, scattered)).await;
    for table in ["a", "z"] {
        fixture.create(&TableName::new("lake", "s", table), commits(6, 10, scattered), |_| {}).await;
    }
    fixture.filter_on(&["key"], 3).await;
    let due = Worker::new(&fixture.maintainer()).sense().await;
    assert_eq!((due.len(), due.last()), (3, Some(&fixture.name)));
}

#[tokio::test]
async fn a_policy_can_put_the_tables_of_agents_first() {
    for (weight, first) in [(1, "t"), (10, "agents")] {
        let fixture =
            Fixture::new(&format!("[policy]\n{AUTO}\nagent_weight = {weight}"), commits(6, 10, scattered)).await;
        let name = TableName::new("lake", "s", "agents");
        fixture.create(&name, commits(6, 10, scattered), |_| {}).await;
        fixture.filter_on(&[], 6).await;
        let access =
            TableAccess { table_uuid: fixture.lake.fresh_table(&name).await.unwrap().uuid(), ..Default::default() };
        let query = Observation { at: chrono::Utc::now(), access, is_by_agent: true, ..Default::default() };
        fixture.state.observe(&vec![query; 2]).await.unwrap();
        let due = Worker::new(&fixture.maintainer()).sense().await;
        assert_eq!(due.last(), Some(&TableName::new("lake", "s", first)));
    }
}

#[tokio::test]
async fn an_expiry_does_not_make_a_busy_partition_wait_anew() {
    let (world, mut worker) = fragmented(&format!("mode = 'auto'\nquiet_period = '3s'\n{EAGER}")).await;
    world.append(60..70).await;
    assert_eq!(round(&world, &mut worker, 100).await, 1);
}

#[tokio::test]
async fn files_that_no_part_can_merge_are_left_alone() {
    let (world, _) = fragmented("").await;
    let size = world.table().await.current().live_files().await.unwrap().data[0].bytes;
    world.set_policy(&format!("{AUTO}target_file_size = {}\npart_size = {}", size * 3, (size * 3 / 2).max(1024)));
    assert_eq!(round(&world, &mut Worker::new(&world.maintainer()), 0).await, 6);
    assert_eq!(world.events().await, [""; 0]);
}

#[tokio::test]
async fn a_pause_stops_a_command_that_is_under_way_and_an_undo() {
    let (world, _) = fragmented("").await;
    let process = world.process_at(is_new_data_file, |world| async move {
        edit(&world, "paused", "true").await;
        Fate::Proceed
    });
    let before = world.stored();
    assert!(process.maintainer.maintain(&world.name, only(&[Compact])).await.unwrap_err().message.contains("paused"));
    assert_eq!(world.stored(), before);

    edit(&world, "paused", "false").await;
    let event = world.maintain(&[Compact]).await.remove(0);
    edit(&world, "paused", "true").await;
    assert!(world.maintainer().undo(&event.id, only(&[])).await.unwrap_err().message.contains("paused"));
    assert_eq!(world.file_counts().await.0, 1);
}
