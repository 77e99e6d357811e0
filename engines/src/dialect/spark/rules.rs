//! Spark's macros, and where it departs from the standard rules.

use crate::dialect::Rule;

#[rustfmt::skip]
pub(super) const RULES: &[Rule] = &[
    ("@text", "STRING"),
    ("@bytes", "BINARY"),
    ("@uuid", "STRING"),
    ("@timestamp", "TIMESTAMP_NTZ"),
    ("@timestamptz", "TIMESTAMP_LTZ"),
    ("@list_type", "ARRAY<#1 >"),
    ("@map_type", "MAP<#1, #2 >"),
    ("@struct_type", "STRUCT<#1 >"),
    ("@field_type", "#1: #2"),

    ("@raise", "raise_error(#1)"),
    ("@div", "((#1) div #2)"),
    // Its floor and ceil of a float are integers.
    ("@rint", "rint(#1)"),
    ("@floor", "(CASE WHEN rint(#1) > #1 THEN rint(#1) - 1 ELSE rint(#1) END)"),
    ("@ceil", "(- @floor((- #1)))"),
    ("@backslash", r"'\\'"),
    ("@octets", "octet_length(#1)"),
    ("@trim", "btrim(#1, #2)"),
    ("@ltrim", "trim(LEADING #2 FROM #1)"),
    ("@rtrim", "trim(TRAILING #2 FROM #1)"),
    ("@list", "array(#1*)"),
    ("@field", "(#1)[#3]"),

    ("@micros", "unix_micros(CAST(#1 AS TIMESTAMP_LTZ))"),
    ("@from_micros", "CAST(timestamp_micros(#1) AS TIMESTAMP_NTZ)"),
    ("@days", "@long(unix_date(#1))"),
    ("@from_days", "date_from_unix_date(CAST(#1 AS INTEGER))"),
    ("@add_months", "(#1 + make_ym_interval(0, CAST(#2 AS INTEGER)))"),
    ("@add_days", "@add_micros(#1, #2 * @day)"),

    // Its own round a decimal to 34 digits.
    ("@magnitude", "(CASE WHEN #1 < 0 THEN 0BD - #1 ELSE #1 END)"),
    ("pg_negate(decimal)", "0BD - $1"),
    ("abs(decimal)", "@magnitude($1)"),
    (">>(int, count)", "shiftright($1, CAST($2 AS INTEGER))"),
    ("<<(int, count)", "shiftleft($1, CAST($2 AS INTEGER))"),
    ("trunc(decimal, digits)", "CASE WHEN $1 < 0 THEN ceil($1, CAST($2 AS INTEGER)) ELSE floor($1, CAST($2 AS INTEGER)) END"),
    ("starts_with(text, text)", "startswith($1, $2)"),
    // It maps some letters to several, and Σ by its place. `translate` has the letters that also map to one.
    ("@by_letter", "CASE WHEN octet_length(#2) = length(#2) THEN #1(#2) ELSE array_join(@map(split(#3, ''), letter, \
        CASE WHEN length(#1(letter)) = 1 THEN #1(letter) ELSE letter END), '') END"),
    ("pg_lower(text)", "@by_letter(lower, $1, translate($1, 'İ', 'i'))"),
    ("pg_upper(text)", "@by_letter(upper, $1, translate($1, 'ᾀᾁᾂᾃᾄᾅᾆᾇᾐᾑᾒᾓᾔᾕᾖᾗᾠᾡᾢᾣᾤᾥᾦᾧᾳῃῳ', 'ᾈᾉᾊᾋᾌᾍᾎᾏᾘᾙᾚᾛᾜᾝᾞᾟᾨᾩᾪᾫᾬᾭᾮᾯᾼῌῼ'))"),
    ("like_computed(text, text)", r"$1 LIKE regexp_replace($2, '(\\\\[%_\\\\])|\\\\([\\s\\S])', '$$1$$2')"),

    // Its lists leave out NULLs and have no order, so each value travels in a struct with its rank.
    ("@collect", "@map(array_sort(collect_list(CASE WHEN #2 THEN named_struct('rank', $RANK, 'value', #1) END)$OVER), \
        item, item.value)"),
    ("string_agg_over|array_agg_over(any...)", ""),
    ("string_agg(text, constant)", "CASE WHEN count($1)$OVER > 0 THEN array_join(@collect($1, $1 IS NOT NULL), $2) END"),
    ("array_agg(scalar)", "CASE WHEN bool_or($FILTER)$OVER THEN @collect($1, $FILTER) END"),
];
