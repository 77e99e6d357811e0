//! Names of namespaces and tables.

use std::fmt::{self, Display};

/// A namespace's levels, outermost first. SQL sees them joined by dots, as one schema name.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Namespace(pub Vec<String>);

impl Namespace {
    pub fn from_dotted(name: &str) -> Self {
        Self(name.split('.').map(str::to_owned).collect())
    }
}

impl Display for Namespace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join("."))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct TableName {
    pub catalog: String,
    pub namespace: Namespace,
    pub table: String,
}

impl TableName {
    pub fn new(catalog: &str, namespace: &str, table: &str) -> Self {
        Self { catalog: catalog.to_owned(), namespace: Namespace::from_dotted(namespace), table: table.to_owned() }
    }
}

impl Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.catalog, self.namespace, self.table)
    }
}

/// The candidate that `typed` is most like.
pub fn nearest_spelling<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let typed = typed.to_lowercase();
    let likeness = |candidate: &str| {
        let candidate = candidate.to_lowercase();
        strsim::normalized_damerau_levenshtein(&typed, &candidate) + strsim::jaro_winkler(&typed, &candidate)
    };
    candidates.into_iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
}
