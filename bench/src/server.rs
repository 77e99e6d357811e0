//! `tidegate serve` as a child process, and clients of its Postgres endpoint.

use std::process::Stdio;
use std::time::Instant;

use tidegate_model::{Context, Error, ErrorKind, Result};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use crate::rig::SharedLake;
use crate::site::{CATALOG, Site};

pub type Row = Vec<Option<String>>;

pub struct Answer {
    pub seconds: f64,
    pub rows: Vec<Row>,
}

/// Each has a state store of its own, so none learns from another's queries.
pub struct Server {
    settings: String,
    _process: Child,
    _site: Site,
}

impl Server {
    /// `routing` is the config's engines and groups.
    pub async fn start(lake: &SharedLake, routing: &str) -> Result<Self> {
        let site = Site::new()?;
        let config = site.path().join("tidegate.toml");
        let listen = "listen = { postgres = '127.0.0.1:0', flight = '127.0.0.1:0', http = '127.0.0.1:0' }";
        std::fs::write(&config, format!("{listen}\n{}{routing}", lake.toml()))
            .context(ErrorKind::Io, config.display())?;
        let program =
            std::env::current_exe().context(ErrorKind::Io, "cannot find tidegate")?.with_file_name("tidegate");
        let mut command = Command::new(&program);
        command.args(["serve", "--config"]).arg(config).env("RUST_LOG", "warn").stdout(Stdio::piped());
        let mut process = command.kill_on_drop(true).spawn().context(ErrorKind::Io, program.display())?;
        let ended = || ErrorKind::Unavailable.error("tidegate ended before it was ready");
        let mut lines = BufReader::new(process.stdout.take().ok_or_else(ended)?).lines();
        let port = loop {
            let line = lines.next_line().await.ok().flatten().ok_or_else(ended)?;
            if let Some(port) = line.strip_prefix("listening postgres 127.0.0.1:") {
                break port.to_owned();
            }
        };
        tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
        let settings = format!(
            "host=127.0.0.1 port={port} user=bench dbname={CATALOG} options='-c search_path={}'",
            lake.namespace
        );
        Ok(Self { settings, _process: process, _site: site })
    }

    pub async fn connect(&self) -> Result<Session> {
        let (client, connection) = tokio_postgres::connect(&self.settings, NoTls).await.map_err(failure)?;
        tokio::spawn(connection);
        Ok(Session(client))
    }
}

pub struct Session(Client);

impl Session {
    /// Timed from sending the text to having the last row.
    pub async fn ask(&self, sql: &str) -> Result<Answer> {
        let started = Instant::now();
        let messages = self.0.simple_query(sql).await.map_err(failure)?;
        let seconds = started.elapsed().as_secs_f64();
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some((0..row.len()).map(|at| row.get(at).map(str::to_owned)).collect()),
            _ => None,
        });
        Ok(Answer { seconds, rows: rows.collect() })
    }
}

fn failure(error: tokio_postgres::Error) -> Error {
    ErrorKind::Internal.error(error.as_db_error().map_or_else(|| error.to_string(), ToString::to_string))
}
