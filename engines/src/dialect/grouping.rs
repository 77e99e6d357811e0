//! ROLLUP, CUBE and GROUPING SETS.
//!
//! The node's columns are its keys, an id, and its aggregates. The id has a bit for each key, the last key's the lowest,
//! which is set where the row's grouping set lacks that key.

use datafusion::logical_expr::{Expr, GroupingSet};

use super::expression::Scope;
use super::relation::{Relation, Selection};
use super::{Generator, inexpressible, list};
use crate::Declined;

const MAX_KEYS: usize = 12;

impl Generator<'_> {
    pub(super) fn grouping_sets(
        &mut self,
        grouping: &GroupingSet,
        values: &[String],
        input: Relation,
        scope: &Scope,
    ) -> Result<Relation, Declined> {
        let keys = grouping.distinct_expr();
        let Some(mut sets) = sets(grouping, &keys) else {
            return inexpressible("so many grouping sets, or one that is repeated");
        };
        let (mut selection, mut names, mut nulls) = (Selection::of(&input), Vec::new(), Vec::new());
        for key in &keys {
            let key = self.group_key(key, scope)?;
            names.push(self.select_extra(&mut selection, &key.sql));
            nulls.push(self.typed("NULL", &key.data_type)?);
        }
        let keyed = self.derive(selection, &input.from).from;

        let select = |keys: &[String], id: String| {
            let items = keys.iter().cloned().chain([format!("CAST({id} AS BIGINT)"), "count(*)".into()]);
            format!("SELECT {} FROM {keyed}", list(items.chain(values.iter().cloned())))
        };
        let mut branches = Vec::new();
        if sets.contains(&0) && (sets.len() == 1 || !self.dialect.abilities().empty_grouping_set) {
            sets.retain(|set| *set != 0);
            branches.push(select(&nulls, ((1 << keys.len()) - 1).to_string()));
        }
        if !sets.is_empty() {
            let members =
                |set: &usize| list(names.iter().enumerate().filter(|(at, _)| set >> at & 1 == 1).map(|key| key.1));
            let bits = names.iter().rev().enumerate().map(|(bit, name)| format!("grouping({name}) * {}", 1 << bit));
            let (id, sets) =
                (bits.collect::<Vec<_>>().join(" + "), sets.iter().map(|set| format!("({})", members(set))));
            branches.push(format!("{} GROUP BY GROUPING SETS ({})", select(&names, id), list(sets)));
        }
        // The count makes even a branch without keys or values an aggregate.
        let mut grouped = self.named(&branches.join(" UNION ALL "), keys.len() + 2 + values.len())?;
        let _count = grouped.columns.remove(keys.len() + 1);
        Ok(grouped)
    }
}

/// Each set as a bit for each of its keys, the first key's the lowest.
fn sets(grouping: &GroupingSet, keys: &[&Expr]) -> Option<Vec<usize>> {
    if keys.len() > MAX_KEYS {
        return None;
    }
    let bits = |set: &[Expr]| (0..keys.len()).filter(|at| set.contains(keys[*at])).map(|at| 1 << at).sum();
    let sets: Vec<usize> = match grouping {
        GroupingSet::Rollup(levels) => (0..=levels.len()).map(|depth| bits(&levels[..depth])).collect(),
        GroupingSet::Cube(sides) if sides.len() == keys.len() => (0..1 << keys.len()).collect(),
        GroupingSet::Cube(_) => return None,
        GroupingSet::GroupingSets(sets) => sets.iter().map(|set| bits(set)).collect(),
    };
    (1..sets.len()).all(|at| !sets[..at].contains(&sets[at])).then_some(sets)
}
