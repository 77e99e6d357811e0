//! One query that ran elsewhere, as an event of Trino's or a record of a log describes it.

use std::collections::HashMap;

use chrono::{DateTime, NaiveDate, NaiveDateTime, NaiveTime, Utc};
use serde_json::Value as Json;
use tidegate_model::{Error, ErrorKind, Result};

/// What logs call each field, in lower case.
pub(super) const SQL: [&str; 5] = ["sql", "query", "query_text", "statement", "statement_text"];
const ID: [&str; 2] = ["id", "query_id"];
const START: [&str; 7] = ["at", "time", "timestamp", "started_at", "start_time", "created", "create_time"];
const END: [&str; 3] = ["ended_at", "end_time", "end"];

/// A smaller number is something else, such as a spreadsheet's count of days.
const EARLIEST_SECONDS: f64 = 1e9;

#[derive(Debug, Clone, Default)]
pub(super) struct Entry {
    pub sql: String,
    pub id: String,
    pub at: Option<DateTime<Utc>>,
    pub ended_at: Option<DateTime<Utc>>,
    pub catalog: Option<String>,
    pub schema: Option<String>,
    pub engine: String,
    /// The program that sent it.
    pub client: String,
}

pub(super) fn malformed(problem: impl Into<String>) -> Error {
    ErrorKind::InvalidParameter.error(problem.into())
}

fn text(value: &Json) -> Option<String> {
    match value {
        Json::String(text) => Some(text.trim().to_owned()).filter(|text| !text.is_empty()),
        Json::Number(number) => Some(number.to_string()),
        _ => None,
    }
}

/// ISO 8601 and its usual variants, in UTC unless it has an offset, or seconds or milliseconds since 1970.
fn time(written: Option<String>) -> Result<Option<DateTime<Utc>>> {
    let Some(written) = written else { return Ok(None) };
    let bare = written.trim_end_matches(" UTC");
    let since_1970 =
        |number: f64| DateTime::from_timestamp_micros((number * if number < 1e11 { 1e6 } else { 1e3 }) as i64);
    let local = |format| NaiveDateTime::parse_from_str(&bare.replace('T', " "), format).ok();
    let day = || bare.parse::<NaiveDate>().ok().map(|day| day.and_time(NaiveTime::MIN));
    let parsed = (bare.parse().ok())
        .or_else(|| DateTime::parse_from_str(bare, "%Y-%m-%d %H:%M:%S%.f%#z").ok().map(|time| time.to_utc()))
        .or_else(|| {
            local("%Y-%m-%d %H:%M:%S%.f").or_else(|| local("%Y-%m-%d %H:%M")).or_else(day).map(|time| time.and_utc())
        })
        .or_else(|| {
            bare.parse().ok().filter(|number: &f64| (EARLIEST_SECONDS..1e15).contains(number)).and_then(since_1970)
        });
    parsed.map(Some).ok_or_else(|| malformed(format!("\"{written}\" is not a time such as 2025-03-01T12:00:00Z")))
}

impl Entry {
    /// None unless the query has finished.
    pub fn of_trino_event(event: &Json) -> Result<Option<Self>> {
        let (metadata, context) = (&event["metadata"], &event["context"]);
        let sql = text(&metadata["preparedQuery"]).or_else(|| text(&metadata["query"]));
        let (sql, id) = sql
            .zip(text(&metadata["queryId"]))
            .ok_or_else(|| malformed("it lacks metadata.query or metadata.queryId"))?;
        let entry = Self {
            sql,
            id,
            at: time(text(&event["createTime"]))?,
            ended_at: time(text(&event["endTime"]))?,
            catalog: text(&context["catalog"]),
            schema: text(&context["schema"]),
            engine: "trino".into(),
            client: text(&context["source"]).unwrap_or_default(),
        };
        Ok(Some(entry).filter(|_| metadata["queryState"].as_str().is_none_or(|state| state == "FINISHED")))
    }

    pub fn of_json(record: &Json) -> Result<Option<Self>> {
        match record {
            Json::Object(members) if members.get("metadata").is_some_and(|own| own.get("queryId").is_some()) => {
                Self::of_trino_event(record)
            }
            Json::Object(members) => {
                Self::of_fields(members.iter().filter_map(|(name, value)| Some((&**name, text(value)?))))
            }
            _ => Err(malformed("it is no JSON object")),
        }
    }

    pub fn of_fields<'a>(fields: impl Iterator<Item = (&'a str, String)>) -> Result<Option<Self>> {
        let fields: Vec<_> = fields.map(|(name, value)| (field_name(name), value)).collect();
        let field = |names: &[&str]| {
            let value = |wanted: &&str| fields.iter().find(|(name, value)| name == wanted && !value.trim().is_empty());
            names.iter().find_map(value).map(|(_, value)| value.trim().to_owned())
        };
        Ok(Some(Self {
            sql: field(&SQL).ok_or_else(|| malformed("it has no `sql` or `query`"))?,
            id: field(&ID).unwrap_or_default(),
            at: time(field(&START))?,
            ended_at: time(field(&END))?,
            catalog: field(&["catalog"]),
            schema: field(&["schema"]),
            engine: field(&["engine"]).unwrap_or_default(),
            client: field(&["source"]).unwrap_or_default(),
        }))
    }

    /// With an id that is the same each time that its log is read. A short one may be no more than a row number.
    ///
    /// `seen` counts the log's records that are alike. One with a time is then known on any line of a later export.
    pub fn identified(self, line: u64, seen: &mut HashMap<u64, u64>) -> Self {
        if self.id.len() >= 16 && !self.id.contains('\0') {
            return self;
        }
        let essence = twox_hash::XxHash3_64::oneshot(format!("{} {:?} {}", self.id, self.at, self.sql).as_bytes());
        let number =
            if self.at.is_some() { *seen.entry(essence).and_modify(|count| *count += 1).or_default() } else { line };
        Self { id: format!("{essence:016x}-{number}"), ..self }
    }
}

pub(super) fn field_name(written: &str) -> String {
    written.trim().trim_matches('"').to_lowercase().replace([' ', '-'], "_")
}
