//! From the tables that a query mentions to what they stand for: the version to read, and its hidden columns.

use std::collections::HashMap;
use std::ops::ControlFlow;

use chrono::DateTime;
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::Expr;
use datafusion::sql::planner::{PlannerContext, SqlToRel};
use datafusion::sql::sqlparser::ast::{self, SelectItem, TableFactor, VisitMut, VisitorMut};
use tidegate_lake::AsOf;
use tidegate_lake::scan::LINEAGE_COLUMNS;
use tidegate_model::{ErrorKind, Result};

use super::context::Context;
use super::syntax::Rewritten;
use super::types::timestamptz;
use super::unify::cast;
use crate::statement::{identifier, name_parts};
use crate::time_travel::Clause;
use crate::{Source, TableReference, Tables, evaluate_constant, to_error};

/// The name under which DataFusion asks for a table.
pub(super) type Key = datafusion::common::TableReference;
/// A failure counts only if the planner asks for the name, which it does not for a WITH query's.
pub(super) type Sources = HashMap<Key, Result<Source>>;

pub(super) async fn resolve(
    state: &SessionState,
    query: &mut ast::Query,
    found: &Rewritten,
    tables: &dyn Tables,
) -> Result<Sources> {
    let (mut sources, mut with_lineage) = (Sources::new(), Vec::new());
    for (key, (name, clause)) in &found.tables {
        let as_of = clause.as_ref().map(|clause| evaluate(state, clause, found)).transpose()?.flatten();
        let mut source = tables.resolve(&TableReference { name: name.clone(), as_of }).await;
        if found.mentions_lineage
            && let Ok(Source::Iceberg(version)) = &mut source
            && let Some(extended) = version.with_lineage()
        {
            *version = extended;
            with_lineage.push(key.to_vec());
        }
        sources.insert(key.clone(), source);
    }
    if !with_lineage.is_empty() {
        let _ = query.visit(&mut HideLineage(with_lineage));
    }
    Ok(sources)
}

/// None while a parameter in the clause has no value: the statement is then described by the table's current schema.
fn evaluate(state: &SessionState, clause: &Clause, found: &Rewritten) -> Result<Option<AsOf>> {
    let (Clause::Time(written) | Clause::Version(written)) = clause;
    let (context, no_columns) = (Context::new(state, Sources::new(), found.constants.clone()), DFSchema::empty());
    let mut expr = SqlToRel::new(&context)
        .sql_to_expr(written.clone(), &no_columns, &mut PlannerContext::new())
        .map_err(to_error)?;
    if expr.exists(|node| Ok(matches!(node, Expr::Placeholder(_)))).map_err(to_error)? {
        return Ok(None);
    }
    if matches!(clause, Clause::Time(_)) {
        expr = cast(expr, &timestamptz(), &no_columns).map_err(to_error)?;
    }
    let as_of = match (clause, evaluate_constant(&expr)) {
        (Clause::Time(_), Some(ScalarValue::TimestampMicrosecond(Some(micros), _))) => {
            DateTime::from_timestamp_micros(micros).map(AsOf::Time)
        }
        (Clause::Version(_), Some(ScalarValue::Int32(Some(id)))) => Some(AsOf::Snapshot(id.into())),
        (Clause::Version(_), Some(ScalarValue::Int64(Some(id)))) => Some(AsOf::Snapshot(id)),
        (_, value) => {
            value.as_ref().and_then(|value| value.try_as_str().flatten()).map(|name| AsOf::Name(name.to_owned()))
        }
    };
    let invalid = || {
        ErrorKind::InvalidParameter
            .error("AS OF takes a constant: a timestamp, a snapshot id, or a branch or tag in quotes")
    };
    as_of.map(Some).ok_or_else(invalid)
}

/// Keeps the lineage columns of these tables out of `*`.
struct HideLineage(Vec<Vec<String>>);

impl VisitorMut for HideLineage {
    type Break = ();

    fn pre_visit_select(&mut self, select: &mut ast::Select) -> ControlFlow<()> {
        let mut visible_names = Vec::new();
        select.from.iter().for_each(|from| self.collect(from, &mut visible_names));
        for item in &mut select.projection {
            let options = match item {
                SelectItem::Wildcard(options) if !visible_names.is_empty() => options,
                SelectItem::QualifiedWildcard(ast::SelectItemQualifiedWildcardKind::ObjectName(table), options)
                    if name_parts(table).last().is_some_and(|name| visible_names.contains(name)) =>
                {
                    options
                }
                _ => continue,
            };
            options.opt_exclude =
                Some(ast::ExcludeSelectItem::Multiple(LINEAGE_COLUMNS.map(|name| ast::Ident::new(name).into()).into()));
        }
        ControlFlow::Continue(())
    }
}

impl HideLineage {
    fn collect(&self, from: &ast::TableWithJoins, visible_names: &mut Vec<String>) {
        for factor in [&from.relation].into_iter().chain(from.joins.iter().map(|join| &join.relation)) {
            match factor {
                TableFactor::Table { name, alias, .. } if self.0.contains(&name_parts(name)) => {
                    visible_names
                        .extend(alias.as_ref().map(|alias| identifier(&alias.name)).or(name_parts(name).pop()));
                }
                TableFactor::NestedJoin { table_with_joins, .. } => self.collect(table_with_joins, visible_names),
                _ => {}
            }
        }
    }
}
