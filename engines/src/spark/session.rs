//! One session on the server, with its settings.
//!
//! Spark silently makes a new session, without the settings, when it is sent an id that it does not know. So every
//! request that runs SQL also names the server's own id for the session, and is refused if that has changed.

use std::sync::Arc;
use std::time::Duration;

use prost::Message;
use tidegate_model::{ErrorKind, Host};
use tokio::runtime::Handle;

use super::connection::{Connection, encode};
use super::errors::Fault;
use super::protocol::*;
use crate::remote::{CLIENT_NAME, Failure};

pub(super) const CATALOG_PREFIX: &str = "spark.sql.catalog.";

#[derive(Debug)]
pub(super) struct Session {
    pub connection: Arc<Connection>,
    pub handle: SessionHandle,
    pub server_side_id: Option<String>,
    /// Those that Spark's own settings name.
    pub catalogs: Vec<String>,
}

impl Session {
    pub async fn open(connection: Arc<Connection>, host: &Host) -> Result<Self, Fault> {
        let user_context = Text::some(connection.access.user.as_deref().unwrap_or(CLIENT_NAME));
        let handle = SessionHandle { session_id: host.entropy.uuid().to_string(), user_context };
        let mut session = Self { connection, handle, server_side_id: None, catalogs: Vec::new() };
        let found = session.configure(ConfigOperation { set: None, get_all: Text::some(CATALOG_PREFIX) }).await?;
        session.server_side_id = Some(found.server_side_session_id).filter(|id| !id.is_empty());
        if session.server_side_id.is_none() {
            let error = ErrorKind::Config.error(format!("{} is too old", session.connection.access.name));
            return Err(Fault::Failed(Failure::Settled(error.with_hint("tidegate needs Spark 4.0 or later"))));
        }
        let keys = found.keys.iter().map(|key| key.text.strip_prefix(CATALOG_PREFIX).unwrap_or(&key.text));
        session.catalogs = keys.filter(|key| !key.contains('.')).map(str::to_owned).collect();
        Ok(session)
    }

    pub async fn set(&self, settings: impl IntoIterator<Item = (String, String)>) -> Result<(), Fault> {
        let pairs = settings.into_iter().map(|(key, value)| KeyValue { key, value: Some(value) }).collect();
        self.configure(ConfigOperation { set: Some(Set { pairs }), get_all: None }).await.map(drop)
    }

    /// Also shows that the server and this session are still there.
    pub async fn version(&self) -> Result<String, Fault> {
        let observed_session_id = self.server_side_id.clone();
        let request = AnalyzePlanRequest { spark_version: Some(Empty {}), observed_session_id };
        let reply: AnalyzePlanResponse = self.call("AnalyzePlan", &request).await?;
        Ok(reply.spark_version.unwrap_or_default().text)
    }

    pub async fn call<Reply: Message + Default + 'static>(
        &self,
        method: &str,
        request: &impl Message,
    ) -> Result<Reply, Fault> {
        self.connection.call(method, encode(&self.handle, request), self.connection.access.connect_timeout).await
    }

    async fn configure(&self, operation: ConfigOperation) -> Result<ConfigResponse, Fault> {
        let request = ConfigRequest { operation: Some(operation), observed_session_id: self.server_side_id.clone() };
        self.call("Config", &request).await
    }
}

/// Otherwise Spark keeps the session for an hour.
impl Drop for Session {
    fn drop(&mut self) {
        let Ok(runtime) = Handle::try_current() else { return };
        let (connection, request) = (self.connection.clone(), encode(&self.handle, &Empty {}));
        runtime.spawn(async move { connection.call::<Empty>("ReleaseSession", request, Duration::ZERO).await.ok() });
    }
}
