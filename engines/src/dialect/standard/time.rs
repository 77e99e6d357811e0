//! Dates, timestamps and intervals, all in UTC.

use arrow::datatypes::{DataType, IntervalMonthDayNano};
use arrow::temporal_conversions::NANOSECONDS_IN_DAY;
use datafusion::common::ScalarValue;

use crate::dialect::{Operand, Rule};

#[rustfmt::skip]
pub(super) const RULES: &[Rule] = &[
    ("@utc", "CAST(#1 AS @timestamp)"),
    ("@day", "CAST(86400000000 AS BIGINT)"),
    ("@add_micros", "@from_micros(@micros(#1) + #2)"),
    ("@add_millis", "@add_micros(#1, @long(#2) * 1000)"),
    ("@interval", "CAST(@list(@long(#1), @long(#2), @long(#3)) AS @list_type(BIGINT))"),
    ("@shift", "@add_micros(@add_months(#1, #3 @at(#2, 1)), #3 (@at(#2, 2) * @day + @at(#2, 3)))"),
    ("@weekday", "@floor_mod(@days(CAST(#1 AS DATE)) + #2, 7)"),

    ("microseconds(instant)", "@micros($1)"),
    ("-(date, date) -> int", "@days($1) - @days($2)"),
    ("-(instant, instant) -> duration", "@micros($1) - @micros($2)"),
    ("pg_add_days(date, int)", "@from_days(@days($1) + $2)"),
    ("+|-(instant, duration) -> instant", "@add_micros($1, $NAME $2)"),
    ("+|-(instant, interval) -> timestamp|timestamptz", "@shift($1, $2, $NAME)"),
    ("+(interval, instant) -> timestamp|timestamptz", "@shift($2, $1, +)"),
    ("+|-(duration, duration)", "$1 $NAME $2"),
    ("+|-(interval, interval)", "CASE WHEN $1 IS NOT NULL AND $2 IS NOT NULL THEN \
        @interval(@at($1, 1) $NAME @at($2, 1), @at($1, 2) $NAME @at($2, 2), @at($1, 3) $NAME @at($2, 3)) END"),
    ("pg_negate(interval)", "@map($1, part, - part)"),
    ("pg_interval_times(interval, int)", "CASE WHEN $1 IS NOT NULL AND $2 IS NOT NULL THEN \
        @interval(@at($1, 1) * $2, @at($1, 2) * $2, @at($1, 3) * $2) END"),
    ("pg_interval(int, int, int)", "CASE WHEN $1 IS NOT NULL AND $2 IS NOT NULL AND $3 IS NOT NULL THEN @interval($1, $2, $3) END"),
    ("pg_months(interval)", "@at($1, 1)"),
    ("pg_days(interval)", "@at($1, 2)"),
    ("pg_micros(interval)", "@at($1, 3)"),

    ("@seconds", "CAST(#1 AS DECIMAL(19, 0)) * CAST('0.000001' AS DECIMAL(6, 6))"),
    ("pg_epoch(instant)", "@seconds(@micros($1))"),
    // A year counts as 365.25 days, and any further month as 30.
    ("pg_epoch(interval)", "@seconds((@div(@at($1, 1), 12) * 1461 + (@at($1, 1) % 12 * 30 + @at($1, 2)) * 4) \
        * @long(21600000000) + @at($1, 3))"),
    ("pg_to_timestamp(double)", "CASE WHEN @isnan($1) OR abs($1) > 8e12 THEN @fail(date) \
        ELSE @from_micros(@long(@rint((($1 - 946684800) * 1e6))) + 946684800000000) END"),
    // There is no year 0: the year before 1 is -1.
    ("@make_date", "@add_days(@add_months(CAST('1970-01-01' AS @timestamp), \
        (CASE WHEN #1 < 0 THEN #1 + 1 ELSE #1 END - 1970) * 12 + #2 - 1), (#3 - 1))"),
    ("pg_make_date(int, int, int)", "CASE WHEN $1 IS NULL OR $2 IS NULL OR $3 IS NULL THEN NULL \
        WHEN $1 = 0 OR $1 NOT BETWEEN -4713 AND 262142 OR $2 NOT BETWEEN 1 AND 12 OR $3 NOT BETWEEN 1 AND 31 THEN @fail(date) \
        WHEN extract(DAY FROM @make_date($1, $2, $3)) <> $3 THEN @fail(date) ELSE @make_date($1, $2, $3) END"),

    ("date_trunc('year'|'quarter'|'month'|'week'|'day'|'hour'|'minute'|'second'|'millisecond', instant)", "date_trunc($1, $2)"),
    ("date_trunc('microsecond', instant)", "$2"),
    ("date_part('year', date|instant)", "extract(YEAR FROM $2)"),
    ("date_part('quarter', date|instant)", "extract(QUARTER FROM $2)"),
    ("date_part('month', date|instant)", "extract(MONTH FROM $2)"),
    ("date_part('week', date|instant)", "extract(WEEK FROM $2)"),
    ("date_part('day', date|instant)", "extract(DAY FROM $2)"),
    ("date_part('doy', date|instant)", "extract(DOY FROM $2)"),
    ("date_part('dow', date|instant)", "@weekday($2, 4)"),
    ("date_part('hour', time|instant)", "extract(HOUR FROM $2)"),
    ("date_part('minute', time|instant)", "extract(MINUTE FROM $2)"),
    ("date_part('microsecond', instant)", "@floor_mod(@micros($2), 60000000)"),
];

/// Only the steps that the interval has, so that the engine can see a range in a filter.
pub(super) fn with_constant_interval(name: &str, arguments: &[Operand]) -> Option<String> {
    let ([instant, interval], sign) = match (name, arguments) {
        ("+", [left, right]) => ([left, right], 1),
        ("-", [left, right]) => ([left, right], -1),
        _ => return None,
    };
    let Some(ScalarValue::IntervalMonthDayNano(Some(interval))) = &interval.constant else { return None };
    let IntervalMonthDayNano { months, days, nanoseconds } = *interval;
    let days = sign * (i64::from(days) + nanoseconds / NANOSECONDS_IN_DAY);
    let (months, micros) = (sign * i64::from(months), sign * (nanoseconds % NANOSECONDS_IN_DAY / 1000));
    let start = match instant.data_type {
        DataType::Date32 if micros == 0 => "CAST($1 AS @timestamp)",
        DataType::Timestamp(_, None) => "$1",
        DataType::Timestamp(..) => "@utc($1)",
        _ => return None,
    };
    let rest = if micros % 1000 == 0 { ("millis", micros / 1000) } else { ("micros", micros) };
    let steps = [("months", months), ("days", days), rest].into_iter().filter(|(_, count)| *count != 0);
    Some(steps.fold(start.to_owned(), |value, (unit, count)| format!("@add_{unit}({value}, ({count}))")))
}
