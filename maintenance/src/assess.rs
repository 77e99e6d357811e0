//! Assessing: the findings that follow from a survey. `docs/maintenance.md` lists their thresholds.

use tidegate_model::{ByteSize, Finding, FindingKind, Operation, Severity, counted};

use crate::layout::{self, fit::Fit};
use crate::operation::manifests;
use crate::survey::Survey;

fn finding(kind: FindingKind, severity: Severity, evidence: String, fix: impl Into<String>) -> Option<Finding> {
    Some(Finding { kind, severity, evidence, fix: fix.into() })
}

impl Survey {
    pub fn findings(&self) -> Vec<Finding> {
        let others = [
            self.disorder().or_else(|| self.misfit()),
            self.regression(),
            self.unknown_sort_column(),
            self.many_manifests(),
            self.snapshot_backlog(),
            self.partition_explosion(),
            self.skew(),
            self.orphans(),
            self.overdue_erasure(),
            self.vanished_refs(),
        ];
        self.profile.findings(self.policy.tolerance()).into_iter().chain(others.into_iter().flatten()).collect()
    }

    fn disorder(&self) -> Option<Finding> {
        let depth = |files| Some((self.disorder_of(files, self.policy.part_size.0)?, files));
        let disordered: Vec<_> = self.partitions.iter().filter_map(depth).collect();
        let (depth, worst) = disordered.iter().max_by(|a, b| a.0.total_cmp(&b.0))?;
        let mut evidence = format!("files overlap {depth:.1} deep on {}", worst.key.first()?);
        if self.partitions.len() > 1 {
            evidence += &format!(" at worst, in {} of {} partitions", disordered.len(), self.partitions.len());
        }
        finding(FindingKind::Disorder, Severity::Medium, evidence, format!("compact: {}", self.layout()))
    }

    /// It counts against the table's health only if the worker would mend it.
    fn misfit(&self) -> Option<Finding> {
        let count = |pick: fn(&Fit) -> &Vec<usize>| {
            let picked =
                self.partitions.iter().flat_map(|files| pick(&files.fit).iter().map(|at| files.tasks[*at].data.bytes));
            // Small files have a finding of their own.
            picked.filter(|bytes| !self.sizes.is_small(*bytes)).count() as u64
        };
        let evidence = |files| format!("a layout at odds with the queries, in {}", counted(files, "full-sized file"));
        let fix = format!("compact: {}", self.layout());
        match (&self.choice.deferred, count(|fit| &fit.for_worker), count(|fit| &fit.for_person)) {
            (Some(why), ..) => {
                finding(FindingKind::Disorder, Severity::Low, why.clone(), "wait, or maintain the table now")
            }
            (_, 0, 0) => None,
            (_, 0, files) => {
                finding(FindingKind::Disorder, Severity::Low, evidence(files) + ", and a rewrite does not pay yet", fix)
            }
            (_, files, _) => finding(FindingKind::Disorder, Severity::Medium, evidence(files), fix),
        }
    }

    fn regression(&self) -> Option<Finding> {
        let (cycle, how) = self.notes.lessons.regression(self.now).filter(|_| !self.notes.is_undone)?;
        let fix = match cycle.operation {
            Operation::Compact => {
                let undoing =
                    [&cycle.event].into_iter().chain(&cycle.earlier_events).map(|id| format!("tidegate undo {id}"));
                format!("pin a layout in the policy, or run: {}", undoing.collect::<Vec<_>>().join(" && "))
            }
            _ => "raise the policy's max_manifests".into(),
        };
        finding(FindingKind::Regression, Severity::Medium, format!("since event {}, {how}", cycle.event), fix)
    }

    fn unknown_sort_column(&self) -> Option<Finding> {
        let name = layout::from_policy(&self.policy, &self.version.schema).err()?;
        let evidence = format!("the policy's order is ignored, as the table has no column \"{name}\" to sort by");
        finding(FindingKind::Disorder, Severity::Low, evidence, "correct sort_by or zorder_by")
    }

    fn many_manifests(&self) -> Option<Finding> {
        let (count, limit) = (self.profile.manifests, self.notes.lessons.max_manifests(&self.policy));
        let severity = match count {
            _ if count <= limit || manifests::mergeable(&self.manifests).is_empty() => return None,
            _ if count / 10 >= limit => Severity::High,
            _ => Severity::Medium,
        };
        let evidence = match limit == self.policy.max_manifests {
            true => format!("{count} manifests, where the policy allows {limit}"),
            false => format!("{count} manifests, where merging past {limit} has made planning faster"),
        };
        finding(FindingKind::Manifests, severity, evidence, "rewrite the manifests")
    }

    /// What is kept grows with the write rate, so the backlog is weighed against that.
    fn snapshot_backlog(&self) -> Option<Finding> {
        let expirable = self.retention.expirable.len() as u64;
        let severity = match (expirable, self.profile.snapshots - expirable) {
            (1000.., kept) if expirable / 4 >= kept => Severity::High,
            (100.., kept) if expirable >= kept => Severity::Medium,
            (10.., kept) if expirable * 4 >= kept => Severity::Low,
            _ => return None,
        };
        let evidence = format!("{expirable} of {} snapshots are past their retention", self.profile.snapshots);
        finding(FindingKind::SnapshotBacklog, severity, evidence, self.prohibition.as_deref().unwrap_or("expire them"))
    }

    fn partition_explosion(&self) -> Option<Finding> {
        let (count, median) = (self.profile.partitions, self.profile.median_partition_bytes);
        let severity = match count {
            _ if median >= self.sizes.target / 16 => return None,
            10_000.. => Severity::High,
            1000.. => Severity::Medium,
            100.. => Severity::Low,
            _ => return None,
        };
        let (median, target) = (ByteSize(median), ByteSize(self.sizes.target));
        let evidence = format!("{count} partitions with a median of {median}, at a target file size of {target}");
        finding(FindingKind::PartitionExplosion, severity, evidence, "partition more coarsely: no rewrite can mend it")
    }

    fn skew(&self) -> Option<Finding> {
        let (largest, median) = (self.profile.largest_partition_bytes, self.profile.median_partition_bytes);
        let severity = match largest / median.max(1) {
            _ if self.profile.partitions < 4 || !self.sizes.is_oversized(largest) => return None,
            100.. => Severity::Medium,
            10.. => Severity::Low,
            _ => return None,
        };
        let evidence = format!("the largest partition has {}, and the median {}", ByteSize(largest), ByteSize(median));
        finding(FindingKind::Skew, severity, evidence, "partition by a more even key, or add a bucket")
    }

    fn orphans(&self) -> Option<Finding> {
        let sweep = self.notes.sweep.as_ref().filter(|sweep| sweep.files > 0)?;
        let severity = match sweep.bytes {
            bytes if bytes < self.sizes.target || bytes < self.profile.bytes / 10 => Severity::Low,
            bytes if bytes < self.profile.bytes => Severity::Medium,
            _ => Severity::High,
        };
        let evidence = format!("{} ({}) that nothing refers to", counted(sweep.files, "file"), ByteSize(sweep.bytes));
        finding(FindingKind::Orphans, severity, evidence, "remove the orphans")
    }

    fn overdue_erasure(&self) -> Option<Finding> {
        let erasure = self.notes.erasures.overdue(&self.policy, self.now)?;
        let evidence = format!("{erasure} are past erase_within: {}", self.obstacle(erasure));
        finding(
            FindingKind::OverdueErasure,
            Severity::Critical,
            evidence,
            "release what holds them, and maintain the table",
        )
    }

    fn vanished_refs(&self) -> Option<Finding> {
        let first = self.notes.lost_refs.first()?;
        let names: Vec<_> = self.notes.lost_refs.iter().map(|lost| format!("\"{}\"", lost.name)).collect();
        let evidence =
            format!("the catalog dropped {}, made during an expiry; the files are kept", names.join(" and "));
        let fix = format!(
            "register {} as another table, copy the rows out and drop it without PURGE; \
             then run: tidegate register {table} --exclusive && tidegate release {table}",
            first.metadata_location,
            table = self.table().name
        );
        finding(FindingKind::VanishedRef, Severity::Critical, evidence, fix)
    }
}
