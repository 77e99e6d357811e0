//! Plan nodes as derived tables, one inside another.

use datafusion::common::DFSchemaRef;
use datafusion::logical_expr::{Distinct, DistinctOn, Expr, Limit, LogicalPlan, SortExpr, Union, Values};

use super::expression::{COERCE, Scope, check_groupable};
use super::{Generator, Operand, Sql, inexpressible, integer, list};
use crate::Declined;

/// WITH queries are written out at each use, which can multiply.
const MAX_NAMES: usize = 100_000;

pub(super) struct Relation {
    /// A FROM item.
    pub from: String,
    /// A name, or a typed NULL, for each column of the node. One that cannot be written declines the plan only if it is used.
    pub columns: Vec<Sql>,
    /// A derived table has no order, so sort keys travel outwards as extra columns, to each LIMIT and to the result.
    pub order: Vec<SortKey>,
}

#[derive(Clone)]
pub(super) struct SortKey {
    column: String,
    direction: &'static str,
}

/// A select list in the making.
#[derive(Default)]
pub(super) struct Selection {
    items: Vec<String>,
    columns: Vec<Sql>,
    order: Vec<SortKey>,
}

impl Selection {
    /// Starts with everything that the input has.
    pub fn of(input: &Relation) -> Self {
        Self { items: vec!["*".into()], columns: input.columns.clone(), order: input.order.clone() }
    }
}

impl Relation {
    pub fn all_columns(&self) -> Result<Vec<String>, Declined> {
        self.columns.iter().cloned().collect()
    }

    pub fn order_by(&self) -> String {
        let keys = list(self.order.iter().map(|key| format!("{} {}", key.column, key.direction)));
        if keys.is_empty() { keys } else { format!(" ORDER BY {keys}") }
    }
}

pub(super) fn direction(sort: &SortExpr) -> &'static str {
    match (sort.asc, sort.nulls_first) {
        (true, true) => "ASC NULLS FIRST",
        (true, false) => "ASC NULLS LAST",
        (false, true) => "DESC NULLS FIRST",
        (false, false) => "DESC NULLS LAST",
    }
}

impl Generator<'_> {
    pub(super) fn relation(&mut self, plan: &LogicalPlan) -> Result<Relation, Declined> {
        if self.names > MAX_NAMES {
            return inexpressible("a query of this size");
        }
        let relation = match plan {
            LogicalPlan::TableScan(scan) => self.scan(scan),
            LogicalPlan::SubqueryAlias(alias) => self.relation(&alias.input),
            LogicalPlan::Projection(projection) => self.projection(&projection.input, &projection.expr),
            LogicalPlan::Filter(filter) => self.filter(&filter.input, &filter.predicate),
            LogicalPlan::Sort(sort) => self.sort(&sort.input, &sort.expr, sort.fetch),
            LogicalPlan::Limit(limit) => self.limit(limit),
            LogicalPlan::Join(join) => self.join(join),
            LogicalPlan::Aggregate(aggregate) => self.aggregate(aggregate),
            LogicalPlan::Window(window) => self.window(window),
            LogicalPlan::Union(union) => self.union(union),
            LogicalPlan::Distinct(Distinct::All(input)) => self.distinct(input),
            LogicalPlan::Distinct(Distinct::On(distinct)) => self.distinct_on(distinct),
            LogicalPlan::Values(values) => self.values(values),
            LogicalPlan::EmptyRelation(empty) => Ok(self.nulls(&empty.schema, empty.produce_one_row)),
            LogicalPlan::Subquery(_) => inexpressible("LATERAL"),
            LogicalPlan::Unnest(_) => inexpressible("unnest"),
            LogicalPlan::RecursiveQuery(_) => inexpressible("WITH RECURSIVE"),
            _ => inexpressible("this kind of statement"),
        }?;
        if relation.columns.len() != plan.schema().fields().len() {
            return inexpressible("a step with implicit columns");
        }
        Ok(relation)
    }

    pub(super) fn input(&mut self, plan: &LogicalPlan) -> Result<(Relation, Scope), Declined> {
        let relation = self.relation(plan)?;
        let scope = Scope::new(plan.schema(), &relation);
        Ok((relation, scope))
    }

    /// Adds one of the node's columns.
    pub(super) fn select(&mut self, selection: &mut Selection, value: Sql) {
        let column = value.map(|value| self.select_extra(selection, &value));
        selection.columns.push(column);
    }

    pub(super) fn select_extra(&mut self, selection: &mut Selection, value: &str) -> String {
        let name = self.name('c');
        selection.items.push(format!("{value} AS {name}"));
        name
    }

    /// `rest` is all that follows FROM.
    pub(super) fn derive(&mut self, mut selection: Selection, rest: &str) -> Relation {
        if selection.items.is_empty() {
            self.select_extra(&mut selection, "1");
        }
        let from = format!("(SELECT {} FROM {rest}) AS {}", list(&selection.items), self.name('t'));
        Relation { from, columns: selection.columns, order: selection.order }
    }

    /// A column keeps its name, so only computed ones need a derived table.
    fn projection(&mut self, input: &LogicalPlan, expressions: &[Expr]) -> Result<Relation, Declined> {
        let (input, scope) = self.input(input)?;
        let mut selection = Selection { columns: Vec::new(), ..Selection::of(&input) };
        for expression in expressions {
            let column = self.column_for(&mut selection, expression, &scope);
            selection.columns.push(column);
        }
        Ok(self.extend(selection, input.from))
    }

    fn column_for(&mut self, selection: &mut Selection, expression: &Expr, scope: &Scope) -> Sql {
        let value = self.value(expression, scope)?;
        Ok(if scope.has(&value) { value } else { self.select_extra(selection, &value) })
    }

    /// For a selection that starts with everything in `from`.
    fn extend(&mut self, selection: Selection, from: String) -> Relation {
        match selection.items.len() {
            1 => Relation { from, columns: selection.columns, order: selection.order },
            _ => self.derive(selection, &from),
        }
    }

    fn filter(&mut self, input: &LogicalPlan, predicate: &Expr) -> Result<Relation, Declined> {
        let (input, scope) = self.input(input)?;
        let predicate = self.condition(predicate, &scope)?;
        Ok(self.derive(Selection::of(&input), &format!("{} WHERE {predicate}", input.from)))
    }

    fn sort(&mut self, input: &LogicalPlan, keys: &[SortExpr], fetch: Option<usize>) -> Result<Relation, Declined> {
        let (input, scope) = self.input(input)?;
        let mut selection = Selection::of(&input);
        selection.order = self.select_keys(&mut selection, keys, &scope)?;
        let sorted = self.extend(selection, input.from);
        Ok(if fetch.is_some() { self.slice(&sorted, fetch, 0) } else { sorted })
    }

    fn select_keys(
        &mut self,
        selection: &mut Selection,
        keys: &[SortExpr],
        scope: &Scope,
    ) -> Result<Vec<SortKey>, Declined> {
        let mut order = Vec::new();
        for key in keys {
            for value in self.sort_key(&key.expr, scope)? {
                let column = if scope.has(&value) { value } else { self.select_extra(selection, &value) };
                order.push(SortKey { column, direction: direction(key) });
            }
        }
        Ok(order)
    }

    fn limit(&mut self, limit: &Limit) -> Result<Relation, Declined> {
        let count = |expression: Option<&Expr>| match expression.map(tidegate_sql::evaluate_constant) {
            None => Ok(None),
            Some(Some(value)) if value.is_null() => Ok(None),
            Some(value) => match value.as_ref().and_then(integer) {
                // Engines add the two, some as integers.
                Some(count @ 0..0x4000_0000) => Ok(Some(count as usize)),
                _ => inexpressible("this LIMIT or OFFSET"),
            },
        };
        let (fetch, skip) = (count(limit.fetch.as_deref())?, count(limit.skip.as_deref())?);
        let input = self.relation(&limit.input)?;
        Ok(self.slice(&input, fetch, skip.unwrap_or(0)))
    }

    fn slice(&mut self, input: &Relation, fetch: Option<usize>, skip: usize) -> Relation {
        let offset = if skip > 0 { format!(" OFFSET {skip}") } else { String::new() };
        let limit = fetch.map(|fetch| format!(" LIMIT {fetch}")).unwrap_or_default();
        let slice = if self.dialect.abilities().offset_before_limit { offset + &limit } else { limit + &offset };
        self.derive(Selection::of(input), &format!("{}{}{slice}", input.from, input.order_by()))
    }

    fn distinct(&mut self, plan: &LogicalPlan) -> Result<Relation, Declined> {
        plan.schema().fields().iter().try_for_each(|field| check_groupable(field.data_type()))?;
        let input = self.relation(plan)?;
        self.named(&format!("SELECT DISTINCT {} FROM {}", list(input.all_columns()?), input.from), input.columns.len())
    }

    fn distinct_on(&mut self, distinct: &DistinctOn) -> Result<Relation, Declined> {
        let Some(keys) = &distinct.sort_expr else { return inexpressible("DISTINCT ON without ORDER BY") };
        let (input, scope) = self.input(&distinct.input)?;
        let mut selection = Selection { columns: Vec::new(), ..Selection::of(&input) };
        for expression in &distinct.select_expr {
            let column = self.column_for(&mut selection, expression, &scope);
            selection.columns.push(column);
        }
        selection.order = self.select_keys(&mut selection, keys, &scope)?;
        let groups = distinct.on_expr.iter().map(|key| self.group_key(key, &scope));
        let (groups, order) = (list(groups.collect::<Result<Vec<_>, _>>()?), self.order_by(keys, &scope)?);
        let rank = self.select_extra(&mut selection, &format!("row_number() OVER (PARTITION BY {groups}{order})"));
        let ranked = self.derive(selection, &input.from);
        Ok(self.derive(Selection::of(&ranked), &format!("{} WHERE {rank} = 1", ranked.from)))
    }

    fn union(&mut self, union: &Union) -> Result<Relation, Declined> {
        let mut branches = Vec::new();
        for plan in &union.inputs {
            let input = self.relation(plan)?;
            let own = input.all_columns()?.into_iter().zip(plan.schema().fields());
            let row =
                self.row(own.map(|(name, field)| Operand::computed(name, field.data_type().clone())), &union.schema)?;
            branches.push(format!("SELECT {row} FROM {}", input.from));
        }
        self.named(&branches.join(" UNION ALL "), union.schema.fields().len())
    }

    fn values(&mut self, values: &Values) -> Result<Relation, Declined> {
        let mut rows = Vec::new();
        for row in &values.values {
            let row = self.operands(row, &Scope::default())?;
            // The first column keeps Trino from taking a lone struct for the row.
            rows.push(format!("(1, {})", self.row(row, &values.schema)?));
        }
        let mut relation = self.named(&format!("VALUES {}", list(rows)), values.schema.fields().len() + 1)?;
        let _first = relation.columns.remove(0);
        Ok(relation)
    }

    fn row(&self, values: impl IntoIterator<Item = Operand>, schema: &DFSchemaRef) -> Sql {
        let values = values.into_iter().zip(schema.fields());
        let values = values.map(|(value, field)| self.convert(value, field.data_type(), COERCE));
        Ok(list(values.collect::<Result<Vec<_>, _>>()?))
    }

    pub(super) fn named(&mut self, query: &str, columns: usize) -> Result<Relation, Declined> {
        let names: Vec<_> = (0..columns).map(|_| self.name('c')).collect();
        if names.is_empty() {
            return inexpressible("rows without columns");
        }
        let from = format!("({query}) AS {}({})", self.name('t'), list(&names));
        Ok(Relation { from, columns: names.into_iter().map(Ok).collect(), order: Vec::new() })
    }

    fn nulls(&mut self, schema: &DFSchemaRef, has_row: bool) -> Relation {
        let mut selection = Selection::default();
        for field in schema.fields() {
            let null = self.typed("NULL", field.data_type());
            self.select(&mut selection, null);
        }
        let rest = format!("(VALUES (1)) AS {}({}) WHERE {has_row}", self.name('t'), self.name('c'));
        self.derive(selection, &rest)
    }
}
