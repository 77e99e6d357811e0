//! A session's settings. A value that would have no effect is refused, so a `SET` that is acknowledged was done.

use tidegate_config::Config;
use tidegate_model::{Error, ErrorKind, Result, nearest_spelling};
use tidegate_sql::POSTGRES_VERSION;

struct Definition {
    name: &'static str,
    default: &'static str,
    is_reported: bool,
    takes: Takes,
}

enum Takes {
    Anything,
    /// Only its default, in any of these spellings.
    Default(&'static [&'static str]),
    OneOf(&'static [&'static str]),
    Engine,
    Group,
}

const fn define(name: &'static str, default: &'static str, is_reported: bool, takes: Takes) -> Definition {
    Definition { name, default, is_reported, takes }
}

const ON: Takes = Takes::Default(&["true", "yes", "1"]);
const UTC_SPELLINGS: &[&str] = &["etc/utc", "gmt", "etc/gmt", "z", "zulu", "universal", "0", "+00", "+00:00", "local"];

static DEFINITIONS: [Definition; 19] = [
    define("application_name", "", true, Takes::Anything),
    define("search_path", "public", false, Takes::Anything),
    define("tidegate.engine", "", false, Takes::Engine),
    define("tidegate.group", "", false, Takes::Group),
    // PostgreSQL converts nothing for SQL_ASCII either.
    define("client_encoding", "UTF8", true, Takes::Default(&["utf-8", "unicode", "sql_ascii", "'utf-8'"])),
    // No notices are sent, so every level holds.
    define("client_min_messages", "notice", false, Takes::OneOf(&["debug1", "log", "notice", "warning", "error"])),
    // Each of these asks for the shortest digits that read back exactly.
    define("extra_float_digits", "1", false, Takes::OneOf(&["1", "2", "3"])),
    define("DateStyle", "ISO, MDY", true, Takes::Default(&["iso", "iso,mdy"])),
    define("IntervalStyle", "postgres", true, Takes::Default(&[])),
    define("TimeZone", "UTC", true, Takes::Default(UTC_SPELLINGS)),
    define("bytea_output", "hex", false, Takes::Default(&[])),
    define("statement_timeout", "0", false, Takes::Default(&[])),
    define("transaction_isolation", "read committed", false, Takes::Default(&[])),
    define("standard_conforming_strings", "on", true, ON),
    define("integer_datetimes", "on", true, ON),
    define("is_superuser", "off", true, Takes::Default(&[])),
    define("server_encoding", "UTF8", true, Takes::Default(&[])),
    define("server_version", POSTGRES_VERSION, true, Takes::Default(&[])),
    define("server_version_num", "150000", false, Takes::Default(&[])),
];
const APPLICATION: usize = 0;
const SEARCH_PATH: usize = 1;
const ENGINE: usize = 2;
const GROUP: usize = 3;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Settings {
    values: Vec<String>,
    schemas: Vec<String>,
    has_chosen_schema: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            values: DEFINITIONS.iter().map(|setting| setting.default.to_owned()).collect(),
            schemas: schemas(DEFINITIONS[SEARCH_PATH].default),
            has_chosen_schema: false,
        }
    }
}

fn position(name: &str) -> Result<usize> {
    DEFINITIONS.iter().position(|setting| setting.name.eq_ignore_ascii_case(name)).ok_or_else(|| {
        let nearest = nearest_spelling(name, DEFINITIONS.iter().map(|setting| setting.name)).unwrap_or_default();
        let error = ErrorKind::UndefinedObject.error(format!("unrecognized configuration parameter \"{name}\""));
        error.with_hint(format!("The nearest is \"{nearest}\"."))
    })
}

/// The names in a `search_path`, whose commas may be inside quotes.
fn schemas(path: &str) -> Vec<String> {
    let mut is_quoted = false;
    let items = path.split(|c| {
        is_quoted ^= c == '"';
        c == ',' && !is_quoted
    });
    let name = |item: &str| match item.trim().strip_prefix('"').and_then(|item| item.strip_suffix('"')) {
        Some(quoted) => quoted.replace("\"\"", "\""),
        None => item.trim().to_ascii_lowercase(),
    };
    items.map(name).filter(|name| !name.is_empty() && name != "$user").collect()
}

impl Settings {
    /// The values of a `SET` as one text.
    pub fn join(name: &str, values: &[String]) -> String {
        let is_plain = |value: &str| value.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
        let item = |value: &String| match position(name) {
            Ok(SEARCH_PATH) if !is_plain(value) => format!("\"{}\"", value.replace('"', "\"\"")),
            _ => value.clone(),
        };
        values.iter().map(item).collect::<Vec<_>>().join(", ")
    }

    pub fn set(&mut self, name: &str, value: &str, config: &Config) -> Result<()> {
        let position = position(name)?;
        let Definition { name, default, takes, .. } = &DEFINITIONS[position];
        let is_among = |spellings: &[&str]| spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(value));
        let one_of = |what: &str, names: Vec<&str>| match value.is_empty() || names.contains(&value) {
            true => Ok(value),
            false => {
                let error = ErrorKind::InvalidParameter.error(format!("there is no {what} named \"{value}\""));
                Err(error.with_hint(format!("The {what}s are: {}.", names.join(", "))))
            }
        };
        let value = match takes {
            Takes::Anything => value,
            Takes::Default(spellings) if is_among(spellings) || is_among(&[default]) => default,
            Takes::OneOf(spellings) if is_among(spellings) => value,
            Takes::Engine => one_of("engine", config.engines.keys().map(String::as_str).collect())?,
            Takes::Group => one_of("group", config.groups.keys().map(String::as_str).collect())?,
            _ => {
                return Err(Error::unsupported(format_args!("setting {name} to \"{value}\""))
                    .with_hint(format!("It is \"{default}\".")));
            }
        };
        self.values[position] = value.to_owned();
        if position == SEARCH_PATH {
            (self.schemas, self.has_chosen_schema) = (schemas(value), true);
        }
        Ok(())
    }

    /// Puts one setting, or all, back as they were in `initial`.
    pub fn restore(&mut self, name: Option<&str>, initial: &Self) -> Result<()> {
        let Some(position) = name.map(position).transpose()? else {
            self.clone_from(initial);
            return Ok(());
        };
        self.values[position].clone_from(&initial.values[position]);
        if position == SEARCH_PATH {
            (self.schemas, self.has_chosen_schema) = (initial.schemas.clone(), initial.has_chosen_schema);
        }
        Ok(())
    }

    /// Whether the name is meant for tidegate, and not for an engine.
    pub fn is_ours(name: &str) -> bool {
        name.starts_with("tidegate.") || DEFINITIONS.iter().any(|setting| setting.name.eq_ignore_ascii_case(name))
    }

    /// The setting's proper name, and its value.
    pub fn get(&self, name: &str) -> Result<(&'static str, &str)> {
        position(name).map(|position| (DEFINITIONS[position].name, self.values[position].as_str()))
    }

    pub fn reported(&self) -> impl Iterator<Item = (&'static str, String)> {
        DEFINITIONS
            .iter()
            .zip(&self.values)
            .filter(|(setting, _)| setting.is_reported)
            .map(|(setting, value)| (setting.name, value.clone()))
    }

    pub fn application(&self) -> &str {
        &self.values[APPLICATION]
    }

    pub fn search_path(&self) -> &[String] {
        &self.schemas
    }

    pub fn written_search_path(&self) -> &str {
        &self.values[SEARCH_PATH]
    }

    pub fn has_chosen_schema(&self) -> bool {
        self.has_chosen_schema
    }

    pub fn engine(&self) -> Option<&str> {
        Some(self.values[ENGINE].as_str()).filter(|name| !name.is_empty())
    }

    pub fn group(&self) -> Option<&str> {
        Some(self.values[GROUP].as_str()).filter(|name| !name.is_empty())
    }
}
