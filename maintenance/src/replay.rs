//! Replaying recorded queries on two versions of a table.
//!
//! What is replayed is each query's scan: its filters and its columns. That is all that a layout changes, every source
//! of the access profile has it, and nobody's SQL is run again with the worker's rights.

use std::sync::Arc;
use std::time::Instant;

use datafusion::common::Column as ColumnName;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::functions::core::expr_fn::get_field;
use datafusion::functions::string::expr_fn::starts_with;
use datafusion::logical_expr::{Expr, lit};
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tidegate_lake::scan::{IcebergTable, path_to};
use tidegate_lake::{TableVersion, types, values};
use tidegate_model::{Comparison, ErrorKind, Predicate, Result, Test, Value};
use tidegate_sql::{session_state, to_error};

use crate::layout::Workload;
use crate::layout::probe::Probe;

const QUERIES_REPLAYED: usize = 60;

/// Totals over the scans.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
pub struct Replayed {
    pub files: u64,
    /// Of the columns that they read, in the row groups that min/max pruning leaves.
    pub bytes: u64,
    pub rows: u64,
    pub milliseconds: f64,
}

/// Replays the latest queries that were held out, and says how many. Fails if the two give different numbers of rows.
pub(crate) async fn compare(
    versions: [TableVersion; 2],
    workload: &Workload,
    probes: &[Probe],
) -> Result<(usize, [Replayed; 2])> {
    let context = SessionContext::new_with_state(session_state(Arc::new(RuntimeEnv::default())));
    let latest: Vec<&Probe> =
        probes.iter().rev().filter(|probe| probe.is_held_out && !probe.is_hint).take(QUERIES_REPLAYED).collect();
    let mut totals = [Replayed::default(); 2];
    for (number, probe) in latest.iter().enumerate() {
        let (access, schema) = (&workload.sample[probe.position].query.access, versions[0].schema.as_struct());
        let read = access.projected.iter().chain(access.filters.iter().map(|filter| &filter.column));
        let mut columns: Vec<&str> = read.filter_map(|column| Some(path_to(schema, column.field_id)?[0])).collect();
        columns.sort_unstable();
        columns.dedup();
        // They take turns to go first.
        for side in [number % 2, 1 - number % 2] {
            let (version, total) = (&versions[side], &mut totals[side]);
            total.files += version.plan_files(&probe.predicate).await?.size.files;
            total.bytes += version.bytes_to_read(&probe.predicate, &columns).await?;
            let started = Instant::now();
            total.rows += scan(&context, version, &probe.predicate, &columns).await?;
            total.milliseconds += started.elapsed().as_secs_f64() * 1000.0;
        }
        if totals[0].rows != totals[1].rows {
            return Err(ErrorKind::Corrupt.error("a replayed query found other rows on the branch than on main"));
        }
    }
    Ok((latest.len(), totals))
}

async fn scan(
    context: &SessionContext,
    version: &TableVersion,
    predicate: &Predicate,
    columns: &[&str],
) -> Result<u64> {
    let table = Arc::new(IcebergTable::new(version.clone())?);
    let run = async {
        let filtered = context.read_table(table)?.filter(expression(predicate, version).unwrap_or(lit(true)))?;
        let batches = filtered.select(columns.iter().map(|name| column(name)))?.execute_stream().await?;
        batches.try_fold(0, |rows, batch| std::future::ready(Ok(rows + batch.num_rows() as u64))).await
    };
    run.await.map_err(to_error)
}

fn column(name: &str) -> Expr {
    Expr::Column(ColumnName::new_unqualified(name))
}

/// None for one that rules nothing out.
fn expression(predicate: &Predicate, version: &TableVersion) -> Option<Expr> {
    let (id, test) = match predicate {
        Predicate::Unknown => return None,
        Predicate::And(parts) => return parts.iter().filter_map(|part| expression(part, version)).reduce(Expr::and),
        Predicate::Or(parts) => {
            return parts
                .iter()
                .map(|part| expression(part, version))
                .collect::<Option<Vec<_>>>()?
                .into_iter()
                .reduce(Expr::or);
        }
        Predicate::Field(id, test) => (*id, test),
    };
    let (path, kind) = (path_to(version.schema.as_struct(), id)?, types::query_type(version.table.primitive_type(id)?));
    let field = path[1..].iter().fold(column(path[0]), |parent, name| get_field(parent, *name));
    let literal = |value: &Value<'_>| values::to_scalar(value, &kind).map(lit);
    Some(match test {
        Test::IsNull => field.is_null(),
        Test::NotNull => field.is_not_null(),
        Test::In(all) => field.in_list(all.iter().map(literal).collect::<Option<_>>()?, false),
        Test::StartsWith(prefix) => starts_with(field, lit(std::str::from_utf8(prefix).ok()?)),
        Test::Compare(comparison, value) => match comparison {
            Comparison::Eq => field.eq(literal(value)?),
            Comparison::NotEq => field.not_eq(literal(value)?),
            Comparison::Lt => field.lt(literal(value)?),
            Comparison::LtEq => field.lt_eq(literal(value)?),
            Comparison::Gt => field.gt(literal(value)?),
            Comparison::GtEq => field.gt_eq(literal(value)?),
        },
    })
}
