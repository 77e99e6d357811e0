//! A temporary folder that holds a config, a state store and a lake.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::sync::Arc;

use tempfile::TempDir;
use tidegate_config::Config;
use tidegate_lake::Lake;
use tidegate_model::Host;
use tidegate_state::State;

use super::Server;

pub struct Site {
    folder: TempDir,
}

impl Site {
    pub fn new(extra_toml: &str) -> Self {
        let site = Self { folder: TempDir::new().unwrap() };
        site.reconfigure(extra_toml);
        site
    }

    /// Rewrites the config. The result cache is off unless it has a `[cache]`, so that queries reach their engines.
    pub fn reconfigure(&self, extra_toml: &str) {
        let cache = if extra_toml.contains("[cache]") { "" } else { "[cache]\nresults = \"0B\"" };
        let folder = self.path().display();
        let text = format!(
            r#"[listen]
postgres = "127.0.0.1:0"
flight = "127.0.0.1:0"
http = "127.0.0.1:0"

[state]
url = "sqlite://{folder}/state.db"

[catalogs.lake]
type = "sql"
uri = "sqlite://{folder}/catalog.db"
warehouse = "file://{folder}/warehouse"
max_staleness = "0s"

{extra_toml}

{cache}
"#
        );
        std::fs::write(self.config_path(), text).unwrap();
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn config_path(&self) -> PathBuf {
        self.path().join("tidegate.toml")
    }

    pub fn config(&self) -> Config {
        Config::load(Some(&self.config_path())).unwrap()
    }

    pub fn lake(&self) -> Arc<Lake> {
        Arc::new(Lake::open(&self.config(), Host::system()).unwrap())
    }

    pub async fn state(&self) -> State {
        State::open(&self.config().state, Host::system()).await.unwrap()
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(crate::harness::binary());
        command.args(arguments).arg("--config").arg(self.config_path()).current_dir(self.path());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    /// Runs a command that must succeed, and gives its report.
    pub fn json(&self, arguments: &[&str]) -> serde_json::Value {
        let output = self.command(arguments).arg("--json").output().unwrap();
        assert!(output.status.success(), "{arguments:?}: {}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).unwrap()
    }

    pub async fn serve(&self) -> Server {
        Server::start(self.command(&["serve"])).await
    }
}
