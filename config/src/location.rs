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
