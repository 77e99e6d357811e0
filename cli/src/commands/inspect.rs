//! `tidegate inspect`

use serde::Serialize;
use tidegate_config::Config;
use tidegate_maintenance::{Cycle, Inspection};
use tidegate_model::{Assessment, ByteSize, Finding, Result};
use tidegate_state::Event;

use super::{events, maintain};
use crate::grid;
use crate::grid::Heading::{Left, Right};
use crate::output::Format;
use crate::services::Services;

const HISTORY_LENGTH: u32 = 10;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// catalog.namespace.table, or namespace.table in the default catalog
    table: String,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Dossier {
    #[serde(flatten)]
    inspection: Inspection,
    history: Vec<Event>,
}

pub async fn run(arguments: Arguments, config: Config) -> Result<()> {
    let services = Services::open(config).await?;
    let name = services.lake.parse_table_name(&arguments.table)?;
    let inspection = services.maintainer().inspect(&name).await?;
    let history = services.state.recent_events(Some(&inspection.table), HISTORY_LENGTH).await?;
    arguments.format.print(&Dossier { inspection, history }, |Dossier { inspection, history }| {
        let sections = [
            ("Profile", profile(inspection)),
            ("Access pattern", access_pattern(inspection)),
            ("Findings", findings(inspection)),
            ("Plan", maintain::render_plan(&inspection.plan)),
            ("Advice", inspection.advice.join("\n")),
            ("Gains", gains(inspection)),
            ("History", events::render(history)),
        ];
        let sections = sections.into_iter().filter(|(_, body)| !body.is_empty());
        let sections: Vec<_> =
            sections.map(|(title, body)| format!("{title}\n  {}", body.trim_end().replace('\n', "\n  "))).collect();
        let Assessment { health, score, .. } = inspection.assessment;
        format!("{}: {health}, with a score of {score}\n\n{}", inspection.table, sections.join("\n\n"))
    })
}

fn profile(Inspection { profile, commits_last_hour, choice, .. }: &Inspection) -> String {
    let facts = [
        ("rows", profile.rows.to_string()),
        ("size", ByteSize(profile.bytes).to_string()),
        ("data files", profile.data_files.to_string()),
        ("target file size", ByteSize(profile.target_file_size).to_string()),
        ("delete files", profile.delete_files.to_string()),
        ("deleted rows", format!("{:.1}%", profile.delete_ratio() * 100.0)),
        ("partitions", profile.partitions.to_string()),
        ("manifests", profile.manifests.to_string()),
        ("snapshots", profile.snapshots.to_string()),
        ("commit rate", format!("{commits_last_hour} in the last hour")),
        ("layout", choice.clone()),
        ("current snapshot", profile.snapshot_id.map_or("none".into(), |id| id.to_string())),
    ];
    facts.map(|(name, value)| format!("{name:<18}{value}")).join("\n")
}

fn access_pattern(inspection: &Inspection) -> String {
    let mut total = format!("queries recorded: {}", inspection.queries_on_record);
    if inspection.queries_on_record > inspection.queries as u64 {
        total += &format!(", of which {} are counted here", inspection.queries);
    }
    total.extend((inspection.queries_by_agents > 0).then(|| format!("\n  {} by agents", inspection.queries_by_agents)));
    total.extend(inspection.engines.iter().map(|(engine, count)| format!("\n  {count} on {engine}")));
    if inspection.columns.is_empty() {
        return total;
    }
    let rows = inspection.columns.iter().map(|usage| {
        let [filtered, joined, grouped, projected] =
            [usage.filtered, usage.joined, usage.grouped, usage.projected].map(|count| count.to_string());
        [usage.column.name.clone(), filtered, joined, grouped, projected]
    });
    let headings = [Left("COLUMN"), Right("FILTERED"), Right("JOINED"), Right("GROUPED"), Right("PROJECTED")];
    format!("{total}\n{}", grid::render(headings, rows))
}

fn findings(inspection: &Inspection) -> String {
    let findings = inspection.assessment.findings.iter();
    let describe = |Finding { severity, evidence, fix, .. }: &Finding| format!("{severity}: {evidence}\n  fix: {fix}");
    let lines: Vec<String> = findings.map(describe).collect();
    if lines.is_empty() { "none".into() } else { lines.join("\n") }
}

fn gains(inspection: &Inspection) -> String {
    let describe = |cycle: &Cycle| {
        format!(
            "{}  {}: {}\n  {}\n",
            cycle.event,
            cycle.operation,
            cycle.layout,
            cycle.to_string().replace("; ", "\n  ")
        )
    };
    inspection.cycles.iter().rev().take(3).map(describe).collect()
}
