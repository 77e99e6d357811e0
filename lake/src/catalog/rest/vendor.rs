//! Asking a catalog for new storage credentials.

use std::sync::Arc;

use async_trait::async_trait;
use http::Method;
use tidegate_model::{Result, TableName};

use super::call::{CREDENTIALS, Call, TABLE};
use super::client::Client;
use super::wire::TableBody;
use crate::catalog::Properties;
use crate::storage::{Grants, Vendor};

pub(super) struct TableVendor {
    pub client: Arc<Client>,
    pub table: TableName,
    /// The table's `config` when it was loaded. The credentials endpoint does not repeat its endpoint and region.
    pub config: Option<Properties>,
}

impl std::fmt::Debug for TableVendor {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the catalog of {}", self.table)
    }
}

#[async_trait]
impl Vendor for TableVendor {
    async fn grants(&self) -> Result<Grants> {
        let server = self.client.server().await?;
        let call = |route| Call::new(Method::GET, route, format!("get credentials for {}", self.table)).on(&self.table);
        if let Some(config) = self.config.as_ref().filter(|_| server.lists(&call(CREDENTIALS))) {
            let answer = self.client.send(&call(CREDENTIALS)).await?;
            let body = self.client.read::<TableBody>(&call(CREDENTIALS), &answer).ok();
            if let Some(body) = body.filter(|body| body.storage_credentials.as_ref().is_some_and(|all| !all.is_empty()))
            {
                let lasting = config.clone().into_iter().filter(|(key, _)| !key.contains("token"));
                return Ok(body.grants(&server.properties.clone().into_iter().chain(lasting).collect()));
            }
        }
        let answer = self.client.send(&call(TABLE)).await?;
        Ok(self.client.read::<TableBody>(&call(TABLE), &answer)?.grants(&server.properties))
    }
}
