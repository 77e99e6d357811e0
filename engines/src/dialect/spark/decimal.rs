//! Spark chooses a quotient's scale from its operands' types, so those are widened until it chooses the plan's.

use crate::dialect::standard::{DecimalOperation, Digits, Operation};
use crate::dialect::{Sql, inexpressible};

pub(super) fn rule(DecimalOperation { operation, left, right, result }: DecimalOperation) -> Sql {
    match operation {
        Operation::Sum | Operation::Product => Ok("$1 $NAME $2".into()),
        Operation::Remainder if left.whole() + right.scale <= 38 => Ok("$1 % $2".into()),
        Operation::Remainder => inexpressible("a remainder of such long numerics"),
        Operation::Quotient => quotient(left, right, result.scale),
    }
}

/// With `allowPrecisionLoss` off.
fn quotient_scale(dividend: Digits, divisor: Digits) -> i32 {
    let whole = (dividend.whole() + divisor.scale).min(38);
    let scale = (dividend.scale + divisor.precision + 1).clamp(6, 38);
    let excess = whole + scale - 38;
    if excess > 0 { scale - (excess / 2 + 1) } else { scale }
}

fn quotient(left: Digits, right: Digits, scale: i32) -> Sql {
    let dividends = (left.scale..=38 - left.whole()).map(Digits::widest);
    let divisors = || {
        let of_scale = |scale| (right.whole() + scale..=38).map(move |precision| Digits { precision, scale });
        (right.scale..=38 - right.whole()).flat_map(of_scale)
    };
    let pairs = dividends.flat_map(|dividend| divisors().map(move |divisor| (dividend, divisor)));
    let pairs = pairs.map(|(dividend, divisor)| (quotient_scale(dividend, divisor) - scale, dividend, divisor));
    let Some((surplus, dividend, divisor)) = pairs.filter(|pair| pair.0 >= 0).min_by_key(|pair| pair.0) else {
        return inexpressible("a quotient with so many decimals");
    };
    let quotient = format!("CAST($1 AS {dividend}) / CAST($2 AS {divisor})");
    if surplus == 0 {
        return Ok(quotient);
    }
    if right.scale + scale > 38 {
        return inexpressible("a quotient with so many decimals");
    }
    // Rounding twice would take a remainder just under a half upwards, so such a quotient is first moved towards zero.
    let unit = |scale: i32| format!("CAST('1e-{scale}' AS DECIMAL({scale}, {scale}))");
    let step = format!("(@magnitude($2) * {})", unit(scale));
    let (rest, nudge) = (format!("(@magnitude($1) % {step})"), unit(scale + surplus));
    Ok(format!(
        "{quotient} - CASE WHEN {rest} >= {step} - {rest} THEN 0Y WHEN ($1 < 0) = ($2 < 0) THEN {nudge} ELSE -{nudge} END"
    ))
}
