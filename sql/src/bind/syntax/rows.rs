//! Comparisons of rows, spelled as comparisons of their fields. DataFusion's take a NULL field for a value.

use datafusion::sql::sqlparser::ast::helpers::attached_token::AttachedToken;
use datafusion::sql::sqlparser::ast::{self, BinaryOperator, Expr, SetExpr, Value};
use tidegate_model::{Error, ErrorKind, Result};

use super::build::{self, binary, boolean, joined, not_if};

/// An ordering nests one level for each field.
const MAX_ORDERED_FIELDS: usize = 100;

pub(super) fn spell(whole: &mut Expr) -> Result<()> {
    use BinaryOperator::*;
    *whole = match &*whole {
        Expr::BinaryOp { left, op: op @ (Eq | NotEq | Lt | LtEq | Gt | GtEq), right }
            if let Expr::Tuple(row) = &**left =>
        {
            compare(row, op, right)?
        }
        Expr::IsDistinctFrom(left, right) | Expr::IsNotDistinctFrom(left, right) if let Expr::Tuple(row) = &**left => {
            let same = pairs(row, right)?.map(|(a, b)| Expr::IsNotDistinctFrom(Box::new(a), Box::new(b)));
            not_if(matches!(whole, Expr::IsDistinctFrom(..)), Expr::Nested(Box::new(joined(same.collect(), &And))))
        }
        Expr::IsNull(row) if let Expr::Tuple(row) = &**row => {
            joined(row.iter().cloned().map(Box::new).map(Expr::IsNull).collect(), &And)
        }
        Expr::IsNotNull(row) if let Expr::Tuple(row) = &**row => {
            joined(row.iter().cloned().map(Box::new).map(Expr::IsNotNull).collect(), &And)
        }
        Expr::InList { expr, list, negated } if let Expr::Tuple(row) = &**expr => {
            not_if(*negated, joined(list.iter().map(|other| compare(row, &Eq, other)).collect::<Result<_>>()?, &Or))
        }
        Expr::InSubquery { expr, subquery, negated } if let Expr::Tuple(row) = &**expr => {
            let when =
                |test: fn(Expr) -> Expr, result| ast::CaseWhen { condition: exists(row, subquery, test), result };
            Expr::Case {
                case_token: AttachedToken::empty(),
                end_token: AttachedToken::empty(),
                operand: None,
                conditions: vec![
                    when(|equal| equal, boolean(!negated)),
                    when(|equal| Expr::IsNull(Box::new(equal)), Expr::value(Value::Null)),
                ],
                else_result: Some(Box::new(boolean(*negated))),
            }
        }
        _ => return Ok(()),
    };
    Ok(())
}

/// In a WHERE clause NULL is as good as false, which saves `(a, b) IN (SELECT …)` the search for NULLs.
pub(super) fn spell_condition(condition: &mut Expr) {
    match condition {
        Expr::Nested(inner) => spell_condition(inner),
        Expr::BinaryOp { left, op: BinaryOperator::And | BinaryOperator::Or, right } => {
            [left, right].into_iter().for_each(|term| spell_condition(term))
        }
        Expr::InSubquery { expr, subquery, negated: false } if let Expr::Tuple(row) = &**expr => {
            *condition = exists(row, subquery, |equal| equal)
        }
        _ => {}
    }
}

fn pairs<'a>(row: &'a [Expr], other: &'a Expr) -> Result<impl DoubleEndedIterator<Item = (Expr, Expr)> + 'a> {
    match other {
        Expr::Tuple(other) if other.len() == row.len() => Ok(row.iter().cloned().zip(other.iter().cloned())),
        Expr::Tuple(_) => Err(ErrorKind::Syntax.error("unequal number of entries in row expressions")),
        _ => Err(Error::unsupported("comparing a row with anything but a written row")),
    }
}

fn compare(row: &[Expr], op: &BinaryOperator, other: &Expr) -> Result<Expr> {
    use BinaryOperator::*;
    if matches!(op, Eq | NotEq) {
        let fields = pairs(row, other)?.map(|(a, b)| binary(a, op.clone(), b));
        return Ok(joined(fields.collect(), if *op == Eq { &And } else { &Or }));
    }
    if row.len() > MAX_ORDERED_FIELDS {
        return Err(
            ErrorKind::TooComplex.error(format!("an ordering of rows takes at most {MAX_ORDERED_FIELDS} fields"))
        );
    }
    let strict = if matches!(op, Lt | LtEq) { Lt } else { Gt };
    let before = |rest, (a, b): (Expr, Expr)| {
        binary(binary(a.clone(), strict.clone(), b.clone()), Or, binary(binary(a, Eq, b), And, rest))
    };
    Ok(pairs(row, other)?.rfold(boolean(*op != strict), before))
}

/// Whether `test` holds for the equality of the row with any of the subquery's.
fn exists(row: &[Expr], subquery: &ast::Query, test: fn(Expr) -> Expr) -> Expr {
    let names: Vec<_> = (0..row.len()).map(|position| build::private(&position.to_string())).collect();
    let equalities = row
        .iter()
        .zip(&names)
        .map(|(field, name)| binary(field.clone(), BinaryOperator::Eq, Expr::Identifier(name.clone())));
    let equal = joined(equalities.collect(), &BinaryOperator::And);
    let columns = names.into_iter().map(|name| ast::TableAliasColumnDef { name, data_type: None }).collect();
    let alias = ast::TableAlias { columns, ..build::alias(build::private("rows")) };
    let mut select = build::select_all(build::derived(subquery.clone(), Some(alias)));
    select.selection = Some(test(equal));
    Expr::Exists { subquery: Box::new(build::query(SetExpr::Select(select))), negated: false }
}
