//! PostgreSQL's casts, and its rules for bringing several expressions to one type.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::type_coercion::binary::comparison_coercion;
use datafusion::logical_expr::{Cast, Expr, ExprSchemable};
use tidegate_lake::scan::to_datafusion;
use tidegate_lake::types::UTC;
use tidegate_model::ErrorKind;

use super::types::{MAX_DIGITS, NUMERIC, OID, client_type, is_text, type_name};
use super::{Scope, fail};
use crate::functions;
use crate::system::Reg;
use crate::text::Style;
use crate::text::input::parse_text;

/// A quoted literal, which has no type until its place gives it one.
pub(super) fn unknown_text(expr: &Expr) -> Option<&str> {
    if let Expr::Literal(ScalarValue::Utf8(Some(text)), _) = expr { Some(text) } else { None }
}

pub(super) fn is_untyped(expr: &Expr) -> bool {
    match expr {
        Expr::Literal(value, _) => matches!(value, ScalarValue::Utf8(Some(_)) | ScalarValue::Null),
        Expr::Placeholder(parameter) => parameter.field.is_none(),
        _ => false,
    }
}

/// Whether the cast reads a date or bytes, or writes an instant.
fn takes_style(source: &DataType, target: &DataType) -> bool {
    let reads_date = source.is_string() && (target.is_temporal() || target.is_nested() || *target == DataType::Binary);
    reads_date || (target.is_string() && super::zones::has_zone(source)) || source.is_nested()
}

/// The narrowest decimal that holds every value of an integer or decimal type.
pub(super) fn decimal_of(exact: &DataType) -> DataType {
    match exact {
        DataType::Int64 | DataType::UInt64 => DataType::Decimal128(19, 0),
        integer if integer.is_integer() => DataType::Decimal128(10, 0),
        decimal => client_type(decimal, false),
    }
}

/// The type of a column that takes values of all these types. None if they are all NULL's.
pub(super) fn result_type(mut types: Vec<DataType>) -> Result<Option<DataType>> {
    types.retain(|data_type| !data_type.is_null());
    let Some(first) = types.pop() else { return Ok(None) };
    let widen = |a: DataType, b: DataType| match wider(&a, &b) {
        Some(common) => Ok(common),
        None => {
            fail(ErrorKind::TypeMismatch, format!("types {} and {} cannot be matched", type_name(&b), type_name(&a)))
        }
    };
    types.into_iter().try_fold(first, widen).map(Some)
}

fn wider(a: &DataType, b: &DataType) -> Option<DataType> {
    use DataType::*;
    let either = |test: fn(&DataType) -> bool| test(a) || test(b);
    Some(match (a, b) {
        _ if a == b => a.clone(),
        _ if is_text(a) && is_text(b) => Utf8,
        _ if Reg::of(a).is_some() => return wider(&OID, b),
        _ if Reg::of(b).is_some() => return wider(a, &OID),
        (&OID, Int16 | Int32) | (Int16 | Int32, &OID) => OID,
        _ if either(is_text) || a.is_numeric() != b.is_numeric() => return None,
        (Float64, _) | (_, Float64) => Float64,
        _ if either(DataType::is_floating) => Float32,
        _ if a.is_integer() && b.is_integer() => {
            std::cmp::max_by_key(client_type(a, false), client_type(b, false), DataType::primitive_width)
        }
        _ if let (Decimal128(p1, s1), Decimal128(p2, s2)) = (decimal_of(a), decimal_of(b)) => {
            let (whole, scale) = ((p1 as i8 - s1).max(p2 as i8 - s2), s1.max(s2));
            Decimal128(MAX_DIGITS.min((whole + scale) as u8), scale)
        }
        // DataFusion would turn these into nanoseconds, which end in the year 2262.
        (Date32 | Timestamp(..), Date32 | Timestamp(..)) => {
            let has_nanoseconds = either(|own| matches!(own, Timestamp(TimeUnit::Nanosecond, _)));
            let zone = either(|own| matches!(own, Timestamp(_, Some(_)))).then(|| UTC.into());
            Timestamp(if has_nanoseconds { TimeUnit::Nanosecond } else { TimeUnit::Microsecond }, zone)
        }
        _ => return comparison_coercion(a, b),
    })
}

impl<'a> Scope<'a> {
    pub(crate) fn style(self) -> &'a Style {
        &self.1.session.style
    }

    pub(super) fn type_of(self, expr: &Expr) -> Result<DataType> {
        functions::known_result(expr).map_or_else(|| expr.get_type(self.0), Ok)
    }

    pub(crate) fn cast(self, expr: Expr, target: &DataType) -> Result<Expr> {
        if let Some(cast) = self.reg_cast(&expr, target)? {
            return Ok(cast);
        }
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
            Expr::Literal(ScalarValue::Utf8(Some(text)), _) => self.read(&text, target)?,
            other => other,
        };
        Ok(match self.type_of(&expr)? {
            source if source == *target => expr,
            source if self.crosses_zone(&source, target) => self.cast_across_zone(expr, &source, target)?,
            source if !functions::cast::is_needed(&source, target) => {
                Expr::Cast(Cast::new(Box::new(expr), target.clone()))
            }
            source if takes_style(&source, target) => functions::cast::call_in(self.style(), expr, target)?,
            _ => functions::cast::call(expr, target)?,
        })
    }

    pub(super) fn read(self, text: &str, data_type: &DataType) -> Result<Expr> {
        Ok(Expr::Literal(parse_text(text, data_type, self.style()).map_err(to_datafusion)?, None))
    }

    /// For the branches of a CASE and its kin.
    pub(super) fn unify_results(self, mut exprs: Vec<&mut Expr>) -> Result<()> {
        let common = result_type(self.settle_untyped(&mut exprs)?)?;
        self.cast_all(exprs, common)
    }

    /// For the operands of a comparison. Here a real meets any other number as a double.
    pub(super) fn unify_operands(self, mut exprs: Vec<&mut Expr>) -> Result<()> {
        if self.style().has_mysql_literals
            && exprs.iter().any(|expr| self.type_of(expr).is_ok_and(|own| own == DataType::Boolean))
        {
            for expr in &mut exprs {
                if let Expr::Literal(ScalarValue::Int32(Some(bit @ (0 | 1))), _) = expr {
                    **expr = Expr::Literal((*bit == 1).into(), None);
                }
            }
        }
        let types = self.settle_untyped(&mut exprs)?;
        let is_mixed = types.iter().any(|own| !matches!(own, DataType::Float32 | DataType::Null));
        let common = match result_type(types.clone()) {
            Ok(Some(DataType::Float32)) if is_mixed => Some(DataType::Float64),
            Ok(Some(reg)) if Reg::of(&reg).is_some() => Some(OID),
            Ok(common) => common,
            Err(_) => return no_operator(&types),
        };
        self.cast_all(exprs, common)
    }

    /// Gives the untyped expressions the type of the others, and returns all the types.
    pub(super) fn settle_untyped(self, exprs: &mut [&mut Expr]) -> Result<Vec<DataType>> {
        let typed = exprs.iter().filter(|expr| !is_untyped(expr)).map(|expr| self.type_of(expr));
        let typed = typed.collect::<Result<Vec<_>>>()?;
        if typed.len() == exprs.len() {
            return Ok(typed);
        }
        let Ok(Some(common)) = result_type(typed.clone()) else { return Ok(typed) };
        for expr in exprs.iter_mut().filter(|expr| is_untyped(expr)) {
            **expr = match (unknown_text(expr), &common) {
                (Some(_), text) if is_text(text) => continue,
                // It keeps its own digits: '1.005' is not 1.01.
                (Some(text), DataType::Decimal128(..)) => self.read(text, &NUMERIC)?,
                _ => self.cast(std::mem::take(expr), &common)?,
            };
        }
        exprs.iter().map(|expr| self.type_of(expr)).collect()
    }

    /// DataFusion's own coercion matches the forms of text and of nested types.
    fn cast_all(self, exprs: Vec<&mut Expr>, common: Option<DataType>) -> Result<()> {
        let Some(common) = common.filter(|common| !is_text(common) && !common.is_nested()) else { return Ok(()) };
        exprs.into_iter().try_for_each(|expr| self.cast(std::mem::take(expr), &common).map(|cast| *expr = cast))
    }
}

pub(super) fn no_operator<T>(types: &[DataType]) -> Result<T> {
    let mut names: Vec<_> = types.iter().map(type_name).collect();
    names.dedup();
    fail(ErrorKind::UndefinedFunction, format!("operator does not exist for {}", names.join(" and ")))
}
