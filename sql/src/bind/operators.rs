//! The types and meanings of PostgreSQL's binary operators.

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::functions_nested::expr_fn::{array_compact, array_has_all, array_has_any};
use datafusion::logical_expr::planner::{PlannerResult, RawBinaryExpr};
use datafusion::logical_expr::{Expr, Operator, binary_expr, lit};
use datafusion::sql::sqlparser::ast::BinaryOperator;

use super::Scope;
use super::types::{INTERVAL, TIMESTAMP, is_text};
use super::unify::{decimal_of, is_untyped, no_operator, result_type, unknown_text};
use crate::functions::{arithmetic, calendar, interval};

impl Scope<'_> {
    pub(super) fn operator(self, mut expr: RawBinaryExpr) -> Result<PlannerResult<RawBinaryExpr>> {
        use BinaryOperator::*;
        let operator = match expr.op {
            Plus => Operator::Plus,
            Minus => Operator::Minus,
            Multiply => Operator::Multiply,
            Divide => Operator::Divide,
            Modulo => Operator::Modulo,
            PGExp => return self.call("power", &[expr.left, expr.right]).map(PlannerResult::Planned),
            PGStartsWith => return self.call("starts_with", &[expr.left, expr.right]).map(PlannerResult::Planned),
            Eq | NotEq | Lt | LtEq | Gt | GtEq | BitwiseAnd | BitwiseOr | PGBitwiseXor => {
                self.unify_operands(vec![&mut expr.left, &mut expr.right])?;
                return Ok(PlannerResult::Original(expr));
            }
            // An array holds no NULL that would equal another.
            AtArrow | PGOverlap if matches!(self.type_of(&expr.left)?, DataType::List(_)) => {
                let holds = if expr.op == AtArrow { array_has_all } else { array_has_any };
                return Ok(PlannerResult::Planned(holds(array_compact(expr.left), expr.right)));
            }
            ArrowAt => return self.operator(RawBinaryExpr { op: AtArrow, left: expr.right, right: expr.left }),
            StringConcat => {
                let types = [self.type_of(&expr.left)?, self.type_of(&expr.right)?];
                if types.iter().any(is_text)
                    && !types.iter().any(|other| other.is_nested() || *other == DataType::Binary)
                {
                    (expr.left, expr.right) = (self.as_text(expr.left)?, self.as_text(expr.right)?);
                }
                return Ok(PlannerResult::Original(expr));
            }
            _ => return Ok(PlannerResult::Original(expr)),
        };
        self.arithmetic(expr.left, operator, expr.right).map(PlannerResult::Planned)
    }

    pub(super) fn as_text(self, expr: Expr) -> Result<Expr> {
        if is_text(&self.type_of(&expr)?) { Ok(expr) } else { self.cast(expr, &DataType::Utf8) }
    }

    pub(super) fn negative(self, operand: Expr) -> Result<Expr> {
        Ok(match self.type_of(&operand)? {
            integer if integer.is_integer() => arithmetic::negate(operand, integer),
            _ => Expr::Negative(Box::new(operand)),
        })
    }

    pub(super) fn arithmetic(self, mut left: Expr, operator: Operator, mut right: Expr) -> Result<Expr> {
        let mut types = vec![self.type_of(&left)?, self.type_of(&right)?];
        if types.iter().any(DataType::is_temporal) {
            return self.temporal(left, operator, right);
        }
        if is_untyped(&left) || is_untyped(&right) {
            types = self.settle_untyped(&mut [&mut left, &mut right])?;
        }
        let targets = match &types[..] {
            [DataType::Null, own] | [own, DataType::Null] if own.is_numeric() => [own.clone(), own.clone()],
            [a, b] if !a.is_numeric() || !b.is_numeric() => return no_operator(&types),
            [a, b] if a.is_floating() || b.is_floating() => match (operator, a == b) {
                (Operator::Modulo, _) => return no_operator(&types),
                (_, true) => [a.clone(), b.clone()],
                (_, false) => [DataType::Float64, DataType::Float64],
            },
            [a, b] if a.is_decimal() || b.is_decimal() => [decimal_of(a), decimal_of(b)],
            [_, _] if let Some(wider) = result_type(types.clone())? => [wider.clone(), wider],
            _ => return Ok(binary_expr(left, operator, right)),
        };
        let operands = [self.cast(left, &targets[0])?, self.cast(right, &targets[1])?];
        Ok(arithmetic::apply(operator, operands, [&targets[0], &targets[1]]))
    }

    fn temporal(self, mut left: Expr, operator: Operator, mut right: Expr) -> Result<Expr> {
        use DataType::{Date32, Interval, Time64, Timestamp};
        use Operator::{Divide, Minus, Multiply, Plus};
        let (left_type, right_type) = (self.type_of(&left)?, self.type_of(&right)?);
        if is_untyped(&left) || is_untyped(&right) {
            let (untyped, other) = if is_untyped(&left) { (&mut left, &right_type) } else { (&mut right, &left_type) };
            let implied = match (operator, other) {
                (Multiply | Divide, _) => DataType::Float64,
                (Plus, Date32) if unknown_text(untyped).is_none() => DataType::Int32,
                (Plus, _) => INTERVAL,
                _ => other.clone(),
            };
            *untyped = self.cast(std::mem::take(untyped), &implied)?;
            return self.temporal(left, operator, right);
        }
        Ok(match (&left_type, operator, &right_type) {
            (Date32, Plus, days) if days.is_integer() => calendar::add_days(left, self.integer(&right)?),
            (Date32, Minus, days) if days.is_integer() => {
                calendar::add_days(left, self.negative(self.integer(&right)?)?)
            }
            (Date32, Minus, Date32) => self.cast(left - right, &DataType::Int32)?,
            (Date32 | Timestamp(..), Minus, Date32 | Timestamp(..)) => {
                self.unify_operands(vec![&mut left, &mut right])?;
                self.cast(left - right, &INTERVAL)?
            }
            (Date32, Plus | Minus, Interval(_)) => binary_expr(self.cast(left, &TIMESTAMP)?, operator, right),
            (Date32, Plus, Time64(_)) => self.cast(left, &TIMESTAMP)? + self.since_midnight(right)?,
            (Timestamp(..) | Interval(_), Plus | Minus, Interval(_)) => binary_expr(left, operator, right),
            (Time64(_), Minus, Time64(_)) => self.since_midnight(left)? - self.since_midnight(right)?,
            (Time64(_), Plus | Minus, Interval(_)) => {
                let midnight = self.cast(lit("2000-01-01"), &TIMESTAMP)?;
                self.cast(binary_expr(midnight + self.since_midnight(left)?, operator, right), &left_type)?
            }
            (Interval(_), Multiply, whole) if whole.is_integer() => {
                interval::times(left, self.cast(right, &DataType::Int64)?)
            }
            (Interval(_), Multiply, number) if number.is_numeric() => interval::times(left, self.float(&right)?),
            (Interval(_), Divide, number) if number.is_numeric() => interval::over(left, self.float(&right)?),
            (Interval(_) | Time64(_), Plus, Date32) | (Interval(_), Plus, Timestamp(..) | Time64(_)) => {
                self.temporal(right, operator, left)?
            }
            (number, Plus, Date32) | (number, Multiply, Interval(_)) if number.is_numeric() => {
                self.temporal(right, operator, left)?
            }
            _ => return no_operator(&[left_type, right_type]),
        })
    }

    fn since_midnight(self, time: Expr) -> Result<Expr> {
        let zero = || lit(0i64);
        Ok(interval::from_parts([zero(), zero(), self.cast(time, &DataType::Int64)?]))
    }
}
