//! Paging back through queries and events. One page looks at a bounded number of them, however rare a match is.

use std::fmt::{self, Display};
use std::str::FromStr;

use chrono::{DateTime, Utc};
use tidegate_model::Result;

use crate::queries::columns;
use crate::{Event, QueryRecord, State, from_json, storable, stored};

const LOOKED_AT: i64 = 10_000;

/// A page starts just before this time and id.
#[derive(Debug, Clone, PartialEq)]
pub struct Cursor(i64, String);

impl Default for Cursor {
    fn default() -> Self {
        Self(i64::MAX, String::new())
    }
}

impl Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}_{}", self.0, self.1)
    }
}

impl FromStr for Cursor {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parts = text.split_once('_').and_then(|(at, id)| Some(Self(at.parse().ok()?, storable(id))));
        parts.ok_or("it is not the `next` of an earlier page")
    }
}

/// The latest first.
pub struct Found<T> {
    pub items: Vec<T>,
    /// None at the end. A short page, or an empty one, may have more after it.
    pub next: Option<Cursor>,
}

/// An empty text matches all.
#[derive(Debug, Clone, Default)]
pub struct QuerySearch {
    pub group: String,
    pub engine: String,
    pub only_failed: bool,
    /// In the user's or the application's name.
    pub text: String,
    /// Or in the SQL, literals included.
    pub is_in_sql: bool,
}

/// An empty text matches all.
#[derive(Debug, Clone, Default)]
pub struct EventSearch {
    /// A table, or a namespace or catalog.
    pub scope: String,
    pub operation: String,
    pub outcome: String,
    pub trigger: String,
    pub since: DateTime<Utc>,
}

fn like_literal(text: &str) -> String {
    storable(text).replace('!', "!!").replace('%', "!%").replace('_', "!_")
}

/// In JSON a quote inside a string is escaped, so only the field itself can match.
fn like_field(name: &str, value: &str) -> String {
    if value.is_empty() { "%".into() } else { format!("%\"{name}\":\"{}\"%", like_literal(value)) }
}

impl<T> Found<T> {
    fn new(items: Vec<T>, limit: u32, floor: Option<i64>, place: impl Fn(&T) -> Cursor) -> Self {
        let full = items.last().filter(|_| items.len() >= limit as usize).map(place);
        Self { next: full.or(floor.map(|at| Cursor(at, String::new()))), items }
    }
}

impl State {
    pub async fn search_queries(&self, search: &QuerySearch, from: Cursor, limit: u32) -> Result<Found<QueryRecord>> {
        let floor = "SELECT started_at FROM queries WHERE started_at < $1 ORDER BY started_at DESC LIMIT 1 OFFSET $2";
        let floor: Option<i64> =
            stored(sqlx::query_scalar(floor).bind(from.0).bind(LOOKED_AT).fetch_optional(&self.pool).await)?;
        let select = concat!(
            "SELECT ",
            columns!(),
            " FROM queries WHERE started_at BETWEEN $1 AND $2 AND (started_at < $2 OR id < $3)
            AND $4 IN ('', group_name) AND $5 IN ('', engine) AND ($6 = 0 OR error IS NOT NULL)
            AND (LOWER(user_name || ' ' || application) LIKE LOWER($7) ESCAPE '!' OR ($8 = 1 AND LOWER(sql_text) LIKE LOWER($7) ESCAPE '!'))
            ORDER BY started_at DESC, id DESC LIMIT $9"
        );
        let select = sqlx::query(select).bind(floor.unwrap_or(i64::MIN)).bind(from.0).bind(from.1);
        let select =
            select.bind(storable(&search.group)).bind(storable(&search.engine)).bind(i64::from(search.only_failed));
        let select = select.bind(format!("%{}%", like_literal(&search.text))).bind(i64::from(search.is_in_sql));
        let rows = stored(select.bind(i64::from(limit)).fetch_all(&self.pool).await)?;
        let items = rows.iter().map(|row| stored(QueryRecord::from_row(row))).collect::<Result<Vec<_>>>()?;
        Ok(Found::new(items, limit, floor, |query| Cursor(query.started_at.timestamp_micros(), query.id.to_string())))
    }

    pub async fn search_events(&self, search: &EventSearch, from: Cursor, limit: u32) -> Result<Found<Event>> {
        macro_rules! within {
            ($scope:literal) => {
                (
                    concat!(
                        "SELECT happened_at FROM events WHERE ",
                        $scope,
                        " AND happened_at >= $2 AND happened_at < $3 ORDER BY happened_at DESC LIMIT 1 OFFSET $4"
                    ),
                    concat!(
                        "SELECT event FROM events WHERE ",
                        $scope,
                        " AND happened_at BETWEEN $2 AND $3 AND (happened_at < $3 OR id < $4)
                    AND event LIKE $5 ESCAPE '!' AND event LIKE $6 ESCAPE '!' AND event LIKE $7 ESCAPE '!'
                    AND ($1 = '' OR SUBSTR(table_name || '.', 1, LENGTH($1) + 1) = $1 || '.')
                    ORDER BY happened_at DESC, id DESC LIMIT $8"
                    ),
                )
            };
        }
        // One table's events are found by their own index, however long ago they were.
        let scope = storable(&search.scope);
        let own = sqlx::query("SELECT 1 FROM events WHERE table_name = $1 AND $1 <> '' LIMIT 1").bind(&scope);
        let is_table = stored(own.fetch_optional(&self.pool).await)?.is_some();
        let (floor, select) = if is_table { within!("table_name = $1") } else { within!("$1 = $1") };
        let since = search.since.timestamp_micros();
        let floor = sqlx::query_scalar(floor).bind(&scope).bind(since).bind(from.0).bind(LOOKED_AT);
        let floor: Option<i64> = stored(floor.fetch_optional(&self.pool).await)?;
        let mut select = sqlx::query_scalar(select).bind(&scope).bind(floor.unwrap_or(since)).bind(from.0).bind(from.1);
        for (name, value) in
            [("operation", &search.operation), ("outcome", &search.outcome), ("trigger", &search.trigger)]
        {
            select = select.bind(like_field(name, value));
        }
        let rows: Vec<String> = stored(select.bind(i64::from(limit)).fetch_all(&self.pool).await)?;
        let items = rows.into_iter().map(from_json).collect::<Result<Vec<Event>>>()?;
        Ok(Found::new(items, limit, floor, |event| Cursor(event.at.timestamp_micros(), event.id.clone())))
    }
}
