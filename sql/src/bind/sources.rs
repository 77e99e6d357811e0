//! From the tables that a query mentions to what they stand for: the version to read, and its hidden columns.

use std::collections::HashMap;
use std::ops::ControlFlow;
use std::sync::Arc;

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

use super::Scope;
use super::context::Context;
use super::syntax::Rewritten;
use super::types::timestamptz;
use crate::statement::{identifier, name_parts};
use crate::system::{HIDDEN_COLUMNS, System, SystemTable};
use crate::time_travel::Clause;
use crate::{Environment, Source, TableReference, evaluate_constant, to_error};

/// The name under which DataFusion asks for a table.
pub(super) type Key = datafusion::common::TableReference;
/// A failure counts only if the planner asks for the name, which it does not for a WITH query's.
pub(super) type Sources = HashMap<Key, Result<Source>>;

pub(super) async fn resolve(
    state: &SessionState,
    query: &mut ast::Query,
    found: &Rewritten,
    environment: &Environment<'_>,
) -> Result<Sources> {
    let (mut sources, mut with_lineage, mut with_hidden) = (Sources::new(), Vec::new(), Vec::new());
    for (key, (name, clause)) in &found.tables {
        if let (Some(table), None) = (SystemTable::named(name, environment.system, found.mentions_hidden), clause) {
            with_hidden.extend(found.mentions_hidden.then(|| key.to_vec()));
            sources.insert(key.clone(), Ok(Source::View(Arc::new(table))));
            continue;
        }
        let as_of =
            clause.as_ref().map(|clause| evaluate(state, clause, found, environment.system)).transpose()?.flatten();
        let mut source = environment.tables.resolve(&TableReference { name: name.clone(), as_of }).await;
        if found.mentions_lineage
            && let Ok(Source::Iceberg(version) | Source::Masked(version, _)) = &mut source
            && let Some(extended) = version.with_lineage()
        {
            *version = extended;
            with_lineage.push(key.to_vec());
        }
        sources.insert(key.clone(), source);
    }
    for mut hide in [Hide(with_lineage, &LINEAGE_COLUMNS), Hide(with_hidden, &HIDDEN_COLUMNS)] {
        if !hide.0.is_empty() {
            let _ = query.visit(&mut hide);
        }
    }
    Ok(sources)
}

/// None while a parameter in the clause has no value: the statement is then described by the table's current schema.
fn evaluate(state: &SessionState, clause: &Clause, found: &Rewritten, system: &Arc<System>) -> Result<Option<AsOf>> {
    let (Clause::Time(written) | Clause::Version(written)) = clause;
    let (context, no_columns) =
        (Context::new(state, Sources::new(), found.constants.clone(), system), DFSchema::empty());
    let mut expr = SqlToRel::new(&context)
        .sql_to_expr(written.clone(), &no_columns, &mut PlannerContext::new())
        .map_err(to_error)?;
    if expr.exists(|node| Ok(matches!(node, Expr::Placeholder(_)))).map_err(to_error)? {
        return Ok(None);
    }
    if matches!(clause, Clause::Time(_)) {
        expr = Scope(&no_columns, system).cast(expr, &timestamptz()).map_err(to_error)?;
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

/// Keeps these columns of these tables out of `*`.
struct Hide(Vec<Vec<String>>, &'static [&'static str]);

impl VisitorMut for Hide {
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
            options.opt_exclude = Some(ast::ExcludeSelectItem::Multiple(
                self.1.iter().map(|name| ast::Ident::new(*name).into()).collect(),
            ));
        }
        ControlFlow::Continue(())
    }
}

impl Hide {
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
