//! UPDATE and DELETE with a correlated scalar subquery, which Spark cannot plan in a write, but can in a query.
//!
//! So a query works out what happens to each distinct combination of the columns that matter, and a MERGE applies that
//! to the rows that hold it. Spark loads a table once for a statement, so both see the same snapshot.

use std::collections::BTreeSet;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::utils::split_conjunction;
use tidegate_sql::{Changes, Effect, NewValues, columns_read};

use super::super::expression::{check_groupable, has_subquery};
use super::super::{Generator, Sql, list};
use super::Target;

pub(super) fn has_correlated_scalar(expression: &Expr) -> bool {
    let is_one = |part: &Expr| Ok(matches!(part, Expr::ScalarSubquery(_)) && !columns_read(part).is_empty());
    expression.exists(is_one).unwrap_or(true)
}

pub(super) fn values_of(effect: &Effect<NewValues>) -> &[(usize, Expr)] {
    if let Effect::Update(values) | Effect::Insert(values) = effect { values } else { &[] }
}

impl Generator<'_> {
    pub(super) fn by_value(&mut self, target: &Target, changes: &Changes, effect: &Effect<NewValues>) -> Sql {
        let (queried, plain): (NewValues, NewValues) =
            values_of(effect).iter().cloned().partition(|(_, value)| has_subquery(value));
        let (schema, source) = (changes.target.schema(), self.name('t'));
        let read = changes.condition.iter().chain(queried.iter().map(|(_, value)| value)).flat_map(columns_read);
        let read: BTreeSet<usize> = read.filter_map(|column| schema.maybe_index_of_column(&column)).collect();

        // The conditions without a subquery are repeated, to prune the target's files.
        let conjuncts = changes.condition.iter().flat_map(split_conjunction);
        let mut on = self.conjunction(conjuncts.filter(|part| !has_subquery(part)), &target.scope)?;
        let (mut keys, mut items) = (Vec::new(), Vec::new());
        for field in read.into_iter().map(|position| schema.field(position)) {
            check_groupable(field.data_type())?;
            let (key, name) =
                (format!("{}.{}", target.qualifier, self.dialect.identifier(field.name())?), self.name('c'));
            on += &format!(" AND {key} <=> {source}.{name}");
            items.push(format!("{key} AS {name}"));
            keys.push(key);
        }
        if keys.is_empty() {
            // The subquery is correlated only within itself.
            keys.push("1".into());
            items.push(format!("1 AS {}", self.name('c')));
        }
        let mut set = self.new_values(target.version, &plain, &target.scope)?;
        for (column, value) in self.new_values(target.version, &queried, &target.scope)? {
            let name = self.name('c');
            items.push(format!("{value} AS {name}"));
            set.push((column, format!("{source}.{name}")));
        }
        let action = match effect {
            Effect::Update(_) => {
                format!("UPDATE SET {}", list(set.iter().map(|(to, value)| format!("{to} = {value}"))))
            }
            _ => "DELETE".into(),
        };
        let Target { from, qualifier, .. } = target;
        let condition = self.conjunction(changes.condition.iter(), &target.scope)?;
        let distinct = format!("(SELECT DISTINCT {} FROM {from}) AS {qualifier}", list(keys));
        let outcomes = format!("(SELECT {} FROM {distinct} WHERE {condition}) AS {source}", list(items));
        Ok(format!("MERGE INTO {from} USING {outcomes} ON {on} WHEN MATCHED THEN {action}"))
    }
}
