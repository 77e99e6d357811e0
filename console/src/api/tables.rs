//! Tables and their findings.

use std::cmp::Reverse;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tidegate_maintenance::{KeyRanges, Portrait};
use tidegate_model::{Finding, FindingKind, Health, Result, Severity, TableProfile};

use super::call::Call;
use super::endpoint::OfTable;
use super::paging::Limit;
use crate::board::Row;

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct TableSearch {
    /// Words that the name must all have, in any case.
    search: String,
    health: Option<Health>,
    sort: Sort,
    reverse: bool,
    offset: usize,
    limit: Limit,
}

/// The worst, or the largest, comes first.
#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Sort {
    #[default]
    Health,
    Name,
    Bytes,
    Rows,
    Files,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Tables {
    tables: Vec<TableRow>,
    /// That match, on all pages.
    total: usize,
    /// Catalogs that cannot be listed.
    problems: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct TableRow {
    name: String,
    /// None if it has an `error`, or has not been assessed yet.
    health: Option<Health>,
    score: Option<u8>,
    findings: Vec<Finding>,
    profile: Option<TableProfile>,
    /// What the worker would do.
    recommendation: Option<String>,
    error: Option<String>,
}

impl TableRow {
    pub fn of(Row { name, verdict, error }: Row, call: &Call) -> Self {
        let verdict = verdict.as_deref();
        Self {
            name,
            health: verdict.map(|own| own.assessment.health),
            score: verdict.map(|own| own.assessment.score),
            findings: verdict.map(|own| own.assessment.findings.clone()).unwrap_or_default(),
            profile: verdict.map(|own| own.profile.clone()),
            recommendation: verdict.and_then(|own| own.recommendation.clone()),
            error: error.map(|error| call.shown(&error)),
        }
    }
}

/// Unreadable tables lead, and those without a verdict come last.
pub(super) fn worst_first(row: &Row) -> impl Ord + use<> {
    let verdict = row.verdict.as_deref();
    let score = verdict.map(|own| (own.assessment.score, Reverse(own.profile.bytes)));
    (row.error.is_none(), Reverse(verdict.map(|own| own.assessment.health)), score)
}

fn keep_named(rows: &mut Vec<Row>, search: &str) {
    let search = search.to_lowercase();
    rows.retain(|row| search.split_whitespace().all(|word| row.name.to_lowercase().contains(word)));
}

pub(super) async fn list(call: Call, input: TableSearch) -> Result<Tables> {
    let (mut rows, problems) = call.rows().await?;
    keep_named(&mut rows, &input.search);
    rows.retain(|row| input.health.is_none() || input.health == row.verdict.as_ref().map(|own| own.assessment.health));
    let largest =
        |of: fn(&TableProfile) -> u64| move |row: &Row| Reverse(row.verdict.as_ref().map(|own| of(&own.profile)));
    match input.sort {
        Sort::Name => {}
        Sort::Health => rows.sort_by_key(worst_first),
        Sort::Bytes => rows.sort_by_key(largest(|profile| profile.bytes)),
        Sort::Rows => rows.sort_by_key(largest(|profile| profile.rows)),
        Sort::Files => rows.sort_by_key(largest(|profile| profile.data_files)),
    }
    if input.reverse {
        rows.reverse();
    }
    let total = rows.len();
    Ok(Tables {
        tables: input.limit.page(rows, input.offset).map(|row| TableRow::of(row, &call)).collect(),
        total,
        problems,
    })
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(super) struct FindingSearch {
    /// Words that the table's name must all have.
    search: String,
    severity: Option<Severity>,
    kind: Option<FindingKind>,
    offset: usize,
    limit: Limit,
}

#[derive(Serialize, JsonSchema)]
pub(super) struct Findings {
    findings: Vec<TableFinding>,
    total: usize,
    problems: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
struct TableFinding {
    table: String,
    #[serde(flatten)]
    finding: Finding,
}

pub(super) async fn findings(call: Call, input: FindingSearch) -> Result<Findings> {
    let (mut rows, problems) = call.rows().await?;
    keep_named(&mut rows, &input.search);
    rows.sort_by_key(worst_first);
    let verdicts = rows.iter().filter_map(|row| row.verdict.as_deref());
    let mut all: Vec<_> =
        verdicts.flat_map(|own| own.assessment.findings.iter().map(|finding| (&own.table, finding))).collect();
    all.retain(|(_, own)| {
        input.severity.is_none_or(|it| it == own.severity) && input.kind.is_none_or(|it| it == own.kind)
    });
    all.sort_by_key(|(_, finding)| Reverse(finding.severity));
    let (total, page) = (all.len(), input.limit.page(all, input.offset));
    let findings =
        page.map(|(table, finding)| TableFinding { table: table.clone(), finding: finding.clone() }).collect();
    Ok(Findings { findings, total, problems })
}

pub(super) async fn show(call: Call, OfTable { table }: OfTable) -> Result<Portrait> {
    let mut portrait = call.maintainer().portrait(&call.table_named(&table)?).await?;
    portrait.partitions.iter_mut().filter(|_| !call.sees_values).for_each(|partition| partition.name.clear());
    Ok(portrait)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct AlongColumn {
    table: String,
    /// By default the layout's first, or else the one that is filtered most.
    column: Option<String>,
}

pub(super) async fn key_ranges(call: Call, AlongColumn { table, column }: AlongColumn) -> Result<KeyRanges> {
    let name = call.table_named(&table)?;
    // Even without its ends, the picture tells something of a masked column.
    call.router.check_catalog_call(call.principal()?, Some(&name), false).await?;
    let mut ranges = call.maintainer().key_ranges(&name, column.as_deref()).await?;
    ranges.ends.take_if(|_| !call.sees_values);
    Ok(ranges)
}
