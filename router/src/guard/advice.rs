//! Which filters rule a table's files out, by the files' own bounds. A masked column is never among them.

use iceberg::spec::{NestedFieldRef, PrimitiveType, Transform};
use tidegate_lake::scan::FileTask;
use tidegate_lake::{TableVersion, values};
use tidegate_model::{ByteSize, Value, counted};
use tidegate_sql::text::{quote_identifier, quote_literal};
use tidegate_sql::{QueryPlan, Scan};

const COLUMNS_WEIGHED: usize = 100;
const FILES_WEIGHED: usize = 2000;
const PROBES: usize = 32;
/// The most of a table's bytes that a lookup by a cheap filter leaves.
const CHEAP: f64 = 0.4;

/// Those with statistics that the user may know of. `version` has the columns that they see.
fn open_columns(version: &TableVersion) -> impl Iterator<Item = (&NestedFieldRef, &PrimitiveType)> {
    let columns = version.schema.as_struct().fields().iter();
    columns.filter_map(|column| Some((column, version.table.primitive_type(column.id)?))).take(COLUMNS_WEIGHED)
}

/// Each column by which a lookup skips most of these files, with the share of their bytes that it leaves. The best first.
pub(crate) fn cheap_filters(version: &TableVersion, tasks: &[FileTask]) -> Vec<(String, f64)> {
    let files: Vec<_> =
        tasks.iter().step_by(tasks.len().div_ceil(FILES_WEIGHED).max(1)).map(|task| &task.data).collect();
    let (table, total) = (&version.table, files.iter().map(|file| file.bytes as f64).sum::<f64>());
    let share = |(column, _): (&NestedFieldRef, _)| {
        let ranges: Vec<_> = files.iter().map(|file| table.column_range(file, column.id)).collect();
        let some = ranges.iter().step_by(ranges.len().div_ceil(PROBES).max(1));
        let probes: Vec<&Value<'_>> = some.flat_map(|range| [&range.lower, &range.upper]).flatten().collect();
        let left_by = |value: &&Value<'_>| {
            let kept = ranges.iter().zip(&files).filter(|(range, _)| {
                !range.all_null
                    && range.lower.as_ref().is_none_or(|lower| lower <= *value)
                    && range.upper.as_ref().is_none_or(|upper| upper >= *value)
            });
            kept.map(|(_, file)| file.bytes as f64).sum::<f64>()
        };
        let by_bounds = probes.iter().map(left_by).sum::<f64>() / probes.len() as f64 / total;
        let partitioning = table.metadata().default_partition_spec().fields().iter();
        let by_buckets =
            partitioning.filter(|field| field.source_id == column.id).filter_map(|field| match field.transform {
                Transform::Bucket(count) => Some(1.0 / f64::from(count)),
                _ => None,
            });
        // `min` passes over the NaN of a column without bounds.
        (column.name.clone(), by_buckets.fold(by_bounds, f64::min))
    };
    let mut cheap: Vec<_> = open_columns(version).map(share).filter(|(_, share)| *share <= CHEAP).collect();
    cheap.sort_by(|a, b| a.1.total_cmp(&b.1));
    cheap
}

/// What to add to the query so that it scans at most `room` bytes.
pub(super) fn narrowing(plan: &QueryPlan, room: u64) -> String {
    let Some(largest) = plan.scans.iter().max_by_key(|scan| scan.bytes) else { return String::new() };
    let others = plan.scans.iter().map(|scan| scan.bytes).fold(0, u64::saturating_add).saturating_sub(largest.bytes);
    let times = (largest.bytes / largest.files.size.bytes.max(1)).max(1);
    let (version, table) = (&largest.table.version, &largest.access.table);
    let cheap: Vec<String> =
        cheap_filters(version, &largest.files.tasks).iter().map(|(name, _)| quote_identifier(name)).collect();
    let lookups = match &cheap[..] {
        [] => String::new(),
        names => format!(" Filters that skip most of its files are those on: {}.", names.join(", ")),
    };
    match range_within(largest, room.saturating_sub(others) / times) {
        Some((filter, bytes)) => {
            format!("The filter {filter} on {table} would leave {} of it.{lookups}", ByteSize(bytes))
        }
        None if lookups.is_empty() => {
            let files = counted(largest.files.size.files, "file");
            format!("No filter on one column skips enough of the {files} of {table}, and LIMIT skips none.")
        }
        None => format!("Narrow the scan of {table}.{lookups}"),
    }
}

/// The filter `column > value` that leaves the most bytes within `room`, and those bytes. One on a time goes first.
fn range_within(scan: &Scan, room: u64) -> Option<(String, u64)> {
    use PrimitiveType::*;
    let table = &scan.table.version.table;
    let widest = |(column, kind): (&NestedFieldRef, &PrimitiveType)| {
        let ranges = scan.files.tasks.iter().map(|task| (table.column_range(&task.data, column.id), task.data.bytes));
        let mut ends: Vec<_> =
            ranges.filter(|(range, _)| !range.all_null).map(|(range, bytes)| (range.upper, bytes)).collect();
        // No filter rules out a file without a bound, so those come first.
        ends.sort_by(|(a, _), (b, _)| (b.is_none(), b).cmp(&(a.is_none(), a)));
        let (mut kept, mut best) = (0u64, None);
        for alike in ends.chunk_by(|(a, _), (b, _)| a == b) {
            best = alike[0].0.as_ref().filter(|_| kept > 0).map(|value| (value, kept)).or(best);
            kept = alike.iter().map(|(_, bytes)| *bytes).fold(kept, u64::saturating_add);
            if kept > room {
                break;
            }
        }
        let (value, bytes) = best.filter(|_| kept > room && !matches!(kind, Boolean | Binary | Fixed(_) | Uuid))?;
        let text = values::to_text(value, kind)?;
        let literal = if matches!(kind, Int | Long | Decimal { .. }) { text } else { quote_literal(&text) };
        let is_time = matches!(kind, Date | Timestamp | Timestamptz);
        Some(((is_time, bytes), format!("{} > {literal}", quote_identifier(&column.name))))
    };
    // A float's bounds leave NaN out, and a literal has no nanoseconds.
    let exact = open_columns(&scan.table.version)
        .filter(|(_, kind)| !matches!(kind, Float | Double | TimestampNs | TimestamptzNs));
    exact.filter_map(widest).max_by_key(|(merit, _)| *merit).map(|((_, bytes), filter)| (filter, bytes))
}
