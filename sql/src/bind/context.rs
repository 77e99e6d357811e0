//! What DataFusion's SQL planner may look up.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, SchemaRef};
use datafusion::catalog::TableFunctionArgs;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{Result, TableReference};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::{ContextProvider, ExprPlanner, RelationPlanner, TypePlanner};
use datafusion::logical_expr::{AggregateUDF, Expr, HigherOrderUDF, ScalarUDF, TableSource, WindowUDF};
use datafusion::sql::sqlparser::ast;
use tidegate_lake::scan::{IcebergTable, to_datafusion};
use tidegate_model::ErrorKind;

use super::calls::StandIn;
use super::hooks::Hooks;
use super::relations::Relations;
use super::sources::Sources;
use crate::Source;
use crate::system::System;

pub(super) struct Context<'a> {
    state: &'a SessionState,
    sources: Sources,
    planners: Vec<Arc<dyn ExprPlanner>>,
    relations: [Arc<dyn RelationPlanner>; 1],
}

impl<'a> Context<'a> {
    pub fn new(state: &'a SessionState, sources: Sources, constants: Vec<Expr>, system: &Arc<System>) -> Self {
        let mut planners: Vec<Arc<dyn ExprPlanner>> = vec![Arc::new(Hooks { constants, system: system.clone() })];
        planners.extend(state.expr_planners().iter().cloned());
        Self { state, sources, planners, relations: [Arc::new(Relations::new(system.clone()))] }
    }
}

impl ContextProvider for Context<'_> {
    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        let unknown = || Err(ErrorKind::UndefinedTable.error(format!("relation \"{name}\" does not exist")));
        Ok(provider_as_source(
            match self.sources.get(&name).cloned().unwrap_or_else(unknown).map_err(to_datafusion)? {
                // One for each mention, so that each is pruned by its own filters.
                Source::Iceberg(version) => Arc::new(IcebergTable::new(version).map_err(to_datafusion)?),
                Source::Masked(version, masks) => {
                    Arc::new(IcebergTable::masked(version, masks).map_err(to_datafusion)?)
                }
                Source::View(view) => view,
            },
        ))
    }

    fn get_table_function_source(&self, name: &str, args: Vec<Expr>) -> Result<Arc<dyn TableSource>> {
        let unknown = || to_datafusion(ErrorKind::UndefinedFunction.error(format!("function {name} does not exist")));
        let function = self.state.table_functions().get(name).ok_or_else(unknown)?;
        function.create_table_provider_with_args(TableFunctionArgs::new(&args, self.state)).map(provider_as_source)
    }

    fn create_cte_work_table(&self, name: &str, schema: SchemaRef) -> Result<Arc<dyn TableSource>> {
        Ok(provider_as_source(Arc::new(CteWorkTable::new(name, schema))))
    }

    fn get_expr_planners(&self) -> &[Arc<dyn ExprPlanner>] {
        &self.planners
    }

    fn get_relation_planners(&self) -> &[Arc<dyn RelationPlanner>] {
        &self.relations
    }

    fn get_type_planner(&self) -> Option<Arc<dyn TypePlanner>> {
        Some(Arc::new(PostgresTypes))
    }

    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        let is_scalar =
            name != "unnest" && self.get_aggregate_meta(name).is_none() && self.get_window_meta(name).is_none();
        is_scalar.then(|| StandIn::named(name, self.state.scalar_functions().get(name).cloned()))
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.state.aggregate_functions().get(name).cloned()
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.state.window_functions().get(name).cloned()
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn options(&self) -> &ConfigOptions {
        self.state.config_options()
    }

    fn udf_names(&self) -> Vec<String> {
        self.state.scalar_functions().keys().cloned().collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        self.state.aggregate_functions().keys().cloned().collect()
    }

    fn udwf_names(&self) -> Vec<String> {
        self.state.window_functions().keys().cloned().collect()
    }
}

#[derive(Debug)]
struct PostgresTypes;

impl TypePlanner for PostgresTypes {
    fn plan_type_field(&self, sql_type: &ast::DataType) -> Result<Option<FieldRef>> {
        Ok(Some(Arc::new(Field::new("", super::types::data_type(sql_type).map_err(to_datafusion)?, true))))
    }
}
