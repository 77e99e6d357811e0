//! DuckDB's macros, and where it departs from the standard rules.

use crate::dialect::Rule;

#[rustfmt::skip]
pub(super) const RULES: &[Rule] = &[
    ("@bytes", "BLOB"),
    ("@time", "TIME"),
    ("@timestamp", "TIMESTAMP"),
    ("@timestamptz", "TIMESTAMPTZ"),
    ("@list_type", "#1[]"),

    ("@raise", "error(#1)"),
    ("@div", "((#1) // #2)"),
    ("@isinf", "isinf(#1)"),
    ("@finite", "isfinite(#1)"),
    ("@octets", "strlen(#1)"),
    ("@matches", "regexp_matches(#1, #2)"),
    ("@list", "[#1*]"),
    ("@at", "list_extract(#1, #2)"),
    ("@size", "len(#1)"),
    ("@map", "list_transform(#1, lambda #2: #3)"),
    ("@keep", "list_filter(#1, lambda #2: #3)"),

    // Other functions of a TIMESTAMPTZ need ICU.
    ("@utc", "make_timestamp(epoch_us(#1))"),
    ("@micros", "epoch_us(#1)"),
    ("@from_micros", "make_timestamp(#1)"),
    ("@days", "(#1 - DATE '1970-01-01')"),
    ("@from_days", "(DATE '1970-01-01' + CAST(#1 AS INTEGER))"),
    ("@add_months", "(#1 + to_months(CAST(#2 AS INTEGER)))"),
    ("@add_days", "(#1 + to_days(CAST(#2 AS INTEGER)))"),

    // Or it would move the constant across a comparison, and never meet the overflow.
    ("+|-|*(int, constant) -> int", "($1 $NAME $2) | CAST(0 AS $T)"),
    ("+|-|*(constant, int) -> int", "($1 $NAME $2) | CAST(0 AS $T)"),
    // Its sum may pass 38 digits, which an addition notices.
    ("sum(decimal)", "sum($1)$OVER + CAST(0 AS $T)"),
    ("sum_distinct(decimal)", "sum(DISTINCT $1)$OVER + CAST(0 AS $T)"),
    // Without room for a digit before the point, it prints none.
    ("pg_cast|coerce(decimal) -> text", "regexp_replace(CAST($1 AS VARCHAR), '^(-?)[.]', '\\10.')"),
    // PostgreSQL keeps 15 digits of a double, and 6 of a real. The cast of an exponent is not checked, but the addition is.
    ("pg_cast(double) -> decimal", "CAST(printf('%.14e', $1) AS $T) + CAST(0 AS $T)"),
    ("pg_cast(real) -> decimal", "CAST(printf('%.5e', $1) AS $T) + CAST(0 AS $T)"),
    ("trunc(decimal, digits)", "trunc($1, CAST($2 AS INTEGER))"),
    // It alone gives ß a capital.
    ("pg_upper(text)", "CASE WHEN contains($1, 'ß') \
        THEN array_to_string(@map(string_split($1, 'ß'), part, upper(part)), 'ß') ELSE upper($1) END"),
    // Its own keeps a letter and its accents together.
    ("reverse(text)", "CASE WHEN $1 = '' THEN '' ELSE array_to_string(list_reverse(string_split($1, '')), '') END"),
    ("like_computed(text, text)", r"$1 LIKE $2 ESCAPE '\'"),
    ("string_agg(text, constant)", "string_agg($1, $2$ORDER)$OVER"),
    ("string_agg_distinct(text, constant)", "string_agg(DISTINCT $1, $2$ORDER)$OVER"),
    ("array_to_string(plain_list, constant)", "CASE WHEN $1 IS NOT NULL THEN coalesce(array_to_string($1, $2), '') END"),
    ("array_to_string(any, any)", ""),
];
