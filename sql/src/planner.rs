//! Planning a query: bind it, give it its output types, optimise it, and choose its files.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use chrono::{DateTime, Utc};
use datafusion::common::ScalarValue;
use datafusion::common::alias::AliasGenerator;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::execution::FunctionRegistry;
use datafusion::execution::SessionState;
use datafusion::execution::runtime_env::RuntimeEnv;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::optimizer::OptimizerConfig;
use tidegate_lake::scan::IcebergTable;
use tidegate_model::Result;

use crate::bind::{self, Parameter};
use crate::functions::routine::is_introspective;
use crate::system::{self, System};
use crate::{Query, QueryPlan, Tables, facts, session_state, subqueries, to_error, workarounds};

/// What a statement's meaning depends on, besides its text.
pub struct Environment<'a> {
    pub tables: &'a dyn Tables,
    pub system: &'a Arc<System>,
}

/// Where a query's rows go.
#[derive(Clone, Copy)]
pub enum Target<'a> {
    Client,
    /// Into these columns of a table, or into all. The plan then has all the table's columns, in its order.
    Table(&'a IcebergTable, &'a [String]),
}

#[derive(Debug)]
pub struct Planner {
    state: SessionState,
}

impl Default for Planner {
    fn default() -> Self {
        Self { state: session_state(Arc::new(RuntimeEnv::default())) }
    }
}

impl Planner {
    /// Parameters are planned as literals, so they prune files and reach the telemetry as literals do.
    pub async fn plan(
        &self,
        query: &Query,
        target: Target<'_>,
        parameters: &[ScalarValue],
        environment: &Environment<'_>,
    ) -> Result<QueryPlan> {
        let parameters: Vec<_> = parameters.iter().cloned().map(Parameter::Value).collect();
        let (analyzed, schema, reads_system) = self.analyze(query, target, &parameters, environment).await?;
        let mut optimized = self.optimize(&analyzed, environment.system)?;
        if reads_system {
            optimized = Box::pin(system::narrow_loads(optimized, &self.state)).await.map_err(to_error)?;
        }
        let scans = facts::scans(&analyzed, &optimized, environment.system.session.transaction_start).await?;
        let is_about_system = reads_system || (scans.is_empty() && calls_system(&analyzed));
        Ok(QueryPlan { analyzed, optimized, schema, scans, is_about_system })
    }

    /// The types of the parameters, inferred where `declared` has none, and of the result.
    pub async fn describe(
        &self,
        query: &Query,
        target: Target<'_>,
        declared: &[Option<DataType>],
        environment: &Environment<'_>,
    ) -> Result<(Vec<DataType>, SchemaRef)> {
        let mut types = declared.to_vec();
        let unbound: Vec<_> = types.iter().cloned().map(Parameter::Unbound).collect();
        self.infer(query, target, &unbound, &mut types, environment).await?;
        let types: Vec<_> = types.into_iter().map(|known| known.unwrap_or(DataType::Utf8)).collect();
        let unbound: Vec<_> = types.iter().cloned().map(Some).map(Parameter::Unbound).collect();
        Ok((types, self.analyze(query, target, &unbound, environment).await?.1))
    }

    /// Fills in the `types` that the query implies for its parameters.
    pub(crate) async fn infer(
        &self,
        query: &Query,
        target: Target<'_>,
        parameters: &[Parameter],
        types: &mut [Option<DataType>],
        environment: &Environment<'_>,
    ) -> Result<()> {
        if !types.contains(&None) {
            return Ok(());
        }
        let plan = bind::bind(&self.state, query, target, parameters, environment).await?;
        bind::infer_parameter_types(&plan, types).map_err(to_error)
    }

    pub(crate) fn optimize(&self, analyzed: &LogicalPlan, system: &System) -> Result<LogicalPlan> {
        let context = Optimizing { state: &self.state, aliases: Arc::default(), now: system.session.transaction_start };
        let protected = workarounds::apply(subqueries::without_subqueries(analyzed.clone())?).map_err(to_error)?;
        self.state.optimizer().optimize(protected, &context, |_, _| {}).map_err(to_error)
    }

    /// Also says whether the query reads a system table.
    pub(crate) async fn analyze(
        &self,
        query: &Query,
        target: Target<'_>,
        parameters: &[Parameter],
        environment: &Environment<'_>,
    ) -> Result<(LogicalPlan, SchemaRef, bool)> {
        let plan = bind::bind(&self.state, query, target, parameters, environment).await?;
        let reads_system = system::is_read_by(&plan);
        let declared = bind::declared_types(query, &plan, reads_system);
        let coerced = || {
            let plan = if reads_system { system::simplify(plan)? } else { plan };
            // The analyzer's own entry point would also refuse the subqueries that DataFusion cannot run as they are.
            let mut plan = subqueries::supply_sort_keys(plan)?;
            for rule in &self.state.analyzer().rules {
                plan = rule.analyze(plan, self.state.config_options())?;
            }
            bind::use_comparison_keys(bind::expose_casts(plan, environment.system)?)
        };
        let (plan, schema) = bind::project_output(coerced().map_err(to_error)?, target, &declared, environment.system)?;
        Ok((plan, schema, reads_system))
    }
}

fn calls_system(plan: &LogicalPlan) -> bool {
    let stop_at_one = |root: &Expr| {
        let is_found = root.exists(|part| Ok(is_introspective(part)))?;
        Ok(if is_found { TreeNodeRecursion::Stop } else { TreeNodeRecursion::Continue })
    };
    matches!(plan.apply_with_subqueries(|node| node.apply_expressions(stop_at_one)), Ok(TreeNodeRecursion::Stop))
}

/// What the optimiser needs for one statement, without the cost of cloning the session state.
struct Optimizing<'a> {
    state: &'a SessionState,
    aliases: Arc<AliasGenerator>,
    now: DateTime<Utc>,
}

impl OptimizerConfig for Optimizing<'_> {
    fn query_execution_start_time(&self) -> Option<DateTime<Utc>> {
        Some(self.now)
    }

    fn alias_generator(&self) -> &Arc<AliasGenerator> {
        &self.aliases
    }

    fn options(&self) -> Arc<ConfigOptions> {
        self.state.config_options().clone()
    }

    fn function_registry(&self) -> Option<&dyn FunctionRegistry> {
        Some(self.state)
    }
}
