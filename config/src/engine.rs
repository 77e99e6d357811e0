//! An engine: where it is, what it may be given, and what it costs.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use tidegate_model::{ByteSize, Health};
use url::Url;

use crate::location::{absolute_path, check_service_url};
use crate::storage::check_word;
use crate::{Invalid, Secret, duration};

const SPARK_CONNECT_PORT: u16 = 15002;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum EngineKind {
    DataFusion,
    DuckDb,
    Trino,
    Spark,
}

impl fmt::Display for EngineKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Without any, there is one named `datafusion`, with no limits on its scans. [Engines](engines.md) says how to connect
/// each, and [Routing](routing.md) how engines, groups and rules combine.
#[derive(Debug, Clone, PartialEq, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct EngineSettings {
    /// `"datafusion"`, `"duckdb"`, `"trino"` or `"spark"`.
    #[serde(rename = "type")]
    pub kind: EngineKind,
    /// The most bytes left to scan after pruning.
    pub max_bytes: Option<ByteSize>,
    /// The most files left to scan after pruning.
    pub max_files: Option<u64>,
    /// The worst health that a table may have: `"healthy"`, `"warning"` or `"critical"`.
    pub min_health: Option<Health>,
    /// Statements at once, over all groups. By default DataFusion 128, DuckDB 4 to 16 by the cores, Trino 100, Spark
    /// 32.
    pub max_running: Option<usize>,
    /// The cost of an hour that a statement runs, in any one currency. By default 10 for Trino or Spark with neither
    /// price, else 0.
    pub price_per_hour: Option<f64>,
    /// The cost of each TiB left to scan after pruning. By default 0.
    pub price_per_tib: Option<f64>,
    /// Memory for all of DataFusion's queries together, or for each DuckDB process. By default `"4GiB"` for DataFusion;
    /// DuckDB's own default.
    pub memory_limit: Option<ByteSize>,
    /// Disk space for all of DataFusion's queries together, or for each DuckDB process. By default `"100GiB"`.
    pub spill_limit: Option<ByteSize>,
    /// DuckDB only: the path of libduckdb. By default `TIDEGATE_LIBDUCKDB`, else the loader's path, `$CONDA_PREFIX/lib`
    /// or the binary's folder.
    pub library: Option<PathBuf>,
    /// For Trino, the coordinator or a proxy in front of it: `http://` or `https://`. For Spark, `sc://HOST:PORT`, with
    /// `/;use_ssl=true` for TLS; the port defaults to 15002.
    pub url: Option<String>,
    /// Trino and Spark: tidegate's name for a catalog = the engine's name for it. By default the same names.
    #[serde(default)]
    pub catalogs: BTreeMap<String, String>,
    /// Trino and Spark: whom every statement runs as. By default `"tidegate"`; on Trino a token names its own user.
    pub user: Option<String>,
    /// Trino: sent with `user` as HTTP basic authentication.
    pub password: Option<Secret>,
    /// Trino and Spark: sent as a bearer token.
    pub token: Option<Secret>,
    /// Trino and Spark: a PEM file of the authorities to trust, in place of the system's.
    pub ca_file: Option<PathBuf>,
    /// Trino and Spark: for a connection, and for the attempts to submit a query to Trino. By default `"5s"`.
    #[serde(default, deserialize_with = "duration::optional")]
    pub connect_timeout: Option<Duration>,
    /// Trino and Spark: how long the engine may be silent, or keep failing, before it counts as lost. By default
    /// `"30s"`.
    #[serde(default, deserialize_with = "duration::optional")]
    pub response_timeout: Option<Duration>,
}

impl EngineSettings {
    pub(crate) fn resolve_paths(&mut self, folder: &Path) {
        self.library = self.library.take().map(|library| absolute_path(&library, folder));
        self.ca_file = self.ca_file.take().map(|file| absolute_path(&file, folder));
    }

    pub fn unlimited(kind: EngineKind) -> Self {
        Self {
            kind,
            max_bytes: None,
            max_files: None,
            min_health: None,
            max_running: None,
            price_per_hour: None,
            price_per_tib: None,
            memory_limit: None,
            spill_limit: None,
            library: None,
            url: None,
            catalogs: BTreeMap::new(),
            user: None,
            password: None,
            token: None,
            ca_file: None,
            connect_timeout: None,
            response_timeout: None,
        }
    }

    /// The `http` or `https` address that `url` stands for, or what is wrong with it.
    pub fn address(&self) -> Result<Url, String> {
        let url = self.url.as_deref().ok_or_else(|| format!("a {} engine needs a url", self.kind))?;
        if self.kind == EngineKind::Spark {
            let forms = "sc://HOST:PORT, or sc://HOST:PORT/;use_ssl=true for TLS";
            return spark_address(url).ok_or_else(|| format!("expected {forms}; user and token are keys of their own"));
        }
        check_service_url(url)?;
        Url::parse(url).map_err(|error| error.to_string())
    }
}

/// Reads the connection strings of Spark's own clients.
fn spark_address(url: &str) -> Option<Url> {
    let rest = url.strip_prefix("sc://")?;
    let (authority, parameters) = rest.split_once('/').unwrap_or((rest, ""));
    let scheme = match parameters {
        "" | ";use_ssl=false" => "http",
        ";use_ssl=true" => "https",
        _ => return None,
    };
    let port = Url::parse(url).ok()?.port().unwrap_or(SPARK_CONNECT_PORT);
    let address = format!("{scheme}://{authority}");
    check_service_url(&address).ok()?;
    let mut address = Url::parse(&address).ok()?;
    address.set_port(Some(port)).ok()?;
    Some(address)
}

pub(crate) fn validate(name: &str, engine: &EngineSettings) -> Result<(), Invalid> {
    let is_remote = matches!(engine.kind, EngineKind::Trino | EngineKind::Spark);
    let checked = check_placement(engine, is_remote).and_then(|()| check_numbers(engine));
    let checked = checked.and_then(|()| if is_remote { check_access(engine) } else { Ok(()) });
    checked.map_err(|(key, problem)| Invalid::at(&["engines", name, key], problem))
}

/// A key, and what is wrong with it.
type Checked = Result<(), (&'static str, String)>;

fn check_placement(engine: &EngineSettings, is_remote: bool) -> Checked {
    let keys = [
        ("url", engine.url.is_some(), is_remote),
        ("catalogs", !engine.catalogs.is_empty(), is_remote),
        ("user", engine.user.is_some(), is_remote),
        ("password", engine.password.is_some(), engine.kind == EngineKind::Trino),
        ("token", engine.token.is_some(), is_remote),
        ("ca_file", engine.ca_file.is_some(), is_remote),
        ("connect_timeout", engine.connect_timeout.is_some(), is_remote),
        ("response_timeout", engine.response_timeout.is_some(), is_remote),
        ("memory_limit", engine.memory_limit.is_some(), !is_remote),
        ("spill_limit", engine.spill_limit.is_some(), !is_remote),
        ("library", engine.library.is_some(), engine.kind == EngineKind::DuckDb),
    ];
    let problem = format!("does not apply to a {} engine", engine.kind);
    keys.into_iter().try_for_each(|(key, is_set, applies)| refuse(key, is_set && !applies, &problem))
}

fn check_numbers(engine: &EngineSettings) -> Checked {
    refuse("max_running", engine.max_running == Some(0), "must be at least 1")?;
    for (key, price) in [("price_per_hour", engine.price_per_hour), ("price_per_tib", engine.price_per_tib)] {
        let is_wrong = price.is_some_and(|price| !price.is_finite() || price < 0.0);
        refuse(key, is_wrong, "must be a finite number, and not negative")?;
    }
    for (key, time) in [("connect_timeout", engine.connect_timeout), ("response_timeout", engine.response_timeout)] {
        refuse(key, time == Some(Duration::ZERO), "must be longer than zero")?;
    }
    Ok(())
}

fn check_access(engine: &EngineSettings) -> Checked {
    let address = engine.address().map_err(|problem| ("url", problem))?;
    refuse("catalogs", engine.catalogs.values().any(String::is_empty), "a catalog's name cannot be empty")?;
    for (key, text) in [("user", engine.user.as_deref()), ("token", engine.token.as_ref().map(Secret::expose))] {
        text.map_or(Ok(()), check_word).map_err(|problem| (key, problem.to_owned()))?;
    }
    let (has_password, has_token) = (engine.password.is_some(), engine.token.is_some());
    refuse("token", has_password && has_token, "give only one of password and token")?;
    refuse("password", has_password && engine.user.is_none(), "a password needs a user")?;
    let has_colon = engine.user.as_ref().is_some_and(|user| user.contains(':'));
    refuse("user", has_password && has_colon, "a user with a password cannot have a colon in its name")?;

    let is_plain = address.scheme() == "http";
    let how = if engine.kind == EngineKind::Spark { "end the url with /;use_ssl=true" } else { "use an https:// url" };
    refuse("ca_file", is_plain && engine.ca_file.is_some(), &format!("has no use without TLS; {how}"))?;
    let is_exposed = is_plain && !is_loopback(&address);
    let problem = format!("would cross the network unencrypted; {how}");
    refuse("password", has_password && is_exposed, &problem)?;
    refuse("token", has_token && is_exposed, &problem)
}

fn is_loopback(address: &Url) -> bool {
    match address.host() {
        Some(url::Host::Ipv4(ip)) => ip.is_loopback(),
        Some(url::Host::Ipv6(ip)) => ip.is_loopback(),
        host => host == Some(url::Host::Domain("localhost")),
    }
}

fn refuse(key: &'static str, is_wrong: bool, problem: &str) -> Checked {
    if is_wrong { Err((key, problem.to_owned())) } else { Ok(()) }
}
