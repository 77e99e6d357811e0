//! `pg_cast` is PostgreSQL's cast. `coerce` is Arrow's, which truncates where PostgreSQL's rounds.

use crate::dialect::Rule;

#[rustfmt::skip]
pub(super) const RULES: &[Rule] = &[
    ("@text", "VARCHAR"),
    ("@uuid", "UUID"),
    ("@digits", "lpad(CAST(#1 AS @text), CAST(#2 AS INTEGER), '0')"),
    ("@year_text", "@digits(#1, CASE WHEN #1 > 9999 THEN length(CAST(#1 AS @text)) ELSE 4 END)"),
    ("@date_text", "@year_text((CASE WHEN extract(YEAR FROM #1) < 1 THEN 1 - extract(YEAR FROM #1) \
        ELSE extract(YEAR FROM #1) END)) || '-' || @digits(extract(MONTH FROM #1), 2) || '-' || @digits(extract(DAY FROM #1), 2)"),
    ("@time_text", "@digits(extract(HOUR FROM #1), 2) || ':' || @digits(extract(MINUTE FROM #1), 2) || ':' \
        || @digits(@long(floor(extract(SECOND FROM #1))), 2) || @rtrim(@rtrim('.' || @digits(@floor_mod(@micros(#1), 1000000), 6), '0'), '.')"),
    ("@era", "CASE WHEN extract(YEAR FROM #1) < 1 THEN ' BC' ELSE '' END"),
    ("@spaces", "' \t\n\r\x0b\x0c'"),

    ("pg_cast|coerce(int) -> int|decimal|float|text", "$1"),
    ("pg_cast|coerce(int) -> bool", "$1 <> 0"),
    ("pg_cast|coerce(bool) -> int|text", "$1"),
    ("pg_cast|coerce(decimal) -> decimal|text", "$1"),
    ("pg_cast|coerce(whole) -> int", "$1"),
    ("pg_cast(decimal) -> int", "CAST(round($1) AS BIGINT)"),
    ("pg_cast|coerce(short_decimal) -> double", "$1"),
    // Only by way of text is it rounded once.
    ("pg_cast|coerce(decimal) -> float", "CAST($1 AS @text)"),
    ("pg_cast|coerce(real) -> double", "$1"),
    ("pg_cast|coerce(double) -> real", "CASE WHEN @finite($1) AND abs($1) >= 3.4028235677973366e38 THEN @fail(overflow) \
        WHEN $1 <> 0 AND abs($1) <= 7.006492321624085e-46 THEN @fail(underflow) ELSE $1 END"),
    ("pg_cast(float) -> int", "CASE WHEN @isnan($1) OR $1 >= 9223372036854775808e0 OR $1 < -9223372036854775808e0 \
        THEN @fail(range) ELSE CAST(@rint(CAST($1 AS DOUBLE)) AS BIGINT) END"),

    ("pg_cast(text) -> int", "CASE WHEN @matches(@trim($1, @spaces), '^[+-]?[0-9]+$$') \
        THEN coalesce(TRY_CAST(@trim($1, @spaces) AS $T), @fail(range)) WHEN $1 IS NOT NULL THEN @fail(syntax) END"),
    ("pg_cast(text) -> bool", "CASE WHEN lower(@trim($1, @spaces)) IN ('t', 'tr', 'tru', 'true', 'y', 'ye', 'yes', 'on', '1') THEN true \
        WHEN lower(@trim($1, @spaces)) IN ('f', 'fa', 'fal', 'fals', 'false', 'n', 'no', 'of', 'off', '0') THEN false \
        WHEN $1 IS NOT NULL THEN @fail(syntax) END"),
    ("pg_cast(uuid) -> text", "$1"),

    ("pg_cast|coerce(date|timestamp|instant) -> instant", "$1"),
    ("pg_cast|coerce(instant) -> time", "$1"),
    ("pg_cast(date) -> text", "@date_text($1) || @era($1)"),
    ("pg_cast(timestamp) -> text", "@date_text($1) || ' ' || @time_text($1) || @era($1)"),
    ("pg_cast(instant) -> text", "@date_text($1) || ' ' || @time_text($1) || '+00' || @era($1)"),
    ("pg_cast(duration) -> interval", "CASE WHEN $1 IS NOT NULL THEN @interval(0, @div($1, @day), $1 % @day) END"),
    // In comparisons, a month counts as 30 days.
    ("pg_cast(interval) -> duration", "(@at($1, 1) * 30 + @at($1, 2)) * @day + @at($1, 3)"),
];
