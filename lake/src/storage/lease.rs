//! What a catalog says about reaching a table's files, kept fresh for as long as anything uses the table.
//!
//! Every request to a store asks the lease for its credential, so a long scan or upload outlives any one of them.

use std::collections::HashMap;
use std::fmt::{self, Debug};
use std::sync::Arc;

use async_trait::async_trait;
use chrono::{DateTime, TimeDelta, Utc};
use tidegate_model::{Clock, Result};

use super::address::canonical;

type Properties = HashMap<String, String>;

const RENEWAL_MARGIN: TimeDelta = TimeDelta::minutes(5);
/// For credentials that do not say when they expire. AWS issues none for less than 15 minutes.
const ASSUMED_LIFETIME: TimeDelta = TimeDelta::minutes(15);
const SHORTEST_PAUSE: TimeDelta = TimeDelta::seconds(1);

/// Iceberg's storage properties, such as `s3.endpoint` and `s3.session-token`.
#[derive(Default)]
pub(crate) struct Grants {
    general: Properties,
    /// Longest prefix first. Each holds the general properties too.
    by_prefix: Vec<(String, Properties)>,
}

impl Debug for Grants {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("***")
    }
}

impl Grants {
    pub fn new(general: Properties, by_prefix: impl IntoIterator<Item = (String, Properties)>) -> Self {
        // A prefix's keys must never be paired with the session token of other keys.
        let inherited = general.iter().filter(|(key, _)| !key.starts_with("s3.session-token"));
        let inherited = inherited.map(|(key, value)| (key.clone(), value.clone()));
        let complete = |(prefix, own): (String, Properties)| match own.contains_key("s3.access-key-id") {
            true => (canonical(&prefix), inherited.clone().chain(own).collect()),
            false => (canonical(&prefix), general.clone().into_iter().chain(own).collect()),
        };
        let mut by_prefix: Vec<_> = by_prefix.into_iter().map(complete).collect();
        by_prefix.sort_by_key(|(prefix, _)| std::cmp::Reverse(prefix.len()));
        Self { general, by_prefix }
    }

    /// The longest prefix that covers a canonical location, and its properties.
    pub(super) fn covering(&self, location: &str) -> (&str, &Properties) {
        let found = self.by_prefix.iter().find(|(prefix, _)| location.starts_with(prefix));
        found.map_or(("", &self.general), |(prefix, properties)| (prefix, properties))
    }

    fn expiry(&self) -> Option<DateTime<Utc>> {
        let all = self.by_prefix.iter().flat_map(|(_, properties)| properties).chain(&self.general);
        let times = all.filter(|(key, _)| key.contains("token-expires-at"));
        times.filter_map(|(_, millis)| DateTime::from_timestamp_millis(millis.parse().ok()?)).min()
    }
}

#[async_trait]
pub(crate) trait Vendor: Debug + Send + Sync {
    async fn grants(&self) -> Result<Grants>;
}

#[derive(Debug)]
pub(crate) struct Lease {
    vendor: Box<dyn Vendor>,
    clock: Arc<dyn Clock>,
    /// Locked during a renewal, so that a scan's many readers cause only one.
    term: tokio::sync::Mutex<Option<Term>>,
}

#[derive(Debug)]
struct Term {
    grants: Arc<Grants>,
    renew_at: DateTime<Utc>,
    /// None if the catalog did not say.
    expires_at: Option<DateTime<Utc>>,
}

impl Term {
    fn new(grants: Grants, now: DateTime<Utc>) -> Self {
        let expires_at = grants.expiry();
        let lifetime = expires_at.map_or(ASSUMED_LIFETIME, |expiry| expiry - now);
        let renew_at = now + (lifetime - RENEWAL_MARGIN.min(lifetime / 2)).max(SHORTEST_PAUSE);
        Self { grants: Arc::new(grants), renew_at, expires_at }
    }
}

impl Lease {
    /// Without `grants`, the first use asks the vendor.
    pub fn new(grants: Option<Grants>, vendor: impl Vendor + 'static, clock: Arc<dyn Clock>) -> Self {
        let term = grants.map(|grants| Term::new(grants, clock.now()));
        Self { vendor: Box::new(vendor), clock, term: term.into() }
    }

    pub(super) async fn current(&self) -> Result<Arc<Grants>> {
        let mut term = self.term.lock().await;
        if let Some(term) = term.as_ref().filter(|term| self.clock.now() < term.renew_at) {
            return Ok(term.grants.clone());
        }
        let renewed = self.vendor.grants().await;
        let now = self.clock.now();
        match (renewed, term.as_mut()) {
            (Ok(grants), _) => Ok(term.insert(Term::new(grants, now)).grants.clone()),
            (Err(error), Some(old)) if old.expires_at.is_none_or(|expiry| now < expiry) => {
                tracing::warn!("cannot renew storage credentials, which have not expired yet: {error}");
                old.renew_at = now + old.expires_at.map_or(RENEWAL_MARGIN, |expiry| (expiry - now) / 4);
                Ok(old.grants.clone())
            }
            (Err(error), _) => Err(error.about("cannot renew storage credentials")),
        }
    }
}
