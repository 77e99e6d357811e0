//! A server with one engine under test, and a namespace of its own.

use crate::harness::{Client, Rig, Server, Site};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Engine {
    DataFusion,
    DuckDb,
    Trino,
    Spark,
}

impl Engine {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    pub fn is_remote(self) -> bool {
        matches!(self, Self::Trino | Self::Spark)
    }

    /// DuckDB reads a local warehouse, and the remote engines the rig's catalog.
    fn catalog(self) -> &'static str {
        if self.is_remote() { "shared" } else { "lake" }
    }

    fn toml(self) -> String {
        let remote = |url| format!("url = '{url}'\ncatalogs.shared = 'lake'\n{}", Rig::get().catalog_toml("shared"));
        let settings = match self {
            Self::DataFusion => return String::new(),
            Self::DuckDb => "memory_limit = '512MiB'".into(),
            Self::Trino => remote(&Rig::get().trino),
            Self::Spark => remote(&Rig::get().spark),
        };
        format!("[engines.{name}]\ntype = '{name}'\n{settings}", name = self.name())
    }
}

pub struct Deployment {
    pub engine: Engine,
    pub site: Site,
    /// Pinned to DataFusion. It makes the tables.
    pub owner: Client,
    server: Server,
    namespace: String,
}

impl Deployment {
    pub async fn start(engine: Engine) -> Self {
        let toml = format!("[cache]\nresults = '0B'\n[engines.datafusion]\ntype = 'datafusion'\n{}", engine.toml());
        let site = Site::new(&toml);
        let mut serve = site.command(&["serve"]);
        // No answer may depend on the machine's time zone.
        serve.env("TZ", "Pacific/Auckland");
        let server = Server::start(serve).await;
        let namespace = format!("test_{:016x}", rand::random::<u64>());
        let owner = server.connect_with(&format!("dbname={}", engine.catalog())).await;
        owner.run("SET tidegate.engine = 'datafusion'").await;
        owner.run(&format!("CREATE SCHEMA {namespace}; SET search_path = {namespace}")).await;
        Self { engine, site, owner, server, namespace }
    }

    pub fn full_name(&self, table: &str) -> String {
        format!("{}.{}.{table}", self.engine.catalog(), self.namespace)
    }

    /// A session whose queries run on the engine under test, or fail.
    pub async fn pinned(&self) -> Client {
        let client =
            self.server.connect_with(&format!("dbname={} application_name=pinned", self.engine.catalog())).await;
        client
            .run(&format!("SET search_path = {}; SET tidegate.engine = '{}'", self.namespace, self.engine.name()))
            .await;
        client
    }

    pub async fn assert_pin_held(&self) {
        let sql = "SELECT DISTINCT engine FROM tidegate.queries WHERE application = 'pinned' AND engine <> ''";
        assert_eq!(self.owner.rows(sql).await, [self.engine.name()]);
    }
}
