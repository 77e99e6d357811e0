//! Where a query goes and why, as `EXPLAIN ROUTE` and `tidegate route` show it.

use std::fmt::{self, Display};
use std::sync::Arc;

use serde::Serialize;
use tidegate_model::{Assessment, ByteSize, Error, ErrorKind, ScanSize};
use tidegate_sql::Scan;

#[derive(Debug, Clone, Serialize)]
pub struct Route {
    /// None if no engine is eligible.
    pub engine: Option<String>,
    pub group: String,
    pub rule: GroupChoice,
    pub estimate: ScanSize,
    pub tables: Vec<TableEstimate>,
    /// In the order that they were considered.
    pub engines: Vec<Verdict>,
    pub sql: Option<String>,
    #[serde(skip)]
    pub(super) is_pinned: bool,
}

#[derive(Debug, Clone, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum GroupChoice {
    Session,
    Rule { number: usize, when: String },
    NoRule,
}

#[derive(Debug, Clone, Serialize)]
pub struct TableEstimate {
    pub table: String,
    #[serde(flatten)]
    pub scanned: ScanSize,
    /// Only if an engine has a `min_health`.
    #[serde(flatten)]
    pub assessment: Option<Arc<Assessment>>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Verdict {
    pub engine: String,
    pub group: String,
    pub taken: bool,
    pub reason: String,
}

impl TableEstimate {
    pub(super) fn of(scan: &Scan) -> Self {
        Self { table: scan.access.table.clone(), scanned: scan.files.size, assessment: None }
    }
}

impl Route {
    pub(super) fn new(group: &str, rule: GroupChoice, estimate: ScanSize, tables: Vec<TableEstimate>) -> Self {
        Self {
            engine: None,
            group: group.to_owned(),
            rule,
            estimate,
            tables,
            engines: Vec::new(),
            sql: None,
            is_pinned: false,
        }
    }

    /// The error for a query that no engine took.
    pub(crate) fn refusal(&self) -> Error {
        let reasons: Vec<String> =
            self.engines.iter().map(|verdict| format!("{}: {}", verdict.engine, verdict.reason)).collect();
        let reasons = reasons.join("; ");
        if self.is_pinned {
            return ErrorKind::Unsupported.error(format!("the session's engine cannot run this query ({reasons})"));
        }
        ErrorKind::NoEngine.error(format!("no engine of the group \"{}\" can run this query ({reasons})", self.group))
    }
}

fn size(scanned: ScanSize) -> String {
    let deletes =
        if scanned.delete_files > 0 { format!(", {} delete files", scanned.delete_files) } else { String::new() };
    format!(
        "{} {}, {}{deletes}",
        scanned.files,
        if scanned.files == 1 { "file" } else { "files" },
        ByteSize(scanned.bytes)
    )
}

impl Display for Route {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "engine: {}", self.engine.as_deref().unwrap_or("none"))?;
        writeln!(f, "group: {}", self.group)?;
        match &self.rule {
            GroupChoice::Session => writeln!(f, "rule: none, as the session set tidegate.group")?,
            GroupChoice::Rule { number, when } => writeln!(f, "rule: {number} ({when})")?,
            GroupChoice::NoRule => writeln!(f, "rule: none matched")?,
        }
        write!(f, "estimate: {} after pruning", size(self.estimate))?;
        for table in &self.tables {
            write!(f, "\n  {}: {}", table.table, size(table.scanned))?;
            if let Some(assessment) = &table.assessment {
                write!(f, "; {}", assessment.health)?;
                assessment.findings.iter().try_for_each(|finding| write!(f, " ({})", finding.evidence))?;
            }
        }
        for Verdict { engine, group, taken, reason } in &self.engines {
            let fallback = if *group == self.group { String::new() } else { format!(" (fallback group {group})") };
            write!(f, "\n{} {engine}{fallback}: {reason}", if *taken { "took" } else { "passed over" })?;
        }
        Ok(())
    }
}
