//! Trino's errors as ours.

use serde::Deserialize;
use tidegate_model::ErrorKind::{self, *};

use crate::remote::{Failure, Purpose};

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct QueryError {
    message: Option<String>,
    error_name: String,
    error_type: String,
    failure_info: Option<Exception>,
}

#[derive(Deserialize)]
struct Exception {
    #[serde(rename = "type")]
    class: String,
    cause: Option<Box<Exception>>,
}

impl QueryError {
    pub fn classify(&self, purpose: Purpose) -> Failure {
        let message = self.message.as_deref().unwrap_or(&self.error_name);
        if let Some(raised) = Failure::raised(message, purpose) {
            return raised;
        }
        let error = |kind: ErrorKind| kind.error(format!("Trino: {message}"));
        if self.is_caused_by("org.apache.iceberg.exceptions.CommitStateUnknownException") {
            return Failure::Unsettled(error(Io));
        }
        let is_invalid = purpose.may_write && self.is_caused_by("org.apache.iceberg.exceptions.ValidationException");
        if is_invalid || self.is_caused_by("org.apache.iceberg.exceptions.CommitFailedException") {
            return Failure::Settled(error(Conflict));
        }
        if let Some(kind) = interruption(&self.error_name) {
            return Failure::Unsettled(error(kind));
        }
        match (self.bad_value(message).or_else(|| refusal(&self.error_name, message)), self.error_type.as_str()) {
            (Some(kind), _) => Failure::Settled(error(kind)),
            (None, "USER_ERROR") => Failure::Settled(error(InvalidStatement)),
            (None, "INSUFFICIENT_RESOURCES") => Failure::Unsettled(error(OutOfMemory)),
            (None, "EXTERNAL") => Failure::Unsettled(error(Io)),
            (None, _) => Failure::Unsettled(error(Internal)),
        }
    }

    /// Some functions let Java's own exceptions through, which Trino reports as internal errors.
    fn bad_value(&self, message: &str) -> Option<ErrorKind> {
        if !matches!(self.error_name.as_str(), "GENERIC_INTERNAL_ERROR" | "INVALID_FUNCTION_ARGUMENT") {
            return None;
        }
        let classes = [
            ("java.lang.ArithmeticException", if message.contains("by zero") { DivisionByZero } else { OutOfRange }),
            ("java.time.DateTimeException", DatetimeOutOfRange),
            ("org.joda.time.IllegalFieldValueException", DatetimeOutOfRange),
        ];
        classes.into_iter().find_map(|(class, kind)| self.is_caused_by(class).then_some(kind))
    }

    fn is_caused_by(&self, class: &str) -> bool {
        let mut causes = std::iter::successors(self.failure_info.as_ref(), |exception| exception.cause.as_deref());
        causes.any(|cause| cause.class == class)
    }
}

/// These strike from outside, at any moment, and so also while a write commits.
fn interruption(name: &str) -> Option<ErrorKind> {
    Some(match name {
        "USER_CANCELED" | "ADMINISTRATIVELY_KILLED" | "ADMINISTRATIVELY_PREEMPTED" | "ABANDONED_QUERY" => Cancelled,
        "EXCEEDED_TIME_LIMIT" | "EXCEEDED_CPU_LIMIT" => Cancelled,
        "EXCEEDED_SCAN_LIMIT" => TooLarge,
        "CLUSTER_OUT_OF_MEMORY" | "EXCEEDED_GLOBAL_MEMORY_LIMIT" => OutOfMemory,
        "SERVER_SHUTTING_DOWN" | "NO_NODES_AVAILABLE" | "TOO_MANY_REQUESTS_FAILED" | "ABANDONED_TASK" => Unavailable,
        "REMOTE_HOST_GONE" | "REMOTE_TASK_ERROR" | "REMOTE_TASK_FAILED" | "REMOTE_TASK_MISMATCH" => Unavailable,
        "PAGE_TRANSPORT_ERROR" | "PAGE_TRANSPORT_TIMEOUT" => Unavailable,
        "ICEBERG_INVALID_METADATA" => Internal,
        _ => return None,
    })
}

/// These come from planning or from computing rows, which a commit waits for.
fn refusal(name: &str, message: &str) -> Option<ErrorKind> {
    Some(match name {
        "SYNTAX_ERROR" => Syntax,
        "CATALOG_NOT_FOUND" | "MISSING_CATALOG_NAME" => UndefinedCatalog,
        "SCHEMA_NOT_FOUND" | "MISSING_SCHEMA_NAME" => UndefinedNamespace,
        "TABLE_NOT_FOUND" => UndefinedTable,
        "COLUMN_NOT_FOUND" => UndefinedColumn,
        "FUNCTION_NOT_FOUND" | "OPERATOR_NOT_FOUND" | "PROCEDURE_NOT_FOUND" => UndefinedFunction,
        "NOT_FOUND" | "TYPE_NOT_FOUND" | "ROLE_NOT_FOUND" => UndefinedObject,
        "AMBIGUOUS_NAME" => AmbiguousColumn,
        "SCHEMA_ALREADY_EXISTS" => DuplicateNamespace,
        "TABLE_ALREADY_EXISTS" | "ALREADY_EXISTS" => DuplicateTable,
        "COLUMN_ALREADY_EXISTS" | "DUPLICATE_COLUMN_NAME" => DuplicateColumn,
        "SCHEMA_NOT_EMPTY" => NamespaceNotEmpty,
        "EXPRESSION_NOT_AGGREGATE" | "MISSING_GROUP_BY" | "NESTED_AGGREGATION" => Grouping,
        "TYPE_MISMATCH" => TypeMismatch,
        "PERMISSION_DENIED" => PermissionDenied,
        "NOT_SUPPORTED" | "UNSUPPORTED_SUBQUERY" | "UNSUPPORTED_TABLE_TYPE" | "INCOMPATIBLE_CLIENT" => Unsupported,
        "QUERY_REJECTED" | "QUERY_QUEUE_FULL" => Unsupported,
        "QUERY_TEXT_TOO_LARGE" | "QUERY_HAS_TOO_MANY_STAGES" | "TOO_MANY_ARGUMENTS" => TooComplex,
        "COMPILER_ERROR" | "QUERY_EXCEEDED_COMPILER_LIMIT" | "OPTIMIZER_TIMEOUT" => TooComplex,
        "DIVISION_BY_ZERO" => DivisionByZero,
        "NUMERIC_VALUE_OUT_OF_RANGE" => OutOfRange,
        "INVALID_CAST_ARGUMENT" | "INVALID_LITERAL" => failed_cast(message),
        "INVALID_FUNCTION_ARGUMENT" => InvalidParameter,
        "SUBQUERY_MULTIPLE_ROWS" | "MERGE_TARGET_ROW_MULTIPLE_MATCHES" => Cardinality,
        "CONSTRAINT_VIOLATION" if message.contains("NULL") => NotNull,
        "CONSTRAINT_VIOLATION" => InvalidData,
        "TRANSACTION_CONFLICT" => Conflict,
        "EXCEEDED_LOCAL_MEMORY_LIMIT" | "EXCEEDED_FUNCTION_MEMORY_LIMIT" => OutOfMemory,
        "EXCEEDED_SPILL_LIMIT" | "OUT_OF_SPILL_SPACE" => OutOfMemory,
        "SERVER_STARTING_UP" => Unavailable,
        "ICEBERG_MISSING_DATA" => MissingFile,
        "ICEBERG_BAD_DATA" => Corrupt,
        "ICEBERG_CANNOT_OPEN_SPLIT" | "ICEBERG_CURSOR_ERROR" => Io,
        "ICEBERG_WRITER_OPEN_ERROR" | "ICEBERG_WRITER_DATA_ERROR" | "ICEBERG_WRITER_CLOSE_ERROR" => Io,
        "ICEBERG_TOO_MANY_OPEN_PARTITIONS" => TooLarge,
        _ => return None,
    })
}

/// Trino has one name for a number that is too large and for text that is no number.
fn failed_cast(message: &str) -> ErrorKind {
    let mut quoted = message.split('\'');
    let (before, value, after) = (quoted.next(), quoted.next(), quoted.next_back());
    let wording = format!("{} {}", before.unwrap_or_default(), after.unwrap_or_default()).to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| wording.contains(word));
    let is_number = value.is_some_and(|value| value.trim().parse::<f64>().is_ok()) && !says(&["boolean"]);
    if says(&["cast to date", "cast to time", "valid date", "valid time", "valid interval"]) {
        InvalidDatetime
    } else if is_number || says(&["out of range", "unable to cast", "cast double", "cast real"]) {
        OutOfRange
    } else {
        InvalidText
    }
}
