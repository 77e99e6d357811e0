//! Statements that write, for the engines that have Iceberg connectors of their own.
//!
//! The target is never pinned to a snapshot: the engine reads its head, and its commit checks for conflicts. The
//! target's columns keep their real names, so every reference to them, or to a source beside them, is qualified.

mod append;
mod by_value;
mod merge;

use arrow::datatypes::FieldRef;
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::split_conjunction;
use iceberg::spec::{FormatVersion, NestedField};
use tidegate_config::EngineKind;
use tidegate_lake::TableVersion;
use tidegate_lake::types::query_type;
use tidegate_model::ErrorKind;
use tidegate_sql::{Action, Changes, Clause, Effect, NewValues, Verb, WritePlan, columns_read};

use super::expression::{Scope, unaliased};
use super::relation::Relation;
use super::{Generator, Sql, inexpressible, list};
use crate::Declined;
use by_value::{has_correlated_scalar, values_of};

/// The table that a statement changes.
struct Target<'a> {
    version: &'a TableVersion,
    /// Its name, with an alias where the engine takes one.
    from: String,
    qualifier: String,
    columns: Vec<Sql>,
    scope: Scope,
}

impl Generator<'_> {
    pub(super) fn write(&mut self, write: &WritePlan) -> Sql {
        let name = self.dialect.target(&write.target)?;
        let Action::Change(changes) = &write.action else { return self.append(write, &name) };
        if self.dialect.kind() == EngineKind::Trino
            && write.target.table.metadata().format_version() == FormatVersion::V1
        {
            return Err(Declined("cannot change rows in a table of format version 1".into()));
        }
        if !changes.matched.iter().chain(&changes.unmatched).any(Clause::acts) {
            return Ok(format!("DELETE FROM {name} WHERE false"));
        }
        let only_effect = match &changes.matched[..] {
            [only] if changes.verb != Verb::Merge => Some(&only.effect),
            _ => None,
        };
        let is_merge = match only_effect {
            Some(Effect::Update(_)) => changes.source.is_some(),
            Some(_) => false,
            None => true,
        };
        // Only in MERGE does Trino take an alias.
        let alias = (is_merge || self.dialect.kind() != EngineKind::Trino).then(|| self.name('t'));
        let target = self.target(write, changes, name, alias)?;
        let values = changes.matched.iter().chain(&changes.unmatched).flat_map(|clause| values_of(&clause.effect));
        let is_beyond_spark = self.dialect.kind() == EngineKind::Spark
            && changes.condition.iter().chain(values.map(|(_, value)| value)).any(has_correlated_scalar);
        match only_effect {
            Some(effect) if is_beyond_spark && changes.source.is_none() => self.by_value(&target, changes, effect),
            _ if is_beyond_spark => inexpressible("a correlated scalar subquery in a write that joins another table"),
            Some(Effect::Update(values)) if is_merge => self.update_from(&target, changes, values),
            Some(Effect::Update(values)) => {
                let set = self.set_list(&target, values, &target.scope)?;
                let condition = self.conjunction(changes.condition.iter(), &target.scope)?;
                Ok(format!("UPDATE {} SET {set} WHERE {condition}", target.from))
            }
            Some(_) => self.delete(&target, changes),
            None => self.merge(&target, changes),
        }
    }

    fn target<'a>(
        &mut self,
        write: &'a WritePlan,
        changes: &Changes,
        name: String,
        alias: Option<String>,
    ) -> Result<Target<'a>, Declined> {
        // What the engine cannot read rightly, it cannot change rightly.
        let readable = self.relation(&changes.target)?.columns;
        let (schema, qualifier) = (changes.target.schema(), alias.as_ref().unwrap_or(&name));
        let column = |(field, readable): (&FieldRef, Sql)| {
            let reference = format!("{qualifier}.{}", self.dialect.identifier(field.name())?);
            readable.and(self.dialect.column(&reference, field.data_type()))
        };
        let columns: Vec<Sql> = schema.fields().iter().zip(readable).map(column).collect();
        let from = alias.as_ref().map_or(name.clone(), |alias| format!("{name} AS {alias}"));
        Ok(Target {
            version: &write.target,
            from,
            qualifier: qualifier.clone(),
            scope: scope_of(schema, columns.clone()),
            columns,
        })
    }

    fn delete(&mut self, target: &Target, changes: &Changes) -> Sql {
        let conjuncts = changes.condition.iter().flat_map(split_conjunction);
        let Some(source) = &changes.source else {
            // When Trino drops whole files, its count is their rows less those of the delete files that go with them,
            // which may be stale. It cannot drop files under a condition that it does not understand.
            let miscounts = self.dialect.kind() == EngineKind::Trino && may_have_deletes(target.version);
            let row_by_row = if miscounts && changes.verb == Verb::Delete { " AND random() < 2" } else { "" };
            let condition = self.conjunction(conjuncts, &target.scope)?;
            return Ok(format!("DELETE FROM {} WHERE {condition}{row_by_row}", target.from));
        };
        // Outside the subquery, the target's own conditions prune its files.
        let (joining, own): (Vec<_>, Vec<_>) = conjuncts.partition(|part| reads(part, source.schema()));
        let (partners, scope) = self.input(source)?;
        let own = self.conjunction(own, &target.scope)?;
        let joining = self.conjunction(joining, &target.scope.clone().beside(scope))?;
        Ok(format!(
            "DELETE FROM {} WHERE {own} AND EXISTS (SELECT 1 FROM {} WHERE {joining})",
            target.from, partners.from
        ))
    }

    fn conjunction<'e>(&mut self, parts: impl IntoIterator<Item = &'e Expr>, scope: &Scope) -> Sql {
        let parts = parts.into_iter().map(|part| self.condition(part, scope)).collect::<Result<Vec<_>, _>>()?;
        Ok(if parts.is_empty() { "true".into() } else { parts.join(" AND ") })
    }

    fn set_list(&mut self, target: &Target, values: &NewValues, scope: &Scope) -> Sql {
        let pairs = self.new_values(target.version, values, scope)?;
        Ok(list(pairs.into_iter().map(|(column, value)| format!("{column} = {value}"))))
    }

    /// The columns' names, and their values.
    fn new_values(
        &mut self,
        table: &TableVersion,
        values: &NewValues,
        scope: &Scope,
    ) -> Result<Vec<(String, String)>, Declined> {
        let pair = |(position, value): &(usize, Expr)| {
            let Some(column) = table.schema.as_struct().fields().get(*position) else {
                return inexpressible("a value for a hidden column");
            };
            let value = match is_null(value) && !column.required {
                // Needs no name for the column's type.
                true => "NULL".to_owned(),
                false => {
                    let (sql, data_type) = (self.value(value, scope)?, scope.type_of(value)?);
                    self.dialect.stored(&self.present(sql, column)?, &data_type)?
                }
            };
            Ok((self.dialect.identifier(&column.name)?, value))
        };
        values.iter().map(pair).collect()
    }

    /// Engines check required columns in their own ways: some when there is no row to write, and some never.
    fn present(&self, value: String, column: &NestedField) -> Sql {
        match column.field_type.as_primitive_type() {
            Some(primitive) if column.required => {
                let message = format!("null value in column \"{}\" violates not-null constraint", column.name);
                Ok(format!(
                    "coalesce({value}, {})",
                    self.dialect.raise(ErrorKind::NotNull, &message, &query_type(primitive))?
                ))
            }
            _ => Ok(value),
        }
    }
}

fn may_have_deletes(table: &TableVersion) -> bool {
    let total = table.snapshot.as_ref().map(|own| own.summary().additional_properties.get("total-delete-files"));
    total.is_some_and(|total| total.is_none_or(|total| total != "0"))
}

fn scope_of(schema: &DFSchemaRef, columns: Vec<Sql>) -> Scope {
    Scope::new(schema, &Relation { from: String::new(), columns, order: Vec::new() })
}

fn reads(expression: &Expr, schema: &DFSchema) -> bool {
    columns_read(expression).iter().any(|column| schema.has_column(column))
}

fn is_null(expression: &Expr) -> bool {
    matches!(unaliased(expression), Expr::Literal(value, _) if value.is_null())
}
