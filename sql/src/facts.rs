//! What a plan does with each table: the files that it needs, and the columns that it filters, joins and groups on.

use std::collections::BTreeSet;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use datafusion::catalog::TableProvider;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source_as_provider;
use datafusion::logical_expr::{Expr, JoinType, LogicalPlan, TableScan};
use tidegate_lake::scan::{FileSet, IcebergTable, to_predicate};
use tidegate_lake::{TableVersion, values};
use tidegate_model::{
    Column, Comparison, Condition, Filter, FilterOperator, Predicate, Result, TableAccess, Test, Value,
};

use crate::plan::iceberg_table;
use crate::{Scan, to_error};

const MAX_LITERALS: usize = 16;
const MAX_LITERAL_CHARS: usize = 128;

/// One mention of a table. A WITH query that is used twice scans its one mention twice.
struct Mention {
    table: Arc<IcebergTable>,
    filters_by_scan: Vec<Vec<Expr>>,
    columns: BTreeSet<usize>,
    join_keys: BTreeSet<usize>,
    reached_keys: BTreeSet<usize>,
    grouping_keys: BTreeSet<usize>,
}

/// The optimiser has pushed filters down to the scans, through aliases, WITH queries, subqueries and joins.
pub(crate) async fn scans(analyzed: &LogicalPlan, optimized: &LogicalPlan, now: DateTime<Utc>) -> Result<Vec<Scan>> {
    let mut mentions: Vec<Mention> = Vec::new();
    visit(analyzed, |node| {
        if let LogicalPlan::TableScan(scan) = node
            && find(&mut mentions, scan).is_none()
            && let Some(table) = source_as_provider(&scan.source).ok().and_then(as_iceberg)
        {
            let (columns, join_keys, reached_keys, grouping_keys) = Default::default();
            mentions.push(Mention {
                table,
                filters_by_scan: Vec::new(),
                columns,
                join_keys,
                reached_keys,
                grouping_keys,
            });
        }
    })?;
    visit(optimized, |node| match node {
        LogicalPlan::TableScan(scan) => {
            if let Some(mention) = find(&mut mentions, scan) {
                mention.filters_by_scan.push(scan.filters.clone());
                mention.columns.extend(
                    scan.projection.clone().unwrap_or_else(|| (0..scan.source.schema().fields().len()).collect()),
                );
            }
        }
        LogicalPlan::Join(join) => {
            use JoinType::*;
            let reaches_left = matches!(join.join_type, Inner | Right | LeftSemi | RightSemi | RightAnti);
            let reaches_right = matches!(join.join_type, Inner | Left | LeftSemi | RightSemi | LeftAnti);
            let reached = [reaches_left && is_filtered(&join.right), reaches_right && is_filtered(&join.left)];
            let keys = join
                .on
                .iter()
                .flat_map(|(left, right)| [(left, &join.left), (right, &join.right)].into_iter().zip(reached));
            for ((key, side), is_reached) in keys {
                trace(key, side, &mut |scan, column| {
                    if let Some(mention) = find(&mut mentions, scan) {
                        mention.join_keys.insert(column);
                        mention.reached_keys.extend(is_reached.then_some(column));
                    }
                });
            }
        }
        LogicalPlan::Aggregate(aggregate) => {
            for key in &aggregate.group_expr {
                trace(key, &aggregate.input, &mut |scan, column| {
                    find(&mut mentions, scan).into_iter().for_each(|mention| mention.grouping_keys.extend([column]));
                });
            }
        }
        _ => {}
    })?;
    let mut scans = Vec::new();
    for mention in mentions {
        scans.push(mention.into_scan(now).await?);
    }
    Ok(scans)
}

fn is_filtered(plan: &LogicalPlan) -> bool {
    matches!(plan, LogicalPlan::Filter(_)) || plan.inputs().into_iter().any(is_filtered)
}

fn as_iceberg(provider: Arc<dyn TableProvider>) -> Option<Arc<IcebergTable>> {
    (provider as Arc<dyn std::any::Any + Send + Sync>).downcast().ok()
}

fn visit(plan: &LogicalPlan, mut visit: impl FnMut(&LogicalPlan)) -> Result<()> {
    let visited = plan.apply_with_subqueries(|node| {
        visit(node);
        Ok(TreeNodeRecursion::Continue)
    });
    visited.map(drop).map_err(to_error)
}

fn find<'a>(mentions: &'a mut [Mention], scan: &TableScan) -> Option<&'a mut Mention> {
    let table = iceberg_table(scan)?;
    mentions.iter_mut().find(|mention| std::ptr::eq(&*mention.table, table))
}

/// Reports the table columns that an expression over the plan's output is computed from.
fn trace(expr: &Expr, plan: &LogicalPlan, report: &mut dyn FnMut(&TableScan, usize)) {
    for column in expr.column_refs() {
        if let Some(position) = plan.schema().maybe_index_of_column(column) {
            trace_output(position, plan, report);
        }
    }
}

fn trace_output(position: usize, plan: &LogicalPlan, report: &mut dyn FnMut(&TableScan, usize)) {
    match plan {
        LogicalPlan::TableScan(scan) => {
            report(scan, scan.projection.as_ref().map_or(position, |columns| columns[position]))
        }
        LogicalPlan::Projection(projection) => trace(&projection.expr[position], &projection.input, report),
        LogicalPlan::Aggregate(aggregate) => {
            aggregate.group_expr.get(position).into_iter().for_each(|key| trace(key, &aggregate.input, report))
        }
        LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_) => {
            plan.inputs().into_iter().for_each(|input| trace_output(position, input, report))
        }
        _ => {
            let column = Expr::from(plan.schema().qualified_field(position));
            plan.inputs().into_iter().for_each(|input| trace(&column, input, report));
        }
    }
}

impl Mention {
    async fn into_scan(self, now: DateTime<Utc>) -> Result<Scan> {
        let mut sets = Vec::new();
        for filters in &self.filters_by_scan {
            sets.push(self.table.files(filters).await?);
        }
        let bytes = sets.iter().map(|set| set.size.bytes).fold(0, u64::saturating_add);
        let files = match &sets[..] {
            [only] => only.clone(),
            sets => Arc::new(FileSet::union(sets)),
        };
        let version = &self.table.version;
        let of_scan = |filters: &Vec<Expr>| condition(&to_predicate(filters, &version.schema), version);
        let columns = |positions: &BTreeSet<usize>| {
            let fields = positions.iter().filter_map(|position| version.schema.as_struct().fields().get(*position));
            fields.map(|field| Column { field_id: field.id, name: field.name.clone() }).collect()
        };
        let access = TableAccess {
            scanned: files.size,
            join_keys: columns(&self.join_keys),
            reached_keys: columns(&self.reached_keys),
            grouping_keys: columns(&self.grouping_keys),
            projected: columns(&self.columns),
            ..version.access(now)
        };
        let access = access.filtered_by(Condition::Any(self.filters_by_scan.iter().map(of_scan).collect()));
        Ok(Scan { files, bytes, columns: self.columns.into_iter().collect(), access, table: self.table })
    }
}

fn condition(predicate: &Predicate, version: &TableVersion) -> Condition {
    let all = |parts: &[Predicate]| parts.iter().map(|part| condition(part, version)).collect();
    match predicate {
        Predicate::Unknown => Condition::Opaque,
        Predicate::And(parts) => Condition::All(all(parts)),
        Predicate::Or(parts) => Condition::Any(all(parts)),
        Predicate::Field(id, test) => filter(*id, test, version).map_or(Condition::Opaque, Condition::Filter),
    }
}

fn filter(field_id: i32, test: &Test, version: &TableVersion) -> Option<Filter> {
    let column_type = version.schema.field_by_id(field_id)?.field_type.as_primitive_type()?;
    let (operator, literals) = match test {
        Test::Compare(comparison, literal) => {
            let operator = match comparison {
                Comparison::Eq => FilterOperator::Eq,
                Comparison::NotEq => FilterOperator::NotEq,
                Comparison::Lt => FilterOperator::Lt,
                Comparison::LtEq => FilterOperator::LtEq,
                Comparison::Gt => FilterOperator::Gt,
                Comparison::GtEq => FilterOperator::GtEq,
            };
            (operator, vec![literal.borrowed()])
        }
        Test::In(literals) => (FilterOperator::In, literals.iter().take(MAX_LITERALS).map(Value::borrowed).collect()),
        Test::StartsWith(prefix) => (FilterOperator::StartsWith, vec![Value::Bytes(prefix.into())]),
        Test::IsNull => (FilterOperator::IsNull, Vec::new()),
        Test::NotNull => (FilterOperator::NotNull, Vec::new()),
    };
    let texts = literals.iter().filter_map(|literal| values::to_text(literal, column_type));
    Some(Filter {
        column: version.column(field_id)?,
        operator,
        hidden: if let Test::In(all) = test { all.len() - literals.len() } else { 0 },
        literals: texts.map(|text| text.chars().take(MAX_LITERAL_CHARS).collect()).collect(),
    })
}
