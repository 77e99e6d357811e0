//! Studies: for the worker, for a person who maintains a table, and side by side for one who only asks.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tidegate_model::{ByteSize, ErrorKind, Layout, Operation, Result, TableName};
use tokio_util::sync::CancellationToken;

use crate::layout::advice::advice;
use crate::layout::fit::{REWRITE_COST, pays};
use crate::layout::study::{self, Study};
use crate::layout::{Design, Score};
use crate::operation::trial::{self, Trial};
use crate::plan::{Intent, Trigger};
use crate::survey::{Asker, Survey};
use crate::visit::Visit;
use crate::{Maintainer, Request};

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Simulation {
    pub table: String,
    pub queries: u64,
    /// The queries that the candidates were scored on, and were not made for.
    pub held_out: usize,
    pub sampled_rows: usize,
    /// None if there was nothing to study.
    pub current: Option<Score>,
    pub candidates: Vec<Candidate>,
    /// What `maintain` would use, and why.
    pub choice: String,
    pub payback: Option<Payback>,
    pub advice: Vec<String>,
    pub trial: Option<Trial>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Candidate {
    pub layout: Layout,
    pub score: Score,
    pub bloom_filters: Vec<String>,
    pub is_chosen: bool,
    /// A study gave it to the table before.
    pub is_adopted: bool,
}

/// In bytes scanned.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Payback {
    /// Within `payback_within`.
    pub savings: u64,
    pub cost: u64,
    /// Whether the worker would rewrite full-sized files for it.
    pub pays: bool,
    pub objection: Option<String>,
}

impl std::fmt::Display for Payback {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let verdict = match &self.objection {
            Some(why) => &format!("the worker waits: {why}"),
            None if self.pays => "it pays",
            None => "the worker uses it only for files that it rewrites anyway",
        };
        write!(
            f,
            "saves {} of scanning, for a rewrite that costs like {}; {verdict}",
            ByteSize(self.savings),
            ByteSize(self.cost)
        )
    }
}

impl Maintainer {
    /// A study that fails for a lasting reason gives no layout, and holds up nothing else.
    pub(crate) async fn study(&self, survey: &Arc<Survey>, cancel: &CancellationToken) -> Result<Study> {
        match study::run(survey, self.config.maintenance.threads.get(), cancel).await {
            Ok(findings) => Ok(findings.study),
            Err(error) if matches!(error.kind, ErrorKind::Cancelled | ErrorKind::Io | ErrorKind::Unavailable) => {
                Err(survey.table().blame(error))
            }
            Err(error) => Ok(Study::without_result(survey, format!("its rows cannot be sampled: {}", error.message))),
        }
    }

    /// Judges the last cycle and brings the study up to date, if either is due. True if the survey is then outdated.
    pub(crate) async fn catch_up(&self, survey: &Arc<Survey>, cancel: &CancellationToken) -> Result<bool> {
        let (has_learned, is_due) = (self.learn(survey).await?, survey.needs_study());
        if is_due {
            self.state.save_note(survey.table().uuid(), "study", &self.study(survey, cancel).await?).await?;
        }
        Ok(has_learned || is_due)
    }

    /// The worker studies only a table that it may compact.
    pub(crate) async fn learned_survey(
        &self,
        name: &TableName,
        is_person: bool,
        cancel: &CancellationToken,
    ) -> Result<Arc<Survey>> {
        let asker = || Asker { is_person, study: None };
        let survey = self.survey_now(name, asker()).await?;
        match (is_person || survey.policy.enables(Operation::Compact)) && self.catch_up(&survey, cancel).await? {
            true => self.survey_now(name, asker()).await,
            false => Ok(survey),
        }
    }

    /// Changes no table, unless `branch` asks for a trial: of the chosen layout, or of the candidate of that kind.
    pub async fn simulate(
        &self,
        name: &TableName,
        branch: Option<Option<&str>>,
        request: Request,
    ) -> Result<Simulation> {
        let before = self.survey_now(name, Asker::default()).await?;
        let findings = study::run(&before, self.config.maintenance.threads.get(), &request.cancel).await;
        let findings = findings.map_err(|error| before.table().blame(error))?;
        let survey = self
            .survey(before.table(), &before.policies, Asker { is_person: true, study: Some(findings.study) })
            .await?;
        let (chosen, lessons) = (&survey.choice.design, &survey.notes.lessons);
        let is_chosen = |design: &Design| design.layout == chosen.layout && design.cuts == chosen.cuts;
        let candidate = |design: &Design| {
            let score = design.forecast?.after;
            Some(Candidate {
                layout: design.layout.clone(),
                score: Score { files: lessons.corrected_share(score.files), ..score },
                bloom_filters: design.under(&survey.policy).bloom_filters.into_iter().map(|own| own.name).collect(),
                is_chosen: is_chosen(design) && design.adopted_at == chosen.adopted_at,
                is_adopted: design.adopted_at.is_some(),
            })
        };
        let payback = chosen.forecast.filter(|_| survey.choice.is_new).map(|forecast| {
            let (saving, bytes) = ((forecast.before.cost - forecast.after.cost).max(0.0), survey.profile.bytes as f64);
            Payback {
                savings: (saving * lessons.correction() * survey.workload.demand * bytes) as u64,
                cost: (bytes * REWRITE_COST) as u64,
                pays: survey.choice.deferred.is_none() && pays(saving, &survey.workload, &survey.policy, lessons),
                objection: survey.choice.deferred.clone(),
            }
        });

        let mut trial = None;
        if let Some(kind) = branch {
            let is_wanted =
                |design: &&Design| kind.map_or_else(|| is_chosen(design), |kind| design.layout.kind() == kind);
            let lacking = || match (kind, findings.candidates.is_empty()) {
                (Some(kind), false) => format!("there is no {kind} among its candidates"),
                _ => format!("there is nothing to try: {}", survey.choice),
            };
            let design = findings
                .candidates
                .iter()
                .rfind(is_wanted)
                .ok_or_else(|| survey.table().blame(ErrorKind::WrongState.error(lacking())))?;
            let design = Arc::new(design.under(&survey.policy));
            let intent = Intent { trigger: Trigger::Command, only: vec![Operation::Compact] };
            let mut visit = Visit::begin(self, name, intent, request).await?;
            let outcome = async {
                visit.check_may_go_on()?;
                visit.recover().await?;
                trial = Some(trial::run(&mut visit, &design, &findings.quantiles).await?);
                Ok(())
            };
            let outcome = outcome.await;
            visit.end(outcome).await?;
        }
        let simulation = Simulation {
            table: name.to_string(),
            queries: survey.workload.queries,
            held_out: findings.held_out,
            sampled_rows: findings.sampled_rows,
            current: findings.present,
            candidates: findings.candidates.iter().filter_map(candidate).collect(),
            choice: survey.choice.to_string(),
            payback,
            advice: advice(&survey),
            trial,
        };
        self.state.save_simulation(&simulation.table, &simulation).await.map(|()| simulation)
    }
}
