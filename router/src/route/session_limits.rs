//! What a session's transaction asks of an engine.

use tidegate_engines::{Prepared, Work};

use crate::engines::Member;
use crate::pipeline::Request;

impl Request {
    /// Why the engine must not run the work in this session, although it could.
    pub fn objection(&self, member: &Member, work: &Work, prepared: &dyn Prepared) -> Option<&'static str> {
        let scans = work.plan().map_or(&[][..], |plan| &plan.scans);
        let transaction = self.transaction.as_ref().filter(|_| member.settings.kind.is_cluster())?;
        let reads_staged = match work {
            Work::Native(_) => transaction.staging.table().is_some(),
            _ => scans.iter().any(|scan| scan.table.version.table.has_staged_rows()),
        };
        match work {
            Work::Write(_) if transaction.is_explicit => {
                Some("cannot write inside a transaction block; turn autocommit on")
            }
            _ if reads_staged => Some("cannot see the rows that this transaction has added"),
            _ if self.settings.repeats_reads() && (self.is_native() || !prepared.reads_planned_snapshots()) => {
                Some("cannot keep to the snapshots of a REPEATABLE READ transaction")
            }
            _ => None,
        }
    }
}
