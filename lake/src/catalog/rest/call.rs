//! One request to a catalog, as the OpenAPI spec names it.

use http::Method;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::Value as Json;
use tidegate_model::{ErrorKind, Namespace, Result, TableName};

pub(super) const NAMESPACES: &str = "namespaces";
pub(super) const NAMESPACE: &str = "namespaces/{namespace}";
pub(super) const NAMESPACE_PROPERTIES: &str = "namespaces/{namespace}/properties";
pub(super) const REGISTER: &str = "namespaces/{namespace}/register";
pub(super) const TABLES: &str = "namespaces/{namespace}/tables";
pub(super) const TABLE: &str = "namespaces/{namespace}/tables/{table}";
pub(super) const CREDENTIALS: &str = "namespaces/{namespace}/tables/{table}/credentials";
pub(super) const RENAME: &str = "tables/rename";

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');

#[derive(Clone)]
pub(super) struct Call<'a> {
    pub method: Method,
    /// What follows `/v1/{prefix}/`.
    pub route: &'static str,
    /// What it does, to follow "cannot".
    pub purpose: String,
    pub namespace: Option<&'a Namespace>,
    pub table: Option<&'a str>,
    pub parent: Option<&'a Namespace>,
    pub query: Option<(&'static str, String)>,
    pub body: Option<Json>,
    pub etag: Option<http::HeaderValue>,
}

impl<'a> Call<'a> {
    pub fn new(method: Method, route: &'static str, purpose: impl Into<String>) -> Self {
        let purpose = purpose.into();
        Self { method, route, purpose, namespace: None, table: None, parent: None, query: None, body: None, etag: None }
    }

    pub fn within(self, namespace: &'a Namespace) -> Self {
        Self { namespace: Some(namespace), ..self }
    }

    pub fn on(self, name: &'a TableName) -> Self {
        Self { table: Some(&name.table), ..self.within(&name.namespace) }
    }

    pub fn with_body(self, body: Json) -> Self {
        Self { body: Some(body), ..self }
    }

    pub fn is_commit(&self) -> bool {
        self.method == Method::POST && self.route == TABLE
    }

    /// As `/v1/config` lists it.
    pub fn endpoint(&self) -> String {
        format!("{} /v1/{{prefix}}/{}", self.method, self.route)
    }

    /// `separator` goes between a namespace's levels, and is already encoded.
    pub fn path_and_query(&self, separator: &str) -> Result<String> {
        let levels = self.namespace.iter().flat_map(|namespace| &namespace.0).map(String::as_str);
        // In a URL these would name something else.
        if let Some(name) =
            levels.chain(self.table).find(|name| matches!(*name, "" | "." | "..") || name.contains('\x1f'))
        {
            return Err(ErrorKind::InvalidParameter.error(format!("{name:?} cannot be a name in a REST catalog")));
        }
        let join =
            |namespace: &Namespace| namespace.0.iter().map(|level| encode(level)).collect::<Vec<_>>().join(separator);
        let path = self.route.replace("{namespace}", &self.namespace.map(join).unwrap_or_default());
        let path = path.replace("{table}", &encode(self.table.unwrap_or_default()));
        let parent = self.parent.map(|parent| format!("parent={}", join(parent)));
        let other = self.query.as_ref().map(|(key, value)| format!("{key}={}", encode(value)));
        let query: Vec<String> = parent.into_iter().chain(other).collect();
        Ok(if query.is_empty() { path } else { format!("{path}?{}", query.join("&")) })
    }
}

fn encode(text: &str) -> String {
    utf8_percent_encode(text, RESERVED).to_string()
}
