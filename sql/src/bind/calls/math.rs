//! Mathematical functions. With a numeric argument and no float, most give a numeric. Otherwise they give a double.

use arrow::datatypes::DataType;
use datafusion::common::Result;
use datafusion::functions::math::{abs, factorial, gcd, lcm};
use datafusion::logical_expr::Operator::{Divide, Minus, Modulo, Multiply, Plus};
use datafusion::logical_expr::{Expr, lit, when};
use tidegate_model::ErrorKind;

use super::constant_integer;
use crate::bind::types::MAX_DIGITS;
use crate::bind::{Scope, fail};
use crate::evaluate_constant;
use crate::functions::{decimal, float, transcendental};

/// `round(x, 30)` pads to no more than this, to leave room for the whole part.
const MAX_PADDED_SCALE: i8 = 20;

impl Scope<'_> {
    pub(super) fn math(self, name: &str, arguments: &[Expr], types: &[DataType]) -> Result<Option<Expr>> {
        let name = match name {
            "ceiling" => "ceil",
            "pow" => "power",
            "log10" if arguments.len() == 1 => "log",
            same => same,
        };
        let is_numeric = types.iter().any(DataType::is_decimal) && !types.iter().any(DataType::is_floating);
        Ok(Some(match (name, arguments) {
            ("abs", [number]) if types[0].is_numeric() => abs().call(vec![number.clone()]),
            ("mod", [a, b]) => self.arithmetic(a.clone(), Modulo, b.clone())?,
            ("gcd" | "lcm", [_, _]) if types.iter().all(DataType::is_integer) => {
                let result = if types.contains(&DataType::Int64) { DataType::Int64 } else { DataType::Int32 };
                self.cast(if name == "gcd" { gcd() } else { lcm() }.call(arguments.to_vec()), &result)?
            }
            ("factorial", [count]) => {
                self.decimal(&factorial().call(vec![self.cast(self.integer(count)?, &DataType::Int64)?]))?
            }
            ("div", [a, b]) => {
                let (a, b) = (self.decimal(a)?, self.decimal(b)?);
                let multiple = self.arithmetic(a.clone(), Minus, self.arithmetic(a, Modulo, b.clone())?)?;
                self.call("trunc", &[self.arithmetic(multiple, Divide, b)?])?
            }
            ("width_bucket", [value, low, high, count]) => self.width_bucket(value, [low, high], count)?,
            ("round" | "trunc", [value, places]) => {
                self.round(name, self.decimal(value)?, Some(self.integer(places)?))?
            }
            ("round" | "trunc", [value]) if is_numeric => self.round(name, value.clone(), Some(lit(0)))?,
            ("ceil" | "floor", [value]) if is_numeric => self.round(name, value.clone(), None)?,
            ("sign", [value]) if is_numeric => decimal::sign(value.clone()),
            ("power", [base, exponent]) if is_numeric && let Some(count @ 2..=4) = constant_integer(exponent) => {
                (1..count).try_fold(base.clone(), |product, _| self.arithmetic(product, Multiply, base.clone()))?
            }
            ("log", [value]) if is_numeric => self.transcendental(name, &[lit(10), value.clone()])?,
            ("log", [_, _]) => self.transcendental(name, arguments)?,
            ("sqrt" | "ln" | "exp", [_]) | ("power", [_, _]) if is_numeric => self.transcendental(name, arguments)?,
            _ if let Some(function) = float::function(name, arguments.len()) => {
                function(arguments.iter().map(|argument| self.float(argument)).collect::<Result<_>>()?)
            }
            _ => return Ok(None),
        }))
    }

    fn round(self, name: &str, value: Expr, places: Option<Expr>) -> Result<Expr> {
        let DataType::Decimal128(precision, scale) = self.type_of(&value)? else { return Ok(value) };
        let kept = match places.as_ref().map_or(Some(0), constant_integer) {
            Some(places) => places.clamp(0, scale.max(MAX_PADDED_SCALE).into()) as i8,
            None => scale,
        };
        // Rounding up may need one more digit.
        let result = DataType::Decimal128(MAX_DIGITS.min((precision as i8 - scale + 1 + kept) as u8), kept);
        Ok(decimal::round(name, [value].into_iter().chain(places).collect(), result))
    }

    fn transcendental(self, name: &str, arguments: &[Expr]) -> Result<Expr> {
        let arguments = arguments.iter().map(|argument| self.decimal(argument)).collect::<Result<Vec<_>>>()?;
        let types = arguments.iter().map(|argument| self.type_of(argument)).collect::<Result<Vec<_>>>()?;
        Ok(transcendental::function(name, arguments, &types))
    }

    /// Bucket 0 is before the first bound, and bucket `count + 1` from the second on.
    fn width_bucket(self, value: &Expr, bounds: [&Expr; 2], count: &Expr) -> Result<Expr> {
        let [mut value, mut first, mut second] = [value, bounds[0], bounds[1]].map(Expr::clone);
        self.unify_operands(vec![&mut value, &mut first, &mut second])?;
        if self.type_of(&value)?.is_integer() {
            value = self.decimal(&value)?;
        }
        let (count, width) = (self.integer(count)?, self.arithmetic(second, Minus, first.clone())?);
        let is_empty = evaluate_constant(&self.float(&width)?) == Some(0f64.into());
        if is_empty || constant_integer(&count).is_some_and(|count| count < 1) {
            return fail(ErrorKind::InvalidParameter, "width_bucket needs two different bounds and a positive count");
        }
        let distance = self.arithmetic(self.arithmetic(value, Minus, first)?, Multiply, count.clone())?;
        let before = self.call("floor", &[self.arithmetic(distance, Divide, width)?])?;
        let [lowest, highest] = [lit(-1), count].map(|limit| self.cast(limit, &self.type_of(&before)?));
        let (lowest, highest) = (lowest?, highest?);
        let clamped = when(before.clone().lt(lowest.clone()), lowest)
            .when(before.clone().gt(highest.clone()), highest)
            .otherwise(before)?;
        self.arithmetic(self.cast(clamped, &DataType::Int32)?, Plus, lit(1))
    }
}
