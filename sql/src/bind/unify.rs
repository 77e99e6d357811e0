//! PostgreSQL's casts, and its rules for bringing several expressions to one type where DataFusion's differ.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::common::tree_node::{Transformed, TransformedResult};
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::{Cast, Expr, ExprSchemable, LogicalPlan, Projection, Union};
use tidegate_lake::scan::to_datafusion;

use super::types::{MAX_DIGITS, is_text};
use crate::functions;
use crate::text::input::parse_text;

/// A quoted literal, which has no type until its place gives it one.
pub(super) fn unknown_text(expr: &Expr) -> Option<&str> {
    if let Expr::Literal(ScalarValue::Utf8(Some(text)), _) = expr { Some(text) } else { None }
}

pub(super) fn is_untyped(expr: &Expr) -> bool {
    unknown_text(expr).is_some() || matches!(expr, Expr::Placeholder(parameter) if parameter.field.is_none())
}

pub(super) fn cast(expr: Expr, target: &DataType, schema: &DFSchema) -> Result<Expr> {
    let expr = match expr {
        Expr::Placeholder(mut parameter) if parameter.field.is_none() => {
            parameter.field = Some(Arc::new(Field::new("", target.clone(), true)));
            Expr::Placeholder(parameter)
        }
        Expr::Literal(value, _) if value.is_null() => Expr::Literal(ScalarValue::try_new_null(target)?, None),
        // Once cast to text, a literal is no longer of unknown type.
        Expr::Literal(ScalarValue::Utf8(text), _) if is_text(target) => {
            return Ok(Expr::Literal(ScalarValue::Utf8View(text), None));
        }
        Expr::Literal(ScalarValue::Utf8(Some(text)), _) => {
            Expr::Literal(parse_text(&text, target).map_err(to_datafusion)?, None)
        }
        other => other,
    };
    Ok(match expr.get_type(schema)? {
        source if source == *target => expr,
        source if functions::needs_own_cast(&source, target) => functions::cast(expr, target)?,
        _ => Expr::Cast(Cast::new(Box::new(expr), target.clone())),
    })
}

pub(super) fn decimal_of(integer: &DataType) -> DataType {
    DataType::Decimal128(if matches!(integer, DataType::Int64 | DataType::UInt64) { 19 } else { 10 }, 0)
}

/// The type that all of these become, where DataFusion would choose another.
fn preferred_type(types: &[DataType]) -> Option<DataType> {
    let any = |test: fn(&DataType) -> bool| types.iter().any(test);
    if types.iter().all(|other| *other == types[0]) {
        None
    } else if types.iter().all(DataType::is_numeric) && any(DataType::is_floating) {
        // DataFusion would round the floats to decimals.
        Some(DataType::Float64)
    } else if types.iter().all(|other| matches!(other, DataType::Date32 | DataType::Timestamp(..))) {
        // And it would turn these into nanoseconds, which end in the year 2262.
        let has_nanoseconds = any(|other| matches!(other, DataType::Timestamp(TimeUnit::Nanosecond, _)));
        let zone =
            any(|other| matches!(other, DataType::Timestamp(_, Some(_)))).then(|| tidegate_lake::types::UTC.into());
        Some(DataType::Timestamp(if has_nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond }, zone))
    } else {
        None
    }
}

/// Brings the expressions toward one type. DataFusion's own coercion does the rest.
pub(super) fn unify(exprs: Vec<&mut Expr>, schema: &DFSchema) -> Result<()> {
    let mut types =
        exprs.iter().filter(|expr| !is_untyped(expr)).map(|expr| expr.get_type(schema)).collect::<Result<Vec<_>>>()?;
    types.retain(|data_type| *data_type != DataType::Null);
    let preferred = preferred_type(&types);
    let Some(for_untyped) = preferred.as_ref().or(types.iter().max_by_key(|data_type| data_type.primitive_width()))
    else {
        return Ok(());
    };
    for expr in exprs {
        *expr = match (unknown_text(expr), for_untyped) {
            (Some(_), text) if is_text(text) => continue,
            // It keeps its own digits: '1.005' is not 1.01.
            (Some(text), DataType::Decimal128(..)) => {
                Expr::Literal(parse_text(text, &DataType::Decimal128(MAX_DIGITS, 0)).map_err(to_datafusion)?, None)
            }
            _ if is_untyped(expr) || preferred.is_some() => cast(std::mem::take(expr), for_untyped, schema)?,
            _ => continue,
        };
    }
    Ok(())
}

/// Applies [`preferred_type`] to the columns of each UNION.
pub(crate) fn align_unions(plan: LogicalPlan) -> Result<LogicalPlan> {
    let align = |plan: LogicalPlan| {
        let LogicalPlan::Union(union) = &plan else { return Ok(Transformed::no(plan)) };
        let preferred = |column| {
            let types = union.inputs.iter().map(|input| input.schema().field(column).data_type().clone());
            preferred_type(&types.filter(|data_type| *data_type != DataType::Null).collect::<Vec<_>>())
        };
        let targets: Vec<_> = (0..union.schema.fields().len()).map(preferred).collect();
        if targets.iter().all(Option::is_none) {
            return Ok(Transformed::no(plan));
        }
        let project = |input: &Arc<LogicalPlan>| {
            let columns =
                input.schema().columns().into_iter().zip(&targets).map(|(column, target)| match target {
                    Some(target) => Ok(cast(column.clone().into(), target, input.schema())?
                        .alias_qualified(column.relation, column.name)),
                    None => Ok(column.into()),
                });
            Ok(Arc::new(LogicalPlan::Projection(Projection::try_new(columns.collect::<Result<_>>()?, input.clone())?)))
        };
        let inputs = union.inputs.iter().map(project).collect::<Result<_>>()?;
        Ok(Transformed::yes(LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?)))
    };
    plan.transform_up_with_subqueries(align).data()
}
