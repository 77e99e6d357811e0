use std::sync::Arc;

use arrow::array::{ArrayRef, StructArray};
use iceberg::spec::{DataContentType, Literal, NestedField, PrimitiveType, StructType, Transform, Type};

use super::author::{Author, ROWS_PER_GROUP, batch, longs, texts, with_id};

#[tokio::test]
async fn a_position_delete_holds_when_earlier_row_groups_are_pruned_and_under_a_limit() {
    let t = Author::start("create table t (id bigint)").await;
    let group = ROWS_PER_GROUP as i64;
    let data = t.data(vec![(1, longs(0..4 * group))]);
    // Deletes in the same commit apply too. The last row group goes whole.
    let deletes = t.position_deletes(data.file_path(), [200, 201, 203, 299].into_iter().chain(3 * group..4 * group));
    t.commit(vec![data, deletes]).await;
    assert_eq!(t.client.rows("select id from t where id >= 200 limit 2").await, ["202", "204"]);
    assert_eq!(t.client.rows("select id from t where id >= 297").await, ["297", "298"]);
    assert_eq!(t.client.rows("select count(*), max(id) from t").await, ["296|298"]);
    assert_eq!(t.client.rows("select count(*) from t").await, ["296"]);
    assert_eq!(t.client.rows("select count(*) from (select 1 from t limit 1000) limited").await, ["296"]);
    assert_eq!(t.client.rows("select id from t order by id desc limit 1").await, ["298"]);
}

#[tokio::test]
async fn an_equality_delete_matches_null_only_with_null_and_spares_rows_of_its_own_commit() {
    let t =
        Author::start("create table t (id bigint, key text); insert into t values (1, 'x'), (2, null), (3, 'y')").await;
    let again = t.data(vec![(1, longs([4])), (2, texts(&[Some("x")]))]);
    t.commit(vec![t.equality_deletes(vec![(2, texts(&[Some("x")]))], &[]), again]).await;
    assert_eq!(t.sorted("select id from t").await, ["2", "3", "4"]);
    t.commit(vec![t.equality_deletes(vec![(2, texts(&[None]))], &[])]).await;
    assert_eq!(t.sorted("select id from t").await, ["3", "4"]);
    t.commit(vec![t.equality_deletes(vec![(1, longs([3, 4])), (2, texts(&[Some("y"), Some("y")]))], &[])]).await;
    assert_eq!(t.sorted("select * from t where key is not null").await, ["4|x"]);
    assert_eq!(t.client.rows("select count(*) from t").await, ["1"]);
}

#[tokio::test]
async fn equal_partitions_of_two_specs_do_not_share_deletes_but_all_share_unpartitioned_ones() {
    let t = Author::start("create table t (id bigint, a bigint, b bigint) with (partitioning = 'a')").await;
    t.client.run("insert into t values (1, 7, 7), (1, 8, 7), (2, 7, 7)").await;
    t.set_spec(&[(3, "b", Transform::Identity)]).await;
    t.client.run("insert into t values (1, 9, 7), (1, 9, 8)").await;
    t.commit(vec![t.equality_deletes(vec![(1, longs([1]))], &[Literal::long(7)])]).await;
    t.commit(vec![t.equality_deletes(vec![(1, longs([5]))], &[Literal::long(8)])]).await;
    assert_eq!(t.sorted("select * from t").await, ["1|7|7", "1|8|7", "1|9|8", "2|7|7"]);
    t.set_spec(&[]).await;
    t.commit(vec![t.equality_deletes(vec![(1, longs([1]))], &[])]).await;
    assert_eq!(t.sorted("select * from t").await, ["2|7|7"]);
}

#[tokio::test]
async fn a_key_column_still_counts_after_it_is_dropped_also_inside_a_struct() {
    let t = Author::start("create table t (id bigint, key bigint)").await;
    let long = |id, name: &str| NestedField::optional(id, name, PrimitiveType::Long.into());
    let nested = |children: Vec<NestedField>| {
        NestedField::optional(3, "s", Type::Struct(StructType::new(children.into_iter().map(Arc::new).collect())))
    };
    let structs = |children: Vec<(i32, ArrayRef)>| -> ArrayRef {
        Arc::new(StructArray::from(
            children
                .into_iter()
                .map(|(id, child)| (Arc::new(with_id(id, &format!("c{id}"), &child)), child))
                .collect::<Vec<_>>(),
        ))
    };
    t.set_columns(vec![long(1, "id"), long(2, "key"), nested(vec![long(4, "kept"), long(5, "inner")])]).await;
    t.commit(vec![t.data(vec![
        (1, longs(1..4)),
        (2, longs(11..14)),
        (3, structs(vec![(4, longs(21..24)), (5, longs(31..34))])),
    ])])
    .await;
    let mut by_inner = t.file(DataContentType::EqualityDeletes, &batch(vec![(3, structs(vec![(5, longs([32]))]))]));
    t.commit(vec![
        t.equality_deletes(vec![(2, longs([11]))], &[]),
        by_inner.equality_ids(Some(vec![5])).build().unwrap(),
    ])
    .await;
    t.set_columns(vec![long(1, "id"), long(6, "key"), nested(vec![long(4, "kept")])]).await;
    assert_eq!(t.sorted("select * from t").await, [r#"3|NULL|{"kept":23}"#]);
}

#[tokio::test]
async fn position_and_equality_deletes_apply_together() {
    let t = Author::start("create table t as select id from generate_series(0, 9) id").await;
    let path = &t.data_files().await[0].path;
    t.commit(vec![t.position_deletes(path, [0, 1]), t.equality_deletes(vec![(1, longs([1, 2]))], &[])]).await;
    t.client.run("insert into t values (2)").await;
    assert_eq!(t.sorted("select id from t where id < 5").await, ["2", "3", "4"]);
    assert_eq!(t.sorted("select a.id from t a join t b on a.id = b.id + 7").await, ["9"]);
}

#[tokio::test]
async fn equality_deletes_beyond_the_memory_limit_spill() {
    const KEYS: i64 = 5_000_000;
    let t = Author::start_with(
        "[engines.datafusion]\ntype = 'datafusion'\nmemory_limit = '64MiB'",
        "create table t (id bigint)",
    )
    .await;
    t.commit(vec![t.data(vec![(1, longs((0..200_000).map(|n| n * 51)))])]).await;
    t.commit(vec![t.equality_deletes(vec![(1, longs((0..KEYS).rev().map(|n| n * 2)))], &[])]).await;
    let kept = (0..200_000).map(|n| n * 51).filter(|id| id % 2 == 1 || *id >= 2 * KEYS);
    assert_eq!(
        t.client.rows("select count(*), sum(id) from t").await,
        [format!("{}|{}", kept.clone().count(), kept.sum::<i64>())]
    );
    assert!(t.client.rows("explain select id from t").await.concat().contains("SortMergeJoin"));
}
