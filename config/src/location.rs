//! Paths and URLs in a config, made absolute.

use std::path::{Path, PathBuf};

/// Resolves `~` and relative paths; `folder` is where the latter start.
pub(crate) fn absolute_path(path: &Path, folder: &Path) -> PathBuf {
    let path = match (path.strip_prefix("~"), std::env::home_dir()) {
        (Ok(rest), Some(home)) => home.join(rest),
        _ => folder.join(path),
    };
    // Stores refuse `.` and `..` in a path.
    let mut clean = PathBuf::new();
    for part in path.components() {
        match part {
            std::path::Component::ParentDir => drop(clean.pop()),
            part => clean.push(part),
        }
    }
    clean
}

/// A URL as it is, or a local path as a `file://` URL. Either way without a trailing slash.
pub fn absolute_location(location: &str, folder: &Path) -> String {
    let path = location.strip_prefix("file://").or_else(|| location.strip_prefix("file:"));
    match path {
        None if location.contains("://") => location.trim_end_matches('/').to_owned(),
        path => format!("file://{}", absolute_path(Path::new(path.unwrap_or(location)), folder).display()),
    }
}

/// A service's URL appears in errors, so it may hold no secret.
pub(crate) fn check_service_url(text: &str) -> Result<(), &'static str> {
    let url = url::Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or("expected a URL that starts with http:// or https://")?;
    let is_plain = url.username().is_empty() && url.password().is_none() && url.query().or(url.fragment()).is_none();
    if is_plain { Ok(()) } else { Err("this URL cannot hold a user, a password or a query") }
}
