//! The errors that generated SQL raises where an engine would give a value, or another error, than PostgreSQL.
//!
//! A rule writes `@fail(zero)`. Engines quote a failed query in their messages, so the SQL holds the mark in two pieces.

use arrow::datatypes::DataType;
use tidegate_model::{Error, ErrorKind};

use super::{Dialect, Sql};

const MARK: &str = "tidegate:";

const ERRORS: [(&str, ErrorKind, &str); 12] = [
    ("rows", ErrorKind::Cardinality, "more than one row returned by a subquery used as an expression"),
    ("zero", ErrorKind::DivisionByZero, "division by zero"),
    ("range", ErrorKind::OutOfRange, "value out of range"),
    ("overflow", ErrorKind::OutOfRange, "value out of range: overflow"),
    ("underflow", ErrorKind::OutOfRange, "value out of range: underflow"),
    ("logarithm", ErrorKind::InvalidLogarithm, "cannot take logarithm of zero or of a negative number"),
    ("root", ErrorKind::InvalidPower, "cannot take square root of a negative number"),
    ("power", ErrorKind::InvalidPower, "zero to a negative power, or a negative number to a fraction, is undefined"),
    ("substring", ErrorKind::InvalidSubstring, "negative substring length not allowed"),
    ("syntax", ErrorKind::InvalidText, "invalid input syntax in a cast from text"),
    ("field", ErrorKind::InvalidParameter, "field position must not be zero"),
    ("date", ErrorKind::DatetimeOutOfRange, "date or time out of range"),
];

/// The kinds whose message is in the SQL, after their SQLSTATE and up to [`END`].
const WORDED: [ErrorKind; 2] = [ErrorKind::NotNull, ErrorKind::Cardinality];
const END: &str = "<end>";

impl dyn Dialect + '_ {
    /// A value that fails when it is evaluated.
    pub(super) fn raise(&self, kind: ErrorKind, message: &str, result: &DataType) -> Sql {
        let text = self.quote(&format!("{}{message}{END}", kind.sqlstate()))?;
        self.typed(self.fill("@raise('tidegate' || ':' || $1)", &[&text])?, result)
    }
}

pub(super) fn may_raise(sql: &str) -> bool {
    sql.contains("'tidegate' || ") || sql.contains("rounded_quotient(")
}

/// The error that an engine's message reports, if generated SQL raised it.
pub(crate) fn raised(message: &str) -> Option<Error> {
    let (_, rest) = message.split_once(MARK)?;
    let worded = |kind: &ErrorKind| Some(kind.error(rest.strip_prefix(kind.sqlstate())?.split(END).next()?));
    let fixed = ERRORS.iter().find(|(name, ..)| rest.starts_with(name)).map(|(_, kind, message)| kind.error(*message));
    fixed.or_else(|| WORDED.iter().find_map(worded))
}
