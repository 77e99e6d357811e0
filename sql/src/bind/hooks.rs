//! The private operators that carry expressions through DataFusion's planner to our typing rules.

use arrow::datatypes::DataType;
use datafusion::common::{DFSchema, Result, ScalarValue, internal_datafusion_err};
use datafusion::logical_expr::planner::{ExprPlanner, PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, ExprSchemable};
use datafusion::sql::sqlparser::ast::{self, BinaryOperator};

use super::types::{MAX_DIGITS, NUMERIC, client_type, is_text};
use super::unify::{cast, is_untyped, unknown_text};
use super::{calls, operators};
use crate::text::input::parse_text;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Mark {
    /// The left operand is an index into the prepared constants.
    Constant,
    /// Give the left operand's own operands their types.
    Resolve,
    Extract,
    /// Cast the left operand to the type of the right.
    CastLike,
    /// If the left operand has no type yet, make it an array of the right's.
    ArrayLike,
    /// Cast to `numeric` without a precision, which keeps the digits that a value has.
    Numeric,
    /// Cut text to the length on the right.
    Truncate,
}

impl Mark {
    const ALL: [Self; 7] =
        [Self::Constant, Self::Resolve, Self::Extract, Self::CastLike, Self::ArrayLike, Self::Numeric, Self::Truncate];

    /// No operator that a client writes can hold a letter.
    fn operator(self) -> &'static str {
        ["constant", "resolve", "extract", "cast", "array", "numeric", "truncate"][self as usize]
    }

    pub fn around(self, left: ast::Expr, right: Option<ast::Expr>) -> ast::Expr {
        let right = Box::new(right.unwrap_or(ast::Expr::value(ast::Value::Null)));
        ast::Expr::BinaryOp { left: Box::new(left), op: BinaryOperator::Custom(self.operator().into()), right }
    }

    fn of(operator: &BinaryOperator) -> Option<Self> {
        let BinaryOperator::Custom(name) = operator else { return None };
        Self::ALL.into_iter().find(|mark| mark.operator() == name)
    }
}

/// Restores a number where DataFusion reads it from the syntax tree. Its mark keeps its digits on the right.
pub(super) fn unmark_number(expr: &mut ast::Expr) {
    if let ast::Expr::BinaryOp { op, right, .. } = expr
        && Mark::of(op) == Some(Mark::Constant)
        && let ast::Expr::Value(ast::ValueWithSpan { value: ast::Value::SingleQuotedString(digits), .. }) = &**right
    {
        *expr = ast::Expr::value(ast::Value::Number(digits.clone(), false));
    }
}

#[derive(Debug)]
pub(super) struct Hooks {
    pub constants: Vec<Expr>,
}

impl ExprPlanner for Hooks {
    fn plan_binary_op(&self, expr: RawBinaryExpr, schema: &DFSchema) -> Result<PlannerResult<RawBinaryExpr>> {
        let Some(mark) = Mark::of(&expr.op) else { return operators::plan(expr, schema) };
        let RawBinaryExpr { left, right, .. } = expr;
        Ok(PlannerResult::Planned(match mark {
            Mark::Constant => {
                let index = if let Some(ScalarValue::Int64(index)) = left.as_literal() { *index } else { None };
                let constant = index.and_then(|index| self.constants.get(index as usize));
                constant.cloned().ok_or_else(|| internal_datafusion_err!("no such constant"))?
            }
            Mark::Resolve => calls::resolve(left, schema)?,
            Mark::Extract => calls::extract(left, schema)?,
            Mark::CastLike => cast(left, &right.get_type(schema)?, schema)?,
            Mark::ArrayLike if is_untyped(&left) => {
                // With more decimals than the column, so that no element is rounded to one of its values.
                let element = match client_type(&right.get_type(schema)?, true) {
                    DataType::Decimal128(precision, scale) => {
                        DataType::Decimal128(MAX_DIGITS, scale + (MAX_DIGITS - precision) as i8 / 2)
                    }
                    other => other,
                };
                cast(left, &DataType::new_list(element, true), schema)?
            }
            Mark::ArrayLike => left,
            Mark::Numeric => numeric(left, schema)?,
            Mark::Truncate => datafusion::functions::expr_fn::left(left, right),
        }))
    }
}

fn numeric(value: Expr, schema: &DFSchema) -> Result<Expr> {
    if let Some(text) = unknown_text(&value) {
        return Ok(Expr::Literal(parse_text(text, &NUMERIC).map_err(tidegate_lake::scan::to_datafusion)?, None));
    }
    let target = match value.get_type(schema)? {
        DataType::Decimal128(..) => return Ok(value),
        integer if integer.is_integer() => super::unify::decimal_of(&integer),
        other if other.is_floating() || is_text(&other) => DataType::Decimal128(38, 15),
        _ => NUMERIC,
    };
    cast(value, &target, schema)
}
