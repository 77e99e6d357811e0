//! TPC-H in the catalog of the rig, which `tests/rig up --full-jit` starts. Its files are local, so all engines read them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use tidegate_cli::tpch;
use tidegate_config::Config;
use tidegate_lake::{Lake, Table};
use tidegate_model::{Context, ErrorKind, Host, Namespace, Result, TableName};

use crate::site::{CATALOG, Site};
use crate::tpch_table;

#[derive(clap::Args)]
pub struct LakeOptions {
    /// The rig's folder.
    #[arg(long, default_value = "/var/tmp/tidegate-rig")]
    rig: PathBuf,
    #[arg(long, default_value_t = 0.5)]
    pub scale: f64,
    /// The number of files of each table but region and nation.
    #[arg(long, default_value_t = 8)]
    files: i32,
}

#[derive(Deserialize)]
pub struct Rig {
    s3: HashMap<String, String>,
    pub postgres: String,
    pub rest: String,
    pub trino: String,
    pub spark: String,
    /// It has Trino's client.
    pub python: PathBuf,
}

impl Rig {
    pub fn s3(&self, setting: &str) -> &str {
        self.s3.get(setting).map_or("", String::as_str)
    }
}

/// A new namespace in the rig's catalog, and a folder for its tables' files.
pub struct Venue {
    pub shared: SharedLake,
    pub lake: Lake,
    pub site: Site,
}

impl Venue {
    /// Drops the namespace and its tables afterwards.
    pub async fn with<T>(rig: &Path, benchmark: impl AsyncFnOnce(&Self) -> Result<T>) -> Result<T> {
        let (site, host) = (Site::new()?, Host::system());
        let shared = SharedLake::new(rig, &host)?;
        let lake = Lake::open(&Config::parse(&shared.toml(), &site.path().join("tidegate.toml"))?, host)?;
        let (namespace, venue) = (Namespace::from_dotted(&shared.namespace), Self { shared, lake, site });
        let catalog = venue.lake.catalog(CATALOG)?;
        catalog.create_namespace(&namespace, Default::default()).await?;
        let result = benchmark(&venue).await;
        for name in catalog.tables(&namespace).await? {
            let table = venue.lake.fresh_table(&venue.name(&name)).await?;
            let mut files = Vec::new();
            table.storage().list(table.metadata().location(), |file| files.push(file.location)).await?;
            venue.lake.drop_table(&table.name).await?;
            table.storage().discard(&files).await;
        }
        catalog.drop_namespace(&namespace).await.and(result)
    }

    pub fn name(&self, table: &str) -> TableName {
        TableName::new(CATALOG, &self.shared.namespace, table)
    }

    pub fn data_folder(&self, table: &str) -> String {
        format!("file://{}/{table}", self.site.path().display())
    }

    /// The properties of a table whose data files are on this machine.
    pub fn local_files(&self, table: &str) -> HashMap<String, String> {
        HashMap::from([("write.data.path".into(), self.data_folder(table))])
    }

    pub async fn load_tpch(&self, scale: f64, files: i32) -> Result<Vec<Arc<Table>>> {
        let mut tables = Vec::new();
        for name in tpch::TABLES {
            tables.push(tpch_table::create(&self.lake, &self.name(name), scale, files, self.local_files(name)).await?);
        }
        Ok(tables)
    }
}

pub struct SharedLake {
    pub rig: Rig,
    pub namespace: String,
}

impl SharedLake {
    /// Only names the namespace.
    pub fn new(folder: &Path, host: &Host) -> Result<Self> {
        let path = folder.join("rig.json");
        let subject = format!("the rig is down; run `tests/rig up --full-jit`: {}", path.display());
        let rig = serde_json::from_slice(&std::fs::read(&path).context(ErrorKind::Unavailable, subject)?);
        let namespace = format!("bench_{:016x}", host.entropy.bits());
        Ok(Self { rig: rig.context(ErrorKind::Config, path.display())?, namespace })
    }

    /// Loads the tables, runs the benchmark, and drops them.
    pub async fn with(options: &LakeOptions, benchmark: impl AsyncFnOnce(&Self) -> Result<()>) -> Result<()> {
        Venue::with(&options.rig, async |venue| {
            venue.load_tpch(options.scale, options.files).await?;
            benchmark(&venue.shared).await
        })
        .await
    }

    pub fn toml(&self) -> String {
        self.toml_with("")
    }

    /// The catalog with maintenance off, and `more` of the config. Dotted keys may go before it.
    pub fn toml_with(&self, more: &str) -> String {
        let s3 = self.rig.s3.iter().filter(|(key, _)| *key != "bucket");
        let s3: String = s3.map(|(key, value)| format!("{key} = '{value}'\n")).collect();
        format!(
            "policy.mode = 'off'\n{more}\n[catalogs.{CATALOG}]\ntype = 'rest'\nuri = '{}'\n\
             [catalogs.{CATALOG}.storage.s3]\npath_style = true\n{s3}",
            self.rig.rest
        )
    }
}
