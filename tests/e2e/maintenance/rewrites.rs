//! Compaction with deletes and row lineage, and the rewrites of delete files and manifests.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StructArray};
use iceberg::TableUpdate;
use iceberg::spec::FormatVersion::{V1, V2, V3};
use iceberg::spec::{NestedField, PrimitiveType, StructType, Transform, UnboundPartitionSpec};
use tidegate_lake::manifest::{Content, FileEntry};
use tidegate_lake::partition::Partition;
use tidegate_model::Operation::{Compact, Deletes, Manifests};
use tidegate_model::{Predicate, Value};

use super::oracle::{ID, KEY, LAST_UPDATED, ROW_ID};
use super::world::{World, effect};
use super::writer::{partition, rows};
use crate::compaction::fixture::{self, Fixture};
use crate::reading::author::{Author, batch, longs, with_id};

#[tokio::test]
async fn scenario_01_a_file_a_little_over_the_target_is_split_and_every_row_survives_once() {
    let noise = |id: i64| (0..100).map(|n| format!("{:010x}", fixture::scatter(id * 100 + n))).collect();
    let codec = ("write.parquet.compression-codec".to_owned(), "uncompressed".to_owned());
    let rows = vec![fixture::plain(0..10_800, Some, noise)];
    let fixture = Fixture::with("[policy]\ntarget_file_size = '10MB'\nmax_delete_ratio = 0.00001", rows, |table| {
        table.properties.extend([codec])
    })
    .await;
    let (table, file) = (fixture.table().await, fixture.files().await.remove(0));
    assert_eq!(file.bytes / 1_000_000, 11);
    // Its size alone is no reason to rewrite it.
    let delete = table.write_positions("first", &[(file, [0].into())]).await.unwrap().remove(0);
    fixture.lake.append(&table, &[Arc::new(delete)]).await.unwrap();

    fixture.maintain().await.unwrap();
    let files = fixture.files().await;
    assert_eq!(files.len(), 2);
    assert!(files.iter().flat_map(|file| fixture::keys(file)).eq((1..10_800).map(Some)));
}

#[tokio::test]
async fn scenario_05_an_equality_delete_leaves_rows_whose_key_is_null() {
    let world = World::new(V2, "").await;
    let mut keyless = rows(10..12, 0);
    keyless.iter_mut().for_each(|row| _ = row.remove(&KEY));
    world.commit(vec![world.data_file(&[rows(0..3, 0), keyless].concat(), partition(None)).await]).await;
    world.delete_keys(&[0]).await;
    world.maintain(&[Compact]).await;
    assert_eq!((world.ids().await, world.file_counts().await), (vec![1, 2, 10, 11], (1, 0)));

    world.commit(vec![world.equality_file(KEY, &[None], partition(None)).await]).await;
    world.maintain(&[Compact]).await;
    assert_eq!((world.ids().await, world.file_counts().await), (vec![1, 2], (1, 0)));
}

#[tokio::test]
async fn scenario_06_an_insert_survives_a_global_equality_delete_of_its_own_commit() {
    let world = World::new(V2, "").await;
    world.commit(vec![world.data_file(&rows(0..3, 7), partition(Some(7))).await]).await;
    let mut again = rows(9..10, 7);
    again[0].insert(KEY, 1);
    let delete = world.equality_file(KEY, &[Some(1)], partition(None)).await;
    world.commit(vec![world.data_file(&again, partition(Some(7))).await, delete]).await;
    world.maintain(&[Compact]).await;
    assert_eq!((world.ids().await, world.file_counts().await), (vec![0, 2, 9], (1, 0)));
}

#[tokio::test]
async fn scenario_07_equal_partitions_of_two_specs_share_no_deletes_and_no_files() {
    let world = World::new(V2, "").await;
    let spec = UnboundPartitionSpec::builder().add_partition_field(KEY, "key", Transform::Identity).unwrap().build();
    world.update(vec![TableUpdate::AddSpec { spec }]).await;
    let by_key = Partition { spec_id: 2, ..partition(Some(7)) };
    for (id, partition) in [(0, partition(Some(7))), (1, by_key.clone()), (2, by_key)] {
        let mut row = rows(id..id + 1, 7);
        row[0].insert(KEY, 7);
        world.commit(vec![world.data_file(&row, partition).await]).await;
    }
    world.commit(vec![world.equality_file(KEY, &[Some(7)], partition(Some(7))).await]).await;
    world.maintain(&[Compact]).await;
    assert_eq!((world.ids().await, world.file_counts().await), (vec![1, 2], (1, 0)));
}

#[tokio::test]
async fn scenario_08_a_position_delete_in_the_third_row_group_holds_before_and_after_compaction() {
    let t = Author::start("create table t (id bigint)").await;
    let data = t.data(vec![(1, longs(0..400))]);
    t.commit(vec![t.position_deletes(data.file_path(), [200, 201, 203]), data]).await;
    for _ in 0..2 {
        assert_eq!(t.client.rows("select id from t where id between 200 and 204 limit 2").await, ["202", "204"]);
        assert_eq!(t.client.rows("select count(*) from t").await, ["397"]);
        t.site.json(&["maintain", "public.t", "--only", "compact"]);
    }
    assert_eq!(t.data_files().await[0].rows, 397);
}

#[tokio::test]
async fn scenario_09_five_million_equality_keys_are_applied_under_a_memory_limit() {
    const KEYS: i64 = 5_000_000;
    let world = World::new(V2, "").await;
    let ids = || (0..20_000).map(|n| n * 511);
    world.commit(vec![world.file(Content::Data, &batch(vec![(ID, longs(ids()))]), partition(None)).await]).await;
    let keys = world
        .file(Content::EqualityDeletes, &batch(vec![(ID, longs((0..KEYS).rev().map(|n| n * 2)))]), partition(None))
        .await;
    world.commit(vec![FileEntry { equality_ids: vec![ID], ..keys }]).await;
    world.try_maintain(&[Compact]).await.unwrap();
    assert_eq!(world.file_counts().await, (1, 0));
    assert!(world.ids().await.into_iter().eq(ids().filter(|id| id % 2 == 1 || *id >= 2 * KEYS)));
}

#[tokio::test]
async fn scenario_10_no_removed_file_is_live_again_after_twelve_rewrites_and_appends() {
    for version in [V1, V2, V3] {
        let (world, mut removed) = (World::new(version, "").await, HashSet::new());
        let live = async || {
            world
                .table()
                .await
                .current()
                .live_files()
                .await
                .unwrap()
                .data
                .iter()
                .map(|file| file.path.clone())
                .collect::<Vec<_>>()
        };
        for round in 0..12 {
            world.append_tens(round * 20..round * 20 + 20).await;
            let inputs = live().await;
            assert!(inputs.iter().all(|path| !removed.contains(path)));
            assert_eq!(world.maintain(&[if round % 3 == 2 { Manifests } else { Compact }]).await.len(), 1);
            let after = live().await;
            removed.extend(inputs.into_iter().filter(|path| !after.contains(path)));
        }
        assert!(world.ids().await.into_iter().eq(0..240));
    }
}

#[tokio::test]
async fn scenario_17_row_ids_are_the_same_after_a_manifest_rewrite_and_a_compaction() {
    let world = World::new(V3, "sort_by = 'id desc'").await;
    world.append(0..250).await;
    world.append_tens(250..280).await;
    world.delete_positions(&[0, 120, 255]).await;
    world.delete_keys(&[7]).await;
    for operation in [Manifests, Compact] {
        assert_eq!(world.maintain(&[operation]).await.len(), 1);
        for row in world.rows().await {
            assert_eq!((row[&ROW_ID], row[&LAST_UPDATED]), (row[&ID], 1 + (row[&ID] - 240).max(0) / 10));
        }
    }
    assert_eq!((world.rows().await.len(), world.file_counts().await), (276, (1, 0)));
}

#[tokio::test]
async fn scenario_18_swapped_names_and_a_child_added_again_survive_compaction() {
    let t = Author::start("create table t (a bigint, b bigint)").await;
    let long = |id, name: &str| NestedField::optional(id, name, PrimitiveType::Long.into());
    let nested =
        |x| NestedField::optional(3, "s", StructType::new(vec![long(4, "kept").into(), long(x, "x").into()]).into());
    let structs = |children: [(i32, ArrayRef); 2]| -> ArrayRef {
        Arc::new(StructArray::from(
            children.map(|(id, child)| (Arc::new(with_id(id, &format!("c{id}"), &child)), child)).to_vec(),
        ))
    };
    t.set_columns(vec![long(1, "a"), long(2, "b"), nested(5)]).await;
    t.commit(vec![t.data(vec![(1, longs([1])), (2, longs([2])), (3, structs([(4, longs([4])), (5, longs([5]))]))])])
        .await;
    t.set_columns(vec![long(1, "b"), long(2, "a"), nested(6)]).await;
    t.commit(vec![t.data(vec![
        (1, longs([10])),
        (2, longs([20])),
        (3, structs([(4, longs([40])), (6, longs([60]))])),
    ])])
    .await;

    t.site.json(&["maintain", "public.t", "--only", "compact"]);
    assert_eq!(t.data_files().await.len(), 1);
    assert_eq!(t.sorted("select a, b, s from t").await, [r#"20|10|{"kept":40,"x":60}"#, r#"2|1|{"kept":4,"x":null}"#]);
}

#[tokio::test]
async fn scenario_19_bounds_hold_short_and_long_strings_across_row_groups() {
    let text = |id: i64| {
        if id / 500 % 2 == 0 {
            format!("m{id}")
        } else {
            format!("{}{id}", ["a", "z", "\u{10ffff}"][id as usize % 3].repeat(70))
        }
    };
    for metrics in ["full", "truncate(16)"] {
        let properties = [("write.parquet.row-group-size-bytes", "2000"), ("write.metadata.metrics.default", metrics)];
        let rows = fixture::commits(6, 500, |ids| fixture::plain(ids, Some, text));
        let fixture = Fixture::with("", rows, |table| {
            table.properties.extend(properties.map(|(key, value)| (key.into(), value.into())))
        })
        .await;
        fixture.compact().await;
        let (table, file) = (fixture.table().await, fixture.files().await.remove(0));
        let range = table.column_range(&file, 4);
        assert!(file.split_offsets.len() > 2 && range.lower.is_some());
        for batch in fixture::read(&file) {
            for value in
                batch["text"].as_string::<i32>().iter().map(|text| Value::Bytes(text.unwrap().as_bytes().into()))
            {
                assert!(
                    range.lower.iter().all(|lower| *lower <= value) && range.upper.iter().all(|upper| value <= *upper)
                );
            }
        }
    }
}

#[tokio::test]
async fn a_large_partition_is_committed_in_parts_and_then_left_alone() {
    let world = World::new(V2, "sort_by = 'key desc'\npart_size = '6KiB'\ntarget_file_size = '4KiB'").await;
    world.append_tens(0..160).await;
    world.delete_keys(&[3, 150]).await;
    let events = world.maintain(&[Compact]).await;
    assert!(events.len() > 2 && events.iter().all(|event| effect(event).bytes_before < 7 << 10), "{events:?}");
    assert_eq!(world.file_counts().await.1, 0);
    world.maintain(&[Compact]).await;
    world.maintain(&[Compact]).await;
    assert_eq!(world.maintain(&[Compact]).await, []);
}

#[tokio::test]
async fn position_deletes_are_merged_for_each_data_file_and_keep_their_sequence_numbers() {
    let world = World::new(V2, "").await;
    world.append_tens(0..30).await;
    for ids in [&[1, 11, 21][..], &[2, 12], &[3]] {
        world.delete_positions(ids).await;
    }
    world.drop_file_of(25).await;
    world.append(30..40).await;
    let events = world.maintain(&[Deletes]).await;
    assert_eq!((effect(&events[0]).files_before, effect(&events[0]).files_after), (3, 2));
    let deletes = world.table().await.current().delete_files().await.unwrap();
    let mut facts: Vec<_> =
        deletes.iter().map(|file| (file.rows, file.sequence_number, file.only_target().is_some())).collect();
    facts.sort();
    assert_eq!(facts, [(2, 6, true), (3, 6, true)]);
    assert_eq!(world.maintain(&[Deletes]).await, []);
}

#[tokio::test]
async fn after_an_upgrade_position_deletes_become_one_vector_for_each_data_file() {
    let world = World::new(V2, "").await;
    world.append_tens(0..20).await;
    world.delete_positions(&[1, 11]).await;
    world.update(vec![TableUpdate::UpgradeFormatVersion { format_version: V3 }]).await;
    world.delete_positions(&[2]).await;
    world.maintain(&[Deletes]).await;
    let tasks = world.table().await.current().plan_files(&Predicate::Unknown).await.unwrap().tasks;
    assert!(tasks.iter().all(|task| matches!(&task.position_deletes[..], [vector] if vector.blob.is_some())));
    assert_eq!((world.ids().await.len(), world.file_counts().await), (17, (2, 2)));
}

#[tokio::test]
async fn a_dangling_delete_is_dropped_and_one_that_applies_is_kept() {
    let world = World::new(V2, "").await;
    world.delete_keys(&[1]).await;
    world.append(0..10).await;
    world.delete_keys(&[2]).await;
    world.maintain(&[Deletes]).await;
    assert_eq!((world.ids().await.len(), world.file_counts().await), (9, (1, 1)));
}

#[tokio::test]
async fn manifests_are_merged_past_the_limit_by_spec_and_content() {
    let world = World::new(V2, "max_manifests = 8\ncompact = false").await;
    world.append_tens(0..40).await;
    for part in 0..2 {
        world.commit(vec![world.data_file(&rows(50 + part..51 + part, part), partition(Some(part))).await]).await;
        world.delete_keys(&[part]).await;
    }
    let manifests = async || world.table().await.current().manifest_list().await.unwrap().len();
    world.maintain(&[]).await;
    assert_eq!(manifests().await, 8);

    world.append(0..1).await;
    let before = world.table().await.current().live_files().await.unwrap();
    world.maintain(&[]).await;
    assert_eq!(manifests().await, 3);
    let after = world.table().await.current().live_files().await.unwrap();
    assert!(before.all().all(|file| after.all().any(|kept| kept == file)));
}

#[tokio::test]
async fn a_large_row_group_with_a_deleted_row_is_not_copied() {
    let world = World::new(V2, "").await;
    world.append(0..66_000).await;
    world.append_tens(66_000..66_020).await;
    world.delete_keys(&[66_001]).await;
    world.delete_positions(&[7]).await;
    let before = world.ids().await;
    world.maintain(&[Compact]).await;
    assert_eq!(world.file_counts().await, (1, 0));
    assert!(world.ids().await == before && !before.contains(&7));
}
