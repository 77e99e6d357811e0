//! When the worker may act: cron schedules and windows, in the policy's time zone.

use std::str::FromStr;

use chrono::{DateTime, DurationRound, NaiveTime, TimeDelta, Utc};
use chrono_tz::Tz;
use croner::Cron;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, de};

use super::Policy;

#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Schedule(Cron);

impl TryFrom<String> for Schedule {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let refusal = |error| format!("\"{text}\" is not a cron schedule, such as \"0 2 * * *\": {error}");
        let cron = Cron::from_str(text.trim()).map_err(refusal)?;
        cron.find_next_occurrence(&DateTime::UNIX_EPOCH, false).map_err(|_| format!("\"{text}\" never comes"))?;
        Ok(Self(cron))
    }
}

/// Hours of each day. It crosses midnight unless it ends after it starts.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub struct Window {
    from: NaiveTime,
    until: NaiveTime,
}

impl TryFrom<String> for Window {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let time = |time: &str| NaiveTime::parse_from_str(&time.trim().replace("24:00", "00:00"), "%H:%M").ok();
        let ends = text.split_once(['-', '–']).and_then(|(from, until)| time(from).zip(time(until)));
        let (from, until) = ends.ok_or_else(|| format!("\"{text}\" is not a window, such as \"22:00-06:00\""))?;
        Ok(Self { from, until })
    }
}

pub(super) fn zone<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Tz, D::Error> {
    let name = String::deserialize(deserializer)?;
    let unknown = |_| de::Error::custom(format!("\"{name}\" is not a time zone, such as \"Europe/Berlin\""));
    name.trim().parse().map_err(unknown)
}

impl Policy {
    pub fn is_in_window(&self, now: DateTime<Utc>) -> bool {
        let time = now.with_timezone(&self.time_zone).time();
        let holds = |&Window { from, until }: &Window| match from < until {
            true => from <= time && time < until,
            false => from <= time || time < until,
        };
        self.windows.is_empty() || self.windows.iter().any(holds)
    }

    /// The first moment from `now` on at which the schedule and the windows let the worker start.
    pub fn next_opening(&self, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let called = Some(self.next_run(now).unwrap_or(now)).filter(|time| *time < DateTime::<Utc>::MAX_UTC)?;
        let minute = called.duration_trunc(TimeDelta::minutes(1)).ok()?;
        // Minute by minute, which also gets over a change of the clocks.
        let later = (1..=2 * 24 * 60).filter_map(|count| minute.checked_add_signed(TimeDelta::minutes(count)));
        std::iter::once(called).chain(later).find(|time| self.is_in_window(*time))
    }

    /// None without a schedule.
    pub fn next_run(&self, after: DateTime<Utc>) -> Option<DateTime<Utc>> {
        let next = self.schedule.as_ref()?.0.find_next_occurrence(&after.with_timezone(&self.time_zone), false);
        Some(next.map_or(DateTime::<Utc>::MAX_UTC, |next| next.to_utc()))
    }
}
