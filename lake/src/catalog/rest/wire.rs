//! The bodies of answers. They are more lenient than the spec, since servers write `null` for what they leave out.

use std::collections::{HashMap, HashSet};

use serde::Deserialize;
use serde_json::Value as Json;
use serde_json::value::RawValue;

use crate::catalog::Properties;
use crate::storage::Grants;

#[derive(Default, Deserialize)]
#[serde(from = "Option<HashMap<String, Json>>")]
pub(super) struct Texts(pub Properties);

impl From<Option<HashMap<String, Json>>> for Texts {
    fn from(members: Option<HashMap<String, Json>>) -> Self {
        let text = |(key, value)| match value {
            Json::Null => None,
            Json::String(text) => Some((key, text)),
            other => Some((key, other.to_string())),
        };
        Self(members.into_iter().flatten().filter_map(text).collect())
    }
}

#[derive(Deserialize)]
pub(super) struct ServerConfig {
    #[serde(default)]
    pub defaults: Texts,
    #[serde(default)]
    pub overrides: Texts,
    pub endpoints: Option<HashSet<String>>,
}

/// Of namespaces or of tables.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct Page {
    pub namespaces: Option<Vec<Vec<String>>>,
    pub identifiers: Option<Vec<Identifier>>,
    pub next_page_token: Option<String>,
}

#[derive(Deserialize)]
pub(super) struct Identifier {
    pub name: String,
}

#[derive(Deserialize)]
pub(super) struct NamespaceBody {
    #[serde(default)]
    pub properties: Texts,
}

/// The metadata is left as text, for the parser that can say why a table is unreadable.
#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct TableBody<'a> {
    pub metadata_location: Option<String>,
    #[serde(borrow)]
    pub metadata: Option<&'a RawValue>,
    #[serde(default)]
    pub config: Texts,
    pub storage_credentials: Option<Vec<StorageCredential>>,
}

#[derive(Deserialize)]
pub(super) struct StorageCredential {
    prefix: String,
    config: Texts,
}

impl TableBody<'_> {
    /// The table's own config goes over `inherited`.
    pub fn grants(self, inherited: &Properties) -> Grants {
        let by_prefix = self.storage_credentials.into_iter().flatten().map(|it| (it.prefix, it.config.0));
        Grants::new(inherited.clone().into_iter().chain(self.config.0).collect(), by_prefix)
    }
}
