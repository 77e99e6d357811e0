//! Where each file lies along one column, before the last compaction and now. Wide, stacked ranges are what lookups pay for.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use iceberg::spec::SnapshotRef;
use schemars::JsonSchema;
use serde::Serialize;
use tidegate_lake::{Table, TableVersion, summary, values};
use tidegate_model::{ErrorKind, Predicate, Result, TableName, Value};

use crate::Maintainer;
use crate::activity::instant;
use crate::survey::{Asker, Survey};

const FILES_DRAWN: usize = 60;
/// What a double holds exactly.
const LEADING_BYTES: usize = 6;

#[derive(Serialize, JsonSchema)]
pub struct KeyRanges {
    /// None if the table has no column with an order.
    pub column: Option<String>,
    pub columns: Vec<String>,
    /// The values at 0 and at 1.
    pub ends: Option<[String; 2]>,
    /// None if tidegate has not compacted the table, or if that snapshot has expired.
    pub before: Option<Spread>,
    pub now: Spread,
}

#[derive(Serialize, JsonSchema)]
pub struct Spread {
    pub committed_at: Option<DateTime<Utc>>,
    pub files: usize,
    /// The files that a lookup of a random value between the ends must open.
    pub files_per_lookup: f64,
    /// From 0 to 1, for an even sample of the files. One without bounds spans all.
    pub ranges: Vec<[f64; 2]>,
}

type Bounds = Vec<Option<[Value<'static>; 2]>>;

impl Maintainer {
    /// By default along the layout's first column, or else the one that is filtered most.
    pub async fn key_ranges(&self, name: &TableName, column: Option<&str>) -> Result<KeyRanges> {
        let survey = self.survey_now(name, Asker::default()).await?;
        let (table, schema) = (survey.table(), &survey.version.schema);
        let fields = schema.as_struct().fields().iter().filter(|field| field.field_type.is_primitive());
        let ids: Vec<i32> = fields.map(|field| field.id).collect();
        let unknown =
            |name| ErrorKind::UndefinedColumn.error(format!("column: the table has no plain column \"{name}\""));
        let named = column.map(|name| {
            schema.field_id_by_name(name).filter(|id| table.primitive_type(*id).is_some()).ok_or_else(|| unknown(name))
        });
        let id = named.transpose()?.or(leading(&survey)).or(ids.first().copied()).unwrap_or(-1);

        let earlier = before_compaction(table).map(|snapshot| table.at(snapshot));
        let (now, before) = (
            bounds(&survey.version, id).await?,
            match &earlier {
                Some(version) => bounds(version, id).await?,
                None => Vec::new(),
            },
        );
        let all = || now.iter().chain(&before).flatten().flatten();
        let ends = all().min().zip(all().max());
        let text = |value: &Value<'static>| values::to_text(value, table.primitive_type(id)?);
        let name_of = |id: &i32| schema.name_by_field_id(*id).map(str::to_owned);
        Ok(KeyRanges {
            column: name_of(&id),
            columns: ids.iter().filter_map(name_of).collect(),
            ends: ends.and_then(|(least, most)| Some([text(least)?, text(most)?])),
            before: earlier.map(|version| Spread::of(&version, &before, ends)),
            now: Spread::of(&survey.version, &now, ends),
        })
    }
}

fn leading(survey: &Survey) -> Option<i32> {
    let (layout, used) = (survey.layout(), survey.workload.columns.iter().filter(|own| own.filtered > 0));
    let keys = layout.cell_columns().iter().chain(layout.key().iter().map(|part| &part.column));
    keys.chain(used.map(|own| &own.column)).map(|column| column.field_id).next()
}

/// A compaction may have several commits in a row.
fn before_compaction(table: &Arc<Table>) -> Option<&SnapshotRef> {
    let is_compaction = |snapshot: &&SnapshotRef| summary::text(snapshot, "tidegate.operation") == Some("compact");
    table.ancestry().skip_while(|snapshot| !is_compaction(snapshot)).find(|snapshot| !is_compaction(snapshot))
}

async fn bounds(version: &TableVersion, field_id: i32) -> Result<Bounds> {
    let tasks = version.plan_files(&Predicate::Unknown).await?.tasks;
    let ranges =
        tasks.iter().map(|task| version.table.column_range(&task.data, field_id)).filter(|range| !range.all_null);
    let pairs = ranges.map(|range| Some([range.lower?.into_owned(), range.upper?.into_owned()]));
    Ok(pairs.map(|pair| pair.filter(|pair| pair.iter().all(|value| magnitude(value, 0).is_finite()))).collect())
}

/// Of bytes, by those after the start that all values share.
fn magnitude(value: &Value<'_>, shared: usize) -> f64 {
    match value {
        Value::Int(int) => *int as f64,
        Value::Float(float) => *float,
        Value::Bytes(bytes) => {
            let leading = (shared..shared + LEADING_BYTES).map(|at| bytes.get(at).copied().unwrap_or(0));
            leading.fold(0.0, |sum, byte| sum * 256.0 + f64::from(byte))
        }
    }
}

impl Spread {
    fn of(version: &TableVersion, bounds: &Bounds, ends: Option<(&Value<'static>, &Value<'static>)>) -> Self {
        let shared = match ends {
            Some((Value::Bytes(least), Value::Bytes(most))) => {
                least.iter().zip(&**most).take_while(|(a, b)| a == b).count()
            }
            _ => 0,
        };
        let (least, most) =
            ends.map_or((0.0, 0.0), |(least, most)| (magnitude(least, shared), magnitude(most, shared)));
        let place = |value: &Value<'_>| (magnitude(value, shared) / 2.0 - least / 2.0) / (most / 2.0 - least / 2.0);
        let range = |pair: &Option<[Value<'static>; 2]>| {
            pair.as_ref().filter(|_| most > least).map_or([0.0, 1.0], |[lower, upper]| [place(lower), place(upper)])
        };
        let mut ranges: Vec<[f64; 2]> = bounds.iter().map(range).collect();
        ranges.sort_by(|a, b| a[0].total_cmp(&b[0]).then(a[1].total_cmp(&b[1])));
        let count = ranges.len().min(FILES_DRAWN);
        let drawn = (0..count).map(|number| ranges[number * ranges.len() / count]);
        Self {
            committed_at: version.snapshot.as_ref().map(|snapshot| instant(snapshot.timestamp_ms())),
            files: ranges.len(),
            files_per_lookup: ranges.iter().map(|[lower, upper]| upper - lower).sum(),
            ranges: drawn.map(|range| range.map(|place| (place * 1e3).round() / 1e3)).collect(),
        }
    }
}
