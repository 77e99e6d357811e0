//! A catalog's answer, read whole.

use std::time::Duration;

use bytes::Bytes;
use chrono::{DateTime, Utc};
use http::header::RETRY_AFTER;
use http::{HeaderMap, StatusCode};
use serde::Deserialize;
use serde_json::Value as Json;
use tidegate_config::Secret;
use tidegate_model::{ErrorKind, Result};

const LONGEST_COMPLAINT: usize = 600;

pub(super) struct Answer {
    pub status: StatusCode,
    pub headers: HeaderMap,
    body: Bytes,
    /// What the request carried, and the server may repeat.
    pub secret: Option<Secret>,
}

impl Answer {
    pub async fn receive(
        response: impl Future<Output = reqwest::Result<reqwest::Response>>,
        secret: Option<Secret>,
    ) -> reqwest::Result<Self> {
        let response = response.await?;
        Ok(Self {
            status: response.status(),
            headers: response.headers().clone(),
            body: response.bytes().await?,
            secret,
        })
    }

    pub fn json<'a, T: Deserialize<'a>>(&'a self) -> Result<T> {
        // The parser's own message can quote the answer, which may hold credentials.
        serde_json::from_slice(&self.body).map_err(|error| {
            let place = format!("line {}, column {}", error.line(), error.column());
            ErrorKind::Unavailable.error(format!("its answer is not the JSON of an Iceberg REST catalog ({place})"))
        })
    }

    /// The status, and the reason in the form of Iceberg, OAuth2 or AWS.
    pub fn complaint(&self) -> String {
        let json: Json = self.json().unwrap_or_default();
        let places = ["/error/message", "/error_description", "/message", "/Message", "/error/type", "/error"];
        let Some(reason) = places.iter().find_map(|place| json.pointer(place)?.as_str()) else {
            return self.status.to_string();
        };
        let reason = match self.secret.as_ref().map(Secret::expose).filter(|secret| !secret.is_empty()) {
            Some(secret) => reason.replace(secret, "***"),
            None => reason.to_owned(),
        };
        let line = reason.lines().next().unwrap_or_default();
        format!("{}: {}", self.status, line.chars().take(LONGEST_COMPLAINT).collect::<String>())
    }

    pub fn retry_after(&self, now: DateTime<Utc>) -> Option<Duration> {
        let text = self.headers.get(RETRY_AFTER)?.to_str().ok()?;
        let until_date = || (DateTime::parse_from_rfc2822(text).ok()?.to_utc() - now).to_std().ok();
        text.parse().ok().map(Duration::from_secs).or_else(until_date)
    }
}

/// `reqwest` itself says only that sending failed.
pub(super) fn root_cause(error: &reqwest::Error) -> String {
    let causes = std::iter::successors(Some(error as &dyn std::error::Error), |cause| cause.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}
