//! Where a statement goes and why, as `EXPLAIN ROUTE` and `tidegate route` show it.

use std::fmt::{self, Display};

use schemars::JsonSchema;
use serde::{Serialize, Serializer};
use tidegate_model::{ByteSize, Error, ScanSize};

use super::facts::Facts;
use super::rank::Offer;
use crate::guard::Terms;

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Route {
    /// None if no engine is eligible, or none is needed.
    pub(crate) engine: Option<String>,
    /// Empty if a rule rejected the statement.
    pub(crate) group: String,
    pub(crate) rule: GroupChoice,
    /// Why no engine is even asked.
    #[serde(serialize_with = "message")]
    #[schemars(with = "Option<String>")]
    pub(crate) refusal: Option<Error>,
    #[serde(flatten)]
    pub(crate) facts: Facts,
    #[serde(flatten)]
    pub(crate) terms: Terms,
    /// Group by group: those that are not eligible, and then the others by rank.
    pub(crate) engines: Vec<Verdict>,
    pub(crate) sql: Option<String>,
    /// Whether the result cache has the answer.
    pub(crate) cached: bool,
    /// The engine that replaces the group's pool.
    #[serde(skip)]
    pub(crate) only_engine: Option<String>,
    #[serde(skip)]
    pub(super) groups_tried: usize,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(crate) enum GroupChoice {
    Session,
    Rule { number: usize, when: String },
    NoRule,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub(crate) struct Verdict {
    pub engine: String,
    pub group: String,
    pub taken: bool,
    pub reason: String,
    pub predicted_ms: f64,
    pub predicted_cost: f64,
    pub explores: bool,
    /// Whether the engine is up, and says that it cannot run the statement.
    #[serde(skip)]
    pub is_unable: bool,
    #[serde(skip)]
    pub standing: Standing,
    #[serde(skip)]
    pub offer: Offer,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Standing {
    Open,
    /// By a limit of this group, which its fallback may not have.
    OutOfGroup,
    Out,
    /// By a guard's limit on cost.
    Unaffordable,
}

fn message<S: Serializer>(error: &Option<Error>, serializer: S) -> Result<S::Ok, S::Error> {
    error.as_ref().map(|error| &error.message).serialize(serializer)
}

impl Verdict {
    pub(super) fn new(offer: Offer, group: &str, facts: &Facts, standing: Standing, reason: String) -> Self {
        Self {
            engine: offer.engine.clone(),
            group: group.to_owned(),
            taken: false,
            reason,
            predicted_ms: offer.time().as_micros() as f64 / 1e3,
            predicted_cost: offer.cost(facts),
            explores: false,
            is_unable: false,
            standing,
            offer,
        }
    }
}

impl Route {
    pub(super) fn new(group: String, rule: GroupChoice, facts: Facts, refusal: Option<Error>) -> Self {
        let (only_engine, engines) = (facts.client.engine.clone(), Vec::new());
        Self {
            engine: None,
            group,
            rule,
            refusal,
            facts,
            terms: Terms::default(),
            engines,
            sql: None,
            cached: false,
            only_engine,
            groups_tried: 0,
        }
    }

    pub(crate) fn taken(&self) -> Option<&Verdict> {
        self.engines.iter().find(|verdict| verdict.taken)
    }
}

/// To three significant digits, since a statement may cost a millionth of a coin or a thousand.
pub fn money(amount: f64) -> String {
    let decimals = if amount == 0.0 { 0.0 } else { (2.0 - amount.abs().log10().floor()).clamp(0.0, 15.0) };
    format!("{amount:.*}", decimals as usize)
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
        writeln!(f, "group: {}", if self.group.is_empty() { "none" } else { &self.group })?;
        match &self.rule {
            GroupChoice::Session => writeln!(f, "rule: none, as the session set tidegate.group")?,
            GroupChoice::Rule { number, when } => writeln!(f, "rule: {number} ({when})")?,
            GroupChoice::NoRule => writeln!(f, "rule: none matched")?,
        }
        write!(f, "{}", self.facts)?;
        if !self.terms.guards.is_empty() {
            write!(f, "\nguarded by: {}", self.terms.guards.join(", "))?;
        }
        self.terms
            .approval
            .iter()
            .try_for_each(|hold| write!(f, "\napproval: needed, by {} ({})", hold.guard, hold.rule))?;
        for Verdict { engine, group, taken, reason, predicted_ms, predicted_cost, standing, .. } in &self.engines {
            let fallback = if *group == self.group { String::new() } else { format!(" (fallback group {group})") };
            write!(f, "\n{} {engine}{fallback}: {reason}", if *taken { "took" } else { "passed over" })?;
            if *standing == Standing::Open {
                write!(f, " (predicted {predicted_ms:.1} ms, cost {})", money(*predicted_cost))?;
            }
        }
        match &self.refusal {
            Some(refusal) => write!(f, "\nrejected: {}", refusal.message),
            None if self.cached => write!(f, "\nthe result cache has the answer, so nothing would run"),
            None if self.engines.is_empty() => write!(f, "\ntidegate runs it on the catalog"),
            None => Ok(()),
        }
    }
}

impl Display for Facts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "statement: {}", self.statement)?;
        if self.dialect.is_native() {
            write!(f, ", in the {} dialect", self.dialect)?;
        }
        let Some(shape) = self.shape else { return Ok(()) };
        write!(f, "\nshape: {shape}\nestimate: {} after pruning", size(self.estimate))?;
        for table in &self.tables {
            write!(f, "\n  {}: {}", table.table, size(table.scanned))?;
            if let Some(assessment) = &table.assessment {
                write!(f, "; {}", assessment.health)?;
                assessment.findings.iter().try_for_each(|finding| write!(f, " ({})", finding.evidence))?;
            }
        }
        Ok(())
    }
}
