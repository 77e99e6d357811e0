//! The one mapping from our errors to gRPC's.

use tidegate_model::{Error, ErrorKind};
use tonic::{Code, Status};

/// The message travels in a header, and clients drop the whole reply if their limit on those is passed.
const MAX_MESSAGE_BYTES: usize = 2_000;

pub fn status(error: Error) -> Status {
    let text = error.to_string();
    let text = &text[..text.floor_char_boundary(MAX_MESSAGE_BYTES)];
    Status::new(code(error.kind), format!("{text} (SQLSTATE {})", error.kind.sqlstate()))
}

fn code(kind: ErrorKind) -> Code {
    use ErrorKind::*;
    match kind {
        UndefinedCatalog | UndefinedNamespace | UndefinedTable | UndefinedStatement | UndefinedPortal => Code::NotFound,
        DuplicateNamespace | DuplicateTable | DuplicateStatement | DuplicatePortal => Code::AlreadyExists,
        NamespaceNotEmpty | FailedTransaction | ReadOnly | Config => Code::FailedPrecondition,
        Unsupported => Code::Unimplemented,
        LoginRefused | InvalidAuthorization => Code::Unauthenticated,
        PermissionDenied => Code::PermissionDenied,
        Conflict | Busy | SnapshotTooOld => Code::Aborted,
        // Not `Unavailable`, which would invite the client to write the same rows again.
        CommitUnknown => Code::Unknown,
        NoEngine | OutOfMemory | TooLarge | TooComplex | OverLimit | TooManyLogins | TooManyConnections
        | OutOfSpillSpace => Code::ResourceExhausted,
        Cancelled => Code::Cancelled,
        TimedOut | SilentClient => Code::DeadlineExceeded,
        Unavailable | ShuttingDown => Code::Unavailable,
        MissingFile | Corrupt => Code::DataLoss,
        Io | Internal => Code::Internal,
        // The rest are faults in the statement or in its data.
        _ => Code::InvalidArgument,
    }
}
