//! A plan with slots for its tables and for the values that it filters by, so that the next query of its pattern is not
//! bound and optimised again.
//!
//! It is planned with parameters in the slots, so no value has shaped it. It is kept only if, filled in, it equals the plan
//! that the query got by the ordinary way.

mod pattern;

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::catalog::TableProvider;
use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, TableSource};
use tidegate_lake::scan::IcebergTable;

pub use pattern::Pattern;

use crate::bind::{Parameter, parameter_index};
use crate::plan::iceberg_table;
use crate::system::System;
use crate::{
    Command, Environment, Planner, QueryPlan, Recording, TableReference, Target, evaluate_constant, facts, parse_text,
};

#[derive(Debug)]
pub struct Template {
    analyzed: LogicalPlan,
    optimized: LogicalPlan,
    schema: SchemaRef,
    own_parameters: usize,
    slot_types: Vec<DataType>,
    references: Vec<TableReference>,
    mentions: Vec<Arc<Vacancy>>,
}

/// Stands for one mention of a table. The plan depends on nothing of the table but its columns.
#[derive(Debug)]
struct Vacancy {
    mention: usize,
    reference: usize,
    columns: SchemaRef,
}

impl TableSource for Vacancy {
    fn schema(&self) -> SchemaRef {
        self.columns.clone()
    }
}

/// Whether a quoted literal gets the type whatever it holds. A numeric's type depends on its digits.
fn is_read_alike(data_type: &DataType) -> bool {
    use DataType::*;
    data_type.is_integer()
        || matches!(data_type, Utf8 | Boolean | Date32 | Time64(_) | Timestamp(..) | FixedSizeBinary(16))
}

impl Planner {
    /// None unless a template gives the `fresh` plan of this query.
    pub async fn template(
        &self,
        pattern: &Pattern,
        parameters: &[ScalarValue],
        fresh: &QueryPlan,
        environment: &Environment<'_>,
    ) -> Option<Template> {
        let statement = crate::parse::only(&pattern.text).ok().filter(|_| fresh.is_repeatable(&pattern.text))?;
        let (Command::Query(query), values) = (statement.command(), pattern.values(parameters)?) else { return None };
        let (tables, system) = (Recording::new(environment.tables), environment.system.detached());
        let detached = Environment { tables: &tables, system: &system };
        let (own_parameters, own) = (pattern.own_parameters, parameters.get(..pattern.own_parameters)?);
        let with_slots = |types: &[Option<DataType>]| -> Vec<_> {
            let slots = types[own_parameters..].iter().cloned().map(Parameter::Unbound);
            own.iter().cloned().map(Parameter::Value).chain(slots).collect()
        };

        let declared = |value: &ScalarValue| Some(value.data_type()).filter(|own| *own != DataType::Utf8);
        let mut types: Vec<_> = own.iter().chain(&values).map(declared).collect();
        self.infer(query, Target::Client, &with_slots(&types), &mut types, &detached).await.ok()?;
        let slot_type = |(inferred, value): (&Option<DataType>, &ScalarValue)| {
            inferred.clone().filter(|inferred| declared(value).is_some() || is_read_alike(inferred))
        };
        let slot_types = types[own_parameters..].iter().zip(&values).map(slot_type).collect::<Option<_>>()?;
        let (analyzed, schema, _) = self.analyze(query, Target::Client, &with_slots(&types), &detached).await.ok()?;
        // A slot that the optimiser has dropped may have been taken for unlike another.
        let optimized = self
            .optimize(&analyzed, &system)
            .ok()
            .filter(|plan| plan.get_parameter_names().is_ok_and(|slots| slots.len() == values.len()))?;

        let (references, sources): (Vec<_>, Vec<_>) = tables.into_tables()?.into_iter().unzip();
        let (mut addresses, mut mentions) = (Vec::new(), Vec::new());
        let mut vacate = |scan: &TableScan| {
            let table = iceberg_table(scan)?;
            let address = std::ptr::from_ref(table).addr();
            let mention = addresses.iter().position(|known| *known == address).unwrap_or(addresses.len());
            if mention == addresses.len() {
                let name = &table.version.table.name;
                let reference = sources.iter().position(|(version, _)| version.table.name == *name)?;
                addresses.push(address);
                mentions.push(Arc::new(Vacancy { mention, reference, columns: table.schema() }));
            }
            Some(mentions[mention].clone() as _)
        };
        let [analyzed, optimized] = [&analyzed, &optimized].map(|plan| substitute(plan, &mut vacate, |_| None));
        let (analyzed, optimized) =
            analyzed.zip(optimized).filter(|_| references.iter().all(|it| it.as_of.is_none()))?;
        let template = Template { analyzed, optimized, schema, own_parameters, slot_types, references, mentions };
        let filled = template.fill(&values, environment).await?;
        ((&filled.analyzed, &filled.optimized, &filled.schema) == (&fresh.analyzed, &fresh.optimized, &fresh.schema))
            .then_some(template)
    }
}

impl Template {
    /// None if a table has other columns now, or anything fails. Planning afresh then says what is wrong.
    pub async fn fill(&self, values: &[ScalarValue], environment: &Environment<'_>) -> Option<QueryPlan> {
        let mut sources = Vec::new();
        for reference in &self.references {
            sources.push(environment.tables.resolve(reference).await.ok()?.into_table()?);
        }
        let open = |vacancy: &Arc<Vacancy>| {
            let (version, masks) = sources[vacancy.reference].clone();
            let table = match masks {
                Some(masks) => IcebergTable::masked(version, masks),
                None => IcebergTable::new(version),
            };
            Some(provider_as_source(Arc::new(table.ok().filter(|table| table.schema() == vacancy.columns)?)))
        };
        let tables = self.mentions.iter().map(open).collect::<Option<Vec<_>>>()?;
        let table = |scan: &TableScan| Some(tables.get(scan.source.downcast_ref::<Vacancy>()?.mention)?.clone());
        let values = self.typed(values, environment.system)?;
        let literal = |expr: &Expr| {
            let Expr::Placeholder(slot) = expr else { return None };
            values.get(parameter_index(&slot.id)?.checked_sub(self.own_parameters)?).cloned()
        };
        let analyzed = substitute(&self.analyzed, table, literal)?;
        let optimized = substitute(&self.optimized, table, |expr| literal(expr).or_else(|| folded(expr)))?;
        let scans = facts::scans(&analyzed, &optimized, environment.system.session.transaction_start).await.ok()?;
        Some(QueryPlan { analyzed, optimized, schema: self.schema.clone(), scans, is_about_system: false })
    }

    fn typed(&self, values: &[ScalarValue], system: &System) -> Option<Vec<ScalarValue>> {
        let typed = |(value, data_type): (&ScalarValue, &DataType)| match value {
            _ if value.data_type() == *data_type => Some(value.clone()),
            ScalarValue::Utf8(Some(text)) => parse_text(text, data_type, &system.session.style).ok(),
            _ => None,
        };
        values.iter().zip(&self.slot_types).map(typed).collect()
    }
}

/// What the optimiser makes of a cast or a call that a slot has left constant.
fn folded(expr: &Expr) -> Option<ScalarValue> {
    match expr {
        Expr::Cast(cast) => cast.expr.as_literal()?.cast_to(cast.field.data_type()).ok(),
        Expr::ScalarFunction(call) if call.args.iter().all(|own| own.as_literal().is_some()) => evaluate_constant(expr),
        _ => None,
    }
}

/// The plan with other tables, and with literals for some expressions. None if `table` has none for a scan.
fn substitute(
    plan: &LogicalPlan,
    mut table: impl FnMut(&TableScan) -> Option<Arc<dyn TableSource>>,
    literal: impl Fn(&Expr) -> Option<ScalarValue>,
) -> Option<LogicalPlan> {
    let mut is_whole = true;
    let settle = |expr: Expr| match literal(&expr) {
        Some(value) => Ok(Transformed::yes(Expr::Literal(value, None))),
        None => Ok(Transformed::no(expr)),
    };
    let plan = plan.clone().transform_up_with_subqueries(|mut node| {
        if let LogicalPlan::TableScan(scan) = &mut node {
            is_whole &= table(scan).map(|source| scan.source = source).is_some();
        }
        Ok(Transformed::yes(node.map_expressions(|root| root.transform_up(&settle))?.data))
    });
    Some(plan.ok().filter(|_| is_whole)?.data)
}
