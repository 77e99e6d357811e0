//! Which layout is chosen, and when it is written.

use iceberg::TableUpdate;
use iceberg::spec::{NullOrder, SortDirection, SortField, SortOrder, Transform, UnboundPartitionSpec};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use tidegate_model::{FindingKind, Health, Layout, Severity};

use super::*;
use crate::compaction::fixture::awkward;

const AUTO: &str = "mode = 'auto'\nmanifests = false\n";

#[tokio::test]
async fn two_kinds_of_queries_get_cells_that_serve_both_as_predicted() {
    let fixture = table("", 20).await;
    fixture.look_up("key", 60, 0..0).await;
    fixture.look_up("text", 60, 0..0).await;
    let (stored, simulation) = (fixture.stored_files().await, fixture.simulate().await);
    assert_eq!(fixture.stored_files().await, stored);
    let kinds: Vec<_> = simulation.candidates.iter().map(|candidate| candidate.layout.kind()).collect();
    assert_eq!(kinds, ["bin_pack", "sort", "zorder", "cut_tree"]);
    let (sort, chosen) = (&simulation.candidates[1], simulation.candidates.iter().find(|own| own.is_chosen).unwrap());
    assert!(sort.score.bytes > 0.45 && chosen.layout.cell_columns().len() == 2, "{simulation:#?}");

    fixture.compact().await;
    let shares = [fixture.share_read("key").await, fixture.share_read("text").await];
    assert!(shares.iter().all(|share| *share < 0.25), "{shares:?}");
    let error = chosen.score.bytes / shares[0].midpoint(shares[1]);
    assert!((0.75..1.25).contains(&error), "{chosen:?} {shares:?}");
    assert_eq!(fixture.maintainer().assess(&fixture.name).await.unwrap().0.health, Health::Healthy);
}

#[tokio::test]
async fn awkward_values_survive_cells_on_any_columns_and_spilling() {
    for columns in [["key", "float"], ["text", "uuid"], ["record.x", "amount"], ["flag", "day"], ["bytes", "key"]] {
        let toml = "[maintenance]\nmemory_limit = '16MiB'\n[policy]\ntarget_file_size = '16KiB'\n";
        let fixture = Fixture::new(toml, commits(4, 1500, awkward)).await;
        for column in columns {
            fixture.filter_on(&[column], 15).await;
        }
        assert_eq!(fixture.simulate().await.candidates.len(), 4, "{columns:?}");
        fixture.compact().await;
        fixture.site.reconfigure(&format!("{toml}zorder_by = {columns:?}"));
        fixture.compact().await;
        assert!(fixture.files().await.iter().all(|file| file.path.contains("-byx")), "{columns:?}");
    }
}

#[tokio::test]
async fn without_queries_that_a_layout_can_serve_it_says_so_and_bin_packs() {
    let fixture = table("", 20).await;
    fixture.look_up("key", 9, 0..0).await;
    assert_eq!(fixture.simulate().await.choice, "bin-pack (9 scans on record, and it takes 10 to choose a layout)");

    let fixture = table("", 20).await;
    let mut queries = fixture.lookups("key", 50, 0..0).await;
    queries.iter_mut().for_each(|query| query.access.filters[0].operator = FilterOperator::NotEq);
    fixture.state.observe(&queries).await.unwrap();
    assert_eq!(fixture.simulate().await.choice, "bin-pack (no query has a filter that a layout can serve)");
    fixture.look_up("id", 50, 0..0).await;
    assert!(fixture.simulate().await.choice.starts_with("bin-pack (no layout serves its queries notably better"));
}

#[tokio::test]
async fn a_pinned_layout_wins_and_a_declared_order_yields_only_if_allowed() {
    let fixture = table("", 20).await;
    let field = SortField {
        source_id: 4,
        transform: Transform::Identity,
        direction: SortDirection::Ascending,
        null_order: NullOrder::First,
    };
    let sort_order = SortOrder { order_id: 1, fields: vec![field] };
    let updates =
        vec![TableUpdate::AddSortOrder { sort_order }, TableUpdate::SetDefaultSortOrder { sort_order_id: -1 }];
    fixture.lake.commit(&fixture.name, vec![], updates).await.unwrap();
    fixture.look_up("key", 50, 0..0).await;
    let cases = [
        ("", "sort by text (the table's declared sort order) (replace_sort_order is off)"),
        ("replace_sort_order = true", "sort by key (filtered on by 50 of 50 queries)"),
        ("replace_sort_order = true\nsort_by = 'kind'", "sort by kind (the policy's sort_by)"),
        ("sort_by = 'text'", "sort by text (the policy's sort_by); Bloom filters on key"),
        ("zorder_by = ['kind', 'id']", "Z-order by kind, id (the policy's zorder_by)"),
        ("layout = 'bin_pack'", "bin-pack"),
    ];
    for (policy, expected) in cases {
        fixture.site.reconfigure(&format!("{SMALL_BLOCKS}{policy}"));
        let choice = fixture.simulate().await.choice;
        assert!(choice.starts_with(expected), "{choice}");
    }
}

#[tokio::test]
async fn a_filter_that_arrives_through_a_join_orders_the_table_by_its_key() {
    let fixture = table("", 20).await;
    let server = fixture.site.serve().await;
    let client = server.connect().await;
    client
        .run("CREATE TABLE s.names AS SELECT n::bigint AS key, 'n' || n AS name FROM generate_series(1, 99) ns (n)")
        .await;
    for number in 0..15 {
        client
            .rows(&format!(
                "SELECT kind, count(*) FROM s.t JOIN s.names USING (key) WHERE name = 'n{number}' GROUP BY kind"
            ))
            .await;
    }
    server.stop().await;
    let simulation = fixture.simulate().await;
    let chosen = &simulation.candidates.iter().find(|own| own.is_chosen).unwrap().layout;
    assert_eq!(chosen.key()[0].column.name, "key", "{chosen}");
}

#[tokio::test]
async fn the_worker_rewrites_full_files_only_once_that_pays() {
    let fixture = table(AUTO, 10).await;
    fixture.site.reconfigure(&format!("{SMALL_BLOCKS}{AUTO}payback_within = '1d'"));
    fixture.look_up("key", 12, 0..0).await;
    assert!(!fixture.work().await);
    let assessment = fixture.maintainer().assess(&fixture.name).await.unwrap().0;
    assert_eq!(assessment.finding(FindingKind::Disorder).unwrap().severity, Severity::Low);
    assert!(!fixture.simulate().await.payback.unwrap().pays);

    fixture.look_up("key", 30, 0..0).await;
    assert!(fixture.work().await && !fixture.work().await);
    assert!(fixture.share_read("key").await < 0.03);
}

#[tokio::test]
async fn a_swing_changes_no_layout_but_a_lasting_drift_does() {
    let fixture = table(AUTO, 10).await;
    fixture.look_up("key", 1200, 12..28).await;
    assert!(fixture.work().await);
    fixture.look_up("text", 60, 0..2).await;
    assert!(!fixture.work().await);
    let assessment = fixture.maintainer().assess(&fixture.name).await.unwrap().0;
    assert!(assessment.findings[0].evidence.ends_with("the queries may yet swing back"), "{assessment:?}");
    assert_eq!(assessment.health, Health::Healthy);

    fixture.look_up("text", 700, 0..12).await;
    assert!(fixture.work().await && !fixture.work().await);
    assert!(fixture.share_read("text").await < 0.2);
}

#[tokio::test]
async fn new_data_is_fitted_in_and_the_table_is_left_alone() {
    let fixture = table(AUTO, 10).await;
    fixture.look_up("key", 100, 0..0).await;
    fixture.look_up("text", 100, 0..0).await;
    assert!(fixture.work().await);
    let laid_out = fixture.files().await;
    fixture.append(rows(ROWS..ROWS + 4000)).await;
    fixture.append(rows(ROWS + 4000..ROWS + 8000)).await;
    let (rows, before) = (fixture.rows().await, fixture.share_read("key").await);
    assert!(fixture.work().await && !fixture.work().await);
    let files = fixture.files().await;
    assert!(laid_out.iter().all(|old| files.iter().any(|file| file.path == old.path)));
    assert!(fixture.share_read("key").await < before * 0.75 && fixture.rows().await == rows);
}

#[tokio::test]
async fn a_design_follows_a_rename_and_ends_with_its_column() {
    let fixture = table("", 20).await;
    fixture.look_up("key", 50, 0..0).await;
    fixture.look_up("text", 50, 0..0).await;
    fixture.compact().await;
    let server = fixture.site.serve().await;
    let layout = async || fixture.maintainer().inspect(&fixture.name).await.unwrap();
    server.connect().await.run("ALTER TABLE s.t RENAME text TO label").await;
    let renamed = layout().await;
    assert!(
        renamed.layout.to_string().contains("label")
            && renamed.plan.steps.iter().all(|step| step.operation.name() != "compact")
    );
    server.connect().await.run("ALTER TABLE s.t DROP label").await;
    assert!(matches!(layout().await.layout, Layout::Sort { key, .. } if key[0].column.name == "key"));
}

#[tokio::test]
async fn one_tree_serves_every_partition() {
    let spec = UnboundPartitionSpec::builder().add_partition_field(3, "half", Transform::Truncate(3)).unwrap().build();
    let properties = [("write.parquet.row-group-size-bytes".to_owned(), "4096".to_owned())].into();
    let define =
        |table: &mut iceberg::TableCreation| (table.partition_spec, table.properties) = (Some(spec), properties);
    let fixture = Fixture::with(SMALL_BLOCKS, commits(10, ROWS / 10, rows), define).await;
    for column in ["key", "text"] {
        fixture.look_up(column, 50, 0..0).await;
    }
    let advice = fixture.simulate().await.advice;
    assert_eq!(advice, ["0% of the queries can prune by the partition field half: consider dropping it"]);
    fixture.compact().await;
    assert!(fixture.share_read("key").await < 0.3 && fixture.share_read("text").await < 0.3);
}

#[tokio::test]
async fn lookups_that_the_order_cannot_serve_get_bloom_filters_which_survive_a_wider_type() {
    let site = crate::harness::Site::new(&format!("{SMALL_BLOCKS}mode = 'off'"));
    let server = site.serve().await;
    let client = server.connect().await;
    client.run(r#"CREATE TABLE t (a int, b int, pad text) WITH ("write.parquet.row-group-size-bytes" = '4096')"#).await;
    client.run("INSERT INTO t SELECT n * 7919 % 30011, n * 104729 % 30013, md5(n::text) FROM generate_series(1, 12000) ns (n)").await;
    let lookup = |column: &str, value: i64| format!("SELECT count(pad) FROM t WHERE {column} = {value}");
    for n in 1..=40 {
        client.rows(&lookup("a", n * 7919 % 30011)).await;
        client.rows(&lookup("b", n * 104_729 % 30013)).await;
    }
    client.rows("SELECT count(*) FROM tidegate.queries").await;
    let report = site.json(&["maintain", "public.t", "--only", "compact"]);
    assert!(report["events"][0]["reason"].as_str().unwrap().contains("Bloom filters on"), "{report}");
    let file = client.rows(r#"SELECT file_path FROM "t$files" LIMIT 1"#).await.remove(0);
    let reader =
        ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(file.trim_start_matches("file://")).unwrap())
            .unwrap();
    let has_filter = |column| reader.get_row_group_column_bloom_filter(0, column).unwrap().is_some();
    assert!((has_filter(0) || has_filter(1)) && !has_filter(2));

    for change in ["SELECT 1", "ALTER TABLE t ALTER a TYPE bigint, ALTER b TYPE bigint"] {
        client.run(change).await;
        for n in 5000..5010 {
            assert_eq!(client.rows(&lookup("a", n * 7919 % 30011)).await, ["1"]);
            assert_eq!(client.rows(&lookup("b", n * 104_729 % 30013)).await, ["1"]);
        }
    }
}
