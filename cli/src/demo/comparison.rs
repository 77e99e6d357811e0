//! What the dashboard costs, before and after. Latency is the client's; scans and engines are from telemetry.

use std::collections::BTreeSet;
use std::time::Duration;

use serde::Serialize;
use tidegate_model::{ByteSize, ErrorKind, Health, Result, ScanSize};
use tidegate_router::Router;

use super::dashboard::{Answer, Dashboard, PANELS, REFRESHES};
use crate::grid;
use crate::grid::Heading::{Left, Right};
use crate::services::Services;

#[derive(Debug, Serialize)]
pub struct Measurement {
    #[serde(skip)]
    pub table: String,
    pub health: Health,
    files: u64,
    /// The mean for one query, like `bytes_scanned`.
    files_scanned: f64,
    bytes_scanned: u64,
    median_latency_ms: f64,
    engines: BTreeSet<String>,
    #[serde(skip)]
    answers: Vec<Answer>,
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    table: String,
    before: Measurement,
    after: Measurement,
}

pub async fn measure(dashboard: &Dashboard, router: &Router, services: &Services) -> Result<Vec<Measurement>> {
    let mut measurements = Vec::new();
    for panel in &PANELS {
        let answers = dashboard.replay(panel, router.host()).await?;
        router.flush().await;
        let records = services.state.recent_queries(REFRESHES as u32).await?;
        let scanned: ScanSize = records.iter().map(|record| record.scanned()).sum();
        let inspection = services.maintainer().inspect(&services.lake.parse_table_name(panel.table)?).await?;
        measurements.push(Measurement {
            table: inspection.table,
            health: inspection.assessment.health,
            files: inspection.profile.data_files,
            files_scanned: scanned.files as f64 / REFRESHES as f64,
            bytes_scanned: scanned.bytes / REFRESHES,
            median_latency_ms: median_latency(&answers).as_secs_f64() * 1000.0,
            engines: records.into_iter().map(|record| record.engine).collect(),
            answers,
        });
    }
    Ok(measurements)
}

fn median_latency(answers: &[Answer]) -> Duration {
    let mut latencies: Vec<Duration> = answers.iter().map(|answer| answer.latency).collect();
    latencies.sort();
    latencies.get(latencies.len() / 2).copied().unwrap_or_default()
}

/// Fails if any answer has changed.
pub fn compare(before: Vec<Measurement>, after: Vec<Measurement>) -> Result<Vec<Comparison>> {
    let pair = |(before, after): (Measurement, Measurement)| {
        if let Some((old, new)) = before.answers.iter().zip(&after.answers).find(|(old, new)| old.rows != new.rows) {
            let change = format!("the answer changed from {:?} to {:?}", old.rows, new.rows);
            return Err(ErrorKind::Internal.error(change).about(&old.sql));
        }
        Ok(Comparison { table: before.table.clone(), before, after })
    };
    before.into_iter().zip(after).map(pair).collect()
}

pub fn render(comparisons: &[Comparison]) -> String {
    let headings = [
        Left("TABLE"),
        Left(""),
        Left("HEALTH"),
        Right("FILES"),
        Right("FILES SCANNED"),
        Right("BYTES SCANNED"),
        Right("LATENCY"),
        Left("ENGINE"),
    ];
    let rows = comparisons.iter().flat_map(|it| [it.before.cells(&it.table, "before"), it.after.cells("", "after")]);
    let legend = "Scanned: the files left after pruning, for the mean query. Latency: the median, at the client.";
    format!("{}\n\n{legend}", grid::render(headings, rows))
}

impl Measurement {
    fn cells(&self, table: &str, moment: &str) -> [String; 8] {
        [
            table.to_owned(),
            moment.to_owned(),
            self.health.to_string(),
            self.files.to_string(),
            format!("{:.1}", self.files_scanned),
            ByteSize(self.bytes_scanned).to_string(),
            format!("{:.1} ms", self.median_latency_ms),
            self.engines.iter().cloned().collect::<Vec<_>>().join(", "),
        ]
    }
}
