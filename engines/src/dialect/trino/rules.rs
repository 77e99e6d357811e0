//! Trino's macros, and where it departs from the standard rules.

use crate::dialect::Rule;

#[rustfmt::skip]
pub(super) const RULES: &[Rule] = &[
    ("@bytes", "VARBINARY"),
    ("@time", "TIME(6)"),
    ("@timestamp", "TIMESTAMP(6)"),
    ("@timestamptz", "TIMESTAMP(6) WITH TIME ZONE"),
    ("@list_type", "ARRAY(#1)"),
    ("@map_type", "MAP(#1, #2)"),
    ("@struct_type", "ROW(#1)"),
    ("@field_type", "#1 #2"),

    ("@raise", "fail(#1)"),
    ("@div", "((#1) / #2)"),
    ("@isnan", "is_nan(#1)"),
    ("@isinf", "is_infinite(#1)"),
    ("@finite", "is_finite(#1)"),
    ("@unhex", "from_hex(#1)"),
    ("@strpos", "strpos(#1, #2)"),
    ("@octets", "length(to_utf8(#1))"),
    ("@part", "coalesce(element_at(split(#1, #2), #3), substr(#1, 1, 0))"),
    ("@list", "ARRAY[#1*]"),
    ("@field", "(#1)[#2]"),

    // Its functions stop at milliseconds, so the rest goes by way of text.
    ("@epoch", "TIMESTAMP '1970-01-01 00:00:00.000000'"),
    ("@micros", "(date_diff('second', @epoch, date_trunc('second', #1)) * 1000000 \
        + CAST(substr(CAST(#1 AS VARCHAR), -6) AS BIGINT))"),
    ("@from_micros", "@let(micros, #1, date_add('second', @floor_div(micros, 1000000), \
        CAST('1970-01-01 00:00:00.' || @digits(@floor_mod(micros, 1000000), 6) AS TIMESTAMP(6))))"),
    ("@days", "date_diff('day', DATE '1970-01-01', #1)"),
    ("@from_days", "date_add('day', #1, DATE '1970-01-01')"),
    ("@add_months", "date_add('month', #2, #1)"),
    ("@add_days", "date_add('day', #2, #1)"),
    ("@add_millis", "date_add('millisecond', #2, #1)"),

    // Every comparison with NaN is false. Equal bits can still be joined by hash.
    ("=|!=(float, not_nan)", "$1 $NAME $2"),
    ("=|!=(float, same)", "to_ieee754_64($1 + 0e0) $NAME to_ieee754_64($2 + 0e0)"),
    ("<(float, same)", "$1 < $2 OR (is_nan($2) AND NOT is_nan($1))"),
    (">(float, same)", "$1 > $2 OR (is_nan($1) AND NOT is_nan($2))"),
    ("<=(float, same)", "NOT ($1 > $2 OR (is_nan($1) AND NOT is_nan($2)))"),
    (">=(float, same)", "NOT ($1 < $2 OR (is_nan($2) AND NOT is_nan($1)))"),
    ("max(float)", "CASE WHEN bool_or(is_nan($1))$OVER THEN CAST(nan() AS $T) ELSE max($1)$OVER END"),

    // Its own are NULL if any argument is.
    ("greatest|least(interval|list, any...)", ""),
    ("greatest(float...)", "element_at(array_sort(filter(ARRAY[$*], item -> item IS NOT NULL)), -1)"),
    ("least(float...)", "element_at(array_sort(ARRAY[$*]), 1)"),
    ("greatest|least(T, T)", "coalesce($NAME($1, $2), $1, $2)"),
    ("greatest(T...)", "array_max(filter(ARRAY[$*], item -> item IS NOT NULL))"),
    ("least(T...)", "array_min(filter(ARRAY[$*], item -> item IS NOT NULL))"),

    ("&(int, int)", "bitwise_and($1, $2)"),
    ("bit_or(int, int)", "bitwise_or($1, $2)"),
    ("BIT_XOR(int, int)", "bitwise_xor($1, $2)"),
    (">>(int, count)", "bitwise_right_shift_arithmetic($1, CAST($2 AS INTEGER))"),
    ("<<(int, count)", "bitwise_left_shift($1, CAST($2 AS INTEGER))"),
    ("trunc(decimal, digits)", "truncate($1, CAST($2 AS INTEGER))"),
    ("pg_byte_length(bytes)", "length($1)"),
    ("md5(text)", "lower(to_hex(md5(to_utf8($1))))"),
    ("repeat(text, int)", "CASE WHEN $1 IS NOT NULL THEN array_join(repeat($1, @count($2)), '') END"),
    ("ascii(text)", "CASE WHEN $1 = '' THEN 0 ELSE codepoint(CAST($1 AS VARCHAR(1))) END"),
    ("like_computed(text, text)", r"$1 LIKE regexp_replace($2, '(\\[%_\\])|\\([\s\S])', '$$1$$2') ESCAPE '\'"),

    ("string_agg(text, constant)", "array_join(array_agg($1$ORDER) FILTER (WHERE $1 IS NOT NULL)$OVER, $2)"),
    ("string_agg_over(text, constant)", "CASE WHEN count($1)$OVER > 0 THEN array_join(array_agg($1)$OVER, $2) END"),
    ("string_agg_distinct(text, constant)", "array_join(array_agg(DISTINCT $1$ORDER) FILTER (WHERE $1 IS NOT NULL)$OVER, $2)"),
    ("bit_and(int)", "bitwise_and_agg($1)$OVER"),
    ("bit_or(int)", "bitwise_or_agg($1)$OVER"),
    ("array_agg_over(any)", ""),
];
