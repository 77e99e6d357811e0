//! Which session a statement runs in, and what is set there.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use parking_lot::Mutex;
use tidegate_model::Host;

use super::connection::Connection;
use super::errors::Fault;
use super::execution::Execution;
use super::protocol::Plan;
use super::session::{CATALOG_PREFIX, Session};
use crate::dialect::SparkDialect;
use crate::remote::{Failure, Purpose};

/// Spark's built-in catalog, which always exists and takes no default namespace from a session's settings.
const BUILT_IN_CATALOG: &str = "spark_catalog";
const MOST_SESSIONS: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Setup {
    Generated,
    /// With Spark's own settings.
    Native {
        catalog: String,
        schema: Option<String>,
    },
}

#[derive(Debug)]
pub(super) struct Sessions {
    pub catalogs: BTreeMap<String, String>,
    pub host: Host,
    connection: Arc<Connection>,
    shared: Mutex<HashMap<Setup, Arc<Session>>>,
}

impl Sessions {
    pub fn new(connection: Connection, catalogs: BTreeMap<String, String>, host: Host) -> Self {
        Self { catalogs, host, connection: Arc::new(connection), shared: Mutex::default() }
    }

    /// Does `work` in a shared session, and again in a new one if that is gone. So it must not write.
    pub async fn with<T, Work>(&self, setup: &Setup, work: impl Fn(Arc<Session>) -> Work) -> Result<T, Fault>
    where
        Work: Future<Output = Result<T, Fault>>,
    {
        let session = self.shared(setup).await?;
        match work(session.clone()).await {
            Err(Fault::SessionGone(_)) => self.shared.lock().retain(|_, kept| !Arc::ptr_eq(kept, &session)),
            result => return result,
        }
        work(self.shared(setup).await?).await
    }

    /// A shared session that the server had a moment ago, with the server's version.
    pub async fn confirmed(&self, setup: &Setup) -> Result<(Arc<Session>, String), Fault> {
        self.with(setup, |session| async move { session.version().await.map(|version| (session, version)) }).await
    }

    async fn shared(&self, setup: &Setup) -> Result<Arc<Session>, Fault> {
        let known = self.shared.lock().get(setup).cloned();
        if let Some(session) = known {
            return Ok(session);
        }
        let session = self.open(setup).await?;
        let mut shared = self.shared.lock();
        if shared.len() >= MOST_SESSIONS {
            // A session that is in use lasts until its statements end.
            shared.retain(|setup, _| *setup == Setup::Generated);
        }
        Ok(shared.entry(setup.clone()).or_insert(session).clone())
    }

    /// A session of the caller's own.
    pub async fn open(&self, setup: &Setup) -> Result<Arc<Session>, Fault> {
        let session = Arc::new(Session::open(self.connection.clone(), &self.host).await?);
        let theirs: BTreeSet<_> = session.catalogs.iter().cloned().chain([BUILT_IN_CATALOG.into()]).collect();
        let theirs = Vec::from_iter(theirs);
        let checked = self.connection.access.check_catalogs(&self.catalogs, &theirs);
        checked.map_err(|error| Fault::Failed(Failure::Settled(error)))?;
        // Iceberg's cache of tables expires only after the last access, so it would keep a busy table stale for ever.
        let uncached = theirs.iter().map(|name| (format!("{CATALOG_PREFIX}{name}.cache-enabled"), "false".into()));
        session.set(uncached.chain(setup.settings()).collect::<Vec<_>>()).await?;
        if let Setup::Native { catalog, schema: Some(schema) } = setup
            && catalog == BUILT_IN_CATALOG
        {
            let plan = Plan::command(&format!("USE `{}`", schema.replace('`', "``")));
            Execution::start(session.clone(), plan, Purpose::PROBE, &self.host, None).finish_command().await?;
        }
        Ok(session)
    }
}

impl Setup {
    fn settings(&self) -> Vec<(String, String)> {
        match self {
            Self::Generated => SparkDialect::SETTINGS.iter().map(|&(key, value)| (key.into(), value.into())).collect(),
            // Unlike USE, these do not need the schema to exist.
            Self::Native { catalog, schema } => {
                let schema = schema.clone().map(|name| (format!("{CATALOG_PREFIX}{catalog}.default-namespace"), name));
                schema.into_iter().chain([("spark.sql.defaultCatalog".into(), catalog.clone())]).collect()
            }
        }
    }
}
