//! From what went wrong on an engine to the kind of error that tells the router what to do.

use tidegate_model::{Error, ErrorKind};

use crate::dialect;

#[derive(Debug, Clone)]
pub(crate) enum Failure {
    /// The statement never began, or it failed before it could commit.
    Settled(Error),
    /// The engine was lost, or failed in a way that can also follow a commit.
    Unsettled(Error),
}

impl Failure {
    /// For a request that changes no table.
    pub fn into_error(self) -> Error {
        let (Self::Settled(error) | Self::Unsettled(error)) = self;
        error
    }

    /// The error that generated SQL raised on purpose, if `message` holds one.
    pub fn raised(message: &str, purpose: Purpose) -> Option<Self> {
        purpose.is_generated.then(|| dialect::raised(message))?.map(Self::Settled)
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) struct Purpose {
    pub is_generated: bool,
    pub may_write: bool,
}

impl Purpose {
    /// tidegate's own questions to an engine.
    pub const PROBE: Self = Self { is_generated: false, may_write: false };

    pub fn error(self, failure: Failure) -> Error {
        match failure {
            Failure::Unsettled(cause) if self.may_write => ErrorKind::CommitUnknown
                .error(format!("the write was sent, and whether it was committed is unknown: {}", cause.message))
                .with_hint("it was not sent again; look at the table before you repeat it"),
            failure if self.is_generated => blame_engine(failure.into_error()),
            failure => failure.into_error(),
        }
    }
}

/// The plan was valid, so an engine that finds fault with its SQL cannot run it, and another one may.
fn blame_engine(error: Error) -> Error {
    use ErrorKind::*;
    match error.kind {
        UndefinedCatalog | UndefinedNamespace | UndefinedTable => Error { kind: Unsupported, ..error }
            .with_hint("the engine's catalogs key must name the catalog in which it sees the same tables"),
        Syntax | InvalidStatement | UndefinedColumn | UndefinedFunction | UndefinedObject | AmbiguousColumn
        | Grouping | TypeMismatch | TooComplex | Internal => Error { kind: Unsupported, ..error },
        _ => error,
    }
}
