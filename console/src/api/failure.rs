//! Errors as the API gives them.

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use schemars::JsonSchema;
use serde::Serialize;
use tidegate_model::{Error, ErrorKind};

#[derive(Serialize, JsonSchema)]
pub(crate) struct Failure {
    #[serde(skip)]
    pub status: StatusCode,
    error: Cause,
}

#[derive(Serialize, JsonSchema)]
struct Cause {
    /// A SQLSTATE.
    code: &'static str,
    /// For a bad request it names the field.
    message: String,
    hint: Option<String>,
}

impl From<Error> for Failure {
    fn from(Error { kind, message, hint, .. }: Error) -> Self {
        use ErrorKind::*;
        let status = match kind {
            LoginRefused | InvalidAuthorization => StatusCode::UNAUTHORIZED,
            TooManyLogins => StatusCode::TOO_MANY_REQUESTS,
            PermissionDenied => StatusCode::FORBIDDEN,
            UndefinedCatalog | UndefinedNamespace | UndefinedTable | UndefinedObject => StatusCode::NOT_FOUND,
            WrongState | Conflict | Busy | Cancelled => StatusCode::CONFLICT,
            TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            Unavailable | Io | ShuttingDown | TimedOut | OutOfMemory | OutOfSpillSpace | NoEngine => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            MissingFile | Corrupt | CommitUnknown | Internal => StatusCode::INTERNAL_SERVER_ERROR,
            _ => StatusCode::BAD_REQUEST,
        };
        Self { status, error: Cause { code: kind.sqlstate(), message, hint } }
    }
}

impl Failure {
    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let mut response = (self.status, axum::Json(&self)).into_response();
        if self.status == StatusCode::UNAUTHORIZED {
            // Not Basic, for which a browser would show a login of its own.
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
