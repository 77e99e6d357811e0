//! `tidegate serve` as a child process, and clients of its Postgres endpoint.

use std::collections::HashMap;
use std::process::Stdio;
use std::time::Instant;

use arrow::array::RecordBatch;
use arrow_flight::sql::client::FlightSqlServiceClient;
use futures::stream::BoxStream;
use futures::{Stream, StreamExt, TryStreamExt};
use tidegate_model::{ByteSize, Context, Error, ErrorKind, Result};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use crate::measure::{high_water_mark, memory};
use crate::rig::SharedLake;
use crate::site::{CATALOG, Site};

const LISTENERS: [&str; 4] = ["postgres", "flight", "mysql", "http"];

pub type Row = Vec<Option<String>>;

pub struct Answer {
    pub seconds: f64,
    pub rows: Vec<Row>,
}

/// Each has a state store of its own, so none learns from another's queries.
pub struct Server {
    settings: String,
    ports: HashMap<String, u16>,
    process: Child,
    site: Site,
}

/// The one that was built beside this program.
pub fn tidegate() -> Result<std::process::Command> {
    let own = std::env::current_exe().context(ErrorKind::Io, "cannot find tidegate")?;
    Ok(std::process::Command::new(own.with_file_name("tidegate")))
}

impl Server {
    /// `routing` is more of the config.
    pub async fn start(lake: &SharedLake, routing: &str) -> Result<Self> {
        Self::over(&lake.toml_with(routing), &lake.namespace).await
    }

    /// `toml` is the config but for its listeners. The result cache is off unless that sets it.
    pub async fn over(toml: &str, namespace: &str) -> Result<Self> {
        Self::in_role("all", toml, namespace).await
    }

    pub async fn in_role(role: &str, toml: &str, namespace: &str) -> Result<Self> {
        let site = Site::new()?;
        let results =
            if toml.contains("cache.results") || toml.contains("cache = ") { "" } else { "cache.results = '0B'\n" };
        let listen = LISTENERS.map(|name| format!("listen.{name} = '127.0.0.1:0'\n")).concat();
        let (config, mut command) =
            (site.write("tidegate.toml", &(listen + results + toml))?, Command::from(tidegate()?));
        command.args(["serve", "--role", role, "--config"]).arg(config).env("RUST_LOG", "warn").stdout(Stdio::piped());
        let mut process = command.kill_on_drop(true).spawn().context(ErrorKind::Io, "cannot run tidegate")?;
        let ended = || ErrorKind::Unavailable.error("tidegate ended before it was ready");
        let mut lines = BufReader::new(process.stdout.take().ok_or_else(ended)?).lines();
        let mut ports = HashMap::new();
        while ports.len() < LISTENERS.len() {
            let line = lines.next_line().await.ok().flatten().ok_or_else(ended)?;
            let listener = line.strip_prefix("listening ").and_then(|rest| rest.split_once(" 127.0.0.1:"));
            ports.extend(listener.and_then(|(name, port)| Some((name.to_owned(), port.parse().ok()?))));
        }
        tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
        let settings = format!("host=127.0.0.1 user=bench dbname={CATALOG} options='-c search_path={namespace}'");
        Ok(Self { settings, ports, process, site })
    }

    pub fn port(&self, listener: &str) -> Result<u16> {
        self.ports.get(listener).copied().ok_or("it is not listening").context(ErrorKind::Internal, listener)
    }

    pub fn peak_memory(&self) -> Result<ByteSize> {
        self.process
            .id()
            .and_then(high_water_mark)
            .ok_or("/proc does not give its memory")
            .context(ErrorKind::Io, "tidegate")
    }

    pub fn memory(&self) -> Result<ByteSize> {
        let resident = self.process.id().and_then(|id| memory(id, "VmRSS:"));
        resident.ok_or("/proc does not give its memory").context(ErrorKind::Io, "tidegate")
    }

    pub fn descriptors(&self) -> Result<usize> {
        let open = self.process.id().and_then(|id| std::fs::read_dir(format!("/proc/{id}/fd")).ok());
        open.map(Iterator::count).ok_or("/proc does not list its files").context(ErrorKind::Io, "tidegate")
    }

    /// All that it has read so far, from files and sockets.
    pub fn bytes_read(&self) -> Result<u64> {
        let counts = self.process.id().and_then(|id| std::fs::read_to_string(format!("/proc/{id}/io")).ok());
        let read = counts.and_then(|text| text.strip_prefix("rchar: ")?.lines().next()?.parse().ok());
        read.ok_or("/proc does not give its reads").context(ErrorKind::Io, "tidegate")
    }

    /// Runs a command of `tidegate` under this server's config.
    pub fn command(&self, arguments: &[&str]) -> Result<()> {
        let config = self.site.path().join("tidegate.toml");
        crate::measure::child(tidegate()?.args(arguments).arg("--config").arg(config)).map(drop)
    }

    /// Of its Postgres endpoint, as libpq takes them.
    pub fn settings(&self) -> Result<String> {
        Ok(format!("{} port={}", self.settings, self.port("postgres")?))
    }

    pub async fn connect(&self) -> Result<Session> {
        Session::open(&self.settings()?).await
    }

    pub async fn over_flight(&self, sql: &str) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        const FAILED: &str = "the Flight client failed";
        let endpoint = tonic::transport::Endpoint::from_shared(format!("http://127.0.0.1:{}", self.port("flight")?));
        let mut client = FlightSqlServiceClient::new(endpoint.context(ErrorKind::Internal, FAILED)?.connect_lazy());
        let info = client.execute(sql.to_owned(), None).await.context(ErrorKind::Internal, FAILED)?;
        let ticket = info.endpoint.into_iter().find_map(|endpoint| endpoint.ticket).unwrap_or_default();
        let batches = client.do_get(ticket).await.context(ErrorKind::Internal, FAILED)?;
        Ok(batches.map(|batch| batch.context(ErrorKind::Internal, FAILED)).boxed())
    }
}

pub struct Session(Client);

impl Session {
    pub async fn open(settings: &str) -> Result<Self> {
        let (client, connection) = tokio_postgres::connect(settings, NoTls).await.map_err(failure)?;
        tokio::spawn(connection);
        Ok(Self(client))
    }

    /// Passes on each row's first value, as text.
    pub async fn each_row(&self, sql: &str, mut visit: impl FnMut(&str)) -> Result<()> {
        let mut messages = std::pin::pin!(self.0.simple_query_raw(sql).await.map_err(failure)?);
        while let Some(message) = messages.try_next().await.map_err(failure)? {
            if let SimpleQueryMessage::Row(row) = message {
                visit(row.get(0).unwrap_or_default());
            }
        }
        Ok(())
    }

    pub async fn stream(&self, sql: &str) -> Result<impl Stream<Item = Result<tokio_postgres::Row>> + use<>> {
        Ok(self.0.query_raw(sql, [0; 0]).await.map_err(failure)?.map_err(failure))
    }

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
