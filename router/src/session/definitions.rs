//! The settings that there are. A value that would have no effect is refused, so a `SET` that is acknowledged was done.

use std::time::Duration;

use tidegate_model::{ByteSize, Error, ErrorKind, Result};
use tidegate_sql::text::parse_boolean;
use tidegate_sql::{POSTGRES_VERSION, Zone};

pub(super) struct Definition {
    pub name: &'static str,
    pub default: &'static str,
    pub takes: Takes,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Takes {
    Nothing,
    Anything,
    /// Only its default, in any of these spellings.
    Default(&'static [&'static str]),
    OneOf(&'static [&'static str]),
    Boolean,
    Milliseconds,
    Isolation,
    TimeZone,
    DateStyle,
    /// The user's name, or none.
    Role,
    Engine,
    Group,
    /// Names that are added to those so far.
    Guards,
    Size,
    Cost,
}

const fn define(name: &'static str, default: &'static str, takes: Takes) -> Definition {
    Definition { name, default, takes }
}

const ON: Takes = Takes::Default(&["true", "yes", "1"]);
const LEVELS: &[&str] =
    &["debug5", "debug4", "debug3", "debug2", "debug1", "debug", "log", "notice", "warning", "error"];

pub(super) static DEFINITIONS: [Definition; 45] = [
    define("application_name", "", Takes::Anything),
    define("search_path", "\"$user\", public", Takes::Anything),
    define("tidegate.engine", "", Takes::Engine),
    define("tidegate.group", "", Takes::Group),
    define("tidegate.guards", "", Takes::Guards),
    define("tidegate.read_only", "off", Takes::Boolean),
    define("tidegate.max_bytes", "", Takes::Size),
    define("tidegate.max_cost", "", Takes::Cost),
    define("TimeZone", "UTC", Takes::TimeZone),
    define("DateStyle", "ISO, MDY", Takes::DateStyle),
    define("statement_timeout", "0", Takes::Milliseconds),
    define("client_min_messages", "notice", Takes::OneOf(LEVELS)),
    define("default_transaction_isolation", "read committed", Takes::Isolation),
    define("default_transaction_read_only", "off", Takes::Boolean),
    define("default_transaction_deferrable", "off", Takes::Boolean),
    // Outside a block, these three are their defaults.
    define("transaction_isolation", "", Takes::Isolation),
    define("transaction_read_only", "", Takes::Boolean),
    define("transaction_deferrable", "", Takes::Boolean),
    define("role", "none", Takes::Role),
    define("session_authorization", "", Takes::Role),
    // Every value of these holds: there are no locks, no compiled queries and no policies, and each commit is durable.
    define("lock_timeout", "0", Takes::Milliseconds),
    define("jit", "off", Takes::Boolean),
    define("row_security", "on", Takes::Boolean),
    define("synchronous_commit", "on", Takes::Boolean),
    // Each of these asks for the shortest digits that read back exactly.
    define("extra_float_digits", "1", Takes::OneOf(&["1", "2", "3"])),
    // PostgreSQL converts nothing for SQL_ASCII either.
    define("client_encoding", "UTF8", Takes::Default(&["utf-8", "unicode", "sql_ascii", "'utf-8'"])),
    define("IntervalStyle", "postgres", Takes::Default(&[])),
    define("bytea_output", "hex", Takes::Default(&[])),
    define("idle_in_transaction_session_timeout", "0", Takes::Default(&[])),
    define("idle_session_timeout", "0", Takes::Default(&[])),
    define("default_table_access_method", "iceberg", Takes::Default(&[])),
    define("default_tablespace", "", Takes::Default(&[])),
    define("standard_conforming_strings", "on", ON),
    define("lc_monetary", "C", Takes::Default(&[])),
    define("lc_numeric", "C", Takes::Default(&[])),
    define("lc_time", "C", Takes::Default(&[])),
    define("lc_collate", "C", Takes::Nothing),
    define("lc_ctype", "C.UTF-8", Takes::Nothing),
    define("integer_datetimes", "on", Takes::Nothing),
    define("is_superuser", "off", Takes::Nothing),
    define("max_identifier_length", "63", Takes::Nothing),
    define("max_index_keys", "32", Takes::Nothing),
    define("server_encoding", "UTF8", Takes::Nothing),
    define("server_version", POSTGRES_VERSION, Takes::Nothing),
    define("server_version_num", "150000", Takes::Nothing),
];

/// PostgreSQL's clients are told about these whenever they change.
pub(super) const REPORTED: [&str; 12] = [
    "application_name",
    "client_encoding",
    "DateStyle",
    "default_transaction_read_only",
    "integer_datetimes",
    "IntervalStyle",
    "is_superuser",
    "server_encoding",
    "server_version",
    "session_authorization",
    "standard_conforming_strings",
    "TimeZone",
];

const UNITS: [(&str, f64); 6] = [("d", 86_400e3), ("h", 3600e3), ("min", 60e3), ("s", 1e3), ("ms", 1.0), ("us", 1e-3)];

pub(super) fn duration(text: &str) -> Option<Duration> {
    let number = text.trim().trim_end_matches(char::is_alphabetic);
    let unit = Some(&text.trim()[number.len()..]).filter(|unit| !unit.is_empty()).unwrap_or("ms");
    let milliseconds = number.trim().parse::<f64>().ok()? * UNITS.iter().find(|(name, _)| *name == unit)?.1;
    (0.0..=f64::from(i32::MAX)).contains(&milliseconds).then(|| Duration::from_millis(milliseconds.round() as u64))
}

impl Definition {
    /// As it is shown. `present` is the value so far.
    pub fn normalized(&self, value: &str, present: &str) -> Result<String> {
        let Self { name, default, takes } = *self;
        let lowered = value.to_lowercase();
        let invalid =
            || ErrorKind::InvalidParameter.error(format!("invalid value for parameter \"{name}\": \"{value}\""));
        let unsupported = || {
            Error::unsupported(format_args!("setting {name} to \"{value}\"")).with_hint(format!("It is \"{present}\"."))
        };
        Ok(match takes {
            Takes::Nothing => {
                return Err(ErrorKind::FixedSetting.error(format!("parameter \"{name}\" cannot be changed")));
            }
            Takes::Anything | Takes::Role | Takes::Engine | Takes::Group | Takes::Guards => value.to_owned(),
            Takes::Size => {
                value.parse::<ByteSize>().map(|_| value.trim().to_owned()).map_err(|hint| invalid().with_hint(hint))?
            }
            Takes::Cost => value
                .trim()
                .parse::<f64>()
                .ok()
                .filter(|cost| (0.0..f64::INFINITY).contains(cost))
                .ok_or_else(invalid)?
                .to_string(),
            Takes::Default(spellings)
                if spellings.contains(&lowered.as_str()) || value.eq_ignore_ascii_case(default) =>
            {
                default.to_owned()
            }
            Takes::OneOf(spellings) if spellings.contains(&lowered.as_str()) => lowered,
            Takes::Default(_) | Takes::OneOf(_) => return Err(unsupported()),
            Takes::Boolean => if parse_boolean(value).ok_or_else(invalid)? { "on" } else { "off" }.to_owned(),
            Takes::Milliseconds => {
                let length = duration(value).ok_or_else(invalid)?.as_millis() as f64;
                let unit = UNITS.iter().find(|(_, size)| length > 0.0 && length % size == 0.0);
                unit.map_or("0".to_owned(), |(unit, size)| format!("{}{unit}", length / size))
            }
            Takes::Isolation => match lowered.as_str() {
                "read uncommitted" | "read committed" | "repeatable read" => lowered,
                "serializable" => {
                    return Err(Error::unsupported("SERIALIZABLE").with_hint("REPEATABLE READ is the strictest level."));
                }
                _ => return Err(invalid()),
            },
            Takes::TimeZone => Zone::for_session(value)?.1,
            Takes::DateStyle => {
                let mut order = present.rsplit(' ').next().unwrap_or_default();
                for word in lowered.split([',', ' ']).filter(|word| !word.is_empty()) {
                    order = match word {
                        "iso" => order,
                        "mdy" | "us" | "noneuropean" => "MDY",
                        "dmy" | "euro" | "european" => "DMY",
                        "ymd" => "YMD",
                        "sql" | "postgres" | "german" => return Err(unsupported()),
                        _ => return Err(invalid()),
                    };
                }
                format!("ISO, {order}")
            }
        })
    }
}
