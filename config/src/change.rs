//! What a running server can make of a config that has changed.

use tidegate_model::{ErrorKind, Result};

use crate::{CacheSettings, Config};

impl Config {
    /// Fails if `next` changes something that is read only at the start. Applying the rest would not be atomic.
    pub fn check_live_change(&self, next: &Self) -> Result<()> {
        let changes = [
            ("[listen]", self.listen != next.listen),
            ("[tls]", self.tls != next.tls),
            ("[state]", self.state != next.state),
            ("[limits]", self.limits != next.limits),
            ("[catalogs]", self.catalogs != next.catalogs),
            (
                "[cache], other than results and plans",
                self.cache != CacheSettings { results: self.cache.results, plans: self.cache.plans, ..next.cache },
            ),
        ];
        let changed: Vec<&str> = changes.iter().filter(|(_, differs)| *differs).map(|(section, _)| *section).collect();
        if changed.is_empty() {
            return Ok(());
        }
        let (file, changed) = (next.file.display(), changed.join(" and "));
        Err(ErrorKind::Config.error(format!("{file}: a change to {changed} needs a restart")))
    }

    pub fn changes_maintenance(&self, next: &Self) -> bool {
        self.policy != next.policy
            || self.maintenance != next.maintenance
            || self.engines != next.engines
            || self.webhooks != next.webhooks
    }
}
