//! Sensing: all that is known of one version of a table, from its metadata and the state store.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use tidegate_config::{Policies, Policy};
use tidegate_lake::manifest::{FileEntry, FileId};
use tidegate_lake::partition::Partition;
use tidegate_lake::scan::FileTask;
use tidegate_lake::write::FileFormat;
use tidegate_lake::{Table, TableVersion};
use tidegate_model::{
    Assessment, ErrorKind, FileSizes, FindingKind, Layout, Predicate, Result, SortColumn, TableProfile,
};

use crate::Maintainer;
use crate::activity::Activity;
use crate::layout::fit::{Fit, LAST_GENERATION};
use crate::layout::run_name::{self, Run};
use crate::layout::study::Study;
use crate::layout::{self, Choice, Design, Extent, Workload};
use crate::notes::Notes;
use crate::operation::expire::Retention;
use crate::operation::trial;

const QUERIES_SAMPLED: u32 = 2000;

/// Whose view of the table a survey is.
#[derive(Default)]
pub(crate) struct Asker {
    /// A person gets a better layout without waiting for it to pay.
    pub is_person: bool,
    /// One that has not been saved.
    pub study: Option<Study>,
}

pub(crate) struct Survey {
    pub version: TableVersion,
    pub now: DateTime<Utc>,
    pub policies: Arc<Policies>,
    pub policy: Arc<Policy>,
    pub workload: Workload,
    pub activity: Activity,
    pub sizes: FileSizes,
    pub profile: TableProfile,
    /// The layout that the table should have.
    pub choice: Choice,
    pub partitions: Vec<PartitionFiles>,
    /// Delete files that apply to no data file.
    pub dangling: Vec<Arc<FileEntry>>,
    pub manifests: Arc<[iceberg::spec::ManifestFile]>,
    pub retention: Retention,
    /// Why no file of the table may be deleted.
    pub prohibition: Option<String>,
    /// With the erasures brought up to this version.
    pub notes: Notes,
    pub has_new_erasures: bool,
    pub assessment: Assessment,
}

/// One partition's data files, oldest first.
pub(crate) struct PartitionFiles {
    pub partition: Partition,
    /// The layout's key, less the columns that are constant here.
    pub key: Vec<SortColumn>,
    /// What the names of files in that layout have.
    pub tag: Option<String>,
    pub tasks: Vec<FileTask>,
    /// One for each task.
    pub extents: Vec<Extent>,
    pub fit: Fit,
}

impl PartitionFiles {
    pub fn rows(&self) -> u64 {
        self.tasks.iter().map(|task| task.data.rows).fold(0, u64::saturating_add)
    }

    pub fn bytes(&self) -> u64 {
        self.tasks.iter().map(|task| task.data.bytes).fold(0, u64::saturating_add)
    }
}

impl Maintainer {
    /// Writes nothing.
    pub(crate) async fn survey(
        &self,
        table: &Arc<Table>,
        policies: &Arc<Policies>,
        asker: Asker,
    ) -> Result<Arc<Survey>> {
        // On the heap, since every operation awaits one deep inside itself.
        Box::pin(self.gather(table, policies, asker)).await.map(Arc::new).map_err(|error| table.blame(error))
    }

    async fn gather(&self, table: &Arc<Table>, policies: &Arc<Policies>, asker: Asker) -> Result<Survey> {
        let (version, policy, now) = (table.current(), policies.for_table(&table.name), self.now());
        let sizes = FileSizes { target: table.target_file_size(&policy) };
        let (profile, tasks) =
            (version.profile(sizes.target).await?, version.plan_files(&Predicate::Unknown).await?.tasks);
        let queries = self
            .state
            .observations(table.uuid(), DateTime::UNIX_EPOCH..DateTime::<Utc>::MAX_UTC, QUERIES_SAMPLED)
            .await?;
        let workload = Workload::new(queries, &version, &tasks, &policy, now);
        let mut dangling = version.delete_files().await?;

        let mut notes: Notes = self.state.notes(table.uuid()).await?;
        notes.study = asker.study.or(notes.study);
        let erasures = notes.erasures.tracking(table, &policy, &tasks, &dangling);
        let has_new_erasures = std::mem::replace(&mut notes.erasures, erasures) != notes.erasures;
        let applying: HashSet<FileId<'_>> = tasks.iter().flat_map(FileTask::deletes).map(|file| file.id()).collect();
        dangling.retain(|file| !applying.contains(&file.id()));

        // A table that cannot be written says so here, and not once its files have been read.
        FileFormat::new(&version)?;
        let prohibition = self.prohibition(table).await?;
        let bar = trial::bar(&policy, &notes, prohibition.as_deref(), now);
        let choice = layout::choose(&version, &policy, &workload, &notes, (asker.is_person, bar));
        let mut survey = Survey {
            activity: Activity::of(table, &policy, now),
            partitions: by_partition(table, &choice.design, tasks)?,
            manifests: version.manifest_list().await?,
            retention: Retention::read(table, &policy, &notes.erasures.doomed(&policy, now), now).await?,
            prohibition,
            assessment: Assessment::of(Vec::new()),
            policies: policies.clone(),
            version,
            now,
            policy,
            workload,
            sizes,
            profile,
            choice,
            dangling,
            notes,
            has_new_erasures,
        };
        survey.accept_hand_offs();
        let fits = layout::fit::fits(&survey);
        survey.partitions.iter_mut().zip(fits).for_each(|(files, fit)| files.fit = fit);
        survey.assessment = Assessment::of(survey.findings());
        Ok(survey)
    }

    pub(crate) async fn prohibition(&self, table: &Table) -> Result<Option<String>> {
        if !table.allows_gc() {
            return Ok(Some("gc.enabled is false, so none of its files may be deleted".into()));
        }
        match self.state.permit_deletion(table.uuid(), table.metadata().location().to_owned()).await {
            Err(error) if error.kind == ErrorKind::PermissionDenied => {
                Ok(Some(format!("{}; if none does, run: tidegate register {} --exclusive", error.message, table.name)))
            }
            permitted => permitted.map(|()| None),
        }
    }
}

fn by_partition(table: &Table, design: &Design, tasks: Vec<FileTask>) -> Result<Vec<PartitionFiles>> {
    let mut grouped = BTreeMap::<_, Vec<_>>::new();
    for task in tasks {
        grouped.entry(task.data.partition.clone()).or_default().push(task);
    }
    let mut partitions = Vec::new();
    for (partition, mut tasks) in grouped {
        let spec = table.spec(partition.spec_id)?;
        let mut key = design.layout.key().to_vec();
        key.retain(|part| !layout::is_constant(spec, part.column.field_id, &part.transform));
        tasks.sort_by(|a, b| (a.data.sequence_number, &a.data.path).cmp(&(b.data.sequence_number, &b.data.path)));
        let tag = run_name::tag(design, &key);
        let extents = tasks.iter().map(|task| Extent::of(table, &task.data, key.first(), tag.as_deref())).collect();
        partitions.push(PartitionFiles { partition, key, tag, tasks, extents, fit: Fit::default() });
    }
    Ok(partitions)
}

impl Survey {
    pub fn table(&self) -> &Arc<Table> {
        &self.version.table
    }

    pub fn tasks(&self) -> impl Iterator<Item = &FileTask> {
        self.partitions.iter().flat_map(|files| &files.tasks)
    }

    /// What an engine wrote for this goal is the nearest that it can get, so it counts as one sort.
    fn accept_hand_offs(&mut self) {
        if self.notes.handed_off.is_empty() || self.notes.handed_off_for != self.goal() {
            return self.notes.handed_off.clear();
        }
        let snapshots: HashSet<i64> = self.notes.handed_off.iter().copied().collect();
        let files = self.partitions.iter_mut().flat_map(|files| files.tasks.iter().zip(&mut files.extents));
        files
            .filter(|(task, _)| snapshots.contains(&task.data.snapshot_id))
            .for_each(|(_, extent)| extent.run = Some(Run { job: uuid::Uuid::nil(), generation: LAST_GENERATION }));
    }

    pub fn layout(&self) -> &Layout {
        &self.choice.design.layout
    }

    pub fn has_finding(&self, kind: FindingKind) -> bool {
        self.assessment.finding(kind).is_some()
    }
}

/// Stands for a path where many are held. Two that collide only make a file seem to be in use.
pub(crate) fn fingerprint(path: &str) -> u64 {
    twox_hash::XxHash3_64::oneshot(path.as_bytes())
}
