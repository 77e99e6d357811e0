//! Every refusal is an event, whether a guard, a grant or a rule made it.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use tidegate_config::Principal;
use tidegate_model::{Error, ErrorKind, Result};
use tidegate_sql::Statement;
use tidegate_state::{Event, Outcome};

use crate::pipeline::Request;
use crate::session::Identity;
use crate::telemetry::{storable, text_without_literals};
use crate::{Router, Rows};

/// Sees how one statement ends.
#[derive(Clone)]
pub(crate) struct Witness {
    pub router: Arc<Router>,
    pub identity: Arc<Identity>,
    pub statement: Arc<Statement>,
}

fn is_refusal(error: &Error) -> bool {
    matches!(error.kind, ErrorKind::PermissionDenied | ErrorKind::ReadOnly | ErrorKind::OverLimit)
}

impl Router {
    /// Records the error if it is a refusal. `what` must hold no value from a table.
    pub async fn note_refusal(&self, principal: &Principal, what: impl FnOnce() -> String, error: &Error) {
        if is_refusal(error) {
            let outcome = Outcome::Noted { note: storable(&error.message) };
            let event = Event::of_guard(self.host(), "refuse", &principal.name, outcome);
            self.recorder.record_event(Event { reason: what(), ..event }).await;
        }
    }
}

impl Witness {
    /// Events are kept for ever, so they have no literals.
    pub fn summary(&self) -> String {
        storable(&format!("over {}: {}", self.identity.protocol, text_without_literals(&self.statement)))
    }

    pub async fn of<T>(&self, outcome: Result<T>) -> Result<T> {
        if let Err(error) = &outcome {
            self.router.note_refusal(&self.identity.principal, || self.summary(), error).await;
        }
        outcome
    }

    /// A statement may be stopped after its first rows.
    pub fn of_rows(self, rows: Rows) -> Rows {
        let (schema, tag) = (rows.schema(), rows.tag.clone());
        let watched = rows.or_else(move |error| {
            let witness = self.clone();
            async move { witness.of(Err(error)).await }
        });
        Rows::new(schema, tag, watched.boxed())
    }
}

impl Request {
    pub(super) fn witness(&self) -> Witness {
        Witness { router: self.router.clone(), identity: self.identity.clone(), statement: self.statement.clone() }
    }
}
