//! One table in a lake of its own: recording queries on it, and measuring what others would read of it.

use std::sync::Arc;

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::LogicalPlan;
use tidegate_lake::scan::to_predicate;
use tidegate_lake::{Lake, Table, TableVersion};
use tidegate_maintenance::Maintainer;
use tidegate_model::{Context, ErrorKind, Host, Namespace, Predicate, Result, TableAccess, TableName};
use tidegate_sql::Planner;
use tidegate_state::{Observation, State};

use crate::lake_tables::LakeTables;
use crate::site::{self, CATALOG, NAMESPACE, Site};

pub struct Subject {
    site: Site,
    pub lake: Arc<Lake>,
    pub name: TableName,
    tables: LakeTables,
    planner: Planner,
}

pub struct Scan {
    pub access: TableAccess,
    pub predicate: Predicate,
}

/// Over a set of queries.
#[derive(Default)]
pub struct Reading {
    /// Of their columns, in the row groups that the footers' bounds leave.
    pub bytes: u64,
    pub share: f64,
    /// Of the table, in the files that the manifests' bounds leave.
    pub file_share: f64,
}

impl Subject {
    pub async fn new(table: &str, host: Host) -> Result<Self> {
        let site = Site::new()?;
        let config = site.config("")?;
        let (lake, tables) = (Arc::new(Lake::open(&config, host.clone())?), LakeTables(Lake::open(&config, host)?));
        lake.catalog(CATALOG)?.create_namespace(&Namespace::from_dotted(NAMESPACE), Default::default()).await?;
        Ok(Self { site, lake, name: TableName::new(CATALOG, NAMESPACE, table), tables, planner: Planner::default() })
    }

    pub async fn table(&self) -> Result<Arc<Table>> {
        self.lake.fresh_table(&self.name).await
    }

    /// With a state store of its own. `policy` has dotted keys.
    pub async fn maintainer(&self, policy: &str) -> Result<(Maintainer, State)> {
        let (mut config, host) = (self.site.config(policy)?, self.lake.host());
        config.state.url =
            tidegate_config::DatabaseUrl::Sqlite(self.site.path().join(format!("{}.db", host.entropy.uuid())));
        let state = State::open(&config.state, host.clone()).await?;
        Ok((Maintainer::new(&config, self.lake.clone(), state.clone()), state))
    }

    /// As the router plans them.
    pub async fn plan(&self, queries: &[String]) -> Result<Vec<Scan>> {
        self.tables.0.note_change(&self.name);
        let mut scans = Vec::new();
        for sql in queries {
            let mut plan = site::plan(&self.planner, &self.tables, self.lake.host(), sql).await?;
            let scan = plan.scans.pop().ok_or("it reads no table").context(ErrorKind::Internal, sql)?;
            let mut predicate = Predicate::Unknown;
            let find = |node: &LogicalPlan| {
                if let LogicalPlan::TableScan(node) = node {
                    predicate = to_predicate(&node.filters, &scan.table.version.schema);
                }
                Ok(TreeNodeRecursion::Continue)
            };
            plan.optimized.apply(find).context(ErrorKind::Internal, sql)?;
            scans.push(Scan { access: scan.access, predicate });
        }
        Ok(scans)
    }

    pub async fn record(&self, state: &State, queries: &[String], days_ago: usize) -> Result<()> {
        let at = self.lake.host().clock.now() - chrono::TimeDelta::days(days_ago as i64);
        let observe = |scan: Scan| Observation { at, access: scan.access, ..Default::default() };
        state.observe(&self.plan(queries).await?.into_iter().map(observe).collect::<Vec<_>>()).await.map(drop)
    }
}

pub async fn read(version: &TableVersion, scans: &[Scan]) -> Result<Reading> {
    let (mut reading, mut whole) = (Reading::default(), 0);
    let (table_bytes, mut widths) =
        (version.plan_files(&Predicate::Unknown).await?.size.bytes, std::collections::HashMap::new());
    for scan in scans {
        let columns = scan.columns();
        reading.bytes += version.bytes_to_read(&scan.predicate, &columns).await?;
        reading.file_share +=
            version.plan_files(&scan.predicate).await?.size.bytes as f64 / table_bytes as f64 / scans.len() as f64;
        if !widths.contains_key(&columns) {
            widths.insert(columns.clone(), version.bytes_to_read(&Predicate::Unknown, &columns).await?);
        }
        whole += widths[&columns];
    }
    Ok(Reading { share: reading.bytes as f64 / whole as f64, ..reading })
}

impl Scan {
    pub fn columns(&self) -> Vec<&str> {
        self.access.projected.iter().map(|column| &*column.name).collect()
    }
}
