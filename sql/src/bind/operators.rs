//! The types and meanings of PostgreSQL's binary operators.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::planner::{PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable, Operator, binary_expr};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::types::{INTERVAL, TIMESTAMP, is_text};
use super::unify::{cast, decimal_of, unify, unknown_text};
use crate::functions::{self, Checked};

pub(super) fn plan(mut expr: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
    use BinaryOperator::*;
    let operator = match expr.op {
        Plus => Operator::Plus,
        Minus => Operator::Minus,
        Multiply => Operator::Multiply,
        Divide => Operator::Divide,
        Modulo => Operator::Modulo,
        PGExp => {
            let [base, exponent] = [expr.left, expr.right].map(|operand| cast(operand, &DataType::Float64, schema));
            return Ok(PlannerResult::Planned(datafusion::functions::expr_fn::power(base?, exponent?)));
        }
        Eq | NotEq | Lt | LtEq | Gt | GtEq => {
            unify(vec![&mut expr.left, &mut expr.right], schema)?;
            return Ok(PlannerResult::Original(expr));
        }
        StringConcat => {
            let types = [expr.left.get_type(schema)?, expr.right.get_type(schema)?];
            if types.iter().any(is_text) && !types.iter().any(|other| other.is_nested() || *other == DataType::Binary) {
                as_text(&mut expr.left, schema)?;
                as_text(&mut expr.right, schema)?;
            }
            return Ok(PlannerResult::Original(expr));
        }
        _ => return Ok(PlannerResult::Original(expr)),
    };
    arithmetic(expr.left, operator, expr.right, schema).map(PlannerResult::Planned)
}

pub(super) fn as_text(expr: &mut Expr, schema: &DFSchema) -> Result<()> {
    if !is_text(&expr.get_type(schema)?) {
        *expr = cast(std::mem::take(expr), &DataType::Utf8, schema)?;
    }
    Ok(())
}

pub(super) fn arithmetic(mut left: Expr, operator: Operator, mut right: Expr, schema: &DFSchema) -> Result<Expr> {
    if left.get_type(schema)?.is_temporal() || right.get_type(schema)?.is_temporal() {
        return temporal(left, operator, right, schema);
    }
    unify(vec![&mut left, &mut right], schema)?;
    let (left_type, right_type) = match (left.get_type(schema)?, right.get_type(schema)?) {
        (DataType::Null, other) | (other, DataType::Null) => (other.clone(), other),
        types => types,
    };
    if !left_type.is_numeric() || !right_type.is_numeric() {
        return Ok(binary_expr(left, operator, right));
    }
    let as_decimal = |data_type: DataType| if data_type.is_integer() { decimal_of(&data_type) } else { data_type };
    let (left_type, right_type) = match (left_type, right_type) {
        (left, right) if left.is_integer() && right.is_integer() => {
            let wider = std::cmp::max_by_key(left, right, DataType::primitive_width);
            let wider = super::types::client_type(&wider, false);
            (wider.clone(), wider)
        }
        (left, right) => (as_decimal(left), as_decimal(right)),
    };
    let (left, right) = (cast(left, &left_type, schema)?, cast(right, &right_type, schema)?);
    Ok(match (operator, left_type.is_integer()) {
        (Operator::Plus, true) => Checked::Add.call(vec![left, right]),
        (Operator::Minus, true) => Checked::Subtract.call(vec![left, right]),
        (Operator::Multiply, true) => Checked::Multiply.call(vec![left, right]),
        (Operator::Divide, false) => functions::divide(left, right),
        _ => binary_expr(left, operator, right),
    })
}

fn temporal(mut left: Expr, operator: Operator, mut right: Expr, schema: &DFSchema) -> Result<Expr> {
    use DataType::{Date32, Duration, Interval, Null, Timestamp};
    let is_instant = |data_type: &DataType| matches!(data_type, Date32 | Timestamp(..));
    let (left_type, right_type) = (left.get_type(schema)?, right.get_type(schema)?);
    let right_is_untyped = unknown_text(&right).is_some() || right_type == Null;
    if operator == Operator::Minus && is_instant(&left_type) && (is_instant(&right_type) || right_is_untyped) {
        unify(vec![&mut left, &mut right], schema)?;
        let in_days = left.get_type(schema)? == Date32;
        let difference = binary_expr(left, operator, right);
        return if in_days { cast(difference, &DataType::Int32, schema) } else { Ok(difference) };
    }
    if operator == Operator::Plus && right_is_untyped && matches!(left_type, Timestamp(..)) {
        right = cast(right, &INTERVAL, schema)?;
    }
    match (left_type, right_type) {
        (Date32, Interval(_) | Duration(_)) => left = cast(left, &TIMESTAMP, schema)?,
        (Interval(_) | Duration(_), Date32) => right = cast(right, &TIMESTAMP, schema)?,
        _ => {}
    }
    Ok(binary_expr(left, operator, right))
}
