//! `pg_catalog` and `information_schema`: tables and functions over the live lake and the session.
//!
//! They are planned and run as any others are. Only names are listed up front: [`demand`] finds the tables whose
//! metadata a query needs.

mod definitions;
mod demand;
mod functions;
mod lake_rows;
mod objects;
mod origin;
mod reg;
mod session_rows;
mod simplify;
mod table;

use std::collections::HashMap;
use std::fmt::{self, Debug};
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use chrono::{DateTime, Utc};
use parking_lot::Mutex;
use tidegate_config::Level;
use tidegate_lake::{Masks, Table};
use tidegate_model::{Error, Namespace, Result, TableName};
use tokio::sync::OnceCell;

use crate::CursorOptions;
use crate::text::Style;
pub use definitions::SCHEMAS;
pub(crate) use demand::narrow_loads;
pub(crate) use functions::ROUTINES;
pub use objects::{Column, Detail, Kind, Object};
pub(crate) use origin::declared_type;
pub use reg::Reg;
pub(crate) use simplify::simplify;
pub(crate) use table::{HIDDEN_COLUMNS, SystemTable, is_read_by};

/// The schema of tidegate's own views.
pub const OWN_SCHEMA: &str = "tidegate";

/// What one user may see of their catalog, and the rest of their session.
#[async_trait]
pub trait Directory: Send + Sync {
    fn catalogs(&self) -> Vec<String>;
    /// Each with the grant on all of it.
    async fn namespaces(&self) -> Result<Vec<(Namespace, Option<Level>)>>;
    async fn tables(&self, namespace: &Namespace) -> Result<Vec<(String, Level)>>;
    async fn comment(&self, namespace: &Namespace) -> Result<Option<String>>;
    async fn table(&self, name: &TableName) -> Result<Option<Arc<Table>>>;
    fn masks(&self, table: &Table) -> Masks;
    /// Those in [`OWN_SCHEMA`].
    fn views(&self) -> Vec<(&'static str, SchemaRef)>;
    fn settings(&self) -> Vec<Setting>;
    /// Gives the value as it is then shown.
    fn set(&self, name: &str, value: Option<&str>, is_local: bool) -> Result<String>;
    /// Names, and their queries.
    fn cursors(&self) -> Vec<(String, String, CursorOptions)>;
    /// Names, their statements, and whether `PREPARE` made them.
    fn prepared(&self) -> Vec<(String, String, bool)>;
    fn warn(&self, warning: Error);
    /// Waits until the statement is stopped.
    async fn interruption(&self) -> Error;
}

#[derive(Debug, Clone)]
pub struct Setting {
    pub name: String,
    pub value: String,
    pub initial: String,
    pub is_fixed: bool,
}

/// What a statement's meaning takes from its session.
#[derive(Debug, Clone, Default)]
pub struct Circumstances {
    pub user: String,
    pub catalog: String,
    pub search_path: Vec<String>,
    pub style: Style,
    pub process: i32,
    pub server_start: DateTime<Utc>,
    pub transaction_start: DateTime<Utc>,
    pub statement_start: DateTime<Utc>,
}

/// Lasts for one statement, which therefore sees one lake throughout.
#[derive(Default)]
pub struct System {
    pub session: Circumstances,
    directory: Option<Box<dyn Directory>>,
    schemas: OnceCell<Vec<Object>>,
    relations: OnceCell<objects::Relations>,
    details: Mutex<HashMap<u32, Arc<Detail>>>,
}

impl System {
    /// Without a directory, the system tables cannot be read.
    pub fn new(session: Circumstances, directory: Option<Box<dyn Directory>>) -> Arc<Self> {
        Arc::new(Self { session, directory, ..Self::default() })
    }

    /// For a plan that outlives its statement, and must not keep the session alive.
    pub fn detached(&self) -> Arc<Self> {
        Self::new(self.session.clone(), None)
    }

    pub fn directory(&self) -> Result<&dyn Directory> {
        self.directory.as_deref().ok_or_else(|| Error::unsupported("a system table outside a session"))
    }

    /// For functions, which DataFusion calls synchronously. The runtime's other tasks move to another thread.
    fn wait<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let (mut work, directory) = (Box::pin(work), self.directory()?);
        if let Some(ready) = futures::FutureExt::now_or_never(tokio::task::unconstrained(&mut work)) {
            return ready;
        }
        let watched = async {
            tokio::select! {
                result = work => result,
                stop = directory.interruption() => Err(stop),
            }
        };
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(watched))
    }
}

impl Debug for System {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.session.fmt(f)
    }
}
