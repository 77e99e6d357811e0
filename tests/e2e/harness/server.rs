//! A running `tidegate serve`, killed on drop.

use std::net::SocketAddr;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use tokio::io::{AsyncBufReadExt, BufReader, Lines};
use tokio::process::{Child, ChildStdout, Command};
use tokio::time::timeout;

use super::Client;

/// Only there to turn a hang into a failure.
const PATIENCE: Duration = Duration::from_secs(120);

pub struct Server {
    pub postgres: SocketAddr,
    pub flight: SocketAddr,
    pub http: SocketAddr,
    process: Child,
}

impl Server {
    /// Runs a `serve` command, and waits until it is ready.
    pub async fn start(command: std::process::Command) -> Self {
        let mut process = Command::from(command).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        let mut lines = BufReader::new(process.stdout.take().unwrap()).lines();
        let postgres = address(&mut lines, "postgres").await;
        let flight = address(&mut lines, "flight").await;
        let http = address(&mut lines, "http").await;
        // The server must never find its output closed or full.
        tokio::spawn(async move { while let Ok(Some(_)) = lines.next_line().await {} });
        Self { postgres, flight, http, process }
    }

    pub async fn connect(&self) -> Client {
        self.connect_with("").await
    }

    /// `parameters` are pairs in libpq's form, such as `application_name=x`.
    pub async fn connect_with(&self, parameters: &str) -> Client {
        Client::connect(self.postgres, parameters).await.unwrap()
    }

    pub fn pid(&self) -> u32 {
        self.process.id().unwrap()
    }

    pub async fn stop(mut self) {
        kill_process(Pid::from_raw(self.pid() as i32).unwrap(), Signal::TERM).unwrap();
        let status = timeout(PATIENCE, self.process.wait()).await.expect("the server did not stop").unwrap();
        assert!(status.success(), "the server ended with {status}");
    }
}

async fn address(lines: &mut Lines<BufReader<ChildStdout>>, protocol: &str) -> SocketAddr {
    let prefix = format!("listening {protocol} ");
    loop {
        let line = timeout(PATIENCE, lines.next_line()).await.expect("the server did not start").unwrap();
        if let Some(address) = line.expect("the server ended before it was ready").strip_prefix(&prefix) {
            return address.parse().unwrap();
        }
    }
}
