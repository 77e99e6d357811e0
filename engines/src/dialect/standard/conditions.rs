//! Comparisons and conditional functions. An engine's implicit casts are never relied on.

use crate::dialect::Rule;

#[rustfmt::skip]
pub(super) const RULES: &[Rule] = &[
    ("@fail", "@raise('tidegate' || ':#1')"),
    ("@let", "@at(@map(@list(#2), #1, #3), 1)"),
    // NULL if the first is.
    ("@at_least", "(CASE WHEN #1 < #2 THEN #2 ELSE #1 END)"),
    ("@at_most", "(CASE WHEN #1 > #2 THEN #2 ELSE #1 END)"),

    ("=|!=|<|<=|>|>=|IS DISTINCT FROM|IS NOT DISTINCT FROM(interval, any)", ""),
    ("=|!=|<|<=|>|>=|IS DISTINCT FROM|IS NOT DISTINCT FROM(scalar, same)", "$1 $NAME $2"),
    ("=|!=|<|<=|>|>=|IS DISTINCT FROM|IS NOT DISTINCT FROM(int, int)", "$1 $NAME $2"),
    // Turns -0 into 0. It also keeps a filter from Iceberg's bounds, which leave out NaN.
    ("pg_float_key(float)", "$1 + CAST(0 AS $T)"),

    ("pg_single(any, int)", "CASE WHEN $2 > 1 THEN @fail(rows) ELSE $1 END"),
    ("coalesce(T)", "$1"),
    ("coalesce(T...)", "coalesce($*)"),
    ("nullif|greatest|least(interval|list, any...)", ""),
    ("nullif(float, any)", ""),
    ("nullif(T, T)", "nullif($1, $2)"),
    ("greatest|least(T)", "$1"),
    ("greatest|least(T...)", "$NAME($*)"),
];
