//! What a query gave, and when two such answers count as the same.

use std::fmt;

use arrow::datatypes::i256;
use tokio_postgres::SimpleQueryMessage;

use crate::harness::Client;

/// The letter for each of PostgreSQL's types. An array has its element's letter in lower case.
const LETTERS: [(&str, char); 15] = [
    ("bool", 'B'),
    ("int2", 'S'),
    ("int4", 'I'),
    ("int8", 'L'),
    ("numeric", 'N'),
    ("float4", 'R'),
    ("float8", 'F'),
    ("text", 'T'),
    ("date", 'D'),
    ("time", 'C'),
    ("timestamp", 'M'),
    ("timestamptz", 'Z'),
    ("interval", 'V'),
    ("bytea", 'Y'),
    ("uuid", 'U'),
];

/// A quotient has this many decimals in tidegate, and this many significant digits in PostgreSQL, or more.
const QUOTIENT_DIGITS: usize = 16;
const FLOAT_TOLERANCE: f64 = 1e-9;

#[derive(Debug, Clone)]
pub enum Answer {
    /// Each row is its values joined by `|`, with text in quotes.
    Rows {
        types: String,
        names: Option<String>,
        rows: Vec<String>,
    },
    Error {
        code: String,
        message: String,
    },
}

impl Answer {
    pub async fn of(client: &Client, sql: &str) -> Self {
        Self::ask(client, sql).await.unwrap_or_else(|error| match error.as_db_error() {
            Some(error) => Self::Error { code: error.code().code().into(), message: error.message().into() },
            None => panic!("{sql}: {error:?}"),
        })
    }

    async fn ask(client: &Client, sql: &str) -> Result<Self, tokio_postgres::Error> {
        let statement = client.prepare(sql).await?;
        let types: String = statement.columns().iter().map(|column| letter(column.type_().name())).collect();
        let names = statement.columns().iter().map(|column| column.name()).collect::<Vec<_>>().join("|");
        let mut rows = Vec::new();
        for message in client.simple_query(sql).await? {
            if let SimpleQueryMessage::Row(row) = message {
                let values = types.chars().enumerate().map(|(column, letter)| written(row.get(column), letter));
                rows.push(values.collect::<Vec<_>>().join("|"));
            }
        }
        Ok(Self::Rows { types, names: Some(names), rows })
    }

    /// `self` is the reference. Names count only if it has them.
    pub fn agrees(&self, actual: &Self, in_order: bool) -> bool {
        match (self, actual) {
            (Self::Error { code, .. }, Self::Error { code: actual, .. }) => code == actual,
            (
                Self::Rows { types, names, rows },
                Self::Rows { types: other_types, names: other_names, rows: others },
            ) => {
                let mut unmatched: Vec<&String> = others.iter().collect();
                let take_match = |row: &String| {
                    let mut candidates = unmatched.iter().take(if in_order { 1 } else { usize::MAX });
                    candidates.position(|other| same_row(types, row, other)).map(|at| unmatched.remove(at)).is_some()
                };
                types == other_types
                    && (names.is_none() || names == other_names)
                    && rows.len() == others.len()
                    && rows.iter().all(take_match)
            }
            _ => false,
        }
    }

    /// Why the engine would not run the query.
    pub fn refusal(&self) -> Option<&str> {
        match self {
            Self::Error { code, message } if code == "0A000" => Some(message),
            _ => None,
        }
    }
}

impl fmt::Display for Answer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Error { code, message } => write!(f, "error {code} {message}"),
            Self::Rows { types, names, rows } => {
                write!(f, "{types} {}", names.as_deref().unwrap_or_default())?;
                rows.iter().take(40).try_for_each(|row| write!(f, "\n      {row}"))
            }
        }
    }
}

fn letter(type_name: &str) -> char {
    let element = type_name.trim_start_matches('_');
    let letter = LETTERS.iter().find(|(name, _)| *name == element).map_or('?', |(_, letter)| *letter);
    if element == type_name { letter } else { letter.to_ascii_lowercase() }
}

fn written(value: Option<&str>, letter: char) -> String {
    let Some(value) = value else { return "NULL".into() };
    let escape = |c: char| if c == '|' || c.is_control() { c.escape_unicode().to_string() } else { c.to_string() };
    let escaped: String = value.chars().map(escape).collect();
    if letter == 'T' { format!("'{escaped}'") } else { escaped }
}

fn same_row(types: &str, expected: &str, actual: &str) -> bool {
    types.chars().zip(expected.split('|').zip(actual.split('|'))).all(|(letter, (expected, actual))| {
        expected == actual
            || match letter {
                'N' => same_numeric(expected, actual),
                'R' | 'F' => same_float(expected, actual),
                _ => None,
            } == Some(true)
    })
}

fn same_float(expected: &str, actual: &str) -> Option<bool> {
    let (expected, actual): (f64, f64) = (expected.parse().ok()?, actual.parse().ok()?);
    Some(expected.is_finite() && (expected - actual).abs() <= expected.abs() * FLOAT_TOLERANCE)
}

/// By value. If the one with fewer decimals is as long as a quotient, it may be the other one rounded.
fn same_numeric(expected: &str, actual: &str) -> Option<bool> {
    let scale = |text: &str| text.split_once('.').map_or(0, |(_, decimals)| decimals.len());
    let common = scale(expected).max(scale(actual));
    let unscaled = |text: &str| i256::from_string(&(text.replace('.', "") + &"0".repeat(common - scale(text))));
    let difference = unscaled(expected)?.checked_sub(unscaled(actual)?)?.checked_abs()?;
    let significant = expected.replace(['-', '.'], "").trim_start_matches('0').len();
    let is_quotient = scale(actual) >= QUOTIENT_DIGITS && (scale(actual) < common || significant >= QUOTIENT_DIGITS);
    let last_place = i256::from(10).checked_pow(scale(expected).abs_diff(scale(actual)) as u32)?;
    Some(difference == i256::ZERO || (is_quotient && difference.checked_mul(i256::from(2))? <= last_place))
}

#[test]
fn only_a_quotient_may_be_rounded() {
    for (expected, actual, is_same) in [
        ("2.50", "2.5000", true),
        ("0.66666666666666666667", "0.6666666666666667", true),
        ("3333333.333333333333", "3333333.3333333333333333", true),
        ("0.66666666666666666667", "0.6666666666666666", false),
        ("1.675", "1.68", false),
        ("2", "2.4000000000000000", false),
        ("-1.5", "1.5", false),
    ] {
        assert_eq!(same_numeric(expected, actual), Some(is_same), "{expected} and {actual}");
    }
}
