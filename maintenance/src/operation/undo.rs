//! Undo: reversing a rewrite, and keeping later writes. [`tidegate_lake::Lake::undo`] has the rules of its commit.
//!
//! - It is refused under `erase_within`, since it would bring deleted rows back into the table's files.
//! - The worker would do the rewrite again at once, so from then on it asks first, until a person lets one run.

use tidegate_model::{Error, ErrorKind, Result};
use tidegate_state::{Event, Outcome};

use crate::journal::effect_in;
use crate::plan::{Intent, Trigger};
use crate::visit::Visit;
use crate::{Maintainer, Report, Request};

impl Maintainer {
    pub async fn undo(&self, event_id: &str, request: Request) -> Result<Report> {
        let refusal = |why: &str| ErrorKind::WrongState.error(format!("cannot undo {event_id}: {why}"));
        let missing = || ErrorKind::UndefinedObject.error(format!("there is no event {event_id}"));
        let Event { table, operation, outcome, .. } = self.state.event(event_id).await?.ok_or_else(missing)?;
        let snapshot_id = match (operation.as_str(), outcome) {
            ("compact" | "deletes" | "undo", Outcome::Committed(effect)) if let Some(id) = effect.snapshot_id => id,
            ("expire" | "orphans", Outcome::Committed(_)) => {
                return Err(refusal("its files have been deleted for good"));
            }
            (_, Outcome::Committed(_)) => return Err(refusal("only a rewrite of data or delete files can be undone")),
            _ => return Err(refusal("it changed no table")),
        };
        let name = self.lake.recall_table_name(&table).await?;
        let mut visit = Visit::begin(self, &name, Intent::of(Trigger::Command), request).await?;
        let outcome = match visit.survey.policy.erase_within {
            Some(_) => Err(refusal("the policy's erase_within forbids bringing old files back")),
            None => visit.undo(event_id, snapshot_id).await,
        };
        visit.end(outcome).await
    }
}

impl Visit {
    async fn undo(&mut self, event_id: &str, snapshot_id: i64) -> Result<()> {
        let (job, mut stamp) = self.open_snapshot("undo", &format!("reverses event {event_id}")).await?;
        stamp.summary.insert("tidegate.undone-snapshot-id".into(), snapshot_id.to_string());
        let reversal = async {
            self.begin_commit(&job).await?;
            let table = self.maintainer.lake.undo(&self.table(), snapshot_id, &stamp).await;
            let subject = format!("table {}: ", self.survey.table().name);
            let refusal = |error: Error| {
                let message = format!("cannot undo {event_id}: {}", error.message.trim_start_matches(&subject));
                Error { message, ..error }
            };
            Ok(effect_in(&*table.map_err(refusal)?, &stamp))
        };
        let outcome = reversal.await;
        let noted = if outcome.is_ok() { self.save_note("is_undone", &true).await } else { Ok(()) };
        self.close(job, outcome).await.and(noted)
    }
}
