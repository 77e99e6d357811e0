//! Aggregates and window functions. Each call in a template is followed by `$OVER`, its window if it has one.
//!
//! `name_distinct` is the aggregate with DISTINCT. `$ORDER` is its ORDER BY clause and `$RANK` each row's place in that
//! order. Where its FILTER fails the first argument is NULL, and `$FILTER` is false.

use crate::dialect::Rule;

#[rustfmt::skip]
pub(super) const RULES: &[Rule] = &[
    ("count(any)", "count($1)$OVER"),
    ("count_distinct(scalar)", "count(DISTINCT $1)$OVER"),
    ("min|max(interval)", ""),
    ("min|max(scalar)", "$NAME($1)$OVER"),
    ("bool_and|bool_or(bool)", "$NAME($1)$OVER"),
    ("any_value(any)", "any_value($1)$OVER"),
    ("bit_and|bit_or(int)", "$NAME($1)$OVER"),
    ("sum(int|decimal|double)", "sum($1)$OVER"),
    ("sum_distinct(int|decimal|double)", "sum(DISTINCT $1)$OVER"),
    ("avg(double)", "avg($1)$OVER"),
    ("avg_distinct(double)", "avg(DISTINCT $1)$OVER"),
    // DuckDB fails on what is not finite. #3 is the fewest rows that have a result.
    ("@spread", "CASE WHEN count(#2)$OVER < #3 THEN NULL WHEN bool_and(@finite(#2))$OVER \
        THEN #1(CASE WHEN @finite(#2) THEN #2 END)$OVER ELSE @nan END"),
    ("stddev(double)", "@spread(stddev_samp, $1, 2)"),
    ("var(double)", "@spread(var_samp, $1, 2)"),
    ("stddev_pop|var_pop(double)", "@spread($NAME, $1, 1)"),
    ("array_agg(scalar)", "array_agg($1$ORDER) FILTER (WHERE $FILTER)$OVER"),

    ("row_number|rank|dense_rank|percent_rank|cume_dist()", "$NAME()$OVER"),
    ("ntile(positive)", "ntile(CAST($1 AS INTEGER))$OVER"),
    ("lag|lead|first_value|last_value(any)", "$NAME($1)$OVER"),
    ("lag|lead(any, count)", "$NAME($1, CAST($2 AS INTEGER))$OVER"),
    ("lag|lead(any, count, T)", "$NAME($1, CAST($2 AS INTEGER), $3)$OVER"),
    ("nth_value(any, positive)", "nth_value($1, CAST($2 AS INTEGER))$OVER"),

];
