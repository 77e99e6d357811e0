//! Planning: what each operation would do to a surveyed table. A pure function of the survey and the intent.

use std::fmt::{self, Display};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use iceberg::spec::ManifestFile;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tidegate_lake::manifest::FileEntry;
use tidegate_model::Operation;

use crate::Proposal;
use crate::operation::compact::{self, Compaction};
use crate::operation::deletes::{self, DeleteRewrite};
use crate::operation::statistics::{self, Sketching};
use crate::operation::{expire, manifests, orphans};
use crate::survey::Survey;

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    pub steps: Vec<Step>,
    pub skipped: Vec<Skip>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Step {
    pub operation: Operation,
    pub action: String,
    pub reason: String,
    /// Those that it deletes, rewrites or reads. Only a dry run counts an expiry's.
    pub files: u64,
    pub bytes: u64,
    /// Only a dry run lists them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
}

/// An operation that has work, or may have, and is not to run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Skip {
    pub operation: Operation,
    pub reason: String,
}

#[derive(Debug, Clone)]
pub(crate) enum Trigger {
    Command,
    Approval(Arc<Proposal>),
    /// `is_open` says whether the policy's schedule and windows allow work now.
    Worker {
        is_open: bool,
    },
    /// What the worker would do, were it free to.
    Advice,
}

#[derive(Debug, Clone)]
pub(crate) struct Intent {
    pub trigger: Trigger,
    /// If there are any, these run whatever their switches say, and no other does.
    pub only: Vec<Operation>,
}

/// How much of its work an operation is to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Scope {
    All,
    /// `erase_within` overrides switches, schedules and windows.
    Erasure,
}

pub(crate) enum Need {
    Nothing,
    Work(Step, Work),
    Forbidden(String),
    Later { reason: String, until: DateTime<Utc> },
}

pub(crate) enum Work {
    Expire(Vec<i64>),
    /// What there is to remove shows only in a listing.
    Sweep,
    Compact(Compaction),
    Deletes(DeleteRewrite),
    Manifests(Vec<ManifestFile>),
    Statistics(Sketching),
}

impl Intent {
    pub fn of(trigger: Trigger) -> Self {
        Self { trigger, only: Vec::new() }
    }

    /// A person's request passes over the margins that keep the worker from small gains.
    pub fn is_by_person(&self) -> bool {
        matches!(self.trigger, Trigger::Command | Trigger::Approval(_))
    }

    pub fn approved(&self) -> Option<&Proposal> {
        if let Trigger::Approval(proposal) = &self.trigger { Some(proposal) } else { None }
    }

    pub fn trigger_name(&self) -> &'static str {
        match self.trigger {
            Trigger::Command => "command",
            Trigger::Approval(_) => "approval",
            Trigger::Worker { .. } | Trigger::Advice => "worker",
        }
    }
}

impl Survey {
    pub fn need(&self, operation: Operation, intent: &Intent) -> Need {
        let is_named = intent.only.contains(&operation);
        let is_on = self.policy.enables(operation) || (is_named && intent.approved().is_none());
        let scope = match intent.trigger {
            _ if !is_named && !intent.only.is_empty() => return Need::Nothing,
            Trigger::Worker { is_open: false } => Scope::Erasure,
            _ if is_on => Scope::All,
            _ => Scope::Erasure,
        };
        match (operation, scope) {
            (Operation::Expire, _) => expire::plan(self, intent, scope),
            (Operation::Compact, _) => compact::plan(self, intent, scope),
            (Operation::Deletes, _) => deletes::plan(self, intent, scope),
            (_, Scope::Erasure) => Need::Nothing,
            (Operation::Orphans, _) => orphans::plan(self, intent),
            (Operation::Manifests, _) => manifests::plan(self, is_named),
            (Operation::Statistics, _) => statistics::plan(self, intent),
        }
    }

    pub fn needs(&self, intent: &Intent) -> Vec<(Operation, Need)> {
        Operation::ALL.into_iter().map(|operation| (operation, self.need(operation, intent))).collect()
    }

    /// With the orphans that the last listing found.
    pub fn plan(&self, intent: &Intent) -> Plan {
        let mut plan = Plan::default();
        for (operation, need) in self.needs(intent) {
            match need {
                Need::Nothing => {}
                Need::Work(step, Work::Sweep) if step.files == 0 => {}
                Need::Work(step, _) => plan.steps.push(step),
                Need::Forbidden(reason) | Need::Later { reason, .. } => plan.skipped.push(Skip { operation, reason }),
            }
        }
        plan
    }
}

impl Step {
    pub(crate) fn new(operation: Operation, action: String, reason: impl Into<String>) -> Self {
        Self { operation, action, reason: reason.into(), files: 0, bytes: 0, paths: Vec::new() }
    }

    pub(crate) fn on<'a>(self, files: impl IntoIterator<Item = &'a Arc<FileEntry>>) -> Self {
        let add = |step: Self, file: &Arc<FileEntry>| Self {
            files: step.files + 1,
            bytes: step.bytes.saturating_add(file.own_bytes()),
            ..step
        };
        files.into_iter().fold(self, add)
    }
}

impl Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let actions: Vec<&str> = self.steps.iter().map(|step| step.action.as_str()).collect();
        if actions.is_empty() { f.write_str("nothing to do") } else { f.write_str(&actions.join("; ")) }
    }
}
