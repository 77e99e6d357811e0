//! Spark's errors as ours, and which failed calls can be taken up again.

use prost::Message;
use tidegate_model::ErrorKind::*;
use tidegate_model::{Error, ErrorKind};
use tonic::{Code, ConnectError, Status};

use super::protocol::{ErrorInfo, RpcStatus};
use crate::remote::{Access, Failure, Purpose};

const ICEBERG_EXCEPTIONS: &str = "org.apache.iceberg.exceptions.";

pub(super) enum Fault {
    /// Nothing was sent.
    Unconnected(Error),
    /// The call broke, and what it started may be running still.
    Broken(Error),
    /// The server has restarted, or has let the session expire.
    SessionGone(Error),
    OperationUnknown(Error),
    Failed(Failure),
}

impl Fault {
    pub fn of(status: &Status, access: &Access, purpose: Purpose) -> Self {
        if let Some(info) = error_info(status) {
            return Self::thrown(status.message(), &info, access, purpose);
        }
        let causes = || std::iter::successors(std::error::Error::source(status), |cause| cause.source());
        let answered = || access.unavailable(format_args!("answered {:?}: {}", status.code(), status.message()));
        match status.code() {
            _ if causes().any(|cause| cause.is::<ConnectError>()) => Self::Unconnected(access.unreachable(status)),
            _ if causes().next().is_some() => Self::Broken(access.unreachable(status)),
            Code::Unauthenticated | Code::PermissionDenied => Self::Failed(Failure::Unsettled(access.login_refused())),
            Code::Unimplemented => {
                Self::Failed(Failure::Unsettled(answered().with_hint("the engine's url must be Spark Connect's")))
            }
            Code::OutOfRange | Code::ResourceExhausted => {
                Self::Failed(Failure::Unsettled(Error { kind: TooLarge, ..answered() }))
            }
            // Spark describes its JVM's fatal errors no further.
            Code::Unknown if is_out_of_memory(status.message()) => {
                Self::Failed(Failure::Unsettled(Error { kind: OutOfMemory, ..answered() }))
            }
            _ => Self::Broken(answered()),
        }
    }

    pub fn into_failure(self) -> Failure {
        match self {
            Self::Unconnected(error) | Self::Broken(error) => Failure::Unsettled(error),
            Self::SessionGone(error) | Self::OperationUnknown(error) => Failure::Unsettled(error),
            Self::Failed(failure) => failure,
        }
    }

    pub fn into_error(self) -> Error {
        self.into_failure().into_error()
    }

    fn thrown(message: &str, info: &ErrorInfo, access: &Access, purpose: Purpose) -> Self {
        let exception = Exception::new(message, info);
        let lost = || access.unavailable(format_args!("lost the statement: {}", exception.summary()));
        match exception.condition.split_once('.') {
            Some(("INVALID_HANDLE", detail)) if detail.starts_with("SESSION_") => Self::SessionGone(lost()),
            Some(("INVALID_HANDLE", "OPERATION_NOT_FOUND")) => Self::OperationUnknown(lost()),
            Some(("INVALID_HANDLE", "OPERATION_ALREADY_EXISTS") | ("INVALID_CURSOR", "DISCONNECTED")) => {
                Self::Broken(lost())
            }
            Some(("INVALID_HANDLE" | "INVALID_CURSOR", _)) => Self::Failed(Failure::Unsettled(lost())),
            _ => Self::Failed(Failure::raised(message, purpose).unwrap_or_else(|| exception.classify(purpose))),
        }
    }
}

fn error_info(status: &Status) -> Option<ErrorInfo> {
    let details = RpcStatus::decode(status.details()).ok()?.details;
    ErrorInfo::decode(details.into_iter().find(|detail| detail.type_url.ends_with("google.rpc.ErrorInfo"))?.value).ok()
}

struct Exception<'a> {
    message: &'a str,
    class: &'a str,
    /// Such as `DATATYPE_MISMATCH.CAST_WITHOUT_SUGGESTION`.
    condition: &'a str,
    sqlstate: &'a str,
    ancestors: &'a str,
}

impl<'a> Exception<'a> {
    fn new(message: &'a str, info: &'a ErrorInfo) -> Self {
        let field = |key: &str| info.metadata.get(key).map(String::as_str);
        // Spark leaves the field out when the message's parameters are long.
        let condition = field("errorClass").or_else(|| Some(message.strip_prefix('[')?.split_once(']')?.0));
        Self {
            message,
            class: &info.reason,
            condition: condition.unwrap_or_default(),
            sqlstate: field("sqlState").unwrap_or_default(),
            ancestors: field("classes").unwrap_or_default(),
        }
    }

    /// Later lines hold the plan or a stack trace.
    fn summary(&self) -> &str {
        let line = self.message.lines().find(|line| !line.trim().is_empty()).unwrap_or(self.class);
        line.split_once(" SQLSTATE: ").map_or(line, |(summary, _)| summary)
    }

    fn classify(&self, purpose: Purpose) -> Failure {
        let error = |kind: ErrorKind| kind.error(format!("Spark: {}", self.summary()));
        // A commit follows the last task.
        let is_of_a_task = self.message.starts_with("Job aborted due to stage failure");
        let is_of_analysis = self.ancestors.contains("org.apache.spark.sql.AnalysisException");
        let kind = match self.class.strip_prefix(ICEBERG_EXCEPTIONS) {
            Some("CommitStateUnknownException") => return Failure::Unsettled(error(Io)),
            Some("CommitFailedException") => Some(Conflict),
            Some("ValidationException") if purpose.may_write => Some(Conflict),
            Some("NoSuchNamespaceException") => Some(UndefinedNamespace),
            Some("AlreadyExistsException") => Some(DuplicateTable),
            Some("NamespaceNotEmptyException") => Some(NamespaceNotEmpty),
            _ => by_condition(self.condition, self.message).or_else(|| by_sqlstate(self.sqlstate)),
        };
        match kind.or_else(|| self.by_class()).or(is_of_analysis.then_some(InvalidStatement)) {
            Some(kind) => Failure::Settled(error(kind)),
            None if is_of_a_task => Failure::Settled(error(self.mishap())),
            None => Failure::Unsettled(error(self.mishap())),
        }
    }

    /// Java's own exceptions, which some of Spark's functions let through.
    fn by_class(&self) -> Option<ErrorKind> {
        let is = |class: &str| self.class == class || self.summary().contains(&format!("{class}:"));
        let classes = [
            ("java.lang.ArithmeticException", OutOfRange),
            ("java.time.DateTimeException", DatetimeOutOfRange),
            ("java.util.regex.PatternSyntaxException", InvalidRegex),
        ];
        classes.into_iter().find_map(|(class, kind)| is(class).then_some(kind))
    }

    fn mishap(&self) -> ErrorKind {
        let says = |words: &[&str]| words.iter().any(|word| self.message.contains(word) || self.class.contains(word));
        if self.sqlstate.starts_with("53") || is_out_of_memory(self.message) {
            OutOfMemory
        } else if says(&["SparkContext was shut down", "stopped SparkContext", "ExecutorLostFailure"]) {
            Unavailable
        } else if self.sqlstate == "HY008" || says(&["SPARK_JOB_CANCELLED"]) {
            Cancelled
        } else if says(&["NotFoundException", "NoSuchKeyException"]) {
            MissingFile
        } else if says(&["IOException", ICEBERG_EXCEPTIONS]) {
            Io
        } else {
            Internal
        }
    }
}

fn is_out_of_memory(message: &str) -> bool {
    let signs = ["OutOfMemoryError", "Java heap space", "GC overhead limit", "spark.driver.maxResultSize"];
    signs.iter().any(|sign| message.contains(sign))
}

/// Where Spark's SQLSTATE is not PostgreSQL's.
fn by_condition(condition: &str, message: &str) -> Option<ErrorKind> {
    let is_to_time = || ["DATE", "TIME", "INTERVAL"].iter().any(|name| message.contains(&format!("cast to \"{name}")));
    Some(match condition.split('.').next()? {
        "CAST_INVALID_INPUT" if is_to_time() => InvalidDatetime,
        "CAST_INVALID_INPUT" => InvalidText,
        "INTERVAL_ARITHMETIC_OVERFLOW" => DatetimeOutOfRange,
        "MERGE_CARDINALITY_VIOLATION" => Cardinality,
        "NOT_NULL_ASSERT_VIOLATION" | "NOT_NULL_CONSTRAINT_VIOLATION" => NotNull,
        "EXCEED_LIMIT_LENGTH" => TextTooLong,
        "CATALOG_NOT_FOUND" | "REQUIRES_SINGLE_PART_NAMESPACE" => UndefinedCatalog,
        "SCHEMA_NOT_FOUND" => UndefinedNamespace,
        "SCHEMA_NOT_EMPTY" => NamespaceNotEmpty,
        "COLUMN_ALREADY_EXISTS" | "FIELD_ALREADY_EXISTS" => DuplicateColumn,
        "AMBIGUOUS_REFERENCE" => AmbiguousColumn,
        "DATATYPE_MISMATCH" | "INCOMPATIBLE_DATA_FOR_TABLE" => TypeMismatch,
        _ => return None,
    })
}

fn by_sqlstate(sqlstate: &str) -> Option<ErrorKind> {
    let shared = [
        Syntax,
        UndefinedTable,
        UndefinedColumn,
        UndefinedFunction,
        UndefinedObject,
        AmbiguousColumn,
        DuplicateNamespace,
        DuplicateTable,
        Grouping,
        TypeMismatch,
        PermissionDenied,
        InvalidText,
        InvalidDatetime,
        DatetimeOutOfRange,
        InvalidParameter,
        OutOfRange,
        DivisionByZero,
        Cardinality,
        TooComplex,
    ];
    shared.into_iter().find(|kind| kind.sqlstate() == sqlstate).or(match sqlstate.get(..2)? {
        "0A" => Some(Unsupported),
        "22" | "23" | "P0" => Some(InvalidData),
        "42" => Some(InvalidStatement),
        _ => None,
    })
}
