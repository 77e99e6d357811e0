//! A location, taken apart into its store and its key.

use object_store::path::Path;
use tidegate_model::{Error, ErrorKind, Result};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) enum Bucket {
    S3(String),
    Gcs(String),
    /// `host` is such as `account.dfs.core.windows.net`.
    Azure {
        container: String,
        host: String,
    },
}

#[derive(Debug, Clone)]
pub(super) struct Address {
    /// None for a local file.
    pub bucket: Option<Bucket>,
    pub path: Path,
}

impl Address {
    /// `location` is canonical. Iceberg's locations are not percent-encoded, so the key is taken as it is.
    pub fn parse(location: &str) -> Result<Self> {
        let (scheme, rest) = location.split_once("://").unwrap_or_default();
        let (authority, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric() || c == '$')
                && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.$".contains(c))
        };
        let bucket = match (scheme, authority.split_once('@')) {
            ("file", _) if authority.is_empty() => None,
            ("s3", _) if is_name(authority) => Some(Bucket::S3(authority.into())),
            ("gs", _) if is_name(authority) => Some(Bucket::Gcs(authority.into())),
            ("abfss" | "wasbs", Some((container, host))) if is_name(container) && is_name(host) => {
                Some(Bucket::Azure { container: container.into(), host: host.into() })
            }
            _ => {
                let error = Error::unsupported(format_args!("the storage of {location}"));
                return Err(error.with_hint("If the files have moved, map their prefix in the catalog's `mounts`."));
            }
        };
        // The parser drops a slash at either end, which would name another object.
        let path = Path::parse(key).ok().filter(|path| !key.is_empty() && path.as_ref() == key).ok_or_else(|| {
            ErrorKind::Unsupported.error(format!(
                "{location:?} cannot be addressed: a part of its key is empty, `.` or `..`, or holds a control character"
            ))
        })?;
        Ok(Self { bucket, path })
    }
}

/// One spelling for each place: `s3`, `s3a` and `s3n` are one scheme, as are `file:/`, `file:///` and a bare path.
pub(super) fn canonical(location: &str) -> String {
    let is_plain = |path: &str| path.starts_with('/') && !path.contains("//");
    if location.starts_with("s3://") || location.strip_prefix("file://").is_some_and(is_plain) {
        return location.to_owned();
    }
    match location.split_once("://") {
        Some(("s3a" | "s3n", rest)) => return format!("s3://{rest}"),
        Some(("gcs", rest)) => return format!("gs://{rest}"),
        Some((scheme @ ("abfs" | "wasb"), rest)) => return format!("{scheme}s://{rest}"),
        _ => {}
    }
    let path = location.strip_prefix("file://localhost").or_else(|| location.strip_prefix("file:")).unwrap_or(location);
    if !path.starts_with('/') {
        return location.to_owned();
    }
    let mut path = path.to_owned();
    while path.contains("//") {
        path = path.replace("//", "/");
    }
    format!("file://{path}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_are_taken_literally_or_refused() {
        let parse = |location| Address::parse(&canonical(location));
        let address = parse("s3a://b/t/city=New York%2FNY/f+1#?.parquet").unwrap();
        assert_eq!(address.bucket, Some(Bucket::S3("b".into())));
        assert_eq!(address.path.as_ref(), "t/city=New York%2FNY/f+1#?.parquet");
        let azure = Bucket::Azure { container: "c".into(), host: "a.dfs.core.windows.net".into() };
        assert_eq!(parse("abfs://c@a.dfs.core.windows.net/f").unwrap().bucket, Some(azure));
        for location in ["s3://b//f", "s3://b/t//f", "s3://b/t/../f", "gs://b/f/", "s3://b", "hdfs://h/f", "wasb://c/f"]
        {
            let error = parse(location).unwrap_err();
            assert!(error.kind == ErrorKind::Unsupported && error.message.contains(&canonical(location)), "{error}");
        }
    }
}
