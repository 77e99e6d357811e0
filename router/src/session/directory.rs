//! What the system tables and functions see: the part of a catalog that the user is granted, and the session.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use parking_lot::Mutex;
use tidegate_config::{Level, Permissions, Protocol};
use tidegate_lake::{Masks, Table};
use tidegate_model::{Error, Namespace, Result, TableName};
use tidegate_sql::CursorOptions;
use tidegate_sql::system::{Circumstances, Directory, Setting, System};

use super::{Identity, Prepared, Session, Settings, Stop};
use crate::guard::Stack;
use crate::setup::Setup;
use crate::writes::PUBLIC;
use crate::{Router, views};

const MAX_WARNINGS: usize = 100;

/// The part of a session that its running statement can reach.
#[derive(Debug, Default)]
pub(super) struct Shared {
    pub prepared: Mutex<HashMap<String, Arc<Prepared>>>,
    /// The calls of `set_config`, which take effect when their statement has ended.
    pub pending: Mutex<Vec<(String, Option<String>, bool)>>,
    pub warnings: Mutex<Vec<Error>>,
}

impl Shared {
    pub fn warn(&self, warning: Error) {
        let mut warnings = self.warnings.lock();
        let has_room = warnings.len() < MAX_WARNINGS;
        warnings.extend(has_room.then_some(warning));
    }
}

struct View {
    router: Arc<Router>,
    setup: Arc<Setup>,
    identity: Arc<Identity>,
    catalog: String,
    settings: Mutex<Arc<Settings>>,
    initial_settings: Arc<Settings>,
    shared: Arc<Shared>,
    cursors: Vec<(String, String, CursorOptions)>,
    stop: Stop,
}

impl Session {
    /// For a protocol's own calls that list schemas, tables and columns. By default of the session's catalog.
    pub fn browse(&self, catalog: Option<&str>) -> Result<Arc<System>> {
        let setup = self.router.setup();
        self.check_admitted(&setup)?;
        Ok(self.system(&setup, catalog.unwrap_or(&self.identity.catalog), Stop::default()))
    }

    pub(super) fn system(&self, setup: &Arc<Setup>, catalog: &str, stop: Stop) -> Arc<System> {
        let now = self.router.host().clock.now();
        let circumstances = Circumstances {
            user: self.user().to_owned(),
            catalog: catalog.to_owned(),
            search_path: self.settings.search_path().to_vec(),
            style: self.style().clone(),
            process: self.seat.process,
            server_start: self.router.started,
            transaction_start: self.block.as_ref().map_or(now, |block| block.transaction.started),
            statement_start: now,
        };
        let cursors = self.cursors.iter().filter(|(name, _)| !name.is_empty());
        let view = View {
            router: self.router.clone(),
            setup: setup.clone(),
            identity: self.identity.clone(),
            catalog: catalog.to_owned(),
            settings: Mutex::new(self.settings.clone()),
            initial_settings: self.initial_settings.clone(),
            shared: self.shared.clone(),
            cursors: cursors.map(|(name, cursor)| (name.clone(), cursor.text.clone(), cursor.options)).collect(),
            stop,
        };
        System::new(circumstances, Some(Box::new(view)))
    }
}

impl View {
    fn permissions(&self) -> Permissions<'_> {
        self.setup.config.permissions(&self.identity.principal)
    }
}

#[async_trait]
impl Directory for View {
    fn catalogs(&self) -> Vec<String> {
        self.setup.config.catalogs.keys().filter(|name| self.permissions().sees_catalog(name)).cloned().collect()
    }

    async fn namespaces(&self) -> Result<Vec<(Namespace, Option<Level>)>> {
        let (mut all, public) =
            (self.router.lake.catalog(&self.catalog)?.namespaces().await?, Namespace::from_dotted(PUBLIC));
        if !all.contains(&public) {
            all.push(public);
        }
        let permissions = self.permissions();
        all.retain(|namespace| permissions.sees_namespace(&self.catalog, namespace));
        Ok(all
            .into_iter()
            .map(|namespace| (namespace.clone(), permissions.on_namespace(&self.catalog, &namespace)))
            .collect())
    }

    async fn tables(&self, namespace: &Namespace) -> Result<Vec<(String, Level)>> {
        let tables = self.router.lake.catalog(&self.catalog)?.tables(namespace).await?;
        let permissions = self.permissions();
        let granted = |table| {
            let name = TableName { catalog: self.catalog.clone(), namespace: namespace.clone(), table };
            permissions.on_table(&name).map(|level| (name.table, level))
        };
        Ok(tables.into_iter().filter_map(granted).collect())
    }

    async fn comment(&self, namespace: &Namespace) -> Result<Option<String>> {
        let properties = self.router.lake.catalog(&self.catalog)?.namespace_properties(namespace).await?;
        Ok(properties.and_then(|mut properties| properties.remove("comment")))
    }

    async fn table(&self, name: &TableName) -> Result<Option<Arc<Table>>> {
        self.permissions().require_on_table(Level::Read, name)?;
        self.router.lake.find_table(name).await
    }

    fn masks(&self, table: &Table) -> Masks {
        Stack::within_reach(&self.setup.config, &self.identity, &self.settings.lock()).masks(table)
    }

    fn views(&self) -> Vec<(&'static str, SchemaRef)> {
        views::schemas()
    }

    fn settings(&self) -> Vec<Setting> {
        self.settings.lock().all(&self.initial_settings)
    }

    fn set(&self, name: &str, value: Option<&str>, is_local: bool) -> Result<String> {
        match self.identity.protocol {
            Protocol::Flight => return Err(Error::unsupported("set_config over Flight SQL").with_hint("Use SET.")),
            Protocol::Mcp => return Err(Error::unsupported("set_config over MCP")),
            Protocol::Postgres | Protocol::MySql => {}
        }
        let mut settings = self.settings.lock();
        match value {
            Some(value) => {
                Arc::make_mut(&mut settings).set(name, value, &self.setup.config, &self.identity.principal)?
            }
            None => Arc::make_mut(&mut settings).restore(Some(name), &self.initial_settings)?,
        }
        let mut pending = self.shared.pending.lock();
        pending.retain(|(earlier, _, was_local)| !earlier.eq_ignore_ascii_case(name) || *was_local != is_local);
        pending.push((name.to_owned(), value.map(str::to_owned), is_local));
        Ok(settings.get(name).map_or("", |(_, value)| value).to_owned())
    }

    fn cursors(&self) -> Vec<(String, String, CursorOptions)> {
        self.cursors.clone()
    }

    fn prepared(&self) -> Vec<(String, String, bool)> {
        let row = |(name, own): (&String, &Arc<Prepared>)| {
            Some((name.clone(), own.statement.as_ref()?.text().to_owned(), own.is_from_sql))
        };
        self.shared.prepared.lock().iter().filter(|(name, _)| !name.is_empty()).filter_map(row).collect()
    }

    fn warn(&self, warning: Error) {
        self.shared.warn(warning);
    }

    async fn interruption(&self) -> Error {
        self.stop.token.cancelled().await;
        self.stop.error()
    }
}
