//! What is known of the server, and the probe that finds it out.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use futures::TryStreamExt;
use parking_lot::Mutex;
use reqwest::header::HeaderMap;
use serde::Deserialize;
use tidegate_model::Result;

use super::client::Client;
use super::query::Query;
use crate::Answer;
use crate::dialect::TrinoDialect;
use crate::remote::Purpose;

/// The oldest release that generated SQL is tested on. A build without a number is taken for it.
const OLDEST: u32 = 434;

#[derive(Debug)]
pub(super) struct Server {
    pub client: Arc<Client>,
    pub catalogs: BTreeMap<String, String>,
    release: Mutex<Option<Release>>,
}

#[derive(Debug, Clone)]
pub(super) struct Release {
    version: String,
    pub keeps_decimal_scale: bool,
}

impl Release {
    /// Vendors add to it, as in "443-e.1".
    pub fn number(&self) -> u32 {
        let digits = self.version.split(|letter: char| !letter.is_ascii_digit()).next();
        digits.and_then(|digits| digits.parse().ok()).unwrap_or(OLDEST)
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Info {
    node_version: NodeVersion,
    coordinator: bool,
    starting: bool,
}

#[derive(Deserialize)]
struct NodeVersion {
    version: String,
}

impl Server {
    pub fn new(client: Client, catalogs: BTreeMap<String, String>) -> Self {
        Self { client: Arc::new(client), catalogs, release: Mutex::default() }
    }

    /// As the last probe found it.
    pub async fn release(&self) -> Result<Release> {
        let known = self.release.lock().clone();
        match known {
            Some(release) => Ok(release),
            None => self.examine().await,
        }
    }

    pub async fn probe(&self) -> Result<String> {
        Ok(self.examine().await?.version)
    }

    /// Runs queries only on a release that it has not met. They also prove the login, which `/v1/info` ignores.
    async fn examine(&self) -> Result<Release> {
        let version = self.version().await?;
        let known = self.release.lock().clone();
        if let Some(release) = known.filter(|release| release.version == version) {
            return Ok(release);
        }
        *self.release.lock() = None;
        let (calibration, ()) =
            futures::try_join!(self.first_column(TrinoDialect::CALIBRATION), self.check_catalogs())?;
        let answer = calibration.iter().find_map(|column| column.as_boolean_opt()?.iter().next()?);
        let keeps_decimal_scale = answer.ok_or_else(|| self.client.foreign("a query gave no answer"))?;
        Ok(self.release.lock().insert(Release { version, keeps_decimal_scale }).clone())
    }

    async fn version(&self) -> Result<String> {
        let access = &self.client.access;
        let info: Info = serde_json::from_slice(&self.client.info().await?).map_err(|why| self.client.foreign(why))?;
        match info {
            Info { coordinator: false, .. } => {
                Err(access.unavailable("is a worker").with_hint("set the engine's url to the coordinator's"))
            }
            Info { starting: true, .. } => Err(access.unavailable("is still starting")),
            Info { node_version, .. } => Ok(node_version.version),
        }
    }

    async fn check_catalogs(&self) -> Result<()> {
        if self.catalogs.is_empty() {
            return Ok(());
        }
        let columns = self.first_column("SHOW CATALOGS").await?;
        let names = columns.iter().filter_map(|column| column.as_string_opt::<i32>()).flatten().flatten();
        self.client.access.check_catalogs(&self.catalogs, &names.map(str::to_owned).collect::<Vec<_>>())
    }

    async fn first_column(&self, sql: &str) -> Result<Vec<ArrayRef>> {
        match Query::start(self.client.clone(), sql, HeaderMap::new(), Purpose::PROBE).answer().await? {
            Answer::Rows { batches, .. } => {
                let batches: Vec<_> = batches.try_collect().await?;
                Ok(batches.iter().filter_map(|batch| batch.columns().first().cloned()).collect())
            }
            Answer::Written { .. } => Ok(Vec::new()),
        }
    }
}
