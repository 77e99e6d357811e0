//! Which files to rewrite, and in which parts.
//!
//! Small files are merged, oversized ones split, and those with many deletes rewritten without them. Under a learned
//! layout, so are those that `fit` picks. Under a given sort, a partition whose files would still overlap is rewritten whole.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use tidegate_lake::manifest::{FileEntry, FileId};
use tidegate_lake::partition::Partition;
use tidegate_lake::scan::FileTask;
use tidegate_lake::summary;
use tidegate_model::{ByteSize, FindingKind, Health, Layout, Operation, SortColumn, counted};

use crate::Step;
use crate::activity::{after, written_at};
use crate::layout::fit::LAST_GENERATION;
use crate::layout::run_name::Run;
use crate::layout::{Design, Extent, overlap_depth};
use crate::operation::deletes::predates;
use crate::plan::{Intent, Need, Scope, Trigger, Work};
use crate::survey::{PartitionFiles, Survey, fingerprint};

/// In the summary of a compaction's snapshot.
pub(super) const GOAL: &str = "tidegate.layout";
/// The overlap depth at which a partition of one part counts as disordered.
const DISORDERED: f64 = 1.5;
/// The share of a partition's files that a lookup must read needlessly before the worker rewrites them all.
const WORTH_REWRITING: f64 = 0.1;
const MAX_FILES_PER_PART: usize = 20_000;
const PARTS_PER_BUDGET: u64 = 8;

#[derive(Debug, Clone)]
pub(crate) struct Compaction {
    pub(super) design: Arc<Design>,
    pub(super) goal: String,
    pub(super) target_file_size: u64,
    pub(super) parts: Vec<Part>,
}

/// What is committed together.
#[derive(Debug, Clone)]
pub(super) struct Part {
    pub jobs: Vec<Job>,
    /// By an erasure, which waits for no window or budget.
    pub is_forced: bool,
}

/// Files of one partition that are rewritten together.
#[derive(Debug, Clone)]
pub(super) struct Job {
    pub partition: Partition,
    pub key: Vec<SortColumn>,
    pub tag: Option<String>,
    pub inputs: Vec<FileTask>,
}

impl Compaction {
    /// One part's worth of whole partitions, or else of one partition, the most read first.
    pub fn for_trial(survey: &Survey, design: &Arc<Design>, ranked: Vec<&PartitionFiles>) -> Self {
        let (mut jobs, mut room) = (Vec::new(), survey.policy.part_size.0);
        for files in ranked {
            if !jobs.is_empty() && files.bytes() > room {
                break;
            }
            let job = Job::of(files, split(&files.tasks, room).swap_remove(0));
            room = room.saturating_sub(job.bytes());
            jobs.push(Job { key: design.layout.key().to_vec(), tag: None, ..job });
        }
        let parts = vec![Part { jobs, is_forced: false }];
        Self { design: design.clone(), goal: String::new(), target_file_size: survey.sizes.target, parts }
    }

    pub fn inputs(&self) -> impl Iterator<Item = &FileTask> {
        self.parts.iter().flat_map(Part::inputs)
    }

    pub fn bytes(&self) -> u64 {
        self.parts.iter().map(Part::bytes).sum()
    }
}

impl Part {
    pub fn inputs(&self) -> impl Iterator<Item = &FileTask> {
        self.jobs.iter().flat_map(|job| &job.inputs)
    }

    pub fn bytes(&self) -> u64 {
        self.jobs.iter().map(Job::bytes).sum()
    }
}

impl Job {
    pub fn sorts(&self, design: &Design) -> bool {
        !self.key.is_empty() || !design.cuts.is_empty()
    }

    fn of(files: &PartitionFiles, inputs: Vec<&FileTask>) -> Self {
        let (partition, key, tag) = (files.partition.clone(), files.key.clone(), files.tag.clone());
        Self { partition, key, tag, inputs: inputs.into_iter().cloned().collect() }
    }

    pub fn generation(&self) -> u32 {
        let runs = self.inputs.iter().filter_map(|task| Run::of(&task.data, self.tag.as_ref()?));
        runs.map(|run| run.generation).max().unwrap_or(0).saturating_add(1)
    }

    pub fn bytes(&self) -> u64 {
        self.inputs.iter().map(|task| task.data.bytes).sum()
    }

    pub fn rows(&self) -> u64 {
        self.inputs.iter().map(|task| task.data.rows).sum()
    }
}

pub(crate) fn plan(survey: &Survey, intent: &Intent, scope: Scope) -> Need {
    let budgets = survey.policies.budgets(&survey.table().name).into_iter().filter(|_| !intent.is_by_person());
    // A part as large as a budget would wait for a day on which no other table spent any of it.
    let share = |budget: u64| (budget / PARTS_PER_BUDGET).max(budget.min(survey.sizes.target.saturating_mul(2)));
    let part_size = budgets.map(|(_, budget)| share(budget.0)).fold(survey.policy.part_size.0, u64::min);
    let selection =
        Selection { survey, intent, scope, part_size, covered_rows: covered_rows(survey), goal: survey.goal() };
    let (mut chosen, mut waits) = (Vec::new(), Vec::new());
    for files in &survey.partitions {
        let (inputs, is_forced) = selection.inputs(files);
        match selection.quiet_at(files, &inputs) {
            _ if inputs.is_empty() || selection.is_repeat(&inputs) => {}
            Some(time) if time > survey.now && !is_forced => waits.push(time),
            _ => chosen.push((files, inputs, is_forced)),
        }
    }
    chosen.sort_by_key(|(.., is_forced)| !is_forced);

    let (partitions, mut parts) = (chosen.len(), Vec::<Part>::new());
    let (mut part_bytes, mut part_files) = (0u64, 0);
    for (files, inputs, is_forced) in chosen {
        let is_disordered = survey.disorder_of(files, part_size).is_some() || !selection.misfits(files).is_empty();
        let gains = |piece: &Vec<&FileTask>| is_forced || is_disordered || selection.mends(piece);
        for inputs in split(inputs, part_size).into_iter().filter(gains) {
            let job = Job::of(files, inputs);
            (part_bytes, part_files) = (part_bytes.saturating_add(job.bytes()), part_files + job.inputs.len());
            let fits = part_bytes <= part_size && part_files <= MAX_FILES_PER_PART;
            match parts.last_mut().filter(|part| fits && part.is_forced == is_forced) {
                Some(part) => part.jobs.push(job),
                None => {
                    (part_bytes, part_files) = (job.bytes(), job.inputs.len());
                    parts.push(Part { jobs: vec![job], is_forced });
                }
            }
        }
    }
    if parts.is_empty() {
        let reason = format!("writers are active in {}", counted(waits.len() as u64, "partition"));
        return waits.into_iter().min().map_or(Need::Nothing, |until| Need::Later { reason, until });
    }
    let compaction = Compaction {
        design: survey.choice.design.clone(),
        goal: selection.goal,
        target_file_size: survey.sizes.target,
        parts,
    };
    Need::Work(step(survey, &compaction, partitions), Work::Compact(compaction))
}

fn step(survey: &Survey, compaction: &Compaction, partitions: usize) -> Step {
    let mut reasons: Vec<String> =
        survey.assessment.for_scans().findings.into_iter().map(|finding| finding.evidence).collect();
    reasons
        .extend(compaction.parts.iter().any(|part| part.is_forced).then(|| "deleted rows are due for erasure".into()));
    reasons.push(survey.choice.to_string());
    let mut step =
        Step::new(Operation::Compact, String::new(), reasons.join("; ")).on(compaction.inputs().map(|task| &task.data));
    let counts =
        [(partitions, "partitions"), (compaction.parts.len(), "parts")].into_iter().filter(|(count, _)| *count > 1);
    let counts: String = counts.map(|(count, what)| format!(" in {count} {what}")).collect();
    step.action =
        format!("rewrite {} ({}){counts}: {}", counted(step.files, "file"), ByteSize(step.bytes), survey.layout());
    step
}

/// In order, into pieces of at most `part_size`, unless one file is larger.
fn split<'a>(tasks: impl IntoIterator<Item = &'a FileTask>, part_size: u64) -> Vec<Vec<&'a FileTask>> {
    let (mut pieces, mut bytes) = (Vec::<Vec<_>>::new(), 0u64);
    for task in tasks {
        bytes = bytes.saturating_add(task.data.bytes);
        match pieces.last_mut().filter(|piece| bytes <= part_size && piece.len() < MAX_FILES_PER_PART) {
            Some(piece) => piece.push(task),
            None => {
                bytes = task.data.bytes;
                pieces.push(vec![task]);
            }
        }
    }
    pieces
}

fn real_deletes(task: &FileTask) -> impl Iterator<Item = &Arc<FileEntry>> {
    task.position_deletes.iter().filter(|delete| !predates(delete, &task.data)).chain(&task.equality_deletes)
}

/// For each delete file, the rows of all the data files that it applies to.
fn covered_rows(survey: &Survey) -> HashMap<FileId<'_>, u64> {
    let mut covered = HashMap::<_, u64>::new();
    for task in survey.tasks() {
        real_deletes(task).for_each(|delete| *covered.entry(delete.id()).or_default() += task.data.rows);
    }
    covered
}

impl Survey {
    /// What a compaction aims for, without why.
    pub fn goal(&self) -> String {
        let key: Vec<String> = self.layout().key().iter().map(ToString::to_string).collect();
        let order = match self.layout() {
            Layout::BinPack => "bin-pack".into(),
            Layout::Sort { .. } => format!("sort by {}", key.join(", ")),
            cells => format!("{} {:x}", cells.kind(), self.choice.design.id()),
        };
        format!("{order}, in files of {} bytes", self.sizes.target)
    }

    /// The partition's overlap depth, if sorting would lower it. Each part is sorted apart, and so adds one.
    pub fn disorder_of(&self, files: &PartitionFiles, part_size: u64) -> Option<f64> {
        let is_given = !files.key.is_empty() && self.choice.design.forecast.is_none();
        let depth = is_given.then(|| overlap_depth(&files.extents, self.sizes))?;
        (depth >= DISORDERED + (split(&files.tasks, part_size).len() - 1) as f64).then_some(depth)
    }
}

struct Selection<'a> {
    survey: &'a Survey,
    intent: &'a Intent,
    scope: Scope,
    part_size: u64,
    covered_rows: HashMap<FileId<'a>, u64>,
    goal: String,
}

impl Selection<'_> {
    /// And whether an erasure is among the causes.
    fn inputs<'a>(&self, files: &'a PartitionFiles) -> (Vec<&'a FileTask>, bool) {
        let (survey, sizes, is_by_person) = (self.survey, self.survey.sizes, self.intent.is_by_person());
        let is_doomed = |task: &&FileTask| survey.due_erasures().any(|erasure| erasure.has_rows_in(task));
        if let Some(plan) = self.intent.approved() {
            let inputs: Vec<_> =
                files.tasks.iter().filter(|task| plan.inputs.contains(&fingerprint(&task.data.path))).collect();
            let is_forced = inputs.iter().any(is_doomed);
            return (inputs, is_forced);
        }
        let doomed: Vec<_> = files.tasks.iter().filter(is_doomed).collect();
        if self.scope == Scope::Erasure || (!doomed.is_empty() && matches!(self.intent.trigger, Trigger::Worker { .. }))
        {
            return (doomed, true);
        }

        let well_sized = files.tasks.iter().filter(|task| !sizes.is_small(task.data.bytes)).count();
        let is_worth_it = |depth: f64| is_by_person || depth - 1.0 >= WORTH_REWRITING * well_sized as f64;
        let is_whole = survey.disorder_of(files, self.part_size).is_some_and(is_worth_it);
        let is_eager = is_by_person || survey.has_finding(FindingKind::SmallFiles);
        let least_surplus = if is_eager { 1 } else { survey.policy.min_small_files };
        let small = match files.tasks.iter().any(|task| self.is_in_debt(task)) {
            true => files.tasks.iter().filter(|task| sizes.is_small(task.data.bytes)).collect(),
            false => self.small_files(files, least_surplus),
        };
        let picked = self.misfits(files).iter().map(|at| &files.tasks[*at]).chain(small);
        let picked: HashSet<_> = picked.map(std::ptr::from_ref).collect();
        let splits = is_by_person || survey.assessment.health != Health::Healthy;
        let is_handed_off = |task: &FileTask| survey.notes.handed_off.contains(&task.data.snapshot_id);
        let is_input = |task: &&FileTask| {
            is_whole
                || is_doomed(task)
                || self.is_in_debt(task)
                || (splits && sizes.is_oversized(task.data.bytes) && task.data.rows > 1 && !is_handed_off(task))
                || picked.contains(&std::ptr::from_ref(*task))
        };
        (files.tasks.iter().filter(is_input).collect(), !doomed.is_empty())
    }

    fn misfits<'a>(&self, files: &'a PartitionFiles) -> &'a [usize] {
        if self.intent.is_by_person() { &files.fit.for_person } else { &files.fit.for_worker }
    }

    /// Those to merge, if that removes at least so many files. The worker spares those that it would otherwise rewrite over
    /// and over: one that dwarfs the rest, and one that has been laid out and is nearly full or of the last generation.
    fn small_files<'a>(&self, files: &'a PartitionFiles, least_surplus: u64) -> Vec<&'a FileTask> {
        let sizes = self.survey.sizes;
        let small = files.tasks.iter().zip(&files.extents).filter(|(task, _)| sizes.is_small(task.data.bytes));
        let is_done = |(task, extent): &(&FileTask, &Extent)| {
            extent.run.is_some_and(|run| run.generation >= LAST_GENERATION || task.data.bytes >= sizes.target / 2)
        };
        let mut fresh: Vec<_> = small.clone().filter(|file| !is_done(file)).map(|(task, _)| task).collect();
        fresh.sort_by_key(|task| task.data.bytes);
        let mut bytes: u64 = fresh.iter().map(|task| task.data.bytes).fold(0, u64::saturating_add);
        while let Some(largest) = fresh.pop_if(|largest| largest.data.bytes / 2 > bytes - largest.data.bytes) {
            bytes -= largest.data.bytes;
        }
        let merges = |tasks: &Vec<&FileTask>| sizes.surplus(tasks.iter().map(|task| task.data.bytes)) >= least_surplus;
        let all = Some(small.map(|(task, _)| task).collect()).filter(|_| least_surplus == 1);
        Some(fresh).filter(|_| !self.intent.is_by_person()).into_iter().chain(all).find(merges).unwrap_or_default()
    }

    /// A `part_size` near the target can leave small files in pieces that would come out as they went in.
    fn mends(&self, piece: &[&FileTask]) -> bool {
        let sizes = self.survey.sizes;
        sizes.surplus(piece.iter().map(|task| task.data.bytes)) > 0
            || piece.iter().any(|task| sizes.is_oversized(task.data.bytes) || real_deletes(task).next().is_some())
    }

    /// Position deletes that are only many, and not of many rows, are cheaper to merge than to apply.
    fn is_in_debt(&self, task: &FileTask) -> bool {
        let (policy, is_by_person) = (&self.survey.policy, self.intent.is_by_person());
        let share = |delete: &Arc<FileEntry>| {
            delete.rows as f64 / self.covered_rows.get(&delete.id()).map_or(1, |rows| *rows.max(&1)) as f64
        };
        let ratio: f64 = real_deletes(task).map(share).sum();
        ratio >= policy.max_delete_ratio
            || (is_by_person && ratio > 0.0 && self.survey.sizes.is_small(task.data.bytes))
            || (is_by_person && task.equality_deletes.len() > policy.max_delete_files)
            || (!task.equality_deletes.is_empty() && self.survey.has_finding(FindingKind::DeleteDebt))
    }

    /// Whether the files are just what a compaction with this goal wrote. Another would write the same again, as when
    /// rows are too wide for the target size, or an engine cannot express the layout.
    fn is_repeat(&self, inputs: &[&FileTask]) -> bool {
        let first = inputs[0].data.snapshot_id;
        let snapshot = self.survey.table().metadata().snapshot_by_id(first);
        let had_this_goal = snapshot.is_some_and(|snapshot| summary::text(snapshot, GOAL) == Some(&self.goal));
        inputs.iter().all(|task| {
            real_deletes(task).next().is_none() && !self.survey.due_erasures().any(|erasure| erasure.has_rows_in(task))
        }) && ((had_this_goal && inputs.iter().all(|task| task.data.snapshot_id == first))
            || inputs.iter().all(|task| self.survey.notes.handed_off.contains(&task.data.snapshot_id)))
    }

    /// When the partition's writers will count as gone, or the worker has waited for them long enough.
    fn quiet_at(&self, files: &PartitionFiles, inputs: &[&FileTask]) -> Option<DateTime<Utc>> {
        let Trigger::Worker { .. } = self.intent.trigger else { return None };
        let (survey, table) = (self.survey, self.survey.table());
        let all = files.tasks.iter().flat_map(|task| task.deletes().chain([&task.data]));
        let last_write = all.filter_map(|file| written_at(table, file)).max()?;
        let small = inputs.iter().map(|task| &task.data).filter(|file| survey.sizes.is_small(file.bytes));
        // Expiry may come sooner than `max_wait`, and must not start the wait again.
        let since = |file: &Arc<FileEntry>| match table.metadata().snapshot_by_id(file.snapshot_id) {
            Some(_) => written_at(table, file),
            None => Some(DateTime::UNIX_EPOCH),
        };
        let causes = small.chain(inputs.iter().flat_map(|task| task.deletes())).filter_map(since).min();
        let waiting_since = causes.or_else(|| inputs.iter().filter_map(|task| since(&task.data)).min())?;
        Some(after(last_write, survey.activity.quiet_period).min(after(waiting_since, survey.policy.max_wait)))
    }
}
