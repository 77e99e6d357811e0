//! A server with one remote engine, and a namespace of its own on the rig's catalog.

use std::time::Duration;

use crate::harness::{Client, Rig, Server, Site};

/// Only there to turn a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(300);

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Remote {
    Trino,
    Spark,
}

impl Remote {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn url(self) -> &'static str {
        if self == Self::Trino { &Rig::get().trino } else { &Rig::get().spark }
    }

    /// The engine `remote`. Neither engine calls the catalog `shared`, and Spark's name is the one with its cache on.
    pub fn toml(self, url: &str, keys: &str) -> String {
        let (name, theirs) = (self.name(), if self == Self::Trino { "lake" } else { "cached" });
        format!(
            "{}\n[policy]\nmode = 'off'\n[engines.datafusion]\ntype = 'datafusion'\nprice_per_hour = 1e9
            [groups.default]\nengines = ['remote', 'datafusion']\nexploration = 0.0
            [groups.native]\nengines = ['remote']\ndialect = '{name}'
            [engines.remote]\ntype = '{name}'\nurl = '{url}'\ncatalogs.shared = '{theirs}'\n{keys}",
            Rig::get().catalog_toml("shared")
        )
    }
}

pub struct Deployment {
    /// Pinned to DataFusion.
    pub owner: Client,
    /// Also the name of the user.
    pub namespace: String,
    server: Server,
    _site: Site,
}

impl Deployment {
    pub async fn direct(remote: Remote) -> Self {
        Self::start(&remote.toml(remote.url(), "")).await
    }

    pub async fn start(toml: &str) -> Self {
        let site = Site::new(toml);
        let server = site.serve().await;
        let namespace = format!("test_{:016x}", rand::random::<u64>());
        let owner = server.connect_with("dbname=shared").await;
        owner.run("SET tidegate.engine = 'datafusion'").await;
        owner.run(&format!("CREATE SCHEMA {namespace}; SET search_path = {namespace}")).await;
        Self { owner, namespace, server, _site: site }
    }

    /// Makes the table `t`, whose `id` is 1, 2 and 3.
    pub async fn with_table(self) -> Self {
        self.owner.run("CREATE TABLE t AS SELECT * FROM (VALUES (1), (2), (3)) AS given (id)").await;
        self
    }

    /// A session that is routed: to the remote engine, while that is up.
    pub async fn routed(&self) -> Client {
        self.connect("").await
    }

    pub async fn pinned(&self) -> Client {
        self.connect("-c tidegate.engine=remote").await
    }

    pub async fn native(&self) -> Client {
        self.connect("-c tidegate.group=native").await
    }

    async fn connect(&self, options: &str) -> Client {
        let name = &self.namespace;
        self.server.connect_with(&format!("dbname=shared user={name} options='-c search_path={name} {options}'")).await
    }

    pub fn server(&self) -> &Server {
        &self.server
    }
}

pub async fn eventually(what: &str, mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    };
    tokio::time::timeout(PATIENCE, wait).await.unwrap_or_else(|_| panic!("never happened: {what}"));
}

/// Asserts the statement's SQLSTATE, and a part of its message.
pub async fn assert_fails(client: &Client, sql: &str, sqlstate: &str, words: &str) {
    let (code, message) = client.error(sql).await;
    assert!(code == sqlstate && message.contains(words), "{sql}: {code} {message}");
}
