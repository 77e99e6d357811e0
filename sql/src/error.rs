//! DataFusion's errors as ours. It tells most causes apart only by their wording.

use arrow::error::ArrowError;
use datafusion::common::SchemaError;
use datafusion::error::DataFusionError;
use tidegate_lake::scan::find_error;
use tidegate_model::{Error, ErrorKind, nearest_spelling};

/// The first whose words are in the message wins.
const CAUSES: &[(&str, ErrorKind)] = &[
    ("divide by zero", ErrorKind::DivisionByZero),
    ("more than one row", ErrorKind::Cardinality),
    ("regex parse error", ErrorKind::InvalidRegex),
    ("overflow", ErrorKind::OutOfRange),
    ("too large to store", ErrorKind::OutOfRange),
    ("too small to store", ErrorKind::OutOfRange),
    ("can't cast value", ErrorKind::OutOfRange),
    ("out of range", ErrorKind::OutOfRange),
    ("cannot cast string", ErrorKind::InvalidText),
    ("error parsing timestamp", ErrorKind::InvalidDatetime),
    ("invalid input syntax for type interval", ErrorKind::InvalidDatetime),
    ("invalid function", ErrorKind::UndefinedFunction),
    ("no function matches", ErrorKind::UndefinedFunction),
    ("cannot coerce", ErrorKind::UndefinedFunction),
    ("cannot infer common", ErrorKind::UndefinedFunction),
    ("group by", ErrorKind::Grouping),
    ("aggregate function", ErrorKind::Grouping),
    ("non-boolean", ErrorKind::TypeMismatch),
    ("coerce", ErrorKind::TypeMismatch),
    ("incompatible", ErrorKind::TypeMismatch),
    ("unsupported", ErrorKind::Unsupported),
    ("not supported", ErrorKind::Unsupported),
];

pub fn to_error(error: DataFusionError) -> Error {
    if let Some(own) = find_error(&error) {
        return own;
    }
    let root = error.find_root();
    let fallback = match root {
        DataFusionError::SchemaError(error, _) => return schema_error(error),
        DataFusionError::NotImplemented(message) => return ErrorKind::Unsupported.error(message),
        DataFusionError::ResourcesExhausted(message) if message.contains("max_temp_directory_size") => {
            return ErrorKind::OutOfSpillSpace.error("the query spills more than the engine's spill_limit");
        }
        DataFusionError::ResourcesExhausted(message) => {
            let error = ErrorKind::OutOfMemory.error(format!("out of memory: {message}"));
            return error.with_hint("Raise the engine's memory_limit, or narrow the query.");
        }
        DataFusionError::ParquetError(cause) => {
            return ErrorKind::Corrupt.error(format!("a data file is damaged: {cause}"));
        }
        DataFusionError::SQL(..) => ErrorKind::Syntax,
        DataFusionError::Plan(_) => ErrorKind::InvalidStatement,
        DataFusionError::IoError(_) => ErrorKind::Io,
        DataFusionError::ArrowError(cause, _) if matches!(**cause, ArrowError::ParquetError(_)) => ErrorKind::Corrupt,
        DataFusionError::Execution(_) | DataFusionError::ArrowError(..) => ErrorKind::InvalidData,
        _ => ErrorKind::Internal,
    };
    let message = root.message().replace(crate::bind::names::SEPARATOR, "#");
    let lowered = message.to_lowercase();
    match CAUSES.iter().find(|(words, _)| lowered.contains(words)).map_or(fallback, |(_, kind)| *kind) {
        ErrorKind::DivisionByZero => ErrorKind::DivisionByZero.error("division by zero"),
        kind => kind.error(message),
    }
}

fn schema_error(error: &SchemaError) -> Error {
    match error {
        SchemaError::FieldNotFound { field, valid_fields }
            if let Some(table) = field.relation.as_ref().map(|relation| relation.table())
                && !valid_fields.iter().filter_map(|valid| valid.relation.as_ref()).any(|own| own.table() == table) =>
        {
            ErrorKind::UndefinedTable.error(format!("missing FROM-clause entry for table \"{table}\""))
        }
        SchemaError::FieldNotFound { field, valid_fields } => {
            let error = ErrorKind::UndefinedColumn.error(format!("column \"{}\" does not exist", field.flat_name()));
            let names = valid_fields.iter().map(|column| crate::bind::names::visible(&column.name));
            match nearest_spelling(&field.name, names) {
                Some(nearest) => error.with_hint(format!("The nearest column name is \"{nearest}\".")),
                None => error,
            }
        }
        SchemaError::AmbiguousReference { field } => {
            ErrorKind::AmbiguousColumn.error(format!("column reference \"{}\" is ambiguous", field.name))
        }
        other => ErrorKind::DuplicateColumn.error(other.to_string()),
    }
}
