//! All that routing may know of a statement, as plain data.

use std::sync::Arc;

use datafusion::catalog::MemTable;
use datafusion::catalog::streaming::StreamingTable;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::logical_expr::LogicalPlan;
use schemars::JsonSchema;
use serde::Serialize;
use tidegate_config::{Dialect, Principal, Proof, Protocol};
use tidegate_model::{Assessment, Health, ScanSize, Shape, StatementKind, TableAccess};
use tidegate_sql::QueryPlan;
use tidegate_state::QueryRecord;

use crate::session::{Identity, Settings};

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub(crate) struct Facts {
    #[serde(skip)]
    pub client: Client,
    pub statement: StatementKind,
    #[serde(skip)]
    pub dialect: Dialect,
    #[serde(skip)]
    pub fingerprint: u64,
    /// None if the statement has no plan. The estimate then says nothing.
    pub shape: Option<Shape>,
    pub estimate: ScanSize,
    pub tables: Vec<TableEstimate>,
    /// The tables that it changes.
    pub targets: Vec<String>,
    /// Whether tidegate must run it itself.
    #[serde(skip)]
    pub is_internal: bool,
}

/// Who is asking, and what their session has chosen.
#[derive(Debug, Clone)]
pub(crate) struct Client {
    pub principal: Principal,
    pub application: String,
    pub protocol: Protocol,
    pub group: Option<String>,
    pub engine: Option<String>,
}

#[derive(Debug, Clone, Serialize, JsonSchema)]
pub(crate) struct TableEstimate {
    pub table: String,
    #[serde(flatten)]
    pub scanned: ScanSize,
    /// Only if a rule or an engine asks for it.
    #[serde(flatten)]
    pub assessment: Option<Arc<Assessment>>,
}

impl Client {
    pub fn of(identity: &Identity, settings: &Settings) -> Self {
        Self {
            principal: identity.principal.clone(),
            application: settings.application().to_owned(),
            protocol: identity.protocol,
            group: settings.group().map(str::to_owned),
            engine: settings.engine().map(str::to_owned),
        }
    }
}

impl TableEstimate {
    pub fn of(access: &TableAccess) -> Self {
        Self { table: access.table.clone(), scanned: access.scanned, assessment: None }
    }

    pub fn health(&self) -> Option<Health> {
        self.assessment.as_ref().map(|assessment| assessment.health)
    }
}

impl Facts {
    /// None for a statement that failed before it was routed. A native statement's dialect is left to the caller.
    pub fn recorded(record: &QueryRecord) -> Option<Self> {
        let routing = &record.routing;
        let mut tables: Vec<_> = record.tables.iter().map(TableEstimate::of).collect();
        for (table, health) in tables.iter_mut().zip(&routing.health) {
            table.assessment = health.map(|health| Arc::new(Assessment { health, ..Assessment::of(Vec::new()) }));
        }
        Some(Self {
            client: Client {
                principal: Principal { name: record.user.clone(), proof: Proof::Operator },
                application: record.application.clone(),
                protocol: Protocol::named(&record.protocol)?,
                group: routing.session_group.clone(),
                engine: routing.session_engine.clone(),
            },
            statement: routing.statement?,
            dialect: Dialect::Postgres,
            fingerprint: u64::from_str_radix(&record.fingerprint, 16).ok()?,
            shape: routing.shape,
            estimate: record.scanned(),
            tables,
            targets: routing.targets.clone(),
            is_internal: routing.is_internal,
        })
    }

    pub fn is_write(&self) -> bool {
        self.statement != StatementKind::Select
    }

    /// Whether it only looks at tidegate itself, which must stay possible when every slot is taken.
    pub fn is_introspection(&self) -> bool {
        self.is_internal && !self.is_write() && self.tables.is_empty()
    }
}

pub(crate) fn shape_of(plan: &QueryPlan) -> Shape {
    let has = |test: fn(&LogicalPlan) -> bool| any_node(&plan.optimized, test);
    if has(|node| matches!(node, LogicalPlan::Join(_))) {
        Shape::Join
    } else if has(|node| matches!(node, LogicalPlan::Aggregate(_) | LogicalPlan::Distinct(_) | LogicalPlan::Window(_)))
    {
        Shape::Aggregate
    } else if has(
        |node| matches!(node, LogicalPlan::TableScan(scan) if scan.filters.is_empty() && scan.fetch.is_none()),
    ) && !plan.scans.is_empty()
    {
        Shape::FullScan
    } else {
        Shape::Lookup
    }
}

pub(crate) fn reads_view(plan: &QueryPlan) -> bool {
    plan.is_about_system
        || any_node(&plan.analyzed, |node| {
            matches!(node, LogicalPlan::TableScan(scan) if datafusion::datasource::source_as_provider(&scan.source)
            .is_ok_and(|table| table.is::<MemTable>() || table.is::<StreamingTable>()))
        })
}

fn any_node(plan: &LogicalPlan, test: fn(&LogicalPlan) -> bool) -> bool {
    let stop_at_it =
        |node: &LogicalPlan| Ok(if test(node) { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue });
    matches!(plan.apply_with_subqueries(stop_at_it), Ok(TreeNodeRecursion::Stop))
}
