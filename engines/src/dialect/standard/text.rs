//! Text. Positions count characters from 1.

use crate::dialect::Rule;

#[rustfmt::skip]
pub(super) const RULES: &[Rule] = &[
    ("@unhex", "unhex(#1)"),
    ("@strpos", "instr(#1, #2)"),
    ("@backslash", r"'\'"),
    // Any integer, as a count of characters.
    ("@count", "CAST(@at_most(@at_least(#1, 0), 1073741823) AS INTEGER)"),
    ("@long", "CAST(#1 AS BIGINT)"),
    ("@trim", "trim(#1, #2)"),
    ("@ltrim", "ltrim(#1, #2)"),
    ("@rtrim", "rtrim(#1, #2)"),

    ("join(text, text)", "$1 || $2"),
    ("concat(text...)", "concat_ws('', $*)"),
    ("concat_ws(text, text...)", "concat_ws($*)"),
    ("character_length(text)", "length($1)"),
    ("octet_length(text)", "@octets($1)"),
    ("pg_byte_length(bytes)", "octet_length($1)"),
    ("md5(text)", "md5($1)"),
    ("pg_upper|pg_lower(text)", "$NAME($1)"),
    ("strpos(text, text)", "@strpos($1, $2)"),
    ("starts_with(text, text)", "starts_with($1, $2)"),
    ("replace(text, filled, text)", "replace($1, $2, $3)"),
    ("replace(text, text, text)", "CASE WHEN $2 = '' AND $3 IS NOT NULL THEN $1 ELSE replace($1, $2, $3) END"),
    ("repeat(text, int)", "repeat($1, @count($2))"),
    ("translate(text, text, text)", "translate($1, $2, $3)"),
    ("reverse(text)", "reverse($1)"),
    ("ascii(text)", "ascii($1)"),

    ("btrim(text)", "@trim($1, ' ')"),
    ("ltrim(text)", "@ltrim($1, ' ')"),
    ("rtrim(text)", "@rtrim($1, ' ')"),
    ("btrim(text, text)", "@trim($1, $2)"),
    ("ltrim(text, text)", "@ltrim($1, $2)"),
    ("rtrim(text, text)", "@rtrim($1, $2)"),
    ("lpad|rpad(text, int, filled)", "$NAME($1, @count($2), $3)"),
    ("lpad|rpad(text, int, text)", "CASE WHEN $3 = '' THEN substr($1, 1, @count($2)) ELSE $NAME($1, @count($2), $3) END"),

    // Engines count a start below 1 from the end.
    ("substr(text, positive)", "substr($1, $2)"),
    ("substr(text, int)", "substr($1, 1 + @count(@long($2) - 1))"),
    ("substr(text, positive, count)", "substr($1, $2, $3)"),
    ("substr(text, int, int)", "CASE WHEN $3 < 0 AND $1 IS NOT NULL AND $2 IS NOT NULL THEN @fail(substring) \
        ELSE substr($1, 1 + @count(@long($2) - 1), @count($3 + @at_most(@long($2) - 1, 0))) END"),
    ("left(text, count)", "substr($1, 1, $2)"),
    ("left(text, int)", "substr($1, 1, @count(CASE WHEN $2 < 0 THEN length($1) + @long($2) ELSE $2 END))"),
    ("right(text, int)", "substr($1, 1 + @count(CASE WHEN $2 < 0 THEN - @long($2) ELSE length($1) - @long($2) END))"),
    ("split_part(text, filled, positive)", "@part($1, $2, $3)"),
    ("split_part(text, text, int)", "CASE WHEN $1 IS NULL OR $2 IS NULL OR $3 IS NULL THEN NULL \
        WHEN $3 = 0 THEN @fail(field) WHEN $2 = '' THEN CASE WHEN $3 IN (1, -1) THEN $1 ELSE '' END \
        ELSE @part($1, $2, CAST($3 AS INTEGER)) END"),
    ("@part", "split_part(#1, #2, #3)"),

    ("like(text, text)", "$1 LIKE $2"),
    ("like_escaped(text, text)", "$1 LIKE $2 ESCAPE @backslash"),
    ("pg_regex_match(text, text, constant)", "@matches($1, $2)"),
    ("@matches", "regexp_like(#1, #2)"),
];
