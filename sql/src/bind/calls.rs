//! The types and meanings of PostgreSQL's functions and conditional expressions, where DataFusion's differ.

use arrow::datatypes::{DataType, TimeUnit};
use datafusion::common::{DFSchema, Result};
use datafusion::functions::expr_fn::date_part;
use datafusion::functions_aggregate::count::count_udaf;
use datafusion::functions_aggregate::sum::sum_udaf;
use datafusion::logical_expr::expr::{ScalarFunction, WindowFunction};
use datafusion::logical_expr::{AggregateUDF, Expr, ExprSchemable, Operator, WindowFunctionDefinition, lit, when};
use tidegate_lake::scan::to_datafusion;
use tidegate_model::Error;

use super::operators::{arithmetic, as_text};
use super::types::{INTERVAL, MAX_DIGITS, client_type, timestamptz};
use super::unify::{cast, decimal_of, unify};
use crate::functions::{self, Checked};

pub(super) fn resolve(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    match &mut expr {
        Expr::BinaryExpr(distinct) => unify(vec![&mut distinct.left, &mut distinct.right], schema)?,
        Expr::Between(between) => unify(vec![&mut between.expr, &mut between.low, &mut between.high], schema)?,
        Expr::InList(list) => unify([&mut *list.expr].into_iter().chain(&mut list.list).collect(), schema)?,
        Expr::InSubquery(subquery) => {
            if let Some(column) = subquery.subquery.subquery.schema().fields().first() {
                let mut stand_in = Expr::Literal(column.data_type().try_into()?, None);
                unify(vec![&mut subquery.expr, &mut stand_in], schema)?;
            }
        }
        Expr::Case(case) => {
            let (tests, results): (Vec<_>, Vec<_>) =
                case.when_then_expr.iter_mut().map(|(when, then)| (&mut **when, &mut **then)).unzip();
            unify(results.into_iter().chain(case.else_expr.as_deref_mut()).collect(), schema)?;
            if let Some(operand) = &mut case.expr {
                unify(tests.into_iter().chain([&mut **operand]).collect(), schema)?;
            }
        }
        Expr::Negative(operand) if operand.get_type(schema)?.is_integer() => {
            return Ok(Checked::Negate.call(vec![std::mem::take(operand)]));
        }
        Expr::ScalarFunction(call) => {
            return scalar(ScalarFunction::new_udf(call.func.clone(), std::mem::take(&mut call.args)), schema);
        }
        Expr::AggregateFunction(_) | Expr::WindowFunction(_) => return aggregate(expr, schema),
        _ => {}
    }
    Ok(expr)
}

fn scalar(mut call: ScalarFunction, schema: &DFSchema) -> Result<Expr> {
    let name = call.name().to_owned();
    let types = call.args.iter().map(|argument| argument.get_type(schema)).collect::<Result<Vec<_>>>()?;
    match (name.as_str(), &mut call.args[..]) {
        ("nullif", [value, other]) if types.iter().any(DataType::is_floating) => {
            // As a comparison, so that the two zeros are equal.
            unify(vec![value, other], schema)?;
            let null = Expr::Literal(value.get_type(schema)?.try_into()?, None);
            return when(value.clone().eq(other.clone()), null).otherwise(value.clone());
        }
        ("ceil" | "floor", [number]) if let DataType::Decimal128(precision, scale) = types[0] => {
            // Rounding up may need one more digit.
            let precision = MAX_DIGITS.min(precision + 1);
            *number = cast(std::mem::take(number), &DataType::Decimal128(precision, scale), schema)?;
            return cast(Expr::ScalarFunction(call), &DataType::Decimal128(precision, 0), schema);
        }
        ("coalesce" | "nullif" | "greatest" | "least", arguments) => unify(arguments.iter_mut().collect(), schema)?,
        // DataFusion's gives one array, where PostgreSQL's gives rows.
        ("generate_series", _) => return Err(to_datafusion(Error::unsupported("generate_series outside FROM"))),
        ("concat" | "concat_ws", arguments) => {
            arguments.iter_mut().try_for_each(|argument| as_text(argument, schema))?
        }
        ("date_part", _) => return date_field(Expr::ScalarFunction(call), |_| DataType::Float64, schema),
        ("date_trunc", [_, date]) if types[1] == DataType::Date32 => {
            *date = cast(std::mem::take(date), &timestamptz(), schema)?
        }
        ("round", [float]) if types[0].is_floating() => {
            return Ok(functions::round_to_even(cast(std::mem::take(float), &DataType::Float64, schema)?));
        }
        ("round", [integer, _]) if types[0].is_integer() => {
            *integer = cast(std::mem::take(integer), &decimal_of(&types[0]), schema)?
        }
        ("power" | "sqrt" | "cbrt" | "exp" | "ln" | "log" | "log10", arguments) => {
            for argument in arguments {
                *argument = cast(std::mem::take(argument), &DataType::Float64, schema)?;
            }
        }
        _ => {}
    }
    let expr = Expr::ScalarFunction(call);
    let takes_nanoseconds =
        types.iter().any(|argument| matches!(argument, DataType::Timestamp(TimeUnit::Nanosecond, _)));
    // An error here is about the arguments' types, and DataFusion's analyzer words it better.
    match expr.get_type(schema) {
        Ok(DataType::UInt64) => cast(expr, &DataType::Int32, schema),
        Ok(result @ DataType::Timestamp(..)) if name != "get_field" => {
            cast(expr, &client_type(&result, takes_nanoseconds), schema)
        }
        _ => Ok(expr),
    }
}

pub(super) fn extract(expr: Expr, schema: &DFSchema) -> Result<Expr> {
    date_field(expr, |scale| DataType::Decimal128(19 + scale, scale as i8), schema)
}

/// `result` gives the type for a field with that many decimals. DataFusion's seconds and milliseconds lack theirs.
fn date_field(mut expr: Expr, result: fn(u8) -> DataType, schema: &DFSchema) -> Result<Expr> {
    // A difference of timestamps has days, and fewer than 24 hours.
    if let Expr::ScalarFunction(call) = &mut expr
        && let [_, value] = &mut call.args[..]
        && matches!(value.get_type(schema)?, DataType::Duration(_))
    {
        *value = cast(std::mem::take(value), &INTERVAL, schema)?;
    }
    let Expr::ScalarFunction(ScalarFunction { args, .. }) = &expr else { return Ok(expr) };
    let [field, value] = &args[..] else { return Ok(expr) };
    let field = field.as_literal().and_then(|field| field.try_as_str().flatten()).unwrap_or_default().to_lowercase();
    let scale = match field.trim_matches('\'').trim_end_matches('s') {
        "second" => 6,
        "millisecond" => 3,
        "epoch" if value.get_type(schema)? == INTERVAL => {
            return cast(functions::epoch(value.clone()), &result(6), schema);
        }
        "epoch" if value.get_type(schema)? != DataType::Date32 => return cast(expr, &result(6), schema),
        _ => return cast(expr, &result(0), schema),
    };
    let microseconds = cast(date_part(lit("microsecond"), value.clone()), &result(0), schema)?;
    cast(arithmetic(microseconds, Operator::Divide, lit(10i32.pow(scale.into())), schema)?, &result(scale), schema)
}

/// The function and the arguments of an aggregate, with or without a window.
fn aggregate_parts(expr: &mut Expr) -> Option<(&mut std::sync::Arc<AggregateUDF>, &mut [Expr])> {
    match expr {
        Expr::AggregateFunction(call) => Some((&mut call.func, &mut call.params.args)),
        Expr::WindowFunction(call) => match &mut **call {
            WindowFunction { fun: WindowFunctionDefinition::AggregateUDF(function), params } => {
                Some((function, &mut params.args))
            }
            _ => None,
        },
        _ => None,
    }
}

fn aggregate(mut expr: Expr, schema: &DFSchema) -> Result<Expr> {
    if let Some((function, [argument])) = aggregate_parts(&mut expr)
        && matches!(function.name(), "min" | "max")
        && argument.get_type(schema)?.is_floating()
    {
        *function = functions::float_extreme(function.clone());
    }
    if let Some((function, [argument])) = aggregate_parts(&mut expr)
        && let is_average = function.name() == "avg"
        && (is_average || function.name() == "sum")
        && let argument_type = argument.get_type(schema)?
        && (argument_type.is_integer() || argument_type.is_decimal())
    {
        let plain = argument.clone();
        if argument_type == DataType::Int64 {
            // DataFusion's sum of these wraps around.
            *argument = cast(plain.clone(), &DataType::Decimal128(MAX_DIGITS, 0), schema)?;
        }
        *function = sum_udaf();
        if !is_average {
            return Ok(expr);
        }
        let mut count = expr.clone();
        if let Some((function, [argument])) = aggregate_parts(&mut count) {
            (*function, *argument) = (count_udaf(), plain);
        }
        return arithmetic(expr, Operator::Divide, cast(count, &decimal_of(&DataType::Int64), schema)?, schema);
    }
    match (&expr, expr.get_type(schema)) {
        (Expr::WindowFunction(call), _) if call.fun.name() == "ntile" => cast(expr, &DataType::Int32, schema),
        (_, Ok(DataType::UInt64)) => cast(expr, &DataType::Int64, schema),
        _ => Ok(expr),
    }
}
