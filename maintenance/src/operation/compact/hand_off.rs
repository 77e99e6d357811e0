//! Handing a part of a compaction to Spark or Trino, with the nearest layout that each can express.
//!
//! The engine validates and commits by its own rules. Each `replace` snapshot that appears meanwhile is taken for its
//! work, and gets an event like one of ours.

use std::collections::HashSet;
use std::sync::Arc;

use futures::TryStreamExt;
use iceberg::spec::{Operation, PartitionField, PrimitiveType, Transform};
use tidegate_config::EngineKind;
use tidegate_engines::{Answer, Caller, NativeStatement, Work};
use tidegate_lake::{TableVersion, summary, values};
use tidegate_model::{Error, ErrorKind, Result, SortColumn, Value};
use tidegate_state::Outcome;

use super::selection::{Compaction, Job, Part};
use crate::crew::unless_cancelled;
use crate::journal::{Entry, Task, effect_of};
use crate::visit::Visit;

/// Trino takes a statement of a million characters.
const PATHS_PER_STATEMENT: usize = 2000;
const MAX_PARTITIONS_NAMED: usize = 200;
const SNAPSHOTS_REMEMBERED: usize = 1000;

pub(super) async fn run(
    visit: &mut Visit,
    engine_name: &str,
    compaction: &Compaction,
    part: &Part,
    reason: &str,
) -> Result<()> {
    // Spark takes whole partitions, and so may have done this part along with an earlier one.
    let live: HashSet<&str> = visit.survey.tasks().map(|task| task.data.path.as_str()).collect();
    if !part.inputs().any(|task| live.contains(task.data.path.as_str())) {
        return Ok(());
    }
    if visit.survey.notes.handed_off_for != compaction.goal {
        visit.save_note("handed_off", &[0i64; 0]).await?;
        visit.save_note("handed_off_for", &compaction.goal).await?;
    }
    let (config, version) = (visit.maintainer.config.clone(), visit.survey.version.clone());
    let unknown = || ErrorKind::Config.error(format!("the policy's hand_off_to names no engine: {engine_name}"));
    let (settings, name) = (config.engines.get(engine_name).ok_or_else(unknown)?, &version.table.name);
    let catalog = settings.catalogs.get(&name.catalog).unwrap_or(&name.catalog);
    let statements = match settings.kind {
        EngineKind::Spark => vec![spark(catalog, &version, compaction, part)?],
        _ => trino(catalog, &version, part),
    };
    let (engine, start) = (tidegate_engines::open(settings, visit.maintainer.lake.host())?, version.snapshot_id());
    let job = visit.open("compact", &format!("{reason}; handed to {engine_name}"), Task::HandOff { start }).await?;
    let caller = Caller { user: "tidegate".into(), query_id: job.entry.id.clone() };
    let work = async {
        for sql in statements {
            let statement = NativeStatement { sql, catalog: name.catalog.clone(), schema: None, may_write: true };
            let prepared = engine.prepare(&Work::Native(Arc::new(statement))).await;
            let prepared = prepared.map_err(|declined| ErrorKind::Unavailable.error(declined.0))?;
            if let Answer::Rows { batches, .. } = prepared.run(&caller).await? {
                batches.try_collect::<Vec<_>>().await?;
            }
        }
        Ok(())
    };
    let outcome = unless_cancelled(&visit.request.cancel, work).await;
    let outcome = outcome.map_err(|error: Error| error.about(format_args!("engine {engine_name}")));
    match (account(visit, &job.entry, start).await?, &outcome) {
        (true, Ok(())) => {}
        (false, Ok(())) => {
            visit.conclude(job.entry, Outcome::Noted { note: "the engine rewrote nothing".into() }).await
        }
        (has_committed, Err(error)) => {
            visit.fail(job.entry, error.message.clone(), !has_committed && error.kind != ErrorKind::CommitUnknown).await
        }
    }
    outcome
}

/// False if the engine has committed nothing.
pub(crate) async fn account(visit: &mut Visit, entry: &Entry, start: Option<i64>) -> Result<bool> {
    visit.refresh().await?;
    let (table, mut known) = (visit.table(), visit.survey.notes.handed_off.clone());
    let later = table.ancestry().take_while(|snapshot| Some(snapshot.snapshot_id()) != start);
    let theirs = later.filter(|snapshot| {
        snapshot.summary().operation == Operation::Replace && summary::text(snapshot, "tidegate.operation").is_none()
    });
    let theirs: Vec<_> = theirs.collect();
    known.extend(theirs.iter().map(|snapshot| snapshot.snapshot_id()));
    visit.save_note("handed_off", &known.split_off(known.len().saturating_sub(SNAPSHOTS_REMEMBERED))).await?;
    // The newest takes the job's own id, which closes the job.
    for (age, snapshot) in theirs.iter().enumerate().rev() {
        let id = if age == 0 { entry.id.clone() } else { format!("{}-{}", entry.id, age + 1) };
        visit.account(Entry { id, ..entry.clone() }, effect_of(snapshot)).await;
    }
    Ok(!theirs.is_empty())
}

/// Trino sorts by the table's declared order alone, and takes its target size from its own settings.
fn trino(catalog: &str, version: &TableVersion, part: &Part) -> Vec<String> {
    let name = &version.table.name;
    let table = [catalog, &name.namespace.to_string(), &name.table]
        .map(|part| format!("\"{}\"", part.replace('"', "\"\"")))
        .join(".");
    let threshold = part.inputs().map(|task| task.data.bytes).fold(0, u64::max) + 1;
    let paths: Vec<String> = part.inputs().map(|task| format!("'{}'", task.data.path.replace('\'', "''"))).collect();
    let statement = |paths: &[String]| {
        format!(
            "ALTER TABLE {table} EXECUTE optimize(file_size_threshold => '{threshold}B') WHERE \"$path\" IN ({})",
            paths.join(", ")
        )
    };
    paths.chunks(PATHS_PER_STATEMENT).map(statement).collect()
}

fn spark_name(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}

fn spark_text(text: &str) -> String {
    format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'").replace('$', "\\u0024"))
}

/// Spark is told partitions, not files, and picks among their files by the same target size.
fn spark(catalog: &str, version: &TableVersion, compaction: &Compaction, part: &Part) -> Result<String> {
    let name = &version.table.name;
    let path = [catalog].into_iter().chain(name.namespace.0.iter().map(String::as_str)).chain([&*name.table]);
    let mut arguments = vec![format!("table => {}", spark_text(&path.map(spark_name).collect::<Vec<_>>().join(".")))];
    let layout = &compaction.design.layout;
    let can_interleave = |id: &i32| !matches!(version.table.primitive_type(*id), Some(PrimitiveType::Decimal { .. }));
    let interleaved = layout.cell_columns().iter().map(|column| column.field_id).filter(can_interleave);
    let key: Vec<String> = match &interleaved.filter_map(|id| spark_column(version, id)).collect::<Vec<_>>()[..] {
        columns @ [_, _, ..] => vec![format!("zorder({})", columns.join(", "))],
        _ => layout.key().iter().map_while(|column| spark_sort_term(version, column)).collect(),
    };
    if !key.is_empty() {
        arguments.push(format!("strategy => 'sort', sort_order => {}", spark_text(&key.join(", "))));
    }
    let filters = part.jobs.iter().map(|job| spark_filter(version, job)).collect::<Result<Vec<_>>>()?;
    let is_whole_table = filters.iter().any(String::is_empty) || filters.len() > MAX_PARTITIONS_NAMED;
    if !is_whole_table {
        arguments.push(format!("where => {}", spark_text(&format!("({})", filters.join(") OR (")))));
    }
    let target = compaction.target_file_size;
    let is_well_sized = |bytes| (target / 4 * 3..target.saturating_mul(2)).contains(&bytes);
    let rewrites_all = !key.is_empty() && part.inputs().any(|task| is_well_sized(task.data.bytes));
    arguments.push(format!(
        "options => map('target-file-size-bytes', '{target}', 'min-input-files', '2', 'delete-file-threshold', '1', \
         'rewrite-all', '{rewrites_all}')"
    ));
    Ok(format!("CALL {}.system.rewrite_data_files({})", spark_name(catalog), arguments.join(", ")))
}

/// None for a nested column.
fn spark_column(version: &TableVersion, field_id: i32) -> Option<String> {
    version.schema.as_struct().field_by_id(field_id).map(|field| spark_name(&field.name))
}

/// A transform that keeps the order gives way to its column. The key ends before a bucket.
fn spark_sort_term(version: &TableVersion, part: &SortColumn) -> Option<String> {
    let column = spark_column(version, part.column.field_id).filter(|_| !part.transform.starts_with("bucket"))?;
    let (direction, nulls) =
        (if part.descending { "DESC" } else { "ASC" }, if part.nulls_first { "FIRST" } else { "LAST" });
    Some(format!("{column} {direction} NULLS {nulls}"))
}

/// Holds for all the job's rows, and for few outside its partition. Empty if nothing narrows it.
fn spark_filter(version: &TableVersion, job: &Job) -> Result<String> {
    let table = &version.table;
    let test = |(field, value): (&PartitionField, &Option<Value<'static>>)| {
        let (column, kind) = (spark_column(version, field.source_id)?, table.primitive_type(field.source_id)?);
        match (field.transform, value) {
            (Transform::Void | Transform::Bucket(_) | Transform::Unknown, _) => None,
            (_, None) => Some(format!("{column} IS NULL")),
            (Transform::Identity, Some(value)) => Some(format!("{column} = {}", spark_literal(value, kind)?)),
            _ => {
                let ranges = job.inputs.iter().map(|task| table.column_range(&task.data, field.source_id));
                let (lower, upper): (Vec<_>, Vec<_>) =
                    ranges.map(|range| range.lower.zip(range.upper)).collect::<Option<_>>()?;
                let [lower, upper] = [lower.iter().min()?, upper.iter().max()?].map(|bound| spark_literal(bound, kind));
                Some(format!("{column} >= {} AND {column} <= {}", lower?, upper?))
            }
        }
    };
    let fields = table.spec(job.partition.spec_id)?.fields().iter().zip(&job.partition.values);
    Ok(fields.filter_map(test).collect::<Vec<_>>().join(" AND "))
}

fn spark_literal(value: &Value<'_>, kind: &PrimitiveType) -> Option<String> {
    let text = values::to_text(value, kind)?;
    Some(match kind {
        PrimitiveType::Int | PrimitiveType::Long | PrimitiveType::Boolean => text,
        PrimitiveType::String => spark_text(&text),
        PrimitiveType::Date => format!("DATE '{text}'"),
        PrimitiveType::Timestamp => format!("TIMESTAMP_NTZ '{text}'"),
        PrimitiveType::Timestamptz => format!("TIMESTAMP '{text}'"),
        _ => return None,
    })
}
