//! DuckDB's errors as ours. ADBC passes on only their text, which opens with their class.

use tidegate_model::{Error, ErrorKind};

use crate::dialect::raised;

const CLASSES: [(&str, ErrorKind); 11] = [
    ("Invalid Input Error: More than one row", ErrorKind::Cardinality),
    ("Out of Range Error", ErrorKind::OutOfRange),
    // Generated SQL never parses users' text, so a conversion can only fail by range.
    ("Conversion Error", ErrorKind::OutOfRange),
    ("Out of Memory Error", ErrorKind::OutOfMemory),
    ("IO Error: No files found", ErrorKind::MissingFile),
    ("IO Error", ErrorKind::Io),
    ("Invalid Input Error", ErrorKind::InvalidData),
    ("Not implemented Error", ErrorKind::Unsupported),
    ("Binder Error", ErrorKind::Unsupported),
    ("Catalog Error", ErrorKind::Unsupported),
    ("Parser Error: Max expression depth", ErrorKind::TooComplex),
];

pub(super) fn classify(text: &str) -> Error {
    // Later lines quote the generated SQL, or advise settings that clients cannot reach.
    let line = text.lines().next().unwrap_or_default();
    if let Some(error) = raised(line) {
        return error;
    }
    if line.contains("failed to offload data block") {
        return ErrorKind::OutOfSpillSpace.error("DuckDB: the query spills more than the engine's spill_limit");
    }
    let found = CLASSES.iter().find_map(|(class, kind)| Some((*kind, &line[line.find(class)?..])));
    let (kind, message) = found.unwrap_or((ErrorKind::Internal, line));
    let error = kind.error(format!("DuckDB: {message}"));
    if kind == ErrorKind::OutOfMemory {
        error.with_hint("Raise the engine's memory_limit, or narrow the query.")
    } else {
        error
    }
}

/// After other errors DuckDB may have invalidated its database.
pub(super) fn leaves_process_sound(error: &Error) -> bool {
    let is_about_values = error.kind.sqlstate().starts_with("22") && error.kind != ErrorKind::InvalidData;
    is_about_values || error.kind == ErrorKind::Cardinality
}
