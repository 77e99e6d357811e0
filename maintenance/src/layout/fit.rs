//! Which of a partition's files to rewrite under a learned layout, from metadata alone.
//!
//! Files from before the layout go all together, if that pays. New data is fitted in without them: foreign files, and runs
//! that were laid out together, are ranked by their heat, the share of the queries that read them. The hottest are merged,
//! as far down the ranking as gains the most.
//!
//! The worker lays a row out three times at most. The second time takes a few files' worth, and the third a good part of
//! the partition. No run is merged with less than twice its own size.

use std::collections::BTreeMap;

use tidegate_config::Policy;
use tidegate_lake::scan::FileTask;

use super::Workload;
use super::design::Forecast;
use super::probe::{Probe, Quantiles, probes};
use super::study::WORTHWHILE;
use crate::activity::time_of;
use crate::lessons::Lessons;
use crate::survey::{PartitionFiles, Survey};

/// Rewriting a byte is taken to cost as much as scanning it so many times.
pub const REWRITE_COST: f64 = 10.0;
pub(crate) const LAST_GENERATION: u32 = 3;
const FILES_FOR_SECOND_GENERATION: u64 = 4;
/// Of what queries read of the merged files, and of their whole partition.
const LEAST_GAIN: f64 = 0.25;
const LEAST_GAIN_OVERALL: f64 = 0.1;
const QUERIES_HEEDED: usize = 128;

/// By position among a partition's files.
#[derive(Debug, Clone, Default)]
pub(crate) struct Fit {
    pub for_worker: Vec<usize>,
    /// Whatever the payback and the generations.
    pub for_person: Vec<usize>,
}

/// `saving` is the share of the rewritten bytes that an average query no longer reads.
pub(crate) fn pays(saving: f64, workload: &Workload, policy: &Policy, lessons: &Lessons) -> bool {
    saving * lessons.correction() * workload.demand >= REWRITE_COST * policy.payback_margin
}

struct Unit {
    files: Vec<usize>,
    bytes: u64,
    heat: f64,
    /// Zero for a foreign file.
    generation: u32,
}

/// One for each partition.
pub(crate) fn fits(survey: &Survey) -> Vec<Fit> {
    let is_settled = |files: &PartitionFiles| {
        files.extents.iter().all(|extent| extent.run.is_some() && extent.run == files.extents[0].run)
    };
    let Some(forecast) = survey.choice.design.forecast.filter(|_| !survey.partitions.iter().all(is_settled)) else {
        return vec![Fit::default(); survey.partitions.len()];
    };
    let sample = &survey.workload.sample;
    let heeded: Vec<_> =
        sample.iter().rev().step_by(sample.len().div_ceil(QUERIES_HEEDED).max(1) | 1).cloned().collect();
    let probes = probes(&heeded, &survey.version, &bounds_as_quantiles(survey));
    let filters: Vec<_> = probes.iter().map(|probe| survey.table().partition_filter(&probe.predicate)).collect();
    let total: f64 = probes.iter().map(Probe::weight).sum();
    let fit = |files: &PartitionFiles| {
        if is_settled(files) || files.tag.is_none() {
            return Fit::default();
        }
        let reaching: Vec<&Probe> =
            probes.iter().zip(&filters).filter(|(_, keeps)| keeps(&files.partition)).map(|(probe, _)| probe).collect();
        let reach = if total > 0.0 { reaching.iter().map(|probe| probe.weight()).sum::<f64>() / total } else { 0.0 };
        Fitting { survey, files, forecast, reaching, reach }.fit()
    };
    survey.partitions.iter().map(fit).collect()
}

/// The files that were laid out by a column end at its quantiles.
fn bounds_as_quantiles(survey: &Survey) -> Quantiles {
    let layout = &survey.choice.design.layout;
    let laid_out = || {
        survey
            .partitions
            .iter()
            .flat_map(|files| files.tasks.iter().zip(&files.extents))
            .filter(|(_, extent)| extent.run.is_some())
    };
    let of = |id: i32| {
        let mut ends: Vec<_> = laid_out()
            .filter_map(|(task, _)| Some(survey.table().column_range(&task.data, id).upper?.into_owned()))
            .collect();
        ends.sort();
        // The ends of files that span the whole column say nothing of it.
        ends.truncate(ends.len() / 2);
        (id, ends)
    };
    layout
        .cell_columns()
        .iter()
        .chain(layout.key().iter().map(|part| &part.column))
        .map(|column| of(column.field_id))
        .collect()
}

struct Fitting<'a> {
    survey: &'a Survey,
    files: &'a PartitionFiles,
    forecast: Forecast,
    /// The probes that partition pruning lets in, and their share of the weight.
    reaching: Vec<&'a Probe>,
    reach: f64,
}

impl Fitting<'_> {
    fn pays(&self, saving: f64) -> bool {
        let survey = self.survey;
        survey.choice.design.is_pinned()
            || pays(saving * self.reach, &survey.workload, &survey.policy, &survey.notes.lessons)
    }

    /// The forecast is for the queries of its day, so the last study may know better.
    fn saving(&self) -> f64 {
        let today = self.survey.notes.study.as_ref().and_then(|study| {
            let (_, score) = study.incumbent.filter(|(id, _)| *id == self.survey.choice.design.id())?;
            Some(1.0 - score.cost / study.unordered.cost.max(f64::MIN_POSITIVE))
        });
        self.forecast.saving().min(today.unwrap_or(1.0))
    }

    fn fit(&self) -> Fit {
        let (design, Forecast { before, after, .. }) = (&self.survey.choice.design, self.forecast);
        let is_older = |task: &FileTask| {
            let written = self.survey.table().metadata().snapshot_by_id(task.data.snapshot_id).map(time_of);
            design.adopted_at.zip(written).is_none_or(|(adopted, written)| written <= adopted)
        };
        let all = 0..self.files.tasks.len();
        let older: Vec<usize> =
            all.filter(|at| self.files.extents[*at].run.is_none() && is_older(&self.files.tasks[*at])).collect();
        let gains =
            !older.is_empty() && (design.is_pinned() || (self.reach > 0.0 && after.cost <= before.cost * WORTHWHILE));
        let units = self.units(&older);
        Fit {
            for_worker: if gains && self.survey.choice.deferred.is_none() && self.pays(self.saving()) {
                older.clone()
            } else {
                self.hottest(&units, false)
            },
            for_person: if gains { older } else { self.hottest(&units, true) },
        }
    }

    fn heat(&self, task: &FileTask) -> f64 {
        let reads = |probe: &&&Probe| probe.predicate.may_match(&|id| self.survey.table().column_range(&task.data, id));
        let total: f64 = self.reaching.iter().map(|probe| probe.weight()).sum();
        if total > 0.0 {
            self.reaching.iter().filter(reads).map(|probe| probe.weight()).sum::<f64>() / total
        } else {
            1.0
        }
    }

    /// The hottest first. The study has judged the `older` files, by their row groups too.
    fn units(&self, older: &[usize]) -> Vec<Unit> {
        let mut runs = BTreeMap::<_, Vec<usize>>::new();
        for (at, extent) in self.files.extents.iter().enumerate().filter(|(at, _)| older.binary_search(at).is_err()) {
            runs.entry(extent.run.ok_or(at)).or_default().push(at);
        }
        let unit = |(run, files): (Result<super::run_name::Run, usize>, Vec<usize>)| {
            let tasks = || files.iter().map(|at| &self.files.tasks[*at]);
            let bytes = tasks().map(|task| task.data.bytes).fold(0, u64::saturating_add);
            let some = || tasks().step_by(files.len().div_ceil(64));
            let by_bounds = some().map(|task| self.heat(task)).sum::<f64>() / some().count() as f64;
            // Rows that are often asked for are hot in any layout, and a run's row groups prune further.
            let heat = if run.is_ok() { by_bounds.min(self.forecast.share_of(bytes)) } else { by_bounds };
            Unit { bytes, heat, generation: run.map_or(0, |run| run.generation), files }
        };
        let mut units: Vec<Unit> = runs.into_iter().map(unit).collect();
        units.sort_by(|a, b| b.heat.total_cmp(&a.heat));
        units
    }

    fn hottest(&self, units: &[Unit], is_by_person: bool) -> Vec<usize> {
        let (target, part_size) = (self.survey.sizes.target, self.survey.policy.part_size.0);
        let read_overall: f64 = units.iter().map(|unit| unit.heat * unit.bytes as f64).sum();
        let ranked: Vec<&Unit> =
            units.iter().filter(|unit| is_by_person || unit.generation < LAST_GENERATION).collect();
        let (mut bytes, mut read, mut largest_run, mut generation, mut best) = (0u64, 0.0, 0, 1, (0, 0.0));
        for (count, unit) in (1..).zip(&ranked) {
            (bytes, read) = (bytes.saturating_add(unit.bytes), read + unit.heat * unit.bytes as f64);
            generation = generation.max(unit.generation.saturating_add(1));
            largest_run = largest_run.max(if unit.generation > 0 { unit.bytes } else { 0 });
            let gain = read - self.forecast.share_of(bytes) * bytes as f64;
            let least_bytes = match generation {
                1 => target / 4 * 3,
                2 => target.saturating_mul(FILES_FOR_SECOND_GENERATION),
                _ => {
                    (self.files.bytes() / 4).min(part_size / 2).max(target.saturating_mul(FILES_FOR_SECOND_GENERATION))
                }
            };
            let is_allowed = match is_by_person {
                true => largest_run <= bytes / 3 * 2 && bytes >= target / 4 * 3,
                false => largest_run <= bytes / 3 && bytes >= least_bytes && self.pays(gain / bytes as f64),
            };
            if is_allowed
                && bytes <= part_size
                && gain > (read * LEAST_GAIN).max(read_overall * LEAST_GAIN_OVERALL).max(best.1)
            {
                best = (count, gain);
            }
        }
        let mut files: Vec<usize> = ranked[..best.0].iter().flat_map(|unit| &unit.files).copied().collect();
        files.sort_unstable();
        files
    }
}
