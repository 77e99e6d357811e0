//! The rules that hold on every engine that has none of its own, written with the macros that each engine defines.

mod aggregates;
mod casts;
mod conditions;
mod decimal;
mod nested;
mod numbers;
mod text;
mod time;
mod zone;

use super::{Operand, Rule, Sql};
pub(super) use decimal::{DecimalOperation, Digits, Operation};

pub(super) const RULES: &[&[Rule]] =
    &[conditions::RULES, casts::RULES, numbers::RULES, text::RULES, time::RULES, nested::RULES, aggregates::RULES];

pub(super) fn special_rule(name: &str, arguments: &[Operand]) -> Option<Sql> {
    [time::with_constant_interval, zone::conversion, nested::field_access]
        .iter()
        .find_map(|rule| rule(name, arguments))
        .map(Ok)
}
