//! Each runs on SQLite and on Postgres.

// Clippy exempts only the functions marked as tests, not those that they call.
#![allow(clippy::panic, clippy::unwrap_used)]

mod store;

use chrono::TimeDelta;
use tidegate_model::{ScanSize, TableAccess};
use uuid::Uuid;

use super::*;
use store::{Store, on_both};

on_both! {
    telemetry_survives_reopening_and_is_bounded_by_count
    telemetry_is_bounded_by_age
    a_lease_excludes_others_until_released_or_its_holder_dies
    a_first_version_store_is_migrated_under_open_connections
    a_store_from_a_newer_version_is_refused
    a_job_either_commits_or_is_abandoned
    an_export_has_each_event_once_though_many_share_a_moment
    only_scans_after_a_compaction_avoid_bytes_and_a_worse_one_counts_against_it
    pages_reach_a_rare_query_and_skip_none_that_share_a_time
    processes_that_start_together_migrate_once_and_lose_no_count
    a_message_is_taken_once_or_withdrawn
    a_nul_in_a_search_finds_nothing
    a_backup_restores_whole_and_only_into_an_empty_store
}

fn query(table_uuid: Uuid, age: TimeDelta) -> QueryRecord {
    let access = TableAccess {
        table_uuid,
        table: "lake.a.t".into(),
        scanned: ScanSize { files: 2, bytes: 5_000_000_000, delete_files: 0 },
        ..Default::default()
    };
    QueryRecord {
        id: Uuid::new_v4(),
        started_at: instant((Utc::now() - age).timestamp_micros()),
        duration: Duration::from_millis(3),
        fingerprint: "f".into(),
        sql: "select '$1'".into(),
        user: "u".into(),
        application: String::new(),
        protocol: "postgres".into(),
        group: "default".into(),
        engine: "datafusion".into(),
        rows: 5_000_000_000,
        error: None,
        tables: vec![access],
        routing: RoutingRecord { cost: Some(0.25), ..Default::default() },
    }
}

async fn telemetry_survives_reopening_and_is_bounded_by_count(store: Store) {
    let table = Uuid::new_v4();
    let records: Vec<_> = (0..5).rev().map(|age| query(table, TimeDelta::seconds(age))).collect();
    let recorder = Recorder::start(store.open().await.unwrap());
    records.iter().for_each(|record| recorder.record(record.clone()));
    recorder.flush().await;

    let reopened = store.open().await.unwrap();
    assert!(reopened.is_shared() || store.folder.path().join("a folder?/state%20.db").exists());
    assert_eq!(reopened.recent_queries(10).await.unwrap(), records[2..]);
    assert_eq!(reopened.observations(table, DateTime::UNIX_EPOCH..Utc::now(), 2).await.unwrap().1, 3);
}

async fn telemetry_is_bounded_by_age(store: Store) {
    let table = Uuid::new_v4();
    let state = store.open().await.unwrap();
    let records = [query(table, TimeDelta::days(31)), query(table, TimeDelta::days(29))];
    state.record_queries(&records).await.unwrap();
    state.trim_queries().await.unwrap();
    assert_eq!(state.recent_queries(10).await.unwrap(), records[1..]);
}

async fn a_lease_excludes_others_until_released_or_its_holder_dies(store: Store) {
    let table = Uuid::new_v4();
    let state = store.open().await.unwrap();
    let lease = state.take_lease(table).await.unwrap();
    assert_eq!(state.take_lease(table).await.unwrap_err().kind, ErrorKind::Busy);
    lease.release().await;

    let _held = state.take_lease(table).await.unwrap();
    let mut child = std::process::Command::new("true").spawn().unwrap();
    child.wait().unwrap();
    sqlx::query("UPDATE leases SET process = $1").bind(i64::from(child.id())).execute(&state.pool).await.unwrap();
    state.take_lease(table).await.unwrap();
}

async fn a_first_version_store_is_migrated_under_open_connections(store: Store) {
    let state = store.open().await.unwrap();
    let old = query(Uuid::new_v4(), TimeDelta::seconds(1));
    state.record_queries(std::slice::from_ref(&old)).await.unwrap();
    let undo = "ALTER TABLE queries DROP COLUMN routing; DELETE FROM migrations WHERE version > 1; DROP TABLE events;
        CREATE TABLE events (happened_at BIGINT NOT NULL, table_name TEXT NOT NULL, event TEXT NOT NULL);
        DROP TABLE policy_versions; DROP TABLE approvals; DROP TABLE jobs; DROP TABLE table_notes; DROP TABLE intake;
        DROP INDEX queries_by_id; DROP TABLE daily_totals; DROP TABLE hourly_traffic; DROP TABLE baselines;
        DROP TABLE simulations; DROP TABLE deliveries; DROP TABLE messages; DROP TABLE logins;
        CREATE TABLE old AS SELECT table_uuid, started_at, '{\"table\":\"t\"}' AS access FROM table_accesses;
        DROP TABLE table_accesses; ALTER TABLE old RENAME TO table_accesses";
    let old_event = r#"INSERT INTO events VALUES (1, 't', '{"at":"2026-01-01T00:00:00Z","table":"t","operation":"compact",
        "trigger":"worker","reason":"","duration_ms":1,"outcome":"committed","snapshot_id":7,"health_after":"healthy"}')"#;
    for undo in undo.split(';').chain([old_event]) {
        sqlx::query(undo).execute(&state.pool).await.unwrap();
    }
    let mut connections = Vec::new();
    for _ in 0..4 {
        connections.push(state.pool.acquire().await.unwrap());
    }
    for mut connection in connections {
        sqlx::query("SELECT id FROM queries").execute(&mut *connection).await.unwrap();
    }

    store.open().await.unwrap();
    let (observed, _) =
        state.observations(old.tables[0].table_uuid, DateTime::UNIX_EPOCH..Utc::now(), 9).await.unwrap();
    assert_eq!((observed.len(), observed[0].at, observed[0].source), (1, old.started_at, Source::Routed));
    let migrated = QueryRecord { routing: RoutingRecord::default(), ..old };
    assert_eq!(state.recent_queries(10).await.unwrap(), [migrated]);
    let events = state.recent_events(None, 10).await.unwrap();
    assert!(matches!(&events[0].outcome, Outcome::Committed(effect) if effect.snapshot_id == Some(7)));
    state.record_queries(&[query(Uuid::new_v4(), TimeDelta::zero())]).await.unwrap();
}

async fn a_store_from_a_newer_version_is_refused(store: Store) {
    let state = store.open().await.unwrap();
    sqlx::query("INSERT INTO migrations VALUES (999)").execute(&state.pool).await.unwrap();
    sqlx::query("DELETE FROM migrations WHERE version BETWEEN 2 AND 998").execute(&state.pool).await.unwrap();
    assert!(store.open().await.unwrap_err().message.contains("format version 999"));
    let versions = sqlx::query_scalar::<_, i64>("SELECT version FROM migrations ORDER BY 1");
    assert_eq!(versions.fetch_all(&state.pool).await.unwrap(), [1, 999]);
}

async fn a_job_either_commits_or_is_abandoned(store: Store) {
    let state = store.open().await.unwrap();
    for id in ["a", "b"] {
        state.open_job(id, Uuid::nil(), &id).await.unwrap();
    }
    assert!(state.begin_commit("a").await.unwrap() && !state.abandon_job("a").await.unwrap());
    assert!(state.abandon_job("b").await.unwrap() && !state.begin_commit("b").await.unwrap());
    state.close_job("b").await.unwrap();
    assert!(!state.begin_commit("b").await.unwrap());
    assert_eq!(state.open_jobs::<String>(Uuid::nil()).await.unwrap(), ["a"]);
}

async fn an_export_has_each_event_once_though_many_share_a_moment(store: Store) {
    let state = store.open().await.unwrap();
    let ids: Vec<String> = (0..1100).map(|number| format!("{number:04}")).collect();
    for id in &ids {
        let effect = Effect { bytes_before: 1, ..Default::default() };
        let [table, operation, trigger, actor, reason] = ["lake.s.t", "compact", "", "", ""].map(String::from);
        let (id, at, outcome) = (id.clone(), instant(5), Outcome::Committed(effect.into()));
        let event = Event { id, at, table, operation, trigger, actor, reason, duration_ms: 0, outcome };
        state.record_event(&event).await.unwrap();
    }
    let mut exported = Vec::new();
    let take = |event: Event| {
        exported.push(event.id);
        Ok(())
    };
    state.for_each_event(&EventFilter::default(), take).await.unwrap();
    assert_eq!(exported, ids);
    for (scope, bytes) in [(None, 1100), (Some("lake.s"), 1100), (Some("lake.s.t"), 1100), (Some("lak"), 0)] {
        assert_eq!(state.bytes_rewritten(scope, instant(0)).await.unwrap(), bytes, "{scope:?}");
    }
}

fn compaction(id: &str) -> Event {
    let effect = Effect { bytes_before: 7, bytes_reclaimed: 3, ..Default::default() };
    let event = Event::of_guard(&Host::system(), "compact", "u", Outcome::Committed(Box::new(effect)));
    Event { id: id.into(), table: "lake.a.t".into(), ..event }
}

async fn only_scans_after_a_compaction_avoid_bytes_and_a_worse_one_counts_against_it(store: Store) {
    let table = Uuid::new_v4();
    let state = store.open().await.unwrap();
    let avoided_after = async |scanned: u64, whole: u64, is_cached: bool| {
        let mut record = query(table, TimeDelta::zero());
        (record.tables[0].scanned.bytes, record.tables[0].table_bytes) = (scanned, whole);
        record.routing.is_cached = is_cached;
        state.record_queries(&[record]).await.unwrap();
        state.totals().await.unwrap().of(Totals::AVOIDED)
    };
    assert_eq!([avoided_after(75, 100, false).await, avoided_after(25, 100, false).await], [0.0, 0.0]);
    for _ in 0..2 {
        state.record_event(&compaction("once")).await.unwrap();
    }
    assert_eq!(avoided_after(10, 200, false).await, 90.0);
    assert_eq!(avoided_after(10, 200, true).await, 90.0);
    assert_eq!(avoided_after(200, 200, false).await, -10.0);
    let totals = state.totals().await.unwrap();
    assert_eq!([Totals::QUERIES, Totals::REWRITTEN, Totals::RECLAIMED].map(|name| totals.of(name)), [5.0, 7.0, 3.0]);
}

async fn pages_reach_a_rare_query_and_skip_none_that_share_a_time(store: Store) {
    let (state, first) = (store.open().await.unwrap(), query(Uuid::nil(), TimeDelta::hours(1)));
    let record = |number: i64| QueryRecord {
        id: Uuid::new_v4(),
        started_at: first.started_at + TimeDelta::milliseconds(number / 3),
        duration: Duration::from_millis(1 + number as u64 % 100),
        user: if number < 7 { "100%_sure" } else { "100% sure" }.into(),
        tables: Vec::new(),
        ..first.clone()
    };
    state.record_queries(&(0..10_100).map(record).collect::<Vec<_>>()).await.unwrap();
    let (search, mut next) = (QuerySearch { text: "%_SURE".into(), ..Default::default() }, Some(Cursor::default()));
    let (mut sizes, mut ids) = (Vec::new(), std::collections::HashSet::new());
    while let Some(from) = next {
        let found = state.search_queries(&search, from.to_string().parse().unwrap(), 2).await.unwrap();
        sizes.push(found.items.len());
        ids.extend(found.items.iter().map(|query| query.id));
        next = found.next;
    }
    assert_eq!((sizes, ids.len()), (vec![0, 2, 2, 2, 1], 7));

    let traffic = state.traffic(first.started_at).await.unwrap().into_values().next().unwrap();
    assert_eq!((traffic.queries, traffic.cost), (10_100, 2525.0));
    for (share, exact) in [(0.5, 50.0), (0.95, 95.0)] {
        assert!((traffic.quantile_ms(share).unwrap() / exact - 1.0).abs() < 0.05, "{share}");
    }
}

async fn processes_that_start_together_migrate_once_and_lose_no_count(store: Store) {
    let work = async |number: usize| {
        let (state, mut record) = (store.open().await.unwrap(), query(Uuid::nil(), TimeDelta::zero()));
        record.tables[0].table_bytes = 10;
        for round in 0..10 {
            state.record_queries(&[QueryRecord { id: Uuid::new_v4(), ..record.clone() }]).await.unwrap();
            state.record_event(&compaction(&format!("{number} {round}"))).await.unwrap();
        }
    };
    futures::future::join_all((0..4).map(work)).await;
    let totals = store.open().await.unwrap().totals().await.unwrap();
    assert_eq!([Totals::QUERIES, Totals::REWRITTEN].map(|name| totals.of(name)), [40.0, 280.0]);
}

async fn a_message_is_taken_once_or_withdrawn(store: Store) {
    let (sender, receiver) = (store.open().await.unwrap(), store.open().await.unwrap());
    let listen = async {
        loop {
            receiver.receive_messages(|number: u8| number == 7).await.unwrap();
        }
    };
    let send = async {
        assert!(sender.send_message(&7, Duration::from_secs(60)).await.unwrap());
        assert!(!sender.send_message(&8, Duration::from_millis(100)).await.unwrap());
    };
    tokio::select! { () = listen => {}, () = send => {} }
    receiver.receive_messages(|_: u8| panic!("one is left")).await.unwrap();
}

async fn a_nul_in_a_search_finds_nothing(store: Store) {
    let (state, text) = (store.open().await.unwrap(), "a\0b".to_owned());
    let search = QuerySearch { group: text.clone(), engine: text.clone(), text: text.clone(), ..Default::default() };
    assert!(state.search_queries(&search, "1_\0".parse().unwrap(), 1).await.unwrap().items.is_empty());
    let search = EventSearch { scope: text.clone(), operation: text.clone(), ..Default::default() };
    assert!(state.search_events(&search, Cursor::default(), 1).await.unwrap().items.is_empty());
    assert!(state.event(&text).await.unwrap().is_none() && state.held_statement(&text).await.unwrap().is_none());
}

async fn a_backup_restores_whole_and_only_into_an_empty_store(store: Store) {
    let (origin, table) = (Store::on_sqlite(), Uuid::new_v4());
    let (first, records) = (origin.open().await.unwrap(), [3, 2].map(|age| query(table, TimeDelta::seconds(age))));
    first.record_queries(&records).await.unwrap();
    first.record_event(&compaction("one")).await.unwrap();
    first.mark_shared(table, String::new()).await.unwrap();
    let _lease = first.take_lease(table).await.unwrap();

    let [there, back] = ["there", "back"].map(|name| store.folder.path().join(name));
    let (second, rows) = (store.open().await.unwrap(), first.back_up(&there).await.unwrap());
    assert!(first.back_up(&there).await.unwrap_err().message.contains("exists"));
    assert_eq!(second.restore(&there, async |_| Ok(())).await.unwrap(), rows);
    assert!(second.restore(&there, async |_| Ok(())).await.unwrap_err().message.contains("already"));
    assert_eq!(second.back_up(&back).await.unwrap(), rows);

    let end = Store::on_sqlite();
    let third = end.open().await.unwrap();
    let whole = std::fs::read(&back).unwrap();
    for damaged in [&whole[..whole.len() / 2], &[]] {
        std::fs::write(&there, damaged).unwrap();
        assert_eq!(third.restore(&there, async |_| Ok(())).await.unwrap_err().kind, ErrorKind::Corrupt);
    }
    third.restore(&back, async |_| Ok(())).await.unwrap();
    assert_eq!(third.recent_queries(9).await.unwrap(), records);
    assert_eq!(third.recent_events(None, 9).await.unwrap(), first.recent_events(None, 9).await.unwrap());
    assert_eq!(third.totals().await.unwrap(), first.totals().await.unwrap());
    assert_eq!(third.permit_deletion(table, String::new()).await.unwrap_err().kind, ErrorKind::PermissionDenied);
    third.take_lease(table).await.unwrap();
}
