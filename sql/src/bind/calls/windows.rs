//! The window functions that are not aggregates.

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::functions_window::lead_lag::{lag_udwf, lead_udwf};
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{Expr, lit, when};
use tidegate_model::ErrorKind;

use super::{constant_integer, has_parameter};
use crate::bind::{Scope, fail, unsupported};
use crate::evaluate_constant;

impl Scope<'_> {
    pub(super) fn window_function(self, call: Expr) -> Result<Expr> {
        let Expr::WindowFunction(mut call) = call else { return Ok(call) };
        let name = call.fun.name().to_owned();
        match (name.as_str(), &mut call.params.args[..]) {
            ("lag" | "lead", [_, _] | [_, _, _]) => return self.neighbour(*call),
            ("ntile", [count]) | ("nth_value", [_, count]) => {
                *count = match self.constant_count(count, &name)? {
                    (..1, _) => {
                        return fail(
                            ErrorKind::InvalidParameter,
                            format!("the argument of {name} must be greater than zero"),
                        );
                    }
                    (_, count) => count,
                };
            }
            _ => {}
        }
        let call = Expr::WindowFunction(call);
        if name == "ntile" { self.cast(call, &DataType::Int32) } else { self.signed(call) }
    }

    /// Its value, and the argument to pass. While a statement is only described, a parameter counts as 1.
    fn constant_count(self, count: &Expr, function: &str) -> Result<(i64, Expr)> {
        match self.integer(count)? {
            count if let Some(value) = constant_integer(&count) => Ok((value, lit(value))),
            count if has_parameter(&count) => Ok((1, count)),
            _ => unsupported(format_args!("{function} with a count that is not a constant")),
        }
    }

    fn neighbour(self, mut call: WindowFunction) -> Result<Expr> {
        let (offset, argument) = self.constant_count(&call.params.args[1], call.fun.name())?;
        call.params.args[1] = if offset < 0 { lit(-offset) } else { argument };
        if offset < 0 {
            call.fun = if call.fun.name() == "lag" { lead_udwf() } else { lag_udwf() }.into();
        }
        let [value, _, default] = &mut call.params.args[..] else { return Ok(call.into()) };
        self.unify_results(vec![value, default])?;
        if let Some(constant) = evaluate_constant(default) {
            *default = lit(constant.cast_to(&self.type_of(value)?)?);
            return Ok(call.into());
        }
        // DataFusion's default is a constant. Where there is no such row, a column that is never NULL gives NULL.
        let default = call.params.args.remove(2);
        let mut finds_row = call.clone();
        finds_row.params.args[0] = call.params.args[0].clone().is_null();
        when(Expr::from(finds_row).is_null(), default).otherwise(call.into())
    }
}
