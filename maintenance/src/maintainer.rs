//! What people ask of maintenance: to inspect a table, to maintain it, or to say what that would do.

use std::collections::BTreeMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::Serialize;
use tidegate_config::{Config, Policies};
use tidegate_lake::Lake;
use tidegate_model::{Assessment, ErrorKind, Layout, Operation, Result, TableName, TableProfile};
use tidegate_state::{Event, HealthRecord, State};
use tokio_util::sync::CancellationToken;

use crate::layout::advice::advice;
use crate::operation::orphans::Neighbours;
use crate::operation::{compact, expire, orphans};
use crate::plan::{Intent, Need, Trigger, Work};
use crate::survey::{Asker, Survey};
use crate::visit::Visit;
use crate::{ColumnUse, Cycle, Plan, Progress, Skip};

#[derive(Debug, Clone)]
pub struct Maintainer {
    pub(crate) lake: Arc<Lake>,
    pub(crate) state: State,
    pub(crate) config: Arc<Config>,
    pub(crate) neighbours: Arc<Neighbours>,
    /// Held by a compaction that a budget limits, so that two cannot spend the same bytes.
    pub(crate) purse: Arc<tokio::sync::Mutex<()>>,
}

#[derive(Debug, Clone, Default)]
pub struct Request {
    /// Who asks, for the record.
    pub actor: String,
    pub only: Vec<Operation>,
    pub dry_run: bool,
    pub progress: Arc<Progress>,
    pub cancel: CancellationToken,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Report {
    pub table: String,
    pub plan: Plan,
    pub events: Vec<Event>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Inspection {
    pub table: String,
    pub profile: TableProfile,
    pub assessment: Assessment,
    pub commits_last_hour: usize,
    pub queries_on_record: u64,
    /// The sample of them that `columns` and `engines` count.
    pub queries: usize,
    pub queries_by_agents: usize,
    pub engines: BTreeMap<String, usize>,
    pub columns: Vec<ColumnUse>,
    pub layout: Layout,
    /// The layout, and why.
    pub choice: String,
    pub advice: Vec<String>,
    pub cycles: Vec<Cycle>,
    pub plan: Plan,
}

impl Inspection {
    pub(crate) fn of(survey: &Survey) -> Self {
        Self {
            table: survey.table().name.to_string(),
            profile: survey.profile.clone(),
            assessment: survey.assessment.clone(),
            commits_last_hour: survey.activity.commits_last_hour,
            queries_on_record: survey.workload.queries,
            queries: survey.workload.sample.len(),
            queries_by_agents: survey.workload.by_agents(),
            engines: survey.workload.by_engine(),
            columns: survey.workload.columns.clone(),
            layout: survey.layout().clone(),
            choice: survey.choice.to_string(),
            advice: advice(survey),
            cycles: survey.notes.lessons.cycles.clone(),
            plan: survey.plan(&Intent::of(Trigger::Command)),
        }
    }
}

impl Maintainer {
    pub fn new(config: &Config, lake: Arc<Lake>, state: State) -> Self {
        Self { lake, state, config: Arc::new(config.clone()), neighbours: Arc::default(), purse: Arc::default() }
    }

    pub(crate) fn now(&self) -> DateTime<Utc> {
        self.lake.host().clock.now()
    }

    pub(crate) async fn policies(&self) -> Result<Arc<Policies>> {
        self.state.policies(&self.config.policy).await.map(Arc::new)
    }

    pub(crate) async fn survey_now(&self, name: &TableName, asker: Asker) -> Result<Arc<Survey>> {
        self.survey(&self.lake.fresh_table(name).await?, &self.policies().await?, asker).await
    }

    /// From metadata and the last study alone. It saves the verdict.
    pub async fn assess(&self, name: &TableName) -> Result<(Assessment, TableProfile)> {
        let survey = self.survey_now(name, Asker::default()).await?;
        self.save_verdict(&survey).await.map(|()| (survey.assessment.clone(), survey.profile.clone()))
    }

    /// Assesses the table as the catalog has it now, with a new study if one is due, and saves the verdict.
    pub async fn inspect(&self, name: &TableName) -> Result<Inspection> {
        let survey = self.learned_survey(name, true, &CancellationToken::new()).await?;
        self.save_verdict(&survey).await?;
        Ok(Inspection::of(&survey))
    }

    /// For routers and people to read.
    pub(crate) async fn save_verdict(&self, survey: &Survey) -> Result<()> {
        let advice = survey.plan(&Intent::of(Trigger::Advice));
        let record = HealthRecord {
            table: survey.table().name.to_string(),
            table_uuid: survey.table().uuid(),
            profile: survey.profile.clone(),
            assessment: survey.assessment.clone(),
            recommendation: (!advice.steps.is_empty()).then(|| advice.to_string()),
        };
        self.state.save_health(&record).await
    }

    /// Does what the table needs, whatever its policy's mode. After one operation fails the others still run.
    pub async fn maintain(&self, name: &TableName, request: Request) -> Result<Report> {
        let intent = Intent { trigger: Trigger::Command, only: request.only.clone() };
        let may_compact = request.only.is_empty() || request.only.contains(&Operation::Compact);
        if request.dry_run {
            let mut survey = self.survey_now(name, Asker { is_person: true, study: None }).await?;
            if may_compact && survey.needs_study() {
                let study = Some(self.study(&survey, &request.cancel).await?);
                survey = self.survey(survey.table(), &survey.policies, Asker { is_person: true, study }).await?;
            }
            let plan = self.rehearse(&survey, &intent).await.map_err(|error| survey.table().blame(error))?;
            return Ok(Report { table: name.to_string(), plan, events: Vec::new() });
        }
        let mut visit = Visit::begin(self, name, intent, request).await?;
        let outcome = async {
            if may_compact {
                visit.learn().await?;
            }
            visit.maintain(&Operation::ALL).await
        };
        let outcome = outcome.await;
        visit.end(outcome).await
    }

    /// Each step is planned on the table as it is now, so a real run may find that an earlier one did its work.
    pub(crate) async fn rehearse(&self, survey: &Survey, intent: &Intent) -> Result<Plan> {
        let mut plan = Plan::default();
        for (operation, need) in survey.needs(intent) {
            let (mut step, work) = match need {
                Need::Nothing => continue,
                Need::Work(step, work) => (step, work),
                Need::Forbidden(reason) | Need::Later { reason, .. } => {
                    plan.skipped.push(Skip { operation, reason });
                    continue;
                }
            };
            step.paths = match work {
                Work::Expire(ids) => expire::rehearse(survey, &ids, &mut step).await?,
                Work::Sweep => match orphans::find(self, survey, survey.now).await {
                    Ok(found) if found.files.is_empty() => continue,
                    Ok(found) => {
                        step = found.step(survey);
                        found.files.into_iter().map(|file| file.location).collect()
                    }
                    Err(error) if error.kind == ErrorKind::PermissionDenied => {
                        plan.skipped.push(Skip { operation, reason: error.message });
                        continue;
                    }
                    Err(error) => return Err(error),
                },
                Work::Compact(compaction) => {
                    compact::check_supported(&survey.version, &compaction)?;
                    compaction.inputs().map(|task| task.data.path.clone()).collect()
                }
                Work::Deletes(rewrite) => rewrite.files().map(|file| file.path.clone()).collect(),
                Work::Manifests(manifests) => manifests.into_iter().map(|manifest| manifest.manifest_path).collect(),
                Work::Statistics(sketching) => sketching.tasks.iter().map(|task| task.data.path.clone()).collect(),
            };
            plan.steps.push(step);
        }
        Ok(plan)
    }
}
