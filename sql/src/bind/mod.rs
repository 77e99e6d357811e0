//! Binding a query with PostgreSQL's types and names.
//!
//! DataFusion's SQL planner types an expression as it builds it, and its only hook that sees the schema is the one for
//! binary operators. So [`syntax`] wraps each expression that needs our typing in a private operator, and [`hooks`]
//! unwraps it again, bottom up. The plan then has the right types from the start, in subqueries and unions too.

mod calls;
mod casts;
mod comparison_keys;
mod context;
mod hooks;
pub(crate) mod names;
mod operators;
mod output;
mod parameters;
mod recording;
mod relations;
mod sources;
pub(crate) mod syntax;
mod temporal;
pub(crate) mod types;
mod unify;
mod zones;

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::TableProvider;
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::planner::SqlToRel;
use datafusion::sql::sqlparser::ast;
use tidegate_lake::scan::to_datafusion;
use tidegate_lake::{AsOf, Masks, TableVersion};
use tidegate_model::{Error, ErrorKind, Result};

pub(crate) use casts::expose_casts;
pub(crate) use comparison_keys::use_comparison_keys;
pub use output::target_positions;
pub(crate) use output::{declared_types, project_output};
pub(crate) use parameters::{Parameter, infer_parameter_types, parameter_index};
pub use recording::{LakeTable, Recording};

use crate::system::System;
use crate::{Environment, Query, Target, to_error};

/// A table as a query names it.
#[derive(Debug, Clone, PartialEq)]
pub struct TableReference {
    pub name: Vec<String>,
    pub as_of: Option<AsOf>,
}

#[derive(Debug, Clone)]
pub enum Source {
    Iceberg(TableVersion),
    Masked(TableVersion, Masks),
    View(Arc<dyn TableProvider>),
}

/// The one way in which a query reaches a table.
#[async_trait]
pub trait Tables: Send + Sync {
    async fn resolve(&self, table: &TableReference) -> Result<Source>;
}

/// The columns that an expression can see, and its session. The rules for typing expressions are its methods.
#[derive(Clone, Copy)]
pub(crate) struct Scope<'a>(pub &'a DFSchema, pub &'a Arc<System>);

/// Carries one of our errors through DataFusion.
pub(crate) fn fail<T>(kind: ErrorKind, message: impl Into<String>) -> datafusion::common::Result<T> {
    Err(to_datafusion(kind.error(message)))
}

pub(crate) fn unsupported<T>(feature: impl std::fmt::Display) -> datafusion::common::Result<T> {
    Err(to_datafusion(Error::unsupported(feature)))
}

pub(crate) async fn bind(
    state: &SessionState,
    query: &Query,
    target: Target<'_>,
    parameters: &[Parameter],
    environment: &Environment<'_>,
) -> Result<LogicalPlan> {
    let mut query = query.0.clone();
    let rewritten = syntax::rewrite(&mut query, target, parameters, environment)?;
    let sources = sources::resolve(state, &mut query, &rewritten, environment).await?;
    let context = context::Context::new(state, sources, rewritten.constants, environment.system);
    SqlToRel::new(&context).sql_statement_to_plan(ast::Statement::Query(query)).map_err(to_error)
}
