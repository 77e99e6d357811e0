//! From a DataFusion filter to a predicate over field ids. What is not understood becomes `Unknown`, which prunes nothing.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{BinaryExpr, Expr, Like, Operator};
use iceberg::spec::{NestedFieldRef, Schema, Type};
use tidegate_model::{Comparison, Predicate, Test, Value};

use crate::types::query_type;
use crate::values::{self, MICROS_PER_DAY};

/// The name of the function that makes floats that are equal in SQL equal in their bits.
pub const FLOAT_KEY: &str = "pg_float_key";

/// A predicate that holds for at least the rows for which all the filters are true.
pub fn to_predicate(filters: &[Expr], schema: &Schema) -> Predicate {
    Predicate::And(filters.iter().map(|filter| convert(filter, false, schema)).collect())
}

/// With `negated`, it holds for at least the rows for which `expr` is false, as opposed to true or NULL.
fn convert(expr: &Expr, negated: bool, schema: &Schema) -> Predicate {
    try_convert(expr, negated, schema).unwrap_or(Predicate::Unknown)
}

fn try_convert(expr: &Expr, negated: bool, schema: &Schema) -> Option<Predicate> {
    let junction = |is_and: bool, parts| if is_and != negated { Predicate::And(parts) } else { Predicate::Or(parts) };
    let compare = |column: &Expr, comparison: Comparison, literal: &Expr| {
        Operand::of(column, schema)?
            .compare(if negated { comparison.negated() } else { comparison }, literal.as_literal()?)
    };
    Some(match expr {
        Expr::Alias(alias) => convert(&alias.expr, negated, schema),
        Expr::Not(inner) => convert(inner, !negated, schema),
        Expr::IsTrue(inner) if !negated => convert(inner, false, schema),
        Expr::IsFalse(inner) if !negated => convert(inner, true, schema),
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Operator::And | Operator::Or), right }) => {
            junction(*op == Operator::And, vec![convert(left, negated, schema), convert(right, negated, schema)])
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if left.as_literal().is_some() => {
            compare(right, comparison(op.swap()?)?, left)?
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) => compare(left, comparison(*op)?, right)?,
        Expr::Between(between) if between.negated => {
            let ends = [(Comparison::Lt, &between.low), (Comparison::Gt, &between.high)];
            junction(
                false,
                ends.iter().map(|(comparison, end)| compare(&between.expr, *comparison, end)).collect::<Option<_>>()?,
            )
        }
        Expr::Between(between) => {
            let ends = [(Comparison::GtEq, &between.low), (Comparison::LtEq, &between.high)];
            junction(
                true,
                ends.iter().map(|(comparison, end)| compare(&between.expr, *comparison, end)).collect::<Option<_>>()?,
            )
        }
        Expr::InList(list) => {
            let (operand, literals) = (Operand::of(&list.expr, schema)?, list.list.iter().map(Expr::as_literal));
            let excludes = list.negated != negated;
            if !excludes && operand.scale == Scale::Same {
                let values = literals.map(|literal| operand.value(literal?)).collect::<Option<_>>()?;
                return Some(Predicate::Field(operand.field_id, Test::In(values)));
            }
            let comparison = if excludes { Comparison::NotEq } else { Comparison::Eq };
            let parts = literals.map(|literal| operand.compare(comparison, literal?)).collect::<Option<_>>()?;
            if excludes { Predicate::And(parts) } else { Predicate::Or(parts) }
        }
        // Writers disagree on whether a null struct counts among its children's nulls.
        Expr::IsNull(column) | Expr::IsNotNull(column) if matches!(**column, Expr::Column(_)) => {
            let test = if matches!(expr, Expr::IsNull(_)) != negated { Test::IsNull } else { Test::NotNull };
            Predicate::Field(Operand::of(column, schema)?.field_id, test)
        }
        Expr::Like(Like { negated: false, case_insensitive: false, escape_char: None | Some('\\'), expr, pattern })
            if !negated =>
        {
            let prefix = pattern
                .as_literal()?
                .try_as_str()??
                .split(['%', '_', '\\'])
                .next()
                .filter(|prefix| !prefix.is_empty())?;
            let operand = Operand::of(expr, schema).filter(|operand| is_text(&operand.data_type))?;
            Predicate::Field(operand.field_id, Test::StartsWith(prefix.into()))
        }
        flag => compare(flag, Comparison::Eq, &Expr::Literal(true.into(), None))?,
    })
}

fn comparison(operator: Operator) -> Option<Comparison> {
    Some(match operator {
        Operator::Eq => Comparison::Eq,
        Operator::NotEq => Comparison::NotEq,
        Operator::Lt => Comparison::Lt,
        Operator::LtEq => Comparison::LtEq,
        Operator::Gt => Comparison::Gt,
        Operator::GtEq => Comparison::GtEq,
        _ => return None,
    })
}

/// A column, perhaps under one cast that keeps its order.
struct Operand {
    field_id: i32,
    data_type: DataType,
    scale: Scale,
}

/// How a cast changes the number that stands for a value.
#[derive(Clone, Copy, PartialEq)]
enum Scale {
    Same,
    Multiplied(i128),
    /// Rounding down, or toward zero.
    Divided(i128),
}

impl Operand {
    fn of(expr: &Expr, schema: &Schema) -> Option<Self> {
        let (column, cast_to) = match expr {
            // Bounds already treat the two zeros as one, and all NaNs too.
            Expr::ScalarFunction(call) if call.name() == FLOAT_KEY => return Self::of(call.args.first()?, schema),
            Expr::Cast(cast) => (&*cast.expr, Some(cast.field.data_type())),
            _ => (expr, None),
        };
        let field = field(column, schema)?;
        let own_type = query_type(field.field_type.as_primitive_type()?);
        let data_type = cast_to.unwrap_or(&own_type).clone();
        Some(Self { field_id: field.id, scale: scale(&own_type, &data_type)?, data_type })
    }

    fn value(&self, literal: &ScalarValue) -> Option<Value<'static>> {
        values::from_scalar(literal).filter(|_| scale(&self.data_type, &literal.data_type()) == Some(Scale::Same))
    }

    fn compare(&self, comparison: Comparison, literal: &ScalarValue) -> Option<Predicate> {
        use Comparison::*;
        let test = |comparison, value| Predicate::Field(self.field_id, Test::Compare(comparison, value));
        // The column's values from `first` to `last` are those that the cast may turn into the literal.
        let (first, last) = match (self.scale, self.value(literal)?) {
            (Scale::Same, value) => return Some(test(comparison, value)),
            (Scale::Multiplied(factor), Value::Int(int)) => (-(-int).div_euclid(factor), int.div_euclid(factor)),
            (Scale::Divided(factor), Value::Int(int @ 1..)) => {
                (int.checked_mul(factor)?, (int + 1).checked_mul(factor)? - 1)
            }
            _ => return None,
        };
        Some(match comparison {
            Eq => Predicate::And(vec![test(GtEq, Value::Int(first)), test(LtEq, Value::Int(last))]),
            NotEq => return None,
            Lt | GtEq => test(comparison, Value::Int(first)),
            LtEq | Gt => test(comparison, Value::Int(last)),
        })
    }
}

fn field<'a>(expr: &Expr, schema: &'a Schema) -> Option<&'a NestedFieldRef> {
    match expr {
        Expr::Column(column) => schema.as_struct().field_by_name(&column.name),
        Expr::ScalarFunction(call) if call.name() == "get_field" => {
            let (parent, names) = call.args.split_first()?;
            names.iter().try_fold(field(parent, schema)?, |parent, name| match &*parent.field_type {
                Type::Struct(children) => children.field_by_name(name.as_literal()?.try_as_str()??),
                _ => None,
            })
        }
        _ => None,
    }
}

fn is_text(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Utf8 | DataType::Utf8View | DataType::LargeUtf8)
}

fn scale(from: &DataType, to: &DataType) -> Option<Scale> {
    use DataType::*;
    let units_per_one = |data_type: &DataType| match data_type {
        Int32 | Int64 => Some(("number", 1)),
        Decimal128(_, scale) => Some(("number", 10i128.checked_pow((*scale).try_into().ok()?)?)),
        Date32 => Some(("days", 1)),
        Timestamp(_, Some(zone)) if !matches!(&**zone, "UTC" | "+00:00") => None,
        Timestamp(TimeUnit::Microsecond, _) => Some(("days", MICROS_PER_DAY)),
        Timestamp(TimeUnit::Nanosecond, _) => Some(("days", MICROS_PER_DAY * 1000)),
        _ => None,
    };
    if from == to || (is_text(from) && is_text(to)) || (from, to) == (&Float32, &Float64) {
        return Some(Scale::Same);
    }
    match (units_per_one(from)?, units_per_one(to)?) {
        ((from_kind, _), (to_kind, _)) if from_kind != to_kind => None,
        ((_, from), (_, to)) if from == to => Some(Scale::Same),
        ((_, from), (_, to)) if from < to => Some(Scale::Multiplied(to / from)),
        (("days", from), (_, to)) => Some(Scale::Divided(from / to)),
        _ => None,
    }
}
