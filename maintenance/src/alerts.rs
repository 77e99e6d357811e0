//! Alerts: one when a finding begins to match the policy's rules, and one when it ends.
//!
//! Each is an event, and is queued in the state store for every webhook. It is sent again only if the answer was not a success,
//! so a receiver whose answer got lost sees the same `id` twice.

use std::time::Duration;

use chrono::{DateTime, Utc};
use futures::future::join_all;
use reqwest::{Client, StatusCode, redirect};
use serde::{Deserialize, Serialize};
use serde_json::{Value as Json, json};
use tidegate_config::{Webhook, WebhookFormat};
use tidegate_model::{Assessment, Finding, FindingKind, Health, Result, TableName};
use tidegate_state::{ApprovalStatus, Delivery, Event, Outcome};
use uuid::Uuid;

use crate::notes::Notes;
use crate::survey::Survey;
use crate::{Maintainer, Proposal};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const PATIENCE: Duration = Duration::from_secs(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(600);
/// About a day's worth.
const ATTEMPTS: u32 = 150;

#[derive(Serialize, Deserialize)]
struct Alert {
    /// Its event's.
    id: String,
    at: DateTime<Utc>,
    table: String,
    /// `raised` or `cleared`.
    status: String,
    kind: FindingKind,
    finding: Option<Finding>,
    /// None if the table is gone, or no longer looked after.
    health: Option<Health>,
    score: Option<u8>,
}

fn kind_name(kind: FindingKind) -> String {
    json!(kind).as_str().unwrap_or_default().to_owned()
}

fn note(finding: Option<&Finding>) -> String {
    finding.map_or("cleared".into(), |finding| format!("{}: {}; {}", finding.severity, finding.evidence, finding.fix))
}

impl Alert {
    fn body(&self, format: WebhookFormat) -> Json {
        if format == WebhookFormat::Json {
            return json!(self);
        }
        let health = self.health.map_or("no longer watched".into(), |health| health.to_string());
        let text = format!("{} is {health}. {}: {}", self.table, kind_name(self.kind), note(self.finding.as_ref()));
        // These three are all that Slack reads as mentions and links.
        json!({ "text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;"), "mrkdwn": false })
    }
}

impl Maintainer {
    pub(crate) async fn alert(&self, survey: &Survey) -> Result<()> {
        let (table, assessment) = (survey.table(), &survey.assessment);
        let findings = assessment.findings.iter().filter(|own| survey.policy.alerts(own.kind, own.severity)).collect();
        self.change_alerts((&table.name, table.uuid()), &survey.notes.alerts, findings, Some(assessment)).await
    }

    /// For a table that has been dropped or switched off: its alerts end, and so does its pending plan.
    pub(crate) async fn retire(&self, name: &TableName, uuid: Uuid) -> Result<()> {
        if let Some(latest) = self.state.latest_approval::<Proposal>(&name.to_string()).await? {
            self.state.decide(&latest.id, ApprovalStatus::Stale).await?;
        }
        self.change_alerts((name, uuid), &self.state.notes::<Notes>(uuid).await?.alerts, Vec::new(), None).await
    }

    async fn change_alerts(
        &self,
        (name, uuid): (&TableName, Uuid),
        earlier: &[FindingKind],
        findings: Vec<&Finding>,
        assessment: Option<&Assessment>,
    ) -> Result<()> {
        let (health, score) = assessment.map(|own| (own.health, own.score)).unzip();
        let alerts: Vec<FindingKind> = findings.iter().map(|finding| finding.kind).collect();
        let raised =
            findings.iter().filter(|own| !earlier.contains(&own.kind)).map(|own| (own.kind, Some(Finding::clone(own))));
        let cleared = earlier.iter().filter(|kind| !alerts.contains(kind)).map(|kind| (*kind, None));
        let changes: Vec<_> = raised.chain(cleared).collect();
        if changes.is_empty() {
            return Ok(());
        }
        for (kind, finding) in changes {
            let entry = self.entry("alert", "worker", "worker", &kind_name(kind));
            let noted = Outcome::Noted { note: note(finding.as_ref()) };
            let Event { id, at, table, .. } = self.record(name, entry, noted).await?;
            let status = if finding.is_some() { "raised" } else { "cleared" }.to_owned();
            let alert = Alert { id, at, table, status, kind, finding, health, score };
            for webhook in self.config.webhooks.keys() {
                self.state.queue_delivery(webhook, &alert.id, &alert).await?;
            }
        }
        self.state.save_note(uuid, "alerts", &alerts).await
    }

    /// Until it is dropped. A webhook that is down holds up no other.
    pub(crate) async fn deliver_alerts(self) {
        let couriers: Vec<_> =
            self.config.webhooks.iter().map(|(name, webhook)| self.deliver_to(name, webhook)).collect();
        join_all(couriers).await;
    }

    async fn deliver_to(&self, name: &str, webhook: &Webhook) {
        let client = match Client::builder().timeout(PATIENCE).redirect(redirect::Policy::none()).build() {
            Ok(client) => client,
            Err(error) => return tracing::error!("webhook {name} gets no alerts: {error}"),
        };
        loop {
            let outcome = self.deliver_next(&client, name, webhook).await;
            if !outcome.inspect_err(|error| tracing::debug!("webhook {name} waits: {error}")).unwrap_or(false) {
                tokio::time::sleep(POLL_INTERVAL).await;
            }
        }
    }

    /// False if none is due.
    async fn deliver_next(&self, client: &Client, name: &str, webhook: &Webhook) -> Result<bool> {
        let Some(Delivery { id, attempts, alert }) = self.state.claim_delivery::<Alert>(name, 3 * PATIENCE).await?
        else {
            return Ok(false);
        };
        let mut request = client.post(webhook.url.expose()).json(&alert.body(webhook.format));
        if let Some(token) = &webhook.token {
            request = request.bearer_auth(token.expose());
        }
        let (problem, is_hopeless) = match request.send().await.map(|answer| answer.status()) {
            Ok(status) if status.is_success() => return self.state.end_delivery(name, &id).await.map(|()| true),
            Ok(status) => {
                let is_about_the_body =
                    [StatusCode::BAD_REQUEST, StatusCode::PAYLOAD_TOO_LARGE, StatusCode::UNPROCESSABLE_ENTITY];
                (format!("it answered {status}"), is_about_the_body.contains(&status))
            }
            Err(error) if error.is_timeout() => (format!("no answer in {PATIENCE:?}"), false),
            Err(error) => (error.without_url().to_string(), false),
        };
        let error = format!("webhook {name} did not take alert {id}: {problem}");
        tracing::warn!("{error}");
        if !is_hopeless && attempts < ATTEMPTS {
            let pause = Duration::from_millis(500 << attempts.min(16)).min(LONGEST_PAUSE);
            return self.state.postpone_delivery(name, &id, pause).await.map(|()| false);
        }
        let entry = self.entry("alert", "worker", "worker", &kind_name(alert.kind));
        self.state.end_delivery(name, &id).await?;
        self.record(&self.lake.parse_table_name(&alert.table)?, entry, Outcome::Failed { error }).await.map(|_| true)
    }
}
