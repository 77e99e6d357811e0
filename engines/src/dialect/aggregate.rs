//! Aggregates and window functions.

use arrow::datatypes::DataType;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::{
    Aggregate, Expr, SortExpr, Window, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition,
};

use super::expression::{Scope, unaliased};
use super::relation::{Relation, Selection, direction};
use super::{Generator, Operand, Sql, inexpressible, integer, list};
use crate::Declined;

impl Generator<'_> {
    pub(super) fn aggregate(&mut self, aggregate: &Aggregate) -> Result<Relation, Declined> {
        let (input, scope) = self.input(&aggregate.input)?;
        let (mut selection, references) = (Selection::default(), self.outer_references);
        for key in &aggregate.group_expr {
            let key = self.visible_value(key, &scope)?;
            self.select(&mut selection, Ok(key));
        }
        for expression in &aggregate.aggr_expr {
            let Expr::AggregateFunction(call) = unaliased(expression) else { return inexpressible(expression) };
            let arguments = self.arguments(&call.params.args, &scope)?;
            let order = self.order_by(&call.params.order_by, &scope)?;
            let call_sql = aggregate_call(call.func.name(), &arguments, call.params.distinct, &order)?;
            let filter = self.filter_clause(call.params.filter.as_deref(), &scope)?;
            let value = self.typed(format_args!("{call_sql}{filter}"), &scope.type_of(expression)?)?;
            self.select(&mut selection, Ok(value));
        }
        // SQL would give such an aggregate to the outer query.
        if self.outer_references > references {
            return inexpressible("an aggregate of an outer query's column");
        }
        let keys = match aggregate.group_expr.len() {
            0 if aggregate.aggr_expr.is_empty() => " GROUP BY ()".to_owned(),
            0 => String::new(),
            count => format!(" GROUP BY {}", list(1..=count)),
        };
        Ok(self.derive(selection, &format!("{}{keys}", input.from)))
    }

    pub(super) fn window(&mut self, window: &Window) -> Result<Relation, Declined> {
        let (mut input, scope) = self.input(&window.input)?;
        let (input_is_sorted, references) = (!std::mem::take(&mut input.order).is_empty(), self.outer_references);
        let mut selection = Selection::of(&input);
        for expression in &window.window_expr {
            let Expr::WindowFunction(call) = unaliased(expression) else { return inexpressible(expression) };
            if input_is_sorted && call.params.order_by.iter().all(|key| !key.expr.any_column_refs()) {
                return inexpressible("a window that takes its order from a subquery");
            }
            let call = self.window_call(call, &scope)?;
            let value = self.typed(call, &scope.type_of(expression)?)?;
            self.select(&mut selection, Ok(value));
        }
        if self.outer_references > references {
            return inexpressible("a window over an outer query's column");
        }
        Ok(self.derive(selection, &input.from))
    }

    /// An aggregate may return one of its arguments, as `min` does.
    fn arguments(&mut self, expressions: &[Expr], scope: &Scope) -> Result<Vec<Operand>, Declined> {
        let mut operands = self.operands(expressions, scope)?;
        for (operand, expression) in operands.iter_mut().zip(expressions) {
            if operand.data_type.is_floating() {
                operand.sql = self.visible_value(expression, scope)?;
            }
        }
        Ok(operands)
    }

    fn window_call(&mut self, call: &WindowFunction, scope: &Scope) -> Sql {
        let (name, parameters) = (call.fun.name(), &call.params);
        let arguments = self.arguments(&parameters.args, scope)?;
        let is_count =
            |operand: &Operand, least| operand.integer().is_some_and(|count| (least..1 << 31).contains(&count));
        let (function, has_frame) = match (&call.fun, name, &arguments[..]) {
            (WindowFunctionDefinition::AggregateUDF(_), ..) => {
                (aggregate_call(name, &arguments, parameters.distinct, "")?, true)
            }
            (_, "row_number" | "rank" | "dense_rank" | "percent_rank" | "cume_dist", []) => {
                (format!("{name}()"), false)
            }
            (_, "lag" | "lead", [value]) => (format!("{name}({value})"), false),
            (_, "lag" | "lead", [value, offset]) if is_count(offset, 0) => {
                (format!("{name}({value}, {offset})"), false)
            }
            (_, "lag" | "lead", [value, offset, Operand { constant: Some(default), .. }])
                if is_count(offset, 0)
                    && let Ok(default) = default.cast_to(&value.data_type) =>
            {
                (format!("{name}({value}, {offset}, {})", self.dialect.literal(&default)?), false)
            }
            (_, "first_value" | "last_value", [value]) => (format!("{name}({value})"), true),
            (_, "nth_value", [value, position]) if is_count(position, 1) => {
                (format!("{name}({value}, {position})"), true)
            }
            _ => return inexpressible(format_args!("the window function {name}")),
        };
        if parameters.null_treatment == Some(NullTreatment::IgnoreNulls) {
            return inexpressible("IGNORE NULLS");
        }
        let filter = self.filter_clause(parameters.filter.as_deref(), scope)?;
        let groups = list(self.operands(&parameters.partition_by, scope)?);
        let groups = if groups.is_empty() { groups } else { format!("PARTITION BY {groups}") };
        let order = self.order_by(&parameters.order_by, scope)?;
        let frame = if has_frame { frame(&parameters.window_frame)? } else { String::new() };
        Ok(format!("{function}{filter} OVER ({groups}{order}{frame})"))
    }

    pub(super) fn order_by(&mut self, keys: &[SortExpr], scope: &Scope) -> Sql {
        let keys = keys.iter().map(|key| Ok(format!("{} {}", self.value(&key.expr, scope)?, direction(key))));
        let keys = list(keys.collect::<Result<Vec<_>, Declined>>()?);
        Ok(if keys.is_empty() { keys } else { format!(" ORDER BY {keys}") })
    }

    fn filter_clause(&mut self, filter: Option<&Expr>, scope: &Scope) -> Sql {
        filter.map_or(Ok(String::new()), |filter| Ok(format!(" FILTER (WHERE {})", self.value(filter, scope)?)))
    }
}

fn aggregate_call(name: &str, arguments: &[Operand], is_distinct: bool, order: &str) -> Sql {
    let distinct = if is_distinct { "DISTINCT " } else { "" };
    match (name, arguments) {
        ("count", []) => Ok("count(*)".into()),
        ("count", [Operand { constant: Some(value), .. }]) if !value.is_null() && !is_distinct => Ok("count(*)".into()),
        ("count" | "min" | "max" | "bool_and" | "bool_or", [value]) => Ok(format!("{name}({distinct}{value})")),
        ("sum", [value]) if value.data_type.is_numeric() => Ok(format!("sum({distinct}{value})")),
        ("avg", [value]) if value.data_type == DataType::Float64 => Ok(format!("avg({distinct}{value})")),
        ("string_agg", [value, separator]) if separator.text().is_some() && !order.is_empty() && !is_distinct => {
            Ok(format!("string_agg({value}, {separator}{order})"))
        }
        _ => inexpressible(format_args!("the aggregate {name}")),
    }
}

fn frame(frame: &WindowFrame) -> Sql {
    let units = match frame.units {
        WindowFrameUnits::Rows => "ROWS",
        WindowFrameUnits::Range => "RANGE",
        WindowFrameUnits::Groups => return inexpressible("a GROUPS frame"),
    };
    let bound = |bound: &WindowFrameBound| {
        let (distance, side) = match bound {
            WindowFrameBound::CurrentRow => return Ok("CURRENT ROW".to_owned()),
            WindowFrameBound::Preceding(distance) => (distance, "PRECEDING"),
            WindowFrameBound::Following(distance) => (distance, "FOLLOWING"),
        };
        match integer(distance) {
            _ if distance.is_null() => Ok(format!("UNBOUNDED {side}")),
            Some(rows) if frame.units == WindowFrameUnits::Rows => Ok(format!("{rows} {side}")),
            // Engines differ where the key plus the distance overflows.
            _ => inexpressible("a RANGE frame with a distance"),
        }
    };
    Ok(format!(" {units} BETWEEN {} AND {}", bound(&frame.start_bound)?, bound(&frame.end_bound)?))
}
