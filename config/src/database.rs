//! The address of a SQLite or Postgres database.

use std::fmt;
use std::path::{Path, PathBuf};

use schemars::JsonSchema;
use serde::Deserialize;
use url::Url;

use crate::Secret;
use crate::location::absolute_path;

#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(with = "String")]
pub enum DatabaseUrl {
    Sqlite(PathBuf),
    Postgres(Secret),
}

impl DatabaseUrl {
    pub(crate) fn make_absolute(&mut self, folder: &Path) {
        if let Self::Sqlite(path) = self {
            *path = absolute_path(path, folder);
        }
    }

    /// The URL to hand to the driver. A SQLite file and its folder are created when missing.
    pub fn prepare(&self) -> std::io::Result<String> {
        match self {
            Self::Sqlite(path) => {
                path.parent().map(std::fs::create_dir_all).transpose()?;
                let escape = |byte: &u8| match byte {
                    b'/' | b'.' | b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' => char::from(*byte).to_string(),
                    _ => format!("%{byte:02X}"),
                };
                let escaped: String = path.as_os_str().as_encoded_bytes().iter().map(escape).collect();
                Ok(format!("sqlite://{escaped}?mode=rwc"))
            }
            Self::Postgres(url) => Ok(url.expose().to_owned()),
        }
    }
}

impl TryFrom<String> for DatabaseUrl {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (scheme, rest) = text.split_once(':').unwrap_or_default();
        // SQLAlchemy's URLs, as in a PyIceberg config, name a driver after a plus.
        match scheme.split('+').next() {
            Some("sqlite") => match rest.strip_prefix("//").unwrap_or(rest) {
                path if path.is_empty() || path.ends_with(":memory:") => Err("a SQLite URL must name a file".into()),
                path => Ok(Self::Sqlite(path.into())),
            },
            Some("postgres" | "postgresql") => {
                let url = format!("postgres:{rest}");
                Url::parse(&url).map_err(|error| format!("not a valid Postgres URL: {error}"))?;
                Ok(Self::Postgres(Secret::new(url)))
            }
            _ => Err("expected \"sqlite:///path/to/file.db\" or \"postgres://user@host/database\"".into()),
        }
    }
}

/// Never shows a password.
impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Sqlite(path) => write!(f, "sqlite://{}", path.display()),
            Self::Postgres(url) => match Url::parse(url.expose()) {
                Ok(url) => {
                    write!(
                        f,
                        "postgres://{}:{}{}",
                        url.host_str().unwrap_or(""),
                        url.port().unwrap_or(5432),
                        url.path()
                    )
                }
                Err(_) => f.write_str("postgres://"),
            },
        }
    }
}
