//! Keeps trees shallow. The parser limits nesting, but not flat chains such as `a + b + …`, in which each operator makes
//! the tree one level deeper. Every pass over it recurses, and planning takes time by the cube of the depth.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Expr, VisitMut, VisitorMut};
use datafusion::sql::sqlparser::keywords::Keyword::{self, *};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use tidegate_config::Limits;
use tidegate_model::{ErrorKind, Result};

use crate::bind::syntax::build::{joined, take};
use crate::parse::is_literal;

const OPERATORS: &[Keyword] =
    &[AND, OR, XOR, NOT, IS, NOTNULL, IN, LIKE, ILIKE, SIMILAR, REGEXP, RLIKE, BETWEEN, AT, COLLATE];
/// After these and the operators, the parser takes any word for a name.
const BEFORE_OPERANDS: &[Keyword] = &[CASE, WHEN, THEN, ELSE, AS, TO, ZONE, ESCAPE, FROM, INTERVAL];
/// Shorter chains of `AND` or `OR` stay as they are written.
const LONGEST_CHAIN: usize = 32;

pub(crate) fn check(tokens: &[TokenWithSpan], limits: &Limits) -> Result<()> {
    let measures = [
        (true, limits.chain_length, "a chain of conditions or tables is longer", "limits.chain_length"),
        (false, limits.expression_depth, "an expression is deeper", "limits.expression_depth"),
    ];
    let passed = measures.iter().find(|(with_chains, limit, ..)| exceeds(tokens, *with_chains, *limit));
    passed.map_or(Ok(()), |(_, limit, problem, setting)| {
        Err(ErrorKind::TooComplex.error(format!("{problem} than the limit of {limit} operators")).under(setting))
    })
}

/// What is known of one pair of brackets, or of a `CASE` and its `END`.
#[derive(Default)]
struct Level {
    is_case: bool,
    /// Of set operations and joins, which a comma does not end.
    relations: usize,
    operators: usize,
    inner: usize,
    deepest_item: usize,
}

impl Level {
    fn depth(&self) -> usize {
        self.relations + self.deepest_item.max(self.operators + self.inner)
    }

    fn end_item(&mut self) {
        self.deepest_item = self.deepest_item.max(self.operators + self.inner);
        (self.operators, self.inner) = (0, 0);
    }

    fn open(&mut self, outer: &mut Vec<Self>, is_case: bool) {
        outer.push(std::mem::replace(self, Self { is_case, ..Self::default() }));
    }

    fn close(&mut self, outer: &mut Vec<Self>) {
        let inner = self.depth() + 1;
        *self = outer.pop().unwrap_or_default();
        self.inner = self.inner.max(inner);
    }
}

/// By an upper bound on the tree's depth. `with_chains` counts `AND`, `OR`, joins and set operations too.
fn exceeds(tokens: &[TokenWithSpan], with_chains: bool, limit: usize) -> bool {
    let (mut level, mut outer, mut follows_operand) = (Level::default(), Vec::new(), false);
    let mut is_passed_by = |TokenWithSpan { token, .. }: &TokenWithSpan| {
        match token {
            Token::LParen | Token::LBracket => {
                // Subscripts make a chain of their own.
                level.operators += usize::from(*token == Token::LBracket);
                level.open(&mut outer, false);
            }
            Token::RParen | Token::RBracket => {
                while level.is_case {
                    level.close(&mut outer);
                }
                level.close(&mut outer);
            }
            Token::Word(word) => match word.keyword {
                CASE => level.open(&mut outer, true),
                END if level.is_case && follows_operand => level.close(&mut outer),
                WHEN | SELECT if follows_operand => level.end_item(),
                AND | OR if !with_chains => level.end_item(),
                UNION | INTERSECT | EXCEPT | JOIN | ON if !with_chains => level.end_item(),
                UNION | INTERSECT | EXCEPT | JOIN | PIVOT | UNPIVOT => level.relations += 1,
                keyword => level.operators += usize::from(OPERATORS.contains(&keyword) || keyword == OPERATOR),
            },
            Token::Comma => level.end_item(),
            Token::Period => {}
            token => level.operators += usize::from(!is_literal(token)),
        }
        follows_operand = match token {
            Token::Word(word) => !OPERATORS.contains(&word.keyword) && !BEFORE_OPERANDS.contains(&word.keyword),
            token => matches!(token, Token::RParen | Token::RBracket) || is_literal(token),
        };
        level.depth() > limit || outer.len() > limit
    };
    tokens.len() > limit && tokens.iter().any(&mut is_passed_by)
}

/// Regroups long chains of `AND` and of `OR`. Their terms keep their order.
pub(crate) fn balance(statement: &mut ast::Statement) {
    let _ = statement.visit(&mut Balancer);
}

struct Balancer;

impl VisitorMut for Balancer {
    type Break = ();

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<()> {
        if let Expr::BinaryOp { op: joint @ (BinaryOperator::And | BinaryOperator::Or), .. } = &*expr
            && is_long_chain(expr, joint)
        {
            let (joint, mut terms) = (joint.clone(), Vec::new());
            let mut rest = take(expr);
            let first = loop {
                match rest {
                    Expr::BinaryOp { left, op, right } if op == joint => {
                        terms.push(*right);
                        rest = *left;
                    }
                    first => break first,
                }
            };
            terms.push(first);
            terms.reverse();
            *expr = joined(terms, &joint);
        }
        ControlFlow::Continue(())
    }
}

fn is_long_chain<'a>(expr: &'a Expr, joint: &BinaryOperator) -> bool {
    let left = |expr: &&'a Expr| match expr {
        Expr::BinaryOp { left, op, .. } if op == joint => Some(&**left),
        _ => None,
    };
    std::iter::successors(Some(expr), left).nth(LONGEST_CHAIN).is_some()
}
