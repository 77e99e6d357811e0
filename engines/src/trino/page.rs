//! One response of the protocol, with its rows left as text.

use bytes::Bytes;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::errors::QueryError;
use super::types::Column;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document<'a> {
    next_uri: Option<String>,
    columns: Option<Vec<Column>>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
    error: Option<QueryError>,
    update_type: Option<String>,
    update_count: Option<u64>,
    /// Required, so that some other server's JSON cannot pass for the end of a result.
    #[serde(rename = "id")]
    _id: serde::de::IgnoredAny,
}

pub(super) struct Page {
    /// The last page has none.
    pub next_uri: Option<String>,
    pub columns: Option<Vec<Column>>,
    /// Well-formed JSON.
    pub data: Option<Bytes>,
    pub error: Option<QueryError>,
    /// Set for every statement but a query.
    pub update_type: Option<String>,
    pub update_count: Option<u64>,
}

impl Page {
    pub fn parse(body: &Bytes) -> serde_json::Result<Self> {
        let Document { next_uri, columns, data, error, update_type, update_count, .. } = serde_json::from_slice(body)?;
        let data = data.map(|data| body.slice_ref(data.get().as_bytes()));
        Ok(Self { next_uri, columns, data, error, update_type, update_count })
    }
}
