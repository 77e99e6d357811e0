//! Dates, times and intervals in PostgreSQL's ISO and `postgres` styles.

use arrow::datatypes::IntervalMonthDayNano;
use chrono::{Datelike, NaiveDate};

use super::{MICROS_PER_DAY, append};
use crate::Zone;

/// The calendar repeats after 400 years.
const DAYS_PER_CYCLE: i64 = 146_097;

fn two_digits(number: u64) -> [u8; 2] {
    [b'0' + (number / 10 % 10) as u8, b'0' + (number % 10) as u8]
}

/// Returns whether the year is before the common era.
fn calendar_day(days: i64, out: &mut Vec<u8>) -> bool {
    let in_cycle = NaiveDate::from_epoch_days(days.rem_euclid(DAYS_PER_CYCLE) as i32).unwrap_or_default();
    let year = i64::from(in_cycle.year()) + days.div_euclid(DAYS_PER_CYCLE) * 400;
    match (if year > 0 { year } else { 1 - year }) as u64 {
        shown @ ..10_000 => out.extend([two_digits(shown / 100), two_digits(shown)].as_flattened()),
        shown => append(out, format_args!("{shown}")),
    }
    for part in [in_cycle.month(), in_cycle.day()] {
        out.push(b'-');
        out.extend(two_digits(part.into()));
    }
    year <= 0
}

pub(super) fn date(days: i32, out: &mut Vec<u8>) {
    if calendar_day(days.into(), out) {
        out.extend_from_slice(b" BC");
    }
}

pub(super) fn clock(micros: u64, out: &mut Vec<u8>) {
    let (seconds, fraction) = (micros / 1_000_000, micros % 1_000_000);
    match seconds / 3600 {
        hours @ ..100 => out.extend(two_digits(hours)),
        hours => append(out, format_args!("{hours}")),
    }
    for part in [seconds / 60 % 60, seconds % 60] {
        out.push(b':');
        out.extend(two_digits(part));
    }
    if fraction > 0 {
        out.push(b'.');
        out.extend([fraction / 10_000, fraction / 100, fraction].map(two_digits).as_flattened());
        while out.pop_if(|digit| *digit == b'0').is_some() {}
    }
}

pub(super) fn timestamp(instant: i64, zone: Option<&Zone>, out: &mut Vec<u8>) {
    let offset = zone.map(|zone| zone.offset_at_micros(instant));
    let micros = instant.saturating_add(i64::from(offset.unwrap_or(0)) * 1_000_000);
    let is_bc = calendar_day(micros.div_euclid(MICROS_PER_DAY), out);
    out.push(b' ');
    clock(micros.rem_euclid(MICROS_PER_DAY) as u64, out);
    if let Some(offset) = offset {
        let seconds = u64::from(offset.unsigned_abs());
        out.push(if offset < 0 { b'-' } else { b'+' });
        out.extend(two_digits(seconds / 3600));
        for (rest, part) in [(seconds % 3600, seconds / 60 % 60), (seconds % 60, seconds % 60)] {
            if rest != 0 {
                out.push(b':');
                out.extend(two_digits(part));
            }
        }
    }
    out.extend_from_slice(if is_bc { b" BC" } else { b"" });
}

pub(super) fn interval(interval: IntervalMonthDayNano, out: &mut Vec<u8>) {
    let (mut separator, mut follows_negative) = ("", false);
    for (count, unit) in [(interval.months / 12, "year"), (interval.months % 12, "mon"), (interval.days, "day")] {
        if count != 0 {
            let (sign, plural) =
                (if follows_negative && count > 0 { "+" } else { "" }, if count == 1 { "" } else { "s" });
            append(out, format_args!("{separator}{sign}{count} {unit}{plural}"));
            (separator, follows_negative) = (" ", count < 0);
        }
    }
    let micros = interval.nanoseconds / 1000;
    if micros != 0 || separator.is_empty() {
        let sign = if micros < 0 {
            "-"
        } else if follows_negative {
            "+"
        } else {
            ""
        };
        append(out, format_args!("{separator}{sign}"));
        clock(micros.unsigned_abs(), out);
    }
}
