use std::sync::Arc;

use arrow::array::{ArrayRef, Decimal128Array, Int32Array, Int64Array, RecordBatch, StringArray};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{ArrowReaderOptions, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ArrowSchemaConverter, ArrowWriter};
use parquet::basic::Compression;
use parquet::file::metadata::{PageIndexPolicy, ParquetMetaData};
use parquet::file::page_index::column_index::ColumnIndexMetaData;
use parquet::file::writer::SerializedFileWriter;
use twox_hash::XxHash3_64;

use super::*;

const PAGE_ROWS: usize = 700;

fn draw(seed: u64, row: u64) -> u64 {
    XxHash3_64::oneshot_with_seed(seed, &row.to_le_bytes())
}

/// The seed picks the type, the number of rows and of distinct values, their runs and order, and where nulls are.
fn column(seed: u64) -> ArrayRef {
    let pick = |what: u64, options: &[u64]| options[draw(seed, u64::MAX - what) as usize % options.len()];
    let (rows, distinct) = (pick(0, &[1, 7, 8, 9, 700, 701, 3000]), pick(1, &[1, 2, 3, 17, 256, 257, 1 << 40]));
    let (run, order, null_run, nulls) =
        (pick(2, &[1, 1, 9, 100]), pick(3, &[0, 0, 1, 2]), pick(4, &[1, 20, 900]), pick(5, &[0, 0, 1, 4]));
    let numbers = (0..rows + 3).map(|row| {
        let number = [draw(7, draw(seed, row / run) % distinct), row / run, rows + 3 - row / run][order as usize];
        (draw(!seed, row / null_run) % 4 >= nulls).then_some(number as i64)
    });
    let decimals = |precision: u8| {
        let values = numbers.clone().map(|number| Some(i128::from(number?) % 10i128.pow(precision.into())));
        Arc::new(Decimal128Array::from_iter(values).with_precision_and_scale(precision, 2).unwrap())
    };
    let text = |number: i64| {
        let letter = |at: u64| ["\0", "a", "b", "é"][(number as u64 >> (2 * at)) as usize % 4];
        (0..(number as u64 >> 32) % 12).map(letter).collect::<String>()
    };
    let array: ArrayRef = match seed % 5 {
        0 => Arc::new(Int32Array::from_iter(numbers.clone().map(|number| Some(number? as i32)))),
        1 => Arc::new(Int64Array::from_iter(numbers.clone())),
        2 => decimals(9),
        3 => decimals(18),
        _ => Arc::new(StringArray::from_iter(numbers.clone().map(|number| number.map(text)))),
    };
    array.slice(3, rows as usize)
}

fn read(file: Vec<u8>) -> (Arc<ParquetMetaData>, RecordBatch) {
    let options = ArrowReaderOptions::new().with_page_index_policy(PageIndexPolicy::Required);
    let reader = ParquetRecordBatchReaderBuilder::try_new_with_options(Bytes::from(file), options).unwrap();
    (reader.metadata().clone(), reader.with_batch_size(1 << 20).build().unwrap().next().unwrap().unwrap())
}

fn pages(footer: &ParquetMetaData) -> String {
    let index = &footer.column_index().unwrap()[0][0];
    let bounds = match index {
        ColumnIndexMetaData::INT32(own) => {
            format!("{:?}", Vec::from_iter(own.min_values_iter().zip(own.max_values_iter())))
        }
        ColumnIndexMetaData::INT64(own) => {
            format!("{:?}", Vec::from_iter(own.min_values_iter().zip(own.max_values_iter())))
        }
        ColumnIndexMetaData::BYTE_ARRAY(own) => {
            format!("{:?}", Vec::from_iter(own.min_values_iter().zip(own.max_values_iter())))
        }
        other => panic!("{other:?}"),
    };
    let starts = footer.offset_index().unwrap()[0][0].page_locations().iter().map(|page| page.first_row_index);
    format!("{bounds} {:?} {:?} {:?}", index.null_counts(), index.get_boundary_order(), Vec::from_iter(starts))
}

#[test]
fn rows_statistics_and_page_indexes_are_those_of_the_crates_writer() {
    for seed in 0..600 {
        let array = column(seed);
        let is_optional = array.null_count() > 0 || seed % 2 == 0;
        let batch = RecordBatch::try_from_iter_with_nullable([("c", array.clone(), is_optional)]).unwrap();
        let codecs = [Compression::UNCOMPRESSED, Compression::SNAPPY, Compression::ZSTD(Default::default())];
        let settings = WriterProperties::builder()
            .set_compression(codecs[seed as usize % 3])
            .set_dictionary_page_size_limit(if seed % 7 < 2 { 100 } else { 1 << 20 })
            .set_data_page_row_count_limit(PAGE_ROWS)
            .set_write_batch_size(PAGE_ROWS);

        let mut theirs = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(settings.clone().build())).unwrap();
        theirs.write(&batch).unwrap();
        let (schema, settings) = (ArrowSchemaConverter::new().convert(&batch.schema()).unwrap(), settings.build());
        let chunk = encode(&array, &schema.column(0), &settings).unwrap().unwrap();
        let mut ours = SerializedFileWriter::new(Vec::new(), schema.root_schema_ptr(), Arc::new(settings)).unwrap();
        let mut group = ours.next_row_group().unwrap();
        chunk.append_to(&mut group).unwrap();
        group.close().unwrap();

        let [(ours, rows), (theirs, _)] = [ours.into_inner(), theirs.into_inner()].map(|file| read(file.unwrap()));
        assert_eq!(rows.column(0), &array, "seed {seed}");
        let [own, expected] = [&ours, &theirs].map(|footer| footer.row_group(0).column(0).statistics());
        assert_eq!(own, expected, "seed {seed}");
        assert_eq!(pages(&ours), pages(&theirs), "seed {seed}");
    }
}

#[test]
fn the_largest_dictionary_has_indices_of_sixteen_bits() {
    let values: Vec<i32> = (0..i32::from(u16::MAX) + 1).collect();
    assert!(Dictionary::of(&values, usize::MAX).is_none());
    let mut page = Vec::new();
    let bounds = Dictionary::of(&values[1..], usize::MAX).unwrap().put_page(65_533..65_535, &mut page);
    assert_eq!((bounds, &page[..7]), (Some([65_534, 65_535]), &[16, 3, 0xfd, 0xff, 0xfe, 0xff, 0][..]));
}
