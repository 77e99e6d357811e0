//! The servers that `tests/rig up` started.

use std::path::PathBuf;
use std::sync::OnceLock;

use serde::Deserialize;

#[derive(Deserialize)]
pub struct Rig {
    pub s3: S3,
    /// The superuser's URL, ending in `/postgres`.
    pub postgres: String,
    /// The REST catalog that is built on Apache Iceberg's Java library.
    pub rest: String,
    pub trino: String,
    pub spark: String,
    /// Spark's status API.
    pub spark_ui: String,
    /// An interpreter that has pyspark, trino and pyiceberg.
    pub python: PathBuf,
}

#[derive(Deserialize)]
pub struct S3 {
    pub endpoint: String,
    pub region: String,
    pub access_key_id: String,
    pub secret_access_key: String,
    pub bucket: String,
}

impl Rig {
    pub fn get() -> &'static Self {
        static RIG: OnceLock<Rig> = OnceLock::new();
        RIG.get_or_init(|| {
            let folder = std::env::var_os("TIDEGATE_RIG").unwrap_or_else(|| "/var/tmp/tidegate-rig".into());
            let path = PathBuf::from(folder).join("rig.json");
            let text = std::fs::read(&path)
                .unwrap_or_else(|error| panic!("the rig is down, run `tests/rig up`: {}: {error}", path.display()));
            serde_json::from_slice(&text).unwrap()
        })
    }

    /// The table that lets `catalog` reach MinIO.
    pub fn storage_toml(&self, catalog: &str) -> String {
        let S3 { endpoint, region, access_key_id, secret_access_key, .. } = &self.s3;
        format!(
            r#"[catalogs.{catalog}.storage.s3]
endpoint = "{endpoint}"
region = "{region}"
access_key_id = "{access_key_id}"
secret_access_key = "{secret_access_key}"
path_style = true
"#
        )
    }

    /// The rig's REST catalog, under the name `catalog`.
    pub fn catalog_toml(&self, catalog: &str) -> String {
        let (rest, storage) = (&self.rest, self.storage_toml(catalog));
        format!("[catalogs.{catalog}]\ntype = \"rest\"\nuri = \"{rest}\"\nmax_staleness = \"0s\"\n\n{storage}")
    }
}
