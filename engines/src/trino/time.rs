//! Trino's text for dates, times and intervals. Years count as in ISO 8601, where 0 is 1 BC, and may have any length.

use arrow::array::timezone::Tz;
use arrow::datatypes::IntervalMonthDayNano;
use chrono::{DateTime, Datelike, NaiveDate, Offset, TimeZone};

const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;
/// The calendar, weekdays included, repeats after 400 years.
const DAYS_PER_ERA: i64 = 146_097;
/// The zone database spells out changes of the clocks up to this year, and Trino applies the last rules for ever.
const LAST_LISTED_YEAR: i32 = 2099;

/// Days since 1970, from `2024-02-29`, `-0043-03-15` or `+12345-01-01`.
pub(super) fn date(text: &str) -> Option<i32> {
    let (year, month_and_day) = text.split_at_checked(text.len().checked_sub(6)?)?;
    let &[b'-', m1, m2, b'-', d1, d2] = month_and_day.as_bytes() else { return None };
    let year: i32 = year.parse().ok()?;
    let in_first_era = NaiveDate::from_ymd_opt(year.rem_euclid(400), two_digits(m1, m2)?, two_digits(d1, d2)?)?;
    let since_1970 = in_first_era.num_days_from_ce() - DateTime::UNIX_EPOCH.num_days_from_ce();
    (i64::from(since_1970) + i64::from(year.div_euclid(400)) * DAYS_PER_ERA).try_into().ok()
}

/// Microseconds since midnight, from `01:02:03` with up to six decimals.
pub(super) fn time(text: &str) -> Option<i64> {
    let &[h1, h2, b':', m1, m2, b':', s1, s2, ref fraction @ ..] = text.as_bytes() else { return None };
    let seconds = two_digits(h1, h2)? * 3600 + two_digits(m1, m2)? * 60 + two_digits(s1, s2)?;
    let digits = if fraction.is_empty() { fraction } else { fraction.strip_prefix(b".")? };
    let micros = digits.iter().take(6).try_fold(0, |sum, &digit| Some(sum * 10 + two_digits(b'0', digit)?))?;
    let micros = micros * 10_u32.pow(6_usize.checked_sub(digits.len())? as u32);
    Some(i64::from(seconds) * MICROS_PER_SECOND + i64::from(micros))
}

pub(super) fn timestamp(text: &str) -> Option<i64> {
    let (day, clock) = text.split_once(' ')?;
    (i128::from(date(day)?) * i128::from(MICROS_PER_DAY) + i128::from(time(clock)?)).try_into().ok()
}

/// The instant of a local time and its zone. None also in the hour that a zone has twice: the text fits two instants.
pub(super) fn zoned_timestamp(text: &str) -> Option<i64> {
    let (local, zone) = text.rsplit_once(' ')?;
    let local = timestamp(local)?;
    if zone == "UTC" {
        return Some(local);
    }
    let mut clock = DateTime::from_timestamp_micros(local)?.naive_utc();
    if clock.year() > LAST_LISTED_YEAR {
        let calendar = |year| NaiveDate::from_ymd_opt(year, 1, 1).map(|day| (day.weekday(), day.leap_year()));
        let twin = (LAST_LISTED_YEAR - 27..=LAST_LISTED_YEAR).find(|&year| calendar(year) == calendar(clock.year()))?;
        clock = clock.with_year(twin)?;
    }
    let offset = zone.parse::<Tz>().ok()?.offset_from_local_datetime(&clock).single()?;
    local.checked_sub(i64::from(offset.fix().local_minus_utc()) * MICROS_PER_SECOND)
}

/// From years and months, `-1-2`, or from days and a time, `-1 02:03:04.567`. The sign is of the whole.
pub(super) fn interval(text: &str) -> Option<IntervalMonthDayNano> {
    let (sign, text) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    let signed = |digits: &str| Some(sign * i64::from(digits.parse::<u32>().ok()?));
    if let Some((days, clock)) = text.split_once(' ') {
        return Some(IntervalMonthDayNano::new(0, signed(days)?.try_into().ok()?, sign * time(clock)? * 1000));
    }
    let (years, months) = text.split_once('-')?;
    Some(IntervalMonthDayNano::new((signed(years)? * 12 + signed(months)?).try_into().ok()?, 0, 0))
}

fn two_digits(tens: u8, ones: u8) -> Option<u32> {
    Some(char::from(tens).to_digit(10)? * 10 + char::from(ones).to_digit(10)?)
}
