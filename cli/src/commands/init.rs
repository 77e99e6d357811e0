//! `tidegate init`

use std::fs::OpenOptions;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use tidegate_config::{Config, DEFAULT_FILE, absolute_location};
use tidegate_model::{Context, ErrorKind, Result};

use crate::output::{Format, shell_word};

const REST_LOGINS: &str = r#"
# If the catalog asks for a login, give one of these.
# token = "${CATALOG_TOKEN}"
# oauth2 = { client_id = "tidegate", client_secret = "${CATALOG_SECRET}" }
# sigv4 = { region = "us-east-1", service = "glue" }
"#;

const OTHER_SECTIONS: &str = r#"
# Without these, storage credentials come from the catalog or from the environment.
# storage.s3.endpoint = "http://127.0.0.1:9000"
# storage.s3.access_key_id = "${S3_KEY}"
# storage.s3.secret_access_key = "${S3_SECRET}"

# An address beyond loopback needs [users] or [oidc].
[listen]
postgres = "127.0.0.1:5433"
flight = "127.0.0.1:50051"
http = "127.0.0.1:8480"

# Replicas share a postgres:// URL here.
[state]
url = "sqlite://.tidegate/state.db"

# The worker only proposes its plans, until this is "auto".
[policy]
mode = "recommend"
"#;

#[derive(Debug, clap::Args)]
pub struct Arguments {
    /// The catalog: http(s)://… for REST, postgres://… or sqlite://… for SQL [default: a new one under .tidegate/]
    uri: Option<String>,
    /// For a SQL catalog, where new tables go; for a REST catalog, the name to ask for
    #[arg(long)]
    warehouse: Option<String>,
    /// Its name as a database; a SQL catalog's must be the one that other tools use for it
    #[arg(long, default_value = "lake")]
    name: String,
    #[command(flatten)]
    format: Format,
}

#[derive(Serialize)]
struct Report {
    config: PathBuf,
}

pub fn run(arguments: Arguments, file: Option<&Path>) -> Result<()> {
    let file = file.unwrap_or(Path::new(DEFAULT_FILE));
    let text = arguments.starter(&std::env::current_dir().context(ErrorKind::Io, "the current folder")?)?;
    Config::parse(&text, file).map_err(|error| error.about("the config would not be valid, and is not written"))?;
    // A URI may hold a password.
    let created = OpenOptions::new().write(true).create_new(true).mode(0o600).open(file);
    let written = created.and_then(|mut created| created.write_all(text.as_bytes()));
    written.context(ErrorKind::Io, format_args!("cannot write {}", file.display()))?;
    arguments.format.print(&Report { config: file.to_owned() }, |Report { config }| {
        let word = shell_word(config);
        format!("wrote {}\nNext:\n  tidegate check --config {word}\n  tidegate serve --config {word}", config.display())
    })
}

impl Arguments {
    /// Paths on the command line start at `folder`, and not at the config's.
    fn starter(&self, folder: &Path) -> Result<String> {
        let place = |location: &str| {
            if location.contains("${") { location.into() } else { absolute_location(location, folder) }
        };
        let (kind, uri, warehouse) = match (self.uri.as_deref().map(str::trim), self.warehouse.as_deref()) {
            (Some(uri), name) if uri.starts_with("http") => ("rest", uri.to_owned(), name.map(str::to_owned)),
            (Some(uri), Some(warehouse)) => {
                let file = uri.strip_prefix("sqlite://").map(|path| place(path).replacen("file", "sqlite", 1));
                ("sql", file.unwrap_or(uri.to_owned()), Some(place(warehouse)))
            }
            (Some(_), None) => {
                let problem =
                    "a REST catalog's URI starts with http:// or https://, and a SQL catalog needs --warehouse";
                return Err(ErrorKind::Config.error(problem));
            }
            (None, warehouse) => (
                "sql",
                "sqlite://.tidegate/catalog.db".into(),
                Some(warehouse.map_or(".tidegate/warehouse".into(), place)),
            ),
        };
        // JSON's strings are TOML's too.
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let is_bare = !self.name.is_empty() && self.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        Ok(format!(
            "# `tidegate settings` describes every key.\n\n[catalogs.{}]\ntype = \"{kind}\"\nuri = {}\n{}{}{OTHER_SECTIONS}",
            if is_bare { self.name.clone() } else { quoted(&self.name) },
            quoted(&uri),
            warehouse.map(|warehouse| format!("warehouse = {}\n", quoted(&warehouse))).unwrap_or_default(),
            if kind == "rest" { REST_LOGINS } else { "" },
        ))
    }
}
