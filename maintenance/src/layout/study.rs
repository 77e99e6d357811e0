//! A study: candidate layouts, made for two thirds of the queries and scored on the rest. It writes nothing.

use std::sync::Arc;

use chrono::{DateTime, TimeDelta, Utc};
use iceberg::spec::Transform;
use serde::{Deserialize, Serialize};
use tidegate_lake::values;
use tidegate_lake::write::FileFormat;
use tidegate_model::{Column, Context, ErrorKind, KeySource, Layout, Result, SortColumn, counted};
use tokio_util::sync::CancellationToken;

use super::cells::{BlockRows, Cells, Cuts};
use super::choice::{declared, is_left_to_queries, pinned_zorder};
use super::design::Forecast;
use super::probe::{Probe, Quantiles, fields_by_weight, probes};
use super::sample::Sample;
use super::score::{Case, Judge, Order};
use super::search::{NOTABLY, Search, bloom_filters, z_cuts};
use super::{Design, Mix, Score, cut_tree, is_constant};
use crate::crew::{Crew, off_runtime};
use crate::survey::Survey;

pub(crate) const MIN_QUERIES: u64 = 10;
/// A layout must cost at most this much of another to be worth having in its place.
pub(crate) const WORTHWHILE: f64 = 0.9;
const MAX_COLUMNS: usize = 8;
/// The search for sorts and Z-orders goes by so many of the training queries.
const SEARCH_CASES: usize = 300;
/// A partition with fewer row groups has no room for cells. Its sorts are compared on smaller blocks, as pages prune too.
const FEW_ROW_GROUPS: f64 = 8.0;
const MIX_DRIFT: f64 = 0.1;
const LONGEST_VALIDITY: TimeDelta = TimeDelta::days(7);

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Study {
    pub at: DateTime<Utc>,
    basis: Basis,
    /// The layout to have, or why there is none.
    pub best: Result<Design, String>,
    /// The id and the score of the design that the table had.
    pub incumbent: Option<(u64, Score)>,
    pub unordered: Score,
    /// By the id of each candidate, for a table that keeps the order that it has.
    #[serde(default)]
    pub bloom_filters: Vec<(u64, Vec<Column>)>,
}

/// What it went by.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Basis {
    mixes: [Mix; 2],
    queries: u64,
    rows: u64,
    settings: String,
}

pub(crate) struct Findings {
    pub study: Study,
    pub present: Option<Score>,
    /// Each has a forecast.
    pub candidates: Vec<Design>,
    pub sampled_rows: usize,
    pub held_out: usize,
    pub quantiles: Quantiles,
}

impl Basis {
    fn of(survey: &Survey) -> Self {
        let (policy, metadata) = (&survey.policy, survey.table().metadata());
        let ids =
            (metadata.current_schema_id(), metadata.default_partition_spec_id(), metadata.default_sort_order_id());
        let settings = format!("{ids:?} {} {} {:?}", survey.sizes.target, policy.part_size.0, policy.zorder_by);
        Self { mixes: survey.workload.mixes(), queries: survey.workload.queries, rows: survey.profile.rows, settings }
    }
}

impl Survey {
    /// Whether the layout depends on a study, and the last one no longer fits the table or its queries.
    pub fn needs_study(&self) -> bool {
        let may_filter = self.policy.bloom_filters && self.workload.columns.iter().any(|own| own.looked_up > 0);
        let is_learned =
            (may_filter || is_left_to_queries(&self.version, &self.policy)) && self.workload.queries >= MIN_QUERIES;
        if self.profile.rows == 0 || (!is_learned && pinned_zorder(&self.policy, &self.version).is_none()) {
            return false;
        }
        let Some(Study { at, basis: then, .. }) = &self.notes.study else { return true };
        let (now, differ) = (Basis::of(self), |a: u64, b: u64, factor: f64| a.max(b) as f64 > a.min(b) as f64 * factor);
        now.settings != then.settings
            || differ(now.rows, then.rows, 1.25)
            || (is_learned && now.queries > then.queries && differ(now.queries, then.queries, 1.5))
            || (is_learned && now.mixes.iter().zip(&then.mixes).any(|(now, then)| now.distance(then) > MIX_DRIFT))
            || (is_learned
                && self.now - *at > LONGEST_VALIDITY
                && self.workload.sample.last().is_some_and(|last| last.query.at > *at))
    }
}

impl Study {
    pub fn mix(&self) -> &Mix {
        &self.basis.mixes[0]
    }

    pub fn without_result(survey: &Survey, why: String) -> Self {
        let (incumbent, unordered, bloom_filters) = Default::default();
        Self { at: survey.now, basis: Basis::of(survey), best: Err(why), incumbent, unordered, bloom_filters }
    }
}

pub(crate) fn too_few_queries(queries: u64) -> String {
    format!("{} on record, and it takes {MIN_QUERIES} to choose a layout", counted(queries, "scan"))
}

pub(crate) async fn run(survey: &Arc<Survey>, threads: usize, cancel: &CancellationToken) -> Result<Findings> {
    let survey = survey.clone();
    off_runtime(cancel, move |crew| conduct(&survey, &crew.of(threads))).await
}

fn conduct(survey: &Survey, crew: &Crew) -> Result<Findings> {
    let (version, queries) = (&survey.version, &survey.workload.sample);
    let nothing = |why: String| {
        let (candidates, sampled_rows, held_out, quantiles) = Default::default();
        Ok(Findings {
            study: Study::without_result(survey, why),
            present: None,
            candidates,
            sampled_rows,
            held_out,
            quantiles,
        })
    };
    let (pinned, spec) = (pinned_zorder(&survey.policy, version), survey.table().metadata().default_partition_spec());
    let can_order = |id: &i32| {
        tidegate_lake::scan::path_to(version.schema.as_struct(), *id).is_some()
            && survey.table().primitive_type(*id).is_some()
            && !is_constant(spec, *id, "identity")
    };
    let used: Vec<i32> =
        fields_by_weight(queries).into_iter().map(|(id, _)| id).filter(can_order).take(MAX_COLUMNS).collect();
    match &pinned {
        None if survey.workload.queries < MIN_QUERIES => return nothing(too_few_queries(survey.workload.queries)),
        None if used.is_empty() => return nothing("no query has a filter that a layout can serve".into()),
        _ => {}
    }
    let incumbent = survey.notes.design.clone().and_then(|design| design.renewed(version));
    let given: Vec<Design> = [declared(version), super::choice::pinned_sort(&survey.policy, version)]
        .into_iter()
        .flatten()
        .map(Design::plain)
        .chain(incumbent.clone())
        .collect();
    let mut columns: Vec<Column> = used.iter().filter_map(|id| version.column(*id)).collect();
    let of_given = given.iter().flat_map(|design| {
        design.layout.cell_columns().iter().chain(design.layout.key().iter().take(4).map(|part| &part.column))
    });
    for column in of_given.chain(pinned.iter().flatten()) {
        if columns.iter().all(|known| known.field_id != column.field_id) {
            columns.push(column.clone());
        }
    }
    let drawn =
        crew.wait_unless_cancelled(Sample::draw(survey, columns, &probes(queries, version, &Quantiles::new())))?;
    let Some(sample) = drawn else { return nothing("the table has no rows".into()) };

    let (quantiles, format) = (sample.quantiles(), FileFormat::new(version)?);
    let (probes, judge) = (probes(queries, version, &quantiles), Judge::new(survey, &sample, &format));
    let (mut tests, training): (Vec<&Probe>, Vec<&Probe>) = probes.iter().partition(|probe| probe.is_held_out);
    if tests.is_empty() {
        tests = training.clone();
    }
    let tests = judge.cases(tests.into_iter());
    let [present, unordered] =
        [judge.present(), judge.unordered()].map(|arrangement| judge.score(&arrangement, &tests));
    let mut contest = Contest::new(survey, &judge, &tests, present, unordered);
    let packed = contest.enter(Design::plain(Layout::BinPack), &Order::default());
    let mut baseline = packed;
    let mut incumbent_score = None;
    for design in given {
        let (is_incumbent, Some(order)) = (Some(&design) == incumbent.as_ref(), order_of(&design, survey, &sample))
        else {
            continue;
        };
        let (id, is_declared) =
            (design.id(), matches!(design.layout, Layout::Sort { source: KeySource::SortOrder { .. }, .. }));
        let entry = contest.enter(design, &order);
        if is_incumbent {
            incumbent_score = contest.entries[entry].0.forecast.map(|forecast| (id, forecast.after));
        } else if is_declared {
            baseline = entry;
        }
    }

    let mut best = contest.learn(&(0..used.len()).collect::<Vec<_>>(), &training, crew)?;
    best = best.filter(|best| contest.entries[*best].1 <= contest.entries[baseline].1 * WORTHWHILE);
    if let Some(columns) = pinned {
        let positions: Vec<usize> = columns.iter().filter_map(|column| sample.position(column.field_id)).collect();
        let cuts = z_cuts(&sample, &positions, contest.pooled);
        best = Some(contest.enter_cells(cuts, &positions[..1], |_, key, _| Layout::ZOrder {
            columns: columns.clone(),
            key,
            is_pinned: true,
        })?);
    }
    let baseline = contest.entries[baseline].0.layout.to_string();
    let best = best
        .map(|best| contest.entries[best].0.clone())
        .ok_or_else(|| format!("no layout serves its queries notably better than: {baseline}"));
    let bloom_filters = contest.entries.iter().map(|(design, _)| (design.id(), design.bloom_filters.clone())).collect();
    let (at, basis) = (survey.now, Basis::of(survey));
    Ok(Findings {
        study: Study { at, basis, best, incumbent: incumbent_score, unordered, bloom_filters },
        present: Some(present),
        candidates: contest.entries.into_iter().map(|(design, _)| design).collect(),
        sampled_rows: sample.rows(),
        held_out: tests.iter().filter(|case| !case.probe.is_hint).count(),
        quantiles,
    })
}

/// A transform that keeps the order counts as its column, and the key ends before a bucket.
fn order_of(design: &Design, survey: &Survey, sample: &Sample) -> Option<Order> {
    let parts = design.layout.key().iter().take_while(|part| !part.transform.starts_with("bucket"));
    let key = parts.map_while(|part| sample.position(part.column.field_id)).collect();
    let positions: Vec<usize> =
        design.layout.cell_columns().iter().map(|column| sample.position(column.field_id)).collect::<Option<_>>()?;
    let cuts = design.thresholds(&survey.version)?.into_iter();
    let cuts =
        cuts.map(|cut| cut.map(|(column, at)| (positions[column], sample.columns[positions[column]].rank_from(&at))));
    Some(Order { cells: Cells::new(cuts.collect()), key })
}

struct Contest<'a> {
    survey: &'a Survey,
    judge: &'a Judge<'a>,
    tests: &'a [Case<'a>],
    /// With no score of its own yet.
    forecast: Forecast,
    /// The blocks that candidates are compared on, in real rows, and in the rows of the whole sample.
    goal: BlockRows,
    pooled: BlockRows,
    /// Each with its cost on those blocks.
    entries: Vec<(Design, f64)>,
    /// Of each entry, without the files that must be opened.
    costs_in_row_groups: Vec<f64>,
}

impl<'a> Contest<'a> {
    fn new(survey: &'a Survey, judge: &'a Judge<'a>, tests: &'a [Case<'a>], before: Score, unordered: Score) -> Self {
        let (sample, mut goal) = (judge.sample, judge.sample.goal);
        let (row_groups, row_group_rows) = (sample.row_groups(), goal.group);
        if row_groups < FEW_ROW_GROUPS {
            goal.group *= row_groups / (2.0 * FEW_ROW_GROUPS);
        }
        let row_group_bytes = (row_group_rows * sample.row_bytes).max(1.0);
        let forecast = Forecast { before, after: before, unordered, row_groups, row_group_rows, row_group_bytes };
        let pooled = sample.scaled(goal, &sample.partitions[0], sample.rows());
        Self { survey, judge, tests, forecast, goal, pooled, entries: Vec::new(), costs_in_row_groups: Vec::new() }
    }

    /// Gives its place among the entries.
    fn enter(&mut self, design: Design, order: &Order) -> usize {
        let (judge, sample) = (self.judge, self.judge.sample);
        let arrangement = judge.arrange(order, sample.goal);
        let after = judge.score(&arrangement, self.tests);
        let cost = match sample.row_groups() < FEW_ROW_GROUPS {
            true => judge.score(&judge.arrange(order, self.goal), self.tests).cost,
            false => after.cost,
        };
        self.costs_in_row_groups.push(judge.cost_in_row_groups(&arrangement, self.tests));
        let bloom_filters = bloom_filters(judge, &arrangement, self.tests, &self.survey.version);
        self.entries
            .push((Design { bloom_filters, forecast: Some(Forecast { after, ..self.forecast }), ..design }, cost));
        self.entries.len() - 1
    }

    fn sort_columns(&self, key: &[usize]) -> Vec<SortColumn> {
        key.iter().map(|at| SortColumn::ascending(self.judge.sample.columns[*at].column.clone())).collect()
    }

    /// `layout` is given the columns that are cut, the key, and the number of cells.
    fn enter_cells(
        &mut self,
        cuts: Cuts<u32>,
        key: &[usize],
        layout: impl Fn(Vec<Column>, Vec<SortColumn>, usize) -> Layout,
    ) -> Result<usize> {
        let (ranked, table) = (&self.judge.sample.columns, self.survey.table());
        let is_cut = |at: &usize| cuts.iter().flatten().any(|(column, _)| column == at);
        let columns = (0..ranked.len()).filter(is_cut).map(|at| ranked[at].column.clone()).collect();
        let layout = layout(columns, self.sort_columns(key), cuts.len().div_ceil(2));
        let threshold = |(column, rank): (usize, u32)| {
            let (id, value) =
                (ranked[column].column.field_id, ranked[column].values.get((rank as usize).checked_sub(1)?)?);
            let position = layout.cell_columns().iter().position(|own| own.field_id == id)?;
            Some((position, values::to_bytes(value, table.primitive_type(id)?)))
        };
        let stored =
            cuts.iter().map(|cut| cut.map_or(Some(None), |cut| threshold(cut).map(Some))).collect::<Option<_>>();
        let stored = stored.ok_or("a cut has no value").context(ErrorKind::Internal, "cannot learn a layout")?;
        Ok(self.enter(
            Design { cuts: stored, ..Design::plain(layout) },
            &Order { cells: Cells::new(cuts), key: key.to_vec() },
        ))
    }

    /// Enters the best of each kind, and gives the winner. The simpler kind wins a near tie.
    fn learn(&mut self, columns: &[usize], training: &[&'a Probe], crew: &Crew) -> Result<Option<usize>> {
        let (survey, sample, first) = (self.survey, self.judge.sample, self.entries.len());
        if columns.is_empty() {
            return Ok(None);
        }
        // By query, so that a query's hints stay with it.
        let stride = (training.iter().filter(|probe| !probe.is_hint).count().div_ceil(SEARCH_CASES)).max(1) as u64;
        let is_searched =
            |probe: &&Probe| twox_hash::XxHash3_64::oneshot(&probe.position.to_le_bytes()).is_multiple_of(stride);
        let cases = self.judge.cases(training.iter().copied().filter(is_searched));
        let search = Search { judge: self.judge, cases, goal: self.goal, crew };
        let (single, mut key) = search.sort(columns)?;
        let (queries, uses) = (survey.workload.sample.len(), &survey.workload.columns);
        let filtering =
            |at: usize| uses.iter().find(|own| own.column == sample.columns[at].column).map_or(0, |own| own.filtered);
        // A second column costs nothing, and orders the pages of a common value.
        if let [only] = key[..] {
            key.extend(columns.iter().find(|at| **at != only && filtering(**at) * 5 >= queries));
        }
        let source = KeySource::Telemetry { filtering: filtering(key[0]), queries };
        self.enter(Design::plain(Layout::Sort { key: self.sort_columns(&key), source }), &Order { cells: None, key });

        // One tree serves all partitions, so it cannot cut on what differs between them.
        let spec = survey.table().metadata().default_partition_spec();
        let parts_by = |id: i32| {
            spec.fields().iter().any(|field| {
                field.source_id == id && !matches!(field.transform, Transform::Bucket(_) | Transform::Void)
            })
        };
        let columns: Vec<usize> =
            columns.iter().copied().filter(|at| !parts_by(sample.columns[*at].column.field_id)).collect();
        if sample.row_groups() >= FEW_ROW_GROUPS
            && let Some(interleaved) = search.zorder(&columns, &single, self.pooled)?
        {
            let cuts = z_cuts(sample, &interleaved, self.pooled);
            self.enter_cells(cuts, &single, |columns, key, _| Layout::ZOrder { columns, key, is_pinned: false })?;
            let cuts = cut_tree::learn(sample, &columns, training, self.pooled);
            self.enter_cells(cuts, &single, |columns, key, cells| Layout::CutTree { columns, key, cells })?;
        }
        let cost = |entry: usize| self.entries[entry].1;
        // Opening fewer files is no reason to read more bytes.
        let read = &self.costs_in_row_groups;
        let beats = |next: usize, best: usize| cost(next) < cost(best) * NOTABLY && read[next] <= read[best];
        Ok((first..self.entries.len()).reduce(|best, next| if beats(next, best) { next } else { best }))
    }
}
