//! Functions of dates and timestamps, in the proleptic Gregorian calendar and in UTC.

use arrow::array::ArrayRef;
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float64Type, Int32Type, Int64Type, IntervalMonthDayNano,
    IntervalMonthDayNanoType, TimestampMicrosecondType,
};
use chrono::{Datelike, NaiveDate};
use datafusion::logical_expr::{Expr, lit};
use tidegate_model::{ErrorKind, Result};

use super::batch::{Batch, arrow_cast};
use super::{call, out_of_range};
use crate::bind::types::{INTERVAL, TIMESTAMP, timestamptz};
use crate::text::MICROS_PER_DAY;

/// `unit` is in lower case and singular. None if it is not one that a timestamp can be cut to.
pub(crate) fn truncate(unit: &str, timestamp: Expr, data_type: DataType) -> Option<Expr> {
    truncated(unit, 0)?;
    Some(call("date_trunc", vec![lit(unit), timestamp], data_type, |batch| {
        let (unit, micros) = (batch.texts(0)?, batch.values::<TimestampMicrosecondType>(1)?);
        let cut = |row| truncated(unit.at(row), micros(row)).ok_or_else(|| out_of_range(&batch.result));
        batch.compute::<TimestampMicrosecondType>(cut)
    }))
}

fn date_of(micros: i64) -> Option<NaiveDate> {
    NaiveDate::from_epoch_days(micros.div_euclid(MICROS_PER_DAY) as i32)
}

fn truncated(unit: &str, micros: i64) -> Option<i64> {
    let down_to = |length: i64| micros.checked_sub(micros.rem_euclid(length));
    let first_of = |start: fn(i32, u32) -> (i32, u32)| {
        let (year, month) = date_of(micros).map(|date| start(date.year(), date.month()))?;
        Some(i64::from(NaiveDate::from_ymd_opt(year, month, 1)?.to_epoch_days()) * MICROS_PER_DAY)
    };
    match unit {
        "microsecond" => Some(micros),
        "millisecond" => down_to(1000),
        "second" => down_to(1_000_000),
        "minute" => down_to(60_000_000),
        "hour" => down_to(3_600_000_000),
        "day" => down_to(MICROS_PER_DAY),
        // 1970 began on a Thursday.
        "week" => micros.checked_sub(micros.checked_add(3 * MICROS_PER_DAY)?.rem_euclid(7 * MICROS_PER_DAY)),
        "month" => first_of(|year, month| (year, month)),
        "quarter" => first_of(|year, month| (year, month - (month - 1) % 3)),
        "year" => first_of(|year, _| (year, 1)),
        "decade" => first_of(|year, _| (year - year.rem_euclid(10), 1)),
        "century" => first_of(|year, _| (year - (year - 1).rem_euclid(100), 1)),
        "millennium" => first_of(|year, _| (year - (year - 1).rem_euclid(1000), 1)),
        _ => None,
    }
}

pub(crate) fn add_days(date: Expr, days: Expr) -> Expr {
    call("pg_add_days", vec![date, days], DataType::Date32, |batch| {
        // PostgreSQL's first and last dates.
        const RANGE: std::ops::RangeInclusive<i32> = -2_440_588..=2_145_042_905;
        let (date, days) = (batch.values::<Date32Type>(0)?, batch.values::<Int32Type>(1)?);
        batch.compute::<Date32Type>(|row| {
            date(row)
                .checked_add(days(row))
                .filter(|sum| RANGE.contains(sum))
                .ok_or_else(|| out_of_range(&batch.result))
        })
    })
}

pub(crate) fn make_date(year_month_day: Vec<Expr>) -> Expr {
    call("pg_make_date", year_month_day, DataType::Date32, |batch| {
        let [year, month, day] =
            [batch.values::<Int32Type>(0)?, batch.values::<Int32Type>(1)?, batch.values::<Int32Type>(2)?];
        batch.compute::<Date32Type>(|row| {
            let (year, month, day) = (year(row), month(row), day(row));
            // There is no year 0.
            let date =
                NaiveDate::from_ymd_opt(year + i32::from(year < 0), month as u32, day as u32).filter(|_| year != 0);
            date.map(|date| date.to_epoch_days()).ok_or_else(|| {
                ErrorKind::DatetimeOutOfRange
                    .error(format!("date field value out of range: {year}-{month:02}-{day:02}"))
            })
        })
    })
}

pub(crate) fn from_epoch(seconds: Expr) -> Expr {
    call("pg_to_timestamp", vec![seconds], timestamptz(), |batch| {
        // PostgreSQL rounds after it has moved to its own epoch, the year 2000.
        const EPOCH: i64 = 946_684_800;
        let seconds = batch.values::<Float64Type>(0)?;
        batch.compute::<TimestampMicrosecondType>(|row| match seconds(row) {
            seconds @ -210_866_803_200.0..8e12 => {
                Ok(((seconds - EPOCH as f64) * 1e6).round_ties_even() as i64 + EPOCH * 1_000_000)
            }
            _ => Err(out_of_range(&batch.result)),
        })
    })
}

/// Seconds since 1970 or since midnight, or an interval's length with 365.25 days to a year and 30 to a further month.
pub(crate) fn epoch(value: Expr) -> Expr {
    call("pg_epoch", vec![value], DataType::Decimal128(25, 6), |batch| match batch.arguments[0].array.data_type() {
        DataType::Interval(_) => {
            let interval = batch.values::<IntervalMonthDayNanoType>(0)?;
            batch.compute::<Decimal128Type>(|row| {
                let IntervalMonthDayNano { months, days, nanoseconds } = interval(row);
                let quarter_days =
                    i128::from(months / 12) * 1461 + (i128::from(months % 12) * 30 + i128::from(days)) * 4;
                Ok(quarter_days * i128::from(MICROS_PER_DAY / 4) + i128::from(nanoseconds / 1000))
            })
        }
        DataType::Time64(_) => micros_as_seconds(batch, batch.arguments[0].array.clone()),
        _ => micros_as_seconds(batch, batch.cast(0, &TIMESTAMP)?),
    })
}

fn micros_as_seconds(batch: &Batch, micros: ArrayRef) -> Result<ArrayRef> {
    let micros = arrow_cast(&micros, &DataType::Int64)?;
    let micros = arrow::array::AsArray::as_primitive::<Int64Type>(&micros);
    batch.compute::<Decimal128Type>(|row| Ok(micros.value(row).into()))
}

/// The difference in years, months and days as a calendar has them.
pub(crate) fn age(end: Expr, start: Expr) -> Expr {
    call("pg_age", vec![end, start], INTERVAL, |batch| {
        let (end, start) = (batch.values::<TimestampMicrosecondType>(0)?, batch.values::<TimestampMicrosecondType>(1)?);
        batch.compute::<IntervalMonthDayNanoType>(|row| {
            between(start(row), end(row)).ok_or_else(|| out_of_range(&INTERVAL))
        })
    })
}

fn between(start: i64, end: i64) -> Option<IntervalMonthDayNano> {
    if end < start {
        return between(end, start).map(IntervalMonthDayNano::wrapping_neg);
    }
    let (first, last) = (date_of(start)?, date_of(end)?);
    let micros = end.rem_euclid(MICROS_PER_DAY) - start.rem_euclid(MICROS_PER_DAY);
    let days = last.day() as i32 - first.day() as i32 - i32::from(micros < 0);
    let months = (last.year() - first.year()) * 12 + last.month() as i32 - first.month() as i32 - i32::from(days < 0);
    let days = days.rem_euclid(if days < 0 { first.num_days_in_month().into() } else { i32::MAX });
    Some(IntervalMonthDayNano::new(months, days, micros.rem_euclid(MICROS_PER_DAY) * 1000))
}
