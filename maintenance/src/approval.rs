//! Plans that wait for a person.
//!
//! An approval covers what its plan showed and no more: those snapshots, those files, and orphans that were old enough
//! then. Later appends do not spoil it. It is stale once its files, its layout or the policy have changed.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use tidegate_model::{Error, ErrorKind, Operation, Result, TableName};
use tidegate_state::{Approval, ApprovalStatus, Event, Outcome};
use uuid::Uuid;

use crate::crew::unless_cancelled;
use crate::plan::{Intent, Need, Trigger, Work};
use crate::survey::{Survey, fingerprint};
use crate::visit::Visit;
use crate::{Maintainer, Plan, Report, Request};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Proposal {
    pub plan: Plan,
    pub snapshot_id: Option<i64>,
    table_uuid: Uuid,
    pub(crate) planned_at: DateTime<Utc>,
    policy: u64,
    goal: String,
    pub(crate) expirable: BTreeSet<i64>,
    /// Of the compaction, by fingerprint.
    pub(crate) inputs: BTreeSet<u64>,
    /// A person's dry run, which may have a layout that the worker would wait for.
    #[serde(skip)]
    pub(crate) is_draft: bool,
}

impl Proposal {
    fn of(survey: &Survey, intent: &Intent, plan: Plan) -> Self {
        let (mut expirable, mut inputs) = (BTreeSet::new(), BTreeSet::new());
        for step in &plan.steps {
            match survey.need(step.operation, intent) {
                Need::Work(_, Work::Expire(ids)) => expirable.extend(ids),
                Need::Work(_, Work::Compact(compaction)) => {
                    inputs.extend(compaction.inputs().map(|task| fingerprint(&task.data.path)));
                }
                _ => {}
            }
        }
        Self {
            plan,
            snapshot_id: survey.version.snapshot_id(),
            table_uuid: survey.table().uuid(),
            planned_at: survey.now,
            policy: policy_fingerprint(survey),
            goal: survey.goal(),
            expirable,
            inputs,
            is_draft: intent.is_by_person(),
        }
    }

    fn operations(&self) -> Vec<Operation> {
        self.plan.steps.iter().map(|step| step.operation).collect()
    }

    fn staleness(&self, survey: &Survey) -> Option<&'static str> {
        let live: HashSet<u64> = survey.tasks().map(|task| fingerprint(&task.data.path)).collect();
        let is_in_main = |id| survey.table().ancestry().any(|snapshot| snapshot.snapshot_id() == id);
        match self {
            _ if self.table_uuid != survey.table().uuid() => Some("the table was dropped and created again"),
            _ if self.policy != policy_fingerprint(survey) => Some("the table's policy has changed"),
            _ if !self.inputs.is_empty() && self.goal != survey.goal() => Some("the table now needs another layout"),
            _ if !self.inputs.iter().all(|file| live.contains(file)) => Some("files that it would rewrite are gone"),
            _ if !self.snapshot_id.is_none_or(is_in_main) => Some("its snapshot has left the table's history"),
            _ => None,
        }
    }

    /// A plan keeps its id, or its rejection, until there is other work or twice as much.
    fn stands_for(&self, newer: &Self, survey: &Survey) -> bool {
        self.staleness(survey).is_none()
            && self.operations() == newer.operations()
            && newer.inputs.len() <= 2 * self.inputs.len()
            && newer.expirable.len() <= 2 * self.expirable.len()
    }
}

fn policy_fingerprint(survey: &Survey) -> u64 {
    let mut settings = survey.policies.explain(&survey.table().name.to_string());
    settings.retain(|setting| setting.key != "paused");
    fingerprint(&settings.iter().map(|setting| format!("{}={}\n", setting.key, setting.value)).collect::<String>())
}

impl Maintainer {
    /// Keeps the table's pending plan in step with what these operations would do.
    pub(crate) async fn propose(&self, survey: &Survey, operations: &[Operation]) -> Result<()> {
        let intent = Intent::of(Trigger::Advice);
        let mut plan = survey.plan(&intent);
        plan.steps.retain(|step| operations.contains(&step.operation));
        let (table, proposal) = (survey.table().name.to_string(), Proposal::of(survey, &intent, plan));
        match self.state.latest_approval::<Proposal>(&table).await? {
            Some(latest) if proposal.plan.steps.is_empty() && latest.status == ApprovalStatus::Pending => {
                self.state.decide(&latest.id, ApprovalStatus::Stale).await.map(drop)
            }
            _ if proposal.plan.steps.is_empty() => Ok(()),
            Some(Approval { status: ApprovalStatus::Pending | ApprovalStatus::Rejected, plan, .. })
                if plan.stands_for(&proposal, survey) =>
            {
                Ok(())
            }
            _ => self.state.propose(&table, &proposal).await,
        }
    }

    /// A dry run that can be approved. It saves its study, and changes no table.
    pub async fn draft(&self, name: &TableName, request: &Request) -> Result<Proposal> {
        request.progress.begin("studying");
        let (survey, intent) = (self.learned_survey(name, true, &request.cancel).await?, Intent::of(Trigger::Command));
        request.progress.begin("planning");
        let plan = unless_cancelled(&request.cancel, self.rehearse(&survey, &intent)).await;
        Ok(Proposal::of(&survey, &intent, plan.map_err(|error| survey.table().blame(error))?))
    }

    /// Runs the plan now.
    pub async fn approve(&self, id: &str, request: Request) -> Result<Report> {
        let Approval { table, plan, .. } = self.pending(id).await?;
        self.carry_out(id, &self.lake.recall_table_name(&table).await?, Arc::new(plan), request).await
    }

    /// A draft is not among the approvals, and its id is only for the record.
    pub async fn carry_out(&self, id: &str, name: &TableName, plan: Arc<Proposal>, request: Request) -> Result<Report> {
        if plan.plan.steps.is_empty() {
            return Err(ErrorKind::WrongState.error(format!("plan {id} has nothing to do")));
        }
        if self.lake.find_fresh_table(name).await?.is_none() {
            self.state.decide(id, ApprovalStatus::Stale).await?;
            return Err(stale(id, "its table is gone"));
        }
        let intent = Intent { only: plan.operations(), trigger: Trigger::Approval(plan.clone()) };
        let mut visit = Visit::begin(self, name, intent, request).await?;
        let outcome = async {
            visit.check_may_go_on()?;
            let has_work = visit.survey.needs(&visit.intent).iter().any(|(_, need)| matches!(need, Need::Work(..)));
            if let Some(why) = plan.staleness(&visit.survey).or((!has_work).then_some("its work has been done")) {
                self.state.decide(id, ApprovalStatus::Stale).await?;
                return Err(stale(id, why));
            }
            if !plan.is_draft {
                self.decide(id, ApprovalStatus::Approved).await?;
            }
            let note = Outcome::Noted { note: format!("approved plan {id}") };
            visit.conclude(visit.entry("approve", &plan.plan.to_string()), note).await;
            visit.maintain(&Operation::ALL).await
        };
        let outcome = outcome.await;
        visit.end(outcome).await
    }

    pub async fn reject(&self, id: &str, actor: &str) -> Result<Event> {
        let Approval { table, plan, .. } = self.pending(id).await?;
        self.decide(id, ApprovalStatus::Rejected).await?;
        let entry = self.entry("reject", "command", actor, &plan.plan.to_string());
        self.record(&self.lake.parse_table_name(&table)?, entry, Outcome::Noted { note: format!("rejected plan {id}") })
            .await
    }

    pub async fn pending(&self, id: &str) -> Result<Approval<Proposal>> {
        match self.state.approval(id).await? {
            Some(approval @ Approval { status: ApprovalStatus::Pending, .. }) => Ok(approval),
            Some(Approval { status: ApprovalStatus::Stale, .. }) => {
                Err(stale(id, "the table or its policy has changed"))
            }
            Some(Approval { status, .. }) => {
                Err(ErrorKind::WrongState.error(format!("plan {id} was {status} already")))
            }
            None => Err(ErrorKind::UndefinedObject.error(format!("there is no plan {id}")).with_hint(SEE_APPROVALS)),
        }
    }

    async fn decide(&self, id: &str, status: ApprovalStatus) -> Result<()> {
        match self.state.decide(id, status).await? {
            true => Ok(()),
            false => {
                Err(ErrorKind::WrongState.error(format!("plan {id} is no longer pending")).with_hint(SEE_APPROVALS))
            }
        }
    }
}

const SEE_APPROVALS: &str = "`tidegate approvals` lists the plans that are pending.";

fn stale(id: &str, why: &str) -> Error {
    ErrorKind::WrongState.error(format!("plan {id} is stale: {why}")).with_hint(SEE_APPROVALS)
}
