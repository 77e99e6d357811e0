//! One error type, and the one mapping from its kinds to SQLSTATEs.

use std::fmt::Display;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in terms that tell a caller what to do next.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    Syntax,
    /// A statement that parses but has no meaning, for no more specific reason.
    InvalidStatement,
    UndefinedCatalog,
    UndefinedNamespace,
    UndefinedTable,
    UndefinedColumn,
    UndefinedFunction,
    UndefinedParameter,
    UndefinedObject,
    UndefinedStatement,
    UndefinedPortal,
    AmbiguousColumn,
    DuplicateNamespace,
    DuplicateTable,
    DuplicateColumn,
    DuplicateStatement,
    DuplicatePortal,
    NamespaceNotEmpty,
    Grouping,
    TypeMismatch,
    InvalidText,
    InvalidDatetime,
    DatetimeOutOfRange,
    InvalidBinary,
    InvalidEncoding,
    InvalidParameter,
    InvalidData,
    OutOfRange,
    TextTooLong,
    DivisionByZero,
    InvalidLogarithm,
    InvalidPower,
    InvalidSubstring,
    InvalidRegex,
    InvalidEscape,
    NotNull,
    Cardinality,
    Unsupported,
    FailedTransaction,
    PermissionDenied,
    LoginRefused,
    InvalidAuthorization,
    TooManyLogins,
    TooManyConnections,
    ActiveTransaction,
    NoTransaction,
    ReadOnly,
    UndefinedSavepoint,
    FixedSetting,
    WrongState,
    WrongObjectType,
    InvalidName,
    InvalidColumnReference,
    IndeterminateType,
    CannotCast,
    BadCopyFormat,
    UntranslatableCharacter,
    NullValue,
    ArraySubscript,
    /// Another writer got there first. Nothing was changed, and trying again is safe.
    Conflict,
    /// A commit may or may not have landed. Nothing that it refers to may be deleted.
    CommitUnknown,
    Busy,
    NoEngine,
    OutOfMemory,
    OutOfSpillSpace,
    TooLarge,
    TooComplex,
    /// A guard's limit or budget.
    OverLimit,
    Cancelled,
    TimedOut,
    SnapshotTooOld,
    ShuttingDown,
    /// The client has been idle, or has stalled, for too long.
    SilentClient,
    Protocol,
    /// A catalog, store or engine could not be reached.
    Unavailable,
    MissingFile,
    Io,
    Corrupt,
    Config,
    Internal,
}

impl ErrorKind {
    pub fn sqlstate(self) -> &'static str {
        match self {
            Self::Syntax => "42601",
            Self::InvalidStatement => "42000",
            Self::UndefinedCatalog => "3D000",
            Self::UndefinedNamespace => "3F000",
            Self::UndefinedTable => "42P01",
            Self::UndefinedColumn => "42703",
            Self::UndefinedFunction => "42883",
            Self::UndefinedParameter => "42P02",
            Self::UndefinedObject => "42704",
            Self::UndefinedStatement => "26000",
            Self::UndefinedPortal => "34000",
            Self::AmbiguousColumn => "42702",
            Self::DuplicateNamespace => "42P06",
            Self::DuplicateTable => "42P07",
            Self::DuplicateColumn => "42701",
            Self::DuplicateStatement => "42P05",
            Self::DuplicatePortal => "42P03",
            Self::NamespaceNotEmpty => "2BP01",
            Self::Grouping => "42803",
            Self::TypeMismatch => "42804",
            Self::InvalidText => "22P02",
            Self::InvalidDatetime => "22007",
            Self::DatetimeOutOfRange => "22008",
            Self::InvalidBinary => "22P03",
            Self::InvalidEncoding => "22021",
            Self::InvalidParameter => "22023",
            Self::InvalidData => "22000",
            Self::OutOfRange => "22003",
            Self::TextTooLong => "22001",
            Self::DivisionByZero => "22012",
            Self::InvalidLogarithm => "2201E",
            Self::InvalidPower => "2201F",
            Self::InvalidSubstring => "22011",
            Self::InvalidRegex => "2201B",
            Self::InvalidEscape => "22025",
            Self::NotNull => "23502",
            Self::Cardinality => "21000",
            Self::Unsupported => "0A000",
            Self::FailedTransaction => "25P02",
            Self::PermissionDenied => "42501",
            Self::LoginRefused => "28P01",
            Self::InvalidAuthorization => "28000",
            Self::TooManyLogins | Self::TooManyConnections => "53300",
            Self::ActiveTransaction => "25001",
            Self::NoTransaction => "25P01",
            Self::ReadOnly => "25006",
            Self::UndefinedSavepoint => "3B001",
            Self::FixedSetting => "55P02",
            Self::WrongState => "55000",
            Self::WrongObjectType => "42809",
            Self::InvalidName => "42602",
            Self::InvalidColumnReference => "42P10",
            Self::IndeterminateType => "42P18",
            Self::CannotCast => "42846",
            Self::BadCopyFormat => "22P04",
            Self::UntranslatableCharacter => "22P05",
            Self::NullValue => "22004",
            Self::ArraySubscript => "2202E",
            Self::Conflict => "40001",
            Self::CommitUnknown => "40003",
            Self::Busy => "55006",
            Self::NoEngine => "53000",
            Self::OutOfMemory => "53200",
            Self::OutOfSpillSpace => "53100",
            Self::TooLarge => "54000",
            Self::TooComplex => "54001",
            Self::OverLimit => "53400",
            Self::Cancelled | Self::TimedOut => "57014",
            Self::SnapshotTooOld => "72000",
            Self::ShuttingDown => "57P01",
            Self::SilentClient => "57P05",
            Self::Protocol => "08P01",
            Self::Unavailable => "58000",
            Self::MissingFile => "58P01",
            Self::Io => "58030",
            Self::Corrupt => "XX001",
            Self::Config => "F0000",
            Self::Internal => "XX000",
        }
    }

    pub fn error(self, message: impl Into<String>) -> Error {
        Error { kind: self, message: message.into(), hint: None, position: None, place: None }
    }
}

/// An error whose message is fit to show to a client.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub hint: Option<String>,
    /// The character of the client's text that is at fault, counted from 1.
    pub position: Option<u32>,
    /// Where in the client's data it arose: "COPY sales, line 3, column price".
    pub place: Option<Box<str>>,
}

impl Error {
    /// Refuses a feature by name.
    pub fn unsupported(feature: impl Display) -> Self {
        ErrorKind::Unsupported.error(format!("{feature} is not supported yet"))
    }

    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    /// Names the setting that a refusal comes from.
    pub fn under(self, setting: &str) -> Self {
        Self { message: format!("{} (the setting {setting})", self.message), ..self }
    }

    /// Says what the error is about, keeping its kind.
    pub fn about(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {}", self.message), ..self }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)?;
        self.place.iter().try_for_each(|place| write!(f, " ({place})"))?;
        self.hint.iter().try_for_each(|hint| write!(f, "\nhint: {hint}"))
    }
}

impl std::error::Error for Error {}

/// Turns a library's error into ours.
pub trait Context<T> {
    fn context(self, kind: ErrorKind, subject: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, kind: ErrorKind, subject: impl Display) -> Result<T> {
        self.map_err(|cause| kind.error(format!("{subject}: {cause}")))
    }
}
