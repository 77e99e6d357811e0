//! Window functions.

use arrow::datatypes::DataType;
use arrow::temporal_conversions::MICROSECONDS_IN_DAY;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction};
use datafusion::logical_expr::{
    Expr, SortExpr, Window, WindowFrame, WindowFrameBound, WindowFrameUnits, WindowFunctionDefinition,
};

use super::aggregate::Call;
use super::expression::{COERCE, Scope, unaliased};
use super::relation::{Relation, Selection, direction};
use super::{Generator, Sql, inexpressible, integer, list};
use crate::Declined;

/// For the functions that some engines refuse without an order.
const ANY_ORDER: &str = " ORDER BY CAST(1 AS BIGINT)";

impl Generator<'_> {
    pub(super) fn window(&mut self, window: &Window) -> Result<Relation, Declined> {
        let (mut input, scope) = self.input(&window.input)?;
        let (input_is_sorted, references) = (!std::mem::take(&mut input.order).is_empty(), self.outer_references());
        let mut selection = Selection::of(&input);
        for expression in &window.window_expr {
            let Expr::WindowFunction(call) = unaliased(expression) else { return inexpressible(expression) };
            if input_is_sorted && call.params.order_by.iter().all(|key| !key.expr.any_column_refs()) {
                return inexpressible("a window that takes its order from a subquery");
            }
            let value = self.window_call(call, scope.type_of(expression)?, &scope, &mut input)?;
            self.select(&mut selection, Ok(value));
        }
        if self.outer_references() > references {
            return inexpressible("a window over an outer query's column");
        }
        Ok(self.derive(selection, &input.from))
    }

    fn window_call(&mut self, call: &WindowFunction, result: DataType, scope: &Scope, input: &mut Relation) -> Sql {
        let (name, parameters) = (call.fun.name(), &call.params);
        if parameters.null_treatment == Some(NullTreatment::IgnoreNulls) || parameters.distinct {
            return inexpressible("IGNORE NULLS or DISTINCT in a window");
        }
        let groups = parameters.partition_by.iter().map(|key| self.group_key(key, scope));
        let groups = list(groups.collect::<Result<Vec<_>, _>>()?);
        let groups = if groups.is_empty() { groups } else { format!("PARTITION BY {groups}") };
        let is_aggregate = matches!(call.fun, WindowFunctionDefinition::AggregateUDF(_));
        let rows = if is_aggregate || name.ends_with("_value") {
            self.order_and_frame(&parameters.order_by, &parameters.window_frame, scope)?
        } else {
            Some(self.order_by(&parameters.order_by, scope)?).filter(|own| !own.is_empty()).unwrap_or(ANY_ORDER.into())
        };
        let over = format!(" OVER ({groups}{rows})");
        if is_aggregate {
            let call = Call {
                name,
                arguments: &parameters.args,
                is_distinct: false,
                filter: parameters.filter.as_deref(),
                result,
            };
            return self.aggregate_call(&call, "", &over, scope, input);
        }
        let mut arguments = self.operands(&parameters.args, scope)?;
        if let [_, _, default] = &mut arguments[..] {
            *default = self.convert(default.clone(), &result, COERCE)?;
        }
        self.dialect.call_with(name, &arguments, &result, &[("OVER", &over)])
    }

    fn order_and_frame(&mut self, keys: &[SortExpr], frame: &WindowFrame, scope: &Scope) -> Sql {
        let bounds = [&frame.start_bound, &frame.end_bound];
        let has_distance = bounds.iter().any(|bound| distance(bound).is_some());
        let (units, order) = match (frame.units, keys) {
            (WindowFrameUnits::Range, [key]) if has_distance => ("RANGE", self.range_order(key, scope)?),
            (WindowFrameUnits::Groups, _) if has_distance && self.dialect.abilities().groups_frames => {
                ("GROUPS", self.order_by(keys, scope)?)
            }
            (WindowFrameUnits::Rows, _) => ("ROWS", self.order_by(keys, scope)?),
            _ if has_distance => return inexpressible("this GROUPS or RANGE frame"),
            _ => ("RANGE", self.order_by(keys, scope)?),
        };
        let bound = |bound: &WindowFrameBound| {
            let side = if matches!(bound, WindowFrameBound::Preceding(_)) { "PRECEDING" } else { "FOLLOWING" };
            match (bound, distance(bound)) {
                (WindowFrameBound::CurrentRow, _) => Ok("CURRENT ROW".to_owned()),
                (_, None) => Ok(format!("UNBOUNDED {side}")),
                (_, Some(distance)) => Ok(format!("{} {side}", distance_text(distance)?)),
            }
        };
        let order = if order.is_empty() { ANY_ORDER } else { &order };
        Ok(format!("{order} {units} BETWEEN {} AND {}", bound(bounds[0])?, bound(bounds[1])?))
    }

    /// The key as a number with room for the distance, since engines differ where their sum overflows.
    fn range_order(&mut self, key: &SortExpr, scope: &Scope) -> Sql {
        let value = self.operand(&key.expr, scope)?;
        let number = match value.data_type {
            DataType::Int16 | DataType::Int32 => self.typed(&value, &DataType::Int64)?,
            DataType::Int64 => self.typed(&value, &DataType::Decimal128(21, 0))?,
            DataType::Decimal128(digits @ ..30, scale @ ..10) => {
                self.typed(&value, &DataType::Decimal128(digits.max(29) + 1, scale))?
            }
            DataType::Date32 | DataType::Timestamp(..) => {
                self.dialect.call("microseconds", &[value], &DataType::Int64)?
            }
            _ => return inexpressible("a RANGE frame over this type"),
        };
        Ok(format!(" ORDER BY {number} {}", direction(key)))
    }
}

fn distance(bound: &WindowFrameBound) -> Option<&ScalarValue> {
    match bound {
        WindowFrameBound::Preceding(distance) | WindowFrameBound::Following(distance) => {
            Some(distance).filter(|distance| !distance.is_null())
        }
        WindowFrameBound::CurrentRow => None,
    }
}

fn distance_text(distance: &ScalarValue) -> Sql {
    use arrow::datatypes::{Decimal128Type, DecimalType};
    match distance {
        ScalarValue::Decimal128(Some(digits @ 0..0x8000_0000), precision, scale) => {
            Ok(Decimal128Type::format_decimal(*digits, *precision, *scale))
        }
        ScalarValue::IntervalMonthDayNano(Some(interval))
            if interval.months == 0 && (0..1 << 20).contains(&interval.days) && interval.nanoseconds >= 0 =>
        {
            Ok((i64::from(interval.days) * MICROSECONDS_IN_DAY + interval.nanoseconds / 1000).to_string())
        }
        _ if let Some(count @ 0..0x8000_0000) = integer(distance) => Ok(count.to_string()),
        _ => inexpressible("a frame of this length"),
    }
}
