//! Integers, floats, and the functions of decimals.

use crate::dialect::Rule;

#[rustfmt::skip]
pub(super) const RULES: &[Rule] = &[
    ("@isnan", "isnan(#1)"),
    ("@nan", "CAST('NaN' AS DOUBLE)"),
    ("@isinf", "(abs(#1) = CAST('Infinity' AS DOUBLE))"),
    ("@finite", "(abs(#1) < CAST('Infinity' AS DOUBLE))"),
    ("@floor", "floor(#1)"),
    ("@ceil", "ceil(#1)"),
    ("@trunc", "(CASE WHEN #1 < 0 THEN @ceil(#1) ELSE @floor(#1) END)"),
    // Halves go to the even neighbour.
    ("@rint", "(CASE WHEN #1 - floor(#1) > 0.5e0 OR (#1 - floor(#1) = 0.5e0 AND floor(#1) % 2 <> 0) \
               THEN ceil(#1) ELSE floor(#1) END)"),
    ("@floor_mod", "(((#1) % #2 + #2) % #2)"),
    ("@floor_div", "@div((#1) - @floor_mod(#1, #2), #2)"),
    ("@unless_zero", "CASE WHEN #2 = 0 AND #1 IS NOT NULL THEN @fail(zero) ELSE #3 END"),
    // The float #1, unless it is infinite though #2 holds, or zero though #3 holds.
    ("@in_range", "CASE WHEN @isinf(#1) AND #2 THEN @fail(overflow) WHEN #1 = 0 AND #3 THEN @fail(underflow) ELSE #1 END"),

    ("+|-|*(int, same) -> int", "$1 $NAME $2"),
    ("/(int, above_zero) -> int", "@div($1, $2)"),
    ("/(int, int) -> int", "@unless_zero($1, $2, @div(CAST($1 AS BIGINT), $2))"),
    ("%(int, above_zero) -> int", "$1 % $2"),
    // The least integer over -1 overflows, though its remainder does not.
    ("%(int, int) -> int", "@unless_zero($1, $2, $1 % CASE WHEN $2 = -1 THEN 1 ELSE $2 END)"),
    ("&(int, int)", "$1 & $2"),
    ("bit_or(int, int)", "$1 | $2"),
    ("BIT_XOR(int, int)", "($1 | $2) & ~($1 & $2)"),
    (">>(int, count)", "$1 >> CAST($2 AS INTEGER)"),
    ("<<(int, count)", "$1 << CAST($2 AS INTEGER)"),

    ("+|-(float, same)", "CASE WHEN @isinf($1 $NAME $2) AND @finite($1) AND @finite($2) THEN @fail(overflow) \
                          ELSE $1 $NAME $2 END"),
    ("*(float, same)", "@in_range(($1 * $2), @finite($1) AND @finite($2), $1 <> 0 AND $2 <> 0)"),
    ("/(float, same)", "CASE WHEN $2 = 0 THEN CASE WHEN $1 IS NULL OR @isnan($1) THEN $1 ELSE @fail(zero) END \
                        ELSE @in_range(CAST($1 / $2 AS $T), @finite($1), $1 <> 0 AND @finite($2)) END"),

    ("pg_negate(int|float|decimal|duration)", "- $1"),
    ("abs(int|float|decimal)", "abs($1)"),
    ("pg_sign(decimal)", "sign($1)"),
    ("pg_sign(double)", "CASE WHEN $1 = 0 OR @isnan($1) THEN 0 WHEN $1 < 0 THEN -1 WHEN $1 > 0 THEN 1 END"),
    ("floor(float)", "@floor($1)"),
    ("ceil(float)", "@ceil($1)"),
    ("trunc(float)", "@trunc($1)"),
    ("pg_round(float)", "@rint($1)"),
    ("floor|ceil(decimal)", "$NAME($1)"),
    ("round(decimal, digits)", "round($1, CAST($2 AS INTEGER))"),

    ("pg_sqrt(double)", "CASE WHEN $1 < 0 THEN @fail(root) ELSE sqrt($1) END"),
    ("pg_ln|pg_log10(double)", "CASE WHEN $1 <= 0 THEN @fail(logarithm) ELSE $NAME($1) END"),
    ("pg_exp(double)", "@in_range(exp($1), @finite($1), @finite($1))"),
    // Java's gives NaN for 1 to the power of NaN, and for ±1 to an infinite power.
    ("pg_power(double, double)", "CASE WHEN ($1 = 1 AND $2 IS NOT NULL) OR ($1 = -1 AND @isinf($2)) THEN 1e0 \
        WHEN ($1 = 0 AND $2 < 0) OR ($1 < 0 AND @finite($2) AND @floor($2) <> $2) THEN @fail(power) \
        ELSE @in_range(power($1, $2), @finite($1) AND @finite($2), $1 <> 0 AND @finite($1) AND @finite($2)) END"),
    ("cbrt|atan(double)", "$NAME($1)"),
    ("atan2(double, double)", "atan2($1, $2)"),
    ("sin|cos|tan(double)", "CASE WHEN @isinf($1) THEN @fail(range) ELSE $NAME($1) END"),
    ("asin|acos(double)", "CASE WHEN @isnan($1) THEN $1 WHEN abs($1) > 1 THEN @fail(range) ELSE $NAME($1) END"),
    ("degrees(double)", "$1 / 0.017453292519943295e0"),
    ("radians(double)", "$1 * 0.017453292519943295e0"),
];
