//! What the guards ask of a session: settings that only tighten, errors that show no masked value, and a record of refusals.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt};
use tidegate_config::{Config, Guard};
use tidegate_model::{ByteSize, Error, ErrorKind, Result};
use tidegate_sql::Statement;

use super::{Outcome, Session, Settings};
use crate::Rows;
use crate::guard::{Account, Stack, Witness, without_partitions};

pub(super) const GUARDS: &str = "tidegate.guards";
pub(super) const TIGHTENING: [&str; 4] = [GUARDS, "tidegate.read_only", "tidegate.max_bytes", "tidegate.max_cost"];

impl Settings {
    pub fn guard_names(&self) -> impl Iterator<Item = &str> {
        self.own_value(GUARDS).unwrap_or_default().split(',').map(str::trim).filter(|name| !name.is_empty())
    }

    pub fn own_guard(&self) -> Option<Guard> {
        let [_, read_only, bytes, cost] = TIGHTENING.map(|name| self.own_value(name));
        let (bytes, cost) =
            (bytes.and_then(|text| text.parse::<ByteSize>().ok()), cost.and_then(|text| text.parse().ok()));
        let is_read_only = read_only == Some("on");
        (is_read_only || bytes.is_some() || cost.is_some()).then(|| Guard::of_session(is_read_only, bytes, cost))
    }

    /// These guards, after those that it has.
    pub(super) fn with_guards<'a>(&'a self, more: impl Iterator<Item = &'a str>, config: &Config) -> Result<String> {
        let mut names: Vec<&str> = self.guard_names().collect();
        for name in more.map(str::trim).filter(|name| !name.is_empty()) {
            if !config.guards.contains_key(name) {
                return Err(ErrorKind::InvalidParameter.error(format!("there is no guard named \"{name}\"")));
            }
            names.extend((!names.contains(&name)).then_some(name));
        }
        Ok(names.join(", "))
    }

    /// Fails if `next` allows anything that these do not.
    pub(super) fn check_tightened_by(&self, next: &Self) -> Result<()> {
        let [before, after] = [self, next].map(|settings| settings.own_guard().unwrap_or_default());
        let is_looser = self.guard_names().any(|name| next.guard_names().all(|kept| kept != name))
            || (before.read_only && !after.read_only)
            || before.max_bytes.is_some_and(|limit| after.max_bytes.is_none_or(|new| new > limit))
            || before.max_cost.is_some_and(|limit| after.max_cost.is_none_or(|new| new > limit));
        if is_looser {
            Err(ErrorKind::PermissionDenied.error("a session's guards can only be tightened"))
        } else {
            Ok(())
        }
    }
}

fn conceal(error: Error) -> Error {
    Error { message: without_partitions(&error.message), hint: error.hint.as_deref().map(without_partitions), ..error }
}

impl Session {
    pub(crate) fn account(&self) -> Arc<Account> {
        self.identity.account.clone()
    }

    fn has_masks(&self) -> bool {
        Stack::within_reach(&self.router.config(), &self.identity, &self.settings).has_masks()
    }

    pub(crate) fn concealed<T>(&self, outcome: Result<T>) -> Result<T> {
        outcome.map_err(|error| if self.has_masks() { conceal(error) } else { error })
    }

    pub(super) fn witness(&self, statement: &Arc<Statement>) -> Witness {
        Witness { router: self.router.clone(), identity: self.identity.clone(), statement: statement.clone() }
    }

    /// The way out of the session, for every statement.
    pub(super) async fn conclude(&mut self, statement: &Arc<Statement>, outcome: Result<Outcome>) -> Result<Outcome> {
        let witness = self.witness(statement);
        Ok(match witness.of(self.concealed(outcome)).await? {
            Outcome::Rows(rows) if self.has_masks() => {
                let (schema, tag) = (rows.schema(), rows.tag.clone());
                Outcome::Rows(witness.of_rows(Rows::new(schema, tag, rows.map_err(conceal).boxed())))
            }
            Outcome::Rows(rows) => Outcome::Rows(witness.of_rows(rows)),
            done => done,
        })
    }
}
