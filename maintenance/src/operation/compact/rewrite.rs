//! Carrying a part's jobs out: read, sort, write, and read back.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use parking_lot::Mutex;
use tidegate_config::MaintenanceSettings;
use tidegate_lake::TableVersion;
use tidegate_lake::manifest::FileEntry;
use tidegate_lake::scan::{DeletedRows, FileTask, ReadSchema};
use tidegate_lake::write::FileFormat;
use tidegate_model::{Context, ErrorKind, KeySource, Layout, Result};

use super::block::BlockStore;
use super::budget::Budget;
use super::checksum::Checksum;
use super::input::{Input, Piece};
use super::order::{gather, sorted_order};
use super::output::{Copies, Destination, Output};
use super::row_group::{FileSlot, GroupStarts, RowGroup, RowGroupEncoder, SortedKeys};
use super::run::Sorter;
use super::selection::{Compaction, Job, Part};
use super::slab::Slab;
use super::sort_key::SortKey;
use crate::Progress;
use crate::crew::Crew;
use crate::journal::file_name;
use crate::layout::Design;
use crate::layout::run_name::Run;

/// Each row is read, written and verified.
const STEPS_PER_ROW: u64 = 3;

pub(super) struct Rewriter {
    version: TableVersion,
    part: Part,
    design: Arc<Design>,
    target_file_size: u64,
    snapshot_id: i64,
    deleted: DeletedRows,
    schema: Arc<ReadSchema>,
    format: Arc<FileFormat>,
    budget: Budget,
    store: BlockStore,
    progress: Arc<Progress>,
    locations: Mutex<Vec<String>>,
}

impl Rewriter {
    pub fn new(
        version: TableVersion,
        compaction: &Compaction,
        part: &Part,
        snapshot_id: i64,
        settings: &MaintenanceSettings,
        progress: Arc<Progress>,
    ) -> Result<Self> {
        let sorts = part.jobs.iter().filter(|job| job.sorts(&compaction.design));
        let sorted_bytes = sorts.map(Job::bytes).max().unwrap_or(0) as usize;
        let budget = Budget::new(settings.memory_limit.as_usize(), settings.threads.get(), sorted_bytes);
        progress
            .expect_steps(compaction.inputs().map(|task| task.data.rows).sum::<u64>().saturating_mul(STEPS_PER_ROW));
        let filtered: Vec<i32> = compaction.design.bloom_filters.iter().map(|column| column.field_id).collect();
        let group_rows =
            compaction.design.forecast.filter(|_| !filtered.is_empty()).map(|forecast| forecast.row_group_rows as u64);
        Ok(Self {
            part: part.clone(),
            design: compaction.design.clone(),
            target_file_size: compaction.target_file_size,
            snapshot_id,
            deleted: DeletedRows::default(),
            schema: ReadSchema::new(&version.table, &version.schema)?,
            format: FileFormat::with_bloom_filters(&version, &filtered, group_rows)?,
            version,
            budget,
            store: BlockStore::new(budget.resident_bytes, settings),
            progress,
            locations: Mutex::default(),
        })
    }

    /// Returns the verified files, and the bytes spilled. After a failure no file is left.
    pub fn rewrite(mut self, crew: &Crew) -> Result<(Vec<Arc<FileEntry>>, u64)> {
        let tasks: Vec<FileTask> = self.part.inputs().cloned().collect();
        self.deleted = crew.wait_unless_cancelled(self.version.deleted_rows(&tasks, self.budget.working_bytes))?;
        let outputs = Mutex::new(Vec::new());
        let carry_out = |(number, job): (usize, &Job), threads: usize| {
            let working_bytes = self.budget.working_bytes / self.budget.threads * threads;
            let files =
                self.rewrite_job(job, number, &crew.of(threads), Budget { threads, working_bytes, ..self.budget })?;
            outputs.lock().extend(files);
            Ok(())
        };
        // A large job keeps all threads busy. Small ones get a thread each, side by side.
        let small_bytes = (self.budget.run_bytes as u64).min(self.part.bytes() / self.budget.threads as u64);
        let (small, large): (Vec<_>, Vec<_>) =
            self.part.jobs.iter().enumerate().partition(|(_, job)| job.bytes() <= small_bytes);
        crew.attempt(|| {
            large.into_iter().try_for_each(|job| carry_out(job, self.budget.threads))?;
            crew.of(self.budget.threads).for_each(small, |job| carry_out(job, 1))
        });
        if let Err(error) = crew.check() {
            crew.wait(self.version.table.storage().discard(&self.locations.into_inner()));
            return Err(error);
        }
        Ok((outputs.into_inner(), self.store.bytes_spilled()))
    }

    fn rewrite_job(&self, job: &Job, number: usize, crew: &Crew, budget: Budget) -> Result<Vec<Arc<FileEntry>>> {
        let (input, mut output) = (self.input(crew, budget), Output::new(crew, self.destination(job, number)));
        let encoder = RowGroupEncoder::new(&self.format, self.target_file_size, job.rows(), job.bytes());
        let files: Vec<_> = job.inputs.iter().map(|task| task.data.clone()).collect();
        if !job.sorts(&self.design) {
            self.pack(&input, &files, &encoder, &mut output)?;
        } else {
            let key = SortKey::new(&self.design, &job.key, &self.version, &self.format.arrow_schema)?;
            let cell_rows = Mutex::new(vec![0; key.tree.as_ref().map_or(0, |tree| tree.cells.count())]);
            self.sort(&input, &files, &Sorter { key, store: &self.store, budget, cell_rows }, &encoder, &mut output)?;
        }
        let (read, (outputs, copies)) = (input.checksum.into_inner(), output.finish()?);
        let expected: u64 = files.iter().map(|file| self.deleted.live_rows(file)).sum();
        if read.rows != expected {
            let message = format!("its files hold {} live rows where its manifests list {expected}", read.rows);
            return Err(ErrorKind::Corrupt.error(message));
        }
        self.verify(self.input(crew, budget), &outputs, &copies, read).map_err(|error| match error.kind {
            ErrorKind::Cancelled => error,
            _ => error.about("the new files failed verification"),
        })?;
        Ok(outputs)
    }

    fn pack(
        &self,
        input: &Input<'_>,
        files: &[Arc<FileEntry>],
        encoder: &RowGroupEncoder<'_>,
        output: &mut Output<'_>,
    ) -> Result<()> {
        // Each thread holds one, and the file's writer a copy of one.
        let max_bytes = (input.budget.working_bytes / (input.budget.threads + 1)) as u64;
        let (pieces, readers) = input.pieces(files, |file, footer| {
            let is_kept = self.deleted.of(file).is_empty() && encoder.would_keep(footer, max_bytes);
            (0..footer.metadata.num_row_groups()).filter(|_| is_kept).collect()
        })?;
        let encode = |bundle: Vec<Piece>| {
            if let [piece @ Piece { is_copied: true, .. }] = &bundle[..] {
                let group = input.copy(piece)?;
                self.progress.advance("packing", 2 * group.rows() as usize);
                return Ok(vec![RowGroup { is_copied: true, ..encoder.unplanned(group) }]);
            }
            let mut groups = Vec::new();
            input.read_in_loads(bundle.into_iter(), |load| {
                let rows = concat_batches(&self.format.arrow_schema, &load)
                    .context(ErrorKind::Internal, "cannot join batches")?;
                drop(load);
                groups.extend(encoder.encode(&rows, None)?);
                self.progress.advance("packing", 2 * rows.num_rows());
                Ok(())
            })?;
            Ok(groups)
        };
        readers.in_order(input.bundles(pieces), encode, |groups| output.append(groups))
    }

    fn sort(
        &self,
        input: &Input<'_>,
        files: &[Arc<FileEntry>],
        sorter: &Sorter<'_>,
        encoder: &RowGroupEncoder<'_>,
        output: &mut Output<'_>,
    ) -> Result<()> {
        let ((pieces, readers), runs) = (input.pieces(files, |_, _| Vec::new())?, Mutex::new(Vec::new()));
        readers.share(pieces, |pieces| {
            input.read_in_loads(pieces, |load| {
                let run = sorter.sort(&load)?;
                runs.lock().push(run);
                self.progress.advance("sorting", load.iter().map(RecordBatch::num_rows).sum());
                Ok(())
            })
        })?;
        let (key, slabs) = (&sorter.key, sorter.slabs(input.crew, runs.into_inner())?);
        let plan = plan_groups(sorter, &slabs, encoder)?;
        let encode = |rows: &RecordBatch, keys: SortedKeys<'_>| {
            let groups = encoder.encode_planned(rows, keys, &plan)?;
            self.progress.advance("writing", rows.num_rows());
            Ok(groups)
        };
        input.crew.in_order(slabs, |slab| merge(slab, key, encode), |groups| output.append(groups.unwrap_or_default()))
    }

    fn verify(&self, input: Input<'_>, outputs: &[Arc<FileEntry>], copies: &Copies, expected: Checksum) -> Result<()> {
        let (pieces, readers) = input.pieces(outputs, |file, _| copies.get(&file.path).cloned().unwrap_or_default())?;
        let (copied, encoded): (Vec<_>, Vec<_>) = pieces.into_iter().partition(|piece| piece.is_copied);
        let note = |rows: usize| self.progress.advance("verifying", rows);
        readers.for_each(copied, |piece| input.copy(&piece).map(|group| note(group.rows() as usize)))?;
        readers.share(encoded, |pieces| {
            input.read(pieces, |batch| {
                note(batch.num_rows());
                Ok(())
            })
        })?;
        match input.checksum.into_inner() {
            found if found == expected => Ok(()),
            found if found.rows == expected.rows => Err(ErrorKind::Corrupt.error("their rows differ from those read")),
            found => Err(ErrorKind::Corrupt.error(format!("they hold {} rows, not {}", found.rows, expected.rows))),
        }
    }

    fn input<'a>(&'a self, crew: &'a Crew, budget: Budget) -> Input<'a> {
        Input {
            crew,
            budget,
            schema: &self.schema,
            format: &self.format,
            deleted: &self.deleted,
            checksum: Mutex::default(),
        }
    }

    fn destination<'a>(&'a self, job: &'a Job, number: usize) -> Destination<'a> {
        Destination {
            format: &self.format,
            partition: &job.partition,
            run_name: Run { job: file_name(self.snapshot_id, number), generation: job.generation() }
                .name(job.tag.as_deref()),
            target_file_size: self.target_file_size,
            sort_order_id: match self.design.layout {
                Layout::Sort { source: KeySource::SortOrder { id }, .. } => id.try_into().ok(),
                _ => None,
            },
            locations: &self.locations,
        }
    }
}

/// Hands over the slab's rows in order. None if it has none.
fn merge<T>(
    slab: Slab,
    key: &SortKey,
    work: impl FnOnce(&RecordBatch, SortedKeys<'_>) -> Result<T>,
) -> Result<Option<T>> {
    slab.open(key, |batches, keys| {
        let order = sorted_order(keys);
        let rows = gather(&batches, &order, std::slice::from_ref(&(0..order.len())))?.pop();
        drop(batches);
        let sorted: Vec<&[u8]> = order.iter().map(|row| keys[*row as usize]).collect();
        rows.map(|rows| work(&rows, SortedKeys { key, rows: &sorted })).transpose()
    })
}

/// Where a tree's row groups and files start, now that the rows of each cell are known. Empty for a plain sort.
fn plan_groups(sorter: &Sorter<'_>, slabs: &[Slab], encoder: &RowGroupEncoder<'_>) -> Result<GroupStarts> {
    let (key, mut starts) = (&sorter.key, GroupStarts::new());
    let Some((tree, middle)) = key.tree.as_ref().zip(slabs.get(slabs.len() / 2)) else { return Ok(starts) };
    let Some(row_bytes) = merge(middle.clone(), key, |rows, _| encoder.row_bytes(rows))? else { return Ok(starts) };
    for (number, file) in
        tree.cells.plan(&sorter.cell_rows.lock(), encoder.size.rows(row_bytes)).into_iter().enumerate()
    {
        for cells in file.groups {
            starts.push((key.start_of(cells.start)?, FileSlot { number, is_large: file.is_large }));
        }
    }
    Ok(starts)
}
