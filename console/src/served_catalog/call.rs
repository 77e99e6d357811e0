//! A request, read to its end and decoded.

use std::collections::HashMap;

use axum::extract::{Query, Request};
use axum::http::{HeaderMap, Method};
use percent_encoding::percent_decode_str;
use serde::de::DeserializeOwned;
use tidegate_config::Limits;
use tidegate_model::{Context, ErrorKind, Namespace, Result};

pub(super) struct Call {
    pub method: Method,
    /// The segments after `/iceberg`.
    pub path: Vec<String>,
    pub headers: HeaderMap,
    parameters: HashMap<String, String>,
    pub body: Vec<u8>,
}

impl Call {
    pub async fn read(request: Request, limits: &Limits) -> Result<Self> {
        let (head, body) = request.into_parts();
        let path = head.uri.path().split('/').skip(2).filter(|segment| !segment.is_empty());
        let path = path.map(decode).collect::<Result<_>>()?;
        let Query(parameters) = Query::try_from_uri(&head.uri).context(ErrorKind::InvalidParameter, "the query")?;
        let body = crate::body::read(body, limits).await?;
        Ok(Self { method: head.method, path, headers: head.headers, parameters, body })
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.get(name).map(String::as_str)
    }

    /// A parameter that has one of two values, in any case. True for the second; the first is the default.
    pub fn choice(&self, name: &str, [default, other]: [&str; 2]) -> Result<bool> {
        match self.parameter(name) {
            Some(value) if value.eq_ignore_ascii_case(other) => Ok(true),
            Some(value) if !value.eq_ignore_ascii_case(default) => {
                Err(ErrorKind::InvalidParameter.error(format!("{name} must be {default} or {other}, not \"{value}\"")))
            }
            _ => Ok(false),
        }
    }

    /// An error names the member that is wrong.
    pub fn body<T: DeserializeOwned>(&self) -> Result<T> {
        let mut json = serde_json::Deserializer::from_slice(&self.body);
        let body = serde_path_to_error::deserialize(&mut json).context(ErrorKind::InvalidParameter, "invalid body")?;
        json.end().context(ErrorKind::InvalidParameter, "invalid body").map(|()| body)
    }
}

/// Java's client writes a space as a plus, even in a path.
fn decode(segment: &str) -> Result<String> {
    let segment = segment.replace('+', " ");
    let text = percent_decode_str(&segment).decode_utf8().context(ErrorKind::InvalidParameter, "the path")?;
    if text.contains('\0') {
        return Err(ErrorKind::InvalidParameter.error("the path holds a NUL"));
    }
    Ok(text.into_owned())
}

/// A URL parts levels with the unit separator. A dot parts them too, since that is how the catalog stores them.
pub(super) fn namespace(levels: impl IntoIterator<Item = impl AsRef<str>>) -> Namespace {
    let split = |level: &str| level.split(['\u{1f}', '.']).map(str::to_owned).collect::<Vec<_>>();
    Namespace(levels.into_iter().flat_map(|level| split(level.as_ref())).collect())
}
