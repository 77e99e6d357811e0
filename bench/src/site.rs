//! A lake in a temporary folder, and queries planned on it as the router plans them.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicI64, Ordering::SeqCst};

use chrono::{DateTime, TimeDelta, Utc};
use tempfile::TempDir;
use tidegate_config::Config;
use tidegate_model::{Clock, Context, ErrorKind, Host, Result};
use tidegate_sql::system::{Circumstances, System};
use tidegate_sql::{Command, Environment, Planner, QueryPlan, Tables, Target};

pub const CATALOG: &str = "lake";
pub const NAMESPACE: &str = "bench";

/// A clock that is some minutes ahead of the real time.
#[derive(Debug, Default)]
pub struct Ahead(AtomicI64);

impl Ahead {
    pub fn pass(&self, minutes: i64) {
        self.0.fetch_add(minutes, SeqCst);
    }
}

impl Clock for Ahead {
    fn now(&self) -> DateTime<Utc> {
        Utc::now() + TimeDelta::minutes(self.0.load(SeqCst))
    }
}

pub struct Site(TempDir);

impl Site {
    pub fn new() -> Result<Self> {
        tempfile::tempdir().map(Self).context(ErrorKind::Io, "cannot make a temporary folder")
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.path().join(name);
        std::fs::write(&path, text).context(ErrorKind::Io, path.display()).map(|()| path)
    }

    /// Its catalog, as a line of a config.
    pub fn catalog(&self) -> String {
        let folder = self.path().display();
        format!(
            "catalogs.{CATALOG} = {{ type = 'sql', uri = 'sqlite://{folder}/catalog.db', warehouse = '{folder}/warehouse' }}\n"
        )
    }

    /// The defaults, but for `settings`, which are dotted keys.
    pub fn config(&self, settings: &str) -> Result<Config> {
        let text = format!("state.url = 'sqlite://{}/state.db'\n{}{settings}", self.path().display(), self.catalog());
        Config::load(Some(&self.write("tidegate.toml", &text)?))
    }
}

/// From the text to the optimised plan and its files.
pub async fn plan(planner: &Planner, tables: &dyn Tables, host: &Host, sql: &str) -> Result<QueryPlan> {
    let statements = tidegate_sql::parse(sql)?;
    let Some(Command::Query(query)) = statements.first().map(|statement| statement.command()) else {
        return Err(ErrorKind::Internal.error(format!("not a query: {sql}")));
    };
    let (now, search_path) = (host.clock.now(), vec![NAMESPACE.to_owned()]);
    let session =
        Circumstances { catalog: CATALOG.to_owned(), search_path, transaction_start: now, ..Circumstances::default() };
    let environment = Environment { tables, system: &System::new(session, None) };
    planner.plan(query, Target::Client, &[], &environment).await
}
