//! Mends the two places where the parser binds operators otherwise than PostgreSQL does.
//!
//! It reads `a IS DISTINCT FROM b AND c` as `a IS DISTINCT FROM (b AND c)`, and `-2 ^ 2` as `-(2 ^ 2)`. Written brackets
//! are nodes of their own, so a looser operator directly under a tighter one can only be such a slip.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Expr, UnaryOperator, visit_expressions_mut};

pub(crate) fn mend(statement: &mut ast::Statement) {
    let _ = visit_expressions_mut(statement, |expr| {
        lift(expr);
        ControlFlow::<()>::Continue(())
    });
}

/// Turns `outer(a op b)` into `outer(a) op b`.
fn lift(expr: &mut Expr) {
    use BinaryOperator::{And, Or, PGExp};
    let (operand, looser): (_, &[BinaryOperator]) = match expr {
        Expr::IsDistinctFrom(_, operand)
        | Expr::IsNotDistinctFrom(_, operand)
        | Expr::UnaryOp { op: UnaryOperator::Not, expr: operand } => (operand, &[And, Or]),
        Expr::BinaryOp { op: And, right, .. } => (right, &[Or]),
        Expr::UnaryOp { op: UnaryOperator::Minus, expr: operand } => (operand, &[PGExp]),
        _ => return,
    };
    let null = || Expr::value(ast::Value::Null);
    match std::mem::replace(&mut **operand, null()) {
        Expr::BinaryOp { left, op, right } if looser.contains(&op) => {
            *operand = left;
            lift(expr);
            *expr = Expr::BinaryOp { left: Box::new(std::mem::replace(expr, null())), op, right };
        }
        other => **operand = other,
    }
}
