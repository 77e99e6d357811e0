//! Left to itself, DuckDB divides decimals as doubles, and keeps the product of two short ones in 18 digits.

use crate::dialect::Sql;
use crate::dialect::standard::{DecimalOperation, Digits, Operation};

/// `rounded_quotient(a, b, digits)` takes two decimals without their points, and gives a × 10^digits / b as an integer,
/// rounded half away from zero. It is long division, so that nothing overflows unless the result does: `step` brings
/// down all the zeros at once if there is room, and else one at a time. The lambdas evaluate each argument once.
pub(super) const MACROS: &[&str] = &[
    "CREATE MACRO unscaled(x) AS CAST(replace(CAST(x AS VARCHAR), '.', '') AS HUGEINT)",
    "CREATE MACRO power_of_ten(digits) AS CAST('1' || repeat('0', digits) AS HUGEINT)",
    "CREATE MACRO step(s, factor) AS \
       {q: s['q'] * factor + s['r'] * factor // s['d'], r: s['r'] * factor % s['d'], d: s['d']}",
    "CREATE MACRO rounded_quotient(a, b, digits) AS list_transform([[unscaled(a), unscaled(b)]], lambda v: CASE \
       WHEN v[1] IS NULL OR v[2] IS NULL THEN NULL \
       WHEN v[2] = 0 THEN error('tidegate' || ':zero') \
       ELSE sign(v[1]) * sign(v[2]) * list_transform( \
         list_transform([{q: abs(v[1]) // abs(v[2]), r: abs(v[1]) % abs(v[2]), d: abs(v[2])}], lambda whole: CASE \
           WHEN whole['d'] < power_of_ten(38 - digits) THEN step(whole, power_of_ten(digits)) \
           ELSE list_reduce(list_resize([whole], digits + 1), lambda partial, zero: step(partial, 10)) END), \
         lambda done: done['q'] + CAST(done['r'] >= done['d'] - done['r'] AS INTEGER))[1] \
       END)[1]",
];

/// The widest decimal that DuckDB keeps in 64 bits.
const SHORT_DECIMAL_DIGITS: i32 = 18;

pub(super) fn rule(DecimalOperation { operation, left, right, result }: DecimalOperation) -> Option<Sql> {
    let wide = Digits::widest(left.scale.max(right.scale));
    Some(Ok(match operation {
        Operation::Sum => "CAST($1 AS $T) $NAME CAST($2 AS $T)".into(),
        Operation::Product if left.precision + right.precision <= SHORT_DECIMAL_DIGITS => "$1 * $2".into(),
        Operation::Product => format!("CAST($1 AS {}) * $2", Digits::widest(left.scale)),
        Operation::Quotient if let digits @ 0..=38 = result.scale - left.scale + right.scale => {
            let unit = format!("CAST('1e-{}' AS $T)", result.scale);
            format!("CAST(rounded_quotient($1, $2, {digits}) AS DECIMAL(38, 0)) * {unit}")
        }
        Operation::Remainder if left.whole().max(right.whole()) <= wide.whole() => {
            format!("@unless_zero($1, $2, CAST($1 AS {wide}) % CAST($2 AS {wide}))")
        }
        Operation::Quotient | Operation::Remainder => return None,
    }))
}
