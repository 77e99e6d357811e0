use std::sync::Arc;

use arrow::array::{ArrayRef, Date32Array, Float32Array, Int32Array, ListArray, RecordBatch, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::Field;
use iceberg::TableUpdate;
use iceberg::spec::{DataContentType, ListType, Literal, NestedField, PrimitiveType, StructType, Transform, Type};

use super::author::{Author, longs, texts, with_id};

fn column(id: i32, name: &str, kind: impl Into<Type>) -> NestedField {
    NestedField::optional(id, name, kind.into())
}

fn list_of_structs(children: Vec<NestedField>) -> NestedField {
    let element =
        NestedField::list_element(3, StructType::new(children.into_iter().map(Arc::new).collect()).into(), false);
    column(2, "items", ListType::new(Arc::new(element)))
}

fn one_item_each(element: impl Fn(&ArrayRef) -> Field, children: Vec<(Field, ArrayRef)>) -> ArrayRef {
    let structs: ArrayRef = Arc::new(StructArray::from(
        children.into_iter().map(|(field, child)| (Arc::new(field), child)).collect::<Vec<_>>(),
    ));
    Arc::new(ListArray::new(
        Arc::new(element(&structs)),
        OffsetBuffer::from_lengths(vec![1; structs.len()]),
        structs,
        None,
    ))
}

#[tokio::test]
async fn columns_that_swap_names_keep_their_values() {
    let t = Author::start("create table t (a text, b bytea, c text); insert into t values ('a', '\\xff', 'c')").await;
    let (text, binary) = (PrimitiveType::String, PrimitiveType::Binary);
    t.set_columns(vec![column(1, "b", text.clone()), column(2, "a", binary), column(4, "c", text)]).await;
    assert_eq!(t.client.rows("select a, b, c from t where b = 'a' and c is null").await, ["\\xff|a|NULL"]);
}

#[tokio::test]
async fn fields_inside_a_list_follow_their_ids_and_defaults() {
    let t = Author::start("create table t (id bigint)").await;
    let id = || column(1, "id", PrimitiveType::Long);
    t.set_columns(vec![
        id(),
        list_of_structs(vec![column(4, "x", PrimitiveType::Int), column(5, "y", PrimitiveType::Long)]),
    ])
    .await;
    let (x, y): (ArrayRef, _) = (Arc::new(Int32Array::from(vec![7])), longs([8]));
    let items = one_item_each(
        |structs| with_id(3, "element", structs),
        vec![(with_id(4, "x", &x), x), (with_id(5, "y", &y), y)],
    );
    t.commit(vec![t.data(vec![(1, longs([1])), (2, items)])]).await;
    t.update(vec![TableUpdate::UpgradeFormatVersion { format_version: iceberg::spec::FormatVersion::V3 }]).await;
    let readded = column(6, "x", PrimitiveType::Long).with_initial_default(Literal::long(-1));
    let tag = column(7, "tag", PrimitiveType::String)
        .with_initial_default(Literal::string("old"))
        .with_write_default(Literal::string("new"));
    t.set_columns(vec![id(), list_of_structs(vec![readded, column(4, "y", PrimitiveType::Long)]), tag]).await;
    t.client.run("insert into t (id) values (2)").await;
    assert_eq!(t.client.rows("select id, items[1] from t where tag = 'old'").await, [r#"1|{"x":-1,"y":7}"#]);
    assert_eq!(t.sorted("select tag from t where tag is not null").await, ["new", "old"]);
}

#[tokio::test]
async fn defaults_in_a_v2_table_are_read_and_survive_our_commits() {
    let t = Author::start("create table t (id bigint); insert into t values (1)").await;
    let metadata = async || t.table().await.loaded.metadata_location.clone().unwrap().replace("file://", "");
    let added = serde_json::json!({ "id": 2, "name": "n", "type": "int", "required": false, "initial-default": 7 });
    let mut json: serde_json::Value = serde_json::from_slice(&std::fs::read(metadata().await).unwrap()).unwrap();
    json["schemas"][0]["fields"].as_array_mut().unwrap().push(added.clone());
    json["last-column-id"] = 2.into();
    std::fs::write(metadata().await, json.to_string()).unwrap();

    let server = t.site.serve().await;
    server.connect().await.run("insert into t values (2, 8)").await;
    assert_eq!(t.sorted("select * from t").await, ["1|7", "2|8"]);
    let written: serde_json::Value = serde_json::from_slice(&std::fs::read(metadata().await).unwrap()).unwrap();
    assert_eq!(written["schemas"][0]["fields"][1], added);
    assert!(written["properties"].as_object().is_none_or(|properties| properties.is_empty()));
}

#[tokio::test]
async fn promoted_columns_are_pruned_and_read_in_their_new_types() {
    let t = Author::start("create table t (i int, f real, d numeric(4, 2), day date) with (format_version = 3, partitioning = array['bucket(i, 4)', 'month(day)'])").await;
    t.client.run("insert into t values (-7, 0.5, 1.25, '2024-03-05')").await;
    let before = t.table().await.current().snapshot_id().unwrap();
    let wider = PrimitiveType::Decimal { precision: 30, scale: 2 };
    let columns =
        [("i", PrimitiveType::Long), ("f", PrimitiveType::Double), ("d", wider), ("day", PrimitiveType::Timestamp)];
    t.set_columns((1..).zip(columns).map(|(id, (name, kind))| column(id, name, kind)).collect()).await;
    let filter = "i = -7 and f = 0.5 and d = 1.25 and day = '2024-03-05'";
    assert_eq!(t.client.rows(&format!("select * from t where {filter}")).await, ["-7|0.5|1.25|2024-03-05 00:00:00"]);
    assert_eq!(
        t.client.rows(&format!("select * from t for version as of {before} where {filter}")).await,
        ["-7|0.5|1.25|2024-03-05"]
    );
}

#[tokio::test]
async fn an_imported_file_is_read_by_its_partition_and_the_name_mapping() {
    let t = Author::start("create table t (id bigint)").await;
    let (region, day) = (column(5, "region", PrimitiveType::String), column(6, "day", PrimitiveType::Date));
    t.set_columns(vec![
        column(1, "id", PrimitiveType::Long),
        list_of_structs(vec![column(4, "x", PrimitiveType::Double)]),
        region,
        day,
    ])
    .await;
    t.set_spec(&[(5, "region", Transform::Identity)]).await;
    let x: ArrayRef = Arc::new(Float32Array::from(vec![0.5]));
    let items = one_item_each(
        |structs| Field::new("item", structs.data_type().clone(), true),
        vec![(Field::new("old_x", x.data_type().clone(), true), x)],
    );
    let columns = [
        ("legacy_id", longs([1])),
        ("items", items),
        ("id", texts(&[Some("unmapped")])),
        ("day", Arc::new(Date32Array::from(vec![1]))),
    ];
    let mut file = t.file(DataContentType::Data, &RecordBatch::try_from_iter(columns).unwrap());
    t.commit(vec![file.partition([Some(Literal::string("eu"))].into_iter().collect()).build().unwrap()]).await;
    let (code, message) = t.client.error("select id from t").await;
    assert!(code == "0A000" && message.contains("name mapping"), "{message}");

    let mapping = r#"[{"field-id": 1, "names": ["legacy_id"]},
        {"field-id": 2, "names": ["items"], "fields": [{"field-id": 3, "names": ["element"], "fields": [{"field-id": 4, "names": ["old_x"]}]}]}]"#;
    t.update(vec![TableUpdate::SetProperties {
        updates: [("schema.name-mapping.default".into(), mapping.into())].into(),
    }])
    .await;
    assert_eq!(
        t.client.rows("select id, items[1], region, day from t where region = 'eu' and id = 1").await,
        [r#"1|{"x":0.5}|eu|NULL"#]
    );
}
