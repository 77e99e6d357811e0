//! TPC-H tables as Arrow batches, and its queries, for the demo, the tests and the benchmarks.

mod queries;

use std::fmt::Display;
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, Date32Array, Decimal128Array, Int32Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::DataType;
use tidegate_model::{Context, ErrorKind, Result};
use tpchgen::dates::TPCHDate;
use tpchgen::decimal::TPCHDecimal;
use tpchgen::distribution::Distributions;
use tpchgen::generators::{
    CustomerGenerator, LineItemGenerator, NationGenerator, OrderGenerator, PartGenerator, PartSuppGenerator,
    RegionGenerator, SupplierGenerator,
};
use tpchgen::text::TextPool;

pub use queries::queries;

pub const TABLES: [&str; 8] = ["region", "nation", "supplier", "customer", "part", "partsupp", "orders", "lineitem"];

const BATCH_ROWS: usize = 8192;

/// The standard pool is 300 MB, and takes longer to make than a small lake does. Only comments come from it.
static SMALL_TEXT_POOL: LazyLock<TextPool> = LazyLock::new(|| TextPool::new(1 << 20, Distributions::static_default()));

/// Gathers a generator's rows into batches. Each column is a field of the row, and the function that types it.
macro_rules! gather {
    ($generator:expr, $($column:ident: $array:ident),+) => {{
        let generator = $generator;
        let mut rows = generator.iter().peekable();
        let mut batches = Vec::new();
        while rows.peek().is_some() {
            let chunk: Vec<_> = rows.by_ref().take(BATCH_ROWS).collect();
            let columns = [$((stringify!($column), $array(chunk.iter().map(|row| &row.$column)), true)),+];
            batches.push(RecordBatch::try_from_iter_with_nullable(columns).context(ErrorKind::Internal, "TPC-H")?);
        }
        Ok(batches)
    }};
}

/// One of `parts` slices of a table, counting from 1. `region` and `nation` are whole in the first slice.
pub fn batches(table: &str, scale: f64, part: i32, parts: i32) -> Result<Vec<RecordBatch>> {
    let words = Distributions::static_default();
    let pool = if scale < 1.0 { &*SMALL_TEXT_POOL } else { TextPool::get_or_init_default() };
    match table {
        "region" | "nation" if part > 1 => Ok(Vec::new()),
        "region" => gather! {
            RegionGenerator::new_with_distributions_and_text_pool(words, pool),
            r_regionkey: bigint, r_name: text, r_comment: text
        },
        "nation" => gather! {
            NationGenerator::new_with_distributions_and_text_pool(words, pool),
            n_nationkey: bigint, n_name: text, n_regionkey: bigint, n_comment: text
        },
        "supplier" => gather! {
            SupplierGenerator::new_with_distributions_and_text_pool(scale, part, parts, words, pool),
            s_suppkey: bigint, s_name: text, s_address: text, s_nationkey: bigint, s_phone: text, s_acctbal: decimal,
            s_comment: text
        },
        "customer" => gather! {
            CustomerGenerator::new_with_distributions_and_text_pool(scale, part, parts, words, pool),
            c_custkey: bigint, c_name: text, c_address: text, c_nationkey: bigint, c_phone: text, c_acctbal: decimal,
            c_mktsegment: text, c_comment: text
        },
        "part" => gather! {
            PartGenerator::new_with_distributions_and_text_pool(scale, part, parts, words, pool),
            p_partkey: bigint, p_name: text, p_mfgr: text, p_brand: text, p_type: text, p_size: integer,
            p_container: text, p_retailprice: decimal, p_comment: text
        },
        "partsupp" => gather! {
            PartSuppGenerator::new_with_text_pool(scale, part, parts, pool),
            ps_partkey: bigint, ps_suppkey: bigint, ps_availqty: integer, ps_supplycost: decimal, ps_comment: text
        },
        "orders" => gather! {
            OrderGenerator::new_with_distributions_and_text_pool(scale, part, parts, words, pool),
            o_orderkey: bigint, o_custkey: bigint, o_orderstatus: text, o_totalprice: decimal, o_orderdate: date,
            o_orderpriority: text, o_clerk: text, o_shippriority: integer, o_comment: text
        },
        "lineitem" => gather! {
            LineItemGenerator::new_with_distributions_and_text_pool(scale, part, parts, words, pool),
            l_orderkey: bigint, l_partkey: bigint, l_suppkey: bigint, l_linenumber: integer, l_quantity: whole_decimal,
            l_extendedprice: decimal, l_discount: decimal, l_tax: decimal, l_returnflag: text, l_linestatus: text,
            l_shipdate: date, l_commitdate: date, l_receiptdate: date, l_shipinstruct: text, l_shipmode: text,
            l_comment: text
        },
        _ => Err(ErrorKind::UndefinedTable.error(format!("TPC-H has no table named {table}"))),
    }
}

fn bigint<'a>(values: impl Iterator<Item = &'a i64>) -> ArrayRef {
    Arc::new(Int64Array::from_iter_values(values.copied()))
}

fn integer<'a>(values: impl Iterator<Item = &'a i32>) -> ArrayRef {
    Arc::new(Int32Array::from_iter_values(values.copied()))
}

fn text(values: impl Iterator<Item = impl Display>) -> ArrayRef {
    Arc::new(StringArray::from_iter_values(values.map(|value| value.to_string())))
}

fn date<'a>(values: impl Iterator<Item = &'a TPCHDate>) -> ArrayRef {
    Arc::new(Date32Array::from_iter_values(values.map(TPCHDate::to_unix_epoch)))
}

fn decimal<'a>(values: impl Iterator<Item = &'a TPCHDecimal>) -> ArrayRef {
    hundredths(values.map(|value| value.0))
}

fn whole_decimal<'a>(values: impl Iterator<Item = &'a i64>) -> ArrayRef {
    hundredths(values.map(|value| value * 100))
}

fn hundredths(values: impl Iterator<Item = i64>) -> ArrayRef {
    Arc::new(Decimal128Array::from_iter_values(values.map(i128::from)).with_data_type(DataType::Decimal128(15, 2)))
}
