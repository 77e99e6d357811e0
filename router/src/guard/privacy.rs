//! Keeping masked values out of what is said about a table: the paths of its files, and the queries on record.

use tidegate_config::{Guard, Mask, MaskRule};
use tidegate_lake::{Alteration, Table};
use tidegate_model::{ErrorKind, Result, TableAccess};
use tidegate_sql::AlterAction;
use tidegate_state::{Event, Outcome, QueryRecord};

use crate::pipeline::Request;
use crate::route::Route;

/// A partition's folder is named by its values. This cuts from the first such folder to the last file's name.
pub fn without_partitions(text: &str) -> String {
    let first = text.find('/').and_then(|slash| Some(slash + text[slash..].find('=')?));
    match first.zip(text.rfind('/')).filter(|(first, last)| first < last) {
        Some((first, last)) => format!("{}=…{}", &text[..first], &text[last..]),
        None => text.to_owned(),
    }
}

/// Leaves what a query was, but no value that it named, met in an error or sent to an engine.
pub(crate) fn without_values(record: &mut QueryRecord) {
    record.tables.iter_mut().for_each(TableAccess::hide_literals);
    record.routing.sent_sql = None;
    record.error.iter_mut().for_each(|error| error.truncate(error.find(':').unwrap_or(0)));
    let declined = record.routing.passed_over.iter_mut().filter(|it| it.is_unable || it.reason.starts_with("failed"));
    declined.for_each(|it| it.reason = "it declined or failed".into());
}

/// For a reader who must see no values.
pub fn conceal_query(query: &mut QueryRecord) {
    query.sql = if query.routing.is_native { "…".into() } else { tidegate_sql::without_literals(&query.sql) };
    // What could not be planned may have a value in double quotes, as MySQL takes it.
    if query.routing.statement.is_none() {
        query.sql = query.sql.split('"').step_by(2).collect::<Vec<_>>().join("?");
    }
    without_values(query);
}

pub fn conceal_event(event: &mut Event) {
    if let Outcome::Failed { error } = &mut event.outcome {
        *error = "its cause may hold values, and is not shown".into();
    }
}

impl Request {
    /// For a statement that could read the stored values, or take the mask off.
    pub fn check_unmasked(&self, table: &Table, verb: &str) -> Result<()> {
        match self.guards_within_reach().masks(table).is_empty() {
            true => Ok(()),
            false => Err(ErrorKind::PermissionDenied
                .error(format!("permission denied to {verb} table {}, which has masked columns", table.name))),
        }
    }

    /// Whoever can have guesses hashed can tell what a hash stands for. A hidden column cannot be filled.
    pub fn check_fillable(&self, table: &Table) -> Result<()> {
        match self.guards_within_reach().masks(table).only_redacts() {
            true => Ok(()),
            false => self.check_unmasked(table, "write rows to"),
        }
    }

    /// The same for guesses that are stored already.
    pub fn check_hashes_nothing(&self, action: &AlterAction) -> Result<()> {
        let hashes = |guard: &Guard| {
            let may_pick = |rule: &MaskRule| match action {
                AlterAction::Rename(_) => true,
                AlterAction::Alter(alterations) => alterations.iter().any(|alteration| match alteration {
                    Alteration::RenameColumn { .. } => true,
                    Alteration::SetProperty { key, .. } => rule.property.as_ref() == Some(key),
                    _ => false,
                }),
            };
            guard.masks.iter().any(|rule| matches!(guard.mask(rule), Mask::Hash(_)) && may_pick(rule))
        };
        match self.guards_within_reach().find(hashes) {
            Some(guard) => {
                Err(ErrorKind::PermissionDenied.error(format!("{guard} allows no change to which columns are masked")))
            }
            None => Ok(()),
        }
    }

    /// The SQL for DuckDB lists the files.
    pub fn conceal_route(&self, route: &mut Route) {
        if self.guards_within_reach().has_masks() {
            route.sql = None;
            route.engines.iter_mut().for_each(|verdict| verdict.reason = without_partitions(&verdict.reason));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_folders_of_partitions_are_cut_from_a_message() {
        let message = "s3://b/t/data/city=New York/day=1/f.parquet is missing";
        assert_eq!(without_partitions(message), "s3://b/t/data/city=…/f.parquet is missing");
        assert_eq!(without_partitions("a = b in s3://b/t/f.parquet"), "a = b in s3://b/t/f.parquet");
    }
}
