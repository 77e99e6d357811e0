//! MERGE, and UPDATE … FROM as one.
//!
//! PostgreSQL fails when a target row would be *changed* twice. Spark fails when it is *matched* twice, and Trino when
//! the same clause, or none, is chosen twice. So only pairs that lead to a change are allowed to match, and Trino gets
//! a check of its own for a row that two different clauses would change.

use arrow::datatypes::DataType;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator};
use tidegate_config::EngineKind;
use tidegate_model::ErrorKind;
use tidegate_sql::{Changes, Clause, Effect, NewValues, columns_read};

use super::super::expression::{Scope, has_subquery};
use super::super::relation::Selection;
use super::super::{Generator, Sql, inexpressible, list};
use super::{Target, reads, scope_of};
use crate::Declined;

const HIT_TWICE: &str = "MERGE command cannot affect row a second time";

struct Source {
    from: String,
    alias: String,
    scope: Scope,
}

impl Source {
    /// Keeps the alias, so that expressions over the source hold inside and outside alike.
    fn wrap(&mut self, extra_column: Option<String>, rest: &str) {
        let extra = extra_column.map(|column| format!(", {column}")).unwrap_or_default();
        self.from = format!("(SELECT *{extra} FROM {} {rest}) AS {}", self.from, self.alias);
    }
}

impl Generator<'_> {
    pub(super) fn merge(&mut self, target: &Target, changes: &Changes) -> Sql {
        let clauses = || changes.matched.iter().chain(&changes.unmatched);
        self.check_conditions(changes.condition.iter().chain(clauses().flat_map(|clause| &clause.condition)))?;
        let mut source = self.source(changes.source.as_deref())?;
        let both = target.scope.clone().beside(source.scope.clone());
        let pairs = self.conjunction(changes.condition.iter(), &both)?;
        let (on_match, on_miss) =
            (self.choice(&changes.matched, &both)?, self.choice(&changes.unmatched, &source.scope)?);

        let always_acts = changes.matched.last().is_some_and(|last| last.condition.is_none())
            && changes.matched.iter().all(Clause::acts);
        // The CASE keeps the engine from testing the clauses on rows that are not paired.
        let on = match always_acts {
            true => pairs.clone(),
            false => format!("{pairs} AND (CASE WHEN {pairs} THEN {on_match} ELSE 0 END) > 0"),
        };
        if self.dialect.kind() == EngineKind::Trino && changes.matched.iter().filter(|clause| clause.acts()).count() > 1
        {
            let check = self.one_clause_for_each_row(target, changes, &source, &on, &on_match)?;
            source.wrap(None, &format!("WHERE {check}"));
        }
        let mut is_new = String::new();
        if !always_acts && changes.unmatched.iter().any(Clause::acts) {
            // A source row whose pairs all lead to nothing no longer matches, and yet must not be inserted.
            let is_paired = self.name('c');
            source.wrap(Some(format!("EXISTS (SELECT 1 FROM {} WHERE {pairs}) AS {is_paired}", target.from)), "");
            is_new = format!("NOT {}.{is_paired}", source.alias);
        }

        let mut sql = format!("MERGE INTO {} USING {} ON {on}", target.from, source.from);
        // Even an unconditional DELETE gets a condition, without which Spark would not count its matches.
        for (number, clause) in (1..).zip(&changes.matched) {
            let action = match &clause.effect {
                Effect::Update(values) => format!("UPDATE SET {}", self.set_list(target, values, &both)?),
                Effect::Delete => "DELETE".into(),
                _ => continue,
            };
            sql += &format!(" WHEN MATCHED AND {on_match} = {number} THEN {action}");
        }
        let on_miss =
            if is_new.is_empty() { on_miss } else { format!("(CASE WHEN {is_new} THEN {on_miss} ELSE 0 END)") };
        for (number, clause) in (1..).zip(&changes.unmatched) {
            if let Effect::Insert(values) = &clause.effect {
                let (columns, values): (Vec<_>, Vec<_>) =
                    self.new_values(target.version, values, &source.scope)?.into_iter().unzip();
                let action = format!("INSERT ({}) VALUES ({})", list(columns), list(values));
                sql += &format!(" WHEN NOT MATCHED AND {on_miss} = {number} THEN {action}");
            }
        }
        Ok(sql)
    }

    /// Where a row has several partners PostgreSQL takes any one. So does this, if they are paired by equal keys.
    pub(super) fn update_from(&mut self, target: &Target, changes: &Changes, values: &NewValues) -> Sql {
        let mut source = self.source(changes.source.as_deref())?;
        let conjuncts = changes.condition.iter().flat_map(split_conjunction);
        let (pairing, own): (Vec<_>, Vec<_>) = conjuncts.partition(|part| reads(part, changes.target.schema()));
        self.check_conditions(pairing.iter().copied())?;
        let own = self.conjunction(own, &source.scope)?;
        source.wrap(None, &format!("WHERE {own}"));

        let reads_source = |part: &Expr| changes.source.iter().any(|source| reads(part, source.schema()));
        let key = |part: &'_ Expr| match part {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Eq | Operator::IsNotDistinctFrom, right }) => {
                let is_key =
                    |(own, other): &(&Expr, &Expr)| !reads(own, changes.target.schema()) && !reads_source(other);
                [(&**left, &**right), (&**right, &**left)].into_iter().find(is_key).map(|(own, _)| own.clone())
            }
            _ => None,
        };
        let keys: Option<Vec<_>> = pairing.iter().copied().filter(|part| reads_source(part)).map(key).collect();
        match keys {
            None => {}
            Some(keys) if keys.is_empty() => source.wrap(None, "LIMIT 1"),
            Some(keys) => {
                let keys = keys.iter().map(|key| self.sort_key(key, &source.scope)).collect::<Result<Vec<_>, _>>()?;
                let (keys, rank) = (list(keys.concat()), self.name('c'));
                source.wrap(Some(format!("row_number() OVER (PARTITION BY {keys} ORDER BY {keys}) AS {rank}")), "");
                source.wrap(None, &format!("WHERE {rank} = 1"));
            }
        }
        let both = target.scope.clone().beside(source.scope);
        let (on, set) = (self.conjunction(pairing, &both)?, self.set_list(target, values, &both)?);
        Ok(format!("MERGE INTO {} USING {} ON {on} WHEN MATCHED THEN UPDATE SET {set}", target.from, source.from))
    }

    fn source(&mut self, plan: Option<&LogicalPlan>) -> Result<Source, Declined> {
        let Some(plan) = plan else { return inexpressible("MERGE without a source") };
        let (input, mut selection) = (self.relation(plan)?, Selection::default());
        input.columns.into_iter().for_each(|column| self.select(&mut selection, column));
        let (relation, alias) = (self.derive(selection, &input.from), self.name('t'));
        let columns = relation.columns.into_iter().map(|column| Ok(format!("{alias}.{}", column?))).collect();
        let mut source = Source { from: relation.from, scope: scope_of(plan.schema(), columns), alias };
        source.wrap(None, "");
        Ok(source)
    }

    fn check_conditions<'e>(&self, mut conditions: impl Iterator<Item = &'e Expr>) -> Result<(), Declined> {
        if self.dialect.kind() == EngineKind::Spark && conditions.any(has_subquery) {
            return inexpressible("a subquery in a condition of MERGE, or in one on the target of UPDATE … FROM");
        }
        Ok(())
    }

    /// The number of the clause that applies, from 1. It is 0 if none does, or if that one does nothing.
    fn choice(&mut self, clauses: &[Clause<Expr, NewValues>], scope: &Scope) -> Sql {
        let (mut branches, mut otherwise) = (String::new(), 0);
        for (number, clause) in (1..).zip(clauses) {
            let number = if clause.acts() { number } else { 0 };
            match &clause.condition {
                Some(condition) => branches += &format!(" WHEN {} THEN {number}", self.condition(condition, scope)?),
                None => otherwise = number,
            }
        }
        Ok(if branches.is_empty() { otherwise.to_string() } else { format!("(CASE{branches} ELSE {otherwise} END)") })
    }

    /// True, or an error. Target rows that agree in every column that the conditions read have the same partners.
    fn one_clause_for_each_row(
        &self,
        target: &Target,
        changes: &Changes,
        source: &Source,
        on: &str,
        choice: &str,
    ) -> Sql {
        let conditions = changes.condition.iter().chain(changes.matched.iter().flat_map(|clause| &clause.condition));
        let read = conditions
            .flat_map(columns_read)
            .filter_map(|column| changes.target.schema().maybe_index_of_column(&column));
        let read: std::collections::BTreeSet<usize> = read.collect();
        let keys =
            list(read.into_iter().map(|position| target.columns[position].clone()).collect::<Result<Vec<_>, _>>()?);
        let groups = if keys.is_empty() { keys } else { format!(" GROUP BY {keys}") };
        let (target, source) = (&target.from, &source.from);
        let torn =
            format!("SELECT 1 FROM {target} JOIN {source} ON {on}{groups} HAVING min({choice}) <> max({choice})");
        let failure = self.dialect.raise(ErrorKind::Cardinality, HIT_TWICE, &DataType::Boolean)?;
        Ok(format!("CASE WHEN EXISTS ({torn}) THEN {failure} ELSE true END"))
    }
}
