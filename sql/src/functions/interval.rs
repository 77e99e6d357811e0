//! Intervals: their three parts, and their multiples.

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, Float64Type, Int64Type, IntervalMonthDayNano, IntervalMonthDayNanoType};
use datafusion::logical_expr::Expr;
use tidegate_model::Result;

use super::batch::Batch;
use super::{call, division_by_zero, out_of_range};
use crate::bind::types::INTERVAL;

const SECONDS_PER_DAY: f64 = 86_400.0;

/// The months, the days and the microseconds, as bigints.
pub(crate) fn parts(interval: &Expr) -> [Expr; 3] {
    fn part(batch: &Batch, pick: fn(IntervalMonthDayNano) -> i64) -> Result<ArrayRef> {
        let interval = batch.values::<IntervalMonthDayNanoType>(0)?;
        batch.compute::<Int64Type>(|row| Ok(pick(interval(row))))
    }
    let of = |name, kernel| call(name, vec![interval.clone()], DataType::Int64, kernel);
    [
        of("pg_months", |batch| part(batch, |interval| interval.months.into())),
        of("pg_days", |batch| part(batch, |interval| interval.days.into())),
        of("pg_micros", |batch| part(batch, |interval| interval.nanoseconds / 1000)),
    ]
}

pub(crate) fn from_parts(parts: [Expr; 3]) -> Expr {
    call("pg_interval", parts.into(), INTERVAL, |batch| {
        let [months, days, micros] =
            [batch.values::<Int64Type>(0)?, batch.values::<Int64Type>(1)?, batch.values::<Int64Type>(2)?];
        batch.compute::<IntervalMonthDayNanoType>(|row| {
            assembled(months(row), days(row), micros(row)).ok_or_else(|| out_of_range(&INTERVAL))
        })
    })
}

fn assembled(months: i64, days: i64, micros: i64) -> Option<IntervalMonthDayNano> {
    Some(IntervalMonthDayNano::new(months.try_into().ok()?, days.try_into().ok()?, micros.checked_mul(1000)?))
}

/// The factor is a bigint or a double.
pub(crate) fn times(interval: Expr, factor: Expr) -> Expr {
    call("pg_interval_times", vec![interval, factor], INTERVAL, |batch| {
        each(batch, |interval, factor| scaled(interval, |part| part * factor))
    })
}

pub(crate) fn over(interval: Expr, divisor: Expr) -> Expr {
    call("pg_interval_over", vec![interval, divisor], INTERVAL, |batch| {
        each(batch, |interval, divisor| match divisor {
            0.0 => Err(division_by_zero()),
            _ => scaled(interval, |part| part / divisor),
        })
    })
}

fn each(batch: &Batch, operation: fn(IntervalMonthDayNano, f64) -> Result<IntervalMonthDayNano>) -> Result<ArrayRef> {
    let (interval, number) = (batch.values::<IntervalMonthDayNanoType>(0)?, batch.values::<Float64Type>(1)?);
    batch.compute::<IntervalMonthDayNanoType>(|row| operation(interval(row), number(row)))
}

/// A fraction of a month spills into days, at 30 to the month, and a fraction of a day into the time. Nothing spills up.
fn scaled(interval: IntervalMonthDayNano, scale: impl Fn(f64) -> f64) -> Result<IntervalMonthDayNano> {
    let to_six_places = |x: f64| (x * 1e6).round_ties_even() / 1e6;
    let (months, days) = (scale(interval.months.into()), scale(interval.days.into()));
    let spilled_days = to_six_places(months.fract() * 30.0);
    let spilled_seconds = to_six_places((days.fract() + spilled_days.fract()) * SECONDS_PER_DAY);
    let days = days.trunc() + spilled_days.trunc() + (spilled_seconds / SECONDS_PER_DAY).trunc();
    let micros =
        (scale((interval.nanoseconds / 1000) as f64) + spilled_seconds % SECONDS_PER_DAY * 1e6).round_ties_even();
    assembled(months as i64, days as i64, micros as i64)
        .filter(|_| micros.is_finite())
        .ok_or_else(|| out_of_range(&INTERVAL))
}
