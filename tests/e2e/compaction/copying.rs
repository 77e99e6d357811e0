//! Bin-packing that takes large row groups as they are stored.

use std::sync::Arc;

use arrow::array::{Float64Array, Int32Array, RecordBatch};
use iceberg::TableUpdate;
use parquet::file::metadata::ParquetMetaDataReader;
use tidegate_lake::manifest::FileEntry;

use super::fixture::*;

const LARGE: i64 = 66_000;

fn narrow(ids: std::ops::Range<i64>, float: f64) -> RecordBatch {
    let floats = Float64Array::from_iter_values(ids.clone().map(|id| if id % 999 == 0 { float } else { 1.5 }));
    let ids = Int32Array::from_iter_values(ids.map(|id| id as i32));
    RecordBatch::try_from_iter_with_nullable([("id", Arc::new(ids) as _, true), ("x", Arc::new(floats) as _, true)])
        .unwrap()
}

/// Two large files around two small ones.
fn mixed(float: f64) -> Vec<RecordBatch> {
    [0..LARGE, -10..0, -20..-10, LARGE..2 * LARGE].map(|ids| narrow(ids, float)).into()
}

fn group_rows(file: &FileEntry) -> Vec<i64> {
    let file = std::fs::File::open(file.path.trim_start_matches("file://")).unwrap();
    let footer = ParquetMetaDataReader::new().parse_and_finish(&file).unwrap();
    footer.row_groups().iter().map(|group| group.num_rows()).collect()
}

#[tokio::test]
async fn large_row_groups_are_copied_beside_small_ones_that_are_merged() {
    let fixture = Fixture::new("", mixed(-2.0)).await;
    fixture.compact().await;
    let [file] = &fixture.files().await[..] else { panic!("not one file") };
    assert_eq!(group_rows(file), [LARGE, 20, LARGE]);
    let [id, x] = [1, 2].map(|field| file.metrics.column(field));
    assert_eq!((id.lower, id.upper), (Some(&(-20i32).to_le_bytes()[..]), Some(&131_999i32.to_le_bytes()[..])));
    assert_eq!((x.lower, x.nans, x.nulls), (Some(&(-2f64).to_le_bytes()[..]), Some(0), Some(0)));

    let server = fixture.site.serve().await;
    let found = server.connect().await.rows("SELECT id, x FROM s.t WHERE id IN (-3, 40959, 131868) ORDER BY id").await;
    assert_eq!(found, ["-3|1.5", "40959|-2", "131868|-2"]);
}

#[tokio::test]
async fn nans_and_another_codec_are_not_copied() {
    let (with_nans, recoded) = (Fixture::new("", mixed(f64::NAN)).await, Fixture::new("", mixed(0.0)).await);
    let updates = [("write.parquet.compression-codec".to_owned(), "snappy".to_owned())].into();
    recoded.lake.commit(&recoded.name, Vec::new(), vec![TableUpdate::SetProperties { updates }]).await.unwrap();
    for (fixture, nans) in [(with_nans, 133), (recoded, 0)] {
        fixture.maintain().await.unwrap();
        let file = &fixture.files().await[0];
        assert_eq!((group_rows(file), file.metrics.column(2).nans), (vec![2 * LARGE + 20], Some(nans)));
    }
}

#[tokio::test]
async fn verification_catches_one_changed_byte_in_a_copy() {
    let fixture = Fixture::new("", mixed(0.0)).await;
    let maintainer = fixture.maintainer_with(async |bytes| {
        let mut bytes = bytes.to_vec();
        bytes[1000] ^= 1;
        Ok(bytes.into())
    });
    let error = maintainer.maintain(&fixture.name, compaction()).await.unwrap_err();
    assert!(error.message.contains("failed verification: their rows differ"), "{error}");
    assert_eq!(fixture.files().await.len(), 4);
}
