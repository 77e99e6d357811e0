//! Earlier versions of a table.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use tidegate_model::{Context, ErrorKind, Result};

use crate::catalog::with_defaults;
use crate::{Table, TableVersion};

#[derive(Debug, Clone, PartialEq)]
pub enum AsOf {
    Time(DateTime<Utc>),
    Snapshot(i64),
    /// A branch or a tag, else a snapshot id as text.
    Name(String),
}

impl Table {
    /// A branch is read with the table's current schema. Anything else is read with the schema that it was written with.
    pub fn as_of(self: &Arc<Self>, as_of: &AsOf) -> Result<TableVersion> {
        let metadata = self.metadata();
        let missing = |what: String| self.blame(ErrorKind::InvalidParameter.error(what));
        let (id, is_branch) = match as_of {
            AsOf::Snapshot(id) => (*id, false),
            AsOf::Name(name) => match (self.refs()?.get(name), name.parse()) {
                (Some(reference), _) => (reference.snapshot_id, reference.is_branch()),
                (None, Ok(id)) => (id, false),
                (None, Err(_)) => return Err(missing(format!("it has no branch or tag named \"{name}\""))),
            },
            // The log tells what was current at the time, also across rollbacks.
            AsOf::Time(time) => {
                match metadata.history().iter().rfind(|entry| entry.timestamp_ms <= time.timestamp_millis()) {
                    Some(entry) => (entry.snapshot_id, false),
                    None => return Err(missing(format!("it has no snapshot from {time} or before"))),
                }
            }
        };
        let snapshot = metadata.snapshot_by_id(id).ok_or_else(|| missing(format!("it has no snapshot {id}")))?;
        let schema = match is_branch {
            true => metadata.current_schema().clone(),
            false => snapshot.schema(metadata).context(ErrorKind::Corrupt, format_args!("table {}", self.name))?,
        };
        Ok(TableVersion {
            table: self.clone(),
            snapshot: Some(snapshot.clone()),
            schema: with_defaults(metadata, &schema),
        })
    }
}
