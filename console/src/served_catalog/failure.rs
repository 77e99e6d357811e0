//! The specification's error responses. Clients choose their exception by the status and the type.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tidegate_model::{Error, ErrorKind};

use super::call::Call;

pub(crate) struct Failure {
    pub status: StatusCode,
    pub exception: &'static str,
    pub message: String,
}

impl Failure {
    pub(super) fn no_endpoint(Call { method, path, .. }: &Call) -> Self {
        let message = format!("there is no endpoint {method} /{}", path.join("/"));
        // A 404 would read as a missing table or namespace.
        Self { status: StatusCode::BAD_REQUEST, exception: "BadRequestException", message }
    }

    pub fn no_view() -> Self {
        let message = "there is no such view, as views are not supported yet".into();
        Self { status: StatusCode::NOT_FOUND, exception: "NoSuchViewException", message }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (status, exception) = match error.kind {
            ErrorKind::InvalidParameter | ErrorKind::Protocol => (StatusCode::BAD_REQUEST, "BadRequestException"),
            ErrorKind::LoginRefused | ErrorKind::InvalidAuthorization => {
                (StatusCode::UNAUTHORIZED, "NotAuthorizedException")
            }
            ErrorKind::TooManyLogins => (StatusCode::TOO_MANY_REQUESTS, "NotAuthorizedException"),
            ErrorKind::PermissionDenied => (StatusCode::FORBIDDEN, "ForbiddenException"),
            ErrorKind::UndefinedCatalog => (StatusCode::NOT_FOUND, "NoSuchWarehouseException"),
            ErrorKind::UndefinedNamespace => (StatusCode::NOT_FOUND, "NoSuchNamespaceException"),
            ErrorKind::UndefinedTable => (StatusCode::NOT_FOUND, "NoSuchTableException"),
            ErrorKind::Unsupported => (StatusCode::NOT_ACCEPTABLE, "UnsupportedOperationException"),
            ErrorKind::DuplicateNamespace | ErrorKind::DuplicateTable => {
                (StatusCode::CONFLICT, "AlreadyExistsException")
            }
            ErrorKind::NamespaceNotEmpty => (StatusCode::CONFLICT, "NamespaceNotEmptyException"),
            ErrorKind::Conflict => (StatusCode::CONFLICT, "CommitFailedException"),
            ErrorKind::TooLarge => (StatusCode::PAYLOAD_TOO_LARGE, "BadRequestException"),
            ErrorKind::CommitUnknown => (StatusCode::INTERNAL_SERVER_ERROR, "CommitStateUnknownException"),
            ErrorKind::Unavailable | ErrorKind::Io | ErrorKind::ShuttingDown | ErrorKind::TooManyConnections => {
                (StatusCode::SERVICE_UNAVAILABLE, "ServiceUnavailableException")
            }
            _ => (StatusCode::INTERNAL_SERVER_ERROR, "InternalServerError"),
        };
        Self { status, exception, message: error.to_string() }
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Self { status, exception, message } = self;
        if status.is_server_error() {
            tracing::warn!("the served catalog answered {status}: {message}");
        }
        let body = json!({ "error": { "message": message, "type": exception, "code": status.as_u16() } });
        (status, axum::Json(body)).into_response()
    }
}
